package rollout

import (
	"slices"
	"strings"
	"time"

	"gresgen/internal/slurm/control"
	"gresgen/internal/text/hostlist"
)

// Which nodes form the next wave.

// freeRestarts is how many restarts of the controller need no time between them.
const freeRestarts = 2

// choose returns the next wave, or nothing. It notes what each other node waits for.
func (e *engine) choose() hostlist.Group {
	e.leaveOutSleepers()
	if e.obstacle != "" {
		e.lookForObstacle()
	}
	pending := e.pending()
	isBusy := e.inCommandOfOthers()
	isReady := func(node string) bool { return (e.isEmpty(node) || !e.needsEmpty(node)) && !isBusy[node] }
	ready := where(pending, isReady)
	joining := where(pending, func(node string) bool { return e.mustJoin[node] })
	canJoin := len(where(joining, isReady)) == len(joining)

	nodes := where(ready, func(node string) bool { return e.state.Nodes[node].isUnderWay() })
	if len(nodes) == 0 {
		isLast := len(e.limit(ready)) == len(pending)
		mayRestart := isLast || !e.nextRestart().After(e.cluster.Now())
		nodes = e.limit(where(ready, func(node string) bool {
			return !e.needsController(node) || mayRestart && canJoin && e.obstacle == ""
		}))
	}
	if slices.ContainsFunc(nodes, e.needsController) {
		if !canJoin || e.obstacle != "" {
			nodes = nil
		} else {
			nodes = hostlist.Sorted(slices.Concat(nodes, joining))
		}
	}
	e.noteWhatWaits()
	return nodes
}

func (e *engine) needsController(node string) bool {
	record := e.state.Nodes[node]
	return record.NeedsController || record.Phase == waiting && e.plan.Nodes[node].Controller || e.mustJoin[node]
}

// nextRestart returns when the controller may restart again. Each restart can stall the steps of running jobs.
func (e *engine) nextRestart() time.Time {
	if e.state.Restarts < freeRestarts {
		return time.Time{}
	}
	return e.state.LastRestart.Add(e.settings.betweenWaves)
}

// limit keeps a change to one node until it has been seen to work.
func (e *engine) limit(nodes hostlist.Group) hostlist.Group {
	restarting := where(nodes, e.needsEmpty)
	testable := where(restarting, e.isTestable)
	switch {
	case len(restarting) == 0 || e.state.IsProven:
	case len(testable) > 0:
		return testable[:1]
	// Nodes that cannot be tested get no jobs either, but a command could still harm them all.
	case e.state.Waves == 0 || e.plan.Runs():
		return restarting[:1]
	}
	urgentFirst := slices.Concat(where(nodes, e.isUrgent), where(nodes, func(node string) bool { return !e.isUrgent(node) }))
	return hostlist.Sorted(urgentFirst[:min(len(nodes), e.settings.maxNodes)])
}

// isTestable is a guess from before the wave. A new node counts, since the controller cannot tell yet.
func (e *engine) isTestable(node string) bool {
	live, isKnown := e.view.Nodes[node]
	isLeaving := e.state.GoesBack && e.plan.Nodes[node].IsNew
	canTakeJobs := !isKnown || e.hasOpenPartition(live)
	return canTakeJobs && !isLeaving && !e.isAsleep(node) && e.state.Nodes[node].AdminsReason == nil
}

func (e *engine) hasOpenPartition(node control.Node) bool {
	return slices.ContainsFunc(e.partitions, func(partition control.Partition) bool {
		return partition.IsUp && slices.Contains(node.Partitions, partition.Name)
	})
}

// leaveOutSleepers leaves only those that get all that they need from the controller when they wake up.
func (e *engine) leaveOutSleepers() {
	for _, node := range e.pending() {
		if e.isAsleep(node) && (!e.site.IsConfigless() || e.plan.Runs()) {
			e.leaveOut(node, asleep)
		}
	}
}

var asleep = leftOut{why: "it is powered down; power it up, and run this again", isMeant: true}

// inCommandOfOthers returns the nodes on which another roll-out's command may be running.
func (e *engine) inCommandOfOthers() map[string]bool {
	var nodes []string
	for _, reservation := range e.view.Reservations {
		if id, kind := parseHoldName(reservation.Name); id != e.plan.ID && kind == inCommand {
			nodes = append(nodes, reservation.Nodes...)
		}
	}
	return hostlist.Set(nodes)
}

func (e *engine) noteWhatWaits() {
	pending := e.pending()
	inCommandOfOthers := e.inCommandOfOthers()
	hasJoiners := slices.ContainsFunc(pending, func(node string) bool { return e.mustJoin[node] && !e.isEmpty(node) })
	for _, node := range pending {
		record := e.state.Nodes[node]
		record.Until = time.Time{}
		switch end := e.emptyBy[node]; {
		case inCommandOfOthers[node]:
			record.Why = "waiting for the command of another roll-out"
		case e.needsEmpty(node) && end.Equal(noTimeLimit):
			record.Why = "waiting for a job without a time limit"
		case e.needsEmpty(node) && !e.isEmpty(node):
			record.Why = "waiting for jobs"
			record.Until = end
		case e.needsController(node) && e.obstacle != "":
			record.Why = "waiting until the controller can restart, since " + strings.ReplaceAll(e.obstacle, "\n", "; ")
		case e.needsController(node) && hasJoiners:
			record.Why = "waiting for the other nodes whose new Gres= is in the files already"
		case e.needsController(node) && e.nextRestart().After(e.cluster.Now()):
			record.Why = "waiting for the next restart of the controller (WAVE_SECONDS)"
			record.Until = e.nextRestart()
		default:
			record.Why = "waiting for the next wave"
		}
	}
}

// sayWhatWaits is quiet until there is a new reason. `gresgen rollout` has each node's at any time.
func (e *engine) sayWhatWaits() {
	pending := e.pending()
	reasons := make([]string, len(pending))
	for i, node := range pending {
		reasons[i] = e.state.Nodes[node].Why
	}
	if waits := strings.Join(hostlist.Sorted(reasons), "\n"); waits != e.lastSaid {
		e.say(strings.Join(e.state.describe(pending), "\n"))
		e.lastSaid = waits
	}
}
