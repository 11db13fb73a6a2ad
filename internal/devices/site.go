package devices

import (
	"slices"
	"sync"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/parallel"
	"gresgen/internal/slurm"
)

// Site is what a site's files and inventories show of how it sets up its GPUs. It is safe for concurrent use.
type Site struct {
	site *slurm.Site
	// lines are the node lines with NVIDIA's GPUs, the largest first.
	lines  []*nodeLine
	byGres map[string]*nodeLine
	names  *names
}

// nodeLine is the nodes that have one value of Gres=. They count as one line, however often a change has split it.
type nodeLine struct {
	gres  slurm.Gres
	nodes []string
	// byTrait has those of the nodes that have each trait.
	byTrait func() map[trait][]string
}

// trait is a line of gres.conf or a CPU layout that nodes have in common. Every node has the zero trait.
type trait struct {
	line *slurm.GresLine
	cpus slurm.Counts
}

// traitsOf returns a node's traits, starting with the line that the fewest nodes have.
func traitsOf(site *slurm.Site, node string) (traits []trait) {
	def := site.Conf.Def(node)
	if def == nil {
		return []trait{{}}
	}
	for _, line := range site.Gres.For(node) {
		if line.Scoped {
			traits = append(traits, trait{line: line})
		}
	}
	slices.SortStableFunc(traits, func(a, b trait) int { return len(a.line.Nodes) - len(b.line.Nodes) })
	return append(traits, trait{cpus: def.Counts}, trait{})
}

func newNodeLine(site *slurm.Site, gres slurm.Gres) *nodeLine {
	line := &nodeLine{gres: gres}
	line.byTrait = sync.OnceValue(func() map[trait][]string {
		nodes := map[trait][]string{}
		for _, node := range line.nodes {
			for _, trait := range traitsOf(site, node) {
				nodes[trait] = append(nodes[trait], node)
			}
		}
		return nodes
	})
	return line
}

// Learn reads the site's files. Known are the nodes whose hardware shows what the site's types mean.
func Learn(site *slurm.Site, known []slurm.Target) *Site {
	s := &Site{site: site, byGres: map[string]*nodeLine{}}
	for _, def := range site.Conf.Defs {
		if len(def.Offers.GPUTypes()) == 0 || len(def.Names) == 0 || site.HasOtherVendors(def.Names[0]) {
			continue
		}
		key := def.Offers.String()
		if s.byGres[key] == nil {
			s.byGres[key] = newNodeLine(site, def.Offers)
			s.lines = append(s.lines, s.byGres[key])
		}
		s.byGres[key].nodes = append(s.byGres[key].nodes, def.Names...)
	}
	slices.SortStableFunc(s.lines, func(a, b *nodeLine) int { return len(b.nodes) - len(a.nodes) })

	// Most runs name no device, and so need not bind every node twice.
	s.names = newNames(s.lines, known, sync.OnceValue(func() votes { return s.countVotes(known) }))
	return s
}

// countVotes goes only by the nodes whose files are still true of their hardware.
func (s *Site) countVotes(known []slurm.Target) votes {
	all := votes{}
	bindIfTrue := func(target slurm.Target) *Table {
		table := Bind(s.site.Resolve(target))
		isStale := func(slot *Slot) bool { return slot.Status == Gone || slot.Status == Resliced }
		if s.DropUntrueTypes(table) || !table.IsConfigured() || slices.ContainsFunc(table.Written, isStale) {
			return &Table{}
		}
		return table
	}
	for _, table := range parallel.Map(known, bindIfTrue) {
		for _, slot := range table.Offered() {
			if slot.Type != "" {
				all.add(KindOf(slot.Device), slot.Type)
			}
		}
	}
	return all
}

// DropUntrueTypes forgets each type that cannot be true of its device any more, as
// after a card was replaced. It reports whether there was one.
func (s *Site) DropUntrueTypes(t *Table) (anyDropped bool) {
	first := map[string]inventory.Device{}
	misleading := map[string]bool{}
	for _, slot := range t.Slots {
		earlier, isSeen := first[slot.Type]
		switch {
		case slot.Type == "" || !slot.Works():
		case !s.canBeTrue(slot):
			slot.forgetType()
			anyDropped = true
		case !isSeen:
			first[slot.Type] = slot.Device
		case slurm.Misleads(slot.Type, earlier, slot.Device):
			misleading[slot.Type] = true
		}
	}
	for _, slot := range t.Slots {
		if misleading[slot.Type] {
			slot.forgetType()
			anyDropped = true
		}
	}
	return anyDropped
}

// forgetType is for a device that is not the one that its line was written for, so the line's shares are not its own.
func (s *Slot) forgetType() {
	s.Type = ""
	s.HasShares = false
}

