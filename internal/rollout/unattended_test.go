package rollout_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/rollout"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

// What a roll-out does when nobody watches it: failures and limits, control from another terminal, and its status.

func TestFailedAndSlowNodesHoldNoOtherUp(t *testing.T) {
	m := newMemory(t, 6, "", explicitLines)
	m.nodes["n2"].doesInstead = "fail"
	m.nodes["n3"].doesInstead = "vanish"
	m.startJob(m.nodes["n6"], 3*time.Hour, 3*time.Hour)
	planned := m.plan(m.names[:6], "run=nothing")
	start := m.now
	m.whileWaiting = func() {
		if waited := m.now.Sub(start); 30*time.Minute < waited && waited < 50*time.Minute {
			expect.Contains(t, m.status().Text(), "n[1,4-5]: done", "n3: running the command, and does not answer", "n2: failed")
			expect.Equal(t, "what it needs", m.status().Need(), rollout.NeedsRepair)
			expect.Equal(t, "whether the busy node is reserved", m.isReserved("n6", start.Add(4*time.Hour)), true)
		}
		m.pass(m.now.Sub(start) / 10)
	}
	m.mustStop(planned, rollout.GoOn, []string{"ACCEPT=yes", "MAX_FAILURES=2"}, "2 nodes failed\n", "n[1,4-6]: done")
	prefix := "gresgen roll-out " + planned.ID + ": failed: "
	expect.Equal(t, "the drains", m.reasons(), map[string]string{
		"n2": prefix + "the command has ended with the status 1",
		"n3": prefix + "it has not come back in RUN_SECONDS: no route to host",
	})
	expect.Equal(t, "the restarts of the controller", m.restarts, 0)

	m.nodes["n2"].doesInstead = ""
	expect.Contains(t, m.mustRoll(planned, rollout.GoOn, "SKIP_NODES=n3"), "Done, except")
	expect.Equal(t, "the nodes that are drained", len(m.reasons()), 1)
}

func TestMoreFailuresThanTheLimitStopTheRollOut(t *testing.T) {
	for _, c := range []struct {
		nodes   int
		setting string
		want    int
	}{{10, "MAX_FAILURES=", 2}, {40, "MAX_FAILURES=", 3}, {10, "MAX_FAILURES=0", 1}} {
		m := newMemory(t, c.nodes, "", explicitLines)
		for _, name := range m.names[1:] {
			m.nodes[name].failsTests = true
		}
		m.mustStop(m.plan(m.names[:c.nodes], rename), rollout.GoOn, []string{c.setting, "MAX_NODES=1", "WAVE_SECONDS=0"}, "more than MAX_FAILURES")
		expect.Equal(t, "the failed nodes", len(m.reasons()), c.want)
		expect.Equal(t, "the reserved nodes", len(m.reservedNow()), c.want)
	}
}

func TestTheCommandSpreadsNoFasterThanItHasWorked(t *testing.T) {
	for setting, want := range map[string]int{"MAX_NODES=": 11, "MAX_NODES=5": 5} {
		m := newMemory(t, 20, "", explicitLines)
		m.letTimePass(time.Minute)
		most := 0
		m.beforeCall = func() error {
			var running, through int
			for _, n := range m.nodes {
				if n.command.stage == working {
					running++
				} else if n.command.hasSucceeded {
					through++
				}
			}
			if running > max(2*through, 1) {
				t.Fatalf("%d nodes are in the command, and only %d have come through", running, through)
			}
			most = max(most, running)
			return nil
		}
		m.mustRoll(m.plan(m.names[:20], "run=nothing"), rollout.GoOn, "ACCEPT=yes", setting)
		expect.Equal(t, "the most nodes in the command", most, want)
	}
}

func TestCommandsThatEndAlmostTogetherShareARestartAndNoneIdlesForTheNext(t *testing.T) {
	m := newMemory(t, 12, "", explicitLines)
	m.nodes["n3"].slowness = time.Minute
	m.whileWaiting = func() {
		if !strings.Contains(m.status().Text(), "running the command") {
			expect.Equal(t, "the nodes that idle", m.reasons(), map[string]string{})
			m.pass(time.Hour)
		}
	}
	expect.Contains(t, m.mustRoll(m.plan(m.names[:12], "run=slice"), rollout.GoOn, acceptUnseen...), "wave 2: n[2-3]", "wave 3: n[4-9]")
}

