package check

// Findings that stand in for all others on a node.

import (
	"errors"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
)

// PreventsCheck reports whether a fault leaves too little known to judge a node.
// A lost GPU or a missing device file is a finding, but a hidden GPU may be anything.
func PreventsCheck(fault inventory.Fault) bool {
	switch fault.Kind {
	case inventory.FaultLost, inventory.FaultUnbound, inventory.FaultNoInstances, inventory.FaultMissingFile:
		return false
	default:
		return true
	}
}

var hardwareUnknown = register(ofUnjudgedNodes, Rule{
	Name: "hardware-unknown", Severity: Error,
	Summary: "The driver fails or hides GPUs, so the node cannot be judged. The exit status is 3.",
})

// HardwareUnknown returns a finding for each of the errors that NodeFaults gives.
func HardwareUnknown(site *slurm.Site, nodes string, faults error) (findings []Finding) {
	for _, problem := range errlist.Split(faults) {
		fault, _ := errors.AsType[*generator.HardwareError](problem)
		findings = append(findings, Finding{
			Pos:      slurm.Pos{File: site.Gres.Path},
			Severity: hardwareUnknown.Severity,
			Rule:     hardwareUnknown.Name,
			Nodes:    text.Line(nodes),
			Message:  text.Line(fault.Cause),
			Fix:      text.Line(fault.Remedy),
		})
	}
	return findings
}

var fileOfOtherNodes = register(ofUnjudgedNodes, Rule{
	Name:     "file-of-other-nodes",
	Severity: Error,
	Summary: "Offline, a gres.conf without `NodeName=` fits some nodes and not these. " +
		"It may be one node's own file.",
})

// blameOtherNodesFile handles a gres.conf that names no node, when many nodes are
// judged from the files alone. Each node may have a file of its own, so the errors
// of those that it does not fit have one cause, and become one finding.
func blameOtherNodesFile(site *slurm.Site, targets []slurm.Target, byNode [][]finding) {
	firstGPULine := slices.IndexFunc(site.Gres.Lines, func(line *slurm.GresLine) bool { return line.Is(slurm.GPU) })
	if firstGPULine < 0 || len(targets) < 2 || len(site.Gres.Nodes()) > 0 {
		return
	}
	isError := func(f finding) bool { return f.Severity == Error }
	fitsSome := false
	for i, target := range targets {
		def := site.Conf.Def(target.Name)
		hasGPUs := def != nil && def.Offers.Of(slurm.GPU).Total() > 0
		fitsSome = fitsSome || hasGPUs && !slices.ContainsFunc(byNode[i], isError)
	}
	if !fitsSome {
		return
	}
	for i, target := range targets {
		if site.Conf.Def(target.Name) == nil || !slices.ContainsFunc(byNode[i], isError) {
			continue
		}
		byNode[i] = []finding{{Finding: Finding{
			Pos:      site.Gres.Lines[firstGPULine].Pos,
			Severity: fileOfOtherNodes.Severity,
			Rule:     fileOfOtherNodes.Name,
			Message:  "gres.conf has no NodeName=, and fits other nodes but not these, which will fail if they read it",
			Fix: "if each node has its own gres.conf, say whose this is with --node-name; " +
				"if the file is shared, start each line with NodeName=",
			Refused: slices.ContainsFunc(byNode[i], isRefused),
		}}}
	}
}

// Refuses reports whether Slurm would stop, or mark the node invalid.
func Refuses(site *slurm.Site, target slurm.Target) bool {
	return slices.ContainsFunc(Errors(site, target), func(f Finding) bool { return f.Refused })
}

// NodesWithOwnGresConf recognizes a site in which each node, or each kind of node, has its own gres.conf.
// It returns the GPU nodes, besides the targets, that the file does not name and that cannot be meant to run with it.
func NodesWithOwnGresConf(site *slurm.Site, targets []slurm.Target) map[string]bool {
	own := map[string]bool{}
	if len(slurm.LinesOf(site.Gres.Lines, slurm.GPU)) == 0 {
		return own
	}
	targetsCPUs := map[slurm.Counts]bool{}
	for _, target := range targets {
		if def := site.Conf.Def(target.Name); def != nil {
			targetsCPUs[def.Counts] = true
		}
	}
	isNamed := hostlist.Set(site.Gres.Nodes())
	for _, name := range site.GPUNodesBesides(targets) {
		if isNamed[name] {
			continue
		}
		// A node like the targets may share the file, and only have lost a GPU.
		isOtherMachine := !site.IsConfigless() && len(targets) > 0 && !targetsCPUs[site.Conf.Def(name).Counts]
		rulesOut := func(f Finding) bool { return f.Refused || isOtherMachine && f.Rule == "count-high" }
		if slices.ContainsFunc(Errors(site, slurm.Target{Name: name}), rulesOut) {
			own[name] = true
		}
	}
	return own
}

// Obstacles returns the test for the faults that keep one node from being judged. Hidden
// GPUs do not where the files do without them, as in a container that has only some.
func Obstacles(site *slurm.Site, target slurm.Target) func(inventory.Fault) bool {
	// Such a node may have an NVIDIA card for its console, and no driver.
	if site.HasOtherVendors(target.Name) && !site.ExpectsNVIDIA(target.Name) {
		return func(inventory.Fault) bool { return false }
	}
	if !slices.ContainsFunc(target.Inv.Faults, devfile.IsHidden) {
		return PreventsCheck
	}
	node := site.Resolve(target)
	gpus := node.Bound(slurm.GPU)
	isUnseen := func(bound slurm.Bound) bool {
		return bound.Device.GPU == nil || bound.Multiple && bound.Device.Slice == nil
	}
	seesAll := len(gpus) > 0 && uint64(len(gpus)) == node.Wanted.Of(slurm.GPU).Total() &&
		!slices.ContainsFunc(gpus, isUnseen)
	return func(fault inventory.Fault) bool {
		return PreventsCheck(fault) && (!seesAll || !devfile.IsHidden(fault))
	}
}
