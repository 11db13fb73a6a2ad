package slurm

import (
	"maps"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
)

// Target is a node to model.
type Target struct {
	Name string
	// Inv is the node's hardware, or nil if only the files are known.
	Inv *inventory.Inventory
	// SharesInventory says that Inv stands for several identical nodes, so its UUIDs may be another's.
	SharesInventory bool
	// Lookup looks at the node's own files. It is nil for every node but this one.
	Lookup devfile.Lookup
	// LacksNVMLPlugin says that the node's Slurm is known to have no gpu_nvml.so.
	LacksNVMLPlugin bool
	// BuiltWithNVML says that it will try to load that plugin all the same.
	BuiltWithNVML bool
	// DynamicGres is the Gres= with which a node that slurm.conf lacks registers, or "" if that is not known.
	DynamicGres string
	// Parameters are what slurmd's own --parameters add to SlurmdParameters=.
	Parameters string
	// DetectsTrueCores models an AutoDetect that neither offline CPUs nor a wrong node line can mislead.
	DetectsTrueCores bool
}

// TargetsNamed returns targets of which only the files are known.
func TargetsNamed(names []string) []Target {
	targets := make([]Target, len(names))
	for i, name := range names {
		targets[i].Name = name
	}
	return targets
}

// NamesOf returns the targets' names.
func NamesOf(targets []Target) []string {
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = target.Name
	}
	return names
}

// Node is what Slurm makes of the site's files on one node.
type Node struct {
	Target
	Site    *Site
	Def     *NodeDef
	Version Version
	// Paths says which device a path in the node's lines means.
	Paths *devfile.Resolver

	// Counting is how this Slurm counts the node's CPUs, and Layout is the result.
	Counting Counting
	Layout   inventory.Layout
	// CountsOnEfficiencyCores says that the node line fits only if Slurm uses them
	// unasked, as it does when it is built with an old hwloc. Layout then has them.
	CountsOnEfficiencyCores bool
	// Sockets, CoresPerSocket and ThreadsPerCore are what slurmd registers.
	Sockets, CoresPerSocket, ThreadsPerCore int

	// Lines are the gres.conf lines that apply.
	Lines   []*GresLine
	Clashes []Clash

	Detector     Detector
	DetectorLine *GresLine

	// Wanted is Gres= without the names that GresTypes= lacks.
	Wanted Gres
	// Merged holds, by name, the lines cut to fit Gres=, and a record without a
	// line for what they do not cover. Surplus is what was cut off.
	Merged  map[string][]Record
	Surplus []Record
	// Reported holds, by name, what slurmd tells the controller: Merged after
	// AutoDetect and after shares are tied to GPUs.
	Reported map[string][]Record
	// Counted is Reported as the controller counts it. Beside shares, each GPU is a
	// record of its own, and without SharesSlices so is each of a slice's files.
	Counted map[string][]Record
	// Rejected are the GPUs that AutoDetect drops because their line has other
	// Cores= or Links= than it finds.
	Rejected []Record
	// Misnamed are the lines that the controller drops because their name is in
	// another letter case than in GresTypes=.
	Misnamed []*GresLine
}

// Record is an amount of one GRES.
type Record struct {
	// Line is where it comes from, or nil for slurm.conf or AutoDetect alone.
	Line  *GresLine
	Type  string
	Count uint64
	// Files are spelled as in the line.
	Files    []string
	Multiple bool // Files are one device
	Cores    string
	Links    []int
	Flags    Flags
	Detected bool
}

// Resolve models one node. One that slurm.conf lacks gets the node line that
// `slurmd -Z` would register for its hardware and its gres.conf lines.
func (s *Site) Resolve(target Target) *Node { return s.ResolveFor(target, s.Version) }

// ResolveFor is Resolve under another version of Slurm.
func (s *Site) ResolveFor(target Target, version Version) *Node {
	n := &Node{
		Target:  target,
		Site:    s,
		Def:     s.Conf.Def(target.Name),
		Version: version,
		Paths:   devfile.NewResolver(target.Inv, target.Lookup),
		Lines:   s.Gres.For(target.Name),
	}
	n.Detector, n.DetectorLine = DetectorOf(n.Lines, version)
	if n.Def == nil {
		n.inventNodeLine()
	} else {
		n.countHardware()
	}
	n.chooseRegisteredSockets()
	n.Wanted = slices.DeleteFunc(slices.Clone(n.Def.Offers), func(entry GresEntry) bool {
		return !slices.Contains(s.GresTypes, entry.Name)
	})
	n.mergeLines()
	if n.Detector.NVIDIA() && n.Inv != nil {
		n.Reported[GPU] = n.autoDetect()
	} else if n.KeepsNVML() {
		// Whatever the hardware is, no line matches it, so AutoDetect only sorts them.
		n.Reported[GPU] = Split(n.Merged[GPU])
		slices.SortStableFunc(n.Reported[GPU], byFiles)
		slices.SortStableFunc(n.Reported[GPU], AutoDetectOrder)
	}
	n.dropMisnamed()
	n.attachShares()
	return n
}

