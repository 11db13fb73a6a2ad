package rollout

import (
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
		w.say("    not tested, since " + why + ": " + nodes.String())
	}
	// The links, and the start of slurmd, may have created device files.
	targets, problems := w.probe(testable)
	for _, node := range testable {
		if problems[node] != nil {
			return fmt.Errorf("cannot test %s, since %w", node, problems[node])
		}
	}
	// Very many names need several reservations.
	for _, reservation := range w.view.Reservations {
		if id, kind := parseHoldName(reservation.Name); id != w.plan.ID || kind != inWave {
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
	w.state.IsProven = w.state.IsProven || len(testable) > 0
	return nil
}

func (w *wave) whyExcused(node string) string {
	live, record := w.view.Nodes[node], w.state.Nodes[node]
	switch {
	case record.StaysStopped:
		return "slurmd was stopped before, and still is"
	case live.Is("INVALID_REG"):
	// No drain may block the way back.
	case (record.IsExcused || w.state.GoesBack && record.AdminsReason != nil) && live.IsOutOfService():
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
	options := []string{"--reservation=" + reservation}
	// Such a controller starts no job at once.
	if w.after.Conf.Get("SchedulerParameters").Has("defer") {
		options = append(options, "--immediate=50")
	}
	options = append(options, w.settings.srunOptions...)
	request := verify.Request{Site: w.after, Targets: targets, SrunOptions: options}
	var result *verify.Result
	err := w.retry(func() (err error) {
		result, err = w.cluster.Verify(w.interrupt, request)
		return err
	})
	if err != nil {
		return err
	}
	for _, finding := range result.Findings {
		// Notes about the whole site would come again in each wave.
		if finding.Nodes != "" || finding.Severity != notice.Note {
			w.say(fmt.Sprintf("    %s: %s [%s]", finding.Severity, finding, finding.Rule))
		}
	}
	w.say("    " + result.Summary())
	switch {
	case notice.Count(result.Findings, notice.Error) > 0:
		return errors.New("the test jobs have shown a fault")
	case len(result.Untested) > 0:
		return fmt.Errorf("could not test %s; resume a node that has been drained since its wave began, "+
			"or give srun what it needs in SRUN_OPTIONS", hostlist.Group(result.Untested))
	}
	return nil
}

// confirm also covers the nodes that have run no test job.
func (w *wave) confirm() error {
	if wrong := where(w.nodes, func(node string) bool { return w.controllerDiffers(w.after, node) }); len(wrong) > 0 {
		return fmt.Errorf("the controller does not have %s as the files do; see its log", wrong)
	}
	for _, node := range w.nodes {
		w.state.Nodes[node].Phase = tested
		w.state.Nodes[node].NeedsController = false
	}
	return nil
}
