//go:build system

package system_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

var runbookNodes = []string{"gpu001", "gpu002", "gpu003"}

// runbookHardware has two threads for each core, so that a BIOS can turn one off.
func runbookHardware(host string) *sim.Node {
	node := small(sitetest.Named("interleaved", host))
	for i := range node.GPUs {
		node.GPUs[i].Name = "NVIDIA A100-PCIE-40GB"
		node.GPUs[i].MemoryMiB = 40960
		node.GPUs[i].MIGCapable = true
		node.GPUs[i].NVLinks = nil
	}
	return node
}

// reader follows docs/runbooks.md on a configless cluster.
type reader struct {
	running
	// blocks are each section's commands, by its heading.
	blocks map[string][]string
	isRun  map[string]bool
}

func runbookBlocks(t *testing.T) map[string][]string {
	blocks := map[string][]string{}
	for _, section := range strings.Split(projectFile(t, "docs/runbooks.md"), "\n## ")[1:] {
		heading, _, _ := strings.Cut(section, "\n")
		for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
			blocks[heading] = append(blocks[heading], block[1])
		}
	}
	return blocks
}

// bootReader takes BootCluster or BootHosts.
func bootReader(t *testing.T, slurm cluster.Slurm, boot func(testing.TB, cluster.Slurm, ...*sim.Node) *cluster.Cluster) reader {
	r := reader{blocks: runbookBlocks(t), isRun: map[string]bool{}}
	c := boot(t, slurm, runbookHardware("gpu001"), runbookHardware("gpu002"), runbookHardware("gpu003"))
	c.IsConfigless = true
	c.Configure("GresTypes=gpu\nNodeName=gpu[001-003] Sockets=2 CoresPerSocket=12 ThreadsPerCore=2 Gres=gpu:a100:4",
		"AutoDetect=nvml\n")
	r.running = running{c, t}
	return r
}

// onBootedHosts are the sections that tests with hosts that really boot follow.
var onBootedHosts = []string{"A driver upgrade", "Watching a roll-out", "Living with configuration management"}

// follow runs a block. Its last command must succeed, and none may give an error.
func (r reader) follow(heading string, number int, texts ...string) cluster.Result {
	r.t.Helper()
	block := r.blocks[heading][number]
	r.isRun[block] = true
	if r.Version == "22.05" {
		block = strings.Replace(block, "--exclude", "--fence nic --exclude", 1)
	}
	result := r.Try("sh", "-c", "cd /mnt\n"+block)
	expectResult(r.t, result, 0, texts...)
	if strings.Contains(result.Stdout, ": error: ") || strings.Contains("\n"+result.Stderr, "\ngresgen: error: ") {
		r.t.Fatalf("%s: %s", heading, result)
	}
	return result
}

// change reboots a node with other hardware. Its slurmd may not start.
func (r reader) change(host string, alter func(*sim.Node)) {
	node := runbookHardware(host)
	alter(node)
	m := r.Nodes[host]
	m.Run("systemctl", "stop", "slurmd")
	m.Reboot(node)
	m.Try("systemctl", "start", "slurmd")
}

func TestTheRunbooksEndInAPassingVerify(t *testing.T) {
	t.Parallel()
	for _, slurm := range slurms {
		t.Run(slurm.Version, func(t *testing.T) {
			t.Parallel()
			r := bootReader(t, slurm, cluster.BootCluster)
			r.Restart(runbookNodes...)
			r.follow("The first day", 0, "3 nodes tested")
			r.followTheTaskProlog()
			r.follow("The first day", 2, "Done")
			r.followAFailingGPU()
			r.follow("A Slurm upgrade", 0, "3 nodes tested")
			r.followChangesOfTypes()
			r.followChangesByHand()

			r.Add(runbookHardware("gpu004"))
			r.Add(runbookHardware("gpu005"))
			r.Introduce()
			for _, host := range []string{"gpu004", "gpu005"} {
				r.Nodes[host].Run("ln", "-s", "/bin/true", "/usr/local/task-prolog")
			}
			r.follow("New nodes", 0, "wave 2: gpu005", "Done")
			for heading, blocks := range r.blocks {
				if !slices.Contains(onBootedHosts, heading) && slices.ContainsFunc(blocks, func(block string) bool { return !r.isRun[block] }) {
					t.Errorf("no test runs all of %q", heading)
				}
			}
		})
	}
}

// followTheTaskProlog restarts the daemons in place of a reconfigure, which makes a node with simulated CPUs invalid.
func (r reader) followTheTaskProlog() {
	const heading = "The first day"
	for _, m := range append(slices.Collect(maps.Values(r.Nodes)), r.Machine) {
		m.Write("task-prolog", wrapper(r.t, "task-prolog"))
	}
	paths := strings.NewReplacer("/usr/libexec/gresgen/", "/etc/slurm/", "/shared/slurm/task-prolog", "/usr/local/task-prolog", "scontrol reconfigure", "")
	r.blocks[heading][1] = paths.Replace(r.blocks[heading][1])
	r.follow(heading, 1)
	for _, m := range r.Nodes {
		m.Run("cp", "/etc/slurm/task-prolog", "/usr/local")
	}
	r.Restart(runbookNodes...)
}

