package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/change/impact"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/check"
	"gresgen/internal/parallel"
	"gresgen/internal/policy"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// Which lines a wave's nodes get, and whether those are what the admin has reviewed.

// probe returns the nodes that have given their inventory, and why each other one has not.
func (e *engine) probe(nodes []string) (targets []slurm.Target, problems map[string]error) {
	type probed struct {
		inv *inventory.Inventory
		err error
	}
	answers := e.insist(nodes, remote.Probe{})
	read := func(node string) probed {
		inv, err := e.inventoryIn(node, answers[node])
		return probed{inv, err}
	}
	problems = map[string]error{}
	for node, result := range parallel.Map(nodes, read) {
		if result.err != nil {
			problems[node] = result.err
		} else {
			targets = append(targets, slurm.Target{Name: node, Inv: result.inv})
		}
	}
	return targets, problems
}

func (e *engine) inventoryIn(node string, answer remote.Answer) (*inventory.Inventory, error) {
	if !answer.IsWhole {
		return nil, errors.New(unreachable(answer))
	}
	printed, complaint := remote.Probe{}.Read(answer)
	inv, err := inventory.Read(strings.NewReader(printed))
	if err != nil && complaint != "" {
		err = errors.New(complaint)
	}
	if err != nil {
		return nil, fmt.Errorf("`gresgen probe` gives no inventory there: %w", err)
	}
	other := e.site.Conf.NodeOfHost(inv.Host)
	if other != node && inv.Host != e.hostOf(node) && e.site.Conf.Def(other) != nil && e.hostOf(other) != "localhost" {
		return nil, errors.New("its host says that it is " + inv.Host)
	}
	return inv, nil
}

// request runs the plan's request for some nodes. Its result leaves out those that are refused.
func (e *engine) request(site *slurm.Site, targets []slurm.Target) (*sitesync.Result, map[string]error) {
	refused := map[string]error{}
	result, err := e.tryRequest(site, targets)
	if err == nil {
		return result, refused
	}
	e.findRefused(site, targets, err, refused)
	isRefused := func(target slurm.Target) bool { return refused[target.Name] != nil }
	others := slices.DeleteFunc(slices.Clone(targets), isRefused)
	if result, err = e.tryRequest(site, others); err == nil {
		return result, refused
	}
	// They are refused only together.
	for _, target := range others {
		refused[target.Name] = err
	}
	return unchanged(site), refused
}

// findRefused halves some nodes that are refused together, until it has those that are so alone.
func (e *engine) findRefused(site *slurm.Site, targets []slurm.Target, err error, refused map[string]error) {
	if len(targets) == 1 {
		refused[targets[0].Name] = err
		return
	}
	for half := range slices.Chunk(targets, (len(targets)+1)/2) {
		if _, err := e.tryRequest(site, half); err != nil {
			e.findRefused(site, half, err, refused)
		}
	}
}

func unchanged(site *slurm.Site) *sitesync.Result {
	return &sitesync.Result{Impact: &impact.Impact{Before: site, After: site}}
}

func (e *engine) tryRequest(site *slurm.Site, targets []slurm.Target) (*sitesync.Result, error) {
	if len(targets) == 0 {
		return unchanged(site), nil
	}
	request := sitesync.Request{Site: site, Targets: targets, Like: e.plan.Like, NodesAreChosen: true}
	request.Asked = func(target slurm.Target) (policy.Asked, error) { return e.policy.For(target.Inv.Host, target.Name) }
	for _, name := range hostlist.Without(slices.Sorted(maps.Keys(e.plan.Samples)), slurm.NamesOf(targets)) {
		request.Others = append(request.Others, slurm.Target{Name: name, Inv: e.plan.Samples[name]})
	}
	run := sitesync.Sync
	if e.plan.IsMigration {
		run = sitesync.Migrate
	}
	result, err := run(request)
	if err != nil {
		return nil, err
	}
	return result, cmp.Or(result.Broken, result.Verdict.AllowsScript(e.plan.Force))
}

