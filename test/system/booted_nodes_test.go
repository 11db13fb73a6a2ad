//go:build system

package system_test

import (
	"path/filepath"
	"regexp"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

// Roll-outs on nodes that reboot, crash and hang.

func TestBootedADelayedRebootIsWaitedFor(t *testing.T) {
	c := booted(t, withGeneratedLines)
	n1 := c.Nodes["n1"]
	n1.AtEachBoot(func() *sim.Node { return withSwappedModels("n1") })
	c.delayShutdown(n1)
	c.planRun("n1", "true && reboot")
	c.expectFree(c.roll("ACCEPT=yes"))
	expect.Equal(t, "the boots", n1.Boots(), 2)
	expect.Equal(t, "the next job", c.job("n1", "--gres=gpu:a40:2"), swappedA40s)
}

func TestBootedARebootThatAnAdminHasAskedSlurmForComesBeforeTheCommand(t *testing.T) {
	c := booted(t, withSettings("RebootProgram=/usr/sbin/reboot\nResumeTimeout=300"))
	n1 := c.Nodes["n1"]
	bootID := func() string { return n1.Run("cat", "/proc/sys/kernel/random/boot_id") }
	firstBoot := bootID()
	endLongJob := c.startLongJob()
	c.Run("scontrol", "reboot", "n1")
	c.planRun("n1", "cat /proc/sys/kernel/random/boot_id >>/mnt/begun")
	rollout := c.start(scriptPath)
	rollout.waitFor("n1: waiting for jobs")
	endLongJob()
	c.Eventually("the reboot", func() bool { return n1.Boots() == 2 })
	c.waitUntilBegun("n1")
	expectResult(t, rollout.end(), 4, "To accept this")
	c.expectFree(c.accept(), "1 node tested")
	expect.Equal(t, "the boot in which the command has run", n1.Read("begun"), bootID())
	expect.Lacks(t, n1.Read("begun"), firstBoot)
}

func TestBootedNoJobStartsUnderTheCommand(t *testing.T) {
	c := booted(t, withSettings("ReturnToService=2"))
	n1 := c.Nodes["n1"]
	n1.AtEachBoot(func() *sim.Node { return withSwappedModels("n1") })
	c.Run("scontrol", "create", "reservation", "ReservationName=site", "Nodes=ALL", "Users=root", "StartTime=now", "Duration=60", "Flags=MAINT")
	// The shutdown ends this command, which therefore leaves no status 0.
	c.planRun("n1", pausing+"; reboot; sleep 60")
	rollout := c.start(scriptPath)
	c.waitUntilBegun("n1")
	job := c.submit("--reservation=site", "--nodelist=n1", "--gres=gpu:a40:2")
	c.expectPending(job)

	reservation := "gresgen-" + c.rollOutID() + "-command"
	c.Run("scontrol", "delete", "ReservationName="+reservation)
	c.Eventually("the reservation", func() bool { return c.Try("scontrol", "show", "reservation", reservation).Status == 0 })
	n1.Run("touch", "/mnt/go")
	expectResult(t, rollout.end(), 4, "To accept this")
	c.expectPending(job)

	// The job starts as soon as the drain ends, and the test follows it.
	expectResult(t, c.accept(), 0, "1 node tested", "Done")
	c.expectCompleted(job)
	expect.Equal(t, "what the job got", n1.SightsOf(job)[0].Open, swappedA40s)
}

func TestBootedACrashIsNoSuccess(t *testing.T) {
	c := booted(t, withGeneratedLines)
	n1, n2 := c.Nodes["n1"], c.Nodes["n2"]
	c.planRun("n[1-2]", pausing)
	rollout := c.start(scriptPath)
	c.waitUntilBegun("n1")
	n1.CutPower()
	n1.PowerOn()
	expectResult(t, rollout.end(), 1, "n1: failed: it has crashed or lost power")
	expect.Contains(t, c.reasons(), "n1 gresgen roll-out", "lost power")
	expect.Equal(t, "the command on the next node", n2.Read("begun"), "")

	// This stop of slurmd comes after the attempt has been recorded, and before the command starts.
	const rebootOnce = "[Service]\nExecStopPost=sh -c '[ -e /mnt/go ] || { touch /mnt/go; systemctl reboot; sleep 3; }'\n"
	n1.Run("sh", "-c", `mkdir /etc/systemd/system/slurmd.service.d; printf %s "$0" >/etc/systemd/system/slurmd.service.d/reboot.conf`, rebootOnce)
	n1.Run("systemctl", "daemon-reload")
	n2.Run("touch", "/mnt/go")
	c.expectFree(c.roll("ACCEPT=yes"))
	expect.Equal(t, "the boots", n1.Boots(), 3)
	expect.Equal(t, "the commands on that node", n1.Read("begun"), "run\nrun\n")
}

func TestBootedANewNodeEndsNoJobOnOneWithAFaultInItsOwnFiles(t *testing.T) {
	c := booted(t, withGeneratedLines)
	// With that fault, no new step could start on n1.
	finish, endLongJob := c.startSteps(), c.startLongJob()
	mainProcess := func(node string) string {
		return c.Nodes[node].Run("systemctl", "show", "--property=MainPID", "slurmd")
	}
	n1, n3 := mainProcess("n1"), mainProcess("n3")
	c.Nodes["n1"].Write("cgroup.conf", c.Read("etc/cgroup.conf")+"ConstrainCors=yes\n")
	c.addNodes("n4")
	c.plan("n4", "sync", "--like", "n1")
	c.expectFree(c.roll(), "slurmd would not come back on n1", "ConstrainCors")
	expect.Equal(t, "the slurmd of n1", mainProcess("n1"), n1)
	expect.Equal(t, "whether the slurmd of n3 is the same", mainProcess("n3") == n3, false)
	expect.Equal(t, "a job on an old and a new node", len(c.Srun("--nodelist=n2,n4")), 2)
	endLongJob()
	finish()
}

func TestBootedAHungSSHHoldsTheOthersUpOnce(t *testing.T) {
	c := booted(t, withGeneratedLines)
	c.plan("n[1-3]", "sync", "--type", renameA40)
	c.Write("pdsh", "#!/bin/sh\necho \"$2\" >>/mnt/calls\nexec pdsh -K -u 20 \"$@\"\n")
	endLongJob := c.startLongJob()
	c.Nodes["n2"].Run("systemctl", "kill", "--kill-whom=main", "--signal=STOP", "ssh")
	c.Run("sed", "-i", "s|^PDSH=.*|PDSH=/etc/slurm/pdsh|", scriptPath)
	rollout := c.start(scriptPath)
	rollout.waitFor("wave 1: n3")
	rollout.waitFor("n2: waiting until it can be reached")
	shared := regexp.MustCompile(`(?m)^n\[(1-[23]|2-3)\]$`).FindAllString(c.Read("calls"), -1)
	expect.Equal(t, "the calls in which others have waited for it", shared, []string{"n[1-3]"})

	c.Nodes["n2"].Run("systemctl", "kill", "--kill-whom=main", "--signal=CONT", "ssh")
	rollout.waitFor("wave 2: n2")
	endLongJob()
	c.expectDone(rollout.end())
}

func TestBootedAFailureSaysWhatTheNodeHasSaid(t *testing.T) {
	c := booted(t, withGeneratedLines)
	n1 := c.Nodes["n1"]
	n1.Run("sh", "-c", "mkdir /var/lib/gresgen; mount -t tmpfs -o ro tmpfs /var/lib/gresgen")
	c.planRun("n1", "true")
	expectResult(t, c.roll(), 1, "n1: failed: the command cannot be started", "Read-only file system")

	n1.Run("sh", "-c", "umount /var/lib/gresgen; echo SLURMD_OPTIONS=--broken >/etc/default/slurmd")
	expectResult(t, c.roll("ACCEPT=yes"), 1, "cannot start slurmd: Job for slurmd.service failed because the control process exited")

	n1.Run("sh", "-c", `rm /etc/default/slurmd; printf '#!/bin/sh\necho no libc >&2; exit 1' >/usr/local/bin/gresgen; chmod +x /usr/local/bin/gresgen`)
	expectResult(t, c.roll(), 1, "gives no inventory there: no libc")
	n1.Run("rm", "/usr/local/bin/gresgen")
	c.expectDone(c.roll())
}

// installCUDA gives a node a simulated CUDA, and an apt-get that breaks it unless Fabric Manager is upgraded too.
func installCUDA(t *testing.T, m *cluster.Machine) {
	const aptGet = "#!/bin/sh\ncase $* in *fabricmanager*) rm -f /usr/lib/libcuda.so.1.error ;; *) echo 802 >/usr/lib/libcuda.so.1.error ;; esac\n"
	expect.NoError(t, sim.BuildCUDA(filepath.Join(m.Dir, sim.CUDAName)))
	m.Run("sh", "-ec", `cp /mnt/libcuda.so.1 /usr/lib; printf %s "$0" >/usr/local/bin/apt-get; chmod +x /usr/local/bin/apt-get`, aptGet)
}

func TestBootedADriverThatBreaksCUDAFailsItsNode(t *testing.T) {
	c := booted(t, withGeneratedLines)
	c.Nodes["n1"].Run("ln", "-s", "/bin/true", "/usr/local/bin/apt-get")
	installCUDA(t, c.Nodes["n2"])
	installCUDA(t, c.Nodes["n3"])
	c.Nodes["n2"].Run("apt-get", "install", "nvidia-open")
	// n1 has no CUDA, and that of n2 was broken before.
	c.planRun("n[1-3]", "apt-get -y install nvidia-open")
	c.Run("scontrol", "create", "reservation", "ReservationName=later", "Nodes=n3", "Users=root", "StartTime=now", "Duration=60")
	expectResult(t, c.roll("ACCEPT=yes", "WAIT_FOR_JOBS=no"), 4, "n[1-2]: done")
	c.Run("scontrol", "delete", "ReservationName=later")
	expectResult(t, c.roll("WAIT_SECONDS=3"), 1, "n3: failed: CUDA no longer starts")
	expect.Contains(t, c.reasons(), "n3 gresgen roll-out", "802 CUDA_ERROR_SYSTEM_NOT_READY")
	c.Nodes["n3"].Run("apt-get", "install", "nvidia-fabricmanager")
	c.expectDone(c.roll())
}

func TestBootedThePackagedUnitsRunBeforeEachStartOfSlurmd(t *testing.T) {
	c := booted(t, withGeneratedLines)
	n1, n2, n3 := c.Nodes["n1"], c.Nodes["n2"], c.Nodes["n3"]
	expect.Equal(t, "the units that the package has enabled", n1.Run("find", "/etc/systemd", "-name", "gresgen*"), "")
	n1.Run("systemctl", "enable", checkUnit)
	n2.Run("sh", "-c", "echo 'type-style: short' >/etc/gresgen/config.yaml; gresgen --output /etc/slurm/gres.conf --force")
	n2.Run("systemctl", "enable", refreshUnit)
	n3.Run("sh", "-c", "printf 'type-style: short\\ndevice-names: stable\\n' >/etc/gresgen/config.yaml; gresgen link; gresgen --output /etc/slurm/gres.conf --force")
	// The check fails without the links. The slow start would let it run first, if it could.
	n3.Run("systemctl", "enable", linkUnit, refreshUnit, checkUnit)
	n3.Run("sh", "-c", `mkdir $0; printf '[Service]\nExecStartPre=sleep 1\n' >$0/slow.conf`, unitDirectory+linkUnit+".d")
	stable := n3.Read("etc/gres.conf")
	rebootInto := func(hardware func(host string) *sim.Node) {
		for host, m := range c.Nodes {
			m.AtEachBoot(func() *sim.Node { return hardware(host) })
			m.RebootInOrder()
		}
	}
	expectHeldBack := func(host, unit, status string) {
		t.Helper()
		expect.Equal(t, "slurmd on "+host, c.Nodes[host].Try("systemctl", "is-active", "slurmd").Stdout, "inactive\n")
		expect.Equal(t, "the status of "+unit, c.Nodes[host].Run("systemctl", "show", "--value", "--property=ExecMainStatus", unit), status+"\n")
	}

	c.Run("scontrol", "update", "NodeName=n[1-3]", "State=DRAIN", "Reason=reboots")
	rebootInto(withSwappedModels)
	expectHeldBack("n1", checkUnit, "1")
	c.Run("scontrol", "update", "NodeName=n[2-3]", "State=RESUME")
	expect.Equal(t, "a job with the refreshed file", c.job("n2", "--gres=gpu:a40:2"), swappedA40s)
	expect.Equal(t, "a job with stable names", c.job("n3", "--gres=gpu:a40:2"), swappedA40s)
	expect.Equal(t, "the file with stable names", n3.Read("etc/gres.conf"), stable)
	refreshed := n2.Read("etc/gres.conf")
	n2.Run("sh", "-c", "rm /etc/slurm/gres.conf; systemctl restart slurmd")
	expect.Equal(t, "the file after a restart of slurmd", n2.Read("etc/gres.conf"), refreshed)

	rebootInto(func(host string) *sim.Node { return withBrokenDriver(interleaved(host)) })
	expectHeldBack("n1", checkUnit, "3")
	expectHeldBack("n2", refreshUnit, "3")
	expectHeldBack("n3", linkUnit, "3")
	n2.AtEachBoot(func() *sim.Node { return sitetest.Named("cloud-t4", "n2") })
	n2.RebootInOrder()
	expectHeldBack("n2", refreshUnit, "4")
	expect.Equal(t, "the file in the end", n2.Read("etc/gres.conf"), refreshed)
}
