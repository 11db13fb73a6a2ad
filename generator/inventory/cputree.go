package inventory

import (
	"cmp"
	"fmt"
	"slices"
)

// cpuTree nests a node's cores in their groups as hwloc does. Slurm asks hwloc
// for the cores, and numbers them in the order of its tree.
type cpuTree struct {
	packages, numaNodes, l3Groups level
}

func newCPUTree(t *Topology) cpuTree {
	return cpuTree{
		packages:  newLevel(t.Packages),
		numaNodes: newLevel(t.NUMANodes),
		l3Groups:  newLevel(t.L3Groups),
	}
}

// sockets returns the level whose groups count as sockets.
func (tree cpuTree) sockets(model SocketModel) (level, error) {
	switch model {
	case "", SocketPackage:
		return tree.packages, nil
	case SocketNUMA:
		return tree.numaNodes, nil
	case SocketL3:
		return tree.l3Groups, nil
	}
	return nil, fmt.Errorf("%q is not a socket model", model)
}

// treeCore is a core, with its place in the tree.
type treeCore struct {
	// path has the lowest CPU of each group around the core, widest group first.
	// hwloc sorts the children of each group by their lowest CPU.
	path        [3]int32
	firstThread CPU
	run         *CoreRun
}

func inTreeOrder(a, b treeCore) int {
	if a.path != b.path {
		return slices.Compare(a.path[:], b.path[:])
	}
	return cmp.Compare(a.firstThread, b.firstThread)
}

// cores returns the topology's cores, not yet sorted.
func (tree cpuTree) cores(t *Topology, efficiencyCores bool) []treeCore {
	cores := make([]treeCore, 0, len(tree.packages))
	for i := range t.Cores {
		run := &t.Cores[i]
		for cpu := range run.First.All() {
			if t.Efficiency.Has(cpu) && !efficiencyCores {
				continue
			}
			cores = append(cores, treeCore{path: tree.pathTo(cpu), firstThread: cpu, run: run})
		}
	}
	return cores
}

// pathTo sorts the groups by size, because their nesting depends on the
// processor: a NUMA node can hold several L3 groups, or be a part of one.
func (tree cpuTree) pathTo(cpu CPU) [3]int32 {
	groups := []group{tree.packages.groupOf(cpu), tree.numaNodes.groupOf(cpu), tree.l3Groups.groupOf(cpu)}
	slices.SortStableFunc(groups, widestFirst)
	return [3]int32{groups[0].lowest, groups[1].lowest, groups[2].lowest}
}

// group is a package, NUMA node or L3 group. Its lowest CPU identifies it.
type group struct{ lowest, size int32 }

func widestFirst(a, b group) int { return cmp.Compare(b.size, a.size) }

// level holds the groups of one kind, indexed by CPU.
type level []group

func newLevel(sets []CPUSet) level {
	cpuCount := 0
	for _, set := range sets {
		cpuCount = max(cpuCount, set.capacity())
	}
	l := make(level, cpuCount)
	for _, set := range sets {
		g := group{lowest: int32(set.lowest()), size: int32(set.Len())}
		for cpu := range set.All() {
			l[cpu] = g
		}
	}
	return l
}

// groupOf returns the group that holds cpu. Its size is 0 if there is none.
func (l level) groupOf(cpu CPU) group {
	if int(cpu) >= len(l) {
		return group{}
	}
	return l[cpu]
}
