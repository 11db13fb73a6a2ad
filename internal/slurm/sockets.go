package slurm

import (
	"slices"
	"strings"

	"gresgen/generator/inventory"
)

// Counting is the settings by which Slurm counts a node's sockets and cores.
type Counting struct {
	Model inventory.SocketModel
	// AllowEfficiencyCores is SlurmdParameters=allow_ecores.
	AllowEfficiencyCores bool
}

// Layout returns a node's CPUs as a version of Slurm sees them. The generator and
// the model both count with it. It fails if the node lacks the model's groups.
func (c Counting) Layout(cpu *inventory.Topology, version Version) (inventory.Layout, error) {
	return cpu.Layout(c.Model, c.AllowEfficiencyCores || !version.Has(IgnoresEfficiencyCores))
}

const (
	numaAsSocket = "numa_node_as_socket"
	l3AsSocket   = "l3cache_as_socket"
	allowECores  = "allow_ecores"
)

// Parameters returns the value of SlurmdParameters= that makes Slurm count in this way.
func (c Counting) Parameters() string {
	var parameters []string
	switch c.Model {
	case inventory.SocketNUMA:
		parameters = append(parameters, numaAsSocket)
	case inventory.SocketL3:
		parameters = append(parameters, l3AsSocket)
	case inventory.SocketPackage:
	}
	if c.AllowEfficiencyCores {
		parameters = append(parameters, allowECores)
	}
	return strings.Join(parameters, ",")
}

func (n *Node) hasParameter(word string) bool {
	return n.Site.Conf.Get("SlurmdParameters").Has(word) ||
		Setting{Value: n.Def.Parameters + "," + n.Parameters}.Has(word)
}

// HasParameters reports whether slurmd gets all that is in a value of SlurmdParameters=.
func (n *Node) HasParameters(list string) bool {
	return !slices.ContainsFunc(Items(list), func(word string) bool { return !n.hasParameter(word) })
}

// TrustsNodeLine reports whether Slurm believes the node line over the hardware.
func (n *Node) TrustsNodeLine() bool { return n.hasParameter("config_overrides") }

// NodeLineHasRealSockets reports whether the node line's sockets and cores are the
// hardware's. Only then does Cores= mean the same on every release.
func (n *Node) NodeLineHasRealSockets() bool {
	return n.Def.Sockets == n.Layout.Sockets && n.Def.CoresPerSocket == n.Layout.CoresPerSocket
}

// countHardware sets Counting and Layout.
func (n *Node) countHardware() {
	n.Counting = Counting{AllowEfficiencyCores: n.hasParameter(allowECores)}
	if n.hasParameter(l3AsSocket) {
		n.Counting.Model = inventory.SocketL3
	} else if n.hasParameter(numaAsSocket) {
		n.Counting.Model = inventory.SocketNUMA
	}
	if n.Inv == nil {
		return
	}
	var err error
	n.Layout, err = n.Counting.Layout(&n.Inv.CPU, n.Version)
	if err != nil {
		// Without such groups Slurm falls back to packages, which a valid inventory has.
		n.Counting.Model = ""
		n.Layout, _ = n.Counting.Layout(&n.Inv.CPU, n.Version)
	}

	if n.Layout.Threads >= n.Def.CPUs || n.Inv.CPU.Efficiency.IsZero() {
		return
	}
	withAllCores := Counting{Model: n.Counting.Model, AllowEfficiencyCores: true}
	layout, _ := withAllCores.Layout(&n.Inv.CPU, n.Version)
	if layout.Threads >= n.Def.CPUs {
		n.Counting = withAllCores
		n.Layout = layout
		n.CountsOnEfficiencyCores = true
	}
}

// takesCPUsForSockets reports whether slurmd forgets the hardware's cores and threads, since the node line has only CPUs=.
func (n *Node) takesCPUsForSockets() bool {
	def := n.Def
	givesOnlyCPUs := def.CPUs == def.Sockets && def.CoresPerSocket == 1 && def.ThreadsPerCore == 1
	return givesOnlyCPUs && def.CPUs == n.Layout.Threads && n.Version.Has(KeepsCPUsOnlyNodeLine)
}

// chooseRegisteredSockets works out the counts by which the controller reads
// Cores=. slurmd's _read_config starts from the node line, and switches to the
// hardware's counts in two cases.
func (n *Node) chooseRegisteredSockets() {
	def := n.Def
	n.Sockets = def.Sockets
	n.CoresPerSocket = def.CoresPerSocket
	n.ThreadsPerCore = def.ThreadsPerCore
	if n.Inv == nil || n.TrustsNodeLine() || n.takesCPUsForSockets() {
		return
	}
	hardware := n.Layout
	hardwareIsSmaller := hardware.Threads < def.CPUs
	sameNumberOfCores := hardware.Cores() == def.Sockets*def.CoresPerSocket
	if hardwareIsSmaller || sameNumberOfCores && !n.Version.Has(UsesNodeLineSockets) {
		n.Sockets = hardware.Sockets
		n.CoresPerSocket = hardware.CoresPerSocket
	}
	if hardwareIsSmaller {
		n.ThreadsPerCore = hardware.ThreadsPerCore
	}
}
