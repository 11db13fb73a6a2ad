//go:build system

package system_test

import (
	"encoding/json"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/notice"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

const interleavedLine = " Sockets=2 CoresPerSocket=12 ThreadsPerCore=2 Gres=gpu:a40:2,gpu:l4:2"

// probeAnd runs a command of gresgen's on the controller, with the inventories of some nodes.
func probeAnd(c *cluster.Cluster, nodes string, args ...string) cluster.Result {
	const script = `nodes=$1 command=$2; shift 2; pdsh -w "$nodes" gresgen probe | gresgen $command --inventory - "$@"`
	return c.Try(append([]string{"sh", "-c", script, "sh", nodes}, args...)...)
}

// bootThree returns a cluster of n1, n2 and n3. Its daemons are not started.
func bootThree(t *testing.T, slurm cluster.Slurm, hardware string) *cluster.Cluster {
	var nodes []*sim.Node
	for _, name := range threeNodes {
		nodes = append(nodes, small(sitetest.Named(hardware, name)))
	}
	return cluster.BootCluster(t, slurm, nodes...)
}

var threeNodes = []string{"n1", "n2", "n3"}

// onThreeNodes runs a test under every version on interleaved nodes that are up, on AutoDetect.
func onThreeNodes(t *testing.T, test func(*testing.T, *cluster.Cluster)) {
	for _, slurm := range slurms {
		t.Run(slurm.Version, func(t *testing.T) {
			t.Parallel()
			c := bootThree(t, slurm, "interleaved")
			c.Configure("GresTypes=gpu,nic,excluded\nNodeName=n[1-3]"+interleavedLine, "AutoDetect=nvml\n")
			c.Restart(threeNodes...)
			test(t, c)
		})
	}
}

// findingsOf returns the rule and the nodes of each finding that is no note.
func findingsOf(t *testing.T, result cluster.Result) (found []string) {
	t.Helper()
	var report struct{ Findings []notice.Notice }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v in %s", err, result)
	}
	for _, finding := range report.Findings {
		said := finding.Rule + " " + finding.Nodes
		if finding.Severity != notice.Note && !slices.Contains(found, said) {
			found = append(found, said)
		}
	}
	return found
}

func expectVerdict(t *testing.T, c *cluster.Cluster, status int, words string, findings ...string) {
	t.Helper()
	result := probeAnd(c, "n[1-3]", "verify", "--json")
	expectResult(t, result, status, words)
	expect.Equal(t, "the findings", findingsOf(t, result), findings)
}

// The node's times are in whole seconds.
func waitForNextSecond() { time.Sleep(1100 * time.Millisecond) }

func TestVerifyFindsEachWayInWhichAMigrationGoesWrong(t *testing.T) {
	t.Parallel()
	onThreeNodes(t, func(t *testing.T, c *cluster.Cluster) {
		expectVerdict(t, c, 0, `"tested": "n[1-3]"`)
		waitForNextSecond()
		expectResult(t, probeAnd(c, "n[1-3]", "migrate", "--output", "/etc/slurm/gres.conf"), 0)
		c.CopyFiles("n1", "n2")
		expectVerdict(t, c, 1, "copy /etc/slurm/gres.conf to the node", "not-restarted n[1-2]", "old-copy n3")

		// This is the order that release d82ee26 printed.
		c.CopyFiles("n3")
		c.RestartController()
		c.WaitUntilIdle(threeNodes...)
		waitForNextSecond()
		for _, node := range c.Nodes {
			node.Run("systemctl", "restart", "slurmd")
		}
		waitForNextSecond()
		expect.Equal(t, "what a job for two A40s gets", c.Srun("--nodelist=n1", "--gres=gpu:a40:2")[0].Open,
			[]string{"/dev/nvidia0", "/dev/nvidia1"})
		expectVerdict(
			t,
			c,
			1,
			"got /dev/nvidia0 (a40) and /dev/nvidia1 (l4), and should have got /dev/nvidia[0,2] (a40)",
			"old-type-map n[1-3]",
		)
		result := c.Try("gresgen", "verify", "--nodes", "n2")
		if c.Version == "23.02" {
			expectResult(t, result, 1, "keeps them over a restart", "[files-alone]")
			forgetTypes := strings.Split(result.Stdout, "`")[1]
			for name, node := range c.Nodes {
				node.Run("sh", "-c", forgetTypes)
				c.Eventually("the node to be resumed", func() bool { return c.Try("scontrol", "update", "NodeName="+name, "State=RESUME").Status == 0 })
			}
		} else {
			expectResult(t, result, 1, "fix: restart slurmctld\n", "[files-alone]")
			c.RestartController()
		}
		c.WaitUntilIdle(threeNodes...)
		expectVerdict(t, c, 0, `"untested": ""`)

		expectResult(t, probeAnd(c, "n2", "sync", "--type", "name:L4=small", "--write", "--force"), 0)
		expectVerdict(
			t,
			c,
			1,
			"slurm.conf has Gres=gpu:a40:2,gpu:small:2",
			"controller-differs n2",
			"files-newer n[1,3]",
			"files-newer ",
		)
	})
}

