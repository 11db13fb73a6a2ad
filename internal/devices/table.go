// Package devices has one table for each node, with a slot for each GPU or MIG slice that is
// present or that the files remember. Bind makes the table, and is the only code that decides
// which device a line, an address comment or a reminder means. Fill completes it for new devices.
package devices

import (
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/slurm"
)

// Status says how a device compares with what the files say about it.
type Status int

// The statuses.
const (
	// OK is for a device whose line leads to it.
	OK Status = iota
	// New is for a working device that has no line.
	New
	// Moved is for a device whose line's files now lead to another device, or to none.
	Moved
	// Swapped is for a GPU that has traded files with an identical one, which harms no job.
	Swapped
	// Resliced is for a line that was written for other MIG instances than its GPU has now.
	Resliced
	// Lost is for a GPU that is on the bus, and cannot be used.
	Lost
	// Gone is for a GPU that is not on the bus.
	Gone
)

// Use is what becomes of a device.
type Use = selector.Use

// The uses.
const (
	Offer = selector.Offer
	Fence = selector.Fence
	Omit  = selector.Omit
)

// Slot is one device, with what the files say about it.
type Slot struct {
	// Device has only what is known of a GPU that is lost or gone. Its GPU is nil
	// for a line that means no device.
	Device inventory.Device
	Status Status
	// Fault says why a GPU is lost.
	Fault *inventory.Fault

	// Written is the device's gpu or fence line, and what that line's files lead to today.
	// It is nil if there is none. It has no line for a device that only AutoDetect gives.
	Written *slurm.Bound
	// Number is Slurm's index for that record, or -1 if Slurm does not offer it.
	Number int
	// Share is the device's part of an mps or shard line with files, or nil.
	Share *slurm.Bound
	// Reminder is the one that decides the device's use, or nil.
	Reminder *slurm.ReminderLine

	Use Use
	// IsDecided says that an admin has asked for the use, now or in an earlier run.
	IsDecided bool
	// Note is what an admin has written beside the device's address.
	Note string
	// Type is "" where the site has none, and until Fill has named a new device.
	Type string
	// Shares is the device's count of mps or shard, if HasShares says that it is known.
	Shares    uint64
	HasShares bool
}

// Works reports whether the device could be given to a job.
func (s *Slot) Works() bool { return s.Device.GPU != nil && s.Status != Lost && s.Status != Gone }

// HasFence reports whether the device's line is a fence.
func (s *Slot) HasFence() bool { return s.Line() != nil && !s.Line().Is(slurm.GPU) }

// WasOffered reports whether a gpu line or AutoDetect gives the device.
func (s *Slot) WasOffered() bool { return s.Written != nil && !s.HasFence() }

// Line returns the device's gpu or fence line, or nil.
func (s *Slot) Line() *slurm.GresLine {
	if s.Written == nil {
		return nil
	}
	return s.Written.Line
}

// Table is one node's devices.
type Table struct {
	Node *slurm.Node
	// Slots has the working devices in bus order, and then the GPUs that are lost or gone.
	Slots []*Slot
	// Written has a slot for each device in the gpu lines, and then for each in the fence
	// lines. Those that are not among Slots are left over.
	Written []*Slot

	// Fill sets the others.

	Style Style
	// Follows is the node that new devices follow, with its lines bound to this node's hardware. It may be nil.
	Follows *Table
	// FollowsLayout says that the node also takes that one's order of types, and its lines where they fit.
	FollowsLayout bool
	// Assumed are the site's types that GPUs get although no inventory shows what those mean.
	Assumed []Assumption
	// IsGuess says that the files do not tell which type or shares a new device should get.
	IsGuess bool
	// HasDefaults says that a new node follows none of the site's other GPU nodes.
	HasDefaults bool
	// hasTwin says that a new node has the same models as the one that it follows.
	hasTwin   bool
	typeOrder []string
	// attrs are the attributes that are to follow the hardware.
	attrs []Attr
}

// Assumption is a type, and the model that is taken to be what it means.
type Assumption struct{ Type, Model string }

// IsConfigured reports whether slurm.conf gives the node GPUs.
func (t *Table) IsConfigured() bool {
	return t.Node.Site.Conf.Def(t.Node.Name) != nil && len(t.Node.Def.Offers.GPUTypes()) > 0
}

// SlotOf returns the slot of a device, or nil.
func (t *Table) SlotOf(d inventory.Device) *Slot {
	for _, slot := range t.Slots {
		if slot.Device == d {
			return slot
		}
	}
	return nil
}

// Numbered returns the slot of the record that has one of Slurm's indexes, or nil.
func (t *Table) Numbered(number int) *Slot {
	for _, slot := range t.Written {
		if slot.Number == number {
			return slot
		}
	}
	return nil
}

// Offered returns the working devices that jobs are to get.
func (t *Table) Offered() []*Slot {
	return slices.DeleteFunc(slices.Clone(t.Slots), func(s *Slot) bool { return !s.Works() || s.Use != Offer })
}

// Devices returns every device that a selector can pick, working or not.
func (t *Table) Devices() []inventory.Device { return In(t.Slots) }

// In returns the device in each of the slots.
func In(slots []*Slot) []inventory.Device {
	devices := make([]inventory.Device, len(slots))
	for i, slot := range slots {
		devices[i] = slot.Device
	}
	return devices
}

// slotsAt returns the slots of the GPU with an address: its own, or those of its slices.
func (t *Table) slotsAt(pci inventory.PCIAddress) (slots []*Slot) {
	for _, slot := range t.Slots {
		if slot.Device.GPU.PCI == pci {
			slots = append(slots, slot)
		}
	}
	return slots
}

// AddGone makes sure that an address has a slot, even though no GPU may be there.
func (t *Table) AddGone(pci inventory.PCIAddress) {
	if len(t.slotsAt(pci)) == 0 {
		t.Slots = append(t.Slots, &Slot{Device: inventory.Device{GPU: goneGPU(pci)}, Status: Gone, Number: -1})
	}
}

func goneGPU(pci inventory.PCIAddress) *inventory.GPU { return &inventory.GPU{PCI: pci, Minor: -1} }
