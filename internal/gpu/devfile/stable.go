package devfile

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
)

// StableDir holds everything that `gresgen link` writes.
const StableDir = "/dev/gresgen"

// StableNames maps each of the driver's files to its one stable name. The names
// depend on where the GPUs are and how they are sliced, but not on minors or
// instance ids.
func StableNames(inv *inventory.Inventory) map[string]string {
	names := map[string]string{}
	for position, gpu := range ListedGPUs(inv) {
		gpuName := StableDir + "/gpu" + strconv.Itoa(position)
		if gpu.File != "" {
			names[gpu.File] = gpuName
		}
		seen := map[string]int{}
		for _, instance := range instancesOf(gpu) {
			profile := gpuname.InstanceProfile(instance[0].Profile)
			instanceName := fmt.Sprintf("%s-%s-%d", gpuName, profile, seen[profile])
			seen[profile]++
			names[instance[0].GPUInstanceCap] = instanceName
			for number, slice := range instance {
				names[slice.ComputeInstanceCap] = instanceName + "-ci" + strconv.Itoa(number)
			}
		}
	}
	return names
}

// PinnedDir returns a directory that has the stable names only while the node has exactly these
// GPUs, with the same ones lost. Its name has no digit and no dash, since Slurm and IsSlicePart read those in a path.
func PinnedDir(inv *inventory.Inventory) string {
	digest := sha256.New()
	for _, gpu := range ListedGPUs(inv) {
		isLost := func(fault inventory.Fault) bool { return fault.Kind == inventory.FaultLost && fault.PCI == gpu.PCI }
		fmt.Fprintln(digest, gpu.PCI, slices.ContainsFunc(inv.Faults, isLost))
	}
	letters := digest.Sum(nil)[:10]
	for i := range letters {
		letters[i] = 'a' + letters[i]%26
	}
	return pinnedPrefix + string(letters)
}

const pinnedPrefix = StableDir + "/set_"

// IsPinned reports whether a file is such a directory, or is in one.
func IsPinned(file string) bool { return strings.HasPrefix(file, pinnedPrefix) }

// Pin returns a stable name, or a list of them, in a pinned directory.
func Pin(names, dir string) string { return strings.ReplaceAll(names, StableDir+"/gpu", dir+"/gpu") }

// PositionOf returns the place on the bus that a whole GPU's stable name has, or -1.
func PositionOf(file string) int {
	position, err := strconv.Atoi(strings.TrimPrefix(path.Base(file), "gpu"))
	if err != nil || !IsStable(file) {
		return -1
	}
	return position
}

// ListedGPUs returns the GPUs that the driver lists, in bus order. One that does
// not answer keeps its place, so that its neighbors keep their names. It has only
// an address, and a model and file if the driver gives them.
func ListedGPUs(inv *inventory.Inventory) []*inventory.GPU {
	listed := make([]*inventory.GPU, len(inv.GPUs))
	for i := range inv.GPUs {
		listed[i] = &inv.GPUs[i]
	}
	for _, fault := range inv.Faults {
		stillListed := fault.Kind == inventory.FaultLost || fault.Kind == inventory.FaultHidden
		if stillListed && fault.PCI != "" {
			listed = append(listed, GPUOf(fault))
		}
	}
	slices.SortFunc(listed, func(a, b *inventory.GPU) int { return a.PCI.Compare(b.PCI) })
	return listed
}

// AllDevices returns the node's working devices, and then a stand-in for each GPU that is unavailable.
func AllDevices(inv *inventory.Inventory) []inventory.Device {
	devices := inv.Devices()
	for _, fault := range inv.Faults {
		if fault.Unavailable() {
			devices = append(devices, inventory.Device{GPU: GPUOf(fault)})
		}
	}
	return devices
}

// DoesNotAnswer reports whether a fault is about a GPU that is missing from the inventory's list.
func DoesNotAnswer(fault inventory.Fault) bool {
	return fault.Kind == inventory.FaultLost || fault.Kind == inventory.FaultHidden ||
		fault.Kind == inventory.FaultUnbound
}

// IsHidden reports whether a fault is about devices that a job or container may only be keeping from the probe.
func IsHidden(fault inventory.Fault) bool {
	return fault.Kind == inventory.FaultHidden || fault.Kind == inventory.FaultSlicesHidden
}

// GPUOf returns the little that is known about a GPU that does not answer.
func GPUOf(fault inventory.Fault) *inventory.GPU {
	gpu := &inventory.GPU{PCI: fault.PCI, Model: fault.Model, Minor: -1}
	minor, err := strconv.Atoi(strings.TrimPrefix(fault.File, "/dev/nvidia"))
	if err == nil && IsGPU(fault.File) {
		gpu.Minor = minor
		gpu.File = fault.File
	}
	return gpu
}

// StableOrder returns the node's devices in an order that no reshuffle of
// instance ids changes: by bus, and on one GPU the largest slices first.
func StableOrder(inv *inventory.Inventory) []inventory.Device {
	var devices []inventory.Device
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		if !gpu.MIG {
			devices = append(devices, inventory.Device{GPU: gpu})
		}
		for _, slice := range slices.Concat(instancesOf(gpu)...) {
			devices = append(devices, inventory.Device{GPU: gpu, Slice: slice})
		}
	}
	return devices
}

// instance is the slices of one GPU instance.
type instance []*inventory.Slice

// instancesOf sorts a GPU's instances and their slices. Ids decide only between
// those that are identical, so a name always leads to the same kind of slice.
func instancesOf(gpu *inventory.GPU) []instance {
	var instances []instance
	for i := range gpu.Slices {
		slice := &gpu.Slices[i]
		holdsSlice := func(known instance) bool { return known[0].GPUInstance == slice.GPUInstance }
		at := slices.IndexFunc(instances, holdsSlice)
		if at < 0 {
			instances = append(instances, instance{slice})
		} else {
			instances[at] = append(instances[at], slice)
		}
	}
	byProfile := func(a, b *inventory.Slice) int { return strings.Compare(a.Profile, b.Profile) }
	for _, members := range instances {
		slices.SortFunc(members, func(a, b *inventory.Slice) int {
			return cmp.Or(byProfile(a, b), a.ComputeInstance-b.ComputeInstance)
		})
	}
	slices.SortFunc(instances, func(a, b instance) int {
		return cmp.Or(
			gpuname.LargestFirst(a[0].Profile, b[0].Profile),
			slices.CompareFunc(a, b, byProfile),
			a[0].GPUInstance-b[0].GPUInstance,
		)
	})
	return instances
}
