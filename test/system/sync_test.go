//go:build system

package system_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/internal/text/hostlist"
	"gresgen/test/cluster"
)

// exampleCluster is examples/cluster under real Slurm, on one of its nodes.
type exampleCluster struct {
	*cluster.Machine
	t *testing.T
	// name is the machine's node in slurm.conf.
	name string
}

// bootExample installs the example's files, with loopback addresses and memory that any test machine has.
func bootExample(t *testing.T, slurm cluster.Slurm, node *sim.Node, name string) *exampleCluster {
	t.Helper()
	c := &exampleCluster{Machine: cluster.Boot(t, slurm, small(node)), t: t, name: name}
	files := sitetest.ClusterFiles(t)
	c.Configure("GresTypes=gpu,shard,excluded\nInclude nodes.conf", files["gres.conf"])
	nodes := regexp.MustCompile(`RealMemory=\d+`).ReplaceAllString(files["nodes.conf"], "RealMemory=1000")
	c.Write("nodes.conf", strings.ReplaceAll(nodes, "=10.1.", "=127.1."))
	addHostsOf(t, c.Machine, nodes+"NodeName=gpu[033-048]")
	c.UseStandIns()
	return c
}

var namesOnNodeLine = regexp.MustCompile(`(?i)NodeName=(\S+)`)

// addHostsOf lets the machine resolve every node that some lines define.
func addHostsOf(t *testing.T, m *cluster.Machine, nodeLines string) {
	t.Helper()
	for _, match := range namesOnNodeLine.FindAllStringSubmatch(nodeLines, -1) {
		names, err := hostlist.Expand(match[1])
		if err != nil {
			t.Fatal(err)
		}
		m.AddHosts(names...)
	}
}

func small(node *sim.Node) *sim.Node {
	node.MemoryMiB = 2048
	return node
}

// onExample runs a test on a host of the example cluster under every version.
func onExample(t *testing.T, host, name string, test func(*testing.T, *exampleCluster)) {
	t.Helper()
	for _, slurm := range slurms {
		t.Run(slurm.Version, func(t *testing.T) {
			t.Parallel()
			test(t, bootExample(t, slurm, sitetest.ClusterNode(host), name))
		})
	}
}

// start runs the daemons as systemctl does, so that a roll-out can restart them.
func (c *exampleCluster) start() {
	c.t.Helper()
	c.RestartController()
	c.Run("systemctl", "start", "slurmd")
}

func (c *exampleCluster) waitUntilIdle() {
	c.t.Helper()
	c.Eventually(c.name+" to be idle", func() bool {
		return strings.TrimSpace(c.Try("sinfo", "--noheader", "--nodes", c.name, "--format=%T").Stdout) == "idle"
	})
}

// sync rolls a change out with its script. Only this machine's node has a slurmd.
func (c *exampleCluster) sync(args ...string) {
	c.t.Helper()
	expectResult(c.t, c.Try(append([]string{"gresgen", "sync", "--script", scriptPath}, args...)...), 1)
	const script = `SKIP_NODES=$({ sinfo --noheader --Node --format=%N; scontrol show hostnames 'gpu[033-048]'; } |
		grep -vx "$1" | paste -sd ,) sh "$2"`
	expectResult(c.t, c.Try("sh", "-c", script, "sh", c.name, scriptPath), 0, "Done")
	c.waitUntilIdle()
	c.Run("gresgen", "check")
}

// save puts the inventories of other nodes in a directory, and returns its path on the machine.
func (c *exampleCluster) save(nodes ...*sim.Node) string {
	c.t.Helper()
	if err := os.MkdirAll(filepath.Join(c.Dir, "etc/inventories"), 0o755); err != nil {
		c.t.Fatal(err)
	}
	for _, node := range nodes {
		c.Write("inventories/"+node.Host+".json", sitetest.JSON(c.t, small(node)))
	}
	return "/etc/slurm/inventories"
}

func (c *exampleCluster) job(options ...string) []string {
	c.t.Helper()
	return c.Srun(append(options, "--nodelist="+c.name)...)[0].Open
}

var nodeSetting = regexp.MustCompile(
	`\b(NodeName|NodeAddr|NodeHostName|Port|AvailableFeatures|CPUTot|Sockets|RealMemory|Weight|Gres)=[^\s(]+`)

