package choices

// How one node's devices get their types, and the order of those in Gres=.

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// chooseTypes keeps the types that are still true, and names the other devices by their kind.
func (n *Node) chooseTypes() {
	byKind := map[kind]string{}
	counts := map[kind]uint64{}
	for i := range n.devices {
		d := &n.devices[i]
		k := kindOf(d.Device)
		counts[k]++
		typ := n.types[d.Device]
		// Lines without NodeName= reach a new node by accident, and may be about other hardware.
		if typ != "" && (n.isConfigured || !n.site.names.isOthers(typ, k)) {
			d.typ = typ
			byKind[k] = cmp.Or(byKind[k], typ)
		}
	}
	for i := range n.devices {
		d := &n.devices[i]
		k := kindOf(d.Device)
		// The type of a fenced device matters only if the fence turns out to be meant for another.
		if byKind[k] == "" && (d.use == offer || !n.intact) {
			byKind[k] = n.nameKind(k, counts[k], byKind)
			n.noteIfAssumed(byKind[k], k)
		}
		d.typ = cmp.Or(d.typ, byKind[k])
	}
}

// ownGres returns the Gres= that the node has, or that it is to take after.
func (n *Node) ownGres() slurm.Gres {
	if n.like != nil && !n.isConfigured {
		return n.like.Offers
	}
	return n.node.Def.Offers
}

// ownTypes returns the types in that Gres= which a kind of device may take.
func (n *Node) ownTypes(k kind) []string {
	return slices.DeleteFunc(gpuTypes(n.ownGres()), func(typ string) bool {
		return !n.isConfigured && (n.site.names.isOthers(typ, k) || gpuname.NamesPlainModel(typ, k.model))
	})
}

// noteIfAssumed is for a type of other nodes' that a whole GPU gets only because of its words.
func (n *Node) noteIfAssumed(typ string, k kind) {
	names := n.site.names
	isOwn := n.isConfigured && slices.Contains(gpuTypes(n.node.Def.Offers), typ)
	if k.profile == "" && !isOwn && slices.Contains(names.types, typ) && names.votes[k][typ] == 0 &&
		typ != k.defaultType() {
		n.Assumed = append(n.Assumed, Assumption{Type: typ, Model: k.model})
	}
}

func (n *Node) nameKind(k kind, count uint64, named map[kind]string) string {
	site := n.site.names
	candidates := []string{
		site.bestFit(n.ownTypes(k), k),
		site.voted(k),
		n.typeWithCount(k, count),
		site.typeFor(k),
	}
	for _, typ := range candidates {
		isTaken := false
		for _, other := range named {
			isTaken = isTaken || strings.EqualFold(other, typ)
		}
		if slurm.ValidateType(typ) == nil && !isTaken {
			return typ
		}
	}
	return k.defaultType()
}

// typeWithCount recognizes a name of the site's own, such as "large", by its count,
// after minors or instance ids have moved. It returns "" unless exactly one matches.
func (n *Node) typeWithCount(k kind, count uint64) (found string) {
	for _, entry := range n.ownGres().Of(slurm.GPU) {
		isOwnName := !gpuname.NamesAModel(entry.Type) && !gpuname.HasProfile(entry.Type)
		wasSameShape := n.sliceTypes[entry.Type] == (k.profile != "")
		if entry.Count != count || !isOwnName || !wasSameShape || n.site.names.isOthers(entry.Type, k) {
			continue
		}
		if found != "" {
			return ""
		}
		found = entry.Type
	}
	return found
}

// fitAutoDetect keeps to the devices that AutoDetect finds, and to types that are a part of its names.
func (n *Node) fitAutoDetect() {
	// What Slurm holds today may include lines that match no detected GPU, and are used as they are written.
	if n.reading == AsIs {
		return
	}
	detected := map[inventory.Device]string{}
	for _, held := range n.node.Identify(n.node.Detected()) {
		detected[held.Device] = held.Type
	}
	for _, d := range n.offeredDevices() {
		name, isDetected := detected[d.Device]
		if !isDetected {
			d.use = omit
		} else if n.isTyped && !strings.Contains(name, strings.ToLower(d.typ)) {
			// A type cannot have the brackets of nvidia_titan_x_(pascal), so it ends before them.
			name, _, _ = strings.Cut(name, "(")
			d.typ = slurm.CleanType(strings.TrimRight(name, "_"))
		}
	}
}

// chooseTypeOrder keeps the order of Gres=. If the types have changed, it follows a
// line with the same ones, so that undoing a change gives back the original line.
func (n *Node) chooseTypeOrder() {
	var usual []string
	for _, wantSlices := range []bool{false, true} {
		for _, d := range n.offeredDevices() {
			if (d.Slice != nil) == wantSlices && !slices.Contains(usual, d.typ) {
				usual = append(usual, d.typ)
			}
		}
	}
	if len(usual) < 2 {
		return
	}
	own := gpuTypes(n.node.Def.Offers)
	if n.isConfigured && setOf(own) == setOf(usual) {
		n.typeOrder = own
		return
	}
	n.typeOrder = n.site.orderOf(usual, len(n.offeredDevices()), cmp.Or(n.Similar, n.node.Def))
	kept := slices.DeleteFunc(own, func(typ string) bool { return !slices.Contains(usual, typ) })
	keptInUsualOrder := slices.DeleteFunc(usual, func(typ string) bool { return !slices.Contains(kept, typ) })
	if n.typeOrder == nil && !slices.Equal(kept, keptInUsualOrder) {
		n.typeOrder = kept
	}
}
