package probe

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
)

// memoryMiB reads /proc/meminfo.
func (r root) memoryMiB() (int, error) {
	total, err := r.memTotalMiB("proc/meminfo")
	if err == nil && total == 0 {
		err = fmt.Errorf("%s has no MemTotal", r.path("proc/meminfo"))
	}
	return total, err
}

// memTotalMiB reads the system's or one NUMA node's meminfo file.
func (r root) memTotalMiB(name string) (int, error) {
	content, err := r.read(name)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(content, "MemTotal:")
	number, _, _ := strings.Cut(rest, " kB")
	kib, err := strconv.ParseUint(strings.TrimSpace(number), 10, 40)
	if err != nil {
		return 0, fmt.Errorf("%s has no MemTotal", r.path(name))
	}
	return int(kib / 1024), nil
}

// separateGPUMemory takes the GPUs' memory out of the node's. On GH200 and GB200 the
// driver adds it to the system as NUMA nodes without CPUs, so MemTotal includes it.
// Beside other GPUs such nodes are CXL memory, which does belong to the host.
func separateGPUMemory(inv *inventory.Inventory, fs root) {
	hasSuperchip := slices.ContainsFunc(inv.GPUs, func(g inventory.GPU) bool { return gpuname.IsSuperchip(g.Model) })
	if !hasSuperchip || inv.MemoryMiB == 0 {
		return
	}
	gpuMemory, err := fs.memoryWithoutCPUsMiB()
	if err == nil && gpuMemory >= inv.MemoryMiB {
		err = fmt.Errorf("the NUMA nodes without CPUs have more memory than %s shows", fs.path("proc/meminfo"))
	}
	if err != nil {
		inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultSystemFiles, Detail: err.Error()})
		return
	}
	inv.MemoryMiB -= gpuMemory
	inv.DeviceMemoryMiB = gpuMemory
}

func (r root) memoryWithoutCPUsMiB() (total int, err error) {
	const dir = "sys/devices/system/node/"
	names, err := r.list(dir)
	if err != nil {
		return 0, err
	}
	for _, name := range names {
		if !strings.HasPrefix(name, "node") {
			continue
		}
		cpus, err := r.cpuList(dir + name + "/cpulist")
		if err != nil {
			return 0, err
		}
		if !cpus.IsZero() {
			continue
		}
		memory, err := r.memTotalMiB(dir + name + "/meminfo")
		if err != nil {
			return 0, err
		}
		total += memory
	}
	return total, nil
}
