package sitesync

import (
	"slices"

	"gresgen/generator"
	"gresgen/internal/slurm"
)

// change is what has to change for one node. It is kept for a whole fleet, so it
// has neither the node's model nor its plan.
type change struct {
	slurm.Target
	// def and oldLines are what the files give the node now. isNew says that def is not in slurm.conf.
	def      *slurm.NodeDef
	oldLines []*slurm.GresLine
	isNew    bool
	// similar is the line of the nodes that a new node follows, or nil.
	similar *slurm.NodeDef

	lines lineChanges
	// gres and features are the new values of those keys.
	gres, features string

	// planned is the node line that the hardware and the policy give.
	planned generator.Node
	// featurePrefix starts the features that are sync's. It is "" if none was asked for.
	featurePrefix string
	autoDetect    string
	stableNames   bool

	// forLostGPUs are the asked exclusions that pick an unavailable GPU, and
	// forWorkingGPUs those that pick a device in service. Both are named by their origins.
	forLostGPUs, forWorkingGPUs []string
}

func (c *change) changesGres() bool     { return c.gres != c.def.Gres.Value }
func (c *change) changesFeatures() bool { return c.features != c.def.Text("Features") }

func (c *change) isEmpty() bool {
	return !c.isNew && !c.lines.any() && !c.changesGres() && !c.changesFeatures()
}

func (c *change) writesSlicesWithoutUUIDs() bool {
	return slices.ContainsFunc(c.lines.add, func(line newLine) bool {
		return line.Name == slurm.GPU && line.MultipleFiles != "" && line.UUID == ""
	})
}

// keepsOwnLinks reports whether the node goes on naming its GPUs by links of the site's own.
func (c *change) keepsOwnLinks() bool {
	return !c.lines.any() && slices.ContainsFunc(slurm.LinesOf(c.oldLines, slurm.GPU), hasOwnSpelling)
}

// linesAfter returns the existing lines that apply to the node after some changes, in the file's order.
func (c *change) linesAfter(changes lineChanges) []*slurm.GresLine {
	lines := slices.DeleteFunc(slices.Concat(c.oldLines, changes.join), func(line *slurm.GresLine) bool {
		return slices.Contains(changes.drop, line)
	})
	slices.SortFunc(lines, func(a, b *slurm.GresLine) int { return a.Order - b.Order })
	return lines
}
