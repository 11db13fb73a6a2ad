// Package check judges a site's GRES configuration, on top of package slurm's
// model of what Slurm makes of it. Each rule is one function, listed in rules.go.
package check

import (
	"cmp"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Note}, s) }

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
	// Refused says that Slurm will not start, or will not take the node.
	Refused bool `json:"refused"`
}

// Target is a node to judge.
type Target struct {
	Name string
	// Def is nil for a node that slurm.conf does not define.
	Def *slurm.NodeDef
	// Inv is nil to judge from the files alone.
	Inv *inventory.Inventory
	// Exists looks at the node's own files. It is nil for any node but this one.
	Exists func(path string) bool
}

// Run returns the findings, the worst first. Like findings come once.
func Run(site *slurm.Site, targets []Target) []Finding {
	var all merger
	whole := &judge{Node: &slurm.Node{Site: site, Version: site.Version}}
	all.add("", whole.run(syntaxRules))
	// Slurm reads no further than a syntax error, so the rest would be guesswork.
	if len(all.findings) > 0 {
		return all.sorted()
	}
	all.add("", whole.run(siteRules))

	var previous Target
	var previousLines []*slurm.GresLine
	var findings []Finding
	for i, target := range targets {
		lines := site.Gres.For(target.Name)
		if same := i > 0 && target.Inv == nil && target.Def == previous.Def && slices.Equal(lines, previousLines); !same {
			findings = judgeNode(site, target)
		}
		all.add(target.Name, findings)
		previous, previousLines = target, lines
	}
	return all.sorted()
}

func judgeNode(site *slurm.Site, target Target) []Finding {
	if target.Def == nil {
		j := &judge{Node: &slurm.Node{Site: site, Name: target.Name}}
		findings := j.run(undefinedRules)
		if target.Def = dynamicDef(site, target); target.Def == nil {
			return findings
		}
		return append(findings, judgeNode(site, target)...)
	}
	j := newJudge(site, target, site.Version)
	j.run(refusalRules)
	j.run(fileRules)
	if j.Inv != nil && j.GPUsKnown() {
		j.run(hardwareRules)
	}
	return j.run(laterRules)
}

// dynamicDef returns the node line that `slurmd -Z` would register, if the site
// takes such nodes.
func dynamicDef(site *slurm.Site, target Target) *slurm.NodeDef {
	if !site.Dynamic() || target.Inv == nil {
		return nil
	}
	def := &slurm.NodeDef{Pos: slurm.Pos{File: site.Conf.Path}, Sockets: 1, CoresPerSocket: 1, ThreadsPerCore: 1}
	def.Gres = slurm.Setting{Pos: def.Pos, Value: slurm.Implied(site.Gres.For(target.Name)).String()}
	actual := site.Resolve(target.Name, def, target.Inv, site.Version).Layout
	def.CPUs, def.Sockets, def.CoresPerSocket, def.ThreadsPerCore = actual.CPUs(), actual.Sockets, actual.CoresPerSocket, actual.ThreadsPerCore
	return def
}

// merger gathers like findings into one.
type merger struct {
	findings []*merged
	byText   map[[3]string]*merged
}

type merged struct {
	Finding
	hosts  []string
	places map[slurm.Pos]bool
}

func (m *merger) add(host string, findings []Finding) {
	if m.byText == nil {
		m.byText = map[[3]string]*merged{}
	}
	for _, f := range findings {
		key := [3]string{f.Rule, f.Message, f.Fix}
		like := m.byText[key]
		if like == nil {
			like = &merged{Finding: f, places: map[slurm.Pos]bool{f.Pos: true}}
			m.byText[key], m.findings = like, append(m.findings, like)
		}
		if !like.places[f.Pos] {
			like.places[f.Pos], like.Also = true, append(like.Also, f.Pos)
		}
		if n := len(like.hosts); host != "" && (n == 0 || like.hosts[n-1] != host) {
			like.hosts = append(like.hosts, host)
		}
	}
}

func (m *merger) sorted() []Finding {
	findings := make([]Finding, len(m.findings))
	for i, f := range m.findings {
		f.Nodes, f.Message, f.Fix = text.Line(hostlist.Compress(f.hosts)), text.Line(f.Message), text.Line(f.Fix)
		findings[i] = f.Finding
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(a.Severity.rank()-b.Severity.rank(), cmp.Compare(a.File, b.File), a.Line-b.Line)
	})
	return findings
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
