//go:build system

package system_test

import (
	"fmt"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/test/cluster"
)

// Roll-outs on controllers that reboot, crash and have a backup.

func TestBootedOnlyThePrimaryRollsOutAndItsBackupGetsTheFiles(t *testing.T) {
	c := booted(t, func(c running) {
		c.Add(cluster.WithoutGPUs("backup"))
		withSettings("SlurmctldHost=backup\nSlurmctldTimeout=10")(c)
		c.CopyFiles("backup")
	})
	backup := c.Nodes["backup"]
	backup.Run("systemctl", "start", "slurmctld")
	started := func() string { return backup.Run("systemctl", "show", "--property=MainPID,ActiveState", "slurmctld") }
	first, before := started(), c.files()
	c.plan("n2", "sync", "--type", renameA40)
	c.Run("cp", scriptPath, "/shared")
	expectResult(t, backup.Try("sh", "/shared/rollout.sh"), 1, "this is backup, but a roll-out must run on the primary controller, head")

	c.Run("sh", "-c", "echo SLURMCTLD_OPTIONS=--broken >/etc/default/slurmctld; systemctl stop slurmctld")
	c.Eventually("the backup to take over", func() bool { return c.Try("sinfo").Status == 0 })
	expectResult(t, c.roll(), 1, "a backup controller is in control", "Nothing has been changed")
	expectResult(t, backup.Try("sh", "/shared/rollout.sh"), 1, "must run on the primary")
	expect.Equal(t, "the backup's daemon", started(), first)
	expect.Equal(t, "the files", backup.Read("etc/slurm.conf")+backup.Read("etc/gres.conf")+c.files(), before+before)

	c.Run("sh", "-c", "rm /etc/default/slurmctld; systemctl start slurmctld")
	c.expectFree(c.roll(), "1 node tested")
	expect.Equal(t, "the backup's files", backup.Read("etc/slurm.conf")+backup.Read("etc/gres.conf"), c.files())
	expect.Contains(t, started(), "ActiveState=active")
	expect.Equal(t, "whether the backup's daemon is the same", started() == first, false)
	expect.Equal(t, "a job for the new type", c.job("n2", "--gres=gpu:big:2"), bothA40s)
}

func TestBootedARollOutGoesOnAfterAPowerCutUnlessItHadStopped(t *testing.T) {
	c := booted(t, withSettings("TaskProlog=/etc/slurm/slow"))
	for _, m := range c.Nodes {
		m.Write("slow", "#!/bin/sh\n")
	}
	endLongJob := c.startLongJob()
	n2 := c.Nodes["n2"]
	n2.Write("slow", "#!/bin/sh\n[ ! -e /mnt/begun ] || exit 0\necho >/mnt/begun\nsleep 600\n")
	c.plan("n[1-2]", "sync", "--type", renameA40)
	c.startAndLogOut("sh " + scriptPath)
	c.waitUntilBegun("n2")
	// The controller saves its jobs every few seconds.
	c.Eventually("the test job to be saved", func() bool { return c.Try("grep", "-q", "gresgen-verify", "/shared/state/job_state").Status == 0 })
	c.Run("sh", "-c", "echo SLURMCTLD_OPTIONS=--broken >/etc/default/slurmctld")
	c.CutPower()
	c.PowerOn()
	var process string
	c.Eventually("the roll-out's new process", func() bool {
		process = strings.TrimSpace(c.Try("pgrep", "--oldest", "--exact", "gresgen").Stdout)
		return process != ""
	})
	c.waitForUsersStatus("It is running as process " + process)
	c.Run("sh", "-c", "rm /etc/default/slurmctld; systemctl restart slurmctld")
	c.waitForStatus("n2: done")
	expectResult(t, c.waitForStatus("n1: waiting for jobs, until"), 0, "It is running")

	id := c.rollOutID()
	expectResult(t, c.Try("gresgen", "rollout", id, "stop"), 0, "It has stopped: `stop` was given in another terminal")
	c.expectNothingLeft()
	c.RebootInOrder()
	expectResult(t, c.Try("gresgen", "rollout"), 1, "It has stopped")
	expect.Equal(t, "the unit", c.Try("systemctl", "is-active", rolloutUnit).Stdout, "inactive\n")
	endLongJob()
	c.expectDone(c.Try("sh", "-c", commandAfter(t, c.Try("gresgen", "rollout"), "To go on: ")))
}

func TestBootedARollOutGoesOnAfterARebootInTheMiddleOfAWave(t *testing.T) {
	c := booted(t, withGeneratedLines)
	endLongJob := c.startLongJob()
	for n, step := range []string{"stop slurmd", "prove that"} {
		typ := fmt.Sprint("big", n)
		c.Run("sh", "-c", "rm -f /var/lib/gresgen/rollout-* /mnt/terminal")
		c.plan("n[2-3]", "sync", "--type", "name:A40="+typ)
		c.startAndLogOut("sh " + scriptPath)
		c.Eventually(step, func() bool { return strings.Contains(c.log(), "  "+step) })
		c.RebootInOrder()
		c.waitForStatus("No roll-out is unfinished")
		c.expectNothingLeft()
		expect.Equal(t, "a job for the new type", c.job("n3", "--gres=gpu:"+typ+":2"), bothA40s)
	}
	endLongJob()
}

