package slurm

import (
	"slices"

	"gresgen/generator/inventory"
)

// Identify returns the device behind each record, which must be of one device.
// A compute instance's cap says most, then a GPU instance's, then a GPU's file.
// A device that the node does not have, or is not known to, has a nil GPU.
func (n *Node) Identify(records []Record) []inventory.Device {
	devices := make([]inventory.Device, len(records))
	if n.Inv == nil {
		return devices
	}
	all := n.Inv.Devices()
	for i, r := range records {
		best := 0
		for _, d := range all {
			switch {
			case d.Slice == nil:
			case slices.Contains(r.Files, d.Slice.ComputeInstanceCap) && best < 2:
				devices[i], best = d, 2
			case slices.Contains(r.Files, d.Slice.GPUInstanceCap) && best < 1:
				devices[i], best = d, 1
			}
		}
		if g := slices.IndexFunc(n.Inv.GPUs, func(gpu inventory.GPU) bool { return slices.Contains(r.Files, gpu.File) }); best == 0 && g >= 0 {
			devices[i].GPU = &n.Inv.GPUs[g]
		}
	}
	return devices
}