// change returns the change for the wave's nodes, and takes out of the wave those that must not have theirs.
func (w *wave) change() (*sitesync.Result, error) {
	getsReviewedLines := func(node string) bool {
		return w.state.GoesBack || w.isAsleep(node) || w.reviewOf(node).Hardware == ""
	}
	copied := where(w.nodes, getsReviewedLines)
	requested := w.targetsOf(hostlist.Without(w.nodes, copied))
	copying, err := w.copyReviewedLines(copied)
	if err != nil || len(requested) == 0 {
		return copying, err
	}
	result, refused := w.request(copying.Impact.After, requested)
	judge := func(target slurm.Target) string {
		if err := refused[target.Name]; err != nil {
			return refusalOf(target.Name, err)
		}
		return w.whyNotReviewed(result.Impact, target)
	}
	reasons := map[string]string{}
	for target, why := range parallel.Map(requested, judge) {
		reasons[target.Name] = why
	}
	for _, node := range where(w.nodes, func(node string) bool { return reasons[node] != "" }) {
		w.setAside(node, reasons[node])
	}
	result.Impact.Before = w.site
	if result.Impact.Restarts == nil {
		result.Impact.Restarts = map[string]impact.Restart{}
	}
	maps.Copy(result.Impact.Restarts, copying.Impact.Restarts)
	return result, nil
}

func refusalOf(node string, err error) string {
	return strings.TrimPrefix(errlist.Split(err)[0].Error(), node+": ")
}

// noDevices stands for the hardware of a node without GPUs, since "" means that it was not reviewed.
const noDevices = "no GPUs"

// whyNotReviewed returns "" if the node's change is the reviewed one, or a part of it.
func (e *engine) whyNotReviewed(found *impact.Impact, target slurm.Target) string {
	const advice = "; make a new script for it"
	group := e.reviewOf(target.Name)
	devices := cmp.Or(plan.Describe(target.Inv), noDevices)
	restart, changes := found.Restarts[target.Name]
	switch {
	// A node that has its old hardware again after the command needs no change, and is not done.
	case !changes && e.state.Nodes[target.Name].Review == nil:
		return ""
	case devices != group.Hardware:
		return "its GPUs are not those that were reviewed, but " + devices + advice
	case restart.Slurmd && !group.Slurmd:
		return "its lines in gres.conf would change too, which was not reviewed" + advice
	}
	if more := hostlist.Without(plan.ChangesOf(found, target), group.Changes); len(more) > 0 {
		return "this was not reviewed: " + text.List(more) + advice
	}
	return ""
}

// copyReviewedLines is for the way back, and for nodes whose own hardware was not reviewed.
func (w *wave) copyReviewedLines(nodes []string) (*sitesync.Result, error) {
	if len(nodes) == 0 {
		return unchanged(w.site), nil
	}
	origin, originErr := w.origin()
	goal, err := w.goal()
	if err := cmp.Or(originErr, err); err != nil {
		return nil, err
	}
	for _, node := range nodes {
		known := []string{impact.Digest(origin, node), impact.Digest(goal, node), w.state.Nodes[node].Lines}
		if !slices.Contains(known, impact.Digest(w.site, node)) {
			w.setAside(node, "something else has changed its lines, and that change would be lost")
		}
	}
	return sitesync.Restore(w.site, goal, w.targetsOf(nodes))
}

// hasReviewedLines reports whether a node has the lines of the plan, and those are true of it.
func (e *engine) hasReviewedLines(goal *slurm.Site, target slurm.Target) bool {
	isReviewed := impact.Digest(e.site, target.Name) == impact.Digest(goal, target.Name)
	return isReviewed && len(check.Errors(e.site, target)) == 0
}

// useReviewedText makes the last wave end in the very bytes of the plan, unless something else has changed the files.
func (w *wave) useReviewedText() error {
	if !w.state.Written[sumOf(w.before.Files)] {
		return nil
	}
	isInWave := hostlist.Set(w.nodes)
	isLeft := func(node string) bool { return w.state.Nodes[node].Phase != done && !isInWave[node] }
	if !slices.ContainsFunc(w.names, isLeft) {
		goal, err := w.goal()
		if err != nil {
			return err
		}
		differs := func(node string) bool { return impact.Digest(w.after, node) != impact.Digest(goal, node) }
		if !slices.ContainsFunc(w.names, differs) {
			w.after = goal
		}
	}
	w.state.Written[sumOf(w.after.Files)] = true
	return nil
}

// sumOf returns one checksum for a site's files. An empty file counts as none.
func sumOf(files slurm.Files) string {
	var sums strings.Builder
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if files[path] != "" {
			sums.WriteString(remote.Sum(files[path]))
		}
	}
	return remote.Sum(sums.String())
}
