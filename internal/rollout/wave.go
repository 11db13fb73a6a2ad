package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"gresgen/internal/change/impact"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/check"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
	"gresgen/internal/verify"
)

// wave is some nodes while they are changed together. It has the site's lock.
type wave struct {
	*engine
	scope
	// targets has the inventory of each node that is awake.
	targets map[string]slurm.Target
	// copies has the hosts that need new files, by what they have.
	copies hostlist.Groups[copyStates]
	// stopped are the nodes whose slurmd has yet to be started again.
	stopped hostlist.Group
	// startedAt says when each node's slurmd had last started before the wave.
	startedAt map[string]time.Time
	// awaitedHook is what the state had before the wave.
	awaitedHook []string
	// tests has the nodes that have run test jobs, and those that could not.
	tests verify.Result
	// afterwards stops the roll-out, but only when the wave's nodes are back in service.
	afterwards error
	// isGivenUp ends the wave after the current step, with the files as they were.
	isGivenUp bool
}

// waveEnd is how a wave has ended. Single nodes may have failed in one that is done.
type waveEnd int

const (
	waveDone waveEnd = iota
	chooseAgain
	waveFailed
)

func (w *wave) run() (waveEnd, error) {
	err := w.runSteps()
	err = errors.Join(err, w.afterwards)
	if err == nil && !w.isGivenUp {
		return waveDone, nil
	}
	// The nodes stay drained, so this lets no job in.
	if err := errors.Join(err, w.do("start slurmd again", w.stopped, w.slurmd(remote.Start))); err != nil {
		return waveFailed, err
	}
	return chooseAgain, nil
}

func (w *wave) runSteps() error {
	for _, step := range steps {
		if w.isGivenUp || len(w.nodes) == 0 {
			return nil
		}
		if step.isNeeded != nil && !step.isNeeded(&w.scope) {
			continue
		}
		if step.canBreakOff && w.interrupt.Err() != nil {
			return errInterrupted
		}
		if step.title != "" {
			w.note("  " + step.title)
		}
		if err := step.do(w); err != nil {
			return err
		}
	}
	return nil
}

func (w *wave) drop(nodes ...string) {
	w.nodes = hostlist.Without(w.nodes, nodes)
	w.emptied = hostlist.Without(w.emptied, nodes)
	w.added = hostlist.Without(w.added, nodes)
}

// setAside takes one node out of the wave, which goes on with the others.
func (w *wave) setAside(node, why string) {
	w.drop(node)
	// Whatever the controller has learned from the node by now may be wrong.
	if record := w.state.Nodes[node]; record.Phase == changing {
		record.NeedsController = true
	}
	w.engine.setAside(node, why)
}

// doOnEach sets the nodes aside on which a task fails. What names it, as in "stop slurmd".
func (w *wave) doOnEach(what string, nodes hostlist.Group, task remote.Task) {
	answers := w.insist(nodes, task)
	for _, node := range where(nodes, func(node string) bool { return !answers[node].Succeeded() }) {
		w.setAside(node, "cannot "+what+": "+answers[node].Problem())
	}
}

// confirmSafe comes before each harmful step, since an admin can return a node to service at any time.
func (w *wave) confirmSafe() error {
	err := w.look()
	if slices.ContainsFunc(w.nodes, func(node string) bool { return !w.isSafeToChange(node) }) {
		w.isGivenUp = true
	}
	return err
}

func (w *wave) probeNodes() error {
	w.note(fmt.Sprintf("wave %d begins on %s", w.state.Waves+1, w.nodes))
	awake := where(w.nodes, func(node string) bool { return !w.isAsleep(node) })
	w.targets = map[string]slurm.Target{}
	for _, target := range w.survey(awake) {
		w.targets[target.Name] = target
	}
	w.drop(where(awake, func(node string) bool { return w.targets[node].Inv == nil })...)
	return nil
}

func (w *wave) targetsOf(nodes []string) []slurm.Target {
	targets := make([]slurm.Target, len(nodes))
	for i, node := range nodes {
		targets[i] = w.targets[node]
		targets[i].Name = node
	}
	return targets
}

// workOutLines sets the scope from the files as they are now.
func (w *wave) workOutLines() error {
	if err := cmp.Or(check.Unreadable(w.site), check.BadReminders(w.site)); err != nil {
		return err
	}
	// A node that is set aside may have had a part in the others' lines.
	for len(w.nodes) > 0 {
		count := len(w.nodes)
		result, err := w.change()
		if err != nil {
			return err
		}
		if len(w.nodes) == count {
			return w.adopt(result)
		}
	}
	return nil
}

func (w *wave) adopt(result *sitesync.Result) error {
	found := result.Impact
	restarts := map[string]impact.Restart{}
	for _, node := range w.nodes {
		record := w.state.Nodes[node]
		restart, changes := found.Restarts[node]
		restart.Controller = restart.Controller || w.controllerDiffers(found.After, node)
		// The next choice keeps the restarts of the controller apart.
		if restart.Controller && !w.needsController(node) && record.Phase == ready {
			w.isGivenUp = true
		}
		record.NeedsController = restart.Controller || w.needsController(node)
		if changes || record.Phase != tested || record.NeedsController {
			restarts[node] = impact.Restart{Slurmd: w.needsEmpty(node), Controller: record.NeedsController}
		}
	}
	isNew := func(node string) bool { return w.plan.Nodes[node].IsNew }
	w.scope = scopeOf(found, w.nodes, restarts, isNew)
	w.emptied = where(w.emptied, func(node string) bool { return !w.isAsleep(node) })
	if !w.state.GoesBack {
		maps.Copy(w.state.Renames, plan.RenamesIn(found))
		w.hasRenames = len(w.state.Renames) > 0
	}
	return w.useReviewedText()
}

// giveBack ends the wave. The nodes count as done before they lose their reservation, so a kill frees none too early.
func (w *wave) giveBack() error {
	w.move(done, w.nodes...)
	for _, node := range w.nodes {
		record := w.state.Nodes[node]
		lines := impact.Digest(w.after, node)
		*record = nodeRecord{Phase: done, Lines: lines, ChangedAt: record.Since, Kind: record.Kind, Command: record.Command}
		delete(w.mustJoin, node)
	}
	w.state.Waves++
	w.say(fmt.Sprintf("wave %d: %s (%s)", w.state.Waves, w.nodes, w.tests.Summary()))
	return inTurn(w.save, w.look, w.keepJobsOff)
}
