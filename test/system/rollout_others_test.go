//go:build system

package system_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"gresgen/internal/testkit/expect"
)

// Roll-outs beside power saving, other people's reservations and settings, and a queue.

func TestOthersPowerSavingSwitchesNoNodeOffInItsCommand(t *testing.T) {
	prepare := func(c running) {
		c.Write("suspend", "#!/bin/sh\necho \"$1\" >>/mnt/suspended\n")
		withSettings("SuspendProgram=/etc/slurm/suspend\nResumeProgram=/bin/true\nSuspendTime=100000\nSlurmctldParameters=power_save_interval=1")(c)
	}
	onReleases(t, slurms, false, "interleaved", prepare, func(c running) {
		c.planRun("n1", pausing)
		refusal := c.roll("ACCEPT=yes")
		expectResult(c.t, refusal, 1, "power saving could switch n1 off", "Nothing has been changed")

		setting := regexp.MustCompile(`add (\S+) to slurm.conf`).FindStringSubmatch(refusal.Stderr)[1]
		c.Write("slurm.conf", c.Read("etc/slurm.conf")+setting+"\n")
		c.CopyFiles(threeNodes...)
		// Before 26.05, a reconfigure makes a node with simulated CPUs invalid.
		if c.Version == "26.05" {
			c.Run("scontrol", "reconfigure")
		} else {
			c.RestartController()
		}
		rollout := c.start(scriptPath)
		c.waitUntilBegun("n1")
		// From now on, each node that is not exempt has idled for too long.
		c.Write("slurm.conf", strings.Replace(c.Read("etc/slurm.conf"), "SuspendTime=100000", "SuspendTime=2", 1))
		c.CopyFiles(threeNodes...)
		c.RestartController()
		c.Eventually("the idle nodes to be switched off", func() bool { return strings.Contains(c.Read("suspended"), "3") })
		c.Nodes["n1"].Run("touch", "/mnt/go")
		expectResult(c.t, rollout.end(), 4, "To accept this")
		expect.Lacks(c.t, c.Read("suspended"), "1")
	})
}

func TestOthersACourseKeepsItsNodes(t *testing.T) {
	onReleases(t, slurms, false, "interleaved", withGeneratedLines, func(c running) {
		endLongJob := c.startLongJob()
		c.Run("scontrol", "create", "reservation", "ReservationName=course", "Nodes=n[1-2]", "Users=root",
			"StartTime=now", "Duration=30-0", "Flags=IGNORE_JOBS")
		c.plan("n[1-3]", "sync", "--type", renameA40)
		rollout := c.start(scriptPath)
		rollout.waitFor("n1: waiting until it is found empty, since it is in the reservation course")
		c.waitForStatus("n[2-3]: done")
		lesson := c.submit("--reservation=course", "--nodes=2", "--time=10-0")
		endLongJob()
		expectResult(c.t, rollout.end(), 0, "Done")
		c.expectCompleted(lesson)

		c.planRun("n[2-3]", "touch /mnt/begun")
		expectResult(c.t, c.roll("ACCEPT=yes", "WAIT_FOR_JOBS=no"), 4, "n2: waiting for the end of the reservation course", "n3: done")
		expectResult(c.t, c.Nodes["n2"].Try("test", "-e", "/mnt/begun"), 1)
		c.Run("scontrol", "delete", "ReservationName=course")
		c.expectFree(c.roll("ACCEPT=yes"))
	})
}

// Such a reservation always begins a set time from now.
func TestOthersAFloatingReservationHoldsUpOnlyACommandThatCouldReachIt(t *testing.T) {
	onReleases(t, slurms, false, "interleaved", withGeneratedLines, func(c running) {
		float := func(node, offset string) {
			c.Run("scontrol", "create", "reservation", "ReservationName=float-"+node, "Nodes="+node, "Users=daemon",
				"StartTime=now+"+offset, "Duration=60", "Flags=TIME_FLOAT")
		}
		float("n1", "10minutes")
		float("n2", "5hours")
		c.planRun("n[1-2]", "touch /mnt/begun")
		expectResult(c.t, c.roll("ACCEPT=yes", "WAIT_FOR_JOBS=no"), 4, "n1: waiting for the end of the reservation float-n1", "n2: done")
		expectResult(c.t, c.Nodes["n1"].Try("test", "-e", "/mnt/begun"), 1)

		c.plan("n1", "sync", "--type", renameA40)
		expectResult(c.t, c.roll(), 0, "1 node tested", "Done")
		left := c.Run("scontrol", "--oneliner", "show", "reservations")
		expect.Equal(c.t, "the floating reservations", strings.Count(left, "TIME_FLOAT"), 2)
		expect.Lacks(c.t, left, "gresgen")
	})
}