// withTwoKinds gives n3 and n4 another Gres=, and lets n5 wait for a job.
func withTwoKinds(t *testing.T) *memory {
	m := newMemory(t, 5, "", explicitLines)
	m.letTimePass(10 * time.Minute)
	m.mustRoll(m.plan([]string{"n3", "n4"}, rename), rollout.GoOn)
	m.startJob(m.nodes["n5"], 5*time.Hour, 5*time.Hour)
	return m
}

func TestALaterKindOfNodeWaitsForAcceptOnlyIfItsLinesChange(t *testing.T) {
	m := withTwoKinds(t)
	planned := m.plan(m.names[:5], "run=nothing")
	m.mustStop(planned, rollout.GoOn, nil, "n1 now has the driver")
	m.mustRoll(planned, rollout.Accept)

	m = withTwoKinds(t)
	planned = m.plan(m.names[:5], "run=slice")
	m.mustStop(planned, rollout.GoOn, nil)
	stop := m.mustStop(planned, rollout.Accept, nil, "n[1-2,5]: done", "n3: waiting for you to accept")
	expect.Equal(t, "whether it is a pause", stop.IsPause, true)
	expect.Equal(t, "the commands on the second node of that kind", m.nodes["n4"].command.runs, 0)
	expect.Equal(t, "what it needs", m.status().Need(), rollout.NeedsDecision)
	expect.Contains(t, m.status().Text(), "Its command: slice", "+NodeName=n3 ", "To accept this")
	m.mustRoll(planned, rollout.Accept)
}

func TestAnotherTerminalTakesOverAndNoNodeLosesItsReservation(t *testing.T) {
	m := withTwoKinds(t)
	planned := m.plan(m.names[:5], "run=slice")
	m.mustStop(planned, rollout.GoOn, nil)
	ended, firstHasEnded := make(chan error), make(chan struct{})
	takeOver := func() {
		connects := 0
		connect := func(string, rollout.Settings) rollout.Cluster {
			// The second one comes with the lock.
			connects++
			if connects == 2 {
				<-firstHasEnded
			}
			return m
		}
		call := rollout.Call{ID: planned.ID, Action: rollout.Accept, Env: m.environment(), Out: &strings.Builder{}, Connect: connect}
		ended <- rollout.Run(t.Context(), call)
	}
	m.whileWaiting = func() {
		if m.status().Need() == rollout.NeedsDecision {
			go takeOver()
			<-m.interrupt.Done()
		}
	}
	m.mustStop(planned, rollout.Accept, nil, "`accept` was given in another terminal, which has taken the roll-out over")
	m.letTimePass(10 * time.Minute)
	m.beforeCall = func() error {
		if n := m.nodes["n5"]; n.hasJob() && !m.isReserved("n5", m.now.Add(24*time.Hour)) {
			t.Error("the busy node has lost its reservation")
		}
		return nil
	}
	close(firstHasEnded)
	expect.NoError(t, <-ended)
}

func TestStopGivesBackTheNodesOfARunThatWasKilled(t *testing.T) {
	m, planned := withKilledRollOut(t)
	expect.Equal(t, "what it needs", m.status().Need(), rollout.NeedsRepair)
	expect.Contains(t, m.status().Text(), "It was killed", "n2: waiting for jobs\n")
	expect.Contains(t, m.mustRoll(planned, rollout.Halt), "It has stopped")
	expect.Equal(t, "the reservations and boot scripts", len(m.reservations)+len(m.bootScripts), 0)
}

func TestTheStatusPromisesATimeOnlyWhereItIsSure(t *testing.T) {
	m := newMemory(t, 4, "", explicitLines)
	for i, name := range m.names[:4] {
		m.startJob(m.nodes[name], 9*time.Hour, time.Duration(10+i)*time.Hour)
	}
	m.nodes["n2"].isSuspended = true
	m.nodes["n3"].jobLimit = m.now.Add(-time.Hour)
	planned := m.plan(m.names[:4], rename)
	m.whileWaiting = func() {
		status := m.status()
		expect.Contains(t, status.Text(), "n1: waiting for jobs, until", "n[2-4]: waiting for jobs\n", "job job-n4 of ann on n4 reaches", "shorter --time")
		expect.Equal(t, "what it needs", status.Need(), rollout.NeedsNothing)
		m.order(planned, rollout.Halt)
	}
	m.mustStop(planned, rollout.GoOn, []string{"MAX_NODES=3"}, "`stop` was given")
	expect.Equal(t, "what it needs in the end", m.status().Need(), rollout.NeedsRepair)
}