func (n *Node) inventNodeLine() {
	at := Pos{File: n.Site.Conf.Path}
	n.Def = &NodeDef{Statement: Statement{Pos: at}, Offers: Implied(n.Lines)}
	if n.DynamicGres != "" {
		n.Def.Offers, _ = ParseGres(n.DynamicGres)
	} else if n.Detects() && n.Inv != nil {
		// Only the node's hardware tells what its Gres= has to be.
		n.Def.Offers = n.withDetectedGPUs(n.Def.Offers)
	}
	n.Def.Gres = Setting{Pos: at, Value: n.Def.Offers.String()}
	n.countHardware()
	n.Def.CPUs = n.Layout.CPUs()
	n.Def.Sockets = max(n.Layout.Sockets, 1)
	n.Def.CoresPerSocket = max(n.Layout.CoresPerSocket, 1)
	n.Def.ThreadsPerCore = max(n.Layout.ThreadsPerCore, 1)
}

func (n *Node) withDetectedGPUs(implied Gres) (gres Gres) {
	for _, d := range n.Inv.Devices() {
		gres.Add(GresEntry{Name: GPU, Type: CleanType(DetectedTypeOn(d, n.Version)), Count: 1})
	}
	if len(implied.Of(GPU)) > 0 || !n.Site.Dynamic() {
		return implied
	}
	return append(gres, implied...)
}

func (n *Node) mergeLines() {
	var flags map[*GresLine]Flags
	flags, n.Clashes = flagsInForce(n.Lines, n.Version)
	n.Merged = map[string][]Record{}
	n.Reported = map[string][]Record{}
	for _, name := range n.Site.GresTypes {
		n.Merged[name] = n.merge(name, flags)
		if n.DropsEmptyLines() {
			n.Merged[name] = slices.DeleteFunc(n.Merged[name], func(r Record) bool { return r.Count == 0 })
		}
		n.Reported[name] = slices.DeleteFunc(slices.Clone(n.Merged[name]), func(r Record) bool {
			return name == GPU && r.Files == nil
		})
	}
}

// dropMisnamed comes after AutoDetect, because a detected GPU has the right name
// whatever its line says.
func (n *Node) dropMisnamed() {
	for _, name := range n.Site.GresTypes {
		isMisnamed := func(r Record) bool { return r.Line != nil && r.Line.Name != name && !r.Detected }
		mayBeDetected := name == GPU && !n.GPUsKnown()
		for _, r := range n.Reported[name] {
			if isMisnamed(r) && !mayBeDetected {
				n.Misnamed = append(n.Misnamed, r.Line)
			}
		}
		n.Reported[name] = slices.DeleteFunc(n.Reported[name], isMisnamed)
	}
}

// DropsEmptyLines reports whether lines with Count=0 are lost. Slurm's
// _merge_system_gres_conf skips them, and it runs whenever a detector does.
func (n *Node) DropsEmptyLines() bool { return n.Detector.On() && !n.LacksNVMLPlugin }

func (n *Node) attachShares() {
	n.Counted = maps.Clone(n.Reported)
	for _, name := range n.Site.GresTypes {
		if !IsShare(name) {
			continue
		}
		n.Counted[GPU] = Split(n.Counted[GPU])
		if !n.Version.Has(SharesSlices) {
			n.Counted[GPU] = byFile(n.Counted[GPU])
		}
		n.Counted[name] = n.tieShares(n.Counted[name], n.Counted[GPU])
		n.Reported[name] = n.tieShares(n.Reported[name], Split(n.Reported[GPU]))
	}
}

// GPUsKnown reports whether Reported is complete. It is not where AutoDetect
// looks at hardware that the model was not given.
func (n *Node) GPUsKnown() bool {
	return !n.Detector.On() || n.Detector.NVIDIA() && n.Inv != nil || n.KeepsNVML()
}

// KeepsNVML reports whether AutoDetect is on only to load Slurm's NVML plugin.
func (n *Node) KeepsNVML() bool { return OnlyLoadsNVML(n.Detector, n.Lines) }

// OnlyLoadsNVML reports whether a node's gpu lines are all spelled differently from
// how AutoDetect spells its files. Slurm then uses them as they are written.
func OnlyLoadsNVML(detector Detector, lines []*GresLine) bool {
	if detector != DetectNVML {
		return false
	}
	isDriverName := func(file string) bool { return devfile.SpellingOf(file) == devfile.Driver }
	anyGPULine := false
	for _, line := range lines {
		if !line.Is(GPU) {
			continue
		}
		if line.Files == nil || slices.ContainsFunc(line.Files, isDriverName) {
			return false
		}
		anyGPULine = true
	}
	return anyGPULine
}

// Detects reports whether AutoDetect decides which GPUs the node has.
func (n *Node) Detects() bool { return n.Detector.On() && !n.KeepsNVML() }

// LinesOf returns the node's lines for one GRES, in the order Slurm reads them.
func (n *Node) LinesOf(name string) []*GresLine { return LinesOf(n.Lines, name) }

// LinesOf picks the lines for one GRES, in the order Slurm reads them.
func LinesOf(lines []*GresLine, name string) []*GresLine {
	return slices.DeleteFunc(inSlurmOrder(lines), func(line *GresLine) bool { return !line.Is(name) })
}
