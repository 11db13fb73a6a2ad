package rollout

import (
	"errors"
	"slices"
	"strings"
	"time"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// How a run ends, whether or not it has changed all nodes.

func (e *engine) finish() error {
	if err := inTurn(e.renewStaleCopies, e.loadSite, e.look, e.leaveOutUndone, e.releaseOthers, e.sayWhatIsLeftBehind); err != nil {
		return err
	}
	left := e.state.unfinished()
	if slices.ContainsFunc(left, func(node string) bool { return !e.leftOut[node].isMeant }) {
		return errors.New("some nodes could not be changed")
	}
	isGivenUp := e.plan.Runs() && e.state.GoesBack
	if isGivenUp {
		left = where(left, func(node string) bool { return e.state.Nodes[node].isUnderWay() })
	}
	e.state.IsFinished = len(left) == 0
	if err := e.save(); err != nil {
		return err
	}
	hasRun := func(node string) bool { return e.state.Nodes[node].hasStartedCommand() }
	switch ran := where(e.names, hasRun); {
	case isGivenUp && len(ran) > 0:
		e.say("Done: the nodes that have not run the command are given back. It cannot be undone on " + ran.String() + ".")
	case len(left) > 0:
		e.say("Done, except for these nodes, which keep their lines until you run this again:")
	case e.state.GoesBack:
		e.say("Done: the cluster runs with the old files.")
	default:
		e.say("Done: the cluster runs with the new files.")
	}
	e.say(strings.Join(e.state.describe(left), "\n"))
	return nil
}

// leaveOutUndone does not change the nodes again, since whatever has undone them may do so for ever.
func (e *engine) leaveOutUndone() error {
	undone, err := e.undone(false)
	for _, node := range undone {
		e.state.Nodes[node].Phase = waiting
		e.leaveOut(node, leftOut{why: "something has put its earlier lines back; stop that, and run this again"})
	}
	return err
}

func (e *engine) sayWhatIsLeftBehind() error {
	if stale := hostlist.Group(e.state.StaleHosts); len(stale) > 0 {
		e.say("These hosts still have older files, and get the new ones when you run this again: " + stale.String())
	}
	for _, reservation := range e.view.Reservations {
		if id, _ := parseHoldName(reservation.Name); id != "" && id != e.plan.ID {
			e.say("Another roll-out holds " + reservation.Nodes.String() + "; see `gresgen rollout`.")
		}
	}
	origin, err := e.reviewedSite(e.state.GoesBack && !e.plan.Runs())
	if err != nil {
		return err
	}
	return e.sayWhatIsStranded(hostlist.Without(plan.TypesOf(origin), plan.TypesOf(e.site)))
}

// conclude gives back the nodes that were only waiting, and says where things stand.
func (e *engine) conclude(cause error) error {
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
		for _, err := range errlist.Split(e.tidyUp()) {
			report = append(report, "also: "+err.Error())
		}
		report = slices.Concat(report, e.state.describe(e.names), e.describeHolds(), howToGoOn(e.store, e.state))
	}
	stop.Report = strings.Join(report, "\n")
	for line := range strings.Lines(stop.Report) {
		e.logLine(text.Line(strings.TrimSuffix(line, "\n")))
	}
	return stop
}

func (e *engine) tidyUp() error {
	for _, node := range e.pending() {
		switch record := e.state.Nodes[node]; {
		case record.Phase == waiting && !strings.HasPrefix(record.Why, "waiting until"):
			record.Why = "not changed yet"
			record.Until = time.Time{}
		case record.isUnderWay() && !e.plan.Runs():
			record.Why = "half changed"
		}
	}
	err := e.startBackups()
	if e.site == nil || e.look() != nil {
		return errors.Join(err, errors.New("the reservations stay as they are, since the controller cannot be asked"), e.save())
	}
	return errors.Join(err, e.releaseOthers(), e.save())
}

func (e *engine) describeHolds() []string {
	if held := hostlist.Sorted(e.reserved()); len(held) > 0 {
		return []string{"These nodes stay reserved, and get no new jobs: " + hostlist.Compress(held)}
	}
	return nil
}
