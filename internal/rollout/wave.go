package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gresgen/internal/change/impact"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/check"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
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
	// stops end the roll-out, but only after the wave's other nodes are back in service.
	stops []error
}

func (w *wave) run() error {
	err := w.runSteps()
	if err != nil {
		// The nodes stay held, so this lets no job in.
		w.insist(w.stopped, w.slurmd(remote.Start))
	}
	if len(w.stops) > 0 && errors.Is(err, errNewWave) {
		err = nil
	}
	return errors.Join(append(w.stops, err)...)
}

func (w *wave) runSteps() error {
	for _, step := range steps {
		if len(w.nodes) == 0 {
			return nil
		}
		if step.isNeeded != nil && !step.isNeeded(&w.scope) {
			continue
		}
		if step.canBreakOff && w.interrupt.Err() != nil {
			return errInterrupted
		}
		if step.title != "" {
			w.say("  " + step.title)
		}
		if err := step.do(w); err != nil {
			return err
		}
	}
	return nil
}

func (w *wave) drop(nodes ...string) { w.nodes = hostlist.Without(w.nodes, nodes) }

// setAside lets a node keep its old lines. One that is half changed cannot, so it stays held and stops the roll-out.
func (w *wave) setAside(node, why string) {
	w.drop(node)
	w.leaveOut(node, leftOut{why: why})
	if w.state.Nodes[node].isUnderWay() {
		w.state.Nodes[node].Why = "held at a fault"
		w.stops = append(w.stops, fmt.Errorf("%s: %s", node, why))
	} else {
		w.say("  " + node + " is set aside, since " + why)
	}
}

// confirmEmpty is needed after the nodes are reserved, since a job may have started until then,
// and again before each harmful step, since one in another MAINT reservation still can.
func (w *wave) confirmEmpty() error {
	if err := w.look(); err != nil {
		return err
	}
	if slices.ContainsFunc(w.nodes, func(node string) bool { return w.needsEmpty(node) && !w.isEmpty(node) }) {
		return errNewWave
	}
	return nil
}

func (w *wave) holdNodes() error {
	if err := inTurn(w.loadSite, w.inspect, w.holdWave, w.confirmEmpty); err != nil {
		return err
	}
	w.say(fmt.Sprintf("wave %d: %s", w.state.Waves+1, w.nodes))
	return nil
}

func (w *wave) holdWave() error { return w.hold(w.nodes) }

// survey probes the nodes, and notes where an admin has stopped slurmd.
func (w *wave) survey() error {
	w.probeAgain(where(w.nodes, func(node string) bool { return !w.isAsleep(node) && !w.runsCommand(node) }))
	untouched := where(w.nodes, func(node string) bool {
		isThere := w.targets[node].Inv != nil && w.site.Conf.Def(node) != nil && !w.plan.Nodes[node].IsNew
		return isThere && w.needsEmpty(node) && w.state.Nodes[node].Phase == waiting
	})
	answers := w.insist(untouched, w.slurmd(remote.IsActive))
	for _, node := range untouched {
		if !answers[node].IsWhole {
			w.setAside(node, "it cannot be reached: "+answers[node].Problem())
			continue
		}
		record := w.state.Nodes[node]
		isInactive := strings.TrimSpace(answers[node].Output) == "inactive"
		// gresgen-check.service keeps slurmd from starting where the files are wrong, and the change may fix those.
		record.StaysStopped = isInactive && (record.AdminsReason != nil || len(check.Errors(w.site, w.targets[node])) == 0)
	}
	return nil
}

func (w *wave) probeAgain(nodes []string) {
	targets, problems := w.probe(nodes)
	if w.targets == nil {
		w.targets = map[string]slurm.Target{}
	}
	for _, target := range targets {
		w.targets[target.Name] = target
	}
	for _, node := range nodes {
		if problem := problems[node]; problem != nil {
			w.setAside(node, problem.Error())
		} else if w.plan.Runs() && w.site.Conf.Def(node) == nil {
			w.setAside(node, "it is no longer in slurm.conf")
		}
	}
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
	isSurprise := false
	for _, node := range w.nodes {
		record := w.state.Nodes[node]
		restart, changes := found.Restarts[node]
		restart.Controller = restart.Controller || w.controllerDiffers(found.After, node)
		isSurprise = isSurprise || restart.Controller && !w.needsController(node) && record.Phase == waiting
		record.NeedsController = restart.Controller || w.needsController(node)
		if changes || record.Phase != tested || record.NeedsController {
			restarts[node] = impact.Restart{Slurmd: w.needsEmpty(node), Controller: record.NeedsController}
		}
	}
	// The next choice keeps the restarts of the controller apart.
	if isSurprise {
		return errNewWave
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
	for _, node := range w.nodes {
		record := w.state.Nodes[node]
		*record = nodeRecord{Phase: done, Lines: impact.Digest(w.after, node), ChangedAt: w.cluster.Now(), Command: record.Command}
		delete(w.mustJoin, node)
	}
	w.state.Waves++
	if err := inTurn(w.save, w.look); err != nil {
		return err
	}
	return w.hold(nil)
}
