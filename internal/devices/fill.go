package devices

import (
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// FillOptions are the parts of a request that decide what new devices get.
type FillOptions struct {
	// Like is the node that a new node follows, or "".
	Like string
	// ExplicitLines takes the node off AutoDetect.
	ExplicitLines bool
}

// Fill gives each offered device the type and the shares that its own line does not. A new device follows
// one node: on a new node the one that --like names, or else its own node's devices of that model, or else
// the largest node line with the same models. Without any of them it gets gresgen's defaults.
func (s *Site) Fill(t *Table, options FillOptions) {
	t.Style = styleOf(t)
	if !t.IsConfigured() {
		t.Style.isTyped = len(s.names.types) > 0 || len(s.lines) == 0
		s.dropOtherKindsTypes(t)
	}
	isNew := func(slot *Slot) bool { return !slot.WasOffered() || t.Style.isTyped && slot.Type == "" }
	if !t.IsConfigured() || slices.ContainsFunc(t.Offered(), isNew) {
		t.Follows = s.follow(t, options.Like)
	}
	if t.Follows != nil {
		s.followStyle(t)
		t.FollowsLayout = followsLayout(t, s.byGres[t.Follows.Node.Def.Offers.String()])
	}
	t.HasDefaults = t.Follows == nil && !t.IsConfigured() && len(s.lines) > 0
	t.Style.Detects = t.Style.Detects && t.Node.Detects() && !options.ExplicitLines

	if t.Style.isTyped {
		s.fillTypes(t)
	}
	if t.Style.Detects {
		t.keepToAutoDetect()
	}
	t.orderTypes()
	t.fillShares()
	for _, attr := range t.Style.Attrs {
		t.attrs = append(t.attrs, t.Updated(attr))
	}
}

// Freeze takes the place of Fill where Slurm is to keep exactly the devices that it has today.
func (t *Table) Freeze() {
	t.Style = styleOf(t)
	t.Style.Detects = false
	for _, slot := range t.Slots {
		if slot.Use == Offer && slot.Number < 0 || slot.Use == Fence && slot.Written == nil && !slot.IsDecided {
			slot.Use = Omit
		}
	}
	t.orderTypes()
	t.fillShares()
}

// followStyle gives a new node the style of the node that it follows.
func (s *Site) followStyle(t *Table) {
	followed := styleOf(t.Follows)
	if t.IsConfigured() {
		// Slices cannot have MPS, so a node that had nothing else says nothing about it.
		if t.Style.shares.name == "" && followed.shares.name == slurm.MPS && t.hadOnlySlices() {
			t.Style.shares = followed.shares
		}
		return
	}
	followed.isTyped = t.Style.isTyped
	t.Style = followed

	// A card that the other node hides is hidden here too. Its fence for one bad GPU among equals is not.
	covered, hasSameModels := s.compareModels(t, t.Follows.Node.Def.Offers)
	t.hasTwin = hasSameModels
	for _, slot := range t.Offered() {
		if hasSameModels && followed.fence != "" && !slot.IsDecided && !slices.Contains(covered, slot) {
			slot.Use = Fence
		}
	}
}

func (t *Table) hadOnlySlices() bool {
	if t.Node.Detects() {
		return !slices.ContainsFunc(t.Node.Def.Offers.GPUTypes(), func(typ string) bool { return !gpuname.HasProfile(typ) })
	}
	isWhole := func(slot *Slot) bool { return slot.WasOffered() && !slot.Written.ListsSlice() }
	return len(t.Written) > 0 && !slices.ContainsFunc(t.Written, isWhole)
}

// followed returns what the node that is followed has for the same device, or nil.
func (t *Table) followed(slot *Slot) *Slot {
	if t.Follows == nil {
		return nil
	}
	if other := t.Follows.SlotOf(slot.Device); other != nil && other.WasOffered() {
		return other
	}
	return nil
}

// valuesOfKind returns the different values that the node's devices of one kind have.
func valuesOfKind[V comparable](t *Table, kind Kind, valueOf func(*Slot) (value V, isKnown bool)) (values []V) {
	for _, slot := range t.Slots {
		value, isKnown := valueOf(slot)
		if isKnown && slot.Works() && KindOf(slot.Device) == kind && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

func (s *Site) fillTypes(t *Table) {
	for _, slot := range t.Offered() {
		if slot.Type != "" {
			continue
		}
		kind := KindOf(slot.Device)
		own := valuesOfKind(t, kind, func(other *Slot) (string, bool) { return other.Type, other.Type != "" })
		followed := t.followed(slot)
		switch {
		case len(own) == 1 && t.IsConfigured():
			slot.Type = own[0]
		case followed != nil && t.isFree(followed.Type, kind):
			slot.Type = followed.Type
		case len(own) > 0:
			slot.Type = own[0]
			t.IsGuess = t.IsGuess || len(own) > 1
		default:
			slot.Type = s.nameFor(t, kind)
		}
		s.noteIfAssumed(t, slot.Type, kind)
	}
}

// isFree reports whether a type is valid, and no other kind of device on the node has it.
func (t *Table) isFree(typ string, kind Kind) bool {
	return slurm.ValidateType(typ) == nil && !slices.ContainsFunc(t.Offered(), func(slot *Slot) bool {
		return strings.EqualFold(slot.Type, typ) && KindOf(slot.Device) != kind
	})
}

// nameFor returns the type for a kind of device that has none on the node.
func (s *Site) nameFor(t *Table, kind Kind) string {
	own := t.Node.Def.Offers.GPUTypes()
	if !t.IsConfigured() {
		own = nil
	}
	var followed []string
	if t.Follows != nil {
		isOtherKinds := func(typ string) bool { return s.names.meansOtherKind(typ, kind) }
		followed = slices.DeleteFunc(t.Follows.Node.Def.Offers.GPUTypes(), isOtherKinds)
	}
	candidates := []string{s.names.bestFit(own, kind), s.names.bestFit(followed, kind), t.soleOwnName(), s.names.typeFor(kind)}
	for _, typ := range candidates {
		if t.isFree(typ, kind) {
			return typ
		}
	}
	return kind.DefaultType()
}

// soleOwnName returns the one type in Gres= if it is a word of the site's own, such as "teaching", and
// counts all of the node's devices. That is all there is to go by on a node that has no lines yet.
func (t *Table) soleOwnName() string {
	gpus := t.Node.Def.Offers.Of(slurm.GPU)
	if len(t.Written) > 0 || len(gpus) != 1 || gpus.Total() != uint64(len(t.Offered())) ||
		gpuname.NamesAModel(gpus[0].Type) || gpuname.HasProfile(gpus[0].Type) {
		return ""
	}
	return gpus[0].Type
}

// noteIfAssumed is for a type of other nodes' that a whole GPU gets only because of its words.
func (s *Site) noteIfAssumed(t *Table, typ string, kind Kind) {
	isOwn := t.IsConfigured() && slices.Contains(t.Node.Def.Offers.GPUTypes(), typ)
	if kind.Profile != "" || isOwn || typ == kind.DefaultType() || !slices.Contains(s.names.types, typ) {
		return
	}
	assumed := Assumption{Type: typ, Model: kind.Model}
	if s.names.votes()[kind][typ] == 0 && !slices.Contains(t.Assumed, assumed) {
		t.Assumed = append(t.Assumed, assumed)
	}
}

// keepToAutoDetect offers only the devices that AutoDetect finds, under types that are a part of its
// names. Slurm uses a line that matches no detected GPU as it is written, so such a line stays.
func (t *Table) keepToAutoDetect() {
	detected := map[inventory.Device]string{}
	for _, record := range t.Node.Identify(t.Node.Detected()) {
		detected[record.Device] = record.Type
	}
	for _, slot := range t.Offered() {
		name, isDetected := detected[slot.Device]
		switch {
		case slot.WasOffered() && !slot.Written.Detected:
		case !isDetected:
			slot.Use = Omit
		case t.Style.isTyped && !strings.Contains(name, strings.ToLower(slot.Type)):
			// A type cannot have the brackets of nvidia_titan_x_(pascal), so it ends before them.
			name, _, _ = strings.Cut(name, "(")
			slot.Type = slurm.CleanType(strings.TrimRight(name, "_"))
		}
	}
}

// followsLayout reports whether a node takes its order of types and its lines from the nodes of a line. It does
// not where those may just have changed in the same way, since it must not matter which was first. The signs of
// that are a line with one node, and gresgen's address comment on the line of the very GPU that this node gains.
func followsLayout(t *Table, line *nodeLine) bool {
	hasChanged := func(slot *Slot) bool { return slot.Status != OK }
	isGainedByBoth := func(slot *Slot) bool {
		other := t.followed(slot)
		return slot.Written == nil && other != nil && other.Line() != nil && other.Line().Address() != ""
	}
	gainsAlike := !slices.ContainsFunc(t.Written, hasChanged) && slices.ContainsFunc(t.Offered(), isGainedByBoth)
	mayHaveChangedAlike := len(line.nodes) == 1 || gainsAlike
	return t.isNewOrGetsGPUBack() || !mayHaveChangedAlike
}

func (t *Table) isNewOrGetsGPUBack() bool {
	isBack := func(slot *Slot) bool { return slot.HasFence() || slot.Reminder != nil }
	return !t.IsConfigured() || t.Count().IsRemembered || slices.ContainsFunc(t.Offered(), isBack)
}

// orderTypes keeps the order of the types that stay in Gres=. New ones go where the followed node
// has them, or else where gresgen would put them.
func (t *Table) orderTypes() {
	var usual []string
	for _, wantsSlices := range []bool{false, true} {
		for _, slot := range t.Offered() {
			if (slot.Device.Slice != nil) == wantsSlices && !slices.Contains(usual, slot.Type) {
				usual = append(usual, slot.Type)
			}
		}
	}
	if len(usual) < 2 || !t.Style.isTyped {
		return
	}
	only := func(types, wanted []string) []string {
		return slices.DeleteFunc(slices.Clone(types), func(typ string) bool { return !slices.Contains(wanted, typ) })
	}
	t.typeOrder = only(t.Node.Def.Offers.GPUTypes(), usual)
	var followed []string
	if t.FollowsLayout {
		followed = t.Follows.Node.Def.Offers.GPUTypes()
	}
	for _, order := range [][]string{only(followed, usual), usual} {
		if len(order) == len(usual) && slices.Equal(only(order, t.typeOrder), t.typeOrder) {
			t.typeOrder = order
			return
		}
	}
}

func (t *Table) fillShares() {
	style := t.Style.shares
	offered := t.Offered()
	if style.name == "" {
		return
	}
	var counts []uint64
	for _, slot := range offered {
		if !slot.HasShares {
			slot.Shares = t.sharesOfNew(slot)
		}
		if style.name == slurm.MPS && slot.Device.Slice != nil {
			slot.Shares = 0
		}
		counts = append(counts, max(slot.Shares, 1))
	}
	// Slurm shards slices only by giving every device the same number.
	if slices.ContainsFunc(offered, func(slot *Slot) bool { return slot.Device.Slice != nil && slot.Shares > 0 }) {
		for _, slot := range offered {
			slot.Shares = slices.Min(counts)
		}
	}
}

func (t *Table) sharesOfNew(slot *Slot) uint64 {
	sharesOf := func(other *Slot) (uint64, bool) { return other.Shares, other.HasShares }
	own := valuesOfKind(t, KindOf(slot.Device), sharesOf)
	followed := t.followed(slot)
	switch {
	case len(own) == 1:
		return own[0]
	case followed != nil && followed.HasShares && shareName(t.Follows.Node) == t.Style.shares.name:
		return followed.Shares
	case len(own) > 1:
		t.IsGuess = true
		return own[0]
	}
	hasSameType := func(other *Slot) bool { return other.HasShares && other.Type == slot.Type }
	if i := slices.IndexFunc(t.Slots, hasSameType); i >= 0 && t.Style.shares.usual == 0 {
		return t.Slots[i].Shares
	}
	return t.Style.shares.usual
}
