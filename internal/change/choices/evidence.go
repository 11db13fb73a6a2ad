package choices

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// evidence is what a node's files say about each of its devices.
type evidence struct {
	node    *slurm.Node
	reading Reading
	// isConfigured says that slurm.conf gives the node GPUs.
	isConfigured bool
	// intact says that every line still leads to a device of which it can be true.
	intact bool

	// offered has the devices under gpu, and types has those of their types that can be believed.
	offered map[inventory.Device]bool
	types   map[inventory.Device]string
	// sliceTypes are the types of lines that were written for slices.
	sliceTypes map[string]bool

	fenced map[inventory.Device]bool
	// fenceRecords counts the fence's devices, except those that do not answer.
	fenceRecords int
	// fencedAbsent are the fenced GPUs that do not answer, or are not on the bus.
	fencedAbsent []inventory.PCIAddress
}

func gather(n *slurm.Node, reading Reading, known *names) *evidence {
	e := &evidence{
		node:         n,
		reading:      reading,
		isConfigured: n.Site.Conf.Def(n.Name) != nil && len(gpuTypes(n.Def.Offers)) > 0,
		intact:       true,
		offered:      map[inventory.Device]bool{},
		types:        map[inventory.Device]string{},
		sliceTypes:   map[string]bool{},
		fenced:       map[inventory.Device]bool{},
	}
	gpus := n.IdentifyLines(n.LinesOf(slurm.GPU))
	if n.Detects() || reading == AsIs {
		gpus = n.Held(slurm.GPU)
	}
	for _, held := range gpus {
		e.addGPU(held, known)
	}
	for _, held := range n.IdentifyLines(n.FenceLines()) {
		e.addFence(held, gpus)
	}
	if reading == Updated {
		e.dropMisleadingTypes()
	}
	return e
}

// deviceMeant returns the device that a line was written for. Where minors have
// moved, the address in gresgen's comment says more than the file does.
func (e *evidence) deviceMeant(held slurm.Held) (inventory.Device, bool) {
	d := held.Device
	listsSlice := slices.ContainsFunc(held.Real, devfile.IsSlicePart)
	if pci := held.Line.CommentedPCI(); pci != "" && e.reading == Updated && !held.Detected {
		gpus := e.node.Inv.GPUs
		i := slices.IndexFunc(gpus, func(gpu inventory.GPU) bool { return gpu.PCI == pci })
		switch {
		case i >= 0 && !listsSlice:
			d = inventory.Device{GPU: &gpus[i]}
		case i >= 0 && d.GPU != &gpus[i], i < 0 && !e.mayHaveNewAddresses():
			return inventory.Device{}, false
		}
	}
	return d, d.GPU != nil && d.GPU.MIG == (d.Slice != nil) && listsSlice == (d.Slice != nil)
}

func (e *evidence) isOnBus(pci inventory.PCIAddress) bool {
	return slices.ContainsFunc(devfile.ListedGPUs(e.node.Inv), func(gpu *inventory.GPU) bool { return gpu.PCI == pci })
}

// mayHaveNewAddresses is for a virtual machine, whose GPUs can all get other addresses at a boot.
// Anywhere else, an address that is not found means that its GPU is missing.
func (e *evidence) mayHaveNewAddresses() bool {
	n := e.node
	hasKnownAddress := slices.ContainsFunc(
		n.Lines,
		func(line *slurm.GresLine) bool { return e.isOnBus(line.CommentedPCI()) },
	)
	isRemembered := func(reminder *slurm.ReminderLine) bool { return e.isOnBus(reminder.PCI) }
	return !hasKnownAddress && !n.HasFewerGPUsThanLines() &&
		!slices.ContainsFunc(n.Site.Gres.RemindersOf(n.Name), isRemembered)
}

func (e *evidence) addGPU(held slurm.Held, known *names) {
	typ := e.spelledAsInGres(held.Type)
	if slices.ContainsFunc(held.Real, devfile.IsSlicePart) {
		e.sliceTypes[typ] = true
	}
	d, found := e.deviceMeant(held)
	if !found {
		// A GPU that does not answer says nothing against the other lines.
		e.intact = e.intact && held.Fault != nil
		return
	}
	e.offered[d] = true
	if typ == "" {
		return
	}
	if e.reading == AsIs || e.canBeTrue(typ, d, known) {
		e.types[d] = typ
	} else {
		e.intact = false
	}
}

// spelledAsInGres returns a type in the letter case by which jobs ask for it.
func (e *evidence) spelledAsInGres(typ string) string {
	for _, entry := range e.node.Def.Offers {
		if entry.Name == slurm.GPU && strings.EqualFold(entry.Type, typ) {
			return entry.Type
		}
	}
	return typ
}

