package guard

import (
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/internal/devfile"
	"gresgen/internal/slurm"
)

const (
	replacesAutoDetect = "AutoDetect would be replaced"
	dropsNode          = "the node would be dropped"
)

// everyOtherNode stands for the nodes that no line names. No node can have this name.
const everyOtherNode = "every other node"

func (c *comparison) compareGresLines() {
	needs := map[string]generator.Needs{}
	for _, group := range c.Plan.Groups {
		for _, host := range group.Hosts {
			needs[host] = group.Needs
		}
	}
	for _, node := range c.describedNodes() {
		need, isPlanned := needs[node]
		if found, differs := c.compareNode(node, need, isPlanned); differs {
			c.add(node, found)
		}
	}
	if len(c.old.gres.Nodes()) > 0 && len(c.fresh.gres.Nodes()) == 0 {
		c.warnings = append(c.warnings, "the lines lose their NodeName=, and will apply to every node that reads "+
			c.Path+"; if it is shared, pass --node-name")
	}
}

// describedNodes returns the nodes that the old file describes. Lines without
// NodeName= describe the planned and the probed nodes, and others too if the file looks shared.
func (c *comparison) describedNodes() []string {
	nodes := c.old.gres.Nodes()
	unscoped := c.old.gres.Unscoped()
	detector, _ := slurm.DetectorOf(unscoped, slurm.LastKnown())
	definesGPUs := detector.On() || len(slurm.Implied(unscoped)) > 0
	// A generated file for a node without GPUs has only AutoDetect=off.
	if !definesGPUs && (len(unscoped) == 0 || !c.OldIsGenerated) {
		return nodes
	}
	getsScope := len(c.fresh.gres.Nodes()) > 0
	looksShared := len(nodes) > 0 || detects(unscoped)
	if definesGPUs && getsScope && looksShared {
		nodes = append(nodes, everyOtherNode)
	}
	for _, group := range c.Plan.Groups {
		nodes = append(nodes, group.Hosts...)
	}
	for _, probed := range c.Probed {
		if definesGPUs && getsScope {
			nodes = append(nodes, c.nodeName(probed))
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// detects reports whether AutoDetect, and not the lines, decides a node's GPUs.
func detects(lines []*slurm.GresLine) bool {
	detector, _ := slurm.DetectorOf(lines, slurm.LastKnown())
	return detector.On() && !slurm.OnlyLoadsNVML(detector, lines)
}

func (c *comparison) compareNode(node string, need generator.Needs, isPlanned bool) (change, bool) {
	old := c.old.gres.For(node)
	fresh := c.fresh.gres.For(node)
	found := change{old: "Gres=" + asInSlurmConf(old).String(), new: "Gres=" + need.Gres}
	if detects(old) {
		detector, _ := slurm.DetectorOf(old, slurm.LastKnown())
		found.old = "AutoDetect=" + string(detector)
	}
	switch {
	case !isPlanned:
		found.what = dropsNode
		found.new = ""
	case detects(old):
		found.what = replacesAutoDetect
	case !sameGres(old, fresh):
		found.what = "the GRES, their types, counts or order would change"
	case !c.nodeLineHas(node, need) && !sameSockets(old, fresh, need):
		found = change{
			what: "Cores= would need other sockets and cores on the node line",
			old:  describeCores(old),
			new:  fmt.Sprintf("Sockets=%d CoresPerSocket=%d with %s", need.Sockets, need.CoresPerSocket, describeCores(fresh)),
		}
	}
	return found, found.what != ""
}

// asInSlurmConf returns the Gres= that goes with some lines, with no_consume where gresgen writes it.
func asInSlurmConf(lines []*slurm.GresLine) slurm.Gres {
	gres := slurm.Implied(lines)
	for i, entry := range gres {
		gres[i].NoConsume = slices.ContainsFunc(lines, func(line *slurm.GresLine) bool {
			return line.Name == entry.Name && slurm.ParseFlags(line.Flags).Has(slurm.CountOnly)
		})
	}
	return gres
}

func sameGres(old, fresh []*slurm.GresLine) bool {
	if !slices.Equal(slurm.Implied(old).Sorted(), slurm.Implied(fresh).Sorted()) {
		return false
	}
	// Stable names sort each GPU's slices. No Links= depends on their order, so the old Gres= stays true.
	hasStableNames := slices.ContainsFunc(slices.Concat(old, fresh), func(line *slurm.GresLine) bool {
		return slices.ContainsFunc(line.Files, devfile.IsStable)
	})
	order := func(lines []*slurm.GresLine) slurm.Gres {
		return slurm.Implied(slices.DeleteFunc(slices.Clone(lines), func(line *slurm.GresLine) bool {
			return !line.Is(slurm.GPU) || line.Multiple && hasStableNames
		}))
	}
	return slices.Equal(order(old), order(fresh))
}

// nodeLineHas reports whether slurm.conf is known to count a node's cores as the new lines do.
func (c *comparison) nodeLineHas(node string, need generator.Needs) bool {
	if c.before == nil || c.before.Conf.Def(node) == nil {
		return false
	}
	def := c.before.Conf.Def(node)
	return def.Sockets == need.Sockets && def.CoresPerSocket == need.CoresPerSocket
}

// sameSockets reports whether the old lines show that the node line has the
// sockets which the new ones need. A valid Cores= is as wide as one socket, or as all.
func sameSockets(old, fresh []*slurm.GresLine, need generator.Needs) bool {
	allCores := need.Sockets * need.CoresPerSocket
	oldWidths := coreWidths(old, allCores)
	fitsPlan := func(width int) bool { return width == need.CoresPerSocket || width == allCores }
	for _, width := range oldWidths {
		if !fitsPlan(width) {
			return false
		}
	}
	for _, width := range coreWidths(fresh, allCores) {
		if !slices.Contains(oldWidths, width) {
			return false
		}
	}
	return true
}

func coreWidths(lines []*slurm.GresLine, allCores int) (widths []int) {
	for _, line := range lines {
		if line.Cores != "" {
			cores, _ := slurm.ParseCores(line.Cores, allCores)
			widths = append(widths, len(cores))
		}
	}
	return widths
}

func describeCores(lines []*slurm.GresLine) string {
	i := slices.IndexFunc(lines, func(line *slurm.GresLine) bool { return line.Cores != "" })
	if i < 0 {
		return "no Cores="
	}
	return "lines such as Cores=" + lines[i].Cores
}
