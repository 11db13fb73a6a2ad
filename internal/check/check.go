// Package check judges a site's GRES configuration, on top of package slurm's
// model of what Slurm makes of it. Each rule is one function, registered beside it.
package check

import (
	"errors"
	"fmt"
	"slices"

	"gresgen/internal/devices"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text/errlist"
)

// Finding is a notice that has a place and a rule.
type Finding = notice.Notice

// The severities, under the names by which the table of rules knows them.
const (
	Error   = notice.Error
	Warning = notice.Warning
	Note    = notice.Note
)

// Options says what else is known about a run.
type Options struct {
	// WithoutInventory are the GPU nodes that were meant to be judged, and cannot be.
	WithoutInventory []string
	// InterruptedSync is the journal that an unfinished `gresgen sync --write` left, if any.
	InterruptedSync string
	// IsLive says that the one target is this machine.
	IsLive bool
}

// Report is what check finds on some nodes.
type Report struct {
	Findings []Finding
	// Unknown has the faults that keep nodes from being judged, or is nil. Each is among the findings too.
	Unknown error
	// IsEmpty says that there is such a fault on every node.
	IsEmpty bool
}

// Judge is Run, except that it sets aside the nodes whose hardware is not known well enough to judge them.
func Judge(site *slurm.Site, targets []slurm.Target, options Options) Report {
	var report Report
	var judged []slurm.Target
	for _, target := range targets {
		var faults error
		if target.Inv != nil {
			faults = NodeFaults(site, target, Obstacles(site, target))
		}
		if faults == nil {
			judged = append(judged, target)
			continue
		}
		report.Findings = append(report.Findings, HardwareUnknown(site, target.Name, faults)...)
		if !options.IsLive {
			faults = errlist.Prefix(target.Name, faults)
		}
		report.Unknown = errors.Join(report.Unknown, faults)
	}
	report.IsEmpty = len(judged) == 0 && report.Unknown != nil
	report.Findings = append(report.Findings, Run(site, judged, options)...)
	return report
}

// Fails reports whether findings call for exit status 1.
func Fails(findings []Finding, isStrict bool) bool {
	return notice.Count(findings, Error) > 0 || isStrict && notice.Count(findings, Warning) > 0
}

func isOnComputeNode(site *slurm.Site, targets []slurm.Target, options Options) bool {
	if !options.IsLive || len(targets) == 0 {
		return false
	}
	inv := targets[0].Inv
	return !site.Conf.IsController(append([]string{inv.Host}, inv.Aliases...)...)
}

// Run returns the findings, the worst first. Identical findings come once, and
// those that only follow from another are left out.
func Run(site *slurm.Site, targets []slurm.Target, options Options) []Finding {
	all := merger{sparesNode: isOnComputeNode(site, targets, options)}
	all.add("", withoutConsequences(judgeSite(site, targets, options, true)))
	// If Slurm cannot parse the files, other findings would be guesses.
	if Unreadable(site) != nil {
		return all.sorted()
	}
	// With hardware each node stands alone, so its findings need not be kept.
	if len(targets) > 0 && targets[0].Inv != nil {
		for _, target := range targets {
			all.add(target.Name, withoutConsequences(judgeModel(site.Resolve(target), true)))
		}
		return all.sorted()
	}
	byNode := make([][]finding, len(targets))
	for i, target := range targets {
		if i > 0 && judgedAlike(site, targets[i-1], target) {
			byNode[i] = byNode[i-1]
		} else {
			byNode[i] = judgeModel(site.Resolve(target), true)
		}
	}
	blameOtherNodesFile(site, targets, byNode)
	for i, target := range targets {
		all.add(target.Name, withoutConsequences(byNode[i]))
	}
	return all.sorted()
}

// Judgement is what check finds on one node, or in the site as a whole, with its consequences still in it.
type Judgement struct{ findings []finding }

