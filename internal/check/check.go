// Package check judges a site's GRES configuration, on top of package slurm's
// model of what Slurm makes of it. Each rule is one function, listed in rules.go.
package check

import (
	"errors"
	"fmt"
	"slices"

	"gresgen/internal/slurm"
)

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Severities lists them, the worst first.
var Severities = []Severity{Error, Warning, Note}

// Finding is one thing that is wrong, on one or more nodes.
type Finding struct {
	slurm.Pos
	// Also lists the other places with the same finding.
	Also     []slurm.Pos `json:"also,omitempty"`
	Severity Severity    `json:"severity"`
	Rule     string      `json:"rule"`
	// Nodes is a hostlist, or empty for a finding about the whole site.
	Nodes string `json:"nodes,omitempty"`
	// Message says what is wrong, and what Slurm or a job will do.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Refused says that Slurm will not start, or will not accept the node.
	Refused bool `json:"refused"`
}

// Options says what else is known about a run.
type Options struct {
	// WholeFleet says that the targets are meant to be all of the site's GPU nodes.
	WholeFleet bool
	// InterruptedSync is the journal that an unfinished `gresgen sync --write` left, if any.
	InterruptedSync string
}

// Run returns the findings, the worst first. Identical findings come once, and
// those that only follow from another are left out.
func Run(site *slurm.Site, targets []slurm.Target, options Options) []Finding {
	var all merger
	walk(site, targets, options, true, func(target slurm.Target, findings []finding) {
		all.add(target.Name, withoutConsequences(findings))
	})
	return all.sorted()
}

// NewErrors returns the errors that a change to the files would bring: those
// that after has on a node where before does not break the same rule.
func NewErrors(before, after *slurm.Site, targets []slurm.Target) []Finding {
	var all merger
	siteErrors := judgeSite(before, targets, Options{}, false)
	walk(after, targets, Options{}, false, func(target slurm.Target, findings []finding) {
		findings = slices.DeleteFunc(slices.Clone(findings), func(f finding) bool { return f.Severity != Error })
		if len(findings) == 0 {
			return
		}
		old := siteErrors
		if target.Name != "" {
			old = judgeNode(before, target, false)
		}
		all.add(target.Name, withoutConsequences(slices.DeleteFunc(findings, func(f finding) bool {
			return slices.ContainsFunc(old, f.isNoWorseThan)
		})))
	})
	return all.sorted()
}

// Errors returns a node's errors, without the rules about the site as a whole.
func Errors(site *slurm.Site, target slurm.Target) []Finding {
	var all merger
	findings := withoutConsequences(judgeNode(site, target, false))
	all.add(target.Name, slices.DeleteFunc(findings, func(f finding) bool { return f.Severity != Error }))
	return all.sorted()
}

// UntrueLines returns the places of a node's lines that are wrong in themselves,
// even if they name the right devices.
func UntrueLines(node *slurm.Node) map[slurm.Pos]bool {
	j := &judge{Node: node, gpus: node.Held(slurm.GPU), fences: node.Fences()}
	untrue := map[slurm.Pos]bool{}
	for _, f := range j.run(lineRules) {
		untrue[f.Pos] = true
	}
	return untrue
}

type visitor func(slurm.Target, []finding)

// walk visits the findings about the whole site, under a target without a name, and then each node's.
func walk(site *slurm.Site, targets []slurm.Target, options Options, lookAhead bool, visit visitor) {
	visit(slurm.Target{}, judgeSite(site, targets, options, lookAhead))
	// If Slurm cannot parse the files, other findings would be guesses.
	if Unreadable(site) != nil {
		return
	}
	byNode := make([][]finding, len(targets))
	for i, target := range targets {
		if i > 0 && judgedAlike(site, targets[i-1], target) {
			byNode[i] = byNode[i-1]
		} else {
			byNode[i] = judgeNode(site, target, lookAhead)
		}
	}
	blameOtherNodesFile(site, targets, byNode)
	for i, target := range targets {
		visit(target, byNode[i])
	}
}

// judgedAlike reports whether two nodes are sure to have the same findings.
func judgedAlike(site *slurm.Site, a, b slurm.Target) bool {
	return a.Inv == nil && b.Inv == nil && site.Conf.Def(a.Name) == site.Conf.Def(b.Name) &&
		site.Conf.Def(a.Name) != nil && slices.Equal(site.Gres.For(a.Name), site.Gres.For(b.Name))
}

// Unreadable returns an error for each thing that keeps Slurm from parsing the files.
func Unreadable(site *slurm.Site) error {
	var problems []error
	for _, f := range newSiteJudge(site, site.Version).run(syntaxRules) {
		problems = append(problems, fmt.Errorf("%s: %s; %s", f.Pos, f.Message, f.Fix))
	}
	return errors.Join(problems...)
}

func judgeSite(site *slurm.Site, targets []slurm.Target, options Options, lookAhead bool) []finding {
	j := newSiteJudge(site, site.Version)
	j.targets = targets
	j.options = options
	if len(j.run(syntaxRules)) > 0 {
		return j.findings
	}
	j.run(siteRefusalRules)
	j.run(siteRules)
	if lookAhead {
		j.run(laterRules)
	}
	return j.findings
}

func judgeNode(site *slurm.Site, target slurm.Target, lookAhead bool) []finding {
	j := newJudge(site, target, site.Version)
	if site.Conf.Def(target.Name) == nil {
		j.run(undefinedRules)
		if !site.Dynamic() || target.Inv == nil {
			return j.findings
		}
	}
	j.run(refusalRules)
	j.run(fileRules)
	if j.Inv != nil && j.GPUsKnown() {
		j.run(hardwareRules)
	}
	if lookAhead {
		j.run(laterRules)
	}
	return j.findings
}

// Count returns how many findings have a severity.
func Count(findings []Finding, severity Severity) (n int) {
	for _, f := range findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}
