package slurm

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/text"
)

// Detected returns the devices that the node's detector finds.
func (n *Node) Detected() []Record {
	if n.LacksNVMLPlugin && n.Detector == DetectNVML {
		return nil
	}
	// A lost GPU gives no record, but it still has a column in Links=.
	var listed []inventory.Device
	for _, gpu := range devfile.ListedGPUs(n.Inv) {
		listed = append(listed, inventory.Device{GPU: gpu})
	}
	var found []Record
	for position, whole := range listed {
		if whole.GPU.UUID == "" || n.cannotPlace(whole.GPU) {
			continue
		}
		record := Record{
			Type:     DetectedType(whole),
			Count:    1,
			Files:    whole.Files(),
			Cores:    text.Ranges(slices.Values(n.detectedCores(whole.GPU))),
			Flags:    NVIDIAEnv,
			Detected: true,
		}
		// The nvidia detector reads only /proc, and sees neither links nor slices.
		if n.Detector == DetectNVIDIA {
			found = append(found, record)
			continue
		}
		sliceRecords := n.detectSlices(whole.GPU, record)
		found = append(found, sliceRecords...)
		if len(sliceRecords) == 0 {
			record.Links = LinksRow(listed, position)
			found = append(found, record)
		}
	}
	return found
}

// detectSlices makes a record like the parent's for each slice. NVML's detector
// stops at the first gap in the MIG indexes.
func (n *Node) detectSlices(gpu *inventory.GPU, parent Record) []Record {
	count := 0
	for count < len(gpu.Slices) && gpu.Slices[count].Index == count {
		count++
	}
	records := make([]Record, count)
	for i := range records {
		slice := inventory.Device{GPU: gpu, Slice: &gpu.Slices[i]}
		record := parent
		record.Type = DetectedTypeOn(slice, n.Version)
		record.Files = slice.Files()
		record.Multiple = true
		if !n.Version.Has(DetectsRealProfiles) {
			record.Links = make([]int, count)
			record.Links[i] = -1
		}
		records[i] = record
	}
	return records
}

// WhyUndetected says, as a remark for a message, why the detector misses devices
// that the node has. It is empty if it misses none.
func (n *Node) WhyUndetected() string {
	switch {
	case !n.Detector.NVIDIA() || len(n.Detected()) >= len(n.Inv.Devices()):
		return ""
	case n.Detector == DetectNVIDIA:
		return " (AutoDetect=nvidia sees no MIG slices; plain `gresgen` lists them all)"
	case n.LacksNVMLPlugin:
		return " (this Slurm has no NVML plugin)"
	case slices.ContainsFunc(n.Inv.Devices(), func(d inventory.Device) bool { return n.cannotPlace(d.GPU) }):
		return " (AutoDetect drops GPUs where offline CPUs leave gaps in the CPU numbers; " +
			"plain `gresgen` lists them all)"
	}
	return " (AutoDetect stops at a gap in a GPU's MIG indexes; plain `gresgen` lists every slice)"
}

// autoDetect matches the configured GPUs with the detected ones, as Slurm's
// _merge_system_gres_conf does. A line that matches none is kept as it is written.
func (n *Node) autoDetect() []Record {
	found := n.Detected()
	configured := Split(n.Merged[GPU])
	for _, record := range n.Merged[GPU] {
		if record.Files == nil {
			// More than can be matched would only be dropped again.
			count := int(min(record.Count, uint64(len(found))))
			configured = append(configured, slices.Repeat([]Record{record}, count)...)
		}
	}
	adoptTypes(found, configured)

	slices.SortStableFunc(configured, byFiles)
	slices.SortStableFunc(found, byFiles)
	var gpus []Record
	for _, wanted := range configured {
		i := slices.IndexFunc(found, func(detected Record) bool { return matches(wanted, detected) })
		if i < 0 {
			if wanted.Files != nil {
				gpus = append(gpus, wanted)
			}
			continue
		}
		gpu := n.combine(wanted, found[i])
		found = slices.Delete(found, i, i+1)
		if n.contradicts(wanted, gpu) {
			n.Rejected = append(n.Rejected, gpu)
		} else {
			gpus = append(gpus, gpu)
		}
	}
	slices.SortStableFunc(gpus, AutoDetectOrder)
	return gpus
}

func matches(wanted, detected Record) bool {
	sameType := wanted.Type == "" || wanted.Type == detected.Type
	// Slurm compares the text of the files, and does not follow links.
	sameFiles := wanted.Files == nil || slices.Equal(wanted.Files, detected.Files) && !keepsBrackets(wanted.Line)
	return sameType && sameFiles
}

// keepsBrackets reports whether a line's files stay as written, as in /dev/nvidia[0].
// Slurm expands a range only on a line for several devices.
func keepsBrackets(line *GresLine) bool {
	return line != nil && (line.Multiple || len(line.Files) == 1) && strings.Contains(line.FileList, "[")
}

// combine gives a detected GPU the flags of its line.
func (n *Node) combine(wanted, detected Record) Record {
	detected.Line = wanted.Line
	if !wanted.Flags.Has(DefaultEnv) {
		detected.Flags = wanted.Flags
	}
	if n.Version.Has(KnowsEnvUUID) {
		detected.Flags |= wanted.Flags & (Explicit | EnvUUID)
	}
	return detected
}

// contradicts is Slurm's _validate_cpus_links.
func (n *Node) contradicts(wanted, detected Record) bool {
	if wanted.Links != nil && detected.Links != nil && !slices.Equal(wanted.Links, detected.Links) {
		return true
	}
	if wanted.Cores == "" {
		return false
	}
	cores, inRange := ParseCores(wanted.Cores, n.Layout.Cores())
	// The nvidia detector keeps its own cores without comparing them.
	differ := n.Detector != DetectNVIDIA && text.Ranges(slices.Values(cores)) != detected.Cores
	return !inRange || differ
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
		match := slices.IndexFunc(unused, func(r Record) bool {
			return r.Type != "" && strings.Contains(found[i].Type, strings.ToLower(r.Type))
		})
		if match >= 0 {
			found[i].Type = unused[match].Type
			unused = slices.Delete(unused, match, match+1)
		} else if !typed {
			found[i].Type = ""
		}
	}
}

// AutoDetectOrder is how Slurm numbers GPUs whenever AutoDetect is on: by the place
// of -1 in Links=, which stands in for bus order, and then by the names of their files.
func AutoDetectOrder(a, b Record) int {
	ownColumn := func(r Record) int {
		if r.Links == nil {
			return math.MaxInt
		}
		return slices.Index(r.Links, -1)
	}
	return cmp.Or(cmp.Compare(ownColumn(a), ownColumn(b)), byFiles(a, b))
}

// byFiles sorts records by their files, and those without files last.
func byFiles(a, b Record) int {
	if a.Files == nil || b.Files == nil {
		return len(b.Files) - len(a.Files)
	}
	return naturalOrder(strings.Join(a.Files, ","), strings.Join(b.Files, ","))
}

// naturalOrder compares runs of digits as numbers, as Slurm's strnatcmp does.
func naturalOrder(a, b string) int {
	leadingDigits := func(s string) string { return s[:len(s)-len(strings.TrimLeft(s, "0123456789"))] }
	for a != "" && b != "" {
		first, second := a[:1], b[:1]
		if isDigit(a[0]) && isDigit(b[0]) {
			first, second = leadingDigits(a), leadingDigits(b)
		}
		if order := cmp.Or(len(first)-len(second), strings.Compare(first, second)); order != 0 {
			return order
		}
		a, b = a[len(first):], b[len(second):]
	}
	return len(a) - len(b)
}
