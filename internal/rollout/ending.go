package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// How a run ends, whether or not it has changed all nodes.

func (e *engine) finish() error {
	if err := inTurn(e.renewStaleCopies, e.loadSite, e.look, e.watchFiles, e.leaveOutUndone, e.releaseOthers); err != nil {
		return err
	}
	for _, node := range where(e.in(waiting), e.hosts.isSilent) {
		e.state.Nodes[node].Wait = wait{Kind: leftOut, Detail: "it cannot be reached: " + e.hosts[node].problem}
	}
	if err := e.whyUnfinished(); err != nil {
		return err
	}
	if err := e.sayWhatIsLeftBehind(); err != nil {
		return err
	}
	// Until then, a power cut must find a roll-out that goes on. A signal has nothing left to stop.
	_ = e.waitUntilSaved()
	left := where(e.names, func(node string) bool {
		record := e.state.Nodes[node]
		return record.Phase != done && (record.IsAltered || !e.state.GivesUp)
	})
	e.state.Condition = finished
	if len(left) > 0 || len(e.state.StaleHosts) > 0 {
		e.state.Condition = partlyDone
	}
	if err := e.save(); err != nil {
		return err
	}
	hasRun := func(node string) bool {
		return e.state.Nodes[node].Command != nil && !e.state.Nodes[node].commandHas(unstarted)
	}
	switch ran := where(e.names, hasRun); {
	case len(left) > 0:
		e.say("Done, except for these nodes, which keep their lines until you run this again:")
	case e.state.GivesUp && len(ran) > 0:
		e.say("Done: the nodes are given back. The command cannot be undone on " + ran.String() + ".")
	case e.state.isOnItsWayBack():
		e.say("Done: the cluster runs with the old files.")
	default:
		e.say("Done: the cluster runs with the new files.")
	}
	e.say(strings.Join(e.state.describe(left), "\n"))
	return nil
}

// whyUnfinished returns nil if each node is done, or has been left out on purpose.
func (e *engine) whyUnfinished() error {
	var causes []error
	if failures := e.failures(); len(failures) > 0 {
		causes = append(causes, cmp.Or(e.tooManyFailures(), errors.New(text.Count(len(failures), "node")+" failed")))
	}
	if slices.ContainsFunc(e.names, func(node string) bool { return e.state.Nodes[node].Wait.Kind == leftOut }) {
		causes = append(causes, errors.New("some nodes could not be changed"))
	}
	if nodes := e.in(shown); len(nodes) > 0 {
		causes = append(causes, pause(nodes.String()+" has run the command, and gets no jobs until you accept its result"))
	}
	return errors.Join(causes...)
}

// leaveOutUndone does not change the nodes again, since whatever has undone them may do so for ever.
func (e *engine) leaveOutUndone() error {
	_, undone, err := e.undone(false)
	e.move(waiting, undone...)
	for _, node := range undone {
		e.state.Nodes[node].Wait = wait{Kind: leftOut, Detail: "the controller has it as before; run this again"}
	}
	return err
}

// releaseOthers gives back the nodes that have not been altered, unless they must get no job.
func (e *engine) releaseOthers() error {
	e.move(waiting, where(e.in(taken, ready), func(node string) bool { return !e.state.Nodes[node].IsAltered })...)
	return e.reserveAndDrain(e.necessaryReservations())
}

func (e *engine) sayWhatIsLeftBehind() error {
	if stale := hostlist.Group(e.state.StaleHosts); len(stale) > 0 {
		e.say("These hosts still have older files, and get the new ones when you run this again: " + stale.String())
	}
	for _, reservation := range e.view.Reservations {
		if id, _ := parseReservationName(reservation.Name); id != "" && id != e.plan.ID {
			e.say("Another roll-out has reserved " + reservation.Nodes.String() + "; see `gresgen rollout`.")
		}
	}
	return e.sayWhatIsStranded(e.site)
}

// conclude gives back the nodes that were only waiting, and says where things stand.
func (e *engine) conclude(cause error) error {
	if cause != nil && e.store.saved != nil {
		if report := e.whyHandedOver(cause); report != "" {
			e.note(report)
			return cmp.Or(e.save(), error(&Stop{Report: report, IsPause: true}))
		}
	}
	if given, isOrdered := errors.AsType[order](context.Cause(e.interrupt)); isOrdered && errors.Is(cause, errInterrupted) {
		cause = given
	}
	if err := e.cluster.RunAtBoot(e.plan.ID, ""); err != nil {
		e.say("it may go on at the next boot: " + err.Error())
	}
	if cause == nil {
		return nil
	}
	isFailure := func(err error) bool { return !errors.As(err, new(pause)) }
	stop := &Stop{IsPause: !slices.ContainsFunc(errlist.Split(cause), isFailure)}
	report := []string{"stopped: " + cause.Error()}
	if e.store.saved == nil {
		report = append(report, "Nothing has been changed. To go on, run the script again.")
	} else {
		e.state.StoppedBy = cause.Error()
		e.state.Condition = stopped
		if stop.IsPause {
			e.state.Condition = paused
		}
		for _, err := range errlist.Split(e.tidyUp()) {
			report = append(report, "also: "+err.Error())
		}
		report = slices.Concat(report, e.state.describe(e.names), e.describeReserved(), reportOf(e.store, e.state, false).howToGoOn())
	}
	stop.Report = strings.Join(report, "\n")
	e.note(stop.Report)
	return stop
}

func (e *engine) tidyUp() error {
	for _, node := range e.pending() {
		// Only an obstacle outlasts the run.
		if record := e.state.Nodes[node]; record.Wait.Kind != forObstacle {
			record.Wait = wait{}
		}
	}
	err := e.startBackups()
	if e.site == nil || e.look() != nil {
		return errors.Join(err, errors.New("the reservations stay as they are, since the controller cannot be asked"), e.save())
	}
	return errors.Join(err, e.releaseOthers(), e.save())
}

func (e *engine) describeReserved() []string {
	if nodes := hostlist.Sorted(e.reserved()); len(nodes) > 0 {
		return []string{"These nodes stay reserved, and get no new jobs: " + hostlist.Compress(nodes)}
	}
	return nil
}