// settingsOfOthers returns what the controller knows of every node but one.
func settingsOfOthers(m *cluster.Machine, name string) (others []string) {
	for line := range strings.Lines(m.Run("scontrol", "--oneliner", "show", "nodes")) {
		if !strings.HasPrefix(line, "NodeName="+name+" ") {
			others = append(others, strings.Join(nodeSetting.FindAllString(line, -1), " "))
		}
	}
	return others
}

func TestSyncTakesADeadGPUOutOfServiceAndBack(t *testing.T) {
	t.Parallel()
	onExample(t, "gpu003", "gpu003", func(t *testing.T, c *exampleCluster) {
		const dead = "0000:47:00.0"
		all := c.Node.DeviceFiles()
		c.start()
		c.waitUntilIdle()
		others := settingsOfOthers(c.Machine, c.name)
		original := c.Read("etc/nodes.conf") + c.Read("etc/gres.conf")

		c.Reboot(sitetest.WithLostGPU(sitetest.ClusterNode("gpu003"), 2))
		expect.Equal(t, "the status without a flag", c.Try("gresgen", "sync").Status, 3)
		// Before 23.02 Slurm enforces only this fence.
		fence := map[bool]string{true: "nic", false: "excluded"}[c.Version == "22.05"]
		c.sync("--force", "--exclude", dead, "--fence", fence)
		expect.Equal(t, "the other nodes", settingsOfOthers(c.Machine, c.name), others)
		expect.Equal(t, "a job with seven GPUs", c.job("--gres=gpu:a100:7"), without(all, "/dev/nvidia0"))
		expect.Equal(t, "a job for eight is refused", c.Refuses("--nodelist=gpu003", "--gres=gpu:8"), true)

		c.Reboot(sitetest.ClusterNode("gpu003"))
		c.Run("gresgen", "sync")
		expect.Equal(t, "a job without GPUs, once the dead one is back", c.job(), nil)

		c.sync("--force", "--include", dead)
		expect.Equal(t, "the files", c.Read("etc/nodes.conf")+c.Read("etc/gres.conf"), original)
		expect.Equal(t, "a job with eight GPUs", c.job("--gres=gpu:a100:8"), all)
	})
}

func TestSyncGivesExplicitLinesToAnAutoDetectNodeWithADeadGPU(t *testing.T) {
	t.Parallel()
	onExample(t, "b2", "b2", func(t *testing.T, c *exampleCluster) {
		c.Reboot(sitetest.WithLostGPU(sitetest.ClusterNode("b2"), 2))
		original := c.Read("etc/nodes.conf")
		c.Write("nodes.conf", strings.Replace(original, "b200:8", "b200:7", 1))
		expect.Equal(t, "the state with only Gres= changed", c.Start(), cluster.Invalid)

		c.Write("nodes.conf", original)
		c.Run("gresgen", "sync", "--write", "--force", "--exclude", c.Node.GPUs[2].PCI)
		expect.Equal(t, "the state after sync", c.Start(), cluster.Idle)
		expect.Equal(t, "slurmd's GPUs", len(records(c.Machine)), 7)
	})
}

func TestSyncNamesNewSlicesInTheSitesStyle(t *testing.T) {
	t.Parallel()
	onExample(t, "teach06", "mig06", func(t *testing.T, c *exampleCluster) {
		c.start()
		c.waitUntilIdle()
		var resliced []*sim.Node
		for n := 5; n <= 8; n++ {
			resliced = append(resliced, sitetest.Resliced(sitetest.ClusterNode(fmt.Sprintf("teach%02d", n))))
		}
		c.Reboot(resliced[1])
		c.sync("--force", "--inventory", c.save(resliced...))
		for _, profile := range []string{"3g.20gb", "1g.5gb"} {
			expect.Equal(t, "the job's slice", deviceOf(t, c.Machine, c.job("--gres=gpu:a100-"+profile+":1")).Profile, profile)
		}
		expect.Equal(t, "mig04 refuses the new type", c.Refuses("--nodelist=mig04", "--gres=gpu:a100-3g.20gb:1"), true)
	})
}

func TestSyncGivesNewNodesTheSitesTypeName(t *testing.T) {
	t.Parallel()
	onExample(t, "gpu040", "gpu040", func(t *testing.T, c *exampleCluster) {
		var added []*sim.Node
		for n := 33; n <= 48; n++ {
			added = append(added, sitetest.ClusterNode(fmt.Sprintf("gpu%03d", n)))
		}
		c.start()
		c.sync("--inventory", c.save(added...))
		expect.Equal(t, "the job's files", c.job("--gres=gpu:a100:8"), c.Node.DeviceFiles())
		expect.Equal(t, "a new node that is skipped", c.Run("sinfo", "-h", "--nodes=gpu048", "--format=%G"), "")
	})
}

