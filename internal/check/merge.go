package check

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// finding is a Finding on one node, before it is merged with others.
type finding struct {
	Finding
	// subject is the device or value that goes where the message has theSubject.
	// Findings that differ only in it become one.
	subject string
	// gpus has the names of each GPU that the finding is about.
	gpus []string
	// gres is the name of the GRES that the finding is about, if it is about only one.
	gres string
	// sparesThisNode says that only the controller or other nodes are harmed.
	sparesThisNode bool
}

// theSubject marks the place of a finding's subject in its message. Files with a
// NUL byte are never judged, so no user's text can contain it.
const theSubject = "\x00"

func (f finding) isNoWorseThan(old finding) bool {
	return f.Rule == old.Rule && (old.Refused || !f.Refused)
}

// withoutConsequences drops the findings that only follow from another one.
func withoutConsequences(findings []finding) []finding {
	causes := slices.DeleteFunc(slices.Clone(findings), func(f finding) bool {
		return len(ruleNamed(f.Rule).Explains) == 0
	})
	var kept []finding
	var refusedCauses []string
	for _, f := range findings {
		i := slices.IndexFunc(causes, func(cause finding) bool { return explains(cause, f) })
		if i < 0 {
			kept = append(kept, f)
		} else if f.Refused {
			refusedCauses = append(refusedCauses, causes[i].Rule)
		}
	}
	// If Slurm refuses the consequence, then it refuses the cause.
	for i := range kept {
		kept[i].Refused = kept[i].Refused || slices.Contains(refusedCauses, kept[i].Rule)
	}
	return kept
}

func explains(cause, effect finding) bool {
	sameGres := cause.gres == "" || effect.gres == "" || cause.gres == effect.gres
	return sameGres && slices.Contains(ruleNamed(cause.Rule).Explains, effect.Rule)
}

// sameText is what findings must share to become one.
type sameText struct{ rule, message, fix string }

// merger gathers identical findings into one.
type merger struct {
	hosts  hostlist.Groups[sameText]
	byText map[sameText]*merged
	// sparesNode makes warnings of what harms only others, since an error would drain every node.
	sparesNode bool
}

type merged struct {
	Finding
	places map[slurm.Pos]bool
}

func (m *merger) add(host string, findings []finding) {
	if m.byText == nil {
		m.byText = map[sameText]*merged{}
	}
	for i, f := range joinSubjects(findings) {
		if m.sparesNode && findings[i].sparesThisNode {
			f.Severity = Warning
		}
		key := sameText{rule: f.Rule, message: f.Message, fix: f.Fix}
		same := m.byText[key]
		if same == nil {
			same = &merged{Finding: f, places: map[slurm.Pos]bool{f.Pos: true}}
			m.byText[key] = same
		}
		if !same.places[f.Pos] {
			same.places[f.Pos] = true
			same.Also = append(same.Also, f.Pos)
		}
		m.hosts.Add(key, host)
	}
}

// joinSubjects gives one text to those of a node's findings that differ only in their subject.
func joinSubjects(findings []finding) []Finding {
	type group struct {
		subjects, fixes, gpus []string
	}
	groups := map[sameText]*group{}
	for _, f := range findings {
		key := sameText{rule: f.Rule, message: f.Message}
		if groups[key] == nil {
			groups[key] = &group{}
		}
		groups[key].subjects = append(groups[key].subjects, f.subject)
		groups[key].fixes = append(groups[key].fixes, f.Fix)
		groups[key].gpus = append(groups[key].gpus, f.gpus...)
	}
	joined := make([]Finding, len(findings))
	for i, f := range findings {
		joined[i] = f.Finding
		same := groups[sameText{rule: f.Rule, message: f.Message}]
		if len(same.gpus) > 0 {
			joined[i].Message += " (" + text.List(hostlist.Sorted(same.gpus)) + ")"
		}
		if f.subject == "" {
			continue
		}
		joined[i].Message = strings.ReplaceAll(joined[i].Message, theSubject, listOf(same.subjects))
		if slices.ContainsFunc(same.fixes, func(fix string) bool { return fix != f.Fix }) {
			joined[i].Fix = runSync
		}
	}
	return joined
}

// listOf writes files as one range, and other things as a list of the first few.
func listOf(subjects []string) string {
	var distinct []string
	for _, subject := range subjects {
		if !slices.Contains(distinct, subject) {
			distinct = append(distinct, subject)
		}
	}
	isNotAFile := func(s string) bool { return !strings.HasPrefix(s, "/") || strings.ContainsAny(s, " ,") }
	if !slices.ContainsFunc(distinct, isNotAFile) {
		distinct = []string{hostlist.Compress(distinct)}
	}
	return text.List(distinct)
}

// sorted returns the worst findings first. Among those, causes come before the rest.
func (m *merger) sorted() []Finding {
	findings := make([]Finding, 0, m.hosts.Len())
	for key, hosts := range m.hosts.All() {
		f := m.byText[key].Finding
		f.Nodes = text.Line(hosts.String())
		f.Message = text.Line(f.Message)
		f.Fix = text.Line(f.Fix)
		findings = append(findings, f)
	}
	causesFirst := func(f Finding) int {
		if ruleNamed(f.Rule).hardwareChanged {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(
			slices.Index(notice.Severities, a.Severity)-slices.Index(notice.Severities, b.Severity),
			causesFirst(a)-causesFirst(b),
			cmp.Compare(a.File, b.File),
			a.Line-b.Line,
		)
	})
	return findings
}
