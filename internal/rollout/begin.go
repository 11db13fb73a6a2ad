package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"gresgen/internal/change/output"
	"gresgen/internal/node/host"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
	"gresgen/internal/verify"
)

// How a run begins: it repairs what a killed run has left, finds the nodes that are still to
// be changed, and finds out what would stop it later.

func (e *engine) begin(action Action) error {
	e.say("roll-out " + e.plan.ID + ": " + e.plan.Summary)
	e.state.BlockedBy = ""
	// Other users can tell only by the saved process that it is running. A full disk must not hold the repair up.
	if e.store.saved != nil {
		_ = e.save()
	}
	if err := e.recover(); err != nil {
		return err
	}
	if e.isAtBoot {
		// After a power cut, the nodes may boot much later than this host.
		e.patience = e.settings.forRun
		return inTurn(e.waitForController, e.meetController, e.putSettingsBack, e.cancelTestJobs)
	}
	if err := inTurn(e.meetController, e.putSettingsBack, e.cancelTestJobs); err != nil {
		return err
	}
	if e.config.IsPrimaryDown {
		return errors.New(backupIsInControl)
	}
	wasFinished := e.state.Condition == finished
	for _, record := range e.state.Nodes {
		if record.Phase != failed {
			record.Wait = wait{}
		}
	}
	switch {
	case e.plan.Runs():
		e.steerCommand(action, e.seen)
	case e.state.GoesBack != (action == Back):
		e.turn()
		wasFinished = false
	}
	if err := e.reopen(wasFinished); err != nil {
		return err
	}
	e.state.Condition = active
	e.state.StoppedBy = ""
	e.state.StartedBy = cmp.Or(e.state.StartedBy, e.env.admin())
	e.state.LastProgress = e.cluster.Now()
	for _, node := range where(e.pending(), func(node string) bool { return e.settings.isSkipped[node] }) {
		if !e.state.Nodes[node].IsAltered {
			e.move(waiting, node)
		}
		e.state.Nodes[node].Wait = wait{Kind: skipped, Detail: "SKIP_NODES names it"}
	}
	// A bad GPU gets no more jobs, whatever else goes wrong.
	if slices.ContainsFunc(e.names, e.isUrgent) {
		if err := e.keepJobsOff(); err != nil {
			return err
		}
	}
	if err := inTurn(e.refusePowerSaving, e.rehearse, e.foretell); err != nil {
		return err
	}
	// An admin who accepts one node's result has not thereby repaired another.
	if action != Accept || len(e.seen) == 0 {
		e.move(taken, where(e.failures(), func(node string) bool { return !e.hosts.isSilent(node) })...)
	}
	if err := e.save(); err != nil {
		return err
	}
	e.patience = e.settings.wait
	e.goOnAtBoot(e.env)
	return nil
}

// foretell names the jobs that the change will strand, while an admin can still stop it.
func (e *engine) foretell() error {
	goal, err := e.goal()
	if err != nil || e.state.Waves > 0 || len(e.pending()) == 0 {
		return err
	}
	return e.sayWhatIsStranded(goal)
}

// recover puts the controller's files and daemons in order after a kill.
func (e *engine) recover() error {
	if output.Interrupted(filepath.Dir(e.plan.SlurmConf)) == "" && !e.state.IsRestarting {
		return e.loadSite()
	}
	return e.withLock(func() error {
		if err := cmp.Or(e.inSiteDirectory(output.RollBack), e.loadSite()); err != nil || !e.state.IsRestarting {
			return err
		}
		// It may be running, and then it must not be restarted.
		if err := e.cluster.StartController(e.ctx, remote.Start); err != nil {
			return controllerIsDown(err)
		}
		e.state.IsRestarting = false
		return e.startBackups()
	})
}

func (e *engine) meetController() error {
	if err := e.inspect(); err != nil {
		return fmt.Errorf("the controller does not answer: %w", err)
	}
	if !host.SameFile(e.config.SlurmConf, e.plan.SlurmConf) {
		const problem = "this roll-out changes %s, but the controller reads %s; make a new script for that file"
		return fmt.Errorf(problem, e.plan.SlurmConf, e.config.SlurmConf)
	}
	if e.config.Version != 0 && e.config.Version != e.version {
		e.version = e.config.Version
		if err := e.loadSite(); err != nil {
			return err
		}
	}
	if e.state.ReadSettings == nil {
		old, err := e.reviewedSite(false)
		if err != nil {
			return err
		}
		e.state.ReadSettings = settingsOf(old)
	}
	for _, content := range slices.Concat(slices.Collect(maps.Values(e.plan.Old)), slices.Collect(maps.Values(e.plan.New))) {
		e.state.Versions[remote.Sum(string(content))] = true
	}
	return e.look()
}

