// Package inventory holds the facts about one node, their JSON form, and
// Slurm's numbering of the node's cores.
package inventory

import (
	"slices"
	"strconv"
)

// Version is the version of the JSON form.
const Version = 1

// Inventory is all that is known about a node. An optional fact that the
// driver does not report has its zero value here and is absent from the JSON.
type Inventory struct {
	Version   int      `json:"version"`
	Host      string   `json:"host"`
	Driver    string   `json:"driver,omitempty"`
	MemoryMiB int      `json:"memory_mib,omitempty"`
	CPU       Topology `json:"cpu,omitzero"`
	// GPUs are those that answered, in bus order.
	GPUs []GPU `json:"gpus"`
	// Faults are reasons not to trust the node; Warnings are not.
	Faults   []Fault `json:"faults,omitempty"`
	Warnings []Fault `json:"warnings,omitempty"`
}

// GPU is one physical GPU.
type GPU struct {
	Model             string     `json:"model"`
	UUID              string     `json:"uuid"`
	PCI               PCIAddress `json:"pci"`
	Minor             int        `json:"minor"`
	File              string     `json:"file"`
	Architecture      string     `json:"architecture,omitempty"`
	ComputeCapability string     `json:"compute_capability,omitempty"`
	MemoryMiB         int        `json:"memory_mib,omitempty"`
	CUDACores         int        `json:"cuda_cores,omitempty"`
	DisplayActive     *bool      `json:"display_active,omitempty"`
	// CPUs are the Linux CPUs that are local to the GPU.
	CPUs CPUSet `json:"cpus,omitzero"`
	// NVLinks counts the direct links to each other GPU of the node.
	NVLinks map[PCIAddress]int `json:"nvlinks,omitempty"`
	MPS     MPSClass           `json:"mps,omitempty"`
	// MIG says that MIG mode is on, so the GPU cannot be used whole.
	MIG    bool    `json:"mig,omitempty"`
	Slices []Slice `json:"slices,omitempty"`
}

// Slice is one MIG device: a compute instance inside a GPU instance.
type Slice struct {
	// Index is NVML's MIG index. A GPU's indexes can have gaps.
	Index           int    `json:"index"`
	Profile         string `json:"profile"`
	UUID            string `json:"uuid"`
	GPUInstance     int    `json:"gi"`
	ComputeInstance int    `json:"ci"`
	MemoryMiB       int    `json:"memory_mib,omitempty"`
	// GPUInstanceCap and ComputeInstanceCap are the files that grant access.
	GPUInstanceCap     string `json:"gi_cap"`
	ComputeInstanceCap string `json:"ci_cap"`
}

// MPSClass is the kind of Multi-Process Service that a GPU can run.
type MPSClass string

// The MPS classes. A server that sees a Volta-class GPU drops pre-Volta ones.
const (
	MPSNone     MPSClass = "none"
	MPSPreVolta MPSClass = "pre-volta"
	MPSVolta    MPSClass = "volta"
)

// DeviceFile returns the device file of the GPU with this minor number.
func DeviceFile(minor int) string { return "/dev/nvidia" + strconv.Itoa(minor) }

// CapFile returns the MIG capability file with this minor number.
func CapFile(minor int) string { return capPrefix + strconv.Itoa(minor) }

const capPrefix = "/dev/nvidia-caps/nvidia-cap"

// Device is something that a job can be given: a whole GPU, or a slice of one.
type Device struct {
	GPU   *GPU
	Slice *Slice // nil for a whole GPU
}

// Devices returns the usable devices in bus order. A GPU in MIG mode is there
// only through its slices.
func (inv *Inventory) Devices() []Device {
	devices := make([]Device, 0, len(inv.GPUs))
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		if !gpu.MIG {
			devices = append(devices, Device{GPU: gpu})
		}
		for j := range gpu.Slices {
			devices = append(devices, Device{gpu, &gpu.Slices[j]})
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

// ID returns a name for just this device that does not move with the minors: a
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

// Sort puts GPUs in bus order and their slices in index order.
func (inv *Inventory) Sort() {
	slices.SortStableFunc(inv.GPUs, func(a, b GPU) int { return a.PCI.Compare(b.PCI) })
	for _, gpu := range inv.GPUs {
		slices.SortStableFunc(gpu.Slices, func(a, b Slice) int { return a.Index - b.Index })
	}
}
