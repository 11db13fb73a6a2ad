package devices

import (
	"cmp"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Which GPU a line means once minors have moved. An address in any of a node's lines
// says which GPU had that line's file, and so speaks for the other lines with the file too.

// parentFile returns the file of a record's GPU, or "" if it has only cap files.
func parentFile(record *slurm.Bound) string {
	for _, file := range record.Real {
		if !devfile.IsSlicePart(file) {
			return file
		}
	}
	return ""
}

// addressOf returns the address that says which GPU a record means. AutoDetect goes by no line's comment.
func (b *binder) addressOf(record *slurm.Bound) inventory.PCIAddress {
	if !b.usesAddresses || record.Detected {
		return ""
	}
	return record.Line.Address()
}

// hasNewAddresses is for a virtual machine, whose GPUs can all get other addresses at a boot.
// Anywhere else, an address that is not found means that its GPU is missing.
func (b *binder) hasNewAddresses() bool {
	isKnown := func(line *slurm.GresLine) bool { return gpuAt(b.gpus, line.Address()) != nil }
	isOfThisMachine := func(reminder *slurm.ReminderLine) bool {
		return gpuAt(b.gpus, reminder.PCI) != nil || reminder.Kind == slurm.HadGPUs
	}
	return !slices.ContainsFunc(b.Node.Lines, isKnown) &&
		!slices.ContainsFunc(b.Node.Site.Gres.RemindersOf(b.Node.Name), isOfThisMachine) &&
		b.gpusInLines() <= len(b.gpus)
}

// rememberFences is for a node on which only fences have addresses, and none is found. That
// need not be a virtual machine, so each such GPU is fenced again if it comes back.
func (b *binder) rememberFences() {
	hasAddress := func(slot *Slot) bool { return !slot.HasFence() && slot.Line().Address() != "" }
	if slices.ContainsFunc(b.Written, hasAddress) {
		return
	}
	for _, slot := range b.Written {
		if pci := slot.Line().Address(); pci != "" && gpuAt(b.gpus, pci) == nil {
			b.AddGone(pci)
			b.slotsAt(pci)[0].Use = Fence
		}
	}
}

// gpuWith returns the GPU that has a file now, or nil.
func (b *binder) gpuWith(file string) *inventory.GPU {
	for _, gpu := range b.gpus {
		if gpu.File == file && file != "" {
			return gpu
		}
	}
	return nil
}

// gpuMeantBy returns the GPU that a record was written for, or nil.
func (b *binder) gpuMeantBy(record *slurm.Bound) *inventory.GPU {
	if pci := b.addressOf(record); pci != "" {
		return cmp.Or(gpuAt(b.gpus, pci), gpuAt(b.gone, pci))
	}
	file := parentFile(record)
	if gpu, hasMoved := b.meant[file]; hasMoved && !record.Detected {
		return gpu
	}
	return cmp.Or(record.Device.GPU, b.gpuWith(file))
}

// findMoves fills in meant and gone.
func (b *binder) findMoves() {
	b.meant = map[string]*inventory.GPU{}
	isTaken := map[*inventory.GPU]bool{}
	claim := func(record *slurm.Bound, gpu *inventory.GPU) {
		isTaken[gpu] = true
		if file := parentFile(record); file != "" && b.meant[file] == nil {
			b.meant[file] = gpu
		}
	}
	for _, slot := range b.Written {
		if pci := b.addressOf(slot.Written); pci != "" && b.gpuMeantBy(slot.Written) == nil {
			b.gone = append(b.gone, goneGPU(pci))
		}
	}
	for record := range b.records {
		if gpu := b.gpuMeantBy(record); b.addressOf(record) != "" && gpu != nil {
			claim(record, gpu)
		}
	}
	for _, slot := range b.Written {
		if card := b.displayCardOf(slot); card != nil && !isTaken[card] {
			claim(slot.Written, card)
		}
	}

	var displaced []string
	for _, slot := range b.Written {
		file := parentFile(slot.Written)
		gpu := b.gpuMeantBy(slot.Written)
		switch {
		case b.meant[file] != nil, slices.Contains(displaced, file):
		case gpu != nil && (!isTaken[gpu] || file == "" || slot.Written.Detected):
			claim(slot.Written, gpu)
		case devfile.IsNVIDIA(file):
			displaced = append(displaced, file)
		}
	}
	free := b.freeGPUs(isTaken)
	for i, file := range displaced {
		b.meant[file] = nil
		if i < len(free) {
			b.meant[file] = free[i]
		}
	}
}

// records yields those of the gpu, fence and share lines.
func (b *binder) records(yield func(*slurm.Bound) bool) {
	for _, slot := range b.Written {
		if !yield(slot.Written) {
			return
		}
	}
	for i := range b.shares {
		if !yield(&b.shares[i]) {
			return
		}
	}
}

// freeGPUs returns the GPUs that a line without an address may mean, if its file is now another line's or
// nobody's. Those that have traded files come first, and then those that do not answer. A line is never
// taken to mean a display GPU, or one that a reminder keeps out of service.
func (b *binder) freeGPUs(isTaken map[*inventory.GPU]bool) []*inventory.GPU {
	free := slices.DeleteFunc(slices.Clone(b.gpus), func(gpu *inventory.GPU) bool {
		isAbout := func(reminder *slurm.ReminderLine) bool {
			return reminder.PCI == gpu.PCI && reminder.Kind != slurm.Absent
		}
		isKeptOut := slices.ContainsFunc(b.Node.Site.Gres.RemindersOf(b.Node.Name), isAbout)
		return isTaken[gpu] || gpuname.IsForDisplay(gpu) || isKeptOut
	})
	rank := func(gpu *inventory.GPU) int {
		switch {
		case b.meant[gpu.File] != nil:
			return 0
		case b.faults[gpu] != nil:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(free, func(x, y *inventory.GPU) int { return rank(x) - rank(y) })
	return free
}

// displayCardOf finds a fenced display card again, where the fence has no address. The sign is a gpu
// line that now leads to such a card, while its type names the GPU that is behind the fence.
func (b *binder) displayCardOf(fence *Slot) *inventory.GPU {
	fenced := fence.Written.Device.GPU
	if fence.Use != Fence || b.addressOf(fence.Written) != "" || fenced == nil || gpuname.IsForDisplay(fenced) {
		return nil
	}
	for _, slot := range b.Written {
		card := slot.Written.Device.GPU
		if slot.Use != Offer || card == nil || !gpuname.IsForDisplay(card) {
			continue
		}
		if gpuname.Fits(slot.Type, fenced.Model) && !gpuname.Fits(slot.Type, card.Model) {
			return card
		}
	}
	return nil
}

// movesDoHarm reports whether any of the moved lines is untrue of the device that it leads to now.
func (t *Table) movesDoHarm(moved []*Slot) bool {
	gpus := t.Node.Bound(slurm.GPU)
	devices := slurm.DevicesOf(gpus)
	for i, gpu := range gpus {
		if slurm.HasWrongLinks(gpu.Links, devices, i) || t.Node.IsFarFrom(gpu.Cores, gpu.Device) {
			return true
		}
	}
	return slices.ContainsFunc(moved, func(slot *Slot) bool {
		successor := t.SlotOf(slot.Written.Device)
		if successor == nil || successor.Written == nil || !successor.Works() || !slot.Works() {
			return true
		}
		return KindOf(successor.Device) != KindOf(slot.Device) || successor.Use != slot.Use ||
			successor.Type != slot.Type
	})
}

// differsFromSuccessor compares a device with the one that has its files now.
func (t *Table) differsFromSuccessor(slot *Slot) bool {
	successor := t.SlotOf(slot.Written.Device)
	return successor.Note != slot.Note || successor.Shares != slot.Shares && slot.Share != successor.Share
}
