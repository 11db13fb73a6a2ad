package impact

import (
	"maps"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/internal/check"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/parallel"
	"gresgen/internal/slurm"
)

// Subject is a node that a change is meant for.
type Subject struct {
	// Target has no inventory where one probe stands for other nodes than its own.
	slurm.Target
	// Needs is what the node's new lines rely on.
	Needs generator.Needs
	// IsFirst says that the old gres.conf is not for the node, so that its lines take nothing away.
	IsFirst bool
}

// TargetsOf returns the subjects' targets.
func TargetsOf(subjects []Subject) []slurm.Target {
	targets := make([]slurm.Target, len(subjects))
	for i, subject := range subjects {
		targets[i] = subject.Target
	}
	return targets
}

// Change is a site with two sets of files.
type Change struct {
	Before, After *slurm.Site
	Subjects      []Subject
	// HasOwnGresConf marks the nodes that read another gres.conf than this one.
	HasOwnGresConf map[string]bool
	// IsPartial says that some of the site's files are not known, so that check cannot judge it.
	IsPartial bool
}

// state is what one set of files makes of a node. It has a field for each thing that is compared.
type state struct {
	// def is nil for a node that slurm.conf lacks.
	def      *slurm.NodeDef
	keys     map[string]string
	lines    []*slurm.GresLine
	detector slurm.Detector
	// The others are set only for a node whose hardware is known.
	model        *slurm.Node
	gpus, fences []slurm.Bound
}

func stateOf(site *slurm.Site, target slurm.Target) state {
	s := state{def: site.Conf.Def(target.Name), keys: site.Conf.KeysOf(target.Name), lines: site.Gres.For(target.Name)}
	s.detector, _ = slurm.DetectorOf(s.lines, site.Version)
	if target.Inv != nil {
		s.model = site.Resolve(target)
		s.gpus = s.model.Bound(slurm.GPU)
		s.fences = s.model.Fences()
	}
	return s
}

// detects reports whether AutoDetect, and not the lines, decides the node's GPUs.
func (s state) detects() bool { return s.detector.On() && !slurm.OnlyLoadsNVML(s.detector, s.lines) }

// comparison is one node before and after, and the effects that were found.
type comparison struct {
	Change
	Subject
	before, after state
	effects       []Effect
}

func (c *comparison) add(effect Effect) { c.effects = append(c.effects, effect) }

// Compare returns what a change does to every node, and to the site.
func Compare(change Change) *Impact {
	found := &Impact{Before: change.Before, After: change.After, HasOwnGresConf: change.HasOwnGresConf}
	found.Restarts = make(map[string]Restart, len(change.Subjects))
	for subject, compared := range parallel.Map(change.Subjects, change.compareSubject) {
		found.Restarts[subject.Name] = compared.restart()
		for _, effect := range compared.effects {
			found.Add(effect, subject.Name)
		}
	}
	for _, name := range change.Before.Conf.Nodes {
		if _, isSubject := found.Restarts[name]; isSubject {
			continue
		}
		for _, effect := range change.compareOtherNode(name) {
			found.Add(effect, name)
		}
	}
	for _, effect := range change.compareSite(TargetsOf(change.Subjects)) {
		found.Add(effect)
	}
	found.comparePrices()
	found.comparePartitions()
	return found
}

func (change Change) compareSubject(subject Subject) *comparison {
	c := &comparison{Change: change, Subject: subject, before: stateOf(change.Before, subject.Target)}
	c.after = stateOf(change.After, afterTarget(change.After, subject.Target))
	c.compareNodeLines()
	c.compareGresLines()
	if c.Inv != nil && c.before.def != nil && c.after.def != nil && c.before.model.GPUsKnown() && c.after.model.GPUsKnown() {
		c.compareDevices()
	}
	c.compareFindings()
	return c
}

