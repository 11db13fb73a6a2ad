package slurm

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// Detected returns the devices that the node's detector finds.
func (n *Node) Detected() []Record {
	whole := make([]inventory.Device, len(n.Inv.GPUs))
	for i := range whole {
		whole[i].GPU = &n.Inv.GPUs[i]
	}
	var found []Record
	for i, d := range whole {
		record := Record{Type: DetectedType(d), Count: 1, Files: d.Files(), Flags: NVIDIAEnv, Detected: true}
		record.Cores = text.Ranges(slices.Values(n.Layout.CoresOf(d.GPU.CPUs)))
		// The nvidia detector reads only /proc, and sees neither links nor slices.
		if n.Detector == DetectNVIDIA {
			found = append(found, record)
			continue
		}
		// NVML's detector stops at the first gap in the MIG indexes.
		sliced := 0
		for sliced < len(d.GPU.Slices) && d.GPU.Slices[sliced].Index == sliced {
			sliced++
		}
		if sliced == 0 {
			record.Links = LinksRow(whole, i)
			found = append(found, record)
		}
		for j := range sliced {
			d.Slice = &d.GPU.Slices[j]
			record.Type, record.Files, record.Multiple = DetectedType(d), d.Files(), true
			if n.Version < V2302 {
				record.Type = detectedType(d.GPU.Model, computedProfile(d.Slice))
				record.Links = make([]int, sliced)
				record.Links[j] = -1
			}
			found = append(found, record)
		}
	}
	return found
}

// Overlooked says, as a remark for a message, why the detector misses devices that
// the node has. It is empty if it misses none.
func (n *Node) Overlooked() string {
	switch {
	case !n.Detector.NVIDIA() || len(n.Detected()) >= len(n.Inv.Devices()):
		return ""
	case n.Detector == DetectNVIDIA:
		return " (AutoDetect=nvidia sees no MIG slices; plain `gresgen` lists them all)"
	}
	return " (AutoDetect stops at a gap in a GPU's MIG indexes; plain `gresgen` lists every slice)"
}

// autoDetect matches the configured GPUs with the detected ones.
func (n *Node) autoDetect() []Record {
	found := n.Detected()
	configured := Split(n.Merged[GPU])
	for _, r := range n.Merged[GPU] {
		if r.Files == nil {
			// More than can be matched would only be dropped again.
			configured = append(configured, slices.Repeat([]Record{r}, int(min(r.Count, uint64(len(found)))))...)
		}
	}
	adoptTypes(found, configured)

	slices.SortStableFunc(configured, byFiles)
	slices.SortStableFunc(found, byFiles)
	var gpus []Record
	for _, want := range configured {
		i := slices.IndexFunc(found, func(r Record) bool {
			return (want.Type == "" || want.Type == r.Type) && (want.Files == nil || slices.Equal(want.Files, r.Files))
		})
		if i < 0 {
			if want.Files != nil {
				gpus = append(gpus, want)
			}
			continue
		}
		gpu := found[i]
		found = slices.Delete(found, i, i+1)
		gpu.Line = want.Line
		if !want.Flags.Has(DefaultEnv) {
			gpu.Flags = want.Flags
		}
		if n.Version >= V2605 {
			gpu.Flags |= want.Flags & (Explicit | EnvUUID)
		}
		// The nvidia detector keeps its own cores without comparing them.
		cores, inRange := ParseCores(want.Cores, n.Layout.Cores())
		if want.Cores != "" && (!inRange || n.Detector != DetectNVIDIA && text.Ranges(slices.Values(cores)) != gpu.Cores) ||
			want.Links != nil && gpu.Links != nil && !slices.Equal(want.Links, gpu.Links) {
			n.Rejected = append(n.Rejected, gpu)
			continue
		}
		gpus = append(gpus, gpu)
	}

	// The place of -1 in Links= stands in for bus order.
	slices.SortStableFunc(gpus, func(a, b Record) int {
		return cmp.Or(cmp.Compare(uint(slices.Index(a.Links, -1)), uint(slices.Index(b.Links, -1))), byFiles(a, b))
	})
	return gpus
}

// adoptTypes gives each detected device the first unused configured type that
// is a part of its name. Longer names go first on both sides.
func adoptTypes(found, configured []Record) {
	longestFirst := func(a, b Record) int {
		return cmp.Or(len(b.Type)-len(a.Type), strings.Compare(a.Type, b.Type), byFiles(a, b))
	}
	slices.SortStableFunc(found, longestFirst)
	unused := slices.SortedStableFunc(slices.Values(configured), longestFirst)
	typed := slices.ContainsFunc(configured, func(r Record) bool { return r.Type != "" })
	for i := range found {
		j := slices.IndexFunc(unused, func(r Record) bool { return r.Type != "" && strings.Contains(found[i].Type, strings.ToLower(r.Type)) })
		if j >= 0 {
			found[i].Type = unused[j].Type
			unused = slices.Delete(unused, j, j+1)
		} else if !typed {
			found[i].Type = ""
		}
	}
}

// byFiles sorts records by their files' numbers, and those without files last.
func byFiles(a, b Record) int {
	if a.Files == nil || b.Files == nil {
		return len(b.Files) - len(a.Files)
	}
	return slices.CompareFunc(a.Files, b.Files, hostlist.Compare)
}
