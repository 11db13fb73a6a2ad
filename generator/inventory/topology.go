package inventory

import (
	"cmp"
	"fmt"
	"slices"
)

// Topology says how a node's online CPUs are grouped. Groups without an online
// CPU are left out.
type Topology struct {
	Packages  []CPUSet  `json:"packages"`
	NUMANodes []CPUSet  `json:"numa_nodes,omitempty"`
	L3Groups  []CPUSet  `json:"l3_groups,omitempty"`
	Cores     []CoreRun `json:"cores"`
	// Efficiency holds the CPUs of Intel's efficiency cores.
	Efficiency CPUSet `json:"efficiency,omitzero"`
}

// CoreRun describes cores whose threads are numbered alike: each CPU in First
// is a core's first thread, and its other threads lie at the given offsets.
type CoreRun struct {
	First         CPUSet `json:"first"`
	ThreadOffsets []int  `json:"thread_offsets,omitempty"`
}

// AddCore records a core with these threads.
func (t *Topology) AddCore(threads CPUSet) {
	cpus := slices.Collect(threads.All())
	var offsets []int
	for _, cpu := range cpus[1:] {
		offsets = append(offsets, int(cpu-cpus[0]))
	}
	i := slices.IndexFunc(t.Cores, func(run CoreRun) bool { return slices.Equal(run.ThreadOffsets, offsets) })
	if i < 0 {
		i, t.Cores = len(t.Cores), append(t.Cores, CoreRun{ThreadOffsets: offsets})
	}
	t.Cores[i].First.Add(cpus[0])
}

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

// Layout is a node's CPUs as Slurm sees them.
type Layout struct {
	Sockets, CoresPerSocket, ThreadsPerCore int
	// Uneven says that the sockets or cores differ in size. Slurm then rounds
	// the counts down, and so do these.
	Uneven bool
	// Threads is the number of CPUs before any rounding.
	Threads int
	coreOf  []Core // by CPU; -1 where Slurm has none
}

// Layout numbers the cores as Slurm does. Slurm ignores efficiency cores from
// 23.02 on, unless it is told to allow them.
func (t *Topology) Layout(model SocketModel, efficiencyCores bool) (Layout, error) {
	levels := [...]level{newLevel(t.Packages), newLevel(t.NUMANodes), newLevel(t.L3Groups)}
	which := slices.Index([]SocketModel{SocketPackage, SocketNUMA, SocketL3}, cmp.Or(model, SocketPackage))
	if which < 0 {
		return Layout{}, fmt.Errorf("%q is no socket model", model)
	}

	type core struct {
		// path holds the lowest CPU of each group around the core, widest first,
		// and then its own. hwloc, which Slurm asks, sorts its tree that way.
		path    [len(levels) + 1]int32
		offsets []int
	}
	cores := make([]core, 0, len(levels[0]))
	perSocket := make([]int16, len(levels[which]))
	sockets, threads := 0, 0
	for _, run := range t.Cores {
		for cpu := range run.First.All() {
			if t.Efficiency.Has(cpu) && !efficiencyCores {
				continue
			}
			around := [...]group{levels[0].of(cpu), levels[1].of(cpu), levels[2].of(cpu)}
			if around[which].size == 0 {
				return Layout{}, fmt.Errorf("the node does not report which %s group CPU %d is in", model, cpu)
			}
			if perSocket[around[which].lowest]++; perSocket[around[which].lowest] == 1 {
				sockets++
			}
			for _, i := range [...]int{0, 1, 0} {
				if around[i].size < around[i+1].size {
					around[i], around[i+1] = around[i+1], around[i]
				}
			}
			cores = append(cores, core{[...]int32{around[0].lowest, around[1].lowest, around[2].lowest, int32(cpu)}, run.ThreadOffsets})
			threads += 1 + len(run.ThreadOffsets)
		}
	}
	if len(cores) == 0 {
		return Layout{}, fmt.Errorf("the node reports no cores")
	}
	slices.SortFunc(cores, func(a, b core) int { return slices.Compare(a.path[:], b.path[:]) })

	layout := Layout{Sockets: sockets, CoresPerSocket: len(cores) / sockets, ThreadsPerCore: threads / len(cores), Threads: threads}
	layout.Uneven = layout.CPUs() != threads || int(slices.Max(perSocket)) != layout.CoresPerSocket
	layout.coreOf = slices.Repeat([]Core{-1}, len(levels[0]))
	for number, c := range cores[:layout.Cores()] {
		first := int(c.path[len(levels)])
		layout.coreOf[first] = Core(number)
		for _, offset := range c.offsets {
			layout.coreOf[first+offset] = Core(number)
		}
	}
	return layout, nil
}

// Cores returns the number of cores that Slurm uses.
func (l Layout) Cores() int { return l.Sockets * l.CoresPerSocket }

// CPUs returns the number of threads that Slurm uses.
func (l Layout) CPUs() int { return l.Cores() * l.ThreadsPerCore }

// CoresOf returns the cores that hold any of cpus, in rising order.
func (l Layout) CoresOf(cpus CPUSet) []Core {
	cores := make([]Core, 0, cpus.Len())
	for cpu := range cpus.All() {
		if int(cpu) < len(l.coreOf) && l.coreOf[cpu] >= 0 {
			cores = append(cores, l.coreOf[cpu])
		}
	}
	slices.Sort(cores)
	return slices.Compact(cores)
}

// SocketOf returns the cores of the one socket that holds cpus, or all cores if
// there is none. Every Slurm takes such a range in Cores=.
func (l Layout) SocketOf(cpus CPUSet) (first, last Core) {
	low, high := Core(l.Cores()), Core(-1)
	for cpu := range cpus.All() {
		if int(cpu) < len(l.coreOf) && l.coreOf[cpu] >= 0 {
			low, high = min(low, l.coreOf[cpu]), max(high, l.coreOf[cpu])
		}
	}
	size := Core(l.CoresPerSocket)
	if high < 0 || low/size != high/size {
		return 0, Core(l.Cores()) - 1
	}
	return low / size * size, low/size*size + size - 1
}

// group is a package, NUMA node or L3 group.
type group struct{ lowest, size int32 }

// level gives each CPU's group of one kind.
type level []group

func newLevel(sets []CPUSet) level {
	words := 0
	for _, set := range sets {
		words = max(words, len(set.words))
	}
	l := make(level, words*64)
	for _, set := range sets {
		g := group{-1, int32(set.Len())}
		for cpu := range set.All() {
			if g.lowest < 0 {
				g.lowest = int32(cpu)
			}
			l[cpu] = g
		}
	}
	return l
}

func (l level) of(cpu CPU) group {
	if int(cpu) >= len(l) {
		return group{}
	}
	return l[cpu]
}
