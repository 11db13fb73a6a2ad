package slurm

import (
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
)

// Bound is the record of one device, and what is really behind its files.
type Bound struct {
	Record
	// Real are the record's files under the driver's names, as far as those are known.
	Real []string
	// Device has a nil GPU if the node has no such working device, or is not known to.
	Device inventory.Device
	// Fault is why the record's GPU does not answer, or nil.
	Fault *inventory.Fault
}

// Bound returns the devices that Slurm has under a name, in Slurm's order.
func (n *Node) Bound(name string) []Bound { return n.Identify(n.Reported[name]) }

// Fences returns the devices that Slurm has under a name of the site's own, which
// hides them from jobs.
func (n *Node) Fences() []Bound {
	var fences []Bound
	for _, name := range n.Site.GresTypes {
		if name == GPU || IsShare(name) {
			continue
		}
		for _, bound := range n.Bound(name) {
			if slices.ContainsFunc(bound.Real, devfile.IsNVIDIA) {
				fences = append(fences, bound)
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
func (n *Node) IdentifyLines(lines []*GresLine) []Bound {
	records := make([]Record, len(lines))
	for i, line := range lines {
		records[i] = line.Record()
	}
	return n.Identify(records)
}

// IsUnverifiable reports whether a record's files may be links that only the node itself can follow.
func (n *Node) IsUnverifiable(bound Bound) bool {
	return n.Lookup == nil && slices.ContainsFunc(bound.Real, func(file string) bool {
		return !devfile.IsNVIDIA(file) && !devfile.IsOtherVendors(file)
	})
}

// Identify splits records into single devices, and finds what is behind each.
func (n *Node) Identify(records []Record) []Bound {
	split := Split(records)
	all := make([]Bound, len(split))
	for i, record := range split {
		bound := Bound{Record: record, Real: make([]string, len(record.Files))}
		for k, file := range record.Files {
			bound.Real[k] = n.Paths.Resolve(file)
		}
		if n.Inv != nil {
			bound.Device = deviceWith(n.Inv, bound.Real)
			bound.Fault = faultWith(n.Inv, bound.Real)
		}
		all[i] = bound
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
func DevicesOf(bound []Bound) []inventory.Device {
	devices := make([]inventory.Device, len(bound))
	for i := range bound {
		devices[i] = bound[i].Device
	}
	return devices
}

// GivesUUID reports whether a job finds the device's UUID in CUDA_VISIBLE_DEVICES without a TaskProlog.
func (b Bound) GivesUUID() bool {
	if b.Detected {
		return b.Multiple || b.Flags.Has(EnvUUID)
	}
	return b.Line.UUID != "" && b.Flags.Has(EnvUUID)
}

// ListsSlice reports whether the record has a MIG cap file.
func (b Bound) ListsSlice() bool { return slices.ContainsFunc(b.Real, devfile.IsSlicePart) }

// HasWrongProfile reports whether the record's type names another MIG profile than its slice has.
func (b Bound) HasWrongProfile() bool {
	if b.Device.Slice == nil {
		return false
	}
	claimed, spelled := gpuname.FindProfile(b.Type)
	return spelled != "" && !HasProfile(b.Device.Slice, claimed)
}