func (s *Site) canBeTrue(slot *Slot) bool {
	typ, d := slot.Type, slot.Device
	claimed, spelled := gpuname.FindProfile(typ)
	switch {
	case slurm.ValidateType(typ) != nil:
		return false
	case spelled != "" && d.Slice == nil:
		return slurm.Describes(spelled, d)
	case spelled != "" && !slurm.HasProfile(d.Slice, claimed):
		return false
	case s.names.fits(typ, d.GPU.Model):
		// AutoDetect gives a whole GPU's name to its new slices, which nobody chose.
		return d.Slice == nil || spelled != "" || !slot.Written.Detected
	}
	namesOtherModel := slices.ContainsFunc(s.names.models, func(model string) bool { return s.names.fits(typ, model) })
	return !namesOtherModel && !gpuname.Contradicts(typ, d.GPU.Model)
}

// follow returns the node that new devices follow where their own node cannot tell: the one that
// --like names, or else one from the largest node line with the same models. It may be nil.
func (s *Site) follow(t *Table, like string) *Table {
	name := like
	if like == "" || t.IsConfigured() {
		name = s.nodeWithSameModels(t)
	}
	if name == "" {
		return nil
	}
	other := t.Node.Target
	other.Name = name
	followed := Bind(s.site.Resolve(other))
	s.DropUntrueTypes(followed)
	s.dropOtherKindsTypes(followed)
	return followed
}

// dropOtherKindsTypes is for lines that were not written for this node, and may be about other hardware.
func (s *Site) dropOtherKindsTypes(t *Table) {
	for _, slot := range t.Offered() {
		if slot.Type != "" && s.names.meansOtherKind(slot.Type, KindOf(slot.Device)) {
			slot.forgetType()
		}
	}
}

// nodeWithSameModels prefers a line that also has the same number of devices, and there a node that has a
// trait in common with this one: that is the group from which a change has split it. It returns "" if there is none.
func (s *Site) nodeWithSameModels(t *Table) string {
	var alike, twins []*nodeLine
	for _, line := range s.lines {
		covered, hasSameModels := s.compareModels(t, line.gres)
		switch {
		case !hasSameModels:
		case s.hasSameCounts(t, covered, line.gres.Of(slurm.GPU)) && followsLayout(t, line):
			twins = append(twins, line)
		default:
			alike = append(alike, line)
		}
	}
	for _, trait := range traitsOf(s.site, t.Node.Name) {
		if node := otherNodeWith(trait, twins, t.Node.Name); node != "" {
			return node
		}
	}
	return otherNodeWith(trait{}, alike, t.Node.Name)
}

func otherNodeWith(shared trait, lines []*nodeLine, own string) string {
	for _, line := range lines {
		for _, node := range line.byTrait()[shared] {
			if node != own {
				return node
			}
		}
	}
	return ""
}

// hasSameCounts reports whether some devices are exactly enough for each type in a value of Gres=.
func (s *Site) hasSameCounts(t *Table, slots []*Slot, gpus slurm.Gres) bool {
	lacksDevices := func(entry slurm.GresEntry) bool {
		isOther := func(slot *Slot) bool { return !s.isTypeOf(t, entry.Type, slot) }
		return uint64(len(slices.DeleteFunc(slices.Clone(slots), isOther))) < entry.Count
	}
	return uint64(len(slots)) == gpus.Total() && !slices.ContainsFunc(gpus, lacksDevices)
}

// compareModels returns the node's offered devices that a value of Gres= has a type for, and whether those
// are all of its types. A new node may have other cards too, if that value has as many under a fence.
func (s *Site) compareModels(t *Table, gres slurm.Gres) (covered []*Slot, areSame bool) {
	offered := t.Offered()
	types := gres.GPUTypes()
	isUsed := map[string]bool{}
	for _, slot := range offered {
		isCovered := false
		for _, typ := range types {
			if s.isTypeOf(t, typ, slot) {
				isUsed[typ] = true
				isCovered = true
			}
		}
		if isCovered {
			covered = append(covered, slot)
		}
	}
	others := uint64(len(offered) - len(covered))
	areFenced := !t.IsConfigured() && slices.ContainsFunc(gres, func(e slurm.GresEntry) bool {
		return e.Count == others && e.Name != slurm.GPU && !slurm.IsShare(e.Name) && !e.NoConsume
	})
	return covered, len(isUsed) == len(types) && (others == 0 || areFenced)
}

// isTypeOf reports whether a type is known to mean a device's kind. Without types, only a display GPU stands out.
func (s *Site) isTypeOf(t *Table, typ string, slot *Slot) bool {
	if typ == "" {
		return !t.Style.isTyped && (t.IsConfigured() || !gpuname.IsForDisplay(slot.Device.GPU))
	}
	kind := KindOf(slot.Device)
	hasType := func(own *Slot) bool { return own.Type == typ && own.Works() && KindOf(own.Device) == kind }
	return slices.ContainsFunc(t.Slots, hasType) || s.names.votes()[kind][typ] > 0 ||
		s.names.fitsKind(typ, kind) && !s.names.meansOtherKind(typ, kind)
}
