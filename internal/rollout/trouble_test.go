package rollout_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"gresgen/internal/rollout"
	"gresgen/internal/testkit/expect"
)

// Kills, crashes, silent hosts and other rare moments, each brought about on purpose.

var acceptUnseen = []string{"ACCEPT=yes"}

func TestNoWaveRunsWhileAnotherRollOutHasTheLock(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.lockedUntil = m.now.Add(time.Hour)
	m.letTimePass(10 * time.Minute)
	m.when(m.hasNewFiles, func() { expect.Equal(t, "whether the other has the lock", m.lockedUntil.After(m.now), false) })
	expect.Contains(t, m.mustRoll(m.plan(m.names[:1], rename), rollout.GoOn), "waiting for the wave of another roll-out")
}

func TestANodeWhoseEpilogIsRunningIsNotEmpty(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.nodes["n1"].epilogEnds = m.now.Add(time.Hour)
	m.letTimePass(time.Hour)
	expect.Contains(t, m.mustRoll(m.plan(m.names[:2], rename), rollout.GoOn), "wave 1: n2", "n1: waiting for jobs\n")
}

func TestANodeThatIsOrFallsAsleepIsLeftOut(t *testing.T) {
	for _, change := range []string{rename, "run=slice"} {
		m := newMemory(t, 3, "", explicitLines)
		m.letTimePass(0)
		m.nodes["n3"].isAsleep = true
		m.beforeCall = func() error {
			m.nodes["n1"].isAsleep = m.nodes["n1"].isAsleep || m.nodes["n1"].isDrained
			if m.nodes["n3"].isDrained {
				t.Fatal("a node that was asleep has been taken")
			}
			return nil
		}
		output := m.mustRoll(m.plan(m.names[:3], change), rollout.GoOn, acceptUnseen...)
		expect.Contains(t, output, "wave 1: n2", "n[1,3]: left out, since it is powered down")
		expect.Equal(t, "the drains", m.reasons(), map[string]string{})
	}
}

func TestAControllerThatRunsIsNotRestartedToRecover(t *testing.T) {
	m := newMemory(t, 2, withBackup, explicitLines)
	planned := m.plan(m.names[:2], rename)
	m.killWhen(func() bool { return m.backup.daemon == nil }, planned, rollout.GoOn)
	m.runTimePartition = "adhoc"
	// One call that fails must not make it look down.
	m.beforeCall = func() error {
		m.beforeCall = func() error { return nil }
		return errors.New("connection timed out")
	}
	_, _ = m.roll(t.Context(), planned, rollout.GoOn, "WAIT_FOR_JOBS=no")
	m.mustStop(planned, rollout.GoOn, []string{"WAIT_FOR_JOBS=no"}, "the partition adhoc")
	expect.Equal(t, "the restarts", m.restarts, 0)
	expect.Equal(t, "whether the backup runs", m.backup.daemon != nil, true)
}

func TestTheBackupIsStartedEvenIfTheFilesCannotBeRead(t *testing.T) {
	m := newMemory(t, 1, withBackup, explicitLines)
	planned := m.plan(m.names[:1], rename)
	m.killWhen(func() bool { return m.backup.daemon == nil }, planned, rollout.GoOn)
	expect.NoError(t, os.Remove(m.path("slurm.conf")))
	m.mustStop(planned, rollout.GoOn, nil, "slurm.conf")
	expect.Equal(t, "whether the backup runs", m.backup.daemon != nil, true)
}

func TestBackStartsNoCommand(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.letTimePass(0)
	planned := m.plan(m.names[:2], "run=slice")
	m.killWhen(func() bool { return strings.Contains(m.status().Text(), "running the command") }, planned, rollout.GoOn)
	m.mustRoll(planned, rollout.Back)
	expect.Equal(t, "the commands", m.nodes["n1"].command.runs+m.nodes["n2"].command.runs, 0)
	expect.Equal(t, "the drains", m.reasons(), map[string]string{})
}

func TestADownNodeStaysDownThroughTwoTurns(t *testing.T) {
	m := newMemory(t, 1, "ReturnToService=2\n", explicitLines)
	n := m.nodes["n1"]
	n.isDown, n.reason = true, "water leak"
	planned := m.plan(m.names[:1], rename)
	m.killWhen(func() bool { return m.restarts == 1 }, planned, rollout.GoOn)
	m.killWhen(func() bool { return m.restarts == 2 }, planned, rollout.Back)
	m.mustRoll(planned, rollout.GoOn)
	expect.Equal(t, "the drains", m.reasons(), map[string]string{"n1": "water leak"})
}

