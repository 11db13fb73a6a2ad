// Package sitesync works out the change that makes a site's own gres.conf and node
// lines true to its hardware. It writes nothing.
package sitesync

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/choices"
	"gresgen/internal/config"
	"gresgen/internal/errlist"
	"gresgen/internal/hostlist"
	"gresgen/internal/planner"
	"gresgen/internal/report"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Request is a site, and the nodes to make it true for.
type Request struct {
	Site *slurm.Site
	// Targets must have inventories.
	Targets []slurm.Target
	// Asked returns what the flags and the config file ask for on a node.
	Asked func(slurm.Target) ([]config.Change, error)
	// WholeFleet says that the targets are meant to be all of the site's GPU nodes.
	WholeFleet bool
}

// Result is the change. It is empty if the site is already true.
type Result struct {
	// Files holds the new text of each file that changes.
	Files   slurm.Files
	Notices []generator.Notice
	// GresChanges shows the old and new Gres= of each defined node whose value changes. It is empty if none does.
	GresChanges string
	Steps       string
}

type syncer struct {
	Request
	chosen  *choices.Site
	plans   planner.Planner
	notices report.Notices
}

// Run returns the change, after check has found no new error in it.
func Run(request Request) (*Result, error) {
	if err := check.Unreadable(request.Site); err != nil {
		return nil, err
	}
	s := &syncer{Request: request}
	changed, err := s.planNodes()
	if err != nil {
		return nil, err
	}
	result := &Result{Files: slurm.Files{}}
	if len(changed) > 0 {
		s.followNeighbors(changed)
		result.Files, err = s.edit(changed)
		if err != nil {
			return nil, err
		}
		if err := s.verify(changed, result.Files); err != nil {
			return nil, err
		}
		result.GresChanges = describeGresChanges(changed)
		result.Steps = s.rollout(changed, result.Files).Steps()
	}
	if s.WholeFleet {
		s.notices.WarnOfMissingInventories(s.Site.GPUNodesBesides(s.Targets))
	}
	result.Notices = s.notices.All(len(s.Targets) > 1)
	return result, nil
}

// planNodes returns the nodes for which something has to change.
func (s *syncer) planNodes() (changed []*node, err error) {
	var models []*slurm.Node
	for _, target := range s.Targets {
		if model := s.Site.Resolve(target); s.canSync(model) {
			models = append(models, model)
		}
	}
	s.chosen = choices.Read(s.Site, models, choices.Updated)
	var problems []error
	for _, model := range models {
		n, err := s.planNode(model)
		if err != nil {
			problems = append(problems, errlist.Prefix(model.Name, err))
			continue
		}
		for _, notice := range n.plan.Notices {
			if notice.Level == generator.Warning {
				s.notices.Add(model.Name, notice)
			}
		}
		if n.changes() {
			changed = append(changed, n)
		}
	}
	problems = append(problems, s.refuseSpreadingFence(changed))
	return changed, errors.Join(problems...)
}

// refuseSpreadingFence stops an --exclude that is meant for one node's lost GPU from
// also fencing the working GPUs that other nodes have at the same address.
func (s *syncer) refuseSpreadingFence(changed []*node) error {
	for _, broken := range changed {
		for _, selector := range broken.selectorsOfLostGPUs() {
			var healthy []string
			for _, n := range changed {
				if n != broken && n.fencesWorkingGPU(selector) {
					healthy = append(healthy, n.model.Name)
				}
			}
			if len(healthy) > 0 {
				return fmt.Errorf("%s picks a lost GPU of %s, but also working GPUs of %s; "+
					"run sync with it for the inventory of %[2]s alone",
					selector.Origin, broken.model.Name, hostlist.Compress(healthy))
			}
		}
	}
	return nil
}

func (s *syncer) canSync(n *slurm.Node) bool {
	hasNoGPU := len(n.Inv.Faults) == 1 && n.Inv.Faults[0].Kind == inventory.FaultNoGPU
	switch {
	case hasNoGPU && (!s.Site.ExpectsNVIDIA(n.Name) || s.Site.Conf.Def(n.Name) == nil):
	case s.Site.HasOtherVendors(n.Name):
		s.notices.Warn(n.Name, "the files give the node another vendor's GPUs, so it is left as it is")
	case slices.ContainsFunc(n.IdentifyLines(n.LinesOf(slurm.GPU)), n.IsUnverifiable):
		s.notices.Warn(n.Name, "an inventory does not show where the node's File= names lead, so it is left as it is; "+
			"run `gresgen sync` on the node itself")
	default:
		return true
	}
	return false
}

