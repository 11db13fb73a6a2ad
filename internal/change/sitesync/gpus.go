package sitesync

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// plannedGPU is an offered device with the line that the generator would write for it.
type plannedGPU struct {
	*devices.Slot
	line generator.Line
}

// plannedGPUs returns the offered devices in the order of the plan's lines.
func (n *node) plannedGPUs() (gpus []plannedGPU) {
	for _, line := range n.plan.Lines {
		if line.Name == slurm.GPU {
			gpus = append(gpus, plannedGPU{Slot: n.slotOfLine(line), line: line})
		}
	}
	return gpus
}

// slotOfLine returns the device that one of the plan's lines is for.
func (n *node) slotOfLine(line generator.Line) *devices.Slot {
	files := line.File + line.MultipleFiles
	own := n.model.Paths.Resolve(files[strings.LastIndexByte(files, ',')+1:])
	i := slices.IndexFunc(n.table.Slots, func(slot *devices.Slot) bool {
		return slot.Device.GPU.PCI == line.PCI && (slot.Device.Slice == nil || slot.Device.Slice.ComputeInstanceCap == own)
	})
	return n.table.Slots[i]
}

func (e *lineEditor) gpus() edit.Revision {
	model := e.written.Node
	old := model.LinesOf(slurm.GPU)
	gpus := e.plannedGPUs()
	// Beside AutoDetect, lines only pick devices and name them. They need a change only if they list every GPU.
	isListed := func(slot *devices.Slot) bool { return slot.Line() != nil && slot.Line().Files != nil }
	listsAll := len(old) > 0 && !slices.ContainsFunc(old, func(line *slurm.GresLine) bool { return line.Files == nil }) &&
		!slices.ContainsFunc(e.written.Written, func(slot *devices.Slot) bool { return !isListed(slot) })
	if e.detects() && (!listsAll || e.offersTheSame(gpus) && e.keepsTypes(gpus)) {
		return edit.Revision{}
	}
	leavesAutoDetect := model.Detects() && !e.detects()
	keepsLinks := !leavesAutoDetect && e.keepsLinks(gpus)
	flags := e.gpuFlags(gpus)

	records := make([]edit.Record, len(gpus))
	for i, gpu := range gpus {
		var written *slurm.Bound
		if slot := e.slotFor(gpu.Slot); slot.WasOffered() && !leavesAutoDetect {
			written = slot.Written
		}
		records[i] = e.gpuRecord(gpu, written, flags)
		if !keepsLinks && !e.detects() {
			records[i].Links = gpu.line.Links
		}
		// On untyped lines Slurm reads Links= only beside Cores=.
		if !keepsLinks && gpu.line.Links != "" && gpu.line.Type == "" && !e.detects() {
			records[i].Cores = cmp.Or(records[i].Cores, gpu.line.Cores)
		}
	}
	e.makeAlike(records, flags)

	hasLinks := slices.ContainsFunc(records, func(r edit.Record) bool { return r.Links != "" })
	isRenumbered := leavesAutoDetect || hasLinks && !keepsLinks
	revision := e.reviseLines(old, records, isRenumbered)
	// Jobs that are not confined get the right GPUs only while Slurm numbers them as CUDA does.
	if !revision.IsEmpty() && !hasLinks && !model.Site.ConstrainsDevices() {
		return e.reviseLines(old, records, true)
	}
	return revision
}

// gpuRecord returns a gpu line without its Links=. Written may be nil.
func (e *lineEditor) gpuRecord(gpu plannedGPU, written *slurm.Bound, flags string) edit.Record {
	planned := gpu.line
	record := e.recordFor(gpu.Slot, written)
	record.Name = slurm.GPU
	record.Note = gpu.Note
	// Slurm drops the lines' types under an untyped Gres=, so then they do no harm.
	if planned.Type != "" || e.asked.TypeStyle != "" {
		record.Type = planned.Type
	}
	gainsUUID := record.UUID == "" && planned.UUID != ""
	if gainsUUID || e.table.Style.HasUUIDs && !e.SharesInventory && !e.detects() {
		record.UUID = gpu.Device.UUID()
	}
	if e.detects() {
		return record
	}
	if written == nil || gainsUUID || e.asked.GPUFlags != nil && e.flagsInForce(record.Old) != slurm.ParseFlags(flags) {
		record.Flags = flags
	}
	if written == nil || !e.keepsCores(record.Cores, gpu) {
		record.Cores = cmp.Or(e.wholeSocketsOf(gpu.Slot), planned.Cores)
	}
	return record
}

