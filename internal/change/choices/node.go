package choices

import (
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Node is what the site has chosen, or would choose, for one node.
type Node struct {
	// Similar is the line of the nodes that a new node follows. It is nil for a node
	// that has GPUs in slurm.conf, and in a site without such nodes.
	Similar *slurm.NodeDef
	// Guesses says that the files do not tell which type or shares a device should get.
	Guesses bool
	// Assumed are the site's types that the node's GPUs get although no inventory shows what they mean.
	Assumed []Assumption
	*evidence
	site    *Site
	like    *slurm.NodeDef
	habits  habits
	isTyped bool
	devices []deviceChoice
	// absent are the GPUs that do not answer or are not on the bus, as far as anything is known of them.
	absent    []deviceChoice
	typeOrder []string
}

// Assumption is a type, and the model that is taken to be what it means.
type Assumption struct{ Type, Model string }

type deviceChoice struct {
	inventory.Device
	use    generator.State
	typ    string
	shares uint64
	// isDecided says that an admin has asked for the use, now or in an earlier run.
	isDecided bool
}

// What becomes of a device.
const (
	offer = generator.Scheduled
	fence = generator.Fenced
	omit  = generator.Excluded
)

// For returns the choices for one of the nodes that Read was given.
func (s *Site) For(model *slurm.Node) *Node { return s.ForAsked(model, Asked{}) }

// Asked is what an admin wants for a node in place of the site's choices.
type Asked struct {
	// These select devices as the options of the same names do. They have no effect under AutoDetect.
	Include, Exclude, Omit []generator.Selector
	// ExcludedAddresses are those of Exclude that are a PCI address. They can name a GPU that is gone.
	ExcludedAddresses []inventory.PCIAddress
	// ExplicitLines takes the node off AutoDetect.
	ExplicitLines bool
	// Like is the line that a new node is to take after, or nil.
	Like *slurm.NodeDef
}

// ForAsked is For with some choices made by the admin. A device that is brought
// back gets the type, the place in Gres= and the shares that the site would give it.
func (s *Site) ForAsked(model *slurm.Node, asked Asked) *Node {
	n := &Node{evidence: gather(model, s.reading, s.names), site: s, like: asked.Like}
	for _, d := range model.Inv.Devices() {
		n.devices = append(n.devices, deviceChoice{Device: d, use: n.useOf(d)})
	}
	n.findAbsent(asked.ExcludedAddresses)
	n.followReminders()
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

// HasUUIDs reports whether the node's gpu lines have UUID=, or need it to do what AutoDetect does.
func (n *Node) HasUUIDs() bool { return n.habits.hasUUIDs }

// GivesUUIDs reports whether jobs get them too.
func (n *Node) GivesUUIDs() bool { return n.habits.givesUUIDs }

func (n *Node) useOf(d inventory.Device) generator.State {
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
	for _, d := range n.allDevices() {
		picks := func(selector generator.Selector) bool { return selector.Matches(d.Device) }
		switch {
		case slices.ContainsFunc(asked.Include, picks):
			d.use = offer
		case slices.ContainsFunc(asked.Exclude, picks):
			d.use = fence
		case slices.ContainsFunc(asked.Omit, picks):
			d.use = omit
		default:
			continue
		}
		d.isDecided = true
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
	for _, wanted := range []generator.State{offer, fence} {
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
