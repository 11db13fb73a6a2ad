// Package sitesync works out the change that makes a site's own gres.conf and node
// lines true to its hardware. It writes nothing. Each node takes one way: bind its lines to
// its devices, fill in what new devices get, apply what is asked, and edit what differs.
package sitesync

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/change/impact"
	"gresgen/internal/change/verdict"
	"gresgen/internal/check"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/notice"
	"gresgen/internal/parallel"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// Request is a site, and the nodes to make it true for.
type Request struct {
	Site *slurm.Site
	// Targets must have inventories. So must Others, which are not changed, and only show what the site's types mean.
	Targets, Others []slurm.Target
	// Asked returns what the flags and the config file ask for on a node.
	Asked func(slurm.Target) (policy.Asked, error)
	// Like is the node that new nodes follow, or "".
	Like string
	// NodesAreChosen says that the admin has named the nodes, and has not just passed on a fleet's inventories.
	NodesAreChosen bool
	// Flags are those of the command line. What they ask of a node must be done or refused.
	Flags []policy.Flag
}

// Result is the change. It has no files if the site is already true.
type Result struct {
	// Files holds the new text of each file that changes.
	Files   slurm.Files
	Impact  *impact.Impact
	Verdict verdict.Verdict
	// Notices include the verdict's.
	Notices []notice.Notice
	// Broken says why the hardware of some nodes cannot be trusted, or is nil. The change is then for Working alone.
	Broken  error
	Working hostlist.Group
}

// syncer is a request while it is worked on.
type syncer struct {
	Request
	command verdict.Command
	// heading goes above the lines of nodes that had none.
	heading edit.Text
	// modeled is the site by which nodes are modeled. It may have more names in GresTypes= than Site.
	modeled *slurm.Site
	// learned fills in what new devices get. It is nil where Slurm is to keep the devices that it has.
	learned *devices.Site
	// tell says what there is to say about a node's change.
	tell func(*node)

	notices  notice.List
	refusals []error
	fence    spreadingFence
}

const syncHeading = "# Added by `gresgen sync`."

// Sync returns the change, or the reason why there can be none.
func Sync(request Request) (*Result, error) {
	site := request.Site
	if err := cmp.Or(check.Unreadable(site), check.BadReminders(site)); err != nil {
		return nil, err
	}
	if request.Like != "" && site.Conf.Def(request.Like) == nil {
		return nil, fmt.Errorf("--like %s: %s has no such node", text.Quote(request.Like), site.Conf.Path)
	}
	s := &syncer{Request: request, command: verdict.Sync, heading: syncHeading, tell: (*node).tellOfSync}
	targets := slices.DeleteFunc(slices.Clone(request.Targets), func(target slurm.Target) bool { return !s.canSync(target) })
	if s.refusals != nil {
		return nil, errors.Join(s.refusals...)
	}
	for _, odd := range check.OddNodes(site, targets) {
		s.notices.Warn("", odd.Message, odd.Fix)
	}
	s.modeled = withGresTypesOf(site, targets)
	s.learned = devices.Learn(s.modeled, slices.Concat(targets, request.Others))
	return s.run(targets)
}

// withGresTypesOf returns the site as it is once GresTypes= has the GPUs and shares of some nodes.
// Slurm ignores what it lacks, but the lines still say what the admin means.
func withGresTypesOf(site *slurm.Site, targets []slurm.Target) *slurm.Site {
	completed := *site
	completed.GresTypes = slices.Clone(site.GresTypes)
	for _, target := range targets {
		def := cmp.Or(site.Conf.Def(target.Name), &slurm.NodeDef{})
		for _, entry := range def.Offers {
			if slices.Contains(slurm.TypedNames, entry.Name) && !slices.Contains(completed.GresTypes, entry.Name) {
				completed.GresTypes = append(completed.GresTypes, entry.Name)
			}
		}
	}
	return &completed
}

func (s *syncer) canSync(target slurm.Target) bool {
	name := target.Name
	faults := target.Inv.Faults
	hasNoGPU := len(faults) == 1 && faults[0].Kind == inventory.FaultNoGPU
	switch {
	case hasNoGPU && (!s.Site.ExpectsNVIDIA(name) || s.Site.Conf.Def(name) == nil):
	case s.Site.HasOtherVendors(name):
		// A fleet's inventories may include such nodes, whatever is asked of the others.
		isMeant := s.NodesAreChosen || len(s.Targets) == 1
		isAsked := isMeant && s.asksOfEach(name) || slices.ContainsFunc(s.Flags, selectsDevices) && s.selectsIn(target)
		s.leaveAlone(name, "the files give the node another vendor's GPUs", "", isAsked)
	case s.Site.HasUnverifiableFiles(target):
		s.leaveAlone(name, "an inventory does not show where the node's File= names lead",
			"run `gresgen sync` on the node itself", s.asksOfEach(name) || s.selectsIn(target))
	default:
		return true
	}
	return false
}