func TestOthersWhatWasSetWithScontrolOutlastsTheRestart(t *testing.T) {
	const written = "PartitionName=own Nodes=ALL DefMemPerNode=100 MaxMemPerNode=900 Alternate=all\n" +
		"SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=100000"
	onReleases(t, slurms, false, "interleaved", withSettings(written), func(c running) {
		c.Run("scontrol", "update", "PartitionName=all", "OverSubscribe=FORCE:2", "DefaultTime=90", "MaxMemPerNode=1000",
			"PriorityJobFactor=7", "GraceTime=60", "LLN=YES", "OverTimeLimit=5", "JobDefaults=DefCpuPerGPU=2")
		c.Run("scontrol", "update", "PartitionName=own", "DefMemPerCPU=10", "MaxMemPerNode=0", "Alternate=")
		c.Run("scontrol", "update", "NodeName=n3", "CpuBind=core")
		c.Run("sh", "-ec", "scontrol setdebug verbose; scontrol -- setdebugflags -Gres; scontrol setdebugflags +Power; scontrol fsdampeningfactor 3")
		if c.Version != "22.05" {
			c.Run("scontrol", "update", "SuspendExcNodes=n3")
		}
		settings := func() string {
			return c.Run("sh", "-c", `scontrol show partitions | grep -v ' TRES='; scontrol show node n3 | grep -o 'CpuBind=[a-z]*'
				scontrol show config | grep -E '^(SuspendExc|SlurmctldDebug|DebugFlags|FairShareDamp)'`)
		}
		before := settings()
		c.plan("n1", "sync", "--type", renameA40)
		c.expectFree(c.roll(), "1 node tested")
		expect.Equal(c.t, "the restarts", c.restarted(), []string{"head", "n1"})
		expect.Equal(c.t, "the settings", settings(), before)
	})
}

func TestOthersASlowEpilogLeavesNoGPUUntested(t *testing.T) {
	prepare := func(c running) {
		// Only the job for the first type has the slow one.
		c.Write("epilog", "#!/bin/sh\n[ -z \"$SLURM_JOB_GPUS\" ] || ! /bin/mkdir /mnt/slow || /bin/sleep 40\n")
		withSettings("Epilog=/etc/slurm/epilog")(c)
	}
	onReleases(t, releasesFor(t), false, "interleaved", prepare, func(c running) {
		c.plan("n1", "sync", "--type", renameA40)
		c.expectFree(c.roll(), "wave 1: n1 (1 node tested, 0 not tested)")
		c.Nodes["n1"].Run("test", "-d", "/mnt/slow")
		expect.Lacks(c.t, c.log(), "not-tested")
	})
}

// zoneThatGoesBack returns a time zone in which the clocks go back an hour at some time from now, which is about noon there.
func zoneThatGoesBack(in time.Duration) string {
	change := time.Now().Add(in).UTC()
	hoursEast := 12 - change.Hour()
	day := change.YearDay() - 1
	return fmt.Sprintf("TZ=WINTER%dSUMMER,%d/0,%d/13:%02d", -hoursEast, (day+180)%365, day, change.Minute())
}

func TestOthersAnUrgentFenceBeginsAtOnceWhenDaylightSavingEnds(t *testing.T) {
	onReleases(t, releasesFor(t), false, "interleaved", withGeneratedLines, func(c running) {
		job := submit(c.Cluster, "RUNNING", "--nodelist=n1", "--gres=gpu:l4:2", "--time=60")
		c.plan("n1", "sync", "--exclude", lastL4, "--fence", "nic")
		for _, in := range []time.Duration{30 * time.Minute, -30 * time.Minute} {
			expectResult(c.t, c.roll("WAIT_FOR_JOBS=no", zoneThatGoesBack(in)), 4)
			expectResult(c.t, c.Try("scontrol", "show", "reservations"), 0, "State=ACTIVE")
			expectResult(c.t, c.Try("srun", "--immediate", "--time=1", "--nodelist=n1", "true"), 1)
			c.Run("scontrol", "delete", "ReservationName=gresgen-"+c.rollOutID()+"-now")
		}
		rollout := c.start(scriptPath)
		c.waitForStatus("job " + job + " of root on n1 has a GPU that is to leave service")
		c.Run("scancel", job)
		c.expectFree(rollout.end())
	})
}

func TestOthersJobsThatReslicingWillStrandAreNamedBeforeAccept(t *testing.T) {
	onSliceable(t, slurms, func(c running) {
		hold := func(options ...string) string {
			return "job " + c.submit(append(options, "--hold")...) + " of root is pending"
		}
		onNodes, inAll, fits := hold("--nodes=3", "--gres=gpu:a100:4"), hold("--gpus=a100:14"), hold("--gpus=a100:13")
		defer c.ServeChanges(sliced("", "3g.20gb", "3g.20gb"))()
		c.planCommand("change")
		shown := c.roll()
		expectResult(c.t, shown, 4, onNodes, inAll, "a100 from 16 to 13, a100_3g.20gb from 0 to 6")
		expect.Lacks(c.t, shown.Stdout, fits)
	})
}
