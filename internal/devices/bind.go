package devices

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Bind returns the table of a node whose hardware is known.
func Bind(node *slurm.Node) *Table {
	byAddress := bind(node, true)
	moved := slices.DeleteFunc(slices.Clone(byAddress.Written), func(s *Slot) bool { return s.Status != Moved })
	if len(moved) == 0 || byAddress.movesDoHarm(moved) {
		return byAddress
	}
	// Every line is true of the GPU that it leads to now. It must follow its own only to keep a note or a number of shares.
	table := byAddress
	if !slices.ContainsFunc(moved, byAddress.differsFromSuccessor) {
		table = bind(node, false)
	}
	for i, slot := range byAddress.Written {
		if slot.Status == Moved {
			table.Written[i].Status = Swapped
		}
	}
	return table
}

// binder is a table while it is made.
type binder struct {
	*Table
	// gpus are those on the bus, working or not, and faults says why some of them do not work.
	gpus   []*inventory.GPU
	faults map[*inventory.GPU]*inventory.Fault
	// shares are the devices in the mps and shard lines that have files.
	shares []slurm.Bound

	usesAddresses bool
	// gone are the GPUs that an address names, and that are not on the bus.
	gone []*inventory.GPU
	// meant gives the GPU that the lines mean by a file, where that is not the one that has the file now.
	meant map[string]*inventory.GPU
}

func bind(node *slurm.Node, mayUseAddresses bool) *Table {
	b := binder{Table: &Table{Node: node}}
	b.listGPUs()
	b.readLines()
	b.usesAddresses = mayUseAddresses && !b.hasNewAddresses()
	b.findMoves()

	linesOf := make(map[*inventory.GPU][]*Slot, len(b.gpus))
	for _, slot := range b.Written {
		gpu := b.gpuMeantBy(slot.Written)
		slot.Status = b.statusOf(slot.Written, gpu)
		linesOf[gpu] = append(linesOf[gpu], slot)
	}
	for _, gpu := range slices.Concat(b.gpus, b.gone) {
		b.addSlots(gpu, linesOf[gpu])
	}
	b.rememberFences()
	b.bindShares()
	b.followReminders()
	return b.Table
}

// listGPUs puts the working GPUs first. One in MIG mode without slices counts as lost.
func (b *binder) listGPUs() {
	inv := b.Node.Inv
	for i := range inv.GPUs {
		if gpu := &inv.GPUs[i]; !gpu.MIG || len(gpu.Slices) > 0 {
			b.gpus = append(b.gpus, gpu)
		}
	}
	for i, fault := range inv.Faults {
		if !fault.Unavailable() || gpuAt(b.gpus, fault.PCI) != nil {
			continue
		}
		gpu := devfile.GPUOf(fault)
		if own := slices.IndexFunc(inv.GPUs, func(g inventory.GPU) bool { return g.PCI == fault.PCI }); own >= 0 {
			gpu = &inv.GPUs[own]
		}
		if b.faults == nil {
			b.faults = map[*inventory.GPU]*inventory.Fault{}
		}
		b.faults[gpu] = &inv.Faults[i]
		b.gpus = append(b.gpus, gpu)
	}
}

func gpuAt(gpus []*inventory.GPU, pci inventory.PCIAddress) *inventory.GPU {
	for _, gpu := range gpus {
		if gpu.PCI == pci && pci != "" {
			return gpu
		}
	}
	return nil
}

// readLines makes a slot for each device in the lines. Without AutoDetect it reads even
// those that Gres= has no room for.
func (b *binder) readLines() {
	node := b.Node
	offered := slurm.Split(node.Reported[slurm.GPU])
	records := node.IdentifyLines(node.LinesOf(slurm.GPU))
	if node.Detects() {
		records = node.Identify(offered)
	}
	gpus := len(records)
	records = append(records, node.IdentifyLines(node.FenceLines())...)

	slots := make([]Slot, len(records))
	b.Written = make([]*Slot, len(records))
	for i := range records {
		record := &records[i]
		slots[i] = Slot{Written: record, Number: -1, Use: Fence}
		if i < gpus {
			isSame := func(r slurm.Record) bool { return r.Line == record.Line && slices.Equal(r.Files, record.Files) }
			slots[i].Number = slices.IndexFunc(offered, isSame)
			slots[i].Use = Offer
			slots[i].Type = spelledAsIn(node.Def.Offers, record.Type)
		}
		if record.Line != nil {
			slots[i].Note = record.Line.Note
		}
		b.Written[i] = &slots[i]
	}
	b.shares = node.IdentifyLines(node.LinesOf(shareName(node)))
}

// spelledAsIn returns a type in the letter case by which jobs ask for it.
func spelledAsIn(gres slurm.Gres, typ string) string {
	for _, entry := range gres {
		if entry.Name == slurm.GPU && strings.EqualFold(entry.Type, typ) {
			return entry.Type
		}
	}
	return typ
}

