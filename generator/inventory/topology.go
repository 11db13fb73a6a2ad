package inventory

import (
	"errors"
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

// CoreRun describes cores whose threads are numbered the same way: each CPU in First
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
		i = len(t.Cores)
		t.Cores = append(t.Cores, CoreRun{ThreadOffsets: offsets})
	}
	t.Cores[i].First.Add(cpus[0])
}

// Validate reports whether the groups describe the same CPUs, each once.
func (t *Topology) Validate() error {
	online, err := union(t.Packages, "packages")
	if err != nil {
		return err
	}
	if _, err := union(t.NUMANodes, "NUMA nodes"); err != nil {
		return err
	}
	if _, err := union(t.L3Groups, "L3 groups"); err != nil {
		return err
	}
	threads, err := t.threads(online)
	if err != nil {
		return err
	}
	fillsPackages := !threads.IsZero() && threads.Len() == online.Len()
	onlyEfficiencyCores := online.Intersect(t.Efficiency).Len() == online.Len()
	if !fillsPackages || onlyEfficiencyCores {
		return errors.New("its cores are missing or do not fill its packages")
	}
	return nil
}

// threads returns the CPUs of all cores. Each must be online, and in only one core.
func (t *Topology) threads(online CPUSet) (CPUSet, error) {
	var threads CPUSet
	for _, run := range t.Cores {
		offsets := append([]int{0}, run.ThreadOffsets...)
		for first := range run.First.All() {
			for _, offset := range offsets {
				cpu := first + CPU(offset)
				if !online.Has(cpu) || threads.Has(cpu) {
					return CPUSet{}, fmt.Errorf("CPU %d is in no package, or in two cores", cpu)
				}
				threads.Add(cpu)
			}
		}
	}
	return threads, nil
}

// union returns the CPUs of all groups, which must not overlap. Errors call the groups name.
func union(groups []CPUSet, name string) (CPUSet, error) {
	var all CPUSet
	for _, group := range groups {
		for cpu := range group.All() {
			if all.Has(cpu) {
				return all, fmt.Errorf("CPU %d is in two %s", cpu, name)
			}
			all.Add(cpu)
		}
	}
	return all, nil
}
