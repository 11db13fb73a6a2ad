// Package notice has the one type for all that gresgen tells an admin beside a
// result: warnings, hints, and the findings of check and verify.
package notice

import (
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Severity is how much a notice matters.
type Severity string

// The severities. On stderr a note is called a hint.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Severities lists them, the worst first.
var Severities = []Severity{Error, Warning, Note}

// Notice is one thing to say about some nodes. Only a finding has a place and a rule.
type Notice struct {
	text.Pos
	// Also lists the other places with the same finding.
	Also     []text.Pos `json:"also,omitempty"`
	Severity Severity   `json:"severity"`
	Rule     string     `json:"rule"`
	// Nodes is a hostlist, or empty for a notice about the whole site.
	Nodes string `json:"nodes,omitempty"`
	// Message says what is wrong, and what Slurm or a job will do.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Refused says that Slurm will not start, or will not accept the node.
	Refused bool `json:"refused"`
}

// String returns the notice as one line.
func (n Notice) String() string {
	line := n.Message
	if n.Nodes != "" {
		line = n.Nodes + ": " + line
	}
	if n.Fix != "" {
		line += "; " + n.Fix
	}
	return text.Line(line)
}

// Count returns how many notices have a severity.
func Count(notices []Notice, severity Severity) (count int) {
	for _, n := range notices {
		if n.Severity == severity {
			count++
		}
	}
	return count
}

// List gathers notices, each once, with the nodes that it is about. The zero value is ready to use.
type List struct{ groups hostlist.Groups[sameText] }

type sameText struct {
	text.Pos
	severity           Severity
	rule, message, fix string
}

// Warn adds a warning about a node. Node is "" for one about the whole site.
func (l *List) Warn(node, message, fix string) {
	l.Add(Notice{Severity: Warning, Message: message, Fix: fix}, node)
}

// Hint is Warn for something that needs no action.
func (l *List) Hint(node, message, fix string) {
	l.Add(Notice{Severity: Note, Message: message, Fix: fix}, node)
}

// Add adds a notice about some nodes.
func (l *List) Add(n Notice, nodes ...string) {
	l.groups.Add(sameText{Pos: n.Pos, severity: n.Severity, rule: n.Rule, message: n.Message, fix: n.Fix}, nodes...)
}

// All returns the notices in the order in which they came. For a single node, its name would be only noise.
func (l *List) All(withNodes bool) (notices []Notice) {
	for same, nodes := range l.groups.All() {
		n := Notice{
			Pos:      same.Pos,
			Severity: same.severity,
			Rule:     same.rule,
			Message:  text.Line(same.message),
			Fix:      text.Line(same.fix),
		}
		if withNodes {
			n.Nodes = text.Line(nodes.String())
		}
		notices = append(notices, n)
	}
	return notices
}