// afterTarget leaves out what is known of the node's own files, unless its lines have names of the
// site's own that only those explain. The links of stable names are created later, as one of the steps.
func afterTarget(after *slurm.Site, target slurm.Target) slurm.Target {
	isOwn := func(file string) bool { return devfile.SpellingOf(file) == devfile.Other }
	hasOwnNames := func(line *slurm.GresLine) bool { return line.Is(slurm.GPU) && slices.ContainsFunc(line.Files, isOwn) }
	if target.Lookup == nil || slices.ContainsFunc(after.Gres.For(target.Name), hasOwnNames) {
		return target
	}
	return slurm.Target{Name: target.Name, Inv: target.Inv, SharesInventory: target.SharesInventory}
}

// compareOtherNode is for a node that the change is not meant for.
func (change Change) compareOtherNode(name string) []Effect {
	target := slurm.Target{Name: name}
	c := comparison{Change: change, Subject: Subject{Target: target}}
	c.before = stateOf(change.Before, target)
	c.after = stateOf(change.After, target)
	sameLines := change.HasOwnGresConf[name] || c.before.offeredLines() == c.after.offeredLines()
	if sameLines && maps.Equal(c.before.keys, c.after.keys) {
		return nil
	}
	c.add(Effect{
		Kind: OtherNodeChanged,
		What: "the change would also affect this node",
		Fix:  "give it lines of its own, with NodeName= and its own lists",
	})
	c.compareNodeLines()
	if c.after.def != nil && c.before.def.Offers.Of(slurm.GPU).Total() > 0 && !change.HasOwnGresConf[name] {
		c.compareFindings()
	}
	return c.effects
}

// offeredLines returns what the lines behind the node's Gres= say, in the order in which Slurm reads them.
func (s state) offeredLines() string {
	if s.def == nil {
		return ""
	}
	var said strings.Builder
	for _, name := range s.def.Offers.Names() {
		said.WriteString(meaningOf(slurm.LinesOf(s.lines, name)))
	}
	if s.def.Offers.Of(slurm.GPU).Total() > 0 && s.detector.On() {
		said.WriteString(string(s.detector))
	}
	return said.String()
}

// meaningOf returns the same text for lines that differ only in their comments, layout and nodes.
func meaningOf(lines []*slurm.GresLine) string {
	var meaning strings.Builder
	for _, line := range lines {
		for _, pair := range line.Pairs {
			if !pair.Is("NodeName", "AutoDetect") {
				meaning.WriteString(pair.Key)
				meaning.WriteByte('=')
				meaning.WriteString(pair.Value)
				meaning.WriteByte(' ')
			}
		}
	}
	return meaning.String()
}

// compareFindings sorts what check finds afterwards by whether the change brings it.
func (c *comparison) compareFindings() {
	if c.IsPartial {
		return
	}
	after := c.after.model
	if after == nil {
		after = c.After.Resolve(c.Target)
	}
	before := func() check.Judgement { return check.OfNode(c.Before.Resolve(after.Target)) }
	c.effects = append(c.effects, effectsOf(check.OfNode(after).Since(before))...)
}

func effectsOf(fresh, old []check.Finding) (effects []Effect) {
	add := func(kind Kind, f check.Finding) {
		effects = append(effects, Effect{Kind: kind, What: f.Message + " [" + f.Rule + "]", Fix: f.Fix})
	}
	for _, f := range fresh {
		switch {
		case f.Refused:
			add(NewRefusal, f)
		case f.Severity == check.Error:
			add(NewError, f)
		default:
			add(NewWarning, f)
		}
	}
	for _, f := range old {
		if f.Severity == check.Error {
			effects = append(effects, Effect{Kind: OldError, What: Unfixed(f), Fix: f.Fix})
		} else {
			add(OldWarning, f)
		}
	}
	return effects
}

// Unfixed describes an error that is there both before and after a change.
func Unfixed(f check.Finding) string { return "this error stays: " + f.Message + " [" + f.Rule + "]" }
