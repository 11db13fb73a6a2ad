package guard

import (
	"maps"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/generated"
	"gresgen/internal/text/hostlist"
)

// Which nodes each of the two texts is for.

// everyOtherNode stands for the nodes that no line names. No node can have this name.
const everyOtherNode = "every other node"

// nodesOn returns the nodes whose slurmd runs on a machine, as far as can be known.
func nodesOn(conf *slurm.Conf, machine Machine) []string {
	own := conf.NodeOfHost(machine.Inv.Host, machine.Inv.Aliases...)
	named, _ := hostlist.Expand(machine.NodeName)
	isDefined := func(node string) bool { return conf.Def(node) != nil }
	// A host that slurm.conf lacks can still be one of its nodes, as with `slurmd -N`.
	if slices.Contains(named, own) || !isDefined(own) && slices.ContainsFunc(named, isDefined) {
		return named
	}
	return []string{own}
}

// plannedNodes returns the nodes that the new text is for.
func (r Replacement) plannedNodes(conf *slurm.Conf) (subjects []impact.Subject) {
	hardware := map[string]*inventory.Inventory{}
	for _, machine := range r.Machines {
		for _, node := range nodesOn(conf, machine) {
			hardware[node] = machine.Inv
		}
	}
	for _, group := range r.Plan.Groups {
		nodes := group.Hosts
		if group.NodeName == "" {
			// Only a plan for one machine has lines without NodeName=. They fit it under any name.
			nodes = nodesOn(conf, r.Machines[0])
		}
		for _, node := range nodes {
			subjects = append(subjects,
				impact.Subject{Target: slurm.Target{Name: node, Inv: hardware[node]}, Needs: group.Needs})
		}
	}
	return subjects
}

// divideDescribed marks the planned nodes that the old gres.conf does not describe,
// and returns the nodes that only the old one does.
func (r Replacement) divideDescribed(
	conf *slurm.Conf, planned []impact.Subject, old, fresh *slurm.GresConf,
) (subjects []impact.Subject, dropped []string) {
	described := old.Nodes()
	unscoped := old.Unscoped()
	detector, _ := slurm.DetectorOf(unscoped, slurm.LastKnown())
	definesGres := detector.On() || len(slurm.Implied(unscoped)) > 0
	// A generated file for a node without GPUs has only AutoDetect=off.
	describesAll := definesGres || len(unscoped) > 0 && generated.Is(r.Old)
	// Lines without NodeName= describe the probed nodes, and others too if the file looks shared.
	if definesGres && len(fresh.Nodes()) > 0 {
		detects := detector.On() && !slurm.OnlyLoadsNVML(detector, unscoped)
		if len(described) > 0 || detects {
			described = append(described, everyOtherNode)
		}
		for _, machine := range r.Machines {
			described = append(described, nodesOn(conf, machine)...)
		}
	}
	isDescribed := hostlist.Set(described)
	for i, subject := range planned {
		planned[i].IsFirst = !describesAll && !isDescribed[subject.Name]
		delete(isDescribed, subject.Name)
	}
	return planned, slices.Sorted(maps.Keys(isDescribed))
}