func TestSyncLetsUsersChooseByConstraint(t *testing.T) {
	t.Parallel()
	onExample(t, "volta02", "volta02", func(t *testing.T, c *exampleCluster) {
		c.start()
		c.waitUntilIdle()
		c.sync("--inventory", c.save(sitetest.ClusterNodes()...), "--feature", "architecture", "--feature", "memory")
		expect.Equal(t, "the job's GPUs", len(c.job("--constraint=gpu_volta&gpu_32gb&nvlink", "--gres=gpu:1")), 1)
		expectResult(t, c.Try("sbatch", "--test-only", "--wrap=true", "--nodelist=volta02", "--constraint=gpu_ampere"), 1)
		expect.Lacks(t, c.Run("sinfo", "-h", "--nodes=mig01", "-o", "%f"), "gpu_")
	})
}

func TestSyncKeepsANodeOnAutoDetect(t *testing.T) {
	t.Parallel()
	onExample(t, "b2", "b2", func(t *testing.T, c *exampleCluster) {
		c.start()
		c.waitUntilIdle()
		gresConf := c.Read("etc/gres.conf")
		node := sitetest.ClusterNode("b2")
		node.GPUs[7].MIG = []sim.Slice{{Profile: "7g.180gb", GI: 0, MemoryMiB: 180 << 10}}
		c.Reboot(node)
		c.sync("--force", "--feature", "model")
		expect.Equal(t, "gres.conf", c.Read("etc/gres.conf"), gresConf)
		open := c.job("--constraint=gpu_b200", "--gres=gpu:nvidia_b200_7g.180gb:1")
		expect.Equal(t, "the job's slice", deviceOf(t, c.Machine, open).Profile, "7g.180gb")
		// The example has shards, beside which 22.05 miscounts a node with slices.
		if c.Version == "22.05" {
			expectResult(t, c.Try("gresgen", "check"), 0, "[shares-beside-slices]")
			return
		}
		expect.Equal(t, "the job's whole GPUs", len(c.job("--gres=gpu:b200:7")), 7)
	})
}

func TestSyncFindsDriftThatSlurmWouldRefuse(t *testing.T) {
	t.Parallel()
	onExample(t, "volta05", "volta05", func(t *testing.T, c *exampleCluster) {
		inventories := c.save(sitetest.ClusterNodes()...)
		expect.Equal(t, "the patch without drift", c.Run("gresgen", "sync", "--inventory", inventories), "")

		node := sitetest.ClusterNode("volta05")
		node.GPUs = slices.Delete(node.GPUs, 7, 8)
		c.Reboot(node)
		expect.Equal(t, "the state with drift", c.Start(), cluster.SlurmdWaits)
		drift := c.Try("gresgen", "sync", "--inventory", c.save(node))
		expect.Equal(t, "the status with drift", drift.Status, 1)

		applyPatch(t, c.Machine, drift.Stdout, "git", "apply")
		expect.Equal(t, "the state with the patch", c.Start(), cluster.Idle)
		c.Run("gresgen", "sync", "--inventory", inventories)
	})
}

func TestANewNodeRunsJobsWithWhatLinesForAllNodesGiveIt(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		m.AddHosts("old")
		m.Run("mknod", "-m", "666", "/dev/fpga0", "c", "62", "0")
		m.Configure("GresTypes=gpu,fpga,bandwidth\nNodeName=old Gres=gpu:v100:2,fpga:1,bandwidth:no_consume:4G",
			"NodeName=old Name=gpu Type=v100 File=/dev/nvidia[0-1]\n"+
				"Name=fpga File=/dev/fpga0\nName=bandwidth Count=4G Flags=CountOnly\n")
		m.Run("gresgen", "sync", "--write", "--node-name", m.Node.Host)
		expect.Equal(t, "the state", m.Start(), cluster.Idle)
		job := m.Srun("--nodelist="+m.Node.Host, "--gres=gpu:t4:1,fpga:1,bandwidth:4G")
		expect.Equal(t, "the job's files", job[0].Open, []string{"/dev/nvidia0"})
	})
}
