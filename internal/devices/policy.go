package devices

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Policy returns a filled table in the generator's terms. The generator applies what is asked
// to it, refuses what Slurm cannot do, and works out the values for new lines.
func (t *Table) Policy() generator.Policy {
	node := t.Node
	style := t.Style
	policy := generator.Policy{
		NodeName:    node.Name,
		Devices:     make(map[string]generator.Choice, len(t.Slots)),
		TypeOrder:   t.typeOrder,
		SocketModel: node.Counting.Model,
		AllowECores: node.Counting.AllowEfficiencyCores && !node.Inv.CPU.Efficiency.IsZero(),
		// Cores= is read by the node line's counts, so it can be true only if they are.
		NoCores:  style.noCores || !node.NodeLineHasRealSockets(),
		AllCores: node.Def.RestrictedCoresPerGPU > 0,
		NoLinks:  style.noLinks,
		KeepNVML: style.keepsNVML,
	}
	for _, slot := range t.Slots {
		policy.Devices[slot.Device.ID()] = t.choiceOf(slot)
	}
	for _, attr := range t.attrs {
		policy.Attrs = append(policy.Attrs, generator.FixedAttr(attr.Name, attr.Amount, cmp.Or(attr.Fact, &gpuname.Fact{}).Comment))
	}
	if style.fence != slurm.DefaultFence {
		policy.Fence = style.fence
	}
	if !style.isTyped {
		policy.TypeStyle = generator.TypeNone
	}
	if style.Spelling == devfile.Stable || style.Spelling == devfile.Pinned {
		policy.DeviceNames = generator.NamesStable
	}
	flags := style.flags
	if !flags.Has(slurm.AnyEnv) {
		flags |= slurm.NoGPUEnv
	}
	if flags != slurm.NVIDIAEnv {
		policy.GPUFlags = flags.Names()
	}
	if slices.ContainsFunc(t.Offered(), func(slot *Slot) bool { return slot.Shares > 0 }) {
		policy.UntypedShares = style.shares.untyped
		policy.MPSSharing = style.shares.sharing
	}
	// UUID= lines fit only one node, so they are never written unasked.
	if !node.Version.Has(slurm.ReadsUUIDs) || style.HasUUIDs {
		policy.SlurmVersion = int(node.Version)
	}
	return policy
}

var stateOf = map[Use]generator.State{Offer: generator.Scheduled, Fence: generator.Fenced, Omit: generator.Excluded}

func (t *Table) choiceOf(slot *Slot) generator.Choice {
	choice := generator.Choice{State: stateOf[slot.Use]}
	if t.Style.isTyped {
		choice.Type = slot.Type
	}
	if t.Style.shares.name == slurm.MPS {
		choice.MPS = int(slot.Shares)
	} else {
		choice.Shards = int(slot.Shares)
	}
	return choice
}