// verify refuses a result that has a new error, or that changes any other node.
func (s *syncer) verify(changed []*node, files slurm.Files) error {
	after, err := s.Site.With(files)
	if err != nil {
		return err
	}
	targets := make([]slurm.Target, len(changed))
	for i, n := range changed {
		// The links of stable names are created later, as one of the steps.
		targets[i] = slurm.Target{Name: n.model.Name, Inv: n.model.Inv}
		if n.keepsOwnLinks() {
			targets[i].Lookup = n.model.Lookup
		}
	}
	var problems []error
	for _, f := range check.NewErrors(s.Site, after, targets) {
		problems = append(problems, errlist.Prefix(f.Nodes, fmt.Errorf(
			"nothing is changed, since the result would have a new error: %s [%s]; %s", f.Message, f.Rule, f.Fix)))
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	if others := othersAffected(s.Site, after, targets); len(others) > 0 {
		return fmt.Errorf("nothing is changed, since the change would also affect %s; "+
			"give those nodes lines of their own, with NodeName= and their own lists", hostlist.Compress(others))
	}
	s.warnOfWeaknesses(after, changed)
	return nil
}

// othersAffected returns the nodes besides the targets of which Slurm would know something else.
func othersAffected(before, after *slurm.Site, targets []slurm.Target) (affected []string) {
	isTarget := make(map[string]bool, len(targets))
	for _, target := range targets {
		isTarget[target.Name] = true
	}
	keysAfter := map[*slurm.NodeDef][]map[string]string{}
	for _, def := range before.Conf.Defs {
		if !slices.ContainsFunc(def.Names, func(name string) bool { return !isTarget[name] }) {
			continue
		}
		for i, keys := range def.KeysByNode() {
			name := def.Names[i]
			if isTarget[name] {
				continue
			}
			fresh := after.Conf.Def(name)
			if keysAfter[fresh] == nil {
				keysAfter[fresh] = fresh.KeysByNode()
			}
			sameKeys := maps.Equal(keys, keysAfter[fresh][slices.Index(fresh.Names, name)])
			if !sameKeys || !slices.Equal(offeredLines(before, name), offeredLines(after, name)) {
				affected = append(affected, name)
			}
		}
	}
	return affected
}

// offeredLines returns what the lines behind a node's Gres= say, in the order in which Slurm reads them.
func offeredLines(site *slurm.Site, name string) (lines []string) {
	all := site.Gres.For(name)
	for _, gres := range site.Conf.Def(name).Offers.Names() {
		for _, line := range slurm.LinesOf(all, gres) {
			values := []string{line.Name, line.Type, line.FileList, line.Count, line.Cores, line.Links, line.Flags}
			lines = append(lines, strings.Join(values, " "))
		}
	}
	if len(lines) > 0 || site.Conf.Def(name).Offers.Of(slurm.GPU).Total() > 0 {
		lines = append(lines, string(site.DetectorOf(name)))
	}
	return lines
}

// warnOfWeaknesses tells of what the changed nodes now need from the rest of the site.
func (s *syncer) warnOfWeaknesses(after *slurm.Site, changed []*node) {
	isConstrained := after.ConstrainsDevices() && after.Conf.Get("TaskPlugin").Has("cgroup")
	for _, n := range changed {
		name := n.model.Name
		if n.plan.Nodes[0].ConstrainDevices && !isConstrained {
			s.notices.Warn(name, "Slurm's GPU numbers here are not CUDA's, so jobs will use each other's GPUs "+
				"unless cgroup.conf has ConstrainDevices=yes and slurm.conf has TaskPlugin=task/cgroup")
		}
		if n.writesSlices() && after.Conf.Get("TaskProlog").Value == "" {
			s.notices.Hint(name, "jobs with several MIG slices need `gresgen task-prolog` in Slurm's TaskProlog")
		}
		if n.settings.KeepNVML && after.Conf.Def(name).IsCloud() && !after.Version.Has(slurm.DetectsOnCloudNodes) {
			s.notices.Warn(name, "the controller reads no lines for a cloud node with AutoDetect on, so it will not know "+
				"where the GPUs are while the node is off; leave --keep-nvml off for cloud nodes")
		}
	}
}

func describeGresChanges(changed []*node) string {
	type gresChange struct{ old, new string }
	var order []gresChange
	nodes := map[gresChange][]string{}
	for _, n := range changed {
		if !n.isNew && n.gres != n.model.Def.Gres.Value {
			key := gresChange{old: n.model.Def.Gres.Value, new: n.gres}
			if nodes[key] == nil {
				order = append(order, key)
			}
			nodes[key] = append(nodes[key], n.model.Name)
		}
	}
	shown := func(gres string) string {
		if gres == "" {
			return "no Gres="
		}
		return "Gres=" + text.Line(gres)
	}
	var out strings.Builder
	for _, key := range order {
		fmt.Fprintf(&out, "%s:\n  old: %s\n  new: %s\n",
			text.Line(hostlist.Compress(nodes[key])), shown(key.old), shown(key.new))
	}
	return out.String()
}

func (s *syncer) rollout(changed []*node, files slurm.Files) report.Rollout {
	var rollout report.Rollout
	for _, n := range changed {
		name := n.model.Name
		devicesChange := n.lines.any() || n.gres != n.model.Def.Gres.Value
		rollout.Restart = append(rollout.Restart, name)
		if !n.isNew && devicesChange {
			rollout.Drain = append(rollout.Drain, name)
		}
		if n.plan.Groups[0].StableNames && n.lines.any() {
			rollout.Link = append(rollout.Link, name)
		}
		rollout.RestartAll = rollout.RestartAll || n.isNew
	}
	rollout.RestartAll = rollout.RestartAll || len(s.missingGresTypes(changed)) > 0
	rollout.Install = []string{"copy " + strings.Join(slices.Sorted(maps.Keys(files)), " and ") +
		" to the controller, and to every node unless the cluster is configless"}
	return rollout
}
