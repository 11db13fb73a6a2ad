package sim

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
)

// tree writes files below a root, and keeps the first error.
type tree struct {
	root string
	made map[string]bool
	err  error
}

func (t *tree) dir(name string) string {
	path := filepath.Join(t.root, name)
	if t.err == nil && !t.made[path] {
		t.made[path] = true
		t.err = os.MkdirAll(path, 0o755)
	}
	return path
}

func (t *tree) file(name, content string) {
	dir := t.dir(filepath.Dir(name))
	if t.err == nil {
		t.err = os.WriteFile(filepath.Join(dir, filepath.Base(name)), []byte(content+"\n"), 0o644)
	}
}

func (t *tree) link(name, target string) {
	dir := t.dir(filepath.Dir(name))
	if t.err == nil {
		t.err = os.Symlink(target, filepath.Join(dir, filepath.Base(name)))
	}
}

// writeTree writes the node's proc, sys and dev below root, and its description
// for the library into root/lib. Device files are plain files.
func (n *Node) writeTree(root string) error {
	t := &tree{root: root, made: map[string]bool{}}
	t.file("proc/sys/kernel/hostname", n.Host+".cluster.example")
	totalMiB := n.MemoryMiB + n.NUMAGPUMemoryMiB
	t.file("proc/meminfo", fmt.Sprintf("MemTotal:       %d kB\nMemFree:        1024 kB", totalMiB*1024))
	t.dir("lib")
	t.dir("dev")
	for _, file := range n.DeviceFiles() {
		t.file(file, "")
	}
	n.CPU.writeCPUs(t)
	n.writeNUMANodes(t)
	n.writeBus(t)
	n.writeDriver(t)
	writeMIGMinors(t)
	return cmp.Or(t.err, n.WriteDescription(root))
}

const (
	cpuDir  = "sys/devices/system/cpu/"
	numaDir = "sys/devices/system/node/"
)

// writeSet writes a set of CPUs in both of the kernel's forms.
func (c CPU) writeSet(t *tree, listFile, maskFile string, cpus []int) {
	t.file(listFile, formatList(cpus))
	t.file(maskFile, c.formatMask(cpus))
}

func (c CPU) writeCPUs(t *tree) {
	t.file(cpuDir+"online", formatList(c.group(0, c.cores())))
	t.file(cpuDir+"offline", c.Offline)
	for _, name := range []string{"possible", "present"} {
		t.file(cpuDir+name, fmt.Sprintf("0-%d", c.cores()*c.ThreadsPerCore-1))
	}
	for _, cpu := range parseList(c.Offline) {
		t.file(fmt.Sprintf("%scpu%d/online", cpuDir, cpu), "0")
	}
	for core := range c.cores() {
		c.writeCore(t, core)
	}
	if c.Efficiency != "" {
		t.file("sys/devices/cpu_atom/cpus", c.Efficiency)
	}
}

func (c CPU) writeCore(t *tree, core int) {
	packageID := core / c.CoresPerSocket
	if c.PackageIDs != nil {
		packageID = c.PackageIDs[packageID]
	}
	// Real core IDs have gaps.
	coreID := 2 * (core % c.CoresPerSocket)
	threads := c.group(core, 1)
	socket := c.group(core, c.CoresPerSocket)
	l3 := c.group(core, c.CoresPerSocket/c.l3PerSocket())
	for _, cpu := range threads {
		at := fmt.Sprintf("%scpu%d/", cpuDir, cpu)
		t.file(at+"topology/physical_package_id", fmt.Sprint(packageID))
		t.file(at+"topology/core_id", fmt.Sprint(coreID))
		c.writeSet(t, at+"topology/thread_siblings_list", at+"topology/thread_siblings", threads)
		c.writeSet(t, at+"topology/core_siblings_list", at+"topology/core_siblings", socket)
		t.file(at+"cache/index3/level", "3")
		t.file(at+"cache/index3/type", "Unified")
		c.writeSet(t, at+"cache/index3/shared_cpu_list", at+"cache/index3/shared_cpu_map", l3)
	}
}

// cxlMemoryMiB is the size of a NUMA node without CPUs that does not belong to a GPU.
const cxlMemoryMiB = 1024

