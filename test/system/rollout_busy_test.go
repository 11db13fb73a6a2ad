//go:build system

package system_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/slurm/generated"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

// Roll-outs on clusters that have jobs, broken nodes and admins at work. In each test, a
// job runs steps on n3, which is outside the change, and must finish untouched.

const renameA40 = "name:A40=big"

// withBystander runs a test beside that job. The prefix runs sbatch as another user.
func withBystander(test func(running), prefix ...string) func(running) {
	return func(c running) {
		finish := c.startSteps(prefix...)
		test(c)
		finish()
	}
}

// stepsScript fails at any step that fails, with one exception. slurmctld drops a request that
// arrives in the instant in which it stops, whoever stops it.
const stepsScript = `#!/bin/sh -e
until [ -e /mnt/finish ]; do
	srun --cpu-bind=none /etc/slurm/look 2>/tmp/step-error ||
		grep -E 'Unable to (confirm allocation|create step).*(reset by peer|Zero Bytes)' /tmp/step-error ||
		{ cat /tmp/step-error; exit 1; }
	sleep 2
done
`

// startSteps starts a batch job on n3 that runs one step after another. The result ends it, and judges it.
func (c running) startSteps(prefix ...string) (finish func()) {
	c.t.Helper()
	c.Write("look", "#!/bin/bash\n"+cluster.LookScript)
	c.Write("steps", stepsScript)
	m := c.Nodes["n3"]
	m.Write("look", c.Read("etc/look"))
	m.Run("chmod", "777", "/mnt")
	sbatch := []string{"sbatch", "--parsable", "--chdir=/", "--output=/mnt/job-%j", "--nodelist=n3", "--gres=gpu:1"}
	id := strings.TrimSpace(c.Run(slices.Concat(prefix, sbatch, []string{"/etc/slurm/steps"})...))
	c.Eventually("the first step", func() bool { return len(m.SightsOf(id)) > 0 })
	return func() {
		c.t.Helper()
		steps := len(m.SightsOf(id))
		isRunning := func() bool { return c.Run("squeue", "--noheader", "--jobs", id) != "" }
		// A restart of the controller can stall a step for two minutes.
		for deadline := time.Now().Add(4 * time.Minute); len(m.SightsOf(id)) == steps && isRunning() && time.Now().Before(deadline); {
			time.Sleep(200 * time.Millisecond)
		}
		m.Run("touch", "/mnt/finish")
		c.Eventually("the job to end", func() bool { return !isRunning() })
		shown := c.Run("scontrol", "show", "job", id) + m.Read("job-"+id)
		expect.Contains(c.t, shown, "JobState=COMPLETED", "Restarts=0")
		for _, sight := range m.SightsOf(id) {
			expect.Equal(c.t, "what a step could open", sight.Open, m.SightsOf(id)[0].Open)
		}
	}
}

// startLongJob takes one GPU of n1 with a limit of a week. The result ends it.
func (c running) startLongJob() (end func()) {
	id := startJob(c.Cluster)
	c.Run("scontrol", "update", "JobId="+id, "TimeLimit=7-0")
	return func() {
		c.Nodes["n1"].Run("touch", "/mnt/finish")
		c.Eventually("the long job to end", func() bool { return c.Run("squeue", "--noheader", "--jobs", id) == "" })
		expect.Contains(c.t, c.Run("scontrol", "show", "job", id), "JobState=COMPLETED", "Restarts=0")
	}
}

func (c running) expectFree(result cluster.Result, texts ...string) {
	c.t.Helper()
	expectResult(c.t, result, 0, append(texts, "Done")...)
	c.expectNothingLeft()
}

func withSettings(lines string) func(running) {
	return func(c running) {
		withGeneratedLines(c)
		c.Write("slurm.conf", c.Read("etc/slurm.conf")+lines+"\n")
		c.CopyFiles(threeNodes...)
	}
}