func TestVerifyFindsJobsThatAreNotConfined(t *testing.T) {
	t.Parallel()
	onThreeNodes(t, func(t *testing.T, c *cluster.Cluster) {
		n2 := c.Nodes["n2"]
		n2.Write("cgroup.conf", strings.Replace(c.Read("etc/cgroup.conf"), "Devices=yes", "Devices=no", 1))
		c.Restart("n2")
		c.WaitUntilIdle(threeNodes...)
		expectVerdict(t, c, 1, "the node has another cgroup.conf", "not-confined n2")
		expectResult(
			t,
			c.Try("gresgen", "verify", "--nodes", "n[1-3]"),
			1,
			"a job without GRES can open /dev/nvidia[0-3]",
		)

		// n2 gets a fence that leads to the wrong file.
		expectResult(t, probeAnd(c, "n[1-3]", "migrate", "--output", "/etc/slurm/gres.conf"), 0)
		expectResult(
			t,
			probeAnd(c, "n[1-3]", "sync", "--exclude", "0000:e3:00.0", "--fence", "nic", "--write", "--force"),
			0,
		)
		c.CopyFiles(threeNodes...)
		n2.Write(
			"gres.conf",
			strings.Replace(c.Read("etc/gres.conf"), "nic File=/dev/nvidia3", "nic File=/dev/zero", 1),
		)
		c.Restart(threeNodes...)
		result := probeAnd(c, "n2", "verify")
		expectResult(t, result, 1, "a job without GRES can open the fenced /dev/nvidia3 [not-confined]", "[old-copy]")
	})
}

// scripts/test-cgroup-v2 runs this one too.
func TestVerifyConfirmsAFence(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "interleaved", func(t *testing.T, m *cluster.Machine) {
		fence := map[bool]string{true: "nic", false: "excluded"}[m.Version == "22.05"]
		deploy(m, "--exclude", lastL4, "--fence", fence)
		expectResult(t, m.Try("gresgen", "verify"), 0, "1 node tested")
		expect.Equal(t, "a job without GPUs", m.Srun()[0].Open, nil)
		expect.Equal(
			t,
			"a job with every GPU",
			m.Srun("--gres=gpu:3")[0].Open,
			[]string{"/dev/nvidia0", "/dev/nvidia1", "/dev/nvidia2"},
		)

		// Slurm still has the fence on the file that it started with.
		m.Run("sh", "-c", "rm /dev/nvidia3 && mknod -m 666 /dev/nvidia3 c 195 9")
		expectResult(t, m.Try("gresgen", "verify"), 1, "can open the fenced /dev/nvidia3")
	})
}

func TestVerifyFindsAVariableThatMeansOtherDevices(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig", func(t *testing.T, m *cluster.Machine) {
		deployWithTaskProlog(t, m)
		expectResult(t, m.Try("gresgen", "verify", "--strict"), 0, "1 node tested")
		other := m.Node.Devices()[0].UUID
		for prolog, words := range map[string]string{
			"#!/bin/sh\necho export CUDA_VISIBLE_DEVICES=" + other: "but CUDA_VISIBLE_DEVICES=" + other,
			"#!/bin/sh\n/nowhere/gresgen task-prolog || true":      "which CUDA reads as whole GPUs",
		} {
			m.Write("task-prolog", prolog+"\n")
			expectResult(t, m.Try("gresgen", "verify"), 1, words, "[wrong-variable]")
		}
		m.Write("task-prolog", "#!/bin/sh\necho print Welcome\n")
		expectResult(t, m.Try("gresgen", "verify"), 0, "MIG jobs get numbers")
		expectResult(t, m.Try("gresgen", "verify", "--strict"), 1)
	})
}

