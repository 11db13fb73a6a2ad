//go:build system

package system_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// fleet returns nodes of several kinds. gpu003 differs from gpu001 and gpu002 only
// in its minor numbers.
func fleet() (nodes []*sim.Node) {
	for host, name := range map[string]string{
		"gpu001":  "dgx-1",
		"gpu002":  "dgx-1",
		"gpu003":  "dgx-1",
		"mig1":    "a100-mig",
		"station": "dgx-station-a100",
		"t4-1":    "cloud-t4",
	} {
		node := sim.Load(name)
		node.Host = host
		node.MemoryMiB = 2048
		if host == "gpu003" {
			node.GPUs[0].Minor = 7
			node.GPUs[7].Minor = 0
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func TestEachKindOfNodeAcceptsTheMergedFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, node := range fleet() {
		root := t.TempDir()
		if err := node.Install(root, library); err != nil {
			t.Fatal(err)
		}
		nvml := filepath.Join(root, "lib", sim.LibraryName)
		onHost(t, "probe", "--root", root, "--nvml-library", nvml, ">", filepath.Join(dir, node.Host+".json"))
	}
	lines := onHost(t, "--inventory", dir, "--format", "slurm.conf")
	gresConf := onHost(t, "--inventory", dir)
	linesMerged := strings.Contains(lines, "NodeName=gpu[001-003] ")
	gresConfMerged := strings.Contains(gresConf, "NodeName=gpu[001-002] Name=gpu")
	if !linesMerged || !gresConfMerged {
		t.Fatalf("identical nodes are not merged:\n%s%s", lines, gresConf)
	}
	for _, slurm := range slurms {
		for _, node := range fleet() {
			t.Run(node.Host+"/"+slurm.Version, func(t *testing.T) {
				t.Parallel()
				m := cluster.Boot(t, slurm, node)
				for _, other := range fleet() {
					if other.Host != node.Host {
						m.AddHosts(other.Host)
					}
				}
				m.MustStart(lines, gresConf)
				m.Run("gresgen", "check")
				first := node.Devices()[0]
				sight := m.Srun("--nodelist="+node.Host, "--gres=gpu:"+plainType(first)+":1")[0]
				expect.Equal(t, "the first device", without(sight.Open, unenforced(m)...), sortedFiles(first))
			})
		}
	}
}

// onHost runs gresgen outside any machine, through a shell.
func onHost(t *testing.T, words ...string) string {
	t.Helper()
	out, err := exec.Command("sh", "-c", gresgen+" "+strings.Join(words, " ")).Output()
	if err != nil {
		t.Fatalf("gresgen %q: %v", words, err)
	}
	return string(out)
}

func TestAConfiglessNodeCanIncludeItsOwnLines(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		lines, _ := generate(m)
		m.Configure(lines+"SlurmctldParameters=enable_configless", "Include /etc/gresgen/gres.conf\n")
		// slurmd gets its own /etc, as on another host: no Slurm files, and its own lines.
		const script = `mount -t tmpfs tmpfs /etc/slurm
			mount -t tmpfs tmpfs /etc/gresgen
			gresgen --output /etc/gresgen/gres.conf
			exec slurmd -D --conf-server localhost`
		slurmd := []string{"unshare", "--mount", "sh", "-ec", script}

		// The controller reads the Include too, so the file must exist, even if it is empty.
		m.Run("touch", "/etc/gresgen/gres.conf")
		expect.Equal(t, "the state", m.Start(slurmd...), cluster.Idle)
		expect.Equal(t, "the job's files", m.Srun("--gres=gpu:tesla_v100-pcie-32gb:1")[0].Open, []string{"/dev/nvidia0"})

		inNode := func(command string) cluster.Result {
			return m.Try("sh", "-c", `nsenter --mount --root --target "$(cat /run/test/slurmd.pid)" `+command)
		}
		result := inNode("gresgen check")
		if result.Status != 0 || !strings.Contains(result.Stdout, "0 errors") {
			t.Errorf("check does not find the configless cache: %s", result)
		}
		result = inNode("gresgen --output /run/slurm/conf/gres.conf")
		if result.Status != 2 || !strings.Contains(result.Stderr, "configless cache") {
			t.Errorf("writing into the cache: %s", result)
		}
	})
}
