package inventory

import (
	"errors"
	"fmt"
	"slices"
)

// SocketModel is what Slurm counts as a socket.
type SocketModel string

// The socket models. The zero value means SocketPackage.
const (
	SocketPackage SocketModel = "package"
	SocketNUMA    SocketModel = "numa"
	SocketL3      SocketModel = "l3"
)

// Core is a core number as Slurm counts: socket by socket, without gaps.
type Core int

// noCore stands for the core of a CPU that Slurm does not use.
const noCore Core = -1

// Layout is a node's CPUs as Slurm sees them.
type Layout struct {
	Sockets, CoresPerSocket, ThreadsPerCore int
	// Uneven says that the sockets or cores differ in size. Slurm then rounds
	// the counts down, and they are rounded down here too.
	Uneven bool
	// Threads is the number of CPUs before any rounding.
	Threads int
	coreOf  []Core // indexed by CPU
}

// Layout numbers the cores as Slurm does. Slurm ignores efficiency cores from
// 23.02 on, unless it is told to allow them.
func (t *Topology) Layout(model SocketModel, efficiencyCores bool) (Layout, error) {
	key := layoutKey{topology: t.fingerprint(), model: model, efficiencyCores: efficiencyCores}
	if layout, isKnown := knownLayouts.get(key); isKnown {
		return layout, nil
	}
	layout, err := t.countLayout(model, efficiencyCores)
	if err == nil {
		knownLayouts.put(key, layout)
	}
	return layout, err
}

func (t *Topology) countLayout(model SocketModel, efficiencyCores bool) (Layout, error) {
	tree := newCPUTree(t)
	sockets, err := tree.sockets(model)
	if err != nil {
		return Layout{}, err
	}
	cores := tree.cores(t, efficiencyCores)
	if len(cores) == 0 {
		return Layout{}, errors.New("the node reports no cores")
	}
	for _, core := range cores {
		if sockets.groupOf(core.firstThread).size == 0 {
			return Layout{}, fmt.Errorf("the node does not report which %s group CPU %d is in",
				model, core.firstThread)
		}
	}
	slices.SortFunc(cores, inTreeOrder)
	layout := countCores(cores, sockets)
	layout.coreOf = numberCores(cores[:layout.Cores()], len(tree.packages))
	return layout, nil
}

// countCores returns a Layout with only its counts filled in.
func countCores(cores []treeCore, sockets level) Layout {
	var layout Layout
	// coresIn is indexed by the lowest CPU of a socket.
	coresIn := make([]int32, len(sockets))
	for _, core := range cores {
		socket := sockets.groupOf(core.firstThread).lowest
		if coresIn[socket] == 0 {
			layout.Sockets++
		}
		coresIn[socket]++
		layout.Threads += 1 + len(core.run.ThreadOffsets)
	}
	layout.CoresPerSocket = len(cores) / layout.Sockets
	layout.ThreadsPerCore = layout.Threads / len(cores)
	largestSocket := int(slices.Max(coresIn))
	layout.Uneven = layout.CPUs() != layout.Threads || largestSocket != layout.CoresPerSocket
	return layout
}

// numberCores returns the core number of each CPU below cpuCount.
func numberCores(cores []treeCore, cpuCount int) []Core {
	coreOf := slices.Repeat([]Core{noCore}, cpuCount)
	for number, core := range cores {
		coreOf[core.firstThread] = Core(number)
		for _, offset := range core.run.ThreadOffsets {
			coreOf[core.firstThread+CPU(offset)] = Core(number)
		}
	}
	return coreOf
}

// core returns the core that holds cpu, or noCore.
func (l Layout) core(cpu CPU) Core {
	if int(cpu) >= len(l.coreOf) {
		return noCore
	}
	return l.coreOf[cpu]
}

// Cores returns the number of cores that Slurm uses.
func (l Layout) Cores() int { return l.Sockets * l.CoresPerSocket }

// CPUs returns the number of threads that Slurm uses.
func (l Layout) CPUs() int { return l.Cores() * l.ThreadsPerCore }

// CoresOf returns the cores that hold any of cpus, in ascending order.
func (l Layout) CoresOf(cpus CPUSet) []Core {
	cores := make([]Core, 0, cpus.Len())
	for cpu := range cpus.All() {
		if core := l.core(cpu); core != noCore {
			cores = append(cores, core)
		}
	}
	slices.Sort(cores)
	return slices.Compact(cores)
}

// SocketOf returns the cores of the one socket that holds cpus, or all cores if
// there is no such socket. Every Slurm version accepts such a range in Cores=.
func (l Layout) SocketOf(cpus CPUSet) (first, last Core) {
	lowest := Core(l.Cores())
	highest := noCore
	for cpu := range cpus.All() {
		if core := l.core(cpu); core != noCore {
			lowest = min(lowest, core)
			highest = max(highest, core)
		}
	}
	size := Core(l.CoresPerSocket)
	inOneSocket := highest != noCore && lowest/size == highest/size
	if !inOneSocket {
		return 0, Core(l.Cores()) - 1
	}
	socket := lowest / size
	first = socket * size
	return first, first + size - 1
}
