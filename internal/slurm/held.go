package slurm

import (
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
)

// Held is the record of one device, and what is really behind its files.
type Held struct {
	Record
	// Real are the record's files under the driver's names, as far as those are known.
	Real []string
	// Device has a nil GPU if the node has no such working device, or is not known to.
	Device inventory.Device
	// Fault is why the record's GPU does not answer, or nil.
	Fault *inventory.Fault
}

// Held returns the devices that Slurm has under a name, in Slurm's order.
func (n *Node) Held(name string) []Held { return n.Identify(n.Reported[name]) }

// Fences returns the devices that are held under a name of the site's own, which
// hides them from jobs.
func (n *Node) Fences() []Held {
	var fences []Held
	for _, name := range n.Site.GresTypes {
		if name == GPU || IsShare(name) {
			continue
		}
		for _, held := range n.Held(name) {
			if slices.ContainsFunc(held.Real, devfile.IsNVIDIA) {
				fences = append(fences, held)
			}
		}
	}
	return fences
}

// FenceLines returns the lines behind Fences, whether or not Gres= offers them.
func (n *Node) FenceLines() (lines []*GresLine) {
	isNVIDIA := func(file string) bool { return devfile.IsNVIDIA(n.Paths.Resolve(file)) }
	for _, line := range inSlurmOrder(n.Lines) {
		if !line.Is(GPU) && !line.Is(MPS) && !line.Is(Shard) && slices.ContainsFunc(line.Files, isNVIDIA) {
			lines = append(lines, line)
		}
	}
	return lines
}

// IdentifyLines is Identify for lines by themselves, whatever Gres= says.
func (n *Node) IdentifyLines(lines []*GresLine) []Held {
	records := make([]Record, len(lines))
	for i, line := range lines {
		records[i] = line.Record()
	}
	return n.Identify(records)
}

// IsFor reports whether the record was written for the GPU that a fault is about.
func (h Held) IsFor(fault inventory.Fault) bool {
	return slices.Contains(h.Real, fault.File) || fault.PCI != "" && h.Line.CommentedPCI() == fault.PCI
}

// IsUnverifiable reports whether a record's files may be links that only the node itself can follow.
func (n *Node) IsUnverifiable(held Held) bool {
	return n.Lookup == nil && slices.ContainsFunc(held.Real, func(file string) bool {
		return !devfile.IsNVIDIA(file) && !devfile.IsOtherVendors(file)
	})
}

// Identify splits records into single devices, and finds what is behind each.
func (n *Node) Identify(records []Record) []Held {
	split := Split(records)
	all := make([]Held, len(split))
	for i, record := range split {
		held := Held{Record: record, Real: make([]string, len(record.Files))}
		for k, file := range record.Files {
			held.Real[k] = n.Paths.Resolve(file)
		}
		if n.Inv != nil {
			held.Device = deviceWith(n.Inv, held.Real)
			held.Fault = faultWith(n.Inv, held.Real)
		}
		all[i] = held
	}
	return all
}

// deviceWith returns the device that some files grant. A compute instance's cap
// says most, then a GPU instance's, then a GPU's own file.
func deviceWith(inv *inventory.Inventory, files []string) inventory.Device {
	var byInstance, byGPU inventory.Device
	for g := range inv.GPUs {
		gpu := &inv.GPUs[g]
		if byGPU.GPU == nil && slices.Contains(files, gpu.File) {
			byGPU.GPU = gpu
		}
		for s := range gpu.Slices {
			slice := inventory.Device{GPU: gpu, Slice: &gpu.Slices[s]}
			if slices.Contains(files, slice.Slice.ComputeInstanceCap) {
				return slice
			}
			if byInstance.GPU == nil && slices.Contains(files, slice.Slice.GPUInstanceCap) {
				byInstance = slice
			}
		}
	}
	if byInstance.GPU != nil {
		return byInstance
	}
	return byGPU
}

func faultWith(inv *inventory.Inventory, files []string) *inventory.Fault {
	for i, fault := range inv.Faults {
		if devfile.DoesNotAnswer(fault) && slices.Contains(files, fault.File) {
			return &inv.Faults[i]
		}
	}
	return nil
}

// DevicesOf returns the device behind each of the records.
func DevicesOf(held []Held) []inventory.Device {
	devices := make([]inventory.Device, len(held))
	for i := range held {
		devices[i] = held[i].Device
	}
	return devices
}

// HasFewerGPUsThanLines reports whether the node's lines name more GPUs than its driver lists.
func (n *Node) HasFewerGPUsThanLines() bool { return n.GPUsInLines() > len(devfile.ListedGPUs(n.Inv)) }

// GPUsInLines returns how many whole or parent GPUs the node's gpu and fence lines name.
func (n *Node) GPUsInLines() int {
	files := map[string]bool{}
	for _, line := range slices.Concat(n.LinesOf(GPU), n.FenceLines()) {
		for _, file := range line.Files {
			if actual := n.Paths.Resolve(file); devfile.IsNVIDIA(actual) && !devfile.IsSlicePart(actual) {
				files[actual] = true
			}
		}
	}
	return len(files)
}

// AwaitsGPU reports whether a reminder says that the node's lines were written while a GPU was missing.
func (n *Node) AwaitsGPU() bool {
	isAboutCount := func(line *ReminderLine) bool { return line.Decision == HadGPUs }
	return slices.ContainsFunc(n.Site.Gres.RemindersOf(n.Name), isAboutCount)
}

// MostGPUs returns how many GPUs the node has when none is missing, as far as its lines,
// its reminders and those that it is about to get show.
func (n *Node) MostGPUs(newReminders []Reminder) int {
	listed := devfile.ListedGPUs(n.Inv)
	most := n.GPUsInLines()
	for _, line := range n.Lines {
		for _, file := range line.Files {
			most = max(most, devfile.PositionOf(file)+1)
		}
	}
	reminders := slices.Clone(newReminders)
	for _, line := range n.Site.Gres.RemindersOf(n.Name) {
		reminders = append(reminders, line.Reminder)
	}
	absent := map[inventory.PCIAddress]bool{}
	for _, reminder := range reminders {
		most = max(most, reminder.GPUs)
		isAt := func(gpu *inventory.GPU) bool { return gpu.PCI == reminder.PCI }
		if reminder.PCI != "" && !slices.ContainsFunc(listed, isAt) {
			absent[reminder.PCI] = true
		}
	}
	// A GPU without a driver is on the bus, but has no place among the names.
	for _, fault := range n.Inv.Faults {
		if fault.Kind == inventory.FaultUnbound {
			absent[fault.PCI] = true
		}
	}
	return max(most, len(listed)+len(absent))
}

// GivesUUID reports whether a job finds the device's UUID in CUDA_VISIBLE_DEVICES without a TaskProlog.
func (h Held) GivesUUID() bool {
	if h.Detected {
		return h.Multiple || h.Flags.Has(EnvUUID)
	}
	return h.Line.UUID != "" && h.Flags.Has(EnvUUID)
}
