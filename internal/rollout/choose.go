package rollout

import (
	"slices"
	"strings"
	"time"

	"gresgen/internal/slurm/control"
	"gresgen/internal/text/hostlist"
)

// Which nodes can go on now, and what each other one waits for.

// choose returns the nodes that can be taken or can join a wave. It gives each other one its wait.
func (e *engine) choose() hostlist.Group {
	e.leaveOutSleepers()
	nodes := e.in(waiting, taken, ready, changing, tested)
	nodes = e.holdBack(nodes, e.ownWaits())
	joiners := where(e.pending(), func(node string) bool { return e.mustJoin[node] })
	canJoin := len(hostlist.Without(joiners, nodes)) == 0
	nodes = e.holdBack(nodes, func(node string) wait {
		if e.needsController(node) && !canJoin {
			return wait{Kind: forJoiners}
		}
		return wait{}
	})
	nodes = e.holdBack(nodes, e.waitsForRoom(nodes))
	nodes = e.holdBack(nodes, e.waitsForRestart(nodes))
	if slices.ContainsFunc(nodes, e.needsController) {
		nodes = hostlist.Sorted(slices.Concat(nodes, e.holdBack(joiners, func(string) wait { return wait{} })))
	}
	return nodes
}

// holdBack gives each node a wait, and returns those that have none.
func (e *engine) holdBack(nodes []string, waitOf func(node string) wait) hostlist.Group {
	return where(nodes, func(node string) bool {
		record := e.state.Nodes[node]
		record.Wait = waitOf(node)
		return record.Wait.Kind == ""
	})
}

// ownWaits are those that do not depend on which other nodes go on.
func (e *engine) ownWaits() func(node string) wait {
	isInOtherCommand := e.inCommandOfOthers()
	isHalted := e.tooManyFailures() != nil
	isFirstShown := !e.state.IsProven && len(e.in(shown)) > 0
	kindsOnTrial := e.kindsOnTrial()
	latest := e.emptyAtTheLatest()
	others := e.othersReservations()
	commandEnds := e.cluster.Now().Add(e.settings.forRun)
	return func(node string) wait {
		record := e.state.Nodes[node]
		isFresh := e.isFresh(node)
		isBusy := e.needsEmpty(node) && !e.isEmpty(node)
		isAwaited := record.Phase == waiting && !e.isAsleep(node)
		other, hasOther := others[node]
		hasOther = hasOther && record.Phase == waiting && !e.isUrgent(node)
		switch {
		case isFresh && isHalted:
			return wait{Kind: forNextRun}
		case isAwaited && e.isLost(node):
			return wait{Kind: forHost, Detail: e.hosts[node].problem}
		case isAwaited && e.hosts.isSilent(node):
			return wait{Kind: forAnswer, Detail: e.hosts[node].problem}
		case isFresh && (isFirstShown || e.state.Shown[record.Kind] != ""):
			return wait{Kind: forAccept}
		case isInOtherCommand[node]:
			return wait{Kind: forOtherRollOut}
		case e.needsController(node) && e.obstacle != "":
			return wait{Kind: forObstacle, Detail: strings.ReplaceAll(e.obstacle, "\n", "; ")}
		case hasOther && e.needsCommand(node) && other.Start.Before(commandEnds):
			return wait{Kind: forReservation, Detail: other.Name}
		case hasOther && isBusy:
			return wait{Kind: forGap, Detail: other.Name}
		case isBusy && e.emptyBy[node].Equal(noTimeLimit):
			return wait{Kind: forEndlessJob}
		case isBusy:
			return wait{Kind: forJobs, Until: latest[node]}
		case record.Phase == waiting && e.needsEmpty(node) && e.awaitsSlurm(node):
			return wait{Kind: forSlurm}
		case isFresh && kindsOnTrial[record.Kind]:
			return wait{Kind: forTurn}
		}
		return wait{}
	}
}

// isFresh reports whether the change has yet to begin on a node, or has to begin again.
func (e *engine) isFresh(node string) bool {
	return e.state.Nodes[node].Phase == waiting || e.needsCommand(node)
}

