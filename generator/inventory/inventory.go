// Package inventory holds the facts about one node, their JSON form, and
// Slurm's numbering of the node's cores.
package inventory

import (
	"slices"
	"strconv"
)

// Version is the version of the JSON form.
const Version = 1

// Inventory is everything that is known about a node. An optional fact that the
// driver does not report has its zero value here and is absent from the JSON.
type Inventory struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	// Aliases are the host's other names in /etc/hosts.
	Aliases []string `json:"aliases,omitempty"`
	Driver  string   `json:"driver,omitempty"`
	// MemoryMiB is the memory of the host. DeviceMemoryMiB is that of GPUs which Linux counts in MemTotal too.
	MemoryMiB       int      `json:"memory_mib,omitempty"`
	DeviceMemoryMiB int      `json:"device_memory_mib,omitempty"`
	CPU             Topology `json:"cpu,omitzero"`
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

// DeviceFile returns the device file of the GPU with this minor number, which is
// the N in /dev/nvidiaN.
func DeviceFile(minor int) string { return "/dev/nvidia" + strconv.Itoa(minor) }

// CapFile returns the MIG capability file ("cap file") with this minor number. A
// process must be able to open a slice's cap files to use the slice.
func CapFile(minor int) string { return capPrefix + strconv.Itoa(minor) }

const capPrefix = "/dev/nvidia-caps/nvidia-cap"

// Sort puts GPUs in bus order and their slices in index order.
func (inv *Inventory) Sort() {
	slices.SortStableFunc(inv.GPUs, func(a, b GPU) int { return a.PCI.Compare(b.PCI) })
	for _, gpu := range inv.GPUs {
		slices.SortStableFunc(gpu.Slices, func(a, b Slice) int { return a.Index - b.Index })
	}
}