func TestBusyAFirstFenceAndANewNodeStopNoOtherSlurmd(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, func(c running) {
		// This slurmd would not come back.
		dead := small(sitetest.Named("interleaved", "n3"))
		dead.GPUs = dead.GPUs[:3]
		c.Nodes["n3"].Reboot(dead)
		finish := c.startSteps()
		c.Run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=lost a GPU")

		c.plan("n1", "sync", "--exclude", lastL4, "--fence", "nic")
		c.expectFree(c.roll())
		expect.Equal(c.t, "the restarts for a fence", c.restarted(), []string{"head", "n1"})
		expect.Contains(c.t, c.Nodes["n1"].Read("systemctl.log"), "enable gresgen-check")

		c.addNodes("n4")
		c.plan("n4", "sync", "--like", "n2")
		c.SetReachable("n2", false)
		c.expectFree(c.roll(), "slurmd is not restarted on n[2-3]")
		expect.Equal(c.t, "the restarts for a new node", c.restarted(), []string{"head", "n1", "n4"})
		expect.Equal(c.t, "a job on the node without ssh", c.job("n2", "--gres=gpu:a40:2"), bothA40s)
		expect.Equal(c.t, "a job on an old and a new node", len(c.Srun("--nodelist=n1,n4")), 2)
		finish()
	})
}

func TestBusyASignalOrAClosedTerminalLeavesNoSlurmdStopped(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, withBystander(func(c running) {
		c.plan("n[1-2]", "sync", "--type", renameA40)
		rollout := c.start(scriptPath)
		rollout.waitForStep("stop slurmd")
		rollout.signal("INT")
		expectResult(c.t, rollout.end(), 1, "interrupted", "get no new jobs: n1\n")
		c.Nodes["n1"].Run("systemctl", "is-active", "slurmd")
		expect.Equal(c.t, "a job on the node that was waiting", c.job("n2", "--immediate=20", "--gres=gpu:a40:2"), bothA40s)

		// The reader of the pipe goes away after one line, and then the terminal hangs up.
		const closing = `sh -c 'echo $$ >/mnt/pid; exec dash "$0"' "$0" | { head -n 1; sleep 1; kill -HUP "$(cat /mnt/pid)"; }`
		c.Run("sh", "-c", closing, scriptPath)
		c.expectFree(c.Try("sh", "-c", "cat /var/lib/gresgen/rollout-*.log"))
		expect.Equal(c.t, "a job for the new type", c.job("n2", "--gres=gpu:big:2"), bothA40s)
	}))
}

func TestBusyALongJobIdlesNothingAndAnUrgentFencePasses(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, withBystander(func(c running) {
		endLongJob := c.startLongJob()
		c.plan("n[1-2]", "sync", "--type", renameA40)
		rename := c.start(scriptPath)
		rename.waitFor("n1: waiting for jobs, until")
		expect.Equal(c.t, "a job on the node that is done", c.job("n2", "--time=30-0", "--gres=gpu:big:2"), bothA40s)
		expect.Equal(c.t, "a short job on the busy node", len(c.job("n1", "--time=60", "--gres=gpu:l4:2")), 2)
		expectResult(c.t, c.Try("srun", "--immediate", "--time=8-0", "--nodelist=n1", "true"), 1)

		expectResult(c.t, probeAnd(c.Cluster, "n2", "sync", "--exclude", lastL4, "--fence", "nic", "--script", "/mnt/fence.sh"), 1)
		expectResult(c.t, c.Try("dash", "/mnt/fence.sh"), 0, "Done", "Another roll-out has reserved n1")
		endLongJob()
		c.expectFree(rename.end())
		expect.Equal(c.t, "a job for the new type", c.job("n1", "--gres=gpu:big:2"), bothA40s)
		expect.Equal(c.t, "a job for the fenced GPU is refused", c.Refuses("--nodelist=n2", "--gres=gpu:4"), true)
	}))
}

func TestBusyASkippedNodeKeepsLinesThatAreTrue(t *testing.T) {
	onRunning(t, "interleaved", withAutoDetect, withBystander(func(c running) {
		c.plan("n[1-2]", "migrate")
		c.expectFree(c.roll("SKIP_NODES=n2"), "n2: left out, since SKIP_NODES names it")
		c.Nodes["n2"].Run("systemctl", "restart", "slurmd")
		c.WaitUntilIdle("n2")
		expect.Equal(c.t, "a job on the skipped node", c.job("n2", "--gres=gpu:a40:2"), bothA40s)
		c.expectFree(c.roll(), "the new files")
		expect.Equal(c.t, "a job after its own wave", c.job("n2", "--gres=gpu:a40:2"), bothA40s)
	}))
}

