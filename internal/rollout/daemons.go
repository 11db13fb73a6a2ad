package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"gresgen/internal/change/impact"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/text/hostlist"
)

// The restarts of a wave.

func (e *engine) slurmd(action remote.Action) remote.Service {
	return remote.Service{Action: action, Unit: e.settings.slurmdUnit}
}

// running returns the nodes whose slurmd is to run after the wave.
func (w *wave) running() hostlist.Group {
	return where(w.started(), func(node string) bool { return !w.state.Nodes[node].StaysStopped })
}

func (w *wave) stopSlurmd() error {
	if err := w.confirmSafe(); err != nil || w.isGivenUp {
		return errors.Join(err, w.putFilesBack())
	}
	w.startedAt = map[string]time.Time{}
	for _, node := range w.emptied {
		w.startedAt[node] = w.view.Nodes[node].StartedAt
	}
	w.doOnEach("stop slurmd", w.emptied, w.slurmd(remote.Stop))
	w.stopped = w.running()
	return nil
}

// restartController stops the backups first, since one would take over and pass its old types on.
func (w *wave) restartController() error {
	// On a large site, the files have taken minutes to arrive.
	if err := w.checkRestart(); err != nil || w.isGivenUp {
		return errors.Join(err, w.putFilesBack())
	}
	// The controller reads the disk, where another program may have written meanwhile.
	if err := w.loadSite(); err != nil {
		return err
	}
	if sumOf(w.site.Files) != sumOf(w.after.Files) {
		w.isGivenUp = true
		return nil
	}
	backups := w.config.RunningBackups
	w.state.StoppedBackups = hostlist.Sorted(slices.Concat(w.state.StoppedBackups, backups))
	w.state.IsRestarting = true
	w.noteRunTimeSettings()
	if err := w.save(); err != nil {
		return err
	}
	if err := w.do("stop slurmctld", backups, remote.Service{Action: remote.Stop, Unit: w.settings.slurmctldUnit}); err != nil {
		w.state.RunTimeSettings = nil
		return errors.Join(err, w.putFilesBack())
	}
	if err := w.cluster.StartController(w.ctx, remote.Restart); err != nil {
		return errors.Join(fmt.Errorf("slurmctld has not come back with the new files: %w", err), w.reviveController())
	}
	w.state.IsRestarting = false
	w.state.Restarts++
	w.state.LastRestart = w.cluster.Now()
	w.state.ReadSettings = settingsOf(w.after)
	err := w.putSettingsBack()
	if errors.Is(err, errSettingsLost) {
		w.afterwards = err
		err = nil
	}
	return errors.Join(err, w.startBackups())
}

// reviveController gives the controller the files with which it has run before.
func (w *wave) reviveController() error {
	if err := w.putFilesBack(); err != nil {
		return err
	}
	if err := w.cluster.StartController(w.ctx, remote.Restart); err != nil {
		return controllerIsDown(err)
	}
	w.state.IsRestarting = false
	w.say("the controller runs with the earlier files again")
	return w.putSettingsBack()
}

func controllerIsDown(cause error) error {
	return fmt.Errorf("slurmctld is down, and does not start; see its log at once: %w", cause)
}

func (e *engine) startBackups() error {
	start := remote.Service{Action: remote.Start, Unit: e.settings.slurmctldUnit}
	if err := e.do("start slurmctld", e.state.StoppedBackups, start); err != nil {
		return err
	}
	e.state.StoppedBackups = nil
	return nil
}

func (w *wave) startSlurmd() error {
	// The controller shows in whole seconds when a slurmd has started, and that is how the new one is known.
	hasJustStarted := func(node string) bool { return w.cluster.Now().Sub(w.startedAt[node]) < time.Second }
	if slices.ContainsFunc(w.running(), hasJustStarted) {
		w.cluster.Sleep(w.ctx, time.Second)
	}
	w.stopped = nil
	w.doOnEach("start slurmd", w.running(), w.slurmd(remote.Start))
	return nil
}

// restartOtherSlurmds leaves out each that might not come back, or would come back with other lines under its jobs.
func (w *wave) restartOtherSlurmds() error {
	isStale := hostlist.Set(w.state.StaleHosts)
	isTaken := w.takenByAnyRollOut()
	others := where(w.otherNodes(), func(node string) bool { return !w.isAsleep(node) })
	safe := where(others, func(node string) bool {
		return !isStale[node] && !isTaken[node] && !w.settings.isSkipped[node] && !w.hasUnreadLines(node)
	})
	withGPUs := where(safe, w.after.ExpectsNVIDIA)
	checks := w.insist(withGPUs, remote.CheckStart{Unit: w.settings.slurmdUnit, HasGPUs: true})
	maps.Copy(checks, w.insist(hostlist.Without(safe, withGPUs), remote.CheckStart{Unit: w.settings.slurmdUnit}))
	var doubtful hostlist.Groups[string]
	for _, node := range where(safe, func(node string) bool { return checks[node].IsWhole && !checks[node].Succeeded() }) {
		doubtful.Add(checks[node].Problem(), node)
	}
	for problem, nodes := range doubtful.All() {
		w.say("slurmd would not come back on " + nodes.String() + ": " + problem)
	}
	safe = where(safe, func(node string) bool { return checks[node].Succeeded() })
	answers := w.insist(safe, w.slurmd(remote.Restart))
	reached := where(safe, func(node string) bool { return answers[node].IsWhole })
	if left := hostlist.Without(others, reached); len(left) > 0 {
		w.say("slurmd is not restarted on " + left.String() + "; until it is, no job step can span those and the new nodes")
	}
	failing := where(reached, func(node string) bool { return !answers[node].Succeeded() })
	if err := w.do("start slurmd again", failing, w.slurmd(remote.Start)); err != nil {
		w.afterwards = errors.Join(w.afterwards, fmt.Errorf("%w; start it at once, since its jobs end after SlurmdTimeout", err))
		w.say(err.Error())
	}
	return nil
}

// hasUnreadLines reports whether a node waits for its wave, although its new lines are in the files already.
func (w *wave) hasUnreadLines(node string) bool {
	if record := w.state.Nodes[node]; record == nil || record.Phase == done {
		return false
	}
	origin, err := w.origin()
	return err != nil || !impact.SameLines(origin, w.after, node)
}

func (w *wave) waitForNodes() error {
	late, err := w.waitFor(w.running(), func(node string) bool {
		startedAt := w.view.Nodes[node].StartedAt
		return startedAt.IsZero() || startedAt.Equal(w.startedAt[node])
	})
	if err != nil {
		return err
	}
	for _, node := range late {
		w.setAside(node, "slurmd has not come back; see its log")
	}
	return nil
}

func (w *wave) forgetTypes() error {
	nodes := where(w.withSavedTypes(), func(node string) bool { return !w.state.Nodes[node].StaysStopped })
	w.doOnEach("start slurmd again", nodes, remote.ForgetTypes{Site: w.after, Unit: w.settings.slurmdUnit})
	// A node that stays invalid is for verify to explain.
	_, err := w.waitFor(nodes, func(node string) bool { return w.view.Nodes[node].Is("INVALID_REG") })
	return err
}

// enableCheck stops nothing, since the node is right as it is.
func (w *wave) enableCheck() error {
	if err := w.do("enable gresgen-check.service", w.withReturningGPUs(), remote.EnableCheck{}); err != nil {
		w.say(err.Error() + "; enable it yourself, or use --device-names stable")
	}
	return nil
}
