package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// gresgen ends only the drains that it or Slurm has set. An admin's drains and DOWN states outlast a roll-out.

// ourReasons matches the whole of each reason with which Slurm or gresgen's health check takes a node out
// of service for what a roll-out repairs. grep -E reads it too.
const ourReasons = `gres/[^ ]+ (count [a-z ]+ \([0-9]+ (<|!=) [0-9]+\)|type \([^ ]+\) reported but not configured|` +
	`type changed and jobs are using them|GRES (core specification|autodetected core affinity) .*)|` +
	`Invalid GRES (index|Links value) \(.*|Not responding|(NHC: )?gresgen: .*`

var ourReason = text.LazyRegexp("^(" + ourReasons + ")$")

const (
	rebootReason = "Node unexpectedly rebooted"
	// orderReason starts that of Slurm 26.11 for a node whose UUIDs have other numbers than it has saved.
	orderReason = "GPU UUID order"
)

// ReasonPrefix starts the reason of each drain that a roll-out sets.
const ReasonPrefix = "gresgen roll-out "

// reasonPrefix starts the reason of this roll-out's own drains. No other roll-out ends those.
func (e *engine) reasonPrefix() string { return ReasonPrefix + e.plan.ID + ": " }

// hasOwnReason allows for Slurm, which adds " : Not responding" to the reason of a node that is silent for long.
func (e *engine) hasOwnReason(node control.Node) bool {
	return strings.HasPrefix(node.Reason, e.reasonPrefix())
}

// reasonFor returns what `sinfo -R` is to show for a node that is taken.
func (e *engine) reasonFor(record *nodeRecord) string {
	if record.Phase != failed {
		return e.reasonPrefix() + "changing"
	}
	cause, _, _ := strings.Cut(record.Wait.Detail, "\n")
	return fmt.Sprintf("%sfailed: %.300s", e.reasonPrefix(), text.Line(cause))
}

// isOursToEnd is for a node that is out of service.
func (e *engine) isOursToEnd(node control.Node) bool {
	record := e.state.Nodes[node.Name]
	hasRunCommand := record != nil && record.Command != nil
	isReboot := node.Reason == rebootReason && hasRunCommand
	return e.hasOwnReason(node) || isReboot || strings.HasPrefix(node.Reason, orderReason) || ourReason().MatchString(node.Reason)
}

// noteAdminsReasons is needed because Slurm writes over an admin's reason when a node registers with wrong GRES.
func (e *engine) noteAdminsReasons() {
	for name, record := range e.state.Nodes {
		live, isKnown := e.view.Nodes[name]
		switch {
		case record.Phase == done || !isKnown:
		case !live.IsOutOfService():
			record.AdminsReason = nil
			record.IsExcused = false
		case !e.isOursToEnd(live):
			record.AdminsReason = &live.Reason
			// What goes out of service in its wave may be the change's fault.
			record.IsExcused = record.IsExcused || record.Phase == waiting
		}
	}
}

// keepDown adds a drain to those of some nodes that an admin has set DOWN, if an answer of slurmd would return them to
// service. To set them DOWN again afterwards would not last, since such a controller ends that state at each answer.
func (e *engine) keepDown(nodes []string) error {
	var byReason hostlist.Groups[string]
	for _, name := range nodes {
		if live := e.view.Nodes[name]; e.config.ReturnsDownNodes && live.Is("DOWN") && !live.Is("DRAIN") && !e.isOursToEnd(live) {
			byReason.Add(cmp.Or(live.Reason, "down"), name)
		}
	}
	for reason, nodes := range byReason.All() {
		if err := e.setState(nodes, control.Drain, reason); err != nil {
			return err
		}
		e.say("drained until you resume them, since ReturnToService=2 would end their DOWN state: " + nodes.String())
	}
	return nil
}

// keepOthersDown is needed because every slurmd that runs answers a controller that has restarted.
func (w *wave) keepOthersDown() error {
	if err := w.look(); err != nil {
		return err
	}
	return w.keepDown(where(slices.Sorted(maps.Keys(w.view.Nodes)), func(name string) bool {
		return !w.view.Nodes[name].Is("NOT_RESPONDING") && !w.view.Nodes[name].IsAsleep()
	}))
}

