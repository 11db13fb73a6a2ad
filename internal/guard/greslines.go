package guard

import (
	"maps"
	"slices"

	"gresgen/generator"
	"gresgen/internal/devfile"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
)

const replacesAutoDetect = "AutoDetect would be replaced"

// everyOtherNode stands for the nodes that no line names. No node can have this name.
const everyOtherNode = "every other node"

func (c *comparison) compareGresLines() {
	needs := c.needsByNode()
	unconfirmed := map[string][]string{}
	for _, node := range c.describedNodes(needs) {
		old := c.old.gres.For(node)
		fresh := c.fresh.gres.For(node)
		need, isPlanned := needs[node]
		newGres := "Gres=" + need.Gres
		switch {
		case !isPlanned:
			c.add(node, change{what: dropsNode, old: describe(old)})
		case detects(old):
			c.add(node, change{what: replacesAutoDetect, old: describe(old), new: newGres, instead: useMigrate})
		case !sameGres(old, fresh):
			c.add(node, change{what: changesGres, old: describe(old), new: newGres})
		default:
			def := c.nodeLineOf(node)
			switch fitOfCores(def, old, fresh, need) {
			case coresNeedOtherSockets:
				c.add(node, changeOfSockets(def, old, fresh, need))
			case coresUnconfirmed:
				unconfirmed[socketsOf(need)] = append(unconfirmed[socketsOf(need)], node)
			case coresFitNodeLine:
			}
		}
	}
	for _, sockets := range slices.Sorted(maps.Keys(unconfirmed)) {
		c.warnings = append(c.warnings, hostlist.Compress(unconfirmed[sockets])+": the new Cores= needs "+sockets+
			" in slurm.conf, and no node line was found to confirm that; run `gresgen check` before you restart slurmd")
	}
	if len(c.old.gres.Nodes()) > 0 && len(c.fresh.gres.Nodes()) == 0 {
		c.warnings = append(c.warnings, "the lines lose their NodeName=, and will apply to every node that reads "+
			c.Path+"; if it is shared, pass --node-name")
	}
}

// needsByNode returns what the new lines of each node that they are for rely on.
func (c *comparison) needsByNode() map[string]generator.Needs {
	needs := map[string]generator.Needs{}
	for _, group := range c.Plan.Groups {
		nodes := group.Hosts
		if group.NodeName == "" {
			// Only a plan for one machine has lines without NodeName=. They fit it under any name.
			nodes = c.nodesOn(c.Machines[0])
		}
		for _, node := range nodes {
			needs[node] = group.Needs
		}
	}
	return needs
}

// describedNodes returns the nodes that the old file describes. Lines without NodeName=
// describe the planned and the probed nodes, and others too if the file looks shared.
func (c *comparison) describedNodes(planned map[string]generator.Needs) []string {
	nodes := c.old.gres.Nodes()
	unscoped := c.old.gres.Unscoped()
	detector, _ := slurm.DetectorOf(unscoped, slurm.LastKnown())
	definesGres := detector.On() || len(slurm.Implied(unscoped)) > 0
	// A generated file for a node without GPUs has only AutoDetect=off.
	saysNoGPUs := len(unscoped) > 0 && IsGenerated(c.Old)
	if !definesGres && !saysNoGPUs {
		return nodes
	}
	getsNodeNames := len(c.fresh.gres.Nodes()) > 0
	if definesGres && getsNodeNames {
		looksShared := len(nodes) > 0 || detects(unscoped)
		if looksShared {
			nodes = append(nodes, everyOtherNode)
		}
		for _, machine := range c.Machines {
			nodes = append(nodes, c.nodesOn(machine)...)
		}
	}
	nodes = slices.AppendSeq(nodes, maps.Keys(planned))
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// detects reports whether AutoDetect, and not the lines, decides a node's GPUs.
func detects(lines []*slurm.GresLine) bool {
	detector, _ := slurm.DetectorOf(lines, slurm.LastKnown())
	return detector.On() && !slurm.OnlyLoadsNVML(detector, lines)
}

// describe returns what a node's lines give it.
func describe(lines []*slurm.GresLine) string {
	if detects(lines) {
		detector, _ := slurm.DetectorOf(lines, slurm.LastKnown())
		return "AutoDetect=" + string(detector)
	}
	return "Gres=" + asInSlurmConf(lines).String()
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
