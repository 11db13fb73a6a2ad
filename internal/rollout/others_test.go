package rollout_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"gresgen/internal/rollout"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/testkit/expect"
)

// A roll-out beside other people's reservations, settings and jobs, power saving, and CUDA.

func (m *memory) reserveForOthers(name string, from, to time.Duration, nodes ...string) {
	r := control.Reservation{Name: name, Nodes: nodes, Start: m.now.Add(from), End: m.now.Add(to), IsMaintenance: name != "course"}
	m.reservations = append(m.reservations, r)
}

func TestANodeInAnotherReservationGetsNoLaterOneUnlessItsFenceIsUrgent(t *testing.T) {
	for change, isReserved := range map[string]bool{rename: false, fence: true} {
		m := newMemory(t, 2, "", explicitLines)
		m.reserveForOthers("course", 0, 9*time.Hour, "n1")
		m.startJob(m.nodes["n1"], time.Hour, time.Hour)
		m.whileWaiting = func() {
			expect.Equal(t, "whether it is reserved", m.isReserved("n1", m.now.AddDate(1, 0, 0)), isReserved)
			expect.Equal(t, "whether the status names the course", strings.Contains(m.status().Text(), "reservation course"), !isReserved)
			m.pass(time.Hour)
		}
		m.mustRoll(m.plan(m.names[:2], change), rollout.GoOn)
	}
}

func TestACommandRunsOnlyWhereNoOtherReservationIsNear(t *testing.T) {
	m := newMemory(t, 4, "", explicitLines)
	start := m.now
	m.reserveForOthers("window", 0, 9*time.Hour, m.names[:4]...)
	m.reserveForOthers("vendor", 0, 5*time.Hour, "n1")
	m.reserveForOthers("course", 50*time.Minute, 7*time.Hour, "n2")
	m.reserveForOthers("course", 3*time.Hour, 9*time.Hour, "n3")
	began := map[string]time.Duration{}
	m.whileWaiting = func() {
		for name, n := range m.nodes {
			if _, isKnown := began[name]; !isKnown && n.command.runs > 0 {
				began[name] = m.now.Sub(start).Truncate(time.Hour)
			}
		}
		m.pass(5 * time.Minute)
	}
	output := m.mustRoll(m.plan(m.names[:4], "run=nothing"), rollout.GoOn, acceptUnseen...)
	expect.Contains(t, output, "n1: waiting for the end of the reservation vendor")
	expect.Equal(t, "when the commands began", began, map[string]time.Duration{"n1": 5 * time.Hour, "n2": 7 * time.Hour, "n3": 0, "n4": 0})
}

func TestAFailedNodeInAnotherReservationIsOnlyDrained(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.reserveForOthers("course", 0, time.Hour, "n1")
	m.failsTests = true
	m.mustStop(m.plan(m.names[:1], rename), rollout.GoOn, nil)
	expect.Equal(t, "the reserved nodes", m.reservedNow(), nil)
	expect.Equal(t, "the drains", len(m.reasons()), 1)
}

func TestAJobOfAnotherMaintenanceThatGetsInBeforeTheTestOnlyPutsItOff(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	n := m.nodes["n1"]
	m.when(func() bool { return m.restarts == 1 && !n.isDrained }, func() { m.startJob(n, time.Hour, time.Hour) })
	m.whileWaiting = func() {
		expect.Equal(t, "whether it is drained again", n.isDrained, true)
		m.pass(time.Hour)
	}
	expect.Contains(t, m.mustRoll(m.plan(m.names[:1], rename), rollout.GoOn), "n1: waiting for jobs", "1 node tested")
	expect.Equal(t, "the restarts", m.restarts, 1)
}

func TestANodeThatIsTestedOnlyInPartFails(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.nodes["n1"].isPartlyTestable = true
	m.mustStop(m.plan(m.names[:1], rename), rollout.GoOn, nil, "n1: failed: it could not be tested whole")
}

func TestANodeThatSlurmIsToRebootIsTakenAfterwards(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.nodes["n1"].isToReboot = true
	m.whileWaiting = func() { m.nodes["n1"].isToReboot = false }
	expect.Contains(t, m.mustRoll(m.plan(m.names[:1], rename), rollout.GoOn), "n1: waiting for Slurm to reboot it")
}