func (b *binder) statusOf(record *slurm.Bound, meant *inventory.GPU) Status {
	leadsTo := record.Device.GPU
	sliceIsGone := record.ListsSlice() && record.Device.Slice == nil && record.Fault == nil
	isNowSliced := !record.ListsSlice() && leadsTo != nil && len(leadsTo.Slices) > 0 && !record.Detected
	switch {
	case b.faults[meant] != nil:
		return Lost
	case slices.Contains(b.gone, meant):
		return Gone
	case sliceIsGone, isNowSliced, record.HasWrongProfile():
		return Resliced
	case meant == nil:
		return Gone
	case meant != leadsTo:
		return Moved
	}
	return OK
}

// addSlots adds a slot for each of a GPU's devices, and gives each the line that is meant for it.
func (b *binder) addSlots(gpu *inventory.GPU, lines []*Slot) {
	// A fence comes first, so that a device that is under both stays out of service.
	slices.SortStableFunc(lines, func(x, y *Slot) int { return cmp.Compare(y.Use, x.Use) })
	isFenced := len(lines) > 0 && lines[len(lines)-1].Use == Fence
	unused := Slot{Device: inventory.Device{GPU: gpu}, Status: New, Number: -1, Use: b.useOfNew(gpu)}
	if isFenced {
		// A GPU of which nothing was offered stays fenced, however it is sliced now.
		unused.Use = Fence
	}
	if len(lines) > 0 && (isFenced || len(lines) == 1) {
		unused.Note = lines[0].Note
	}

	switch {
	case b.faults[gpu] != nil:
		unused.Status = Lost
		unused.Fault = b.faults[gpu]
		// If any of its lines offers the GPU, an admin has yet to decide about it.
		slices.Reverse(lines)
		b.addSlot(unused, lines).Fault = unused.Fault
	case slices.Contains(b.gone, gpu):
		unused.Status = Gone
		b.addSlot(unused, lines)
	case !gpu.MIG:
		b.addSlot(unused, slices.DeleteFunc(lines, func(s *Slot) bool { return s.Written.ListsSlice() }))
	default:
		lineOf := matchSlices(gpu, lines)
		for i := range gpu.Slices {
			unused.Device.Slice = &gpu.Slices[i]
			b.addSlot(unused, lineOf[unused.Device.Slice])
		}
	}
}

// addSlot gives a device the first of some lines, or with none, a slot of its own.
func (b *binder) addSlot(unused Slot, lines []*Slot) *Slot {
	slot := &unused
	if len(lines) > 0 {
		slot = lines[0]
		slot.Device = unused.Device
	}
	b.Slots = append(b.Slots, slot)
	return slot
}

// useOfNew keeps jobs off a display GPU that the site does not offer.
func (b *binder) useOfNew(gpu *inventory.GPU) Use {
	switch {
	case b.faults[gpu] != nil:
		return Offer
	case gpuname.IsForDisplay(gpu) && b.IsConfigured():
		return Omit
	case gpuname.IsDisplayCard(gpu.Model):
		return Fence
	}
	return Offer
}

// bindShares gives each offered device the shares that the files state for it.
func (b *binder) bindShares() {
	name := shareName(b.Node)
	if name == "" || !b.IsConfigured() {
		return
	}
	if len(b.shares) == 0 {
		// A total that is spread over too few GPUs says nothing about what each should have.
		spread := b.Node.Reported[name]
		isWhole := uint64(len(spread)) == b.Node.Wanted.Of(slurm.GPU).Total()
		for _, slot := range b.Slots {
			if isWhole && 0 <= slot.Number && slot.Number < len(spread) {
				slot.Shares = spread[slot.Number].Count
				slot.HasShares = true
			}
		}
		return
	}
	for _, slot := range b.Slots {
		slot.HasShares = slot.WasOffered()
	}
	for i := range b.shares {
		share := &b.shares[i]
		slot := b.SlotOf(inventory.Device{GPU: b.gpuMeantBy(share)})
		if share.ListsSlice() {
			slot = b.slotWithFiles(share.Real)
		}
		if slot != nil && slot.Share == nil {
			slot.Share = share
			slot.Shares = share.Count
			slot.HasShares = true
		}
	}
}

// slotWithFiles returns the device whose gpu line has exactly some files, which is how Slurm matches a share. It may be nil.
func (b *binder) slotWithFiles(files []string) *Slot {
	for _, slot := range b.Slots {
		if slot.WasOffered() && slices.Equal(slot.Written.Real, files) {
			return slot
		}
	}
	return nil
}

// followReminders puts reminders above the lines, whose files may lead to a GPU only because it has come back.
func (b *binder) followReminders() {
	for _, reminder := range b.Node.Site.Gres.RemindersOf(b.Node.Name) {
		if reminder.Kind == slurm.HadGPUs {
			continue
		}
		b.AddGone(reminder.PCI)
		for _, slot := range b.slotsAt(reminder.PCI) {
			isOfProfile := slot.Device.Profile() == reminder.Profile && slot.Written == nil || !slot.Works()
			if reminder.Profile != "" && !isOfProfile {
				continue
			}
			slot.Note = cmp.Or(slot.Note, reminder.Note)
			// Of two reminders, the one that hides the GPU counts.
			if reminder.Kind == slurm.Absent || slot.Reminder != nil && slot.Use == Fence {
				continue
			}
			slot.Reminder = reminder
			slot.IsDecided = true
			slot.Use = Omit
			if reminder.Kind == slurm.Exclude {
				slot.Use = Fence
			}
		}
	}
}
