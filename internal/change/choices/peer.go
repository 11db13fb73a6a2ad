package choices

// A node's own lines say nothing about a device that it does not offer yet. Where one
// model has several types or share counts, only a peer's lines tell which it should get.

import (
	"maps"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// findPeer returns what another node's lines would say on this node's hardware, if they
// offer exactly the devices that this node is to offer, and agree with its own. It may be nil.
func (n *Node) findPeer() *evidence {
	toOffer := map[inventory.Device]bool{}
	for _, d := range n.offeredDevices() {
		toOffer[d.Device] = true
	}
	if n.reading == AsIs || n.Detects() || n.isConfigured && (!n.intact || maps.Equal(toOffer, n.offered)) {
		return nil
	}
	for _, def := range n.possiblePeers() {
		target := n.node.Target
		target.Name = def.Names[0]
		peer := gather(n.site.site.Resolve(target), n.reading, n.site.names)
		if peer.intact && maps.Equal(peer.offered, toOffer) && n.agreesWith(peer) {
			return peer
		}
	}
	return nil
}

// possiblePeers returns the lines beside the node's own, from which it may have been split.
func (n *Node) possiblePeers() (defs []*slurm.NodeDef) {
	if n.Similar != nil {
		return []*slurm.NodeDef{n.Similar}
	}
	all := n.site.gpuDefs
	own, isKnown := n.site.places[n.node.Def]
	for _, i := range []int{own - 1, own + 1} {
		if isKnown && i >= 0 && i < len(all) {
			defs = append(defs, all[i])
		}
	}
	return defs
}

func (n *Node) agreesWith(peer *evidence) bool {
	for d, typ := range n.types {
		if n.isConfigured && peer.types[d] != typ {
			return false
		}
	}
	return true
}

// takeTypesOf gives the peer's types to the devices that the node's own lines do not name.
func (n *Node) takeTypesOf(peer *evidence) {
	for _, d := range n.offeredDevices() {
		isNamed := n.isConfigured && n.types[d.Device] != ""
		if typ := peer.types[d.Device]; typ != "" && !isNamed && peer.hasSeveralTypesFor(kindOf(d.Device)) {
			d.typ = typ
		}
	}
}

func (e *evidence) hasSeveralTypesFor(k kind) bool {
	types := map[string]bool{}
	for d, typ := range e.types {
		if kindOf(d) == k {
			types[typ] = true
		}
	}
	return len(types) > 1
}

// withSharesOf adds the peer's shares to those that the node's own files state.
func (n *Node) withSharesOf(peer *evidence, stated map[inventory.Device]uint64) map[inventory.Device]uint64 {
	name := n.habits.shares.name
	shares := peer.shares(name)
	var ours, theirs uint64
	for d, count := range stated {
		ours += count
		theirs += shares[d]
	}
	if len(shares) == 0 || ours != theirs {
		return stated
	}
	// One total does not say which devices get its remainder, so there the peer decides for all.
	if hasFiles(n.node.LinesOf(name)) {
		maps.Copy(shares, stated)
	}
	return shares
}

// isGuess reports whether a device that comes into service could as well have had another type or count.
func (n *Node) isGuess(d *deviceChoice) bool {
	hasOtherShares := func(other *deviceChoice) bool { return other.typ == d.typ && other.shares != d.shares }
	return n.isConfigured && !n.offered[d.Device] &&
		(n.hasSeveralTypesFor(kindOf(d.Device)) || slices.ContainsFunc(n.offeredDevices(), hasOtherShares))
}
