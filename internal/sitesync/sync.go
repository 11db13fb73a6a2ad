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
	notices report.Notices
	// withOwnFiles are the GPU nodes that cannot be reading this gres.conf.
	withOwnFiles map[string]bool
}

// Run returns the change, after check has found no new error in it.
func Run(request Request) (*Result, error) {
	if err := check.Unreadable(request.Site); err != nil {
		return nil, err
	}
	s := &syncer{Request: request}
	changes, err := s.planNodes()
	if err != nil {
		return nil, err
	}
	result := &Result{Files: slurm.Files{}}
	if len(changes) > 0 {
		result, err = s.resultOf(changes)
		if err != nil {
			return nil, err
		}
	}
	if s.WholeFleet {
		s.notices.WarnOfMissingInventories(s.Site.GPUNodesBesides(s.Targets))
	}
	result.Notices = s.notices.All(len(s.Targets) > 1)
	return result, nil
}

func (s *syncer) resultOf(changes []*change) (*Result, error) {
	if err := s.followNeighbors(changes); err != nil {
		return nil, err
	}
	s.findNodesWithOwnFiles()
	files, err := s.edit(changes)
	if err != nil {
		return nil, err
	}
	s.warnOfWeaknesses(changes)
	result := &Result{Files: files, GresChanges: describeGresChanges(changes), Steps: s.rollout(changes, files).Steps()}
	// This comes last, so that a fleet's changes are freed while its new files are read.
	return result, s.verify(targetsAfter(changes), files)
}

// findNodesWithOwnFiles recognizes a site in which each node, or each kind of node, has its own gres.conf.
func (s *syncer) findNodesWithOwnFiles() {
	s.withOwnFiles = map[string]bool{}
	if len(slurm.LinesOf(s.Site.Gres.Lines, slurm.GPU)) == 0 {
		return
	}
	named := map[string]bool{}
	for _, name := range s.Site.Gres.Nodes() {
		named[name] = true
	}
	for _, name := range s.Site.GPUNodesBesides(s.Targets) {
		if !named[name] && check.HasOwnGresConf(s.Site, name) {
			s.withOwnFiles[name] = true
		}
	}
}

// planNodes returns a change for each node that needs one.
func (s *syncer) planNodes() (changes []*change, err error) {
	var models []*slurm.Node
	for _, target := range s.Targets {
		if model := s.Site.Resolve(target); s.canSync(model) {
			models = append(models, model)
		}
	}
	s.chosen = choices.Read(s.Site, models, choices.Updated)
	var problems []error
	for i, model := range models {
		// A fleet's models are large, and each is needed only once more.
		models[i] = nil
		n, err := s.planNode(model)
		if err != nil {
			problems = append(problems, errlist.Prefix(model.Name, err))
		} else if !n.isEmpty() {
			changes = append(changes, n.change)
		}
	}
	problems = append(problems, refuseSpreadingFence(changes))
	return changes, errors.Join(problems...)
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

func describeGresChanges(changes []*change) string {
	type gresChange struct{ old, new string }
	var order []gresChange
	nodes := map[gresChange][]string{}
	for _, c := range changes {
		if !c.isNew && c.changesGres() {
			key := gresChange{old: c.def.Gres.Value, new: c.gres}
			if nodes[key] == nil {
				order = append(order, key)
			}
			nodes[key] = append(nodes[key], c.Name)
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

func (s *syncer) rollout(changes []*change, files slurm.Files) report.Rollout {
	var rollout report.Rollout
	for _, c := range changes {
		name := c.Name
		devicesChange := c.lines.any() || c.changesGres()
		rollout.Restart = append(rollout.Restart, name)
		if !c.isNew && devicesChange {
			rollout.Drain = append(rollout.Drain, name)
		}
		if c.stableNames && c.lines.any() {
			rollout.Link = append(rollout.Link, name)
		}
		rollout.RestartAll = rollout.RestartAll || c.isNew
	}
	rollout.RestartAll = rollout.RestartAll || len(s.missingGresTypes(changes)) > 0
	rollout.Install = s.installSteps(files, rollout.Restart)
	return rollout
}

func (s *syncer) installSteps(files slurm.Files, changed []string) (steps []string) {
	shared := slices.Sorted(maps.Keys(files))
	gresConf := s.Site.Gres.Path
	if _, changes := files[gresConf]; changes && len(s.withOwnFiles) > 0 {
		shared = slices.DeleteFunc(shared, func(path string) bool { return path == gresConf })
		steps = append(steps, "put "+gresConf+" on "+hostlist.Compress(changed)+" only; "+
			"it does not fit "+hostlist.Compress(slices.Collect(maps.Keys(s.withOwnFiles)))+", which must have their own")
	}
	if len(shared) > 0 {
		steps = append(steps, "copy "+strings.Join(shared, " and ")+
			" to the controller, and to every node unless the cluster is configless")
	}
	return steps
}
