package inventory

import "strconv"

// Device is something that a job can be given: a whole GPU, or a slice of one.
type Device struct {
	GPU   *GPU
	Slice *Slice // nil for a whole GPU
}

// Devices returns the usable devices in bus order. A GPU in MIG mode appears
// only as its slices.
func (inv *Inventory) Devices() []Device {
	devices := make([]Device, 0, len(inv.GPUs))
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		if !gpu.MIG {
			devices = append(devices, Device{GPU: gpu})
		}
		for j := range gpu.Slices {
			devices = append(devices, Device{GPU: gpu, Slice: &gpu.Slices[j]})
		}
	}
	return devices
}

// Files returns the files that a job needs to use the device.
func (d Device) Files() []string {
	if d.Slice == nil {
		return []string{d.GPU.File}
	}
	return []string{d.GPU.File, d.Slice.GPUInstanceCap, d.Slice.ComputeInstanceCap}
}

// Profile returns a slice's MIG profile, or "" for a whole GPU.
func (d Device) Profile() string {
	if d.Slice == nil {
		return ""
	}
	return d.Slice.Profile
}

// UUID returns the name by which CUDA knows the device.
func (d Device) UUID() string {
	if d.Slice == nil {
		return d.GPU.UUID
	}
	return d.Slice.UUID
}

// ID returns a unique name that stays the same when minor numbers change: a
// GPU's PCI address or a slice's UUID. It is also a selector.
func (d Device) ID() string {
	if d.Slice == nil {
		return string(d.GPU.PCI)
	}
	return d.Slice.UUID
}

// String names the device for a message.
func (d Device) String() string {
	name := d.GPU.Model + " at " + string(d.GPU.PCI)
	if d.Slice == nil {
		return name
	}
	return d.Slice.Profile + " slice (GPU instance " + strconv.Itoa(d.Slice.GPUInstance) + ") of " + name
}