func (s *syncer) leaveAlone(node, why, fix string, isAsked bool) {
	if isAsked {
		refusal := notice.Notice{Nodes: node, Message: why + ", so what you ask for cannot be done there", Fix: cmp.Or(fix, "leave it out with --nodes")}
		s.refusals = append(s.refusals, errors.New(refusal.String()))
	} else {
		s.notices.Warn(node, why+", so it is left as it is", fix)
	}
}

func selectsDevices(flag policy.Flag) bool {
	return flag.Name == "exclude" || flag.Name == "omit"
}

// asksOfEach reports whether the command line asks something of a node, whatever its devices are.
func (s *syncer) asksOfEach(node string) bool {
	howToRead := []string{"slurm-version", "node-name", "expect", "create-devices", "skip-unavailable", "allow-empty"}
	asksForChange := func(flag policy.Flag) bool { return !selectsDevices(flag) && !slices.Contains(howToRead, flag.Name) }
	return slices.ContainsFunc(s.Flags, asksForChange) || s.Like != "" && s.Site.Conf.Def(node) == nil
}

// selectsIn also counts the config file, since silence would say that the device is out of service.
func (s *syncer) selectsIn(target slurm.Target) bool {
	asked, _ := s.Asked(target)
	applying := asked.For(devfile.AllDevices(target.Inv), nil, selector.Usage{})
	return len(applying.Exclude)+len(applying.Omit) > 0
}

func (s *syncer) run(targets []slurm.Target) (*Result, error) {
	result := &Result{}
	changes, err := s.planNodes(targets, result)
	if err != nil {
		return nil, err
	}
	change := impact.Change{
		Before:         s.Site,
		Subjects:       subjectsOf(changes),
		HasOwnGresConf: check.NodesWithOwnGresConf(s.Site, s.Targets),
	}
	files, err := s.edit(changes, change.HasOwnGresConf)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		s.warnOfErrors("", check.OfSite(s.Site, targets).Errors())
	}
	if err := result.compare(change, files); err != nil {
		return nil, err
	}

	if !s.NodesAreChosen {
		s.fence.report(result.Impact)
	}
	withNodes := len(s.Targets) > 1
	result.Verdict = verdict.Judge(s.command, result.Impact, withNodes)
	result.Notices = append(s.notices.All(withNodes), result.Verdict.Notices...)
	return result, result.Verdict.Refusal
}

// planNodes returns a change for each node that needs one, and records which nodes are broken.
func (s *syncer) planNodes(targets []slurm.Target, result *Result) (changes []*change, err error) {
	var problems, broken []error
	usage := selector.Usage{}
	for target, n := range parallel.Map(targets, s.planNode) {
		usage.Include(n.usage)
		switch {
		case check.IsHardwareError(n.err):
			broken = append(broken, errlist.Prefix(target.Name, n.err))
			continue
		case n.err != nil:
			problems = append(problems, errlist.Prefix(target.Name, n.err))
			continue
		}
		result.Working = append(result.Working, target.Name)
		for _, said := range n.notices {
			s.notices.Add(said, target.Name)
		}
		s.warnOfErrors(target.Name, n.remainingErrors)
		s.fence.add(n)
		if !n.isEmpty() {
			changes = append(changes, n.change)
		}
	}
	s.warnOfUnusedSelectors(usage)
	result.Broken = errors.Join(broken...)
	if len(problems) > 0 || len(result.Working) == 0 {
		problems = append(problems, broken...)
	}
	return changes, errors.Join(append(problems, s.fence.refusal())...)
}

// warnOfErrors is for the errors that check finds where nothing changes. The verdict has those of the changed nodes.
func (s *syncer) warnOfErrors(node string, findings []check.Finding) {
	for _, f := range findings {
		s.notices.Warn(node, impact.Unfixed(f), f.Fix)
	}
}

// warnOfUnusedSelectors leaves out those of a config file, if it may be for nodes that this run does not see.
func (s *syncer) warnOfUnusedSelectors(usage selector.Usage) {
	if len(s.Site.GPUNodesBesides(s.Targets)) > 0 {
		maps.DeleteFunc(usage, func(origin string, _ bool) bool { return !policy.IsFlag(origin) })
	}
	for _, warning := range usage.Warnings() {
		s.notices.Warn("", warning, "")
	}
}

// compare records the edited files, and what they do. If prices must follow the types, that is one more edit.
func (r *Result) compare(change impact.Change, files slurm.Files) (err error) {
	r.Files = slurm.Files{}
	r.Impact = &impact.Impact{Before: change.Before, After: change.Before, HasOwnGresConf: change.HasOwnGresConf}
	for ; len(files) > 0; files = followTypes(r.Impact) {
		maps.Copy(r.Files, files)
		if change.After, err = change.Before.With(r.Files); err != nil {
			return err
		}
		r.Impact = impact.Compare(change)
	}
	return nil
}
