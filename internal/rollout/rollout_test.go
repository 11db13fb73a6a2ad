package rollout_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/policy"
	"gresgen/internal/rollout"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm/control"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

func TestABadChangeStopsAtOneNodeAndCanGoBack(t *testing.T) {
	m := newMemory(t, 4, "", explicitLines)
	before := m.onDisk().Files
	planned := m.plan(m.names[:4], rename)
	m.startJob(m.nodes["n4"], time.Hour, time.Hour)
	m.failsTests = true
	for range 2 {
		output, err := m.roll(t.Context(), planned, rollout.GoOn)
		expect.Error(t, err, "n1: failed: the test jobs have shown a fault", "n[2-4]: not changed yet")
		expect.Contains(t, output, "error: n1: wrong GPUs")
		expect.Equal(t, "the reservations", len(m.reservations), 1)
		expect.Equal(t, "the reserved nodes", m.reservedNow(), []string{"n1"})
	}
	m.failsTests = false
	m.mustRoll(planned, rollout.Back)
	expect.Equal(t, "the stopped slurmds", slices.Compact(slices.Concat(m.stopped...)), []string{"n1"})
	expect.Equal(t, "the files", m.onDisk().Files, before)
}

func TestBusyNodesAreReservedFromTheEndsOfTheirJobsInAFewReservations(t *testing.T) {
	const count = 60
	m := newMemory(t, count, "", explicitLines)
	for i, name := range m.names[:count] {
		m.startJob(m.nodes[name], time.Duration(i+1)*time.Hour, time.Duration(i+1)*time.Hour)
	}
	m.whileWaiting = func() {
		for _, name := range m.names[:count] {
			if n := m.nodes[name]; n.hasJob() && (m.isReserved(name, n.jobLimit.Add(-time.Second)) || !m.isReserved(name, m.now.AddDate(0, 1, 0))) {
				t.Fatalf("%s is reserved too early, or not at all", name)
			}
		}
		if len(m.reservations) > 9 {
			t.Fatalf("there are %d reservations", len(m.reservations))
		}
		m.pass(7 * time.Hour)
	}
	expect.Contains(t, m.mustRoll(m.plan(m.names[:count], rename), rollout.GoOn), "wave 1: n1 ", "wave 2: n[2-7]", "wave 3: n[8-14]")
}

func TestOnlyANodeThatLosesAGPUIsHeldAtOnce(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.startJob(m.nodes["n1"], time.Hour, time.Hour)
	for change, want := range map[string][]string{rename: nil, fence: {"n1"}} {
		_, err := m.roll(t.Context(), m.plan([]string{"n1"}, change), rollout.GoOn, "WAIT_FOR_JOBS=no")
		stop, _ := errors.AsType[*rollout.Stop](err)
		expect.Equal(t, "whether it is a pause", stop.IsPause, true)
		expect.Equal(t, "the reserved nodes", m.reservedNow(), want)
		m.reservations = nil
	}
}

func TestRestartsOfTheControllerAreKeptApart(t *testing.T) {
	m := newMemory(t, 5, "", explicitLines)
	var restartedAt []time.Duration
	start := m.now
	m.beforeCall = func() error {
		if m.restarts > len(restartedAt) {
			restartedAt = append(restartedAt, m.now.Sub(start).Truncate(time.Hour))
		}
		return nil
	}
	m.whileWaiting = func() {
		expect.Equal(t, "the nodes that idle meanwhile", m.reservedNow(), nil)
		m.pass(31 * time.Minute)
	}
	m.mustRoll(m.plan(m.names[:5], rename), rollout.GoOn, "MAX_NODES=1")
	expect.Equal(t, "the restarts", restartedAt, []time.Duration{0, 0, time.Hour, 2 * time.Hour, 2 * time.Hour})
}

func TestTheControllerDoesNotRestartIfItsPictureStays(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	m.mustRoll(m.plan(m.names[:3], "device-names=stable"), rollout.GoOn)
	expect.Equal(t, "the restarts", m.restarts, 0)
	expect.Equal(t, "the stopped slurmds", m.stopped, [][]string{{"n1"}, {"n2", "n3"}})
}

func TestANodeWhoseHardwareIsNotTheReviewedOneIsSetAside(t *testing.T) {
	m := newMemory(t, 4, "", explicitLines)
	planned := m.plan(m.names[:4], rename)
	fewer := hardwareOf("n2")
	fewer.GPUs = fewer.GPUs[:3]
	m.install(m.nodes["n2"], fewer)
	m.install(m.nodes["n3"], sitetest.WithLostGPU(hardwareOf("n3"), 1))
	_, err := m.roll(t.Context(), planned, rollout.GoOn)
	expect.Error(t, err, "n[1,4]: done", "n2: left out, since its GPUs are not those that were reviewed", "n3: left out, since GPU 0000:65:00.0")
	expect.Contains(t, m.text("gres.conf"), "NodeName=n[2-3] Name=gpu Type=a40")
	expect.Equal(t, "the reservations", m.reservations, nil)
}