func TestANodeThatVanishesAfterItsProbeIsNotTakenForStopped(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.letTimePass(time.Minute)
	planned := m.plan(m.names[:1], rename)
	const findGresgenAndProbe = 2
	m.when(func() bool { return m.pdshCalls > findGresgenAndProbe }, func() { m.nodes["n1"].isCutOff = true })
	m.mustStop(planned, rollout.GoOn, nil, "n1: left out, since it cannot be reached: no route to host")
	expect.Equal(t, "the stopped slurmds", m.stopped, nil)
	expect.Equal(t, "the drains", m.reasons(), map[string]string{})
}

func TestAHostThatHangsCostsTheOthersOneTimeOut(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	m.nodes["n1"].hangs = true
	m.startJob(m.nodes["n3"], 5*time.Hour, 5*time.Hour)
	m.whileWaiting = func() {
		expect.Equal(t, "the reserved nodes", len(m.reservedNow()) <= 1, true)
		m.nodes["n1"].hangs = false
		m.pass(10 * time.Minute)
	}
	expect.Contains(t, m.mustRoll(m.plan(m.names[:3], rename), rollout.GoOn), "wave 1: n2", "wave 2: n1", "wave 3: n3")
	expect.Equal(t, "the time-outs", m.timeOuts, 1)
}

func TestARollbackThatFailsIsReported(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.when(m.hasNewFiles, func() {
		m.startJob(m.nodes["n1"], time.Hour, time.Hour)
		m.write("slurm.conf", m.text("slurm.conf")+"# edited meanwhile\n")
	})
	m.mustStop(m.plan(m.names[:1], rename), rollout.GoOn, nil, "cannot put the earlier files back, so a restart of the controller can requeue jobs on n1")
}

func TestTheWayToGoOnKeepsTheDirection(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	planned := m.plan(m.names[:1], rename)
	m.mustRoll(planned, rollout.GoOn)
	m.startJob(m.nodes["n1"], time.Hour, time.Hour)
	report := m.mustStop(planned, rollout.Back, []string{"WAIT_FOR_JOBS=no"}).Report
	for _, printed := range []string{report, m.status().Text()} {
		_, goOn, _ := strings.Cut(printed, "To go on: ")
		expect.Contains(t, strings.Split(goOn, "\n")[0], planned.ID+" back")
	}
}

func TestBackDoesNotTryAFailedCommandAgain(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.letTimePass(time.Minute)
	m.nodes["n1"].doesInstead = "fail"
	planned := m.plan(m.names[:2], "run=slice")
	m.mustStop(planned, rollout.GoOn, nil, "n1: failed")
	m.nodes["n1"].doesInstead = ""
	m.mustRoll(planned, rollout.Back)
	expect.Equal(t, "the runs of the command", []int{m.nodes["n1"].command.runs, m.nodes["n2"].command.runs}, []int{1, 0})
	expect.Equal(t, "the drains", m.reasons(), map[string]string{})
}

func TestACrashFailsTheNodeAndTheNextRunTriesAgain(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.letTimePass(0)
	n := m.nodes["n1"]
	planned := m.plan(m.names[:2], "run=slice")
	m.when(func() bool { return n.command.stage == working }, func() { m.powerOff(n) })
	m.mustStop(planned, rollout.GoOn, acceptUnseen, "the first node has failed")
	crashed := "gresgen roll-out " + planned.ID + ": failed: it has crashed or lost power during the command"
	expect.Equal(t, "the drains", m.reasons(), map[string]string{"n1": crashed})
	m.mustRoll(planned, rollout.GoOn, acceptUnseen...)
	expect.Equal(t, "how often the command has run", n.command.runs, 2)
}

