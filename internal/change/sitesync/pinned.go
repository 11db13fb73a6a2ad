package sitesync

import (
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// Stable names count GPUs in bus order, so a GPU that comes back would shift them. While one is
// missing, the node's lines use names that exist only for the GPUs that it has now.
// With minor names, check stops the node when a GPU comes back that has no line.

// awaitMissingGPUs records how many GPUs the node had, and pins the plan's names, where the node needs that.
func (n *node) awaitMissingGPUs() {
	if n.isNew || n.SharesInventory {
		return
	}
	most := n.model.MostGPUs(n.chosen.Reminders(n.plan))
	// A lost GPU that has no fence would be open to every job once it answers again.
	isLeftOut := func(fault inventory.Fault) bool {
		hasLine := func(line generator.Line) bool { return line.PCI == fault.PCI }
		return fault.Kind == inventory.FaultLost && !slices.ContainsFunc(n.plan.Lines, hasLine)
	}
	if most <= len(devfile.ListedGPUs(n.Inv)) && !slices.ContainsFunc(n.Inv.Faults, isLeftOut) {
		return
	}
	n.hadGPUs = most
	if !n.isPinned() {
		return
	}
	dir := devfile.PinnedDir(n.Inv)
	for i := range n.plan.Lines {
		line := &n.plan.Lines[i]
		line.File = devfile.Pin(line.File, dir)
		line.MultipleFiles = devfile.Pin(line.MultipleFiles, dir)
	}
}

func (n *node) isPinned() bool {
	return n.hadGPUs > 0 && n.settings.DeviceNames == generator.NamesStable
}

// reminders returns what the node's lines cannot record.
func (n *node) reminders() []slurm.Reminder {
	reminders := n.chosen.Reminders(n.plan)
	for i := range reminders {
		if reminders[i].Decision == slurm.Exclude && n.settings.Fence != slurm.DefaultFence {
			reminders[i].Fence = n.settings.Fence
		}
	}
	if n.hadGPUs > 0 {
		reminders = append(reminders, slurm.Reminder{Decision: slurm.HadGPUs, GPUs: n.hadGPUs})
	}
	return reminders
}

// spelling returns the way in which new lines name their files.
func (n *node) spelling() devfile.Spelling {
	if n.isPinned() {
		return devfile.Pinned
	}
	return devfile.SpellingFor(n.settings.DeviceNames == generator.NamesStable, n.settings.KeepNVML)
}