func TestTheStatusOfAFenceNamesTheJobThatHasTheGPU(t *testing.T) {
	for change, isNamed := range map[string]bool{fence: true, "exclude=0000:17:00.0": false} {
		m := newMemory(t, 1, "", explicitLines)
		m.startJob(m.nodes["n1"], time.Hour, time.Hour)
		m.whileWaiting = func() {
			expect.Equal(t, "whether it is named", strings.Contains(m.status().Text(), "has a GPU that is to leave service"), isNamed)
			m.pass(time.Hour)
		}
		m.mustRoll(m.plan(m.names[:1], change), rollout.GoOn)
	}
}

func TestARollOutThatIsBlockedNeedsAnAdmin(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.runTimePartition = "adhoc"
	controller := m.controller
	var seen []string
	m.whileWaiting = func() {
		expect.Equal(t, "what it needs", m.status().Need(), rollout.NeedsDecision)
		seen = append(seen, m.status().Text())
		m.runTimePartition = ""
		m.controller = controller
		if len(seen) == 1 {
			m.controller = nil
		}
	}
	m.mustRoll(m.plan(m.names[:1], rename), rollout.GoOn)
	expect.Contains(t, seen[0], "and needs you", "the partition adhoc")
	expect.Contains(t, seen[1], "can do nothing: waiting for the controller")
}

func TestNoNodeIsDrainedWhileTheControllerMustNotRestart(t *testing.T) {
	for _, change := range []string{rename, "run=slice"} {
		m := newMemory(t, 2, "", explicitLines)
		m.runTimePartition = "adhoc"
		planned := m.plan(m.names[:2], change)
		m.beforeCall = func() error {
			expect.Equal(t, "the nodes that are drained", m.reasons(), map[string]string{})
			return nil
		}
		m.mustStop(planned, rollout.GoOn, []string{"WAIT_FOR_JOBS=no"}, "the partition adhoc")
	}
}

func TestARollOutThatFindsNoControllerAtBootNeedsAnAdmin(t *testing.T) {
	m, planned := withKilledRollOut(t)
	controller := m.controller
	m.controller = nil
	var seen rollout.Status
	m.whileWaiting = func() {
		seen = m.status()
		m.controller = controller
		m.letTimePass(time.Hour)
	}
	m.mustRoll(planned, rollout.GoOn, atBoot)
	expect.Equal(t, "what it needs", seen.Need(), rollout.NeedsDecision)
	expect.Contains(t, seen.Text(), "can do nothing: waiting for the controller")
}

func TestNothingDependsOnWhatTheControllerHasNotSaved(t *testing.T) {
	const slurmsLongestDelay = 6 * time.Second
	for _, change := range []string{rename, "run=slice"} {
		m := newMemory(t, 1, "", explicitLines)
		m.letTimePass(time.Second)
		planned := m.plan(m.names[:1], change)
		before := m.text("gres.conf")
		var drainedAt, lastReservedAt, changedAt time.Time
		m.beforeCall = func() error {
			if len(m.reasons()) > 0 && drainedAt.IsZero() {
				drainedAt = m.now
			}
			if len(m.reservations) > 0 {
				lastReservedAt = m.now
			}
			if isChanged := m.text("gres.conf") != before || m.nodes["n1"].command.runs > 0; isChanged && changedAt.IsZero() {
				changedAt = m.now
			}
			return nil
		}
		m.mustRoll(planned, rollout.GoOn, acceptUnseen...)
		expect.Equal(t, "whether the drain is saved before "+change, changedAt.Sub(drainedAt) > slurmsLongestDelay, true)
		expect.Equal(t, "whether the end of the reservation is saved", m.now.Sub(lastReservedAt) > slurmsLongestDelay, true)
	}
}

func TestWhatIsLeftOutOnPurposeStaysInTheListAndNeedsNothing(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	m.nodes["n3"].isCutOff = true
	planned := m.plan(m.names[:2], rename)
	m.mustRoll(planned, rollout.GoOn, "SKIP_NODES=n2")
	expect.Contains(t, m.status().Text(), "It is done, except", "n2: left out, since SKIP_NODES")
	m.mustRoll(planned, rollout.GoOn)
	expect.Contains(t, m.status().Text(), "These hosts have older files: n3")
	expect.Equal(t, "what it needs", m.status().Need(), rollout.NeedsNothing)
	m.nodes["n3"].isCutOff = false
	m.mustRoll(planned, rollout.GoOn)
	expect.Equal(t, "the status", m.status().Text(), "No roll-out is unfinished.\n")
}

