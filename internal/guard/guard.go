// Package guard decides whether a generated text may replace a file. It may not
// if a working node would stop working, or if something of the admin's would be lost.
// The guard reads both texts with Slurm's parsers, and asks the model of Slurm.
package guard

import (
	"fmt"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// Kept says that the old file stays.
type Kept struct{ Report string }

func (k *Kept) Error() string { return k.Report }

// Replacement is a file, and the text that is to replace it.
type Replacement struct {
	Path     string
	Old, New string
	// Plan is what the new text was made from, and Machines are what the plan was made from.
	Plan     *generator.Plan
	Machines []Machine
	// SlurmConf is the slurm.conf beside the file, or else the one that Slurm would
	// find, or "". Version is the Slurm that reads it.
	SlurmConf string
	Version   slurm.Version
}

// Machine is a probed host.
type Machine struct {
	Inv *inventory.Inventory
	// NodeName is the name or hostlist that the policy gives it, or "".
	NodeName string
}

// Verdict is the guard's answer. What passes may come with warnings.
type Verdict struct {
	Kept     *Kept
	Warnings []string
}

// comparison gathers the reasons to keep the old file.
type comparison struct {
	Replacement
	old, fresh document
	// before and after are the site with each text. They are nil if there is no slurm.conf to ask.
	before, after *slurm.Site

	// changes gives the nodes for each change. Those about no node have none.
	changes  map[change][]string
	warnings []string
}

// Judge compares the old and the new text. Only nodes that the old one describes
// count, so a file that is neither a gres.conf nor node lines passes.
func Judge(r Replacement) Verdict {
	old, err := read(r.Path, r.Old)
	if err != nil {
		return keep("%s is kept, since it cannot be read: %v\nrun again with --force to replace it", r.Path, err)
	}
	fresh, _ := read(r.Path, r.New)
	c := &comparison{Replacement: r, old: old, fresh: fresh, changes: map[change][]string{}}
	if old.kind == otherText {
		return Verdict{Warnings: c.warningsAboutFirstFile()}
	}
	const lookAtFormat = "look at --format, --template and the file's name"
	if fresh.kind != old.kind {
		return keep("%s is kept, since it holds %s and the new text is something else\n%s",
			r.Path, old.kind, lookAtFormat)
	}
	if problems := fresh.syntaxErrors(); len(problems) > 0 {
		return keep("%s is kept, since Slurm could not read line %d of the new text: %s\n%s",
			r.Path, problems[0].Line, problems[0].Problem, lookAtFormat)
	}

	c.loadSite()
	if old.kind == gresLines {
		c.compareGresLines()
	} else {
		c.compareNodeLines()
	}
	// The model would only report the same changes again, in other words.
	if len(c.changes) == 0 {
		c.askModel()
	}
	verdict := Verdict{Warnings: c.warnings}
	if len(c.changes) > 0 {
		verdict.Kept = &Kept{Report: c.report()}
	}
	return verdict
}

func keep(format string, args ...any) Verdict {
	return Verdict{Kept: &Kept{Report: fmt.Sprintf(format, args...)}}
}