func TestANodeThatForgetsItsCommandCountsOnlyIfItWasSeenToEndWell(t *testing.T) {
	for stage, isKnown := range map[commandStage]bool{working: false, off: true} {
		m := newMemory(t, 1, "", explicitLines)
		m.letTimePass(0)
		n := m.nodes["n1"]
		planned := m.plan(m.names[:1], "run=reboot")
		m.when(func() bool { return n.command.stage == stage }, func() {
			m.powerOff(n)
			n.command.attempt = ""
		})
		if !isKnown {
			m.mustStop(planned, rollout.GoOn, acceptUnseen, "it is not known whether the command has finished")
		}
		m.mustRoll(planned, rollout.Accept, acceptUnseen...)
		expect.Equal(t, "how often the command has run", n.command.runs, 1)
	}
}

func TestDrainsAndReservationsThatHaveGoneAreMadeAgainDuringTheCommand(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	n := m.nodes["n1"]
	planned := m.plan(m.names[:1], "run=reboot")
	m.whileWaiting = func() {
		expect.Equal(t, "the reserved nodes", m.reservedNow(), []string{"n1"})
		expect.Equal(t, "the drains", m.reasons(), map[string]string{"n1": "gresgen roll-out " + planned.ID + ": changing"})
		if n.command.next.Sub(m.now) > 20*time.Second {
			m.reservations = nil
			n.isDrained = false
		}
	}
	m.mustRoll(planned, rollout.GoOn, acceptUnseen...)
}

func TestOnlyThePrimaryControllerRollsOut(t *testing.T) {
	m := newMemory(t, 1, withBackup, explicitLines)
	planned := m.plan(m.names[:1], rename)
	m.hostname = "backup"
	m.mustStop(planned, rollout.GoOn, nil, "must run on the primary controller, head")
	m.hostname = "head"
	m.startJob(m.nodes["n1"], time.Hour, time.Hour)
	m.whileWaiting = func() {
		m.isPrimaryDown = !strings.Contains(m.status().Text(), "a backup controller is in control")
		expect.Equal(t, "the restarts", m.restarts, 0)
		m.pass(time.Hour)
	}
	expect.Contains(t, m.mustRoll(planned, rollout.GoOn), "a backup controller is in control")
}

func TestAShutdownOfTheControllerIsNoStop(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	planned := m.plan(m.names[:2], rename)
	m.mustRoll(planned, rollout.GoOn)
	m.startJob(m.nodes["n2"], time.Hour, time.Hour)
	ctx, terminate := context.WithCancel(t.Context())
	m.whileWaiting = func() {
		m.isGoingDown = true
		terminate()
	}
	_, err := m.roll(ctx, planned, rollout.Back, "PATH=/opt/it's")
	expect.Error(t, err, "shutting down")
	expect.Equal(t, "whether the busy node is reserved", m.isReserved("n2", m.now.Add(time.Hour)), true)
	expect.Contains(t, m.bootScripts[planned.ID], atBoot, `'PATH=/opt/it'\''s'`, "gresgen rollout "+planned.ID)

	m.isGoingDown = false
	m.letTimePass(time.Hour)
	m.mustRoll(planned, rollout.GoOn, atBoot)
	expect.Equal(t, "the files", maps.Equal(m.onDisk().Files, planned.Files(false)), true)
	expect.Equal(t, "what goes on at the next boot", len(m.bootScripts), 0)
}

func TestTestJobsThatAKillHasLeftAreCancelled(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	planned := m.plan(m.names[:1], rename)
	m.killWhen(func() bool { return m.nodes["n1"].hasTestJob }, planned, rollout.GoOn)
	m.mustRoll(planned, rollout.GoOn)
}

func TestACommandThatHasFailedRunsAgainWhereverTheWayBackWasLeft(t *testing.T) {
	for calls, isKilled := 1, true; isKilled; calls++ {
		m := newMemory(t, 1, "", explicitLines)
		m.letTimePass(time.Minute)
		n := m.nodes["n1"]
		n.doesInstead = "fail"
		planned := m.plan(m.names[:1], "run=nothing")
		m.mustStop(planned, rollout.GoOn, acceptUnseen, "n1: failed")

		killAt := m.calls + calls
		m.when(func() bool { return m.calls >= killAt }, func() { panic(killed{}) })
		_, err := m.roll(t.Context(), planned, rollout.Back)
		isKilled = errors.Is(err, errKilled)

		m.beforeCall = func() error { return nil }
		n.doesInstead = ""
		output := m.mustRoll(planned, rollout.GoOn, acceptUnseen...)
		if !n.command.hasSucceeded {
			t.Errorf("after %d calls of back, the node is done without its command:\n%s", calls, output)
		}
	}
}
