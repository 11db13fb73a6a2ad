package rollout_test

import (
	"context"
	"errors"
	"time"

	"gresgen/internal/rollout"
	"gresgen/internal/slurm"
)

// controllerHost is the host of the cluster in memory on which gresgen runs.
type controllerHost struct {
	hostname string
	// hasLock says that a roll-out of the test has the site's lock. Another has it until lockedUntil.
	hasLock     bool
	lockedUntil time.Time
	bootScripts map[string]string
	isGoingDown bool
	// hooks are the runs of AFTER_WAVE, and committed is what the last one has seen.
	hooks     []rollout.Hook
	committed *slurm.Site
	failsHook bool
	// interrupt is that of the run that has last slept.
	interrupt context.Context
}

func (m *memory) Hostname() (string, error) { return m.hostname, nil }
func (m *memory) IsShuttingDown() bool      { return m.isGoingDown }
func (m *memory) Now() time.Time            { return m.now }

func (m *memory) Sleep(ctx context.Context, length time.Duration) {
	m.now = m.now.Add(length)
	if length >= 2*time.Second && ctx.Err() == nil {
		m.interrupt = ctx
		m.whileWaiting()
	}
}

func (m *memory) TryLock() (unlock func(), err error) {
	if m.hasLock || m.lockedUntil.After(m.now) {
		return nil, nil
	}
	m.hasLock = true
	return func() { m.hasLock = false }, nil
}

func (m *memory) mustHaveLock(what string) {
	if !m.hasLock {
		m.t.Errorf("%s without the site's lock", what)
	}
}

func (m *memory) RunAtBoot(id, script string) error {
	m.bootScripts[id] = script
	if script == "" {
		delete(m.bootScripts, id)
	}
	return nil
}

func (m *memory) RunHook(_ context.Context, hook rollout.Hook) (string, error) {
	m.mustHaveLock("AFTER_WAVE runs")
	if m.failsHook {
		return "fatal: not a git repository\n", errors.New("exit status 128")
	}
	return "", m.call(func() error {
		m.hooks = append(m.hooks, hook)
		m.committed = m.onDisk()
		return nil
	})
}
