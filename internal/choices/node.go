package choices

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpuname"
	"gresgen/internal/slurm"
)

// Node is what the site has chosen, or would choose, for one node.
type Node struct {
	// Similar is the line of the nodes that a new node follows. It is nil for a node
	// that has GPUs in slurm.conf, and in a site without such nodes.
	Similar *slurm.NodeDef
	// Guesses says that the files do not tell which type or shares a device should get.
	Guesses bool

	*evidence
	site      *Site
	habits    habits
	isTyped   bool
	devices   []deviceChoice
	typeOrder []string
}

type deviceChoice struct {
	inventory.Device
	use    use
	typ    string
	shares uint64
}

// use is what becomes of a device.
type use int

const (
	offer use = iota
	fence
	omit
)

// For returns the choices for one of the nodes that Read was given.
func (s *Site) For(model *slurm.Node) *Node { return s.ForAsked(model, Asked{}) }

// Asked is what an admin wants for a node in place of the site's choices.
type Asked struct {
	// These select devices as the options of the same names do. They have no effect under AutoDetect.
	Include, Exclude, Omit []generator.Selector
	// ExplicitLines takes the node off AutoDetect.
	ExplicitLines bool
}

// ForAsked is For with some choices made by the admin. A device that is brought
// back gets the type, the place in Gres= and the shares that the site would give it.
func (s *Site) ForAsked(model *slurm.Node, asked Asked) *Node {
	n := &Node{evidence: gather(model, s.reading, s.names), site: s}
	for _, d := range model.Inv.Devices() {
		n.devices = append(n.devices, deviceChoice{Device: d, use: n.useOf(d)})
	}
	n.isTyped = model.Def.Offers.Of(slurm.GPU).Typed()
	if !n.isConfigured {
		n.isTyped = len(s.names.types) > 0 || len(s.gpuDefs) == 0
	}
	if n.isTyped {
		n.chooseTypes()
		n.keepDisplayFenced()
	}
	n.chooseHabits()
	n.habits.detects = n.habits.detects && !asked.ExplicitLines
	if n.Detects() {
		n.fitAutoDetect()
	} else {
		n.selectDevices(asked)
	}
	peer := n.findPeer()
	if peer != nil && n.isTyped {
		n.takeTypesOf(peer)
	}
	n.chooseTypeOrder()
	n.chooseShares(peer)
	n.Guesses = peer == nil && n.intact && slices.ContainsFunc(n.offeredDevices(), n.isGuess)
	return n
}

// Detects reports whether the node is, or like its peers would be, on AutoDetect.
func (n *Node) Detects() bool { return n.habits.detects && n.node.Detects() }

// GPUFlagsText returns Flags= as the site writes it on gpu lines, which may be not at all.
func (n *Node) GPUFlagsText() string { return n.habits.flagsText }

func (n *Node) useOf(d inventory.Device) use {
	switch {
	case n.offered[d]:
		return offer
	case n.fenced[d]:
		return fence
	case n.reading == AsIs, n.isConfigured && gpuname.IsForDisplay(d.GPU):
		return omit
	case gpuname.IsDisplayCard(d.GPU.Model):
		return fence
	}
	return offer
}

func (n *Node) selectDevices(asked Asked) {
	for i := range n.devices {
		d := &n.devices[i]
		picks := func(selector generator.Selector) bool { return selector.Matches(d.Device) }
		switch {
		case slices.ContainsFunc(asked.Include, picks):
			d.use = offer
		case slices.ContainsFunc(asked.Exclude, picks):
			d.use = fence
		case slices.ContainsFunc(asked.Omit, picks):
			d.use = omit
		}
	}
	if n.isTyped && slices.ContainsFunc(n.offeredDevices(), func(d *deviceChoice) bool { return d.typ == "" }) {
		n.chooseTypes()
	}
}

func (n *Node) offeredDevices() (devices []*deviceChoice) {
	for i := range n.devices {
		if n.devices[i].use == offer {
			devices = append(devices, &n.devices[i])
		}
	}
	return devices
}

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
		}
		d.typ = cmp.Or(d.typ, byKind[k])
	}
}

