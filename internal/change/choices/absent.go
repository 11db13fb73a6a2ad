package choices

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// What an admin has decided about a GPU must hold while no line can record it: while
// the GPU is omitted, or is fenced and has no file. Reminders in gres.conf do that.

func (n *Node) allDevices() (devices []*deviceChoice) {
	for _, list := range [][]deviceChoice{n.devices, n.absent} {
		for i := range list {
			devices = append(devices, &list[i])
		}
	}
	return devices
}

// findAbsent lists the GPUs that have no working device, and that a fault, a fence, a reminder or an exclusion names.
func (n *Node) findAbsent(excluded []inventory.PCIAddress) {
	add := func(gpu *inventory.GPU) {
		isAt := func(d *deviceChoice) bool { return d.GPU.PCI == gpu.PCI }
		if gpu.PCI == "" || slices.ContainsFunc(n.allDevices(), isAt) {
			return
		}
		d := deviceChoice{Device: inventory.Device{GPU: gpu}, use: offer}
		if slices.Contains(n.fencedAbsent, gpu.PCI) {
			d.use = fence
		}
		n.absent = append(n.absent, d)
	}
	for _, fault := range n.node.Inv.Faults {
		if fault.Unavailable() {
			add(devfile.GPUOf(fault))
		}
	}
	addresses := slices.Clone(n.fencedAbsent)
	for _, reminder := range n.node.Site.Gres.RemindersOf(n.node.Name) {
		addresses = append(addresses, reminder.PCI)
	}
	// One list of exclusions serves a whole fleet, so an address means something only where a GPU is missing.
	if len(excluded) > 0 && n.node.MostGPUs(nil) > len(devfile.ListedGPUs(n.node.Inv)) {
		addresses = append(addresses, excluded...)
	}
	for _, pci := range addresses {
		add(&inventory.GPU{PCI: pci, Minor: -1})
	}
}

// followReminders puts reminders above the lines, whose files may lead to a GPU only because it has come back.
func (n *Node) followReminders() {
	for _, reminder := range n.node.Site.Gres.RemindersOf(n.node.Name) {
		for _, d := range n.allDevices() {
			hasLine := n.offered[d.Device] || n.fenced[d.Device]
			isMeant := reminder.Profile == "" || reminder.Profile == d.Profile() && !hasLine
			if d.GPU.PCI != reminder.PCI || !isMeant || n.reading == AsIs && hasLine {
				continue
			}
			d.isDecided = true
			d.use = omit
			if reminder.Decision == slurm.Exclude {
				d.use = fence
			}
		}
	}
}

// Reminders returns the decisions that a plan's lines do not record.
func (n *Node) Reminders(plan generator.Group) (reminders []slurm.Reminder) {
	stateOf := map[string]generator.State{}
	for _, d := range plan.Devices {
		stateOf[cmp.Or(d.UUID, string(d.PCI))] = d.State
	}
	for _, d := range n.allDevices() {
		state := stateOf[cmp.Or(d.UUID(), d.ID())]
		reminder := slurm.Reminder{Decision: slurm.Omit, PCI: d.GPU.PCI}
		switch {
		case d.use == offer, state == fence, d.use == omit && !d.isDecided:
			continue
		case d.use == fence && state != omit:
			reminder.Decision = slurm.Exclude
		}
		hasOtherUse := func(sibling deviceChoice) bool { return sibling.GPU == d.GPU && sibling.use != d.use }
		if slices.ContainsFunc(n.devices, hasOtherUse) {
			reminder.Profile = d.Profile()
		}
		if !slices.Contains(reminders, reminder) {
			reminders = append(reminders, reminder)
		}
	}
	return reminders
}

// Devices returns every device that a selector can pick, working or not.
func (n *Node) Devices() (devices []inventory.Device) {
	for _, d := range n.allDevices() {
		devices = append(devices, d.Device)
	}
	return devices
}