func TestAnEditThatTheControllerHasNotReadKeepsItFromRestarting(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	planned := m.plan(m.names[:2], rename)
	m.write("slurm.conf", m.text("slurm.conf")+"MaxJobCount=5\n")
	_, err := m.roll(t.Context(), planned, rollout.GoOn, "WAIT_FOR_JOBS=no")
	expect.Error(t, err, "an edit of maxjobcount that the controller has not read")
	m.controller = m.onDisk()
	m.mustRoll(planned, rollout.GoOn)
	expect.Contains(t, m.text("slurm.conf"), "MaxJobCount=5", "gpu:big:2")
}

func TestARenameWaitsForItsLimitsAndNamesStrandedJobs(t *testing.T) {
	m := newMemory(t, 2, "AccountingStorageType=accounting_storage/slurmdbd\nClusterName=c\n", explicitLines)
	m.pending = []control.PendingJob{pendingJob("7", 1, "gpu:a40:1", ""), pendingJob("8", 1, "gpu:l4:1", "")}
	m.limits = []control.Limit{{Where: "qos q", Key: "GrpTRES", TRES: "gres/gpu:a40", Value: "3"}}
	planned := m.plan(m.names[:2], rename)
	output, err := m.roll(t.Context(), planned, rollout.GoOn)
	expect.Error(t, err, "run the commands above")
	expect.Contains(t, output, "modify qos q set 'GrpTRES=gres/gpu:big=3'")
	m.limits = append(m.limits, control.Limit{Where: "qos q", Key: "GrpTRES", TRES: "gres/gpu:big"})
	output = m.mustRoll(planned, rollout.GoOn)
	expect.Contains(t, output, "job 7 of ann is pending and asks for a40, which becomes big")
	expect.Lacks(t, output, "job 8")
	expect.Equal(t, "the stopped slurmds", m.stopped, [][]string{{"n1"}, {"n2"}})
}

func TestAFailedCommandShowsItsLastLinesAndKeepsItsNodeOut(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	m.whileWaiting = func() {}
	planned := m.plan(m.names[:3], "run=fail")
	output, err := m.roll(t.Context(), planned, rollout.GoOn, "ACCEPT=yes")
	expect.Error(t, err, "the first node has failed")
	expect.Contains(t, output, "n1 has failed: the command has ended with the status 1\n  no such layout")
	expect.Equal(t, "the reserved nodes", m.reservedNow(), []string{"n1"})
	m.mustRoll(planned, rollout.Back)
	expect.Equal(t, "the reserved nodes after back", m.reservedNow(), nil)
	_, err = m.roll(t.Context(), planned, rollout.GoOn)
	expect.Error(t, err, "n1: failed: the command has ended")
	expect.Equal(t, "how often n1 has run the command", m.nodes["n1"].command.runs, 2)
}

func TestBackCannotUndoACommand(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	m.whileWaiting = func() {}
	planned := m.plan(m.names[:3], "run=slice")
	_, err := m.roll(t.Context(), planned, rollout.GoOn)
	expect.Error(t, err, "To accept this and go on", planned.ID+" accept")
	_, err = m.roll(t.Context(), planned, rollout.Back)
	expect.Error(t, err, "n1: failed: back cannot undo the command")
	expect.Equal(t, "the reserved nodes", m.reservedNow(), []string{"n1"})
	expect.Equal(t, "the commands on another node", m.nodes["n2"].command.runs, 0)
}

func TestSlurm2611sDrainForMovedUUIDsEnds(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.nodes["n1"].isDrained = true
	m.nodes["n1"].reason = "GPU UUID order changed"
	m.mustRoll(m.plan([]string{"n1"}, rename), rollout.GoOn)
	expect.Equal(t, "whether it is drained", m.nodes["n1"].isDrained, false)
}

func TestAStateThatIsDamagedOrTooNewChangesNothing(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	planned := m.plan(m.names[:2], rename)
	m.mustRoll(planned, rollout.GoOn, "SKIP_NODES=n2")
	name := "state/rollout-" + planned.ID + ".json"
	whole, err := os.ReadFile(m.path(name))
	expect.NoError(t, err)
	calls := m.calls
	for content, want := range map[string]string{
		string(whole[:len(whole)/2]): "is damaged",
		"{}":                         "is damaged",
		strings.Replace(string(whole), `"n2":`, `"n9":`, 1):             "is damaged",
		strings.Replace(string(whole), `"version":2`, `"version":3`, 1): "upgrade gresgen",
	} {
		m.write(name, content)
		_, err := m.roll(t.Context(), planned, rollout.GoOn)
		expect.Error(t, err, want)
	}
	expect.Equal(t, "the calls to the cluster", m.calls, calls)
}

