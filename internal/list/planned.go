package list

import (
	"strconv"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/planner"
	"gresgen/internal/text"
)

// AddPlanned adds what a policy would do with a node.
func (n *Nodes) AddPlanned(inv *inventory.Inventory, policy generator.Policy, survey planner.Survey) {
	n.footnote = "INDEX is the one that gresgen's own lines would give. " +
		"`gresgen list --deployed` shows the index that Slurm uses now."
	spell := devfile.SpellingFor(policy.DeviceNames == generator.NamesStable, policy.KeepNVML).Speller(inv)
	rows := [][]string{{"INDEX", "PCI", "MODEL", "MEMORY", "FILES", "TYPE", "CORES", "LINKS", "MPS", "STATE"}}
	for _, d := range survey.Devices {
		var index, memory string
		if d.Index >= 0 {
			index = strconv.Itoa(d.Index)
		}
		if d.MemoryGiB > 0 {
			memory = strconv.Itoa(d.MemoryGiB) + "G"
		}
		var files []string
		for _, file := range d.Files {
			files = append(files, spell(file))
		}
		model := strings.TrimSpace(d.Model + " " + d.Profile)
		rows = append(rows, []string{
			index,
			string(d.PCI),
			model,
			memory,
			shortFiles(files),
			d.Type,
			d.Cores,
			d.Links,
			mpsWords[d.MPS],
			stateOf(d),
		})
	}
	n.add(inv.Host, inv, rows, survey.Broken)
}

// mpsWords avoids the classes' own names, which read as the GPU's architecture.
var mpsWords = map[inventory.MPSClass]string{
	inventory.MPSNone:     "no",
	inventory.MPSPreVolta: "limited",
	inventory.MPSVolta:    "yes",
}

func stateOf(d generator.Device) string {
	switch {
	case d.Reason != "":
		return string(d.State) + ": " + d.Reason
	case d.Shares > 0:
		return string(d.State) + ", " + text.Count(d.Shares, "share")
	}
	return string(d.State)
}
