package list

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// AddDeployed adds what Slurm makes of the site's files on some nodes.
func (n *Nodes) AddDeployed(site *slurm.Site, targets []slurm.Target) {
	n.footnote = "INDEX is Slurm's, as in `scontrol show job -d`. NVIDIA-SMI is that tool's index outside any job, " +
		"as GPU:MIG device for a slice."
	// UUIDs and files differ between identical nodes, which could then not share a table.
	if len(targets) > 1 {
		n.leftOut = []string{"UUID", "FILES"}
		n.footnote += " For UUIDs and files, name one node with --nodes."
	}
	for _, target := range targets {
		n.addDeployed(site, target)
	}
}

// asOutsideJob returns a node with the whole GPUs that a job hides, as far as the driver lists them.
// It reports false if none is hidden, or if that does not give Slurm's devices.
func asOutsideJob(site *slurm.Site, target slurm.Target) (slurm.Target, bool) {
	inv := *target.Inv
	inv.GPUs = slices.Clone(inv.GPUs)
	inv.Faults = nil
	hidesSlices := false
	for _, fault := range target.Inv.Faults {
		switch {
		case fault.Kind == inventory.FaultHidden && fault.File != "":
			gpu := devfile.GPUOf(fault)
			gpu.UUID = notInJob
			inv.GPUs = append(inv.GPUs, *gpu)
		case fault.Kind == inventory.FaultSlicesHidden:
			hidesSlices = true
		default:
			inv.Faults = append(inv.Faults, fault)
		}
	}
	inv.Sort()
	outside := target
	outside.Inv = &inv
	node := site.Resolve(outside)
	hasAll := uint64(len(node.Held(slurm.GPU))) == node.Wanted.Of(slurm.GPU).Total()
	return outside, len(inv.Faults) < len(target.Inv.Faults) && hasAll && (!hidesSlices || !node.Detects())
}

const notInJob = "(not in this job)"

func (n *Nodes) addDeployed(site *slurm.Site, target slurm.Target) {
	outside, isInJob := asOutsideJob(site, target)
	if isInJob {
		target = outside
	}
	inv := target.Inv
	var broken []error
	for _, fault := range inv.Faults {
		if fault.Kind != inventory.FaultNoGPU || site.ExpectsNVIDIA(target.Name) {
			broken = append(broken, errors.New(fault.Cause()+"; "+fault.Remedy()))
		}
	}
	// Where GPUs are hidden or the driver fails, any index would be a guess.
	if slices.ContainsFunc(inv.Faults, check.PreventsCheck) {
		n.add(target.Name, inv, nil, broken)
		return
	}

	node := site.Resolve(target)
	rows := [][]string{{"INDEX", "NVIDIA-SMI", "PCI", "UUID", "MODEL", "FILES", "GRES"}}
	unlisted := inv.Devices()
	addRow := func(index string, held slurm.Held, gres string) {
		device := describe(inv, held)
		if isInJob && held.Device.GPU == nil {
			device = []string{"", "", notInJob, ""}
		}
		rows = append(rows, slices.Concat([]string{index}, device, []string{shortFiles(held.Files), gres}))
		unlisted = slices.DeleteFunc(unlisted, func(d inventory.Device) bool { return d == held.Device })
	}
	for index, held := range node.Held(slurm.GPU) {
		addRow(strconv.Itoa(index), held, strings.TrimSuffix(slurm.GPU+":"+held.Type, ":"))
	}
	for _, held := range node.Fences() {
		addRow("", held, held.Line.Name)
	}
	for _, d := range slices.Clone(unlisted) {
		if d.UUID() == notInJob {
			continue
		}
		addRow("", slurm.Held{Record: slurm.Record{Files: d.Files()}, Device: d}, "none: open to every job")
	}
	if len(broken) == 0 && !isInJob && len(check.Errors(site, target)) > 0 {
		broken = append(
			broken,
			errors.New("the files have errors, so Slurm may not have these devices; see `gresgen check`"),
		)
	}
	n.add(target.Name, inv, rows, broken)
}

// describe returns a device's nvidia-smi index, address, UUID and model.
func describe(inv *inventory.Inventory, held slurm.Held) []string {
	d := held.Device
	if held.Fault != nil {
		d.GPU = devfile.GPUOf(*held.Fault)
	}
	if d.GPU == nil {
		return []string{"", "", "", "no such device"}
	}
	position := slices.IndexFunc(devfile.ListedGPUs(inv), func(gpu *inventory.GPU) bool { return gpu.PCI == d.GPU.PCI })
	index := strconv.Itoa(position)
	if d.Slice != nil {
		index += ":" + strconv.Itoa(d.Slice.Index)
	}
	return []string{index, string(d.GPU.PCI), d.UUID(), strings.TrimSpace(d.GPU.Model + " " + d.Profile())}
}