func TestVerifyLeavesABusyClusterAlone(t *testing.T) {
	t.Parallel()
	onThreeNodes(t, func(t *testing.T, c *cluster.Cluster) {
		job := startJob(c)
		c.Run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=bad fan")
		result := probeAnd(c, "n[1-3]", "verify")
		expectResult(t, result, 0, "not tested: /dev/nvidia0 (a40), since jobs are using", "DRAIN (bad fan)",
			"2 nodes tested (1 only in part), 1 not tested")
		expectResult(t, probeAnd(c, "n[1-3]", "verify", "--strict"), 1)
		expect.Equal(t, "the jobs", c.Run("squeue", "--noheader", "--format=%i %T"), job+" RUNNING\n")

		asUser := []string{
			"setpriv",
			"--reuid=65534",
			"--regid=65534",
			"--clear-groups",
			"gresgen",
			"verify",
			"--nodes=n3",
		}
		expectResult(t, c.Try(append(asUser, "--strict")...), 0, "1 node tested")
		c.Run("scontrol", "update", "PartitionName=all", "AllowGroups=root")
		expectResult(t, c.Try(asUser...), 2, "Unable to allocate resources", "0 nodes tested, 1 not tested")

		c.Run("scontrol", "create", "reservation", "ReservationName=r", "Nodes=n3", "Users=root", "StartTime=now",
			"Duration=infinite", "Flags=MAINT")
		expectResult(t, probeAnd(c, "n3", "verify", "--strict"), 2, "1 not tested")
		expectResult(t, probeAnd(c, "n3", "verify", "--strict", "--", "--reservation=r"), 0)

		c.Run("systemctl", "stop", "slurmctld")
		expectResult(t, c.Try("gresgen", "verify", "--nodes", "n1", "--timeout", "1s"), 2, "does not answer")
	})
}

func TestVerifyCanFollowAJobAndItselfWhereTheEpilogIsSlow(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		lines, gresConf := generate(m)
		m.Write("epilog", "#!/bin/sh\n/bin/sleep 0.5\n")
		m.MustStart(lines+"Epilog=/etc/slurm/epilog", gresConf)
		m.Srun("--gres=gpu:1")
		for range 2 {
			expectResult(t, m.Try("gresgen", "verify", "--strict"), 0, "1 node tested")
			expect.Equal(t, "the jobs that are left", m.Run("squeue", "--noheader"), "")
		}
	})
}

func TestVerifyShowsProgressOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		lines, gresConf := generate(m)
		m.Write("slow", "#!/bin/sh\n/bin/sleep 0.3\n")
		m.MustStart(lines+"TaskProlog=/etc/slurm/slow", gresConf)
		m.Run("sh", "-ec", "mkdir /dev/pts; mount -t devpts devpts /dev/pts; ln -s pts/ptmx /dev/ptmx")
		expectResult(t, m.Try("script", "-qec", "gresgen verify", "/dev/null"), 0, "tested 1 of 1 node")
		expect.Equal(t, "stderr without a terminal", m.Try("gresgen", "verify").Stderr, "")
	})
}

// startJob runs a job that holds a GPU of n1 until /mnt/finish exists there, and then prints what it can open.
func startJob(c *cluster.Cluster) (id string) {
	c.Write("job", "#!/bin/bash\nuntil [ -e /mnt/finish ]; do sleep 0.1; done\n"+cluster.LookScript)
	id = strings.TrimSpace(c.Run("sbatch", "--parsable", "--output=/mnt/job-%j", "--nodelist=n1", "--gres=gpu:1",
		"/etc/slurm/job"))
	c.Eventually("the job to run", func() bool { return c.Run("squeue", "-h", "-j", id, "-o", "%T") == "RUNNING\n" })
	return id
}