func TestBusyPartitionsThatWereChangedAtRunTimeKeepTheControllerFromRestarting(t *testing.T) {
	onRunning(t, "interleaved", withSettings("PartitionName=closed Nodes=n2"), withBystander(func(c running) {
		c.Run("scontrol", "create", "PartitionName=adhoc", "Nodes=n3")
		c.Run("scontrol", "update", "PartitionName=closed", "State=DOWN")
		c.plan("n[1-2]", "sync", "--type", renameA40)
		rollout := c.start(scriptPath)
		rollout.waitFor("the partition adhoc is not in slurm.conf")
		rollout.waitFor("the partition closed has State=DOWN")
		expect.Equal(c.t, "a job meanwhile", c.job("n1", "--immediate=20", "--gres=gpu:a40:2"), bothA40s)
		expect.Equal(c.t, "the restarts", c.restarted(), nil)

		settled := strings.Replace(c.Read("etc/slurm.conf"), "closed Nodes=n2", "closed Nodes=n2 State=DOWN\nPartitionName=adhoc Nodes=n3", 1)
		c.Write("slurm.conf", settled)
		c.expectFree(rollout.end())
		expect.Equal(c.t, "the partitions", c.Run("sinfo", "--noheader", "--format=%R %a", "--sort=R"), "adhoc up\nall up\nclosed down\n")
	}))
}

func TestBusyAnAdminsDrainsAndDownNodesStay(t *testing.T) {
	onRunning(t, "interleaved", withSettings("ReturnToService=2"), withBystander(func(c running) {
		reasons := func() string { return c.Run("sinfo", "--noheader", "--Node", "--nodes=n[1-2]", "--format=%N %T %E") }
		c.Run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=gres/gpu 2 throws Xid 79")
		c.Run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=water leak")
		// Only a drain lasts under ReturnToService=2.
		const kept = "n1 drained gres/gpu 2 throws Xid 79\nn2 drained water leak\n"
		// In the first roll-out, only the controller's restart reaches the node that is down.
		for _, node := range []string{"n1", "n2"} {
			c.plan(node, "sync", "--type", renameA40)
			c.expectFree(c.roll(), "same reason: "+node)
			expect.Equal(c.t, "the nodes after the wave of "+node, reasons(), kept)
		}

		c.Nodes["n1"].Run("systemctl", "stop", "slurmd")
		c.plan("n1", "sync", "--type", "name:L4=small")
		c.expectFree(c.roll(), "slurmd was stopped before")
		expectResult(c.t, c.Nodes["n1"].Try("systemctl", "is-active", "slurmd"), 3)
	}))
}

func TestBusyAFinishedRollOutLooksAtTheClusterAgain(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, withBystander(func(c running) {
		slurmConf, gresConf := c.Read("etc/slurm.conf"), c.Read("etc/gres.conf")
		c.plan("n1", "sync", "--exclude", lastL4, "--fence", "nic")
		c.expectFree(c.roll())

		c.Write("slurm.conf", slurmConf)
		c.Write("gres.conf", gresConf)
		c.CopyFiles(threeNodes...)
		c.Nodes["n1"].Run("rm", "/mnt/gresgen-check.enabled")
		c.Restart("n1")
		expect.Equal(c.t, "whether the bad GPU is offered again", c.Refuses("--nodelist=n1", "--gres=gpu:4"), false)
		c.expectFree(c.roll(), "1 node tested")
		expect.Equal(c.t, "whether it is fenced in the end", c.Refuses("--nodelist=n1", "--gres=gpu:4"), true)
	}))
}

func TestBusyAnEditDuringTheWaitStaysOnTheWayThereAndBack(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, withBystander(func(c running) {
		const edit = "# Ask the operators before you change this file.\n"
		before := c.files()
		endLongJob := c.startLongJob()
		c.plan("n[1-2]", "sync", "--type", renameA40)
		rollout := c.start(scriptPath)
		rollout.waitFor("n1: waiting for jobs")
		c.Write("slurm.conf", edit+c.Read("etc/slurm.conf"))
		endLongJob()
		c.expectFree(rollout.end())
		expect.Contains(c.t, c.files(), edit, "NodeName=n[1-2] Name=gpu Type=big")
		c.expectFree(c.Try("dash", scriptPath, "back"))
		expect.Equal(c.t, "the files", generated.WithoutRemarks(c.files()), edit+generated.WithoutRemarks(before))
		expect.Equal(c.t, "a job for the old type", c.job("n1", "--gres=gpu:a40:2"), bothA40s)
	}))
}

var asDaemon = []string{"setpriv", "--reuid=1", "--regid=1", "--clear-groups"}

