package rollout

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
)

// change returns the roll-out of an effect on n1 that adds a line to slurm.conf in a directory.
func change(t *testing.T, dir, old, added string, kind impact.Kind) Rollout {
	t.Helper()
	path := filepath.Join(dir, "slurm.conf")
	expect.NoError(t, os.WriteFile(path, []byte(old), 0o640))
	before, err := slurm.Load(slurm.Files{}, path, "", slurm.Newest)
	expect.NoError(t, err)
	files := slurm.Files{path: old + added}
	after, err := before.With(files)
	expect.NoError(t, err)
	found := &impact.Impact{Before: before, After: after}
	found.Add(impact.Effect{Kind: kind}, "n1")
	return For(found, files)
}

func TestAChangeGetsOnlyTheStepsThatItNeeds(t *testing.T) {
	for kind, want := range map[impact.Kind][]action{
		impact.FeaturesChanged: {install, restartController},
		impact.GresChanged: {
			hold, waitForJobs, install, stopSlurmd, restartController, startSlurmd, waitForNodes, returnToService, verify, release,
		},
		impact.NodeAdded: {
			install, stopSlurmd, restartController, holdNew, startSlurmd, waitForNodes, returnToService, verify, release,
		},
	} {
		var got []action
		for _, s := range change(t, t.TempDir(), "NodeName=n[1-2]\n", "# x\n", kind).steps {
			got = append(got, s.action)
		}
		if !slices.Equal(got, want) {
			t.Errorf("kind %d: got %v, want %v", kind, got, want)
		}
	}
}

// These stand in for a configless cluster's commands. test/system runs the script on real ones.
const standIn = `#!/bin/sh
case $* in
ping) echo 'Slurmctld(primary) at head is UP' ;;
'show config') echo "SLURM_CONF = $SLURM_CONF" ;;
esac
`

func TestPathsAndThePatchStayText(t *testing.T) {
	scratch := t.TempDir()
	dir := filepath.Join(scratch, "it's $(touch run) `touch run` %h Á")
	expect.NoError(t, os.Mkdir(dir, 0o755))
	const old = "SlurmctldParameters=enable_configless\r\n# END OF PATCH $(touch run) \xff Á"
	const added = "\n# ' \" `touch run` \\n {{.}}"
	script, err := change(t, dir, old, added, impact.FeaturesChanged).Script()
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(filepath.Join(scratch, "rollout.sh"), script, 0o644))
	for _, name := range []string{"scontrol", "systemctl"} {
		expect.NoError(t, os.WriteFile(filepath.Join(scratch, name), []byte(standIn), 0o755))
	}
	t.Setenv("PATH", scratch+":"+os.Getenv("PATH"))
	t.Chdir(scratch)
	for _, run := range []struct{ args, want string }{{"rollout.sh", old + added}, {"rollout.sh back", old}} {
		out, runErr := exec.Command("sh", strings.Fields(run.args)...).CombinedOutput()
		got, err := os.ReadFile(filepath.Join(dir, "slurm.conf"))
		expect.NoError(t, err)
		if runErr != nil || string(got) != run.want {
			t.Errorf("sh %s: %v\n%s\nThe file is %q", run.args, runErr, out, got)
		}
	}
	info, err := os.Stat(filepath.Join(dir, "slurm.conf"))
	expect.NoError(t, err)
	if _, err := os.Stat("run"); err == nil || info.Mode() != 0o640 {
		t.Errorf("text was run, or the mode has become %s", info.Mode())
	}
}

func TestThePrintedStepsFitTheSite(t *testing.T) {
	const nodes = "NodeName=n[1-2]\n"
	const withBackup = "SlurmctldHost=head\nSlurmctldHost=spare\n" + nodes
	for _, c := range []struct {
		conf       string
		kind       impact.Kind
		has, lacks string
	}{
		{nodes, impact.NodeAdded, "off the new nodes: scontrol create reservation", "scontrol update Reservation"},
		{nodes, impact.FeaturesChanged, "the controller: systemctl restart slurmctld", "pdsh"},
		{withBackup, impact.FeaturesChanged, "the controller: pdsh -S -w 'spare' systemctl stop slurmctld", "head"},
	} {
		steps := change(t, t.TempDir(), c.conf, "# x\n", c.kind).String()
		if !strings.Contains(steps, c.has) || strings.Contains(steps, c.lacks) {
			t.Errorf("want %q and not %q in:%s", c.has, c.lacks, steps)
		}
	}
}

func TestOnlyNodesWithOtherLinesNeedARestartAfterAChangeOfGresConf(t *testing.T) {
	version, err := slurm.ParseVersion("23.02")
	expect.NoError(t, err)
	files := slurm.Files{"slurm.conf": "NodeName=n1\n", "gres.conf": "", "cgroup.conf": ""}
	site, err := slurm.Load(files, "slurm.conf", "", version)
	expect.NoError(t, err)
	found := &impact.Impact{Before: site, After: site}
	changed := slurm.Files{"gres.conf": "# x\n"}
	if steps := For(found, changed).steps; len(steps) != 1 || steps[0].action != install {
		t.Errorf("a comment needs the steps %v", steps)
	}
	found.Add(impact.Effect{Kind: impact.LinesChanged}, "n1")
	if steps := For(found, changed).String(); !strings.Contains(steps, "restart slurmctld") {
		t.Errorf("other lines need only:%s", steps)
	}
}
