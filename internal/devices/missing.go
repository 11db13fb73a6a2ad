package devices

import (
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Count is how many GPUs a node has, and how many the files say that it should have.
// A GPU in MIG mode counts as one.
type Count struct {
	// Listed are those that the driver lists, whether they answer or not.
	Listed int
	// InLines are those that the gpu and fence lines name.
	InLines int
	// Expected is the same, or for a node without such lines, the count in Gres= if that is of whole GPUs.
	Expected int
	// Most is the number when none is missing, as far as lines, addresses and reminders show.
	Most int
	// IsRemembered says that a reminder has that number, since the lines were written while a GPU was missing.
	IsRemembered bool
}

// IsShort reports whether a GPU is missing.
func (c Count) IsShort() bool { return c.Listed < c.Most }

// Count counts the node's GPUs.
func (t *Table) Count() Count {
	node := t.Node
	count := Count{Listed: len(devfile.ListedGPUs(node.Inv)), InLines: t.gpusInLines()}
	count.Expected = count.InLines
	listsSlice := func(slot *Slot) bool { return slot.Written.ListsSlice() }
	if count.InLines == 0 && !slices.ContainsFunc(t.Written, listsSlice) {
		count.Expected = WholeGPUsOf(node.Def)
	}

	count.Most = count.Listed
	for _, slot := range t.Slots {
		// A GPU without a driver is on the bus, but the driver does not list it.
		if slot.Status == Gone || slot.Fault != nil && slot.Fault.Kind == inventory.FaultUnbound {
			count.Most++
		}
	}
	count.Most = max(count.Most, count.InLines)
	for _, line := range node.Lines {
		for _, file := range line.Files {
			count.Most = max(count.Most, devfile.PositionOf(file)+1)
		}
	}
	for _, reminder := range node.Site.Gres.RemindersOf(node.Name) {
		count.Most = max(count.Most, reminder.GPUs)
		count.IsRemembered = count.IsRemembered || reminder.Kind == slurm.HadGPUs
	}
	return count
}

// WholeGPUsOf returns the GPUs in a node line's Gres= if its types show that none is a slice, or else 0.
func WholeGPUsOf(def *slurm.NodeDef) int {
	gpus := def.Offers.Of(slurm.GPU)
	if !gpus.Typed() || gpuname.HasProfile(def.Gres.Value) {
		return 0
	}
	return int(gpus.Total())
}

func (t *Table) gpusInLines() int {
	var files []string
	for _, slot := range t.Written {
		file := parentFile(slot.Written)
		if !slot.Written.Detected && devfile.IsNVIDIA(file) && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return len(files)
}

// Reminders returns the decisions and notes that no line can record. HasLine says which devices get a line.
func (t *Table) Reminders(hasLine func(*Slot) bool, fence string) (reminders []slurm.Reminder) {
	for _, slot := range t.Slots {
		reminder := slurm.Reminder{PCI: slot.Device.GPU.PCI, Note: slot.Note}
		switch {
		case hasLine(slot), reminder.PCI == "":
			continue
		case slot.Use == Fence && fence != generator.FenceOff:
			reminder.Kind = slurm.Exclude
			if fence != slurm.DefaultFence {
				reminder.Fence = fence
			}
		case slot.Use == Fence, slot.Use == Omit && slot.IsDecided:
			reminder.Kind = slurm.Omit
		case slot.Note != "":
			reminder.Kind = slurm.Absent
		default:
			continue
		}
		hasOtherUse := func(sibling *Slot) bool { return sibling.Use != slot.Use }
		if slices.ContainsFunc(t.slotsAt(reminder.PCI), hasOtherUse) {
			reminder.Profile = slot.Device.Profile()
		}
		if slot.Reminder != nil && !slot.Works() && slot.Reminder.Kind == reminder.Kind {
			reminder.Profile = slot.Reminder.Profile
		}
		if !slices.Contains(reminders, reminder) {
			reminders = append(reminders, reminder)
		}
	}
	return reminders
}
