package slurm

import (
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
)

// Node is what Slurm makes of the site's files on one node.
type Node struct {
	Site    *Site
	Name    string
	Def     *NodeDef
	Version Version
	// Inv is the node's hardware, or nil if only the files are known. Layout is
	// its CPUs as this Slurm sees them.
	Inv    *inventory.Inventory
	Layout inventory.Layout
	// CountsOnEfficiencyCores says that the node line fits only if Slurm uses them
	// unasked, as it does when it is built with an old hwloc. Layout then has them.
	CountsOnEfficiencyCores bool
	// Sockets, CoresPerSocket and ThreadsPerCore are what slurmd registers.
	Sockets, CoresPerSocket, ThreadsPerCore int

	// Lines are the gres.conf lines that apply. Clashes are those whose flags
	// differ from the line before, each with that line.
	Lines   []*GresLine
	Clashes [][2]*GresLine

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
	// record of its own, and on 22.05 so is each of a slice's files.
	Counted map[string][]Record
	// Rejected are the GPUs that AutoDetect drops because their line has other
	// Cores= or Links= than it finds.
	Rejected []Record
}

// Record is an amount of one GRES.
type Record struct {
	// Line is where it comes from, or nil for slurm.conf or AutoDetect alone.
	Line     *GresLine
	Type     string
	Count    uint64
	Files    []string
	Multiple bool // Files are one device
	Cores    string
	Links    []int
	Flags    Flags
	Detected bool
}

// Resolve models one node. Inv may be nil.
func (s *Site) Resolve(name string, def *NodeDef, inv *inventory.Inventory, version Version) *Node {
	n := &Node{Site: s, Name: name, Def: def, Version: version, Inv: inv, Lines: s.Gres.For(name)}
	n.Detector, n.DetectorLine = DetectorOf(n.Lines, version)
	n.register()

	names := s.GresTypes()
	n.Wanted, _ = ParseGres(def.Gres.Value)
	n.Wanted = slices.DeleteFunc(n.Wanted, func(e GresEntry) bool { return !slices.Contains(names, e.Name) })
	flags := n.inheritFlags()
	n.Merged, n.Reported = map[string][]Record{}, map[string][]Record{}
	for _, name := range names {
		n.Merged[name] = n.merge(name, flags)
		// The controller drops a record whose name is in another letter case.
		n.Reported[name] = slices.DeleteFunc(slices.Clone(n.Merged[name]), func(r Record) bool {
			return r.Line != nil && r.Line.Name != name || name == GPU && r.Files == nil
		})
	}
	if n.Detector.NVIDIA() && inv != nil {
		n.Reported[GPU] = n.autoDetect()
	}
	n.Counted = maps.Clone(n.Reported)
	for _, name := range names {
		if IsShare(name) {
			n.Counted[GPU] = Split(n.Counted[GPU])
			if version < V2302 {
				n.Counted[GPU] = byFile(n.Counted[GPU])
			}
			n.Counted[name] = tieShares(n.Counted[name], n.Counted[GPU])
			n.Reported[name] = tieShares(n.Reported[name], Split(n.Reported[GPU]))
		}
	}
	return n
}

// GPUsKnown reports whether Reported is complete. It is not where AutoDetect
// looks at hardware that the model was not given.
func (n *Node) GPUsKnown() bool { return !n.Detector.On() || n.Detector.NVIDIA() && n.Inv != nil }

// LinesOf returns the node's lines for one GRES, in the order Slurm reads them.
func (n *Node) LinesOf(name string) []*GresLine {
	return slices.DeleteFunc(inSlurmOrder(n.Lines), func(l *GresLine) bool { return !strings.EqualFold(l.Name, name) })
}

func (n *Node) parameter(word string) bool {
	return n.Site.Conf.Get("SlurmdParameters").Has(word) || Setting{Value: n.Def.Parameters}.Has(word)
}