// reopen looks at the nodes that count as done. Only a run of a finished roll-out also probes them.
func (e *engine) reopen(wasFinished bool) error {
	inFiles, inController, err := e.undone(wasFinished)
	if err != nil {
		return err
	}
	undone := slices.Concat(inFiles, inController)
	if wasFinished && !e.state.GoesBack && !e.plan.Runs() {
		undone = append(undone, e.withUntrueLines(e.names)...)
	}
	e.move(waiting, undone...)
	if wasFinished && len(undone) > 0 {
		e.state.startOver()
	}
	return nil
}

// controllerDiffers reports whether the controller has a node otherwise than some files do.
func (e *engine) controllerDiffers(site *slurm.Site, node string) bool {
	live, isKnown := e.view.Nodes[node]
	def := site.Conf.Def(node)
	if def == nil || !isKnown {
		return (def != nil) != isKnown && !e.isAsleep(node)
	}
	return verify.NodeHazard(site, live) != verify.Hazard{}
}

// withUntrueLines returns the nodes for which the request would change the files once more.
func (e *engine) withUntrueLines(nodes []string) hostlist.Group {
	canProbe := func(node string) bool {
		return !e.isAsleep(node) && !e.settings.isSkipped[node] && e.plan.Nodes[node].Hardware != ""
	}
	targets, _ := e.probe(where(nodes, canProbe))
	result, refused := e.request(e.site, targets)
	goal, err := e.reviewedSite(true)
	return where(slurm.NamesOf(targets), func(node string) bool {
		_, wouldChange := result.Impact.Restarts[node]
		i := slices.IndexFunc(targets, func(target slurm.Target) bool { return target.Name == node })
		return (wouldChange || refused[node] != nil) && (err != nil || !e.hasReviewedLines(goal, targets[i]))
	})
}

// rehearse finds what would otherwise stop the roll-out only after its first restarts.
func (e *engine) rehearse() error {
	canAnswer := func(node string) bool {
		record := e.state.Nodes[node]
		return !e.isAsleep(node) && (record.Phase == failed || !record.commandHas(running))
	}
	nodes := where(e.unfinished(), canAnswer)
	if len(nodes) == 0 {
		return nil
	}
	answers := e.insist(nodes, remote.FindGresgen{})
	reached := where(nodes, func(node string) bool { return answers[node].IsWhole })
	// Once a node has been changed, pdsh is known to work.
	if len(reached) == 0 && !slices.ContainsFunc(e.names, func(node string) bool { return e.state.Nodes[node].Phase != waiting }) {
		return fmt.Errorf("cannot reach %s: %s; if no node can be reached, see that `pdsh -w NODE true` works, "+
			"for which Debian's pdsh needs PDSH_RCMD_TYPE=ssh", nodes, answers[nodes[0]].Problem())
	}
	if lacking := where(reached, func(node string) bool { return !answers[node].Succeeded() }); len(lacking) > 0 {
		return fmt.Errorf("gresgen is not installed on %s; install it, or name those nodes in SKIP_NODES", lacking)
	}
	testable := where(reached, e.needsEmpty)
	if len(testable) == 0 {
		return nil
	}
	// A new node will be in the partitions of the one that it is like.
	if e.plan.Like != "" {
		testable = append(testable, e.plan.Like)
	}
	request := verify.Request{Site: e.site, Targets: slurm.TargetsNamed(testable), SrunOptions: e.settings.srunOptions}
	if err := e.retry(func() error { return e.cluster.Rehearse(e.ctx, request) }); err != nil {
		return fmt.Errorf("Slurm would refuse the test jobs: %w; give srun what it needs in SRUN_OPTIONS, "+ //nolint:staticcheck // It is a name.
			"or name a user who may run jobs in TEST_USER", err)
	}
	return nil
}
