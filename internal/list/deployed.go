package list

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/devices"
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
	hasAll := uint64(len(node.Bound(slurm.GPU))) == node.Wanted.Of(slurm.GPU).Total()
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

	table := devices.Bind(site.Resolve(target))
	rows := [][]string{{"INDEX", "NVIDIA-SMI", "PCI", "UUID", "MODEL", "FILES", "GRES", "NOTE"}}
	listed := map[inventory.Device]bool{}
	// A row shows the device that jobs get through its files, even if its line was written for another.
	addRow := func(index string, bound slurm.Bound, gres string) {
		device := describe(inv, bound)
		if isInJob && bound.Device.GPU == nil {
			device = []string{"", "", notInJob, ""}
		}
		rows = append(rows, slices.Concat([]string{index}, device, []string{shortFiles(bound.Files), gres, noteOn(table, bound)}))
		listed[bound.Device] = true
	}
	for index, bound := range table.Node.Bound(slurm.GPU) {
		addRow(strconv.Itoa(index), bound, strings.TrimSuffix(slurm.GPU+":"+bound.Type, ":"))
	}
	for _, bound := range table.Node.Fences() {
		addRow("", bound, bound.Line.Name)
	}
	for _, slot := range table.Slots {
		switch d := slot.Device; {
		case slot.Works() && !listed[d] && d.UUID() != notInJob:
			addRow("", slurm.Bound{Record: slurm.Record{Files: d.Files()}, Device: d}, "none: open to every job")
		case slot.Status == devices.Gone && slot.Written == nil:
			rows = append(rows, []string{"", "", string(d.GPU.PCI), "", "not on the bus", "", whenBack[slot.Use], slot.Note})
		}
	}
	if !slices.ContainsFunc(table.Slots, func(slot *devices.Slot) bool { return slot.Note != "" }) {
		for i := range rows {
			rows[i] = rows[i][:len(rows[i])-1]
		}
	}
	if len(broken) == 0 && !isInJob && len(check.Errors(site, target)) > 0 {
		const problem = "the files have errors, so Slurm may not have these devices; see `gresgen check`"
		broken = append(broken, errors.New(problem))
	}
	n.add(target.Name, inv, rows, broken)
}

// describe returns a device's nvidia-smi index, address, UUID and model.
func describe(inv *inventory.Inventory, bound slurm.Bound) []string {
	d := bound.Device
	if bound.Fault != nil {
		d.GPU = devfile.GPUOf(*bound.Fault)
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

// whenBack says what the next sync makes of a GPU that is gone, once it has come back.
var whenBack = map[devices.Use]string{
	devices.Offer: "none: to be offered",
	devices.Fence: "none: to be fenced",
	devices.Omit:  "none: omitted",
}

// noteOn returns what an admin has written about the device behind a record.
func noteOn(table *devices.Table, bound slurm.Bound) string {
	for _, slot := range table.Slots {
		if slot.Device == bound.Device || bound.Fault != nil && slot.Fault == bound.Fault {
			return slot.Note
		}
	}
	return ""
}