func (r reader) followAFailingGPU() {
	const heading = "A GPU fails, flaps and is replaced"
	r.change("gpu002", func(node *sim.Node) { node.GPUs[1].State = sim.Lost })
	r.follow(heading, 0, "1 node tested")
	r.change("gpu002", func(node *sim.Node) { node.GPUs = slices.Delete(node.GPUs, 1, 2) })
	r.follow(heading, 1, "1 node tested")
	r.change("gpu002", func(*sim.Node) {})
	r.follow(heading, 1, "1 node tested")
	expect.Equal(
		r.t,
		"a job for every GPU",
		r.job("gpu002", "--gres=gpu:3"),
		[]string{"/dev/nvidia0", "/dev/nvidia2", "/dev/nvidia3"},
	)
	r.change("gpu002", func(node *sim.Node) { node.Serial = "replaced" })
	r.follow(heading, 2, "1 node tested")
	expect.Equal(r.t, "the GPUs in the end", len(r.job("gpu002", "--gres=gpu:4")), 4)
}

func (r reader) followChangesOfTypes() {
	r.InstallChanger("nvidia-mig-parted")
	r.follow("Renaming a type", 0, "Done")
	for _, change := range []func(string) *sim.Node{sliced("", "3g.20gb", "3g.20gb"), sliced("")} {
		stop := r.ServeChanges(change)
		r.follow("Re-slicing", 0, "a100-40g_3g.20gb", "Done")
		stop()
	}
}

func (r reader) followChangesByHand() {
	for _, host := range runbookNodes {
		r.change(host, func(node *sim.Node) {
			node.CPU.ThreadsPerCore = 1
			node.CPU.Numbering = ""
			for i := range node.GPUs {
				node.GPUs[i].CPUs = []string{"0-11", "12-23"}[i/2]
			}
		})
	}
	r.follow("A BIOS change of NUMA or SMT", 0)
	r.Try("scontrol", "update", "NodeName=gpu[001-003]", "State=DRAIN", "Reason=BIOS")
	for _, host := range runbookNodes {
		r.Nodes[host].Run("systemctl", "stop", "slurmd")
	}
	r.RestartController()
	r.Run("pdsh", "-w", "gpu[001-003]", "systemctl", "start", "slurmd")
	r.Eventually("the nodes to be valid", func() bool { return r.Try("scontrol", "update", "NodeName=gpu[001-003]", "State=UNDRAIN").Status == 0 })
	r.WaitUntilIdle(runbookNodes...)

	r.followSteps(r.follow("Going back to AutoDetect", 0))
	expect.Equal(r.t, "whether any gpu line is left", strings.Contains(r.Read("etc/gres.conf"), "Name=gpu "), false)
	expectResult(r.t, probeAnd(r.Cluster, "gpu[001-003]", "verify"), 0, "3 nodes tested")
}

// bootReaderWithJob has a fourth node, on which a job runs until the result is called.
func bootReaderWithJob(t *testing.T) (r reader, finish func()) {
	t.Parallel()
	r = bootReader(t, bootingSlurm(t), cluster.BootHosts)
	r.Add(runbookHardware("n3"))
	r.Introduce()
	r.Write("slurm.conf", strings.Replace(r.Read("etc/slurm.conf"), "gpu[001-003]", "gpu[001-003],n3", 1))
	r.StartAtBoot(append([]string{"n3"}, runbookNodes...)...)
	return r, r.startSteps()
}

func TestBootedTheREADMEsCommandsWorkWithAndWithoutAChange(t *testing.T) {
	r, finish := bootReaderWithJob(t)
	threeNodes := strings.NewReplacer("001-128", "001-003", "001-032", "001-003")
	for _, block := range shellBlock.FindAllStringSubmatch(projectFile(t, "README.md"), -1) {
		if strings.Contains(block[1], "rollout.sh") {
			r.blocks["README"] = append(r.blocks["README"], threeNodes.Replace(block[1]))
		}
	}
	// This script is never run, and must not be run in place of a later one.
	r.Try("sh", "-c", "pdsh -w gpu001 gresgen probe | gresgen sync --inventory - --exclude "+lastL4+" --script "+scriptPath)
	r.follow("README", 0, "nothing changes", "Nothing is rolled out", "3 nodes tested")
	expect.Lacks(t, r.files(), "excluded")

	r.change("gpu003", func(node *sim.Node) { sitetest.Resliced(node) })
	r.follow("README", 0, "Done")
	r.follow("README", 0, "Nothing is rolled out", "3 nodes tested")

	r.change("gpu003", func(*sim.Node) {})
	r.follow("README", 0, "Done")
	r.InstallChanger("nvidia-mig-parted")
	defer r.ServeChanges(sliced("", "1g.10gb"))()
	r.follow("README", 1, "1g.10gb", "Done")
	expect.Contains(t, r.files(), "1g.10gb")
	finish()
}

func TestBootedTheDriverUpgradeMovesMinorsAndRenamesAProfile(t *testing.T) {
	r, finish := bootReaderWithJob(t)
	r.InstallChanger("change")
	stop := r.ServeChanges(sliced("a", "1g.12gb", "1g.12gb"))
	r.Run("gresgen", "sync", "--nodes", "gpu[001-003]", "--run", "change", "--script", scriptPath)
	r.expectFree(r.roll("ACCEPT=yes"))
	stop()

	for _, host := range runbookNodes {
		installCUDA(t, r.Nodes[host])
		r.Nodes[host].AtEachBoot(func() *sim.Node {
			node := sliced("b", "1g.10gb", "1g.10gb")(host)
			node.GPUs[1].Minor, node.GPUs[3].Minor = 3, 1
			node.Driver = "999.1"
			return node
		})
	}
	r.follow("A driver upgrade", 0, "a100_1g.10gb", "Done")
	r.expectNothingLeft()
	for _, host := range runbookNodes {
		expect.Equal(t, "the boots of "+host, r.Nodes[host].Boots(), 2)
		slice := deviceOf(t, r.Nodes[host], r.job(host, "--gres=gpu:a100_1g.10gb:1"))
		expect.Equal(t, "the job's slice", slice.Profile, "1g.10gb")
	}
	finish()
}
