//go:build system

package system_test

import (
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/test/cluster"
)

// verify on clusters that are in use.

// submit starts a batch job that sleeps, and waits until it has a state.
func submit(c *cluster.Cluster, state string, options ...string) (id string) {
	id = strings.TrimSpace(c.Run(slices.Concat([]string{"sbatch", "--parsable", "--output=/dev/null", "--wrap=sleep 600"}, options)...))
	c.Eventually("the job to be "+state, func() bool { return stateOf(c, id) == state })
	return id
}

func stateOf(c *cluster.Cluster, id string) string {
	return strings.TrimSpace(c.Run("squeue", "--noheader", "--states=all", "--jobs", id, "--format=%T"))
}

// onThreeNodesWith is onThreeNodes with explicit lines, and more in slurm.conf.
func onThreeNodesWith(t *testing.T, lines string, test func(*testing.T, *cluster.Cluster)) {
	t.Parallel()
	for _, slurm := range slurms {
		t.Run(slurm.Version, func(t *testing.T) {
			t.Parallel()
			c := running{bootThree(t, slurm, "interleaved"), t}
			withSettings(lines)(c)
			c.Restart(threeNodes...)
			test(t, c.Cluster)
		})
	}
}

func TestVerifyNeverPreemptsASuspendedJob(t *testing.T) {
	const preemption = "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\nPartitionName=urgent Nodes=ALL PriorityTier=9"
	onThreeNodesWith(t, preemption, func(t *testing.T, c *cluster.Cluster) {
		job := submit(c, "RUNNING", "--nodelist=n1", "--gres=gpu:4")
		c.Run("scontrol", "suspend", job)
		expectResult(t, probeAnd(c, "n[1-2]", "verify"), 0, "0 errors", "not tested")
		expect.Equal(t, "the user's job", stateOf(c, job), "SUSPENDED")
		expectResult(t, probeAnd(c, "n1", "verify", "--", "--partition=urgent"), 2, "could preempt")
		expect.Equal(t, "the user's job in the end", stateOf(c, job), "SUSPENDED")
	})
}

func TestVerifyGetsPastTheQueueAndARestartOfTheController(t *testing.T) {
	onThreeNodesWith(t, "", func(t *testing.T, c *cluster.Cluster) {
		submit(c, "RUNNING", "--nodelist=n1", "--exclusive")
		waiting := submit(c, "PENDING", "--nodelist=n1", "--exclusive")
		expectResult(t, probeAnd(c, "n[1-3]", "verify"), 0, "2 nodes tested, 1 not tested")
		expectResult(t, probeAnd(c, "n1", "verify"), 2, "no node could be tested")
		expect.Equal(t, "the job in the queue", stateOf(c, waiting), "PENDING")
		c.RestartController()
		expectResult(t, probeAnd(c, "n[2-3]", "verify"), 0, "2 nodes tested")
	})
}

func TestVerifyGetsPastAJobInAHigherTier(t *testing.T) {
	onThreeNodesWith(t, "PartitionName=urgent Nodes=ALL PriorityTier=9\nSchedulerParameters=bf_interval=2", func(t *testing.T, c *cluster.Cluster) {
		submit(c, "RUNNING", "--nodelist=n1", "--exclusive", "--time=60")
		waiting := submit(c, "PENDING", "--partition=urgent", "--nodes=3", "--exclusive", "--time=60")
		expectResult(t, probeAnd(c, "n2", "verify", "--strict"), 0, "1 node tested")
		expect.Equal(t, "the job in the queue", stateOf(c, waiting), "PENDING")
	})
}

func TestVerifyFindsShardsThatLeadToOtherGPUs(t *testing.T) {
	onThreeNodesWith(t, "", func(t *testing.T, c *cluster.Cluster) {
		write := func(flags ...string) {
			expectResult(t, probeAnd(c, "n1", append([]string{"sync", "--untyped-shares", "--write", "--force"}, flags...)...), 0)
			c.CopyFiles(threeNodes...)
		}
		write("--shards", "2")
		c.Restart("n1")
		expectResult(t, probeAnd(c, "n1", "verify", "--strict"), 0)

		write("--shards", "name:L4=0", "--shards", "name:A40=4")
		c.RestartController()
		c.WaitUntilIdle("n1")
		c.Nodes["n1"].Run("systemctl", "restart", "slurmd")
		c.Nodes["n1"].Eventually("slurmd", func() bool { return c.Nodes["n1"].Try("scontrol", "show", "slurmd").Status == 0 })
		expectResult(t, probeAnd(c, "n1", "verify"), 1, "--gres=shard:")
		c.Restart("n1")
		expectResult(t, probeAnd(c, "n1", "verify"), 0, "1 node tested, 0 not tested")
	})
}

func TestVerifyCountsOnlyNodesOnWhichAJobHasRun(t *testing.T) {
	onThreeNodesWith(t, "", func(t *testing.T, c *cluster.Cluster) {
		c.Configure("GresTypes=gpu\nNodeName=n[1-3] Sockets=2 CoresPerSocket=12 ThreadsPerCore=2", "")
		c.Restart(threeNodes...)
		expectResult(t, probeAnd(c, "n1", "verify"), 0, "/dev/nvidia[0-3] is in no GRES", "1 node tested")
		expectResult(t, probeAnd(c, "n1", "sync", "--write", "--force"), 0)
		expectResult(t, probeAnd(c, "n1", "verify"), 1, "[controller-differs]", "0 nodes tested")
	})
}

func TestVerifyTakesAHiddenCloudNodeForNoError(t *testing.T) {
	const cloud = "SuspendProgram=/bin/true\nResumeProgram=/bin/false\nSuspendTime=100000\nNodeName=c1 NodeAddr=10.0.9.9 State=CLOUD"
	onThreeNodesWith(t, cloud, func(t *testing.T, c *cluster.Cluster) {
		expectResult(t, c.Try("gresgen", "verify", "--nodes=c1,n1"), 0, "0 errors", "1 node tested, 1 not tested")
	})
}

func TestVerifyKeepsToTheQOSAndItsLimits(t *testing.T) {
	t.Parallel()
	c := bootBilled(t)
	c.Write("slurm.conf", c.Read("etc/slurm.conf")+"PreemptType=preempt/qos\nPreemptMode=CANCEL\n")
	c.CopyFiles(threeNodes...)
	c.Run("sh", "-ec", `sacctmgr -i add qos high Preempt=normal
		sacctmgr -i modify qos normal set MinTRES=gres/gpu=1
		sacctmgr -i modify user root set QOS=normal,high DefaultQOS=high`)
	c.Restart(threeNodes...)
	job := submit(c.Cluster, "RUNNING", "--qos=normal", "--nodelist=n1", "--gres=gpu:4")
	c.Run("scontrol", "suspend", job)
	expectResult(t, probeAnd(c.Cluster, "n[1-3]", "verify"), 0, "0 errors", "2 nodes tested")
	expectResult(t, probeAnd(c.Cluster, "n2", "verify", "--", "--gres=gpu:1"), 0, "0 errors", "1 node tested")
	expect.Equal(t, "the user's job", stateOf(c.Cluster, job), "SUSPENDED")
}
