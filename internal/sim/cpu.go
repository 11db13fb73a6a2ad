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

func (c CPU) numaPerSocket() int { return cmp.Or(c.NUMAPerSocket, 1) }
func (c CPU) l3PerSocket() int   { return cmp.Or(c.L3PerSocket, c.numaPerSocket()) }

// number returns the Linux number of a thread. Cores count through the sockets.
func (c CPU) number(core, thread int) int {
	switch c.Numbering {
	case "adjacent":
		return core*c.ThreadsPerCore + thread
	case "interleaved":
		core = core%c.CoresPerSocket*c.Sockets + core/c.CoresPerSocket
	}
	return thread*c.Sockets*c.CoresPerSocket + core
}

// group returns the online CPUs in the run of size cores around a core.
func (c CPU) group(core, size int) []int {
	var cpus []int
	offline := parseList(c.Offline)
	for member := core / size * size; member < (core/size+1)*size; member++ {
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
		if !slices.ContainsFunc(parseList(list), func(cpu int) bool { return !slices.Contains(own, cpu) }) {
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
		last, _ := strconv.Atoi(cmp.Or(to, from))
		for n := first; err == nil && n <= last; n++ {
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
		if runs = append(runs, strconv.Itoa(numbers[first])); i > first {
			runs[len(runs)-1] += "-" + strconv.Itoa(numbers[i])
		}
	}
	return strings.Join(runs, ",")
}

// formatMask writes the kernel's hexadecimal form, which hwloc reads.
func (c CPU) formatMask(cpus []int) string {
	words := make([]uint32, (c.Sockets*c.CoresPerSocket*c.ThreadsPerCore+31)/32)
	for _, cpu := range cpus {
		words[cpu/32] |= 1 << (cpu % 32)
	}
	var out []string
	for _, word := range slices.Backward(words) {
		out = append(out, fmt.Sprintf("%08x", word))
	}
	return strings.Join(out, ",")
}
