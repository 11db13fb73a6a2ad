// Package verdict decides whether a change is acceptable, from its impact and one table.
package verdict

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"gresgen/internal/change/impact"
	"gresgen/internal/notice"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Verdict is what a command is to do about a change.
type Verdict struct {
	// Refusal says why the change cannot be made at all, or is nil.
	Refusal error
	// Kept says why the change needs --force, or is nil.
	Kept *Kept
	// Notices are the warnings and hints.
	Notices []notice.Notice
}

// Kept says that the old files stay.
type Kept struct {
	Report string
	// needsForce says that a script is not enough.
	needsForce bool
}

func (k *Kept) Error() string { return k.Report }

// Judge looks each of a change's effects up in the table. Notices name their nodes only if withNodes is set.
func Judge(command Command, found *impact.Impact, withNodes bool) Verdict {
	var notices notice.List
	var refusals []error
	var kept, fixes []string
	needsForce := false
	for effect, nodes := range found.Effects() {
		switch outcome := command.outcomeOf(effect.Kind); outcome {
		case pass:
		case hint:
			notices.Add(notice.Notice{Severity: notice.Note, Message: effect.What, Fix: effect.Fix}, nodes...)
		case warn:
			notices.Add(notice.Notice{Severity: notice.Warning, Message: effect.What, Fix: effect.Fix}, nodes...)
		case warnAndForce:
			notices.Add(notice.Notice{Severity: notice.Warning, Message: effect.What, Fix: effect.Fix}, nodes...)
			fallthrough
		case force, forceOrScript:
			needsForce = needsForce || outcome != forceOrScript
			kept = append(kept, describe(effect, nodes))
			fixes = append(fixes, text.Line(effect.Fix))
		case refuse:
			refusals = append(refusals, refusal(effect, nodes))
		}
	}
	verdict := Verdict{Refusal: errors.Join(refusals...), Notices: notices.All(withNodes)}
	if len(kept) > 0 {
		verdict.Kept = &Kept{Report: command.report(kept, fixes), needsForce: needsForce}
	}
	return verdict
}

// Allows returns the reason why the change is not to be made, or nil.
func (v Verdict) Allows(isForced bool) error {
	if v.Refusal == nil && v.Kept != nil && !isForced {
		return v.Kept
	}
	return v.Refusal
}

// AllowsScript is Allows for a change that goes into a script.
func (v Verdict) AllowsScript(isForced bool) error {
	return v.Allows(isForced || v.Kept != nil && !v.Kept.needsForce)
}

func refusal(effect impact.Effect, nodes hostlist.Group) error {
	reason := "nothing is changed, since "
	if effect.Kind == impact.NewRefusal || effect.Kind == impact.NewError {
		reason += "the result would have a new error: "
	}
	effect.What = reason + effect.What
	if effect.Fix != "" {
		effect.What += "; " + effect.Fix
	}
	return errors.New(describe(effect, nodes))
}

func describe(effect impact.Effect, nodes hostlist.Group) string {
	entry := notice.Notice{Nodes: nodes.String(), Message: effect.What}.String()
	if effect.Old != "" {
		entry += "\n  old: " + text.Line(effect.Old) + "\n  new: " + text.Line(cmp.Or(effect.New, "nothing"))
	}
	return entry
}

func (c Command) report(entries, fixes []string) string {
	slices.Sort(entries)
	fixes = slices.DeleteFunc(fixes, func(fix string) bool { return fix == "" })
	slices.Sort(fixes)
	return strings.Join(slices.Concat([]string{c.heading}, entries, slices.Compact(fixes), c.endings), "\n")
}