// OfSite judges the site as a whole, for today's Slurm only.
func OfSite(site *slurm.Site, targets []slurm.Target) Judgement {
	return Judgement{findings: judgeSite(site, targets, Options{}, false)}
}

// OfNode judges one node, for today's Slurm only.
func OfNode(node *slurm.Node) Judgement {
	return Judgement{findings: judgeModel(node, false)}
}

// Since divides the errors and warnings into those that a change brings, and those
// that break a rule which was broken before. Before is asked only if there are any.
func (j Judgement) Since(before func() Judgement) (fresh, old []Finding) {
	findings := slices.DeleteFunc(slices.Clone(j.findings), func(f finding) bool {
		return f.Severity == Note || ruleNamed(f.Rule).isToldOtherwise
	})
	if len(findings) == 0 {
		return nil, nil
	}
	earlier := before().findings
	isOld := func(f finding) bool { return slices.ContainsFunc(earlier, f.isNoWorseThan) }
	isFresh := func(f finding) bool { return !isOld(f) }
	old = joinSubjects(slices.DeleteFunc(withoutConsequences(findings), isFresh))
	fresh = joinSubjects(withoutConsequences(slices.DeleteFunc(findings, isOld)))
	// To run sync is no remedy for what a change would bring.
	for i := range fresh {
		if fresh[i].Fix == runSync {
			fresh[i].Fix = ""
		}
	}
	return fresh, old
}

// Errors returns the errors, without those that only follow from another.
func (j Judgement) Errors() []Finding {
	var all merger
	all.add("", slices.DeleteFunc(withoutConsequences(j.findings), func(f finding) bool { return f.Severity != Error }))
	return all.sorted()
}

// Errors returns a node's errors, without the rules about the site as a whole.
func Errors(site *slurm.Site, target slurm.Target) []Finding {
	return OfNode(site.Resolve(target)).Errors()
}

// judgedAlike reports whether two nodes are sure to have the same findings.
func judgedAlike(site *slurm.Site, a, b slurm.Target) bool {
	return a.Inv == nil && b.Inv == nil && site.Conf.Def(a.Name) == site.Conf.Def(b.Name) &&
		site.Conf.Def(a.Name) != nil && slices.Equal(site.Gres.For(a.Name), site.Gres.For(b.Name)) &&
		site.MisspellingOf(a.Name) == site.MisspellingOf(b.Name)
}

// Unreadable returns an error for each thing that keeps Slurm from parsing the files.
func Unreadable(site *slurm.Site) error {
	return errorsOf(newSiteJudge(site, site.Version).run(ofSyntax))
}

func errorsOf(findings []finding) error {
	var problems []error
	for _, f := range findings {
		problems = append(problems, fmt.Errorf("%s: %s; %s", f.Pos, f.Message, f.Fix))
	}
	return errors.Join(problems...)
}

func judgeSite(site *slurm.Site, targets []slurm.Target, options Options, lookAhead bool) []finding {
	j := newSiteJudge(site, site.Version)
	j.targets = targets
	j.options = options
	if len(j.run(ofSyntax)) > 0 {
		return j.findings
	}
	j.run(ofSiteRefusals)
	j.run(ofSite)
	if lookAhead {
		j.run(ofLaterSlurm)
	}
	return j.findings
}

func judgeModel(node *slurm.Node, lookAhead bool) []finding {
	j := newJudge(node)
	if node.Site.Conf.Def(node.Name) == nil {
		j.run(ofUndefinedNodes)
		if !node.Site.Dynamic() || node.Inv == nil {
			return j.findings
		}
	}
	j.run(ofRefusals)
	j.run(ofFiles)
	if j.Inv != nil && j.GPUsKnown() {
		j.table = devices.Bind(node)
		j.run(ofHardware)
	}
	if lookAhead {
		j.run(ofLaterSlurm)
	}
	j.identifyGPUs()
	return j.findings
}
