package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

var models = []GPU{
	{
		Name: "NVIDIA A100-SXM4-40GB", Architecture: "ampere", ComputeCapability: "8.0",
		MemoryMiB: 40960, CUDACores: 6912, MIGCapable: true,
	},
	{
		Name: "NVIDIA A100-PCIE-40GB", Architecture: "ampere", ComputeCapability: "8.0",
		MemoryMiB: 40960, CUDACores: 6912, MIGCapable: true,
	},
	{
		Name: "NVIDIA H100 80GB HBM3", Architecture: "hopper", ComputeCapability: "9.0",
		MemoryMiB: 81559, CUDACores: 16896, MIGCapable: true,
	},
	{
		Name: "Tesla V100-SXM2-32GB", Architecture: "volta", ComputeCapability: "7.0",
		MemoryMiB: 32768, CUDACores: 5120,
	},
	{
		Name: "Tesla T4", Architecture: "turing", ComputeCapability: "7.5",
		MemoryMiB: 15360, CUDACores: 2560,
	},
	{
		Name: "NVIDIA T400 4GB", Architecture: "turing", ComputeCapability: "7.5",
		MemoryMiB: 4096, CUDACores: 384,
	},
	{
		Name: "NVIDIA L40S", Architecture: "ada", ComputeCapability: "8.9",
		MemoryMiB: 46068, CUDACores: 18176,
	},
	{
		Name: "NVIDIA TITAN X (Pascal)", Architecture: "pascal", ComputeCapability: "6.1",
		MemoryMiB: 12288, CUDACores: 3584,
	},
	{
		Name: "Tesla K10.G2.8GB", Architecture: "kepler", ComputeCapability: "3.0",
		MemoryMiB: 4096, CUDACores: 1536,
	},
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }

// Random generates a working node with 1 to 16 GPUs.
func Random(r *rand.Rand) *Node {
	n := &Node{Name: "random", Host: "node1", Driver: "570.148.08", MemoryMiB: 16000, CPU: randomCPU(r)}
	mix := []GPU{pick(r, models...), pick(r, models...), pick(r, models...)}
	mix = mix[:1+r.IntN(len(mix))]
	count := 1 + r.IntN(pick(r, 4, 8, 16))
	usesMIG := oneIn(r, 2)
	for position, minor := range r.Perm(count) {
		gpu := pick(r, mix...)
		gpu.PCI = pciAddress(position)
		gpu.Minor = minor
		gpu.NVLinks = map[string]int{}
		gpu.CPUs = randomAffinity(r, n.CPU)
		gpu.DisplayActive = oneIn(r, 20)
		if gpu.MIGCapable && usesMIG && !oneIn(r, 3) {
			gpu.MIG = randomSlices(r, gpu.MemoryMiB)
		}
		n.GPUs = append(n.GPUs, gpu)
	}
	addRandomLinks(r, n.GPUs)
	return n
}

// pciAddress returns ascending addresses, eight to a domain. The steps make
// hexadecimal letters appear in them.
func pciAddress(position int) string {
	domain := position / 8 * 0x11
	bus := 1 + position%8*0x1d
	return fmt.Sprintf("%04x:%02x:00.0", domain, bus)
}

// randomAffinity returns the CPUs of a NUMA node, a socket or the whole node.
func randomAffinity(r *rand.Rand, c CPU) string {
	coresPerNUMANode := c.CoresPerSocket / c.NUMAPerSocket
	size := pick(r, coresPerNUMANode, coresPerNUMANode, c.CoresPerSocket, c.cores())
	return formatList(c.group(r.IntN(c.cores()), size))
}

func addRandomLinks(r *rand.Rand, gpus []GPU) {
	const maxPeers = 3
	canLink := func(gpu *GPU) bool { return gpu.MIG == nil && len(gpu.NVLinks) < maxPeers }
	for range pick(r, 0, 1, len(gpus)) {
		a := &gpus[r.IntN(len(gpus))]
		b := &gpus[r.IntN(len(gpus))]
		if a != b && canLink(a) && canLink(b) {
			links := 1 + r.IntN(4)
			a.NVLinks[b.PCI] = links
			b.NVLinks[a.PCI] = links
		}
	}
}

func randomCPU(r *rand.Rand) CPU {
	c := CPU{
		Sockets:        pick(r, 1, 2, 2, 4),
		ThreadsPerCore: 1 + r.IntN(2),
		NUMAPerSocket:  pick(r, 1, 1, 2, 4),
		Numbering:      pick(r, "block", "interleaved", "adjacent"),
	}
	c.L3PerSocket = c.NUMAPerSocket * (1 + r.IntN(2))
	c.CoresPerSocket = c.L3PerSocket * (2 + r.IntN(2))
	c.CPULessNUMANodes = pick(r, 0, 0, 2)
	if c.ThreadsPerCore == 2 && oneIn(r, 5) {
		var secondThreads []int
		for core := range c.cores() {
			secondThreads = append(secondThreads, c.number(core, 1))
		}
		slices.Sort(secondThreads)
		c.Offline = formatList(secondThreads)
	}
	if oneIn(r, 4) {
		c.PackageIDs = []int{36, 8, 0, 17}
	}
	return c
}

// migLayouts lists ways to divide a GPU, as the sizes of the GPU instances.
var migLayouts = [][]int{{7}, {4, 3}, {3, 2, 2}, {3, 1, 1}, {2, 1}, {1, 1, 1, 1, 1, 1, 1}}

// memoryEighths gives the eighths of a GPU's memory that an instance of each size gets.
var memoryEighths = map[int]int{1: 1, 2: 2, 3: 4, 4: 4, 7: 8}

func randomSlices(r *rand.Rand, memoryMiB int) (all []Slice) {
	const maxSlices = 7
	gibPerEighth := (memoryMiB + 8*1024 - 1) / (8 * 1024) // rounded up
	ids := r.Perm(maxGPUInstances - 1)
	for i, size := range pick(r, migLayouts...) {
		gib := gibPerEighth * memoryEighths[size]
		s := Slice{Profile: fmt.Sprintf("%dg.%dgb", size, gib), GI: 1 + ids[i], MemoryMiB: gib*1024 - 256}
		switch {
		case size == 3 && oneIn(r, 3):
			// Divide the GPU instance into two compute instances.
			sibling := s
			sibling.Profile = "2c." + s.Profile
			sibling.CI = 1
			all = append(all, sibling)
			s.Profile = "1c." + s.Profile
		case size == 1 && oneIn(r, 6):
			s.Profile += "+me"
		}
		all = append(all, s)
	}
	if len(all) < maxSlices && oneIn(r, 4) {
		// Leave a gap in the MIG indexes.
		all[len(all)-1].Index = new(maxSlices - 1)
	}
	return all
}