func TestPowerSavingGetsNoNodeThatIsTaken(t *testing.T) {
	const saving = "SuspendProgram=/bin/off\nSuspendTime=600\n"
	m := newMemory(t, 2, saving, explicitLines)
	m.letTimePass(time.Minute)
	m.nodes["n1"].lastBusy = m.now.Add(-9 * time.Minute)
	m.nodes["n2"].lastBusy = m.now
	command := m.plan(m.names[:2], "run=nothing")
	m.mustStop(command, rollout.GoOn, acceptUnseen, "could switch n[1-2] off", "SuspendExcStates=DRAIN", "Nothing has been changed")
	planned := m.plan(m.names[:2], rename)
	m.mustStop(planned, rollout.GoOn, nil, "n1: left out, since power saving", "n2: done")

	m.write("slurm.conf", m.text("slurm.conf")+"SuspendExcStates=drain\n")
	m.mustStop(command, rollout.GoOn, acceptUnseen, "scontrol reconfigure")
	m.controller = m.onDisk()
	for _, n := range m.nodes {
		n.copies = maps.Clone(m.controller.Files)
	}
	m.mustRoll(planned, rollout.GoOn)
	m.mustRoll(command, rollout.GoOn, acceptUnseen...)
}

func TestSettingsArePutBackEvenAfterAKillAndOneThatCannotBeStopsTheRollOut(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.partitionKeys = control.Fields{"GraceTime": "60"}
	planned := m.plan(m.names[:2], rename)
	m.killWhen(func() bool { return m.restarts == 1 }, planned, rollout.GoOn)
	m.mustRoll(planned, rollout.GoOn)
	expect.Equal(t, "the settings", m.partitionKeys, control.Fields{"GraceTime": "60"})

	m.partitionKeys["Unknown"] = "it's"
	m.mustStop(planned, rollout.Back, nil, `scontrol -- 'update' 'PartitionName=all' 'Unknown=it'\''s'`, "could not put them back", "n1: done")
	m.mustRoll(planned, rollout.Back)
}

func TestCUDAMustStartAfterTheCommandOnlyWhereItDidBefore(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	m.letTimePass(0)
	m.nodes["n1"].cudaDelay = time.Minute
	m.nodes["n2"].cudaDelay = time.Hour
	m.nodes["n3"].cudaDelay = time.Hour
	m.nodes["n3"].cudaStarts = m.now.Add(time.Hour)
	planned := m.plan(m.names[:3], "run=nothing")
	m.mustStop(planned, rollout.GoOn, acceptUnseen, "n[1,3]: done", "n2: failed: CUDA no longer starts: cuInit gives the error 802")
	m.pass(time.Hour)
	m.mustRoll(planned, rollout.GoOn)
}

func pendingJob(id string, nodes int, onEachNode, inAll string) control.PendingJob {
	job := control.PendingJob{ID: id, User: "ann", Partitions: []string{"all"}, Nodes: nodes}
	job.OnEachNode, _ = slurm.ParseGres(onEachNode)
	job.InAll, _ = slurm.ParseGres(inAll)
	return job
}

func TestJobsThatWillNotFitAreNamedBeforeAcceptWithTheCounts(t *testing.T) {
	m := newMemory(t, 4, "", explicitLines)
	m.letTimePass(0)
	m.pending = []control.PendingJob{
		pendingJob("1", 3, "gpu:a40:2", ""), pendingJob("2", 1, "", "gpu:a40:7"),
		pendingJob("fits", 2, "gpu:a40:2", ""), pendingJob("fits", 1, "", "gpu:a40:6"), pendingJob("fits", 4, "gpu:4", ""),
		pendingJob("never", 5, "gpu:a40:1", ""),
	}
	output, _ := m.roll(t.Context(), m.plan(m.names[:2], "run=slice"), rollout.GoOn)
	for _, printed := range []string{output, m.status().Text()} {
		expect.Contains(t, printed, "the whole roll-out takes a40 from 8 to 6, a40_3g.20gb from 0 to 4",
			"job 1 of ann is pending and asks for more a40 than the 6 that will be left on 4 nodes", "job 2 of ann")
		expect.Lacks(t, printed, "job fits", "job never")
	}
}

func TestAWarningOfTheTestsIsPrintedOnce(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	m.warning = "a MIG job gets no UUIDs"
	output := m.mustRoll(m.plan(m.names[:2], rename), rollout.GoOn)
	expect.Equal(t, "how often it is printed", strings.Count(output, m.warning), 1)
	expect.Lacks(t, output, "stop slurmd")
}