func (e *evidence) canBeTrue(typ string, d inventory.Device, known *names) bool {
	if slurm.ValidateType(typ) != nil {
		return false
	}
	claimed, spelled := gpuname.FindProfile(typ)
	switch {
	case spelled != "" && d.Slice == nil:
		return slurm.Describes(spelled, d)
	case spelled != "" && !slurm.HasProfile(d.Slice, claimed):
		return false
	case known.fits(typ, d.GPU.Model):
		// AutoDetect gives a whole GPU's name to its new slices, which nobody chose.
		return d.Slice == nil || spelled != "" || !e.node.Detects()
	}
	namesOtherModel := slices.ContainsFunc(known.models, func(model string) bool { return known.fits(typ, model) })
	return !namesOtherModel && !gpuname.Contradicts(typ, d.GPU.Model)
}

// dropMisleadingTypes forgets each type that now covers different kinds of device.
func (e *evidence) dropMisleadingTypes() {
	first := map[string]inventory.Device{}
	misleading := map[string]bool{}
	for _, d := range e.node.Inv.Devices() {
		typ, isTyped := e.types[d]
		if earlier, seen := first[typ]; isTyped && !seen {
			first[typ] = d
		} else if isTyped && slurm.Misleads(typ, earlier, d) {
			misleading[typ] = true
			e.intact = false
		}
	}
	for d, typ := range e.types {
		// Once slices have moved, a file no longer shows which of them a less exact name meant.
		claimed, _ := gpuname.FindProfile(typ)
		actual, _ := gpuname.FindProfile(d.Profile())
		isLooseSliceName := !e.intact && d.Slice != nil && !claimed.Same(actual)
		if misleading[typ] || isLooseSliceName {
			delete(e.types, d)
		}
	}
}

func (e *evidence) addFence(held slurm.Held, gpus []slurm.Held) {
	for _, fault := range e.node.Inv.Faults {
		// Where minors have moved, the address says more than the file does.
		isMeant := fault.PCI != "" && held.IsFor(fault) && cmp.Or(held.Line.CommentedPCI(), fault.PCI) == fault.PCI
		if isMeant && fault.Unavailable() && !held.Multiple {
			e.fencedAbsent = append(e.fencedAbsent, fault.PCI)
			return
		}
	}
	if pci := held.Line.CommentedPCI(); pci != "" && !e.isOnBus(pci) {
		e.fencedAbsent = append(e.fencedAbsent, pci)
	}
	e.fenceRecords++
	if d, found := e.deviceMeant(held); found {
		e.fenced[d] = true
		// Where minors have moved, a gpu line's file may lead to it now.
		if held.Line.CommentedPCI() != "" && e.reading == Updated {
			delete(e.offered, d)
		}
		return
	}
	e.intact = false
	// A GPU of which nothing was offered stays fenced, however it is sliced now.
	gpu := held.Device.GPU
	isMeant := gpu != nil && cmp.Or(held.Line.CommentedPCI(), gpu.PCI) == gpu.PCI
	offersAPart := slices.ContainsFunc(gpus, func(other slurm.Held) bool { return other.Device.GPU == gpu })
	if !isMeant || offersAPart || e.reading == AsIs {
		return
	}
	for _, d := range e.node.Inv.Devices() {
		if d.GPU == gpu {
			e.fenced[d] = true
		}
	}
}

// shares returns the count of each device whose shares the files state one by one.
func (e *evidence) shares(name string) map[inventory.Device]uint64 {
	n := e.node
	counts := map[inventory.Device]uint64{}
	held := n.Held(name)
	if lines := n.LinesOf(name); hasFiles(lines) {
		held = n.IdentifyLines(lines)
		for d := range e.offered {
			counts[d] = 0
		}
	} else if uint64(len(held)) != n.Wanted.Of(slurm.GPU).Total() {
		// A total that is spread over too few GPUs says nothing about what each should have.
		return nil
	}
	byFile := map[inventory.Device]uint64{}
	for _, share := range held {
		if d, found := e.deviceMeant(share); found && d == share.Device {
			byFile[d] = share.Count
		}
	}
	maps.Copy(counts, byFile)
	for _, share := range held {
		d, found := e.deviceMeant(share)
		if !found || d == share.Device {
			continue
		}
		// A line without an address leads to this GPU now, so the two GPUs have traded files.
		if e.offered[share.Device] && counts[share.Device] == 0 {
			counts[share.Device] = byFile[d]
		}
		counts[d] = share.Count
	}
	return counts
}