// gpuFlags returns Flags= for the lines that get them anew.
func (e *lineEditor) gpuFlags(gpus []plannedGPU) string {
	if len(gpus) == 0 {
		return ""
	}
	style := e.table.Style
	planned := gpus[0].line
	isWrittenOut := !e.table.IsConfigured() || !e.model.Detects()
	lacksUUIDFlag := planned.UUID != "" && !style.HasUUIDs
	switch {
	case isWrittenOut && e.asked.GPUFlags == nil && !lacksUUIDFlag && !slurm.ParseFlags(style.FlagsText).IsContradictory():
		return style.FlagsText
	case style.GivesUUIDs && planned.UUID == "" && !e.SharesInventory:
		return planned.Flags + ",env_uuid"
	}
	return planned.Flags
}

func (e *lineEditor) flagsInForce(line *slurm.GresLine) slurm.Flags {
	for _, record := range e.written.Node.Merged[slurm.GPU] {
		if record.Line == line && line.Flags == "" {
			return record.Flags &^ slurm.DefaultEnv
		}
	}
	return slurm.ParseFlags(line.Flags)
}

func (e *lineEditor) keepsCores(cores string, gpu plannedGPU) bool {
	model := e.model
	switch {
	case e.asked.AboutCores() && (cores == "" || gpu.line.Cores == ""):
		return cores == gpu.line.Cores
	case e.asked.AboutCores():
		written, _ := slurm.ParseCores(cores, model.Layout.Cores())
		planned, _ := slurm.ParseCores(gpu.line.Cores, model.Layout.Cores())
		return slices.Equal(written, planned)
	}
	return cores == "" || model.FaultOfCores(cores) == slurm.CoresAccepted && !model.IsFarFrom(cores, gpu.Device)
}

// offersTheSame reports whether Slurm has exactly these devices today.
func (e *lineEditor) offersTheSame(gpus []plannedGPU) bool {
	isNew := func(gpu plannedGPU) bool { return e.slotFor(gpu.Slot).Number < 0 }
	return uint64(len(gpus)) == e.written.Node.Def.Offers.Of(slurm.GPU).Total() && !slices.ContainsFunc(gpus, isNew)
}

// keepsTypes reports whether every device has its planned type today.
func (e *lineEditor) keepsTypes(gpus []plannedGPU) bool {
	return !slices.ContainsFunc(gpus, func(gpu plannedGPU) bool {
		slot := e.slotFor(gpu.Slot)
		return slot.Written == nil || gpu.line.Type != "" && !strings.EqualFold(slot.Written.Type, gpu.line.Type)
	})
}

// keepsLinks reports whether every line's Links=, or the lack of it, can stay. Its columns are
// Slurm's numbers, so they go stale as soon as any device gets another one.
func (e *lineEditor) keepsLinks(gpus []plannedGPU) bool {
	model := e.written.Node
	hasLinks := slices.ContainsFunc(model.LinesOf(slurm.GPU), func(line *slurm.GresLine) bool { return line.Links != "" })
	needsLinks := slices.ContainsFunc(gpus, func(gpu plannedGPU) bool { return gpu.line.Links != "" })
	switch {
	case e.asked.NoLinks != policy.Unset && hasLinks != needsLinks:
		return false
	case !hasLinks:
		return !needsLinks || e.offersTheSame(gpus) && model.KeepsNVML() == e.policy.KeepNVML
	case !e.offersTheSame(gpus) || model.KeepsNVML() != e.policy.KeepNVML:
		return false
	}
	numbered := slices.SortedFunc(slices.Values(gpus), func(a, b plannedGPU) int {
		return e.slotFor(a.Slot).Number - e.slotFor(b.Slot).Number
	})
	order := make([]inventory.Device, len(numbered))
	for i, gpu := range numbered {
		order[i] = gpu.Device
	}
	for i, gpu := range numbered {
		written := e.slotFor(gpu.Slot).Written
		isMalformed := written.Line.Links != "" && written.Links == nil
		// Without AutoDetect, Slurm numbers the devices by the order of their types in Gres=.
		changesPlace := !e.policy.KeepNVML && gpu.line.Type != gpus[i].line.Type
		if isMalformed || changesPlace || len(written.Links) > len(order) || slurm.HasWrongLinks(written.Links, order, i) {
			return false
		}
	}
	return true
}
