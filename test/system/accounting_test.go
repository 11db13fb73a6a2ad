//go:build system

package system_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

const billedSite = `AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageTRES=gres/gpu,gres/gpu:a100
AccountingStorageEnforce=limits
GresTypes=gpu
NodeName=n[1-3] NodeAddr=10.0.1.[1-3] %s Gres=gpu:a100:4 Weight=40 Features=ib,rack1
NodeSet=fast Nodes=n[1-3]
PartitionName=gpu Nodes=fast TRESBillingWeights="CPU=1,GRES/gpu:A100=40"
PartitionName=short Nodes=n[2-3] TRESBillingWeights="CPU=1,GRES/gpu:a100=10"`

// withAccounting returns the Slurm that has slurmdbd and a database beside it.
func withAccounting(t *testing.T) cluster.Slurm {
	return cluster.Slurm{
		Version: "24.11",
		Root:    projectScript(t, "accounting-chroot"),
		Gresgen: gresgen,
		Library: library,
	}
}

// bootBilled returns a cluster of three nodes with prices, limits and a real slurmdbd.
func bootBilled(t *testing.T) running {
	c := running{bootThree(t, withAccounting(t), "quad"), t}
	c.StartAccounting()
	c.Configure(fmt.Sprintf(billedSite, sim.Load("quad").Topology()), "Name=gpu Type=a100 File=/dev/nvidia[0-3]\n")
	c.Restart(threeNodes...)
	return c
}

// bill runs a job, and returns its id and what it was billed.
func (c running) bill(options ...string) (id, billed string) {
	c.t.Helper()
	args := append([]string{"srun", "--cpu-bind=none", "--partition=gpu"}, options...)
	id = strings.TrimSpace(c.Run(append(args, "printenv", "SLURM_JOB_ID")...))
	c.Eventually("the job's record", func() bool {
		billed = regexp.MustCompile(`billing=\d+`).FindString(c.recordOf(id))
		return billed != ""
	})
	return id, billed
}

func (c running) recordOf(id string) string {
	return c.Run("sacct", "--allocations", "--jobs", id, "--noheader", "--parsable2", "--format=AllocTRES")
}

func TestPricesAndLimitsFollowATypeWithRealAccounting(t *testing.T) {
	t.Parallel()
	c := bootBilled(t)
	c.Run("sh", "-ec", `sacctmgr -i add account physics GrpTRES=gres/gpu:a100=3
		sacctmgr -i add user root Account=physics
		sacctmgr -i add user root Account=physics Partition=short MaxTRES=gres/gpu:a100=1
		sacctmgr -i modify account root set GrpTRES=gres/gpu:a100=9
		sacctmgr -i add qos small MaxTRESPerUser=cpu=8,gres/gpu:a100=2`)
	past, price := c.bill("--gres=gpu:a100:1")
	expect.Equal(t, "the price at first", price, "billing=41")

	c.plan("n[1-3]", "sync", "--type", "all=a100-40g")
	stopped := c.roll()
	expectResult(t, stopped, 1, "run the commands above", "get no new jobs: n1")
	commands := regexp.MustCompile(`(?m)^sacctmgr .*`).FindAllString(stopped.Stdout, -1)
	expect.Equal(t, "the number of commands", len(commands), 4)
	c.Run("sh", "-ec", strings.Join(commands, "\n"))
	c.forgetRestarts()
	c.expectDone(c.roll())
	expect.Equal(t, "the restarts of the second run", c.restarted(), []string{"head", "n2", "n3"})

	_, price = c.bill("--gres=gpu:a100-40g:1")
	expect.Equal(t, "the price afterwards", price, "billing=41")
	expectResult(t, cluster.Result{Stdout: c.recordOf(past)}, 0, "gres/gpu:a100=1")
	overLimit := []string{
		"srun",
		"--immediate",
		"--cpu-bind=none",
		"--account=physics",
		"--gres=gpu:a100-40g:4",
		"true",
	}
	c.bill("--account=physics", "--gres=gpu:a100-40g:3")
	expectResult(t, c.Try(overLimit...), 1, "Unable to allocate")
	expectResult(
		t,
		probeAnd(c.Cluster, "n[1-3]", "verify"),
		0,
		"no node here has gres/gpu:a100,",
		"[limit-without-type]",
	)

	// Re-slicing brings types that nobody has priced.
	sliced := sitetest.Named("quad", "n3")
	sliced.GPUs[0].MIGCapable = true
	c.reboot(sitetest.Resliced(sliced))
	expectResult(t, probeAnd(c.Cluster, "n[1-3]", "sync", "--script", scriptPath), 1,
		"has no price for a100-40g_3g.20gb in these partitions: gpu, short")
	c.Run("scontrol", "update", "NodeName=n3", "State=DOWN", "Reason=Not responding")
	c.expectDone(c.roll())
	id, _ := c.bill("--gres=gpu:a100-40g_3g.20gb:1")
	expectResult(t, cluster.Result{Stdout: c.recordOf(id)}, 0, "gres/gpu:a100-40g_3g.20gb=1")

	// The database still has the first type, but that does not allow a weight for it.
	conf := strings.Replace(c.Read("etc/slurm.conf"), "gres/gpu:a100,", "", 1)
	c.Write("slurm.conf", strings.Replace(conf, "CPU=1,", "CPU=1,GRES/gpu:a100=1,", 1))
	expectResult(t, c.Try("gresgen", "check", "--offline"), 1, "[weight-untracked]")
	c.Run("systemctl", "restart", "slurmctld")
	c.Eventually(
		"slurmctld to stop",
		func() bool { return strings.Contains(c.Read("slurmctld.log"), "fatal: failed to parse tres") },
	)
}

func TestSixteenNewNodesGoIntoServiceLikeAnother(t *testing.T) {
	t.Parallel()
	c := bootBilled(t)
	for n := 4; n <= 19; n++ {
		c.Add(small(sitetest.Named("quad", fmt.Sprint("n", n))))
		c.Introduce()
		c.CopyFiles(fmt.Sprint("n", n))
	}
	expectResult(t, probeAnd(c.Cluster, "n[4-19]", "sync"), 1, "add --like n3", "no partition")
	expectResult(t, probeAnd(c.Cluster, "n[4-19]", "sync", "--like", "n1", "--script", scriptPath), 1,
		"n1 has NodeAddr=, and the new node has none", "features ib,rack1")
	c.expectDone(c.roll(), "15 nodes tested")
	_, price := c.bill("--nodelist=n19", "--gres=gpu:a100:4", "--constraint=ib")
	expect.Equal(t, "the price on a new node", price, "billing=161")
	expect.Equal(
		t,
		"a new node",
		c.Run("sinfo", "--noheader", "--Node", "--nodes=n19", "--format=%R %w", "--sort=R"),
		"all 40\ngpu 40\n",
	)
}