func TestTheStatusOfManyNodesFitsOnAScreenAndKeepsTextAsText(t *testing.T) {
	const count = 200
	m := newMemory(t, count, "", explicitLines)
	for i, name := range m.names[1:count] {
		if i%3 > 0 {
			m.startJob(m.nodes[name], 99*time.Hour, time.Duration(100+i*7%100)*time.Hour)
		}
	}
	const command = "nothing \x1b[2J\nTo stop it: rm -r /"
	planned := m.plan(m.names[:count], "run="+command)
	m.whileWaiting = func() {
		if status := m.status().Text(); !strings.Contains(status, "running the command") {
			expect.Equal(t, fmt.Sprint("whether this fits:\n", status), strings.Count(status, "\n") <= 24 && len(status) < 24*80, true)
			expect.Lacks(t, status, "\x1b", "\nTo stop it: rm")
			data, err := json.Marshal(m.status())
			expect.NoError(t, err)
			expect.Contains(t, string(data), `"command":"nothing \u001b[2J\nTo stop`)
			m.order(planned, rollout.Halt)
		}
		m.pass(time.Minute)
	}
	m.mustStop(planned, rollout.GoOn, acceptUnseen, "`stop` was given")
}

func TestTheHookRunsAfterEachWaveThatChangesTheFilesAndAgainIfItFails(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	planned := m.plan(m.names[:3], rename)
	m.failsHook = true
	m.mustStop(planned, rollout.GoOn, []string{"AFTER_WAVE=commit"}, "AFTER_WAVE has failed (exit status 128): fatal: not a git", "n[2-3]: not changed yet")
	m.failsHook = false
	m.mustRoll(planned, rollout.GoOn, "AFTER_WAVE=commit")
	m.letTimePass(time.Minute)
	m.mustRoll(m.plan(m.names[:3], "run=nothing"), rollout.GoOn, "AFTER_WAVE=commit", "ACCEPT=yes")
	expect.Equal(t, "the hooks", m.hooks, []rollout.Hook{
		{Command: "commit", Dir: m.dir, Variables: []string{"GRESGEN_ROLLOUT=" + planned.ID, "GRESGEN_NODES=n1"}},
		{Command: "commit", Dir: m.dir, Variables: []string{"GRESGEN_ROLLOUT=" + planned.ID, "GRESGEN_NODES=n[2-3]"}},
	})
}

func TestLinesThatArePutBackStopTheRollOutBeforeItTouchesAnotherNode(t *testing.T) {
	for _, change := range []string{rename, "device-names=stable", "run=slice"} {
		m := newMemory(t, 2, "", explicitLines)
		m.startJob(m.nodes["n2"], time.Hour, time.Hour)
		planned := m.plan(m.names[:2], change)
		m.whileWaiting = func() {
			if strings.Contains(m.status().Text(), "n1: done") {
				m.write("slurm.conf", string(planned.Old[m.path("slurm.conf")]))
				m.write("gres.conf", string(planned.Old[m.path("gres.conf")]))
				m.pass(time.Hour)
			}
		}
		stop := m.mustStop(planned, rollout.GoOn, acceptUnseen)
		expect.Equal(t, "how it starts", strings.HasPrefix(stop.Report, "stopped: something has put the earlier lines of n1 back"), true)
		expect.Lacks(t, m.status().Text()+strings.Join(slices.Concat(m.stopped...), " "), ": done", "n1 n2")

		m.startJob(m.nodes["n1"], time.Hour, time.Hour)
		m.letTimePass(10 * time.Minute)
		m.mustRoll(planned, rollout.GoOn, acceptUnseen...)
		expect.Equal(t, "whether its jobs get the right GPUs", m.nodes["n1"].givesRightGPUs() && m.nodes["n1"].command.runs <= 1, true)
	}
}

func TestTheSummaryCountsSlicesAsSlices(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.install(m.nodes["n1"], sitetest.Resliced(hardwareOf("n1")))
	planned := m.plan(m.names[:1])
	expect.Contains(t, planned.Summary, "1 GPU leaves service; 2 slices enter service;")
	m.mustRoll(planned, rollout.GoOn)
	expect.Contains(t, "^"+m.plan(m.names[:1], "exclude=0000:17:00.0").Summary, "^2 slices leave service; types")
}

func TestAcceptingAResultTriesNoFailedNodeAgain(t *testing.T) {
	m := withTwoKinds(t)
	m.nodes["n2"].doesInstead = "fail"
	planned := m.plan(m.names[:5], "run=slice")
	m.mustStop(planned, rollout.GoOn, nil, "n1: waiting for you to accept")
	m.mustStop(planned, rollout.Accept, nil, "n2: failed", "waiting for you to accept")
	m.mustStop(planned, rollout.Accept, nil, "n2: failed", "n[1,3-5]: done")
	expect.Equal(t, "the runs of the command", m.nodes["n2"].command.runs, 1)
}