func (n *Node) nameKind(k kind, count uint64, named map[kind]string) string {
	site := n.site.names
	candidates := []string{
		site.bestFit(gpuTypes(n.node.Def.Offers), k),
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
	for _, entry := range n.node.Def.Offers.Of(slurm.GPU) {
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

// keepDisplayFenced finds a fenced display card again after its file has moved. A
// fence's line has no type, but the card is the device that Gres= has no room for.
// Any other GPU could as well be a replacement, so there the fence stays on its file.
func (n *Node) keepDisplayFenced() {
	if n.intact || n.fenceRecords == 0 {
		return
	}
	room := map[string]int{}
	for _, entry := range n.node.Def.Offers.Of(slurm.GPU) {
		room[entry.Type] = int(entry.Count)
	}
	var surplus []*deviceChoice
	// Those that are offered now get the room first.
	for _, wanted := range []use{offer, fence} {
		for i := range n.devices {
			if d := &n.devices[i]; d.use == wanted && room[d.typ] > 0 {
				room[d.typ]--
			} else if d.use == wanted {
				surplus = append(surplus, d)
			}
		}
	}
	for _, left := range room {
		if left > 0 {
			return
		}
	}
	computes := func(d *deviceChoice) bool { return !gpuname.IsForDisplay(d.GPU) }
	if len(surplus) != n.fenceRecords || slices.ContainsFunc(surplus, computes) {
		return
	}
	for i := range n.devices {
		if d := &n.devices[i]; slices.Contains(surplus, d) {
			d.use = fence
		} else if d.use == fence {
			d.use = offer
		}
	}
}

// chooseHabits takes a new node's habits from nodes with the same GPUs, or else from the usual node.
func (n *Node) chooseHabits() {
	n.habits = readHabits(n.node)
	if n.isConfigured {
		n.takeBackMPS()
		return
	}
	for _, d := range n.offeredDevices() {
		n.Similar = cmp.Or(n.Similar, n.site.byType[d.typ])
	}
	hasSameGPUs := n.Similar != nil
	if !hasSameGPUs {
		n.Similar = n.site.usualDef()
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
	hadOnlySlices := !slices.ContainsFunc(gpuTypes(n.node.Def.Offers), func(typ string) bool {
		return !n.sliceTypes[typ] && !gpuname.HasProfile(typ)
	})
	if !hadOnlySlices || n.habits.shares.name != "" || n.reading == AsIs {
		return
	}
	for _, d := range n.offeredDevices() {
		if d.Slice != nil {
			continue
		}
		lacksType := func(def *slurm.NodeDef) bool { return !slices.Contains(gpuTypes(def.Offers), d.typ) }
		peers := nearest(slices.DeleteFunc(slices.Clone(n.site.gpuDefs), lacksType), n.node.Def)
		if peers != nil && peers.Offers.Of(slurm.MPS).Total() > 0 {
			n.habits.shares = n.site.habitsOf(peers).shares
			return
		}
	}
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
	n.typeOrder = n.site.orderOf(usual, cmp.Or(n.Similar, n.node.Def))
	kept := slices.DeleteFunc(own, func(typ string) bool { return !slices.Contains(usual, typ) })
	keptInUsualOrder := slices.DeleteFunc(usual, func(typ string) bool { return !slices.Contains(kept, typ) })
	if n.typeOrder == nil && !slices.Equal(kept, keptInUsualOrder) {
		n.typeOrder = kept
	}
}

func (n *Node) chooseShares(peer *evidence) {
	habit := n.habits.shares
	if habit.name == "" {
		return
	}
	var stated map[inventory.Device]uint64
	if n.isConfigured {
		stated = n.shares(habit.name)
	}
	if peer != nil {
		stated = n.withSharesOf(peer, stated)
	}
	devices := n.offeredDevices()
	var counts []uint64
	for _, d := range devices {
		count, isStated := stated[d.Device]
		if !isStated {
			count = habit.forType(d.typ)
		}
		if habit.name == slurm.Shard || d.Slice == nil {
			d.shares = count
		}
		counts = append(counts, max(d.shares, 1))
	}
	// Slurm shards slices only by giving every device the same number.
	if slices.ContainsFunc(devices, func(d *deviceChoice) bool { return d.Slice != nil && d.shares > 0 }) {
		for _, d := range devices {
			d.shares = slices.Min(counts)
		}
	}
}