func (n *Node) writeNUMANodes(t *tree) {
	c := n.CPU
	nodesWithCPUs := c.Sockets * c.numaPerSocket()
	nodes := nodesWithCPUs + c.CPULessNUMANodes
	coresPerNode := c.CoresPerSocket / c.numaPerSocket()
	t.file(numaDir+"online", fmt.Sprintf("0-%d", nodes-1))
	for node := range nodes {
		var cpus []int
		var memoryMiB int
		switch {
		case node < nodesWithCPUs:
			cpus = c.group(node*coresPerNode, coresPerNode)
			memoryMiB = n.MemoryMiB / nodesWithCPUs
		case n.NUMAGPUMemoryMiB == 0:
			memoryMiB = cxlMemoryMiB
		case node-nodesWithCPUs < len(n.GPUs):
			memoryMiB = n.NUMAGPUMemoryMiB / len(n.GPUs)
		}
		at := fmt.Sprintf("%snode%d/", numaDir, node)
		c.writeSet(t, at+"cpulist", at+"cpumap", cpus)
		t.file(at+"meminfo", fmt.Sprintf("Node %d MemTotal: %d kB", node, memoryMiB*1024))
	}
}

func (n *Node) writeBus(t *tree) {
	device := func(pci, vendor, class, id, driver string) string {
		at := "sys/bus/pci/devices/" + pci + "/"
		t.file(at+"vendor", vendor)
		t.file(at+"class", class)
		t.file(at+"device", id)
		if driver != "" {
			t.link(at+"driver", "../../drivers/"+driver)
			t.link("sys/bus/pci/drivers/"+driver+"/"+pci, "../../devices/"+pci)
		}
		return at
	}
	// A board's own display chip, and an NVIDIA device that is not a GPU.
	device("0000:00:02.0", "0x1a03", "0x030000", "0x2000", "ast")
	device("0000:fe:00.0", "0x10de", "0x068000", "0x1af1", "nvidia-nvswitch")
	for _, gpu := range n.GPUs {
		driver := "nvidia"
		switch gpu.State {
		case Unbound:
			driver = ""
		case VFIO:
			driver = "vfio-pci"
		}
		// GPUs of the same model must have the same 16-bit device ID.
		deviceID := uint16(crc32.ChecksumIEEE([]byte(gpu.Name)))
		at := device(gpu.PCI, "0x10de", "0x030200", fmt.Sprintf("0x%04x", deviceID), driver)
		t.file(at+"local_cpulist", gpu.CPUs)
	}
}

func (n *Node) writeDriver(t *tree) {
	const dir = "proc/driver/nvidia/"
	t.dir(dir + "gpus")
	for _, gpu := range n.GPUs {
		if !gpu.boundToDriver() {
			continue
		}
		t.file(dir+"gpus/"+gpu.PCI+"/information", fmt.Sprintf(
			"Model: \t\t %s\nIRQ:   \t\t 42\nGPU UUID: \t %s\nBus Location: \t %s\n"+
				"Device Minor: \t %d\nGPU Excluded:\t No",
			gpu.Name, n.uuid(&gpu, nil), gpu.PCI, gpu.Minor))
		for _, s := range gpu.MIG {
			at := fmt.Sprintf("%scapabilities/gpu%d/mig/gi%d/", dir, gpu.Minor, s.GI)
			gi, ci := capMinors(gpu.Minor, s.GI, s.CI)
			t.file(at+"access", fmt.Sprint("DeviceFileMinor: ", gi))
			t.file(fmt.Sprintf("%sci%d/access", at, s.CI), fmt.Sprint("DeviceFileMinor: ", ci))
		}
	}
}

// writeMIGMinors lists every possible cap, as the driver does.
func writeMIGMinors(t *tree) {
	const maxGPUs = 32
	var minors strings.Builder
	minors.WriteString("config 1\nmonitor 2")
	for minor := range maxGPUs {
		for gi := range maxGPUInstances {
			giCap, firstCI := capMinors(minor, gi, 0)
			fmt.Fprintf(&minors, "\ngpu%d/gi%d/access %d", minor, gi, giCap)
			for ci := range maxComputeInstances {
				fmt.Fprintf(&minors, "\ngpu%d/gi%d/ci%d/access %d", minor, gi, ci, firstCI+ci)
			}
		}
	}
	t.file("proc/driver/nvidia-caps/mig-minors", minors.String())
}
