package plan_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gresgen/internal/change/sitesync"
	"gresgen/internal/policy"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

// fencePlan fences one GPU of n1 and of n2, and renames a type there.
func fencePlan(t *testing.T) *plan.Plan {
	request := plan.Request{Policy: policy.Source{Flags: []policy.Flag{
		{Name: "exclude", Value: "0000:e3:00.0"}, {Name: "type", Value: "name:A40=big"},
	}}}
	site := sitetest.Site(t, 2411, sitetest.NodeLine(sitetest.Named("interleaved", "n[1-2]"), "gpu:a40:2,gpu:l4:2"),
		"# \xff $(x) `y`\nNodeName=n[1-2] Name=gpu Type=a40 File=/dev/nvidia[0,2]\nNodeName=n[1-2] Name=gpu Type=l4 File=/dev/nvidia[1,3]\n")
	targets := []slurm.Target{
		sitetest.Target(t, sitetest.Named("interleaved", "n1")), sitetest.Target(t, sitetest.Named("interleaved", "n2")),
	}
	asked, err := request.Policy.Read()
	expect.NoError(t, err)
	askedFor := func(slurm.Target) (policy.Asked, error) { return asked.For() }
	result, err := sitesync.Sync(sitesync.Request{Site: site, Targets: targets, Asked: askedFor})
	expect.NoError(t, err)
	planned, err := plan.For(request, result, targets)
	expect.NoError(t, err)
	return planned
}

// passedBy runs a script with a gresgen that only prints what it is given.
func passedBy(t *testing.T, script []byte) (string, error) {
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "gresgen"), []byte("#!/bin/sh\ncat\n"), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	out, err := exec.Command("sh", "-c", string(script)).CombinedOutput()
	return string(out), err
}

func TestAPlanSumsItsChangeUp(t *testing.T) {
	planned := fencePlan(t)
	expect.Same(t, planned.Summary, "2 GPUs leave service; types that go: a40; new types: big; "+
		"2 nodes must be empty (n[1-2]); restarts: slurmd there and slurmctld")
	expect.Same(t, planned.Names(), []string{"n1", "n2"})
	expect.Same(t, planned.Nodes["n2"].Changes, []string{
		"GPU 0000:17:00.0 is offered as big", "GPU 0000:ca:00.0 is offered as big", "GPU 0000:e3:00.0 is fenced",
	})
	expect.Same(t, fencePlan(t).ID, planned.ID)
}

func TestAScriptIsShortAndPassesItsPlanOnWhole(t *testing.T) {
	planned := fencePlan(t)
	script := planned.Script()
	expect.Equal(t, "whether it is short", bytes.Count(script, []byte("\n")) < 150, true)
	expect.Equal(t, "whether it is known as a script", plan.IsScript(script), true)
	passed, err := passedBy(t, script)
	expect.NoError(t, err)
	read, err := plan.FromScript(passed)
	expect.NoError(t, err)
	expect.Same(t, read.Files(true), planned.Files(true))
	_, err = plan.FromScript(strings.Replace(passed, "Type=big", "Type=bog", 1))
	expect.Error(t, err, "has been edited")
	_, err = plan.FromScript(passed[:len(passed)-20])
	expect.Error(t, err, "damaged")
}

func TestAScriptThatIsCutShortFails(t *testing.T) {
	for _, script := range [][]byte{fencePlan(t).Script(), plan.Disarmed("there was nothing to change", 0)} {
		// These are the ends and the middles of its lines after the first, except for the last newline.
		end := len("#!/bin/sh\n")
		for line := range bytes.Lines(script[end : len(script)-2]) {
			for _, length := range []int{end + len(line)/2 + 1, end + len(line)} {
				if said, err := passedBy(t, script[:length]); err == nil {
					t.Fatalf("its first %d bytes succeed: %s", length, said)
				}
			}
			end += len(line)
		}
	}
}

func TestAScriptOfAnEarlierReleaseIsKnownAsOne(t *testing.T) {
	for _, path := range []string{"9a8c824/rollout.sh", "b6719a5/rename.sh"} {
		script, err := os.ReadFile("../../../test/system/testdata/" + path)
		expect.NoError(t, err)
		expect.Equal(t, "whether "+path+" is known", plan.IsScript(script), true)
	}
}

func TestACommandCannotEndItsScript(t *testing.T) {
	const command = "echo 'a'\nEND OF PLAN\nexit 7 # $HOME %h"
	site := sitetest.Site(t, 2411, "NodeName=n1\n", "")
	planned, err := plan.ForCommand(plan.Request{Run: []byte(command)}, site, []string{"n1"})
	expect.NoError(t, err)
	passed, err := passedBy(t, planned.Script())
	expect.NoError(t, err)
	read, err := plan.FromScript(passed)
	expect.NoError(t, err)
	expect.Same(t, string(read.Run), command)
}

func TestADisarmedScriptOnlySaysWhy(t *testing.T) {
	said, err := passedBy(t, plan.Disarmed("it's\n$(gone)", 2))
	expect.Error(t, err, "exit status 2")
	expect.Contains(t, said, "it's?$(gone)")
}

func TestNodesWithOtherAddressesHaveTheSameLayout(t *testing.T) {
	inv := sitetest.Inventory(t, sitetest.Resliced(sitetest.Named("quad", "n1")))
	expect.Same(t, plan.Layout(inv), "3 x NVIDIA A100-PCIE-40GB, 1 x NVIDIA A100-PCIE-40GB (2 x 3g.20gb)")
}