// drain makes the drains fit the nodes' phases. A reservation alone is no lock: a job in another
// MAINT reservation gets past it, and an admin can delete it.
func (e *engine) drain() error {
	nodes := where(e.names, func(node string) bool { return e.needsEmpty(node) && e.view.Nodes[node].Name != "" })
	var changes hostlist.Groups[stateChange]
	for _, node := range nodes {
		if change := e.drainFor(e.view.Nodes[node], e.state.Nodes[node]); change.state != "" {
			changes.Add(change, node)
		}
	}
	isTaken := func(node string) bool { return e.state.Nodes[node].Phase.isTaken() }
	return errors.Join(e.keepDown(where(nodes, isTaken)), e.changeStates(&changes))
}

// drainFor returns the zero value for a node that is as it should be.
func (e *engine) drainFor(live control.Node, record *nodeRecord) stateChange {
	ownDrain := stateChange{control.Drain, e.reasonFor(record)}
	switch {
	case !record.Phase.isTaken():
		if e.hasOwnReason(live) && live.IsOutOfService() && !live.Is("INVALID_REG") {
			return e.endOfDrain(live)
		}
	case record.AdminsReason != nil:
		if e.isOursToEnd(live) {
			return stateChange{control.Drain, cmp.Or(*record.AdminsReason, "drained")}
		}
	// Such a node is taken only for lines that it gets when it wakes up.
	case live.IsAsleep() && record.Phase != failed && record.Command == nil:
	case !live.Is("DRAIN"):
		return ownDrain
	// A node that is given back as it was keeps Slurm's drain. The last reason says how to end its own.
	case !record.IsAltered, strings.HasPrefix(live.Reason, orderReason) && record.Phase != failed:
	case !strings.HasPrefix(live.Reason, strings.TrimSpace(ownDrain.reason)):
		return ownDrain
	}
	return stateChange{}
}

// endOfDrain is for a node whose drain is ours to end.
func (e *engine) endOfDrain(live control.Node) stateChange {
	switch {
	// RESUME would also cancel a reboot that an admin has asked for.
	case e.hasOwnReason(live) && !live.Is("DOWN"):
		return stateChange{state: control.Undrain}
	// Only a plain RESUME drops the saved order. It would also resume a GPU that an admin has drained.
	case strings.HasPrefix(live.Reason, orderReason) && !live.Is("DEGRADED"):
		return stateChange{state: control.Resume}
	}
	return stateChange{state: resumeFor(e.version)}
}

func (e *engine) changeStates(changes *hostlist.Groups[stateChange]) error {
	for change, nodes := range changes.All() {
		// A call that has failed may have had its effect, and Slurm refuses to resume a node that is in service.
		isUndone := func(node string) bool { return change.reason != "" || e.view.Nodes[node].IsOutOfService() }
		if err := e.setState(nodes, change.state, change.reason); err != nil && (e.look() != nil || slices.ContainsFunc(nodes, isUndone)) {
			return err
		}
	}
	if changes.Len() == 0 {
		return nil
	}
	return e.look()
}

func (e *engine) setState(nodes []string, state control.NodeState, reason string) error {
	if len(nodes) == 0 {
		return nil
	}
	err := e.retry(func() error { return e.cluster.SetState(e.ctx, nodes, state, reason) })
	e.noteUnsaved()
	return errlist.Prefix(fmt.Sprintf("cannot set %s to %s", hostlist.Group(nodes), state), err)
}

// resumeFor returns the state that ends a node's drain. From 26.11 a plain RESUME also resumes single GPUs.
func resumeFor(version slurm.Version) control.NodeState {
	if version.Has(slurm.DrainsSingleGPUs) {
		return control.ResumeNode
	}
	return control.Resume
}

// stateChange is one call of `scontrol update`.
type stateChange struct {
	state  control.NodeState
	reason string
}

// returnToService leaves the nodes reserved for their tests.
func (w *wave) returnToService() error {
	if err := w.keepJobsOff(); err != nil {
		return err
	}
	var changes hostlist.Groups[stateChange]
	for _, node := range w.running() {
		// An invalid node cannot be resumed, and verify says why it is so.
		if live := w.view.Nodes[node]; live.IsOutOfService() && w.isOursToEnd(live) && !live.Is("INVALID_REG") {
			changes.Add(w.endOfDrain(live), node)
		}
	}
	if err := w.changeStates(&changes); err != nil {
		return err
	}
	silent, err := w.waitFor(w.running(), func(node string) bool {
		return w.view.Nodes[node].Is("NOT_RESPONDING") && !w.view.Nodes[node].IsOutOfService()
	})
	if err != nil {
		return err
	}
	for _, node := range silent {
		w.setAside(node, "its slurmd does not respond")
	}
	return nil
}
