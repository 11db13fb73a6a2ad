package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// How a node is taken out of service, and when no more are.

// take keeps jobs off the nodes whose turn it is, and passes those on that have got none meanwhile.
func (e *engine) take() (hasBegunCommands bool, err error) {
	chosen := e.choose()
	// A node that is drained in vain can hold a job up for a minute, and one that has run its command cannot go back.
	if slices.ContainsFunc(chosen, func(node string) bool { return e.isFresh(node) && e.needsController(node) }) {
		if err := e.findObstacle(e.site, nil); err != nil {
			return false, err
		}
		chosen = e.choose()
	}
	for e.leaveOutDrowsy(chosen) {
		chosen = e.choose()
	}
	canBeTaken := hostlist.Set(e.in(waiting, taken))
	nodes := where(chosen, func(node string) bool { return canBeTaken[node] })
	e.move(taken, nodes...)
	if err := e.keepJobsOff(); err != nil {
		return false, err
	}
	// A wave has other work to do first, and waits later.
	if slices.ContainsFunc(nodes, e.needsCommand) {
		if err := e.waitUntilSaved(); err != nil {
			return false, err
		}
	}
	if err := e.look(); err != nil {
		return false, err
	}
	// A node may have begun to power down meanwhile.
	e.leaveOutSleepers()
	nodes = where(nodes, func(node string) bool { return e.state.Nodes[node].Phase == taken && e.isSafeToChange(node) })
	if !e.plan.Runs() {
		e.move(ready, nodes...)
		return false, nil
	}
	return len(nodes) > 0, e.beginCommands(nodes)
}

// keepJobsOff makes the reservations and the drains fit the nodes' phases. It also puts back any that have gone.
func (e *engine) keepJobsOff() error { return e.reserveAndDrain(e.allReservations()) }

// reserveAndDrain saves the state first, so that nothing exists that a later run cannot find.
// On a full disk, it can still give nodes back.
func (e *engine) reserveAndDrain(kinds map[string]reservationKind) error {
	if err := e.save(); err != nil && len(hostlist.Without(slices.Collect(maps.Keys(kinds)), e.reserved())) > 0 {
		return err
	}
	// Each is worth having without the other.
	return errors.Join(e.drain(), e.reserve(kinds))
}

// isSafeToChange goes by the last look at the cluster, which has listed the jobs after the drains.
func (e *engine) isSafeToChange(node string) bool {
	live, isKnown := e.view.Nodes[node]
	getsNoJobs := !isKnown || live.IsOutOfService() || live.IsAsleep()
	return !e.needsEmpty(node) || getsNoJobs && e.isEmpty(node)
}

// survey probes some nodes, and notes where an admin has stopped slurmd. It sets those aside that it cannot judge.
func (e *engine) survey(nodes []string) []slurm.Target {
	targets, problems := e.probe(nodes)
	for _, node := range where(nodes, func(node string) bool { return problems[node] != nil }) {
		e.setAside(node, problems[node].Error())
	}
	isUntouched := func(node string) bool {
		isThere := e.site.Conf.Def(node) != nil && !e.plan.Nodes[node].IsNew
		return isThere && e.needsEmpty(node) && !e.state.Nodes[node].IsAltered
	}
	answers := e.insist(where(slurm.NamesOf(targets), isUntouched), e.slurmd(remote.IsActive))
	var surveyed []slurm.Target
	for _, target := range targets {
		answer, isAsked := answers[target.Name]
		if isAsked && !answer.IsWhole {
			e.setAside(target.Name, unreachable(answer))
			continue
		}
		if record := e.state.Nodes[target.Name]; isAsked {
			isInactive := strings.TrimSpace(answer.Output) == "inactive"
			// gresgen-check.service keeps slurmd from starting where the files are wrong, and the change may fix those.
			record.StaysStopped = isInactive && (record.AdminsReason != nil || len(check.Errors(e.site, target)) == 0)
		}
		surveyed = append(surveyed, target)
	}
	return surveyed
}

// failures returns the nodes that have failed, except those that the admin has set aside since.
func (e *engine) failures() hostlist.Group {
	return where(e.in(failed), func(node string) bool { return !e.settings.isSkipped[node] })
}

// unfinished returns the nodes that this run may yet change, or try again.
func (e *engine) unfinished() hostlist.Group {
	return hostlist.Sorted(slices.Concat(e.pending(), e.failures()))
}

// tooManyFailures says why no more nodes are taken, or returns nil. Those that are under way still finish.
func (e *engine) tooManyFailures() error {
	// A dead node may be the work of the change, but says nothing against the way back.
	counts := func(node string) bool { return !e.state.isOnItsWayBack() || !e.hosts.isSilent(node) }
	switch count := len(where(e.failures(), counts)); {
	case count > 0 && !e.state.IsProven:
		return errors.New("the first node has failed")
	case count > e.settings.mostFailures(len(e.names)):
		return fmt.Errorf("%s failed, which is more than MAX_FAILURES", text.Count(count, "node"))
	}
	return nil
}