func TestBootedAPowerCutLosesNoDrainAndBringsNoReservationBack(t *testing.T) {
	c := booted(t, withGeneratedLines)
	// slurmctld saves a change at once unless it has just saved another.
	cutPowerOfBusyController := func(when func()) {
		c.Run("systemd-run", "sh", "-c", "while :; do scontrol update NodeName=n3 State=DRAIN Reason=fan; sleep 0.5; done")
		when()
		c.CutPower()
		c.PowerOn()
		c.Eventually("the controller", func() bool { return c.Try("sinfo").Status == 0 })
	}
	c.planRun("n1", pausing)
	cutPowerOfBusyController(func() {
		c.start(scriptPath).waitFor("roll-out ")
		c.Eventually("the boot script", func() bool { return c.Try("sh", "-c", "rm /var/lib/gresgen/at-boot/*").Status == 0 })
		c.waitUntilBegun("n1")
	})
	expect.Contains(t, c.reasons(), "n1 gresgen roll-out")

	c.Nodes["n1"].Run("touch", "/mnt/go")
	cutPowerOfBusyController(func() { expectResult(t, c.roll("ACCEPT=yes"), 0, "Done") })
	c.expectNothingLeft()
}

func TestBootedAUserSeesThatARollOutHasNotGoneOnAfterAReboot(t *testing.T) {
	c := booted(t, withGeneratedLines)
	c.startLongJob()
	c.plan("n1", "sync", "--type", renameA40)
	c.startAndLogOut("sh " + scriptPath)
	expectResult(t, c.waitForUsersStatus("n1: waiting for jobs, until"), 0, "It is running")
	c.Run("systemctl", "disable", rolloutUnit)
	c.RebootInOrder()
	// Another process has its number now.
	c.Run("sh", "-ec", `sed -Ei 's/("process":[^0-9]*)[0-9]+/\11/' $0; grep -Eq '"process":[^0-9]*1,' $0`, "/var/lib/gresgen/rollout-"+c.rollOutID()+".json")
	expectResult(t, c.waitForUsersStatus("roll-out "), 1, "It was killed")
}

// The files in testdata are those that the release left on hosts like these, when it was killed.
func TestBootedRollOutsOfReleaseB6719a5GoOn(t *testing.T) {
	released := func(name string) string { return projectFile(t, "test/system/testdata/b6719a5/"+name) }
	c := booted(t, func(c running) {
		withGeneratedLines(c)
		c.Write("slurm.conf", released("slurm.conf"))
		c.Write("gres.conf", released("gres.conf"))
		c.CopyFiles(threeNodes...)
	})
	restore := func(name, node, kind string) (id string) {
		id = strings.TrimSpace(released(name + ".id"))
		c.Write("rollout.sh", released(name+".sh"))
		c.Run("sh", "-c", `mkdir -p /var/lib/gresgen; printf %s "$1" >/var/lib/gresgen/rollout-$0.json; mv /etc/slurm/rollout.sh /mnt`, id, released(name+".json"))
		c.Run("scontrol", "create", "reservation", "ReservationName=gresgen-"+id+"-"+kind, "Nodes="+node,
			"Users=root", "StartTime=now", "Duration=infinite", "Flags=MAINT,IGNORE_JOBS")
		c.Nodes[node].Run("systemctl", "stop", "slurmd")
		expectResult(t, c.Try("gresgen", "rollout"), 1, "It was killed")
		return id
	}

	// Its command is still running, and ends in a reboot. That release records only an exit status, and a
	// prompt shutdown can come before even that. The result is then unknown, and needs an admin.
	c.delayShutdown(c.Nodes["n1"])
	restore("command", "n1", "command")
	c.Run("ssh", "n1", released("command.start"))
	c.waitUntilBegun("n1")
	rollout := c.start(scriptPath)
	rollout.waitFor("n1: running the command")
	expect.Contains(t, c.reasons(), "n1 gresgen roll-out")
	for _, m := range c.Nodes {
		m.Run("touch", "/mnt/go")
	}
	expectResult(t, rollout.end(), 4, "n1 now has the driver")
	c.expectDone(c.accept())
	for _, node := range []string{"n1", "n2"} {
		expect.Equal(t, "the commands on "+node, c.Nodes[node].Read("begun"), "run\n")
		expect.Equal(t, "the boots of "+node, c.Nodes[node].Boots(), 2)
	}

	// Its first wave has written the files, and has stopped slurmd.
	id := restore("rename", "n1", "wave")
	c.Write("slurm.conf", released("rename.slurm.conf"))
	c.Write("gres.conf", released("rename.gres.conf"))
	c.CopyFiles(threeNodes...)
	c.expectDone(c.Try("gresgen", "rollout", id), "wave 1: n1", "wave 2: n2")
	expect.Equal(t, "a job for the new type", c.job("n1", "--gres=gpu:big:2"), bothA40s)
}
