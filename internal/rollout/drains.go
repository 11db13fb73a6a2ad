package rollout

import (
	"cmp"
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

// isOursToEnd is for a node that is out of service.
func (e *engine) isOursToEnd(node control.Node) bool {
	record := e.state.Nodes[node.Name]
	hasRunCommand := record != nil && record.Command != nil
	isReboot := node.Reason == rebootReason && hasRunCommand
	return isReboot || strings.HasPrefix(node.Reason, orderReason) || ourReason().MatchString(node.Reason)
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

// drain makes the drains fit the nodes' phases.
func (e *engine) drain() error {
	return e.keepDown(where(e.names, func(node string) bool { return e.state.Nodes[node].Phase.isTaken() && e.needsEmpty(node) }))
}

func (e *engine) setState(nodes []string, state control.NodeState, reason string) error {
	if len(nodes) == 0 {
		return nil
	}
	err := e.retry(func() error { return e.cluster.SetState(e.ctx, nodes, state, reason) })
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

func (w *wave) returnToService() error {
	var changes hostlist.Groups[stateChange]
	for _, node := range w.running() {
		live := w.view.Nodes[node]
		adminsReason := w.state.Nodes[node].AdminsReason
		switch {
		// An invalid node cannot be resumed, and verify says why it is so.
		case !live.IsOutOfService() || !w.isOursToEnd(live) || live.Is("INVALID_REG"):
		case adminsReason != nil:
			changes.Add(stateChange{control.Drain, cmp.Or(*adminsReason, "drained")}, node)
		// Only a plain RESUME drops the saved order. It would also resume a GPU that an admin has drained.
		case strings.HasPrefix(live.Reason, orderReason) && !live.Is("DEGRADED"):
			changes.Add(stateChange{state: control.Resume}, node)
		default:
			changes.Add(stateChange{state: resumeFor(w.version)}, node)
		}
	}
	for change, nodes := range changes.All() {
		// A call that has failed may have had its effect, and Slurm refuses to resume a node that is in service.
		isUndone := func(node string) bool { return change.reason != "" || w.view.Nodes[node].IsOutOfService() }
		if err := w.setState(nodes, change.state, change.reason); err != nil && (w.look() != nil || slices.ContainsFunc(nodes, isUndone)) {
			return err
		}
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
