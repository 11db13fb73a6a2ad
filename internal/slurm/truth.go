package slurm

import (
	"slices"

	"gresgen/generator/inventory"
)

// Whether a value of Cores= or Links= is true of a device. check reports the values that
// are not, and sync replaces them.

// TotalCores returns the number of cores that slurmd registers.
func (n *Node) TotalCores() int { return n.Sockets * n.CoresPerSocket }

// SocketsOf returns the registered sockets that hold any of the cores.
func (n *Node) SocketsOf(cores []inventory.Core) []int {
	var sockets []int
	for _, core := range cores {
		if socket := int(core) / n.CoresPerSocket; !slices.Contains(sockets, socket) {
			sockets = append(sockets, socket)
		}
	}
	return sockets
}

// HomeSockets returns where a device is, if Slurm's core numbers are the hardware's.
func (n *Node) HomeSockets(d inventory.Device) []int {
	if d.GPU == nil || n.TotalCores() != n.Layout.Cores() {
		return nil
	}
	return n.SocketsOf(n.Layout.CoresOf(d.GPU.CPUs))
}

// CoresFault is what Slurm has against a value of Cores=.
type CoresFault int

// The faults.
const (
	CoresAccepted CoresFault = iota
	CoresOutOfRange
	CoresBackwards
	CoresPartOfSocket
	CoresOfSeveralSockets
)

// FaultOfCores judges a value of Cores= as this version of Slurm does. The value must not be empty.
func (n *Node) FaultOfCores(value string) CoresFault {
	cores, inRange := ParseCores(value, n.TotalCores())
	sockets := len(n.SocketsOf(cores))
	switch {
	case !inRange:
		return CoresOutOfRange
	case len(cores) == 0:
		return CoresBackwards
	case n.Version.Has(NeedsWholeSockets) && len(cores) != sockets*n.CoresPerSocket:
		return CoresPartOfSocket
	case n.Version.Has(NeedsOneSocket) && sockets > 1 && sockets < n.Sockets:
		return CoresOfSeveralSockets
	}
	return CoresAccepted
}

// IsFarFrom reports whether a value of Cores= names a socket on which the device is not.
func (n *Node) IsFarFrom(value string, d inventory.Device) bool {
	if value == "" {
		return false
	}
	home := n.HomeSockets(d)
	cores, _ := ParseCores(value, n.TotalCores())
	away := slices.ContainsFunc(n.SocketsOf(cores), func(socket int) bool { return !slices.Contains(home, socket) })
	return home != nil && away && len(cores) < n.TotalCores()
}

// HasWrongLinks reports whether a row of Links= is untrue of devices[self]. The devices are in
// Slurm's order. Nothing is said of a row that is too wide, or where a device is not known.
func HasWrongLinks(given []int, devices []inventory.Device, self int) bool {
	isUnknown := func(d inventory.Device) bool { return d.GPU == nil }
	if given == nil || len(given) > len(devices) || slices.ContainsFunc(devices, isUnknown) {
		return false
	}
	row := LinksRow(devices, self)
	given = append(slices.Clone(given), make([]int, len(row)-len(given))...)
	if slices.Equal(given, row) {
		return false
	}
	// Behind a switch every pair is the same, whatever number the admin gives them.
	others := slices.Delete(slices.Clone(given), self, self+1)
	describesSwitch := !AnyLinked(devices) && given[self] == -1 && len(slices.Compact(others)) <= 1
	return !describesSwitch
}
