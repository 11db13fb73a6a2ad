// Package sitesync works out the change that makes a site's own gres.conf and node
// lines true to its hardware. It writes nothing. Run is the whole way, from the
// inventories to the verdict; each of its steps has a file of its own.
package sitesync

import (
	"errors"
	"fmt"
	"maps"

	"gresgen/generator/inventory"
	"gresgen/internal/change/choices"
	"gresgen/internal/change/impact"
	"gresgen/internal/change/verdict"
	"gresgen/internal/check"
	"gresgen/internal/notice"
	"gresgen/internal/parallel"
	"gresgen/internal/planner"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// Request is a site, and the nodes to make it true for.
type Request struct {
	Site *slurm.Site
	// Targets must have inventories.
	Targets []slurm.Target
	// Asked returns what the flags and the config file ask for on a node.
	Asked func(slurm.Target) ([]policy.Change, error)
	// Command is the column of the table of verdicts. Migrate is also a preset:
	// explicit lines for the nodes on AutoDetect, and nothing else changes.
	Command verdict.Command
	// Like is the node that new nodes take after, or "".
	Like string
}

// Result is the change. It has no files if the site is already true.
type Result struct {
	// Files holds the new text of each file that changes.
	Files   slurm.Files
	Impact  *impact.Impact
	Verdict verdict.Verdict
	// Notices include the verdict's.
	Notices []notice.Notice
	// Broken says why the hardware of some nodes cannot be trusted, or is nil. The change is then for Others alone.
	Broken error
	Others hostlist.Group
}

// syncer is a request while it is worked on.
type syncer struct {
	Request
	chosen  *choices.Site
	notices notice.List
	// isUsed says, by its origin, whether a selector that was asked for picks a device on any node.
	isUsed map[string]bool
	// broken has an error for each node that is left alone, and working has the others.
	broken  []error
	working hostlist.Group
}

// Run returns the change, or the reason why there can be none.
func Run(request Request) (*Result, error) {
	if err := check.Unreadable(request.Site); err != nil {
		return nil, err
	}
	if request.Like != "" && request.Site.Conf.Def(request.Like) == nil {
		return nil, fmt.Errorf("--like %s: %s has no such node", text.Quote(request.Like), request.Site.Conf.Path)
	}
	s := &syncer{Request: request, isUsed: map[string]bool{}}

	// 1. Read what the site has chosen, from its files and all of the hardware.
	targets, err := s.readChoices()
	if err != nil {
		return nil, err
	}
	// 2. For each node: its intent, its plan, and what must change for its lines to say that.
	changes, err := s.planNodes(targets)
	if err != nil {
		return nil, err
	}
	if err := s.followNeighbors(changes); err != nil {
		return nil, err
	}

	// 3. Edit the text.
	subjects := subjectsOf(changes)
	elsewhere := check.NodesWithOwnGresConf(s.Site, s.Targets)
	files, err := s.edit(changes, elsewhere)
	if err != nil {
		return nil, err
	}

	// 4. Compare the site before and after. If prices must follow the types, that is one more edit.
	result := &Result{Files: slurm.Files{}, Impact: &impact.Impact{Before: s.Site, After: s.Site}}
	for ; len(files) > 0; files = followTypes(result.Impact) {
		maps.Copy(result.Files, files)
		after, err := s.Site.With(result.Files)
		if err != nil {
			return nil, err
		}
		result.Impact = impact.Compare(
			impact.Change{Before: s.Site, After: after, Subjects: subjects, Elsewhere: elsewhere},
		)
	}

	result.Broken = errors.Join(s.broken...)
	result.Others = s.working

	// 5. Look the effects up in the table of verdicts.
	withNodes := len(s.Targets) > 1
	result.Verdict = verdict.Judge(s.Command, result.Impact, withNodes)
	result.Notices = append(s.notices.All(withNodes), result.Verdict.Notices...)
	return result, result.Verdict.Refusal
}

func (s *syncer) migrates() bool { return s.Command == verdict.Migrate }

// readChoices returns the nodes that can be worked on, and says why the others cannot.
func (s *syncer) readChoices() (targets []slurm.Target, err error) {
	if s.migrates() {
		// Every device keeps what it has, so nothing needs to be learned from other nodes.
		s.chosen = choices.Read(s.Site, nil, choices.AsIs)
		return s.admitToMigration()
	}
	for _, target := range s.Targets {
		if s.canSync(target) {
			targets = append(targets, target)
		}
	}
	s.chosen = choices.Read(s.Site, targets, choices.Updated)
	for _, odd := range check.OddNodes(s.Site, targets) {
		s.notices.Warn("", odd.Message, odd.Fix)
	}
	return targets, nil
}

func (s *syncer) canSync(target slurm.Target) bool {
	name := target.Name
	faults := target.Inv.Faults
	hasNoGPU := len(faults) == 1 && faults[0].Kind == inventory.FaultNoGPU
	switch {
	case hasNoGPU && (!s.Site.ExpectsNVIDIA(name) || s.Site.Conf.Def(name) == nil):
	case s.Site.HasOtherVendors(name):
		s.notices.Warn(name, "the files give the node another vendor's GPUs, so it is left as it is", "")
	case s.Site.HasUnverifiableFiles(target):
		s.notices.Warn(name, "an inventory does not show where the node's File= names lead, so it is left as it is",
			"run `gresgen sync` on the node itself")
	default:
		return true
	}
	return false
}

// planNodes returns a change for each node that needs one.
func (s *syncer) planNodes(targets []slurm.Target) (changes []*change, err error) {
	var problems []error
	var fence spreadingFence
	for target, model := range parallel.Map(targets, s.Site.Resolve) {
		if s.migrates() && !s.hasGPUsToMigrate(model) {
			continue
		}
		n, err := s.planNode(model)
		if planner.IsHardwareError(err) && !s.migrates() {
			s.broken = append(s.broken, errlist.Prefix(target.Name, err))
			continue
		}
		if err != nil {
			problems = append(problems, errlist.Prefix(target.Name, err))
			continue
		}
		s.working = append(s.working, target.Name)
		s.tellOf(n)
		fence.add(n)
		if !n.isEmpty() {
			changes = append(changes, n.change)
		}
	}
	s.warnOfUnusedSelectors()
	if len(problems) > 0 || len(s.working) == 0 {
		problems = append(problems, s.broken...)
	}
	return changes, errors.Join(append(problems, fence.refusal())...)
}