// SocketParameter gives the SlurmdParameters= word for each socket model.
var SocketParameter = map[inventory.SocketModel]string{
	inventory.SocketNUMA: "numa_node_as_socket",
	inventory.SocketL3:   "l3cache_as_socket",
}

// SocketModel returns what the node's Slurm counts as a socket.
func (n *Node) SocketModel() inventory.SocketModel {
	for _, model := range []inventory.SocketModel{inventory.SocketL3, inventory.SocketNUMA} {
		if n.parameter(SocketParameter[model]) {
			return model
		}
	}
	return inventory.SocketPackage
}

// TrustsNodeLine reports whether Slurm takes the node line over the hardware.
func (n *Node) TrustsNodeLine() bool { return n.parameter("config_overrides") }

// register works out the counts by which the controller reads Cores=.
func (n *Node) register() {
	def := n.Def
	n.Sockets, n.CoresPerSocket, n.ThreadsPerCore = def.Sockets, def.CoresPerSocket, def.ThreadsPerCore
	if n.Inv == nil {
		return
	}
	layoutWith := func(efficiencyCores bool) inventory.Layout {
		layout, err := n.Inv.CPU.Layout(n.SocketModel(), efficiencyCores)
		if err != nil {
			// Without such groups Slurm falls back to packages, which a valid inventory has.
			layout, _ = n.Inv.CPU.Layout(inventory.SocketPackage, efficiencyCores)
		}
		return layout
	}
	n.Layout = layoutWith(n.Version < V2302 || n.parameter("allow_ecores"))
	if n.Layout.Threads < def.CPUs && !n.Inv.CPU.Efficiency.IsZero() && layoutWith(true).Threads >= def.CPUs {
		n.Layout, n.CountsOnEfficiencyCores = layoutWith(true), true
	}
	actual := n.Layout
	onlyCPUs := n.Version >= V2311 && def.Sockets == actual.Threads && def.CPUs == def.Sockets && def.CoresPerSocket*def.ThreadsPerCore == 1
	switch {
	case onlyCPUs || n.TrustsNodeLine():
	case actual.Threads < def.CPUs:
		n.Sockets, n.CoresPerSocket, n.ThreadsPerCore = actual.Sockets, actual.CoresPerSocket, actual.ThreadsPerCore
	case n.Version < V2511 && actual.Cores() == def.Sockets*def.CoresPerSocket:
		n.Sockets, n.CoresPerSocket = actual.Sockets, actual.CoresPerSocket
	}
}

// inheritFlags returns each line's flags in force, and records the clashes.
// Slurm remembers only the last line that set any.
func (n *Node) inheritFlags() map[*GresLine]Flags {
	inForce := make(map[*GresLine]Flags, len(n.Lines))
	var previous *GresLine
	var remembered Flags
	for _, line := range n.Lines {
		if line.Name == "" {
			continue
		}
		flags := ParseFlags(line.Flags)
		if n.Version < V2605 {
			flags &^= EnvUUID
		}
		if strings.EqualFold(line.Name, MPS) && !flags.Has(AllSharing) {
			flags |= OneSharing
		}
		compared := flags &^ AllSharing
		if n.Version < V2302 {
			compared &= AnyEnv | NoGPUEnv
		}
		follows := previous != nil && previous.Name == line.Name
		switch {
		case flags.Has(AnyEnv|NoGPUEnv) || line.Flags != "" && V2302 <= n.Version && n.Version < V2605:
			if follows && compared != remembered {
				n.Clashes = append(n.Clashes, [2]*GresLine{line, previous})
			}
			previous, remembered = line, compared
		case line.Flags == "" && follows && remembered != 0:
			flags = remembered
		case strings.EqualFold(line.Name, GPU):
			flags |= AnyEnv | DefaultEnv
			previous, remembered = line, AnyEnv|DefaultEnv
		}
		inForce[line] = flags
	}
	return inForce
}
