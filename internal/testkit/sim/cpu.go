package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// CPU describes a node's processors.
type CPU struct {
	Sockets        int `json:"sockets"`
	CoresPerSocket int `json:"cores_per_socket"`
	ThreadsPerCore int `json:"threads_per_core"`
	// Numbering is how Linux numbers threads. "block" (the default): all first
	// threads, socket by socket, then all second ones. "interleaved": sockets
	// alternate. "adjacent": a core's threads are neighbours.
	Numbering string `json:"numbering"`
	// NUMA nodes and L3 groups are equal runs of a socket's cores. There is one
	// NUMA node by default, and one L3 group for each NUMA node.
	NUMAPerSocket    int    `json:"numa_per_socket"`
	L3PerSocket      int    `json:"l3_per_socket"`
	PackageIDs       []int  `json:"package_ids"`
	Offline          string `json:"offline"`
	CPULessNUMANodes int    `json:"cpuless_numa_nodes"`
	// Efficiency lists the CPUs of efficiency cores.
	Efficiency string `json:"-"`
}

func (c CPU) cores() int         { return c.Sockets * c.CoresPerSocket }
func (c CPU) numaPerSocket() int { return cmp.Or(c.NUMAPerSocket, 1) }
func (c CPU) l3PerSocket() int   { return cmp.Or(c.L3PerSocket, c.numaPerSocket()) }

// number returns the Linux number of a thread. Cores are numbered socket by socket.
func (c CPU) number(core, thread int) int {
	switch c.Numbering {
	case "adjacent":
		return core*c.ThreadsPerCore + thread
	case "interleaved":
		socket := core / c.CoresPerSocket
		coreInSocket := core % c.CoresPerSocket
		core = coreInSocket*c.Sockets + socket
	}
	return thread*c.cores() + core
}

// group divides the cores into groups of the given size, and returns the online
// CPUs of the group that holds core.
func (c CPU) group(core, size int) []int {
	var cpus []int
	offline := parseList(c.Offline)
	first := core - core%size
	for member := first; member < first+size; member++ {
		for thread := range c.ThreadsPerCore {
			if cpu := c.number(member, thread); !slices.Contains(offline, cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	slices.Sort(cpus)
	return cpus
}

// SocketOf returns the socket that holds all of the listed CPUs, or -1.
func (c CPU) SocketOf(list string) int {
	for socket := range c.Sockets {
		own := c.group(socket*c.CoresPerSocket, c.CoresPerSocket)
		isOutside := func(cpu int) bool { return !slices.Contains(own, cpu) }
		if !slices.ContainsFunc(parseList(list), isOutside) {
			return socket
		}
	}
	return -1
}

func parseList(list string) []int {
	var numbers []int
	for one := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(one, "-")
		first, err := strconv.Atoi(from)
		if err != nil {
			continue
		}
		last, _ := strconv.Atoi(cmp.Or(to, from))
		for n := first; n <= last; n++ {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func formatList(numbers []int) string {
	var runs []string
	for i := 0; i < len(numbers); i++ {
		first := i
		for i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			i++
		}
		run := strconv.Itoa(numbers[first])
		if i > first {
			run += "-" + strconv.Itoa(numbers[i])
		}
		runs = append(runs, run)
	}
	return strings.Join(runs, ",")
}

// formatMask writes the kernel's hexadecimal form, which hwloc reads.
func (c CPU) formatMask(cpus []int) string {
	const wordSize = 32
	cpuCount := c.cores() * c.ThreadsPerCore
	words := make([]uint32, (cpuCount+wordSize-1)/wordSize)
	for _, cpu := range cpus {
		words[cpu/wordSize] |= 1 << (cpu % wordSize)
	}
	var out []string
	for _, word := range slices.Backward(words) {
		out = append(out, fmt.Sprintf("%08x", word))
	}
	return strings.Join(out, ",")
}

// Groups returns the CPU lists of the packages, NUMA nodes, L3 groups and cores.
func (c CPU) Groups() (packages, numaNodes, l3Groups, cores []string) {
	ofSize := func(size int) (lists []string) {
		for core := 0; core < c.cores(); core += size {
			lists = append(lists, formatList(c.group(core, size)))
		}
		return lists
	}
	perSocket := c.CoresPerSocket
	return ofSize(perSocket), ofSize(perSocket / c.numaPerSocket()), ofSize(perSocket / c.l3PerSocket()), ofSize(1)
}