func TestVerifyLeavesNoJobAfterCtrlCOrATimeLimit(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		lines, gresConf := generate(m)
		m.Write("slow", "#!/bin/sh\ntouch /mnt/started\nsleep 600\n")
		m.MustStart(lines+"TaskProlog=/etc/slurm/slow\nKillWait=1", gresConf)
		hasNoJob := func() bool { return m.Run("squeue", "--noheader", "--states=PENDING,RUNNING") == "" }
		const interrupt = `set -m; gresgen verify & until [ -e /mnt/started ]; do sleep 0.05; done; kill -INT -$!; wait $!`
		expectResult(t, m.Try("bash", "-c", interrupt), 2, "interrupted")
		expect.Equal(t, "whether the job has ended after Ctrl-C", hasNoJob(), true)
		m.WaitUntilIdle(m.Node.Host)
		expectResult(t, m.Try("gresgen", "verify", "--timeout", "2s"), 2, "no answer in 2s", "1 not tested")
		expect.Equal(t, "whether the job has ended after the time limit", hasNoJob(), true)
	})
}

var everyPolicy = flag.Bool("every-policy", false, "verify every policy on every example node, and not a sample")

// policies are run in turn on one machine. "" stands for plain AutoDetect.
var policies = []string{
	"--type-style short", "--type-style none", "--mps 100 --mps-sharing all", "--shards 2", "--exclude LAST",
	"--exclude LAST --fence nic --device-names stable", "--keep-nvml", "--device-names stable --keep-nvml --shards 2",
	"--attr vram=4G --gpu-flags no_gpu_env", "",
}

func TestVerifyPassesOnEveryExampleNodeWithEveryPolicy(t *testing.T) {
	t.Parallel()
	for n, name := range sim.Names() {
		onEachSlurm(t, name, func(t *testing.T, m *cluster.Machine) {
			release := slices.IndexFunc(slurms, func(s cluster.Slurm) bool { return s.Version == m.Version })
			m.Run("gresgen", "link")
			m.Write("task-prolog", wrapper(t, "task-prolog"))
			for p, policy := range policies {
				if *everyPolicy || (n+p+3*release)%len(policies) == 0 {
					verifyPolicy(t, m, policy, []string{"", "TaskProlog=/etc/slurm/task-prolog"}[p%2])
				}
			}
		})
	}
}

func verifyPolicy(t *testing.T, m *cluster.Machine, policy, prolog string) {
	t.Helper()
	last := m.Node.GPUs[len(m.Node.GPUs)-1].PCI
	flags := strings.Fields(strings.ReplaceAll(policy, "LAST", last) + " --allow-empty")
	if policy == "" {
		flags = []string{"--include", "all"}
	}
	lines, gresConf := generate(m, flags...)
	if policy == "" {
		gresConf = "AutoDetect=nvml\n"
	}
	m.Configure(lines+prolog, gresConf)
	// AutoDetect does not work on every node, and verify must then say so.
	status := 0
	if m.Start() != cluster.Idle {
		expect.Equal(t, "the policy that Slurm refuses", policy, "")
		status = 1
	}
	for _, source := range [][]string{nil, {"--nodes", m.Node.Host}} {
		result := m.Try(append([]string{"gresgen", "verify"}, source...)...)
		// On AutoDetect, 22.05 grants a job some types of slice, and then cannot start its step.
		isUntestable := m.Version == "22.05" && policy == "" && strings.Contains(result.Stdout, "Unable to create step")
		if result.Status != status || !strings.Contains(result.Stdout, "1 node tested") && !isUntestable {
			t.Errorf("%q %q: %s\n%s%s", policy, source, result, lines, gresConf)
		}
	}
}

func TestVerifyWaitsForItsJobsWhereSchedulingIsDeferred(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		m.Configure(generate(m))
		m.Write(
			"slurm.conf",
			strings.Replace(
				m.Read("etc/slurm.conf"),
				"SchedulerParameters=",
				"SchedulerParameters=defer,sched_interval=1,",
				1,
			),
		)
		expect.Equal(t, "the state", m.Start(), cluster.Idle)
		expectResult(t, m.Try("gresgen", "verify", "--strict"), 0)
	})
}
