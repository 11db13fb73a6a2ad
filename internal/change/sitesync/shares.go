package sitesync

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/internal/devices"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

func (e *lineEditor) shareLines() []*slurm.GresLine {
	return slices.Concat(e.written.Node.LinesOf(slurm.MPS), e.written.Node.LinesOf(slurm.Shard))
}

func (e *lineEditor) shares(gpuLinesChange bool) edit.Revision {
	old := e.shareLines()
	planned := e.plannedLines(isShare)
	gpus := e.plannedGPUs()
	// Slurm accepts forms that gresgen would not write, such as a total that does not divide evenly.
	e.keepsShares = !e.asked.AboutShares() && e.offersTheSame(gpus) && e.keepsTypes(gpus) && e.sharesAddUp() &&
		(!gpuLinesChange || !e.remainderWouldMove(old, planned))
	if e.keepsShares {
		return e.followFiles(old)
	}
	for i := range planned {
		if len(old) > 0 && old[0].Name == planned[i].Name && e.asked.MPSSharing == "" {
			planned[i].Flags = old[0].Flags
		}
	}
	if total, isTotal := e.asOneTotal(old, planned); isTotal {
		return e.editTotal(old, total)
	}

	records := make([]edit.Record, len(planned))
	for i, line := range planned {
		slot := e.slotOfLine(line)
		record := e.recordFor(slot, e.slotFor(slot).Share)
		if record.Name != line.Name || sharesAllGPUs(record.Flags) != sharesAllGPUs(line.Flags) {
			record.Flags = line.Flags
		}
		record.Name = line.Name
		record.Type = cmp.Or(line.Type, record.Type)
		record.Count = line.Count
		record.Cores = e.coresIfAccepted(record.Cores)
		records[i] = record
	}
	if len(planned) > 0 {
		e.makeAlike(records, planned[0].Flags)
	}
	// Slurm reads only until it has the total, so lines without shares must come first.
	hasEmptyLine := slices.ContainsFunc(planned, func(line generator.Line) bool { return line.Count == "0" })
	return e.reviseLines(old, records, hasEmptyLine)
}

func sharesAllGPUs(flags string) bool { return slurm.ParseFlags(flags).Has(slurm.AllSharing) }

// followFiles changes nothing in the share lines but their files and addresses.
func (e *lineEditor) followFiles(old []*slurm.GresLine) edit.Revision {
	var records []edit.Record
	for _, slot := range e.written.Slots {
		if slot.Share != nil && slot.Works() {
			records = append(records, e.recordFor(slot, slot.Share))
		}
	}
	hasNoFiles := func(line *slurm.GresLine) bool { return line.Files == nil }
	return e.reviseLines(slices.DeleteFunc(old, hasNoFiles), records, false)
}

// sharesAddUp reports whether Slurm has all the shares that Gres= and the lines give.
func (e *lineEditor) sharesAddUp() bool {
	model := e.written.Node
	for _, name := range []string{slurm.MPS, slurm.Shard} {
		offered := model.Def.Offers.Of(name).Total()
		lines := model.LinesOf(name)
		isOfName := func(clash slurm.Clash) bool { return clash.Line.Is(name) }
		if slurm.Total(model.Reported[name]) != offered || len(lines) > 0 && model.TotalOf(lines) != offered ||
			slices.ContainsFunc(model.Clashes, isOfName) {
			return false
		}
	}
	isStranded := func(slot *devices.Slot) bool { return slot.Share != nil && slot.Shares > 0 && !slot.WasOffered() }
	return e.written.IsConfigured() && !slices.ContainsFunc(e.written.Slots, isStranded)
}

// remainderWouldMove reports whether a total needs a line for each GPU, for each to keep its
// count. Slurm spreads a total in the order of the GPUs, which new gpu lines may change.
func (e *lineEditor) remainderWouldMove(old []*slurm.GresLine, planned []generator.Line) bool {
	if len(planned) == 0 || planned[0].File == "" || !e.usesTotal(old) {
		return false
	}
	// A line without NodeName= cannot be taken from one node while dynamic nodes may use it.
	isForDynamicNodes := e.model.Site.Dynamic() && len(old) > 0 && !old[0].Scoped
	total, spreadsAsPlanned := e.plannedTotal()
	return total == e.def.Offers.Of(planned[0].Name).Total() && !spreadsAsPlanned && !isForDynamicNodes
}

// usesTotal reports whether the node's shares are one total, on a line or only in Gres=. The first shares
// of a node on AutoDetect are too, since files would tie them to minors.
func (e *lineEditor) usesTotal(old []*slurm.GresLine) bool {
	if len(old) > 0 {
		return len(old) == 1 && old[0].Files == nil
	}
	offers := e.written.Node.Def.Offers
	return e.detects() || e.written.IsConfigured() && offers.Of(slurm.MPS).Total()+offers.Of(slurm.Shard).Total() > 0
}

// plannedTotal returns the plan's number of shares, and whether Slurm would spread that number as the plan does.
func (e *lineEditor) plannedTotal() (total uint64, spreadsAsPlanned bool) {
	counts := make([]uint64, e.plannedGres().Of(slurm.GPU).Total())
	for _, d := range e.plan.Devices {
		if d.Index >= 0 {
			counts[d.Index] = uint64(d.Shares)
			total += uint64(d.Shares)
		}
	}
	return total, slices.Equal(counts, slurm.Spread(total, len(counts)))
}

// asOneTotal returns the shares as one line without files, if the plan or the site writes them that way.
func (e *lineEditor) asOneTotal(old []*slurm.GresLine, planned []generator.Line) (generator.Line, bool) {
	if len(planned) == 0 {
		return generator.Line{}, false
	}
	first := planned[0]
	if first.File == "" {
		return first, true
	}
	total, spreadsAsPlanned := e.plannedTotal()
	// Gres= alone can give a total one type.
	fitsTypes := first.Type == "" || len(old) == 0 && !sharesAllGPUs(first.Flags) && len(e.plannedGres().Of(slurm.GPU)) == 1
	line := generator.Line{Name: first.Name, Count: slurm.FormatCount(total), Flags: first.Flags}
	return line, e.usesTotal(old) && spreadsAsPlanned && fitsTypes
}

func (e *lineEditor) editTotal(old []*slurm.GresLine, total generator.Line) edit.Revision {
	allSharing := sharesAllGPUs(total.Flags)
	// Gres= alone gives a total, unless there is a flag to set.
	isInGres := len(old) == 0 && !allSharing && e.usesTotal(old)
	isOnLine := len(old) == 1 && saysTotal(old[0], total) && sharesAllGPUs(old[0].Flags) == allSharing
	if isInGres || isOnLine {
		return edit.Revision{}
	}
	return e.reviseTotal(old, total)
}
