package rollout

import (
	"errors"
	"time"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// What a run knows of the cluster, of its files and of the plan.

func (e *engine) look() error {
	err := e.retry(func() (err error) {
		view, err := e.cluster.Look(e.ctx)
		if err == nil {
			e.view = view
		}
		return err
	})
	if err != nil {
		return err
	}
	now := e.cluster.Now()
	e.emptyBy = map[string]time.Time{}
	for _, job := range e.view.Jobs {
		for _, node := range job.Nodes {
			e.emptyBy[node] = later(e.emptyBy[node], limitOf(job))
		}
	}
	for name, node := range e.view.Nodes {
		if _, hasJobs := e.emptyBy[name]; !hasJobs && node.Is("ALLOCATED", "MIXED", "COMPLETING") {
			e.emptyBy[name] = now
		}
	}
	e.noteAdminsReasons()
	return nil
}

// noTimeLimit is the end of a job that has none.
var noTimeLimit = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// waitFor looks at the cluster until none of some nodes is late, or WAIT_SECONDS have passed. It returns those that still are.
func (e *engine) waitFor(nodes hostlist.Group, isLate func(node string) bool) (hostlist.Group, error) {
	for deadline := e.cluster.Now().Add(e.settings.wait); len(nodes) > 0; e.cluster.Sleep(e.ctx, 300*time.Millisecond) {
		err := e.look()
		if err == nil {
			nodes = where(nodes, isLate)
		}
		if len(nodes) == 0 || e.cluster.Now().After(deadline) || errors.Is(err, errInterrupted) {
			return nodes, err
		}
	}
	return nil, nil
}

func (e *engine) isEmpty(node string) bool {
	_, hasJobs := e.emptyBy[node]
	return !hasJobs
}

// isAsleep also knows the cloud nodes that Slurm 22.05 hides.
func (e *engine) isAsleep(node string) bool {
	live, isKnown := e.view.Nodes[node]
	def := e.site.Conf.Def(node)
	return live.IsAsleep() || !isKnown && def != nil && def.IsCloud()
}

// needsEmpty reports whether a node's change restarts its slurmd.
func (e *engine) needsEmpty(node string) bool { return e.plan.Nodes[node].Slurmd }

func (e *engine) needsController(node string) bool {
	record := e.state.Nodes[node]
	isExpected := !record.IsAltered && e.plan.Nodes[node].Controller && !e.state.SparesController
	return record.NeedsController || isExpected || e.mustJoin[node]
}

// isUrgent reports whether a node still offers a device that it must not.
func (e *engine) isUrgent(node string) bool {
	return e.plan.Nodes[node].Leaving > 0 && !e.state.GoesBack && e.state.Nodes[node].Phase != done && !e.settings.isSkipped[node]
}

// reviewOf returns the change that a node may get.
func (e *engine) reviewOf(node string) *plan.Group {
	if review := e.state.Nodes[node].Review; review != nil {
		return review
	}
	return e.plan.Nodes[node]
}

func (e *engine) loadSite() (err error) {
	site, err := slurm.Load(slurm.Files{}, e.plan.SlurmConf, e.plan.GresConf, e.version)
	if err == nil {
		e.site = site
	}
	return err
}

// origin and goal return the plan's site at the start and at the end of the way that the roll-out is going.
func (e *engine) origin() (*slurm.Site, error) { return e.reviewedSite(e.state.GoesBack) }
func (e *engine) goal() (*slurm.Site, error)   { return e.reviewedSite(!e.state.GoesBack) }

// reviewedSite returns the plan's site before or after its change.
func (e *engine) reviewedSite(isChanged bool) (*slurm.Site, error) {
	if site := e.reviewed[isChanged]; site != nil {
		return site, nil
	}
	site, err := slurm.Load(e.plan.Files(isChanged), e.plan.SlurmConf, e.plan.GresConf, e.version)
	e.reviewed[isChanged] = site
	return site, err
}
