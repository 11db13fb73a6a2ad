package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
	"gresgen/internal/verify"
)

// How a wave shows that its change works, before it gives its nodes back.

func (w *wave) verify() error {
	var excused hostlist.Groups[string]
	var testable hostlist.Group
	for _, node := range w.started() {
		if why := w.whyExcused(node); why != "" {
			excused.Add(why, node)
		} else {
			testable = append(testable, node)
		}
	}
	for why, nodes := range excused.All() {
		w.say("not tested, since " + why + ": " + nodes.String())
		w.tests.Untested = append(w.tests.Untested, nodes...)
	}
	// The links, and the start of slurmd, may have created device files.
	targets, problems := w.probe(testable)
	for _, node := range testable {
		if problems[node] != nil {
			w.setAside(node, "it cannot be tested, since "+problems[node].Error())
		}
	}
	// Very many names need several reservations.
	for _, reservation := range w.view.Reservations {
		if id, kind := parseReservationName(reservation.Name); id != w.plan.ID || kind != forWave {
			continue
		}
		isIn := hostlist.Set(reservation.Nodes)
		isOutside := func(target slurm.Target) bool { return !isIn[target.Name] }
		if err := w.runTestJobs(slices.DeleteFunc(slices.Clone(targets), isOutside), reservation.Name); err != nil {
			return err
		}
		targets = slices.DeleteFunc(targets, func(target slurm.Target) bool { return isIn[target.Name] })
	}
	if len(targets) > 0 {
		return fmt.Errorf("the reservation of %s is gone", hostlist.Group(slurm.NamesOf(targets)))
	}
	haveAllPassed := len(testable) > 0 && len(hostlist.Without(testable, w.nodes)) == 0
	w.state.IsProven = w.state.IsProven || haveAllPassed
	return nil
}

func (w *wave) whyExcused(node string) string {
	live, record := w.view.Nodes[node], w.state.Nodes[node]
	switch {
	case record.StaysStopped:
		return "slurmd was stopped before, and still is"
	case live.Is("INVALID_REG"):
	// No drain may block the way back.
	case (record.IsExcused || w.state.isOnItsWayBack() && record.AdminsReason != nil) && live.IsOutOfService():
		return "they are still out of service, with the same reason"
	case !w.hasOpenPartition(live):
		return "they are in no partition that is up"
	}
	return ""
}

func (w *wave) runTestJobs(targets []slurm.Target, reservation string) error {
	if len(targets) == 0 {
		return nil
	}
	options := append([]string{"--reservation=" + reservation}, w.settings.srunOptions...)
	request := verify.Request{Site: w.after, Targets: targets, SrunOptions: options}
	var result *verify.Result
	err := w.retry(func() (err error) {
		if w.interrupt.Err() == nil {
			result, err = w.cluster.Verify(w.interrupt, request)
		}
		return err
	})
	if w.interrupt.Err() != nil {
		return errInterrupted
	}
	if err != nil {
		return err
	}
	return inTurn(w.look, func() error { return w.judgeTests(result) })
}

// judgeTests fails each node that has not passed. Its error is for a fault of the whole site.
func (w *wave) judgeTests(result *verify.Result) (err error) {
	faults, omissions := map[string]string{}, map[string]string{}
	for _, finding := range result.Findings {
		w.sayFinding(finding)
		nodes, _ := hostlist.Expand(finding.Nodes)
		if finding.Severity == notice.Error && len(nodes) == 0 {
			err = errors.New("the test jobs have shown a fault: " + finding.Message)
		}
		for _, node := range nodes {
			if finding.Severity == notice.Error {
				faults[node] = cmp.Or(faults[node], "the test jobs have shown a fault: "+finding.Message)
			} else if finding.Rule == verify.NotTestedRule {
				omissions[node] = cmp.Or(omissions[node], ": "+finding.Message)
			}
		}
	}
	// A GPU that an admin has drained gets no job.
	partlyTested := where(result.PartlyTested, func(node string) bool { return !w.view.Nodes[node].Is("DEGRADED") })
	for _, node := range slices.Concat(result.Untested, partlyTested) {
		if faults[node] != "" {
			continue
		}
		// A job of another MAINT reservation can start as soon as the drain ends. The node is tested when that has ended.
		// A short one may have come and gone unseen, so each node gets a second try.
		isBusy := !w.isEmpty(node) || slices.Contains(result.Busy, node)
		if isBusy || !w.isRetested[node] {
			w.isRetested[node] = !isBusy
			w.drop(node)
			w.state.Nodes[node].NeedsController = false
			continue
		}
		faults[node] = "it could not be tested whole" + omissions[node] +
			"; resume a node that has been drained since it was taken, or give srun what it needs in SRUN_OPTIONS"
	}
	for _, node := range where(w.nodes, func(node string) bool { return faults[node] != "" }) {
		w.setAside(node, faults[node])
	}
	hasPassed := hostlist.Set(w.nodes)
	w.tests.Tested = append(w.tests.Tested, where(result.Tested, func(node string) bool { return hasPassed[node] })...)
	return err
}

// sayFinding prints a warning once, since each wave would repeat it. The log has all findings.
func (w *wave) sayFinding(finding notice.Notice) {
	line := fmt.Sprintf("%s: %s [%s]", finding.Severity, finding, finding.Rule)
	kind := finding.Rule + finding.Fix
	if finding.Severity == notice.Error || finding.Severity == notice.Warning && !w.warned[kind] {
		w.warned[kind] = true
		w.say(line)
	} else {
		w.note(line)
	}
}

// confirm also covers the nodes that have run no test job.
func (w *wave) confirm() error {
	for _, node := range where(w.nodes, func(node string) bool { return w.controllerDiffers(w.after, node) }) {
		w.setAside(node, "the controller does not have it as the files do; see the controller's log")
	}
	w.move(tested, w.nodes...)
	for _, node := range w.nodes {
		w.state.Nodes[node].NeedsController = false
	}
	return nil
}
