package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
)

var models = []GPU{
	{Name: "NVIDIA A100-SXM4-40GB", Architecture: "ampere", ComputeCapability: "8.0", MemoryMiB: 40960, CUDACores: 6912, MIGCapable: true},
	{Name: "NVIDIA A100-PCIE-40GB", Architecture: "ampere", ComputeCapability: "8.0", MemoryMiB: 40960, CUDACores: 6912, MIGCapable: true},
	{Name: "NVIDIA H100 80GB HBM3", Architecture: "hopper", ComputeCapability: "9.0", MemoryMiB: 81559, CUDACores: 16896, MIGCapable: true},
	{Name: "Tesla V100-SXM2-32GB", Architecture: "volta", ComputeCapability: "7.0", MemoryMiB: 32768, CUDACores: 5120},
	{Name: "Tesla T4", Architecture: "turing", ComputeCapability: "7.5", MemoryMiB: 15360, CUDACores: 2560},
	{Name: "NVIDIA T400 4GB", Architecture: "turing", ComputeCapability: "7.5", MemoryMiB: 4096, CUDACores: 384},
	{Name: "NVIDIA L40S", Architecture: "ada", ComputeCapability: "8.9", MemoryMiB: 46068, CUDACores: 18176},
	{Name: "NVIDIA TITAN X (Pascal)", Architecture: "pascal", ComputeCapability: "6.1", MemoryMiB: 12288, CUDACores: 3584},
	{Name: "Tesla K10.G2.8GB", Architecture: "kepler", ComputeCapability: "3.0", MemoryMiB: 4096, CUDACores: 1536},
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }

// Random makes up a working node with 1 to 16 GPUs.
func Random(r *rand.Rand) *Node {
	n := &Node{Name: "random", Host: "node1", Driver: "570.148.08", MemoryMiB: 16000, CPU: randomCPU(r)}
	mix := []GPU{pick(r, models...), pick(r, models...), pick(r, models...)}[:1+r.IntN(3)]
	count, sliced := 1+r.IntN(pick(r, 4, 8, 16)), oneIn(r, 2)
	for i, minor := range r.Perm(count) {
		gpu := pick(r, mix...)
		gpu.PCI, gpu.Minor, gpu.NVLinks = fmt.Sprintf("%04x:%02x:00.0", i/8*0x11, 1+i%8*0x1d), minor, map[string]int{}
		c := n.CPU
		size := pick(r, c.CoresPerSocket/c.NUMAPerSocket, c.CoresPerSocket/c.NUMAPerSocket, c.CoresPerSocket, c.CoresPerSocket*c.Sockets)
		gpu.CPUs = formatList(c.group(r.IntN(c.Sockets*c.CoresPerSocket), size))
		if gpu.DisplayActive = oneIn(r, 20); gpu.MIGCapable && sliced && !oneIn(r, 3) {
			gpu.MIG = randomSlices(r, gpu.MemoryMiB)
		}
		n.GPUs = append(n.GPUs, gpu)
	}
	for range pick(r, 0, 1, count) {
		a, b := &n.GPUs[r.IntN(count)], &n.GPUs[r.IntN(count)]
		if a != b && a.MIG == nil && b.MIG == nil && len(a.NVLinks) < 3 && len(b.NVLinks) < 3 {
			a.NVLinks[b.PCI] = 1 + r.IntN(4)
			b.NVLinks[a.PCI] = a.NVLinks[b.PCI]
		}
	}
	return n
}

func randomCPU(r *rand.Rand) CPU {
	c := CPU{Sockets: pick(r, 1, 2, 2, 4), ThreadsPerCore: 1 + r.IntN(2), NUMAPerSocket: pick(r, 1, 1, 2, 4), Numbering: pick(r, "block", "interleaved", "adjacent")}
	c.L3PerSocket = c.NUMAPerSocket * (1 + r.IntN(2))
	c.CoresPerSocket = c.L3PerSocket * (2 + r.IntN(2))
	if c.CPULessNUMANodes = pick(r, 0, 0, 2); c.ThreadsPerCore == 2 && oneIn(r, 5) {
		var second []int
		for core := range c.Sockets * c.CoresPerSocket {
			second = append(second, c.number(core, 1))
		}
		slices.Sort(second)
		c.Offline = formatList(second)
	}
	if oneIn(r, 4) {
		c.PackageIDs = []int{36, 8, 0, 17}
	}
	return c
}

