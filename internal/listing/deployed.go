package listing

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/devfile"
	"gresgen/internal/slurm"
)

// AddDeployed adds what Slurm makes of the site's files on a node.
func (n *Nodes) AddDeployed(site *slurm.Site, target slurm.Target) {
	n.footnote = "INDEX is Slurm's, as in `scontrol show job -d`. NVIDIA-SMI is that tool's index outside any job, " +
		"as GPU:MIG device for a slice."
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
		rows = append(rows, slices.Concat([]string{index}, describe(inv, held), []string{shortFiles(held.Files), gres}))
		unlisted = slices.DeleteFunc(unlisted, func(d inventory.Device) bool { return d == held.Device })
	}
	for index, held := range node.Held(slurm.GPU) {
		addRow(strconv.Itoa(index), held, strings.TrimSuffix(slurm.GPU+":"+held.Type, ":"))
	}
	for _, held := range node.Fences() {
		addRow("", held, held.Line.Name)
	}
	for _, d := range slices.Clone(unlisted) {
		addRow("", slurm.Held{Record: slurm.Record{Files: d.Files()}, Device: d}, "none: open to every job")
	}
	if len(broken) == 0 && len(check.Errors(site, target)) > 0 {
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
