package probe

import (
	"fmt"
	"strings"
	"sync"

	"gresgen/generator/inventory"
)

const cpuDir = "sys/devices/system/cpu"

// topology reads /sys/devices/system/{cpu,node}. It uses the lists of siblings,
// because sysfs's package and core ids are sparse and need not be unique.
func (r root) topology() (inventory.Topology, error) {
	var t inventory.Topology
	cpus, err := r.cpuList(cpuDir + "/online")
	if err != nil {
		return t, err
	}
	// A large node has hundreds of lists, so two halves are read side by side.
	// These groups are optional, and kept only if they cover every CPU.
	var numaNodes, l3Groups []inventory.CPUSet
	var optional sync.WaitGroup
	optional.Go(func() {
		numaNodes, _ = partition(cpus, r.numaNodeFinder())
		l3Groups, _ = partition(cpus, r.l3Group)
	})
	packages, err := partition(cpus, r.siblingFinder("core_siblings_list", "package_cpus_list"))
	if err != nil {
		return t, err
	}
	cores, err := partition(cpus, r.siblingFinder("thread_siblings_list", "core_cpus_list"))
	if err != nil {
		return t, err
	}
	t.Packages = packages
	for _, core := range cores {
		t.AddCore(core)
	}

	optional.Wait()
	t.NUMANodes = numaNodes
	t.L3Groups = l3Groups
	t.Efficiency = r.efficiencyCPUs(cpus)
	if err := t.Validate(); err != nil {
		return inventory.Topology{}, fmt.Errorf("%s: %w", r.path(cpuDir), err)
	}
	return t, nil
}

// efficiencyCPUs returns the online CPUs of efficiency cores, if the node also has other cores.
func (r root) efficiencyCPUs(online inventory.CPUSet) inventory.CPUSet {
	listed, err := r.cpuList("sys/devices/cpu_atom/cpus")
	if err != nil {
		return inventory.CPUSet{}
	}
	efficiency := listed.Intersect(online)
	if efficiency.Len() == online.Len() {
		return inventory.CPUSet{}
	}
	return efficiency
}

// groupFinder returns the package, core or other group that holds a CPU.
type groupFinder func(inventory.CPU) (inventory.CPUSet, error)

// partition divides cpus into groups, and calls groupOf once for each group.
func partition(cpus inventory.CPUSet, groupOf groupFinder) ([]inventory.CPUSet, error) {
	var groups []inventory.CPUSet
	var placed inventory.CPUSet
	for cpu := range cpus.All() {
		if placed.Has(cpu) {
			continue
		}
		group, err := groupOf(cpu)
		if err != nil {
			return nil, err
		}
		group = group.Intersect(cpus)
		overlapsEarlierGroup := !group.Intersect(placed).IsZero()
		if !group.Has(cpu) || overlapsEarlierGroup {
			return nil, fmt.Errorf("/%s contradicts itself about the siblings of CPU %d", cpuDir, cpu)
		}
		for member := range group.All() {
			placed.Add(member)
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// siblingFinder reads a list that has two names. Linux has deprecated the old
// name, and kernels before 5.3 do not have the new one.
func (r root) siblingFinder(oldName, newName string) groupFinder {
	return func(cpu inventory.CPU) (inventory.CPUSet, error) {
		dir := fmt.Sprintf("%s/cpu%d/topology/", cpuDir, cpu)
		cpus, err := r.cpuList(dir + oldName)
		if err != nil && r.exists(dir+newName) {
			return r.cpuList(dir + newName)
		}
		return cpus, err
	}
}

func (r root) numaNodeFinder() groupFinder {
	const dir = "sys/devices/system/node"
	var nodes []inventory.CPUSet
	names, _ := r.list(dir)
	for _, name := range names {
		if strings.HasPrefix(name, "node") {
			cpus, _ := r.cpuList(dir + "/" + name + "/cpulist")
			nodes = append(nodes, cpus)
		}
	}
	return func(cpu inventory.CPU) (inventory.CPUSet, error) {
		for _, node := range nodes {
			if node.Has(cpu) {
				return node, nil
			}
		}
		return inventory.CPUSet{}, fmt.Errorf("CPU %d is in no NUMA node", cpu)
	}
}

func (r root) l3Group(cpu inventory.CPU) (inventory.CPUSet, error) {
	// The L3 is nearly always index3, after two L1s and the L2.
	for _, index := range []int{3, 2, 4, 1, 0} {
		dir := fmt.Sprintf("%s/cpu%d/cache/index%d", cpuDir, cpu, index)
		if level, _ := r.read(dir + "/level"); level == "3" {
			return r.cpuList(dir + "/shared_cpu_list")
		}
	}
	return inventory.CPUSet{}, fmt.Errorf("CPU %d has no L3 cache", cpu)
}

func (r root) cpuList(name string) (inventory.CPUSet, error) {
	content, err := r.read(name)
	if err != nil {
		return inventory.CPUSet{}, err
	}
	cpus, err := inventory.ParseCPUSet(content)
	if err != nil {
		return cpus, fmt.Errorf("%s: %w", r.path(name), err)
	}
	return cpus, nil
}

func onlineCPUs(t inventory.Topology) inventory.CPUSet {
	var all inventory.CPUSet
	for _, pkg := range t.Packages {
		for cpu := range pkg.All() {
			all.Add(cpu)
		}
	}
	return all
}