func randomSlices(r *rand.Rand, memoryMiB int) (all []Slice) {
	eighth, ids := (memoryMiB+8191)/8192, r.Perm(14)
	for i, size := range pick(r, []int{7}, []int{4, 3}, []int{3, 2, 2}, []int{3, 1, 1}, []int{2, 1}, []int{1, 1, 1, 1, 1, 1, 1}) {
		gib := eighth * map[int]int{1: 1, 2: 2, 3: 4, 4: 4, 7: 8}[size]
		s := Slice{Profile: fmt.Sprintf("%dg.%dgb", size, gib), GI: 1 + ids[i], MemoryMiB: gib*1024 - 256}
		switch {
		case size == 3 && oneIn(r, 3):
			sibling := s
			s.Profile, sibling.Profile, sibling.CI = "1c."+s.Profile, "2c."+s.Profile, 1
			all = append(all, sibling)
		case size == 1 && oneIn(r, 6):
			s.Profile += "+me"
		}
		all = append(all, s)
	}
	if len(all) < 7 && oneIn(r, 4) {
		all[len(all)-1].Index = new(6)
	}
	return all
}

// Policy is a valid policy for one node, as gresgen's flags.
type Policy struct {
	Flags []string
	// Excluded has the UUIDs of the devices that the flags exclude.
	Excluded []string
	// Fence is the GRES that hides them, or "off".
	Fence string
}

// RandomPolicy makes up a policy under which the node has something to schedule.
func RandomPolicy(r *rand.Rand, n *Node) Policy {
	p := Policy{Fence: pick(r, "excluded", "excluded", "nic", "hidden", "off")}
	add := func(flags ...string) { p.Flags = append(p.Flags, flags...) }
	add("--fence", p.Fence)

	var kept []Device
	for i, d := range n.Devices() {
		switch {
		case i == 0 || !oneIn(r, 8):
			kept = append(kept, d)
		case d.Profile == "":
			add("--exclude", pick(r, d.UUID, d.GPU.PCI, d.Files[0]))
			p.Excluded = append(p.Excluded, d.UUID)
		default:
			add("--exclude", d.UUID)
			p.Excluded = append(p.Excluded, d.UUID)
		}
	}

	style := pick(r, "autodetect", "autodetect", "short", "none")
	add("--type-style", style, "--socket-model", pick(r, "package", "package", "numa", "l3"))
	if oneIn(r, 6) {
		add("--type", `all=dev{{.Minor}}{{with .Profile}}_{{.}}{{end}}`)
	} else if style != "none" && oneIn(r, 3) {
		add("--type", pick(r, kept...).UUID+"=special", "--type-order", "special")
	}
	for _, flag := range []string{"--no-cores", "--no-links", "--node-name=" + n.Host, "--attr=vram=memory", "--attr=tier=3", "--expect=" + strconv.Itoa(len(n.GPUs))} {
		if oneIn(r, 6) {
			add(flag)
		}
	}

	share, amount := pick(r, "", "--mps", "--shards"), strconv.Itoa(pick(r, 1, 4, 100))
	whole := slices.DeleteFunc(slices.Clone(kept), func(d Device) bool { return d.Profile != "" })
	switch {
	case share == "":
	case len(whole) == 0 || oneIn(r, 2):
		add(share, amount)
	default:
		for range 1 + r.IntN(3) {
			add(share, pick(r, whole...).GPU.PCI+"="+pick(r, amount, "2G"))
		}
	}
	if share == "--mps" && !oneIn(r, 3) {
		add("--mps-sharing", pick(r, "one", "all"))
	}
	return p
}
