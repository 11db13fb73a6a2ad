// Package guard finds what it would do to replace one whole file with a generated text.
// It works out which site and which nodes the file is for, and has package impact compare them.
package guard

import (
	"fmt"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/change/impact"
	"gresgen/internal/check"
	"gresgen/internal/slurm"
)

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

// Impact compares the old and the new text. Only nodes that the old one describes
// count, so a file that is neither a gres.conf nor node lines has no effects.
func (r Replacement) Impact() *impact.Impact {
	old, err := read(r.Path, r.Old)
	if err != nil {
		return only(impact.Effect{Kind: impact.FileUnfit, What: "it cannot be read: " + err.Error()})
	}
	fresh, _ := read(r.Path, r.New)
	if old.kind == otherText {
		return r.impactOfFirstFile(fresh)
	}
	unfit := impact.Effect{Kind: impact.FileUnfit, Fix: "look at --format, --template and the file's name"}
	if fresh.kind != old.kind {
		unfit.What = fmt.Sprintf("%s holds %s and the new text is something else", r.Path, old.kind)
		return only(unfit)
	}
	if problems := fresh.syntaxErrors(); len(problems) > 0 {
		const problem = "Slurm could not read line %d of the new text: %s"
		unfit.What = fmt.Sprintf(problem, problems[0].Line, problems[0].Problem)
		return only(unfit)
	}
	change, siteErr := r.loadSites(old.kind)
	if change.Before == nil {
		change = impact.Change{Before: old.asSite(), After: fresh.asSite(), IsPartial: true}
	}
	found := r.compare(change, old, fresh)
	// A slurm.conf elsewhere that cannot be read may have nothing to do with the file.
	if siteErr != nil && r.slurmConfIsBeside() {
		found.Add(warning("the new file is not checked against "+r.SlurmConf+": "+siteErr.Error(), ""))
	}
	return found
}

func only(effect impact.Effect, nodes ...string) *impact.Impact {
	found := &impact.Impact{}
	found.Add(effect, nodes...)
	return found
}

func warning(what, fix string) impact.Effect {
	return impact.Effect{Kind: impact.FileWarning, What: what, Fix: fix}
}

func (r Replacement) compare(change impact.Change, old, fresh document) *impact.Impact {
	conf := change.Before.Conf
	planned := r.plannedNodes(conf)
	var dropped []string
	if old.kind == gresLines {
		planned, dropped = r.divideDescribed(conf, planned, old.gres, fresh.gres)
	}
	change.Subjects = planned
	change.HasOwnGresConf = check.NodesWithOwnGresConf(change.Before, impact.TargetsOf(planned))
	found := impact.Compare(change)
	for _, node := range dropped {
		found.Add(impact.Dropped(impact.Describe(old.gres.For(node))), node)
	}
	if old.kind == gresLines && len(old.gres.Nodes()) > 0 && len(fresh.gres.Nodes()) == 0 {
		found.Add(warning("the lines lose their NodeName=, and will apply to every node that reads "+r.Path,
			"if it is shared, pass --node-name"))
	}
	return found
}

// impactOfFirstFile is for a node's first gres.conf. There is no working node to
// protect, but a node line that is already there should not be contradicted in silence.
func (r Replacement) impactOfFirstFile(fresh document) *impact.Impact {
	found := &impact.Impact{}
	if fresh.kind != gresLines || r.SlurmConf == "" || !r.slurmConfIsBeside() {
		return found
	}
	site, err := slurm.Load(slurm.Files{r.Path: r.New}, r.SlurmConf, r.Path, r.Version)
	if err != nil || len(site.Conf.Errors) > 0 {
		return found
	}
	for _, machine := range r.Machines {
		node := site.Conf.NodeOfHost(machine.Inv.Host, machine.Inv.Aliases...)
		def := site.Conf.Def(node)
		hasGPUs := def != nil && def.Offers.Of(slurm.GPU).Total() > 0
		if hasGPUs && check.Refuses(site, slurm.Target{Name: node, Inv: machine.Inv}) {
			found.Add(warning("Slurm will refuse this file beside today's "+r.SlurmConf,
				"`gresgen check` says why, and `gresgen sync` makes the two agree"), node)
		}
	}
	return found
}
