//go:build system

package system_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

var randomSites = flag.Int("sites", 8, "random sites to sync, each under one Slurm in turn")

// applyPatch runs patch or git on the machine's /etc/slurm.
func applyPatch(t *testing.T, m *cluster.Machine, patch string, command ...string) {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = filepath.Join(m.Dir, "etc")
	cmd.Stdin = strings.NewReader(patch)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s\n%s", command, err, out, patch)
	}
}

func filesOfSite(m *cluster.Machine) map[string]string {
	files := map[string]string{}
	for _, name := range []string{"slurm.conf", "nodes.conf", "gres.conf"} {
		files[name] = m.Read("etc/" + name)
	}
	return files
}

// gresUnderName returns the GRES that slurmd would have if the machine were another node.
func gresUnderName(m *cluster.Machine, name string) (lines []string) {
	result := m.Try("slurmd", "-G", "-N", name)
	for line := range strings.Lines(result.Stdout + result.Stderr) {
		if _, record, isRecord := strings.Cut(line, "Gres Name="); isRecord {
			lines = append(lines, record)
		}
	}
	return lines
}

func TestSyncOnRandomSites(t *testing.T) {
	t.Parallel()
	for i := range *randomSites {
		seed := *firstSeed + uint64(i)
		slurm := slurms[int(seed)%len(slurms)]
		t.Run(fmt.Sprintf("seed%d/%s", seed, slurm.Version), func(t *testing.T) {
			t.Parallel()
			syncRandomSite(t, slurm, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

func syncRandomSite(t *testing.T, slurm cluster.Slurm, r *rand.Rand) {
	site := sim.RandomSite(r)
	group := site.Groups[r.IntN(len(site.Groups))]
	position := r.IntN(len(group.Hosts))
	host := group.Hosts[position]
	twin := group.Hosts[(position+1)%len(group.Hosts)]
	change := group.RandomChange(r, host)
	m := cluster.Boot(t, slurm, group.Node(host))
	m.Configure(site.Lines, site.GresConf)
	m.Write("nodes.conf", site.NodesConf)
	addHostsOf(t, m, site.Lines+"\n"+site.NodesConf)
	isIdle := func(when string) {
		t.Helper()
		if state := m.Start(); state != cluster.Idle {
			t.Fatalf("%s: %s %s\n%s\n%s", when, host, state, filesOfSite(m), m.Logs())
		}
	}
	isIdle("at first")
	original := filesOfSite(m)
	others := settingsOfOthers(m, host)
	twinsGres := gresUnderName(m, twin)
	if len(twinsGres) == 0 {
		t.Fatal("slurmd -G prints nothing")
	}

	m.Reboot(change.After)
	sync := append([]string{"gresgen", "sync"}, change.Flags...)
	patch := m.Try(sync...)
	if patch.Status != 0 {
		expect.Equal(t, "the status", patch.Status, 1)
		applyPatch(t, m, patch.Stdout, "patch", "-p1", "--binary", "--no-backup-if-mismatch")
	}
	patched := filesOfSite(m)
	for name, content := range original {
		m.Write(name, content)
	}
	m.Run(append(sync, "--write", "--force")...)
	expect.Equal(t, "what --write does, beside the patch", filesOfSite(m), patched)
	m.Run("gresgen", "sync")

	isIdle(change.Name)
	m.Run("gresgen", "check")
	expect.Equal(t, "the other nodes", settingsOfOthers(m, host), others)
	expect.Equal(t, "the GPU files that slurmd has", filesInRecords(m), workingFiles(change.After, group.Fenced))

	m.Reboot(group.Node(host))
	expect.Equal(t, "the GRES of "+twin, gresUnderName(m, twin), twinsGres)
	m.Run(append([]string{"gresgen", "sync", "--write", "--force"}, change.UndoFlags...)...)
	for _, name := range []string{"slurm.conf", "nodes.conf"} {
		expect.Equal(t, name+" in the end", filesOfSite(m)[name], original[name])
	}
	isIdle("in the end")
}

// filesInRecords returns each file that slurmd has under gpu, once.
func filesInRecords(m *cluster.Machine) (files []string) {
	for _, line := range gresUnderName(m, m.Node.Host) {
		_, rest, hasFile := strings.Cut(line, " File=")
		if strings.HasPrefix(line, "gpu ") && hasFile {
			list := strings.Fields(rest)[0]
			files = append(files, strings.Fields(m.Run("scontrol", "show", "hostnames", list))...)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func workingFiles(node *sim.Node, fenced string) (files []string) {
	for _, d := range node.Devices() {
		if d.GPU.State == sim.Working && d.GPU.PCI != fenced {
			files = append(files, d.Files...)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}
