package rollout

import (
	"fmt"
	"slices"

	"gresgen/internal/text/hostlist"
)

// The one path of a node. The way back is the same path with the other goal.
//
//	waiting ──▶ taken ──▶ in command ──▶ shown ──▶ ready ──▶ changing ──▶ tested ──▶ done
//	              │                                  ▲
//	              └──────── without --run ───────────┘          any of them ──▶ failed

// phase is how far a node has got. Its values are stored, and are in the JSON and the metrics.
type phase string

const (
	waiting   phase = "waiting"
	taken     phase = "taken"
	inCommand phase = "command"
	shown     phase = "shown"
	ready     phase = "ready"
	changing  phase = "changing"
	tested    phase = "tested"
	done      phase = "done"
	failed    phase = "failed"
)

// phaseRule is one row of the table of phases.
type phaseRule struct {
	phase phase
	// words describe a node that waits for nothing in particular.
	words string
	// reservation is set for the phases in which a node is reserved and drained.
	reservation reservationKind
	// alters says that the node may no longer be as it was, so only a test returns it to service.
	alters bool
	next   []phase
}

var phases = []phaseRule{
	// The node is in service. It is done at once if the roll-out turns back.
	{waiting, "not changed yet", "", false, []phase{taken, done}},
	// It has no job, and can get none.
	{taken, "taken out of service", forWave, false, []phase{inCommand, ready, waiting, failed}},
	// Its slurmd is stopped, and the command runs. This includes any reboot, and the look at the result.
	{inCommand, "running the command", forCommand, true, []phase{shown, ready, failed}},
	// An admin has to accept its result, which is then looked at again.
	{shown, "waiting for you to accept its result", forAdmin, true, []phase{inCommand}},
	// The next wave takes it.
	{ready, "ready for the next wave", forWave, false, []phase{changing, waiting, failed}},
	// The files may have its new lines. Its drain ends just before its test.
	{changing, "half changed", forWave, true, []phase{tested, failed}},
	// Jobs have got the right GPUs.
	{tested, "changed and tested", forWave, true, []phase{done, changing, failed}},
	// It is in service again, unless something puts its old lines back.
	{done, "done", "", false, []phase{waiting}},
	// It stays out of service until the next run tries it again.
	{failed, "failed", forAdmin, true, []phase{taken}},
}

// rule returns the zero value for a phase that does not exist.
func (p phase) rule() phaseRule {
	for _, rule := range phases {
		if rule.phase == p {
			return rule
		}
	}
	return phaseRule{}
}

// isTaken reports whether a node in this phase is kept from jobs.
func (p phase) isTaken() bool { return p.rule().reservation != "" }

// move is the only place where a node's phase changes.
func (e *engine) move(to phase, nodes ...string) {
	now := e.cluster.Now()
	for _, node := range nodes {
		record := e.state.Nodes[node]
		if record.Phase == to {
			continue
		}
		if !slices.Contains(record.Phase.rule().next, to) || to == waiting && record.IsAltered {
			panic(fmt.Sprintf("%s cannot go from the phase %s to %s", node, record.Phase, to))
		}
		record.Phase = to
		record.Since = now
		record.Wait = wait{}
		record.IsAltered = to != done && (record.IsAltered || to.rule().alters)
		e.state.LastProgress = now
	}
}

// in returns the nodes that are in any of some phases, and that this run has not left out.
func (e *engine) in(wanted ...phase) hostlist.Group {
	return where(e.names, func(node string) bool {
		record := e.state.Nodes[node]
		return slices.Contains(wanted, record.Phase) && !record.Wait.isLeftOut()
	})
}

// pending returns the nodes that this run may yet change.
func (e *engine) pending() hostlist.Group {
	return e.in(waiting, taken, inCommand, shown, ready, changing, tested)
}

// setAside lets a node keep its old lines. One that has been altered cannot, and fails.
func (e *engine) setAside(node, why string) {
	if e.state.Nodes[node].IsAltered {
		e.fail(node, why)
		return
	}
	e.move(waiting, node)
	// A silent host gets its turn when it answers again.
	if !e.hosts.willAskAgain(node) {
		e.state.Nodes[node].Wait = wait{Kind: leftOut, Detail: why}
		e.say(node + " is left out, since " + why)
	}
}

// fail keeps a node out of service. Lines of the cause after the first are the output of its command.
func (e *engine) fail(node, cause string) {
	// A shutdown of this host breaks calls off, which says nothing about the node.
	if e.state.Nodes[node].Phase != inCommand && e.isEndedByShutdown() {
		return
	}
	e.move(failed, node)
	e.state.Nodes[node].Wait = wait{Kind: forRepair, Detail: cause}
	e.say(node + " has failed: " + cause)
}

// turn changes the direction. What was done is then to be undone, and what was untouched needs nothing.
func (e *engine) turn() {
	e.state.GoesBack = !e.state.GoesBack
	e.state.startOver()
	for _, node := range e.names {
		switch record := e.state.Nodes[node]; {
		case record.Phase == done:
			e.move(waiting, node)
		case !record.IsAltered:
			e.move(waiting, node)
			e.move(done, node)
		default:
			record.NeedsController = true
		}
	}
}