func TestTheStepsByHandAreThoseThatTheChangeNeeds(t *testing.T) {
	m := newMemory(t, 2, withBackup, explicitLines)
	stepsFor := func(names []string, flag string) string {
		name, value, _ := strings.Cut(flag, "=")
		return rollout.ByHand(m.sync(names, plan.Request{Policy: policy.Source{Flags: []policy.Flag{{Name: name, Value: value}}}}).Impact)
	}
	features := stepsFor(m.names[:2], "feature=fast")
	expect.Contains(t, features, "pdsh -S -w 'backup' 'systemctl stop slurmctld' && systemctl restart slurmctld")
	expect.Lacks(t, features, "reservation", "slurmd")
	expect.Contains(t, stepsFor(m.names[:1], fence), "create reservation", "enable gresgen-check.service", "--reservation=")
	expect.Contains(t, stepsFor(m.names[2:], "device-names=stable"), "gresgen link", "keep jobs off the new nodes", "-w 'n[1-2]' '! systemctl is-active")
}

func (m *memory) hasNewFiles() bool { return strings.Contains(m.text("slurm.conf"), "big") }

func TestTheControllerNeverRestartsOnFilesThatChangedDuringTheWave(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.startJob(m.nodes["n2"], time.Hour, time.Hour)
	planned := m.plan(m.names[:2], rename)
	m.when(m.hasNewFiles, func() {
		for path, content := range planned.Files(true) {
			m.write(filepath.Base(path), content)
		}
	})
	m.whileWaiting = func() { m.pass(time.Hour) }
	expect.Contains(t, m.mustRoll(planned, rollout.GoOn), "wave 1: n[1-2]")
}

func TestAJobOnANodeThatAnAdminHasResumedKeepsItsSlurmd(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.when(m.hasNewFiles, func() { m.startJob(m.nodes["n1"], time.Hour, time.Hour) })
	m.whileWaiting = func() {
		expect.Equal(t, "whether a restart would requeue the job", m.hasNewFiles(), false)
		m.pass(time.Hour)
	}
	expect.Contains(t, m.mustRoll(m.plan(m.names[:1], rename), rollout.GoOn), "n1: waiting for jobs")
}

func TestReviewedAndProbedNodesCanShareAWave(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	m.nodes["n2"].target.SharesInventory = true
	planned := m.plan(m.names[:3], rename)
	expect.Contains(t, m.mustRoll(planned, rollout.GoOn), "wave 2: n[2-3]")
	expect.Equal(t, "the files", m.onDisk().Files, planned.Files(true))
}

func TestTheSameCommandInANewScriptRunsAgain(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	if first, second := m.plan(m.names[:1], "run=reboot"), m.plan(m.names[:1], "run=reboot"); first.ID == second.ID {
		t.Error("the second script would find the first one's finished state")
	}
}

func TestACommandSkipsANodeThatHasLeftSlurmConf(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.whileWaiting = func() {}
	planned := m.plan(m.names[:2], "run=slice")
	m.write("slurm.conf", strings.Replace(m.text("slurm.conf"), "n[1-2]", "n1", 1))
	m.write("gres.conf", strings.ReplaceAll(m.text("gres.conf"), "n[1-2]", "n1"))
	m.controller = m.onDisk()
	m.nodes["n1"].copies = maps.Clone(m.controller.Files)
	_, err := m.roll(t.Context(), planned, rollout.GoOn, "ACCEPT=yes")
	expect.Error(t, err, "n1: done", "n2: left out, since it is no longer in slurm.conf")
}

func TestADrainDuringTheCommandOutlastsTheReasonThatSlurmWritesOverIt(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	n := m.nodes["n1"]
	m.whileWaiting = func() {}
	m.when(func() bool { return n.command.runs > 0 }, func() {
		n.isDrained, n.reason = true, "bad fan"
		m.when(func() bool { return n.command.stage == off }, func() { n.reason = "gres/gpu count too low (3 < 4)" })
	})
	planned := m.plan(m.names[:1], "run=reboot")
	_, err := m.roll(t.Context(), planned, rollout.GoOn, "ACCEPT=yes")
	expect.Error(t, err, "n1: failed: it could not be tested")
	expect.Equal(t, "the reason", n.reason, "bad fan")
}

func TestTheFirstNodeShowsWhatItsNewTypesMeanForAccounting(t *testing.T) {
	const accounting = "AccountingStorageType=accounting_storage/slurmdbd\nClusterName=c\nAccountingStorageTRES=gres/gpu:a40,gres/gpu:l4\n" +
		"PartitionName=DEFAULT TRESBillingWeights=gres/gpu:a40=4,gres/gpu:l4=1\n"
	m := newMemory(t, 2, accounting, explicitLines)
	m.whileWaiting = func() {}
	m.pending = []control.PendingJob{pendingJob("7", 1, "gpu:a40:1", "")}
	m.limits = []control.Limit{{Owner: "QOS q", Key: "GrpTRES", TRES: "gres/gpu:a40"}}
	output, _ := m.roll(t.Context(), m.plan(m.names[:2], "run=slice all"), rollout.GoOn)
	expect.Contains(t, output, "+AccountingStorageTRES=gres/gpu:a40,gres/gpu:a40_3g.20gb,gres/gpu:l4", "has no price for a40_3g.20gb",
		"job 7 of ann is pending and asks for a40, which no node will have", "GrpTRES of QOS q limits gres/gpu:a40")
}
