package choices

import (
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Policy returns the policy under which the generator makes the site's choices for
// the node, for the site's version of Slurm.
func (n *Node) Policy() generator.Policy {
	policy := n.nodeWidePolicy()
	policy.NodeName = n.node.Name
	policy.Devices = make(map[string]generator.Choice, len(n.devices))
	for _, d := range slices.Concat(n.devices, n.absent) {
		choice := generator.Choice{State: d.use, Type: d.typ}
		if n.habits.shares.name == slurm.MPS {
			choice.MPS = int(d.shares)
		} else {
			choice.Shards = int(d.shares)
		}
		policy.Devices[d.ID()] = choice
	}
	for _, a := range n.habits.attrs {
		amount, comment := n.valueOf(a)
		policy.Attrs = append(policy.Attrs, generator.FixedAttr(a.name, amount, comment))
	}
	// UUID= lines fit only one node, so they are never written unasked.
	if v := n.node.Version; !v.Has(slurm.ReadsUUIDs) || n.habits.hasUUIDs {
		policy.SlurmVersion = int(v)
	}
	return policy
}

// nodeWidePolicy returns the choices that are not about single devices or attributes.
func (n *Node) nodeWidePolicy() generator.Policy {
	policy := generator.Policy{
		TypeOrder:   n.typeOrder,
		SocketModel: n.node.Counting.Model,
		AllowECores: n.node.Counting.AllowEfficiencyCores && !n.node.Inv.CPU.Efficiency.IsZero(),
		// Cores= is read by the node line's counts, so it can be true only if they are.
		NoCores:  !n.node.NodeLineHasRealSockets() || n.doesWithoutCores(),
		AllCores: n.node.Def.RestrictedCoresPerGPU > 0,
		NoLinks:  n.doesWithoutLinks(),
		KeepNVML: n.habits.keepNVML,
	}
	if n.habits.fence != slurm.DefaultFence {
		policy.Fence = n.habits.fence
	}
	if !n.isTyped {
		policy.TypeStyle = generator.TypeNone
	}
	if n.habits.spelling == devfile.Stable || n.habits.spelling == devfile.Pinned {
		policy.DeviceNames = generator.NamesStable
	}
	flags := n.habits.flags
	if !flags.Has(slurm.AnyEnv) {
		flags |= slurm.NoGPUEnv
	}
	if flags != slurm.NVIDIAEnv {
		policy.GPUFlags = flags.Names()
	}
	if slices.ContainsFunc(n.devices, func(d deviceChoice) bool { return d.shares > 0 }) {
		policy.UntypedShares = n.habits.shares.untyped
		policy.MPSSharing = n.habits.shares.sharing
	}
	return policy
}

func (n *Node) hasExplicitLinesWithout(value func(*slurm.GresLine) string) bool {
	lines := n.node.LinesOf(slurm.GPU)
	return n.isConfigured && !n.node.Detects() && len(lines) > 0 &&
		!slices.ContainsFunc(lines, func(line *slurm.GresLine) bool { return value(line) != "" })
}

// doesWithoutCores reports whether the lines have no Cores= although there is something to say.
func (n *Node) doesWithoutCores() bool {
	if !n.hasExplicitLinesWithout(func(line *slurm.GresLine) string { return line.Cores }) {
		return false
	}
	return slices.ContainsFunc(n.devices, func(d deviceChoice) bool {
		first, last := n.node.Layout.SocketOf(d.GPU.CPUs)
		return (n.offered[d.Device] || !n.intact) && int(last-first)+1 < n.node.Layout.Cores()
	})
}

// doesWithoutLinks reports whether the lines have no Links= although their GPUs are linked.
func (n *Node) doesWithoutLinks() bool {
	if !n.hasExplicitLinesWithout(func(line *slurm.GresLine) string { return line.Links }) {
		return false
	}
	isNotOffered := func(d inventory.Device) bool { return !n.offered[d] }
	return slurm.AnyLinked(slices.DeleteFunc(n.node.Inv.Devices(), isNotOffered))
}

// valueOf returns an attribute's amount, and gresgen's comment if that is a fact of the devices.
func (n *Node) valueOf(a attr) (amount uint64, comment string) {
	var fact func(inventory.Device) uint64
	switch {
	case a.line == nil:
		return a.count, ""
	case a.line.HasComment(slurm.NominalMemoryComment):
		fact, comment = nominalMemoryOf, slurm.NominalMemoryComment
	case a.line.StatesGPUMemory() && n.smallest(memoryOf) < a.count && a.count <= n.smallest(nominalMemoryOf):
		// The card is sold with this much.
		return a.count, ""
	case a.line.StatesGPUMemory():
		fact, comment = memoryOf, slurm.MemoryComment
	case a.line.HasComment(slurm.CUDACoresComment):
		fact, comment = cudaCoresOf, slurm.CUDACoresComment
	default:
		return a.count, ""
	}
	smallest := n.smallest(fact)
	// One that an admin has set lower than the hardware stays as it is.
	follows := a.count >= smallest || a.line.HasComment(comment) || !n.isConfigured
	if smallest == 0 || !follows || n.reading == AsIs && a.count != smallest {
		return a.count, ""
	}
	return smallest, comment
}

// smallest returns the least that a fact is for any offered device, or 0 if that is not known.
func (n *Node) smallest(fact func(inventory.Device) uint64) uint64 {
	var values []uint64
	for _, d := range n.offeredDevices() {
		values = append(values, fact(d.Device))
	}
	if len(values) == 0 {
		return 0
	}
	return slices.Min(values)
}

func memoryOf(d inventory.Device) uint64 { return uint64(gpuname.MemoryGiB(d)) << 30 }

func nominalMemoryOf(d inventory.Device) uint64 { return uint64(gpuname.NominalMemoryGB(d)) << 30 }

func cudaCoresOf(d inventory.Device) uint64 {
	if d.Slice != nil {
		return 0
	}
	return uint64(d.GPU.CUDACores)
}