func TestBusyABanOnRootsJobsIsFoundBeforeAnyChange(t *testing.T) {
	onRunning(t, "interleaved", withSettings("DisableRootJobs=YES"), withBystander(func(c running) {
		before := c.files()
		c.plan("n[1-2]", "sync", "--type", renameA40)
		expectResult(c.t, c.roll(), 1, "would refuse the test jobs", "TEST_USER", "Nothing has been changed")
		expect.Equal(c.t, "the restarts", c.restarted(), nil)
		c.expectFree(c.roll("TEST_USER=daemon"), "1 node tested")
		c.expectFree(c.Try("env", "TEST_USER=daemon", "dash", scriptPath, "back"), "1 node tested")
		expect.Equal(c.t, "the files", c.files(), before)
	}, asDaemon...))
}

func TestBusyAQOSThatDemandsAGPUStopsNoTest(t *testing.T) {
	t.Parallel()
	c := bootBilled(t)
	c.Run("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MinTRES=gres/gpu=1")
	c.Eventually("the limit", func() bool { return c.Try("srun", "--immediate", "--cpu-bind=none", "true").Status != 0 })
	finish := c.startSteps()
	c.plan("n[1-2]", "sync", "--device-names", "stable")
	c.expectFree(c.roll(), "1 node tested, 0 not tested")
	c.expectFree(c.Try("dash", scriptPath, "back"), "1 node tested, 0 not tested")
	finish()
}

func TestBusyAChangeThatWasDeliveredWaitsForAllOfItsNodes(t *testing.T) {
	onRunning(t, "interleaved", withGeneratedLines, withBystander(func(c running) {
		endLongJob := c.startLongJob()
		c.plan("n[1-2]", "sync", "--type", renameA40)
		expectResult(c.t, probeAnd(c.Cluster, "n[1-2]", "sync", "--type", renameA40, "--write", "--force"), 0)
		expectResult(c.t, c.Try("gresgen", "verify", "--nodes=n2"), 1, "n[1-2]: the controller has Gres=", "[restart-hazard]")
		rollout := c.start(scriptPath)
		rollout.waitFor("n2: waiting for the other nodes")
		expect.Equal(c.t, "the restarts", c.restarted(), nil)
		endLongJob()
		c.expectFree(rollout.end(), "2 nodes tested")
	}))
}

func TestBusyACloudNodeThatIsPoweredDownIsNotWokenUp(t *testing.T) {
	prepare := func(c running) {
		withSettings("SuspendProgram=/bin/true\nResumeProgram=/bin/false\nSuspendTime=100000")(c)
		cloud := regexp.MustCompile(`(?m)^NodeName=n\[1-3\](.*)$`)
		c.Write("slurm.conf", cloud.ReplaceAllString(c.Read("etc/slurm.conf"), "$0\nNodeName=c1 NodeAddr=10.0.9.9 State=CLOUD$1"))
		c.Write("gres.conf", strings.ReplaceAll(c.Read("etc/gres.conf"), "n[1-3]", "c1,n[1-3]"))
		c.CopyFiles(threeNodes...)
	}
	onRunning(t, "interleaved", prepare, withBystander(func(c running) {
		c.plan("n1", "sync", "--node-name", "c1,n1", "--type", renameA40)
		result := c.roll()
		c.expectFree(result, "1 node tested")
		if c.IsConfigless {
			expect.Contains(c.t, c.files(), "NodeName=c1,n1 Name=gpu Type=big")
		} else {
			expectResult(c.t, result, 0, "c1: left out, since it is powered down")
		}
		expect.Lacks(c.t, c.Read("slurmctld.log"), "waking nodes")
	}))
}

func TestBusyANodeIsReachedByTheNameOfItsHost(t *testing.T) {
	t.Parallel()
	c := running{bootThree(t, slurms[0], "interleaved"), t}
	withGeneratedLines(c)
	c.Write("slurm.conf", strings.Replace(c.Read("etc/slurm.conf"), "NodeName=n[1-3]", "NodeName=g1,n[2-3] NodeHostname=n[1-3]", 1))
	c.Write("gres.conf", strings.ReplaceAll(c.Read("etc/gres.conf"), "n[1-3]", "g1,n[2-3]"))
	c.CopyFiles(threeNodes...)
	c.Restart("n2", "n3")
	c.Nodes["n1"].Run("systemctl", "start", "slurmd")
	c.WaitUntilIdle("g1")
	finish := c.startSteps()
	c.plan("n1", "sync", "--type", renameA40)
	c.expectFree(c.roll(), "wave 1: g1", "1 node tested")
	finish()
}
