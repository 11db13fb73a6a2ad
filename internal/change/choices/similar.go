package choices

// How a node takes over the habits of similar nodes.

import (
	"cmp"
	"slices"

	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// chooseHabits takes a new node's habits from nodes with the same GPUs, or else from the usual node.
func (n *Node) chooseHabits() {
	n.habits = readHabits(n.node)
	if n.isConfigured {
		n.takeBackMPS()
		return
	}
	for _, d := range n.offeredDevices() {
		if n.like != nil && slices.Contains(gpuTypes(n.like.Offers), d.typ) {
			n.Similar = n.like
		}
		n.Similar = cmp.Or(n.Similar, n.site.byType[d.typ])
	}
	hasSameGPUs := n.Similar != nil
	if !hasSameGPUs {
		n.Similar = n.site.usual
	}
	if n.Similar == nil {
		return
	}
	n.habits = n.site.habitsOf(n.Similar)
	if hasSameGPUs {
		n.fenceLikePeers()
		return
	}
	if !n.site.allOffer(n.habits.shares.name) {
		n.habits.shares = shareHabits{}
	}
	isLocal := func(a attr) bool { return !n.site.allOffer(a.name) }
	n.habits.attrs = slices.DeleteFunc(slices.Clone(n.habits.attrs), isLocal)
}

// fenceLikePeers fences the cards of a new node that its peers do not offer, if they fence as many.
func (n *Node) fenceLikePeers() {
	offeredByPeers := func(d *deviceChoice) bool {
		if !n.isTyped {
			return !gpuname.IsForDisplay(d.GPU)
		}
		return slices.Contains(gpuTypes(n.Similar.Offers), d.typ)
	}
	others := slices.DeleteFunc(n.offeredDevices(), offeredByPeers)
	if n.habits.fence == "" || uint64(len(others)) != n.Similar.Offers.Of(n.habits.fence).Total() {
		return
	}
	for _, d := range others {
		d.use = fence
	}
}

// takeBackMPS gives a node that had only slices, which cannot have MPS, the shares
// of the nodes with the same GPUs once it has whole ones.
func (n *Node) takeBackMPS() {
	isWhole := func(line *slurm.GresLine) bool { return line.Files != nil && !line.Multiple }
	namesWhole := func(typ string) bool { return !n.sliceTypes[typ] && !gpuname.HasProfile(typ) }
	hadOnlySlices := !slices.ContainsFunc(n.node.LinesOf(slurm.GPU), isWhole) &&
		!slices.ContainsFunc(gpuTypes(n.node.Def.Offers), namesWhole)
	if !hadOnlySlices || n.habits.shares.name != "" || n.site.offering[slurm.MPS] == 0 || n.reading == AsIs {
		return
	}
	var types []string
	for _, d := range n.offeredDevices() {
		if !slices.Contains(types, d.typ) {
			types = append(types, d.typ)
		}
	}
	isOwn := func(def *slurm.NodeDef) bool { return def == n.node.Def }
	twins := n.site.nearest(slices.DeleteFunc(slices.Clone(n.site.byTypeSet[setOf(types)]), isOwn), n.node.Def)
	for _, d := range n.offeredDevices() {
		if d.Slice != nil {
			continue
		}
		lacksType := func(def *slurm.NodeDef) bool {
			return isOwn(def) || !slices.Contains(gpuTypes(def.Offers), d.typ)
		}
		peers := cmp.Or(twins, n.site.nearest(slices.DeleteFunc(slices.Clone(n.site.gpuDefs), lacksType), n.node.Def))
		if peers != nil && peers.Offers.Of(slurm.MPS).Total() > 0 {
			n.habits.shares = n.site.habitsOf(peers).shares
			return
		}
	}
}
