package rollout_test

import (
	"path/filepath"
	"testing"
	"time"

	"gresgen/internal/rollout"
	"gresgen/internal/testkit/expect"
)

// What a roll-out does about hosts that are silent, for a moment or for good.

func TestANodeThatIsSilentForAMomentKeepsItsTurn(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	n := m.nodes["n2"]
	m.startJob(n, 10*time.Minute, 10*time.Minute)
	var emptiedAt time.Time
	m.beforeCall = func() error {
		if n.hasJob() {
			emptiedAt = m.now
		}
		n.isCutOff = !n.hasJob() && m.now.Sub(emptiedAt) < 30*time.Second
		return nil
	}
	waits := 0
	m.whileWaiting = func() {
		if n.isCutOff {
			waits++
			expect.Equal(t, "whether it is reserved", m.isReserved("n2", m.now.Add(time.Hour)), true)
		}
		m.pass(time.Second)
	}
	expect.Contains(t, m.mustRoll(m.plan(m.names[:2], "run=nothing"), rollout.GoOn, acceptUnseen...), "wave 2: n2")
	expect.Equal(t, "whether it was waited for", waits > 0, true)
}

func TestARunAtBootWaitsForNodesThatBootLater(t *testing.T) {
	m := newMemory(t, 2, "", explicitLines)
	n := m.nodes["n2"]
	m.startJob(n, time.Hour, time.Hour)
	planned := m.plan(m.names[:2], rename)
	m.killWhileWaiting(planned)
	m.pass(2 * time.Hour)
	bootedAt := m.now
	m.beforeCall = func() error {
		n.isCutOff = m.now.Sub(bootedAt) < 20*time.Minute
		return nil
	}
	m.letTimePass(time.Minute)
	expect.Contains(t, m.mustRoll(planned, rollout.GoOn, atBoot), "wave 2: n2")
}

func TestADeadNodeWhoseNewGresIsInTheFilesHoldsNoOtherUp(t *testing.T) {
	m := newMemory(t, 3, "", explicitLines)
	m.letTimePass(time.Hour)
	planned := m.plan(m.names[:3], rename)
	for path, content := range planned.New {
		m.write(filepath.Base(path), string(content))
	}
	dead := m.nodes["n3"]
	dead.isCutOff = true
	dead.isDown = true
	dead.reason = "Not responding"
	dead.daemon = nil
	m.mustStop(planned, rollout.GoOn, nil, "n[1-2]: done", "n3: left out, since it cannot be reached")
}

func TestAFailedNodeThatIsDeadKeepsItsCauseAndDoesNotBlockTheWayBack(t *testing.T) {
	m := newMemory(t, 4, "", explicitLines)
	m.letTimePass(time.Hour)
	m.nodes["n3"].failsTests = true
	planned := m.plan(m.names[:4], rename)
	m.mustStop(planned, rollout.GoOn, nil, "n3: failed")
	m.nodes["n3"].isCutOff = true
	m.mustStop(planned, rollout.Back, nil, "n[1-2,4]: done", "n3: failed: the test jobs have shown a fault")
	expect.Contains(t, m.text("gres.conf"), "NodeName=n3 Name=gpu Type=big")
}

func TestAHostThatNeverEndsItsBootFailsWithThatCause(t *testing.T) {
	m := newMemory(t, 1, "", explicitLines)
	m.letTimePass(time.Minute)
	m.nodes["n1"].isStillBooting = true
	start := m.now
	m.mustStop(m.plan(m.names[:1], "run=nothing"), rollout.GoOn, nil, "the host is still booting")
	expect.Equal(t, "whether it has failed long before RUN_SECONDS", m.now.Sub(start) < 15*time.Minute, true)
}

func TestStopSaysIfItCannotGiveTheNodesBackAndCanBeRepeated(t *testing.T) {
	m, planned := withKilledRollOut(t)
	controller := m.controller
	m.controller = nil
	_, err := m.roll(t.Context(), planned, rollout.Halt)
	expect.Error(t, err, "the reservations stay as they are")
	m.controller = controller
	_, err = m.roll(t.Context(), planned, rollout.Halt)
	expect.NoError(t, err)
	expect.Equal(t, "the reservations", len(m.reservations), 0)
}