// waitsForRoom limits how many nodes a change can harm. A node that is altered already has its room.
func (e *engine) waitsForRoom(nodes hostlist.Group) func(node string) wait {
	fresh := where(nodes, e.isFresh)
	underWay := where(e.in(taken, inCommand, ready, changing, tested), func(node string) bool { return !e.isFresh(node) })
	room := max(min(e.settings.maxNodes-len(underWay), e.roomInCommand()), 0)

	restarting := where(fresh, e.needsEmpty)
	retried := where(fresh, func(node string) bool { return e.state.Nodes[node].IsAltered })
	first := slices.Concat(retried, where(restarting, e.isTestable))
	chosen := slices.Concat(retried, where(fresh, e.isUrgent), fresh)
	switch {
	case len(restarting) == 0 || e.state.IsProven:
	// The first node goes alone.
	case len(underWay) > 0:
		chosen = nil
	case len(first) > 0:
		chosen = first[:1]
	// Nodes that cannot be tested get no jobs either.
	case e.state.Waves == 0:
		chosen = restarting[:1]
	}
	hasRoom := map[string]bool{}
	for _, node := range chosen {
		if len(hasRoom) < room {
			hasRoom[node] = true
		}
	}
	return func(node string) wait {
		if e.isFresh(node) && !hasRoom[node] {
			return wait{Kind: forTurn}
		}
		return wait{}
	}
}

// waitsForRestart keeps the restarts of the controller apart, since each can stall the steps of running jobs.
// A node begins its command only when a restart could follow, so that it takes jobs until then.
func (e *engine) waitsForRestart(nodes hostlist.Group) func(node string) wait {
	now := e.cluster.Now()
	due := e.nextRestart()
	readyNodes := where(e.in(ready), e.needsController)
	startsCommands := slices.ContainsFunc(nodes, e.needsCommand)
	isLast := len(nodes) == len(e.worthWaitingFor()) && (!startsCommands || len(readyNodes) == 0)
	// Commands that have begun together end almost together, and the later ones would idle until the next restart.
	if len(readyNodes) > 0 && len(e.in(inCommand)) > 0 {
		first := slices.MinFunc(readyNodes, func(a, b string) int { return e.state.Nodes[a].Since.Compare(e.state.Nodes[b].Since) })
		due = later(due, e.state.Nodes[first].Since.Add(min(e.settings.wait, e.settings.betweenWaves)))
	}
	return func(node string) wait {
		isHalfChanged := slices.Contains([]phase{changing, tested}, e.state.Nodes[node].Phase)
		switch {
		case isLast || isHalfChanged || !e.needsController(node):
			return wait{}
		case due.After(now):
			return wait{Kind: forRestart, Until: due}
		case e.needsCommand(node) && len(readyNodes) > 0:
			return wait{Kind: forTurn}
		}
		return wait{}
	}
}

// freeRestarts is how many restarts of the controller need no time between them. Those of waves that failed do not count.
const freeRestarts = 2

func (e *engine) nextRestart() time.Time {
	if min(e.state.Restarts, e.state.Waves) < freeRestarts {
		return time.Time{}
	}
	return e.state.LastRestart.Add(e.settings.betweenWaves)
}

// isTestable is a guess from before the wave. A new node counts, since the controller cannot tell yet.
func (e *engine) isTestable(node string) bool {
	live, isKnown := e.view.Nodes[node]
	canTakeJobs := !isKnown || e.hasOpenPartition(live)
	return canTakeJobs && !e.isLeaving(node) && !e.isAsleep(node) && e.state.Nodes[node].AdminsReason == nil
}

// isLeaving reports whether a node is to go out of slurm.conf.
func (e *engine) isLeaving(node string) bool { return e.state.GoesBack && e.plan.Nodes[node].IsNew }

func (e *engine) hasOpenPartition(node control.Node) bool {
	return slices.ContainsFunc(e.partitions, func(partition control.Partition) bool {
		return partition.IsUp && slices.Contains(node.Partitions, partition.Name)
	})
}

// leaveOutSleepers keeps only those that get all that they need from the controller when they wake up.
func (e *engine) leaveOutSleepers() {
	const why = "it is powered down; power it up, and run this again"
	for _, node := range where(e.in(waiting, taken, ready, changing, tested), e.isAsleep) {
		record := e.state.Nodes[node]
		switch {
		case e.site.IsConfigless() && !e.plan.Runs():
		case record.IsAltered:
			e.fail(node, why)
		default:
			e.move(waiting, node)
			record.Wait = wait{Kind: skipped, Detail: why}
		}
	}
}

// inCommandOfOthers returns the nodes on which another roll-out's command may be running.
func (e *engine) inCommandOfOthers() map[string]bool {
	var nodes []string
	for _, reservation := range e.view.Reservations {
		if id, kind := parseReservationName(reservation.Name); id != e.plan.ID && kind == forCommand {
			nodes = append(nodes, reservation.Nodes...)
		}
	}
	return hostlist.Set(nodes)
}
