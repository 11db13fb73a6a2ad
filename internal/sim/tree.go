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
		t.made[path], t.err = true, os.MkdirAll(path, 0o755)
	}
	return path
}

func (t *tree) file(name, content string) {
	if dir := t.dir(filepath.Dir(name)); t.err == nil {
		t.err = os.WriteFile(filepath.Join(dir, filepath.Base(name)), []byte(content+"\n"), 0o644)
	}
}

func (t *tree) link(name, target string) {
	if dir := t.dir(filepath.Dir(name)); t.err == nil {
		t.err = os.Symlink(target, filepath.Join(dir, filepath.Base(name)))
	}
}

// writeTree writes the node's proc, sys and dev below root, and its description
// for the library into root/lib. Device files are plain files.
func (n *Node) writeTree(root string) error {
	t := &tree{root: root, made: map[string]bool{}}
	t.file("proc/sys/kernel/hostname", n.Host+".cluster.example")
	t.file("proc/meminfo", fmt.Sprintf("MemTotal:       %d kB\nMemFree:        1024 kB", n.MemoryMiB*1024))
	t.dir("lib")
	t.dir("dev")
	for _, file := range n.DeviceFiles() {
		t.file(file, "")
	}
	n.writeCPUs(t)
	n.writeBus(t)
	n.writeDriver(t)
	return cmp.Or(t.err, n.WriteDescription(root))
}

func (n *Node) writeCPUs(t *tree) {
	c := n.CPU
	const dir = "sys/devices/system/"
	set := func(list, mask string, cpus []int) {
		t.file(list, formatList(cpus))
		t.file(mask, c.formatMask(cpus))
	}
	cores := c.Sockets * c.CoresPerSocket
	t.file(dir+"cpu/online", formatList(c.group(0, cores)))
	t.file(dir+"cpu/offline", c.Offline)
	for _, name := range []string{"possible", "present"} {
		t.file(dir+"cpu/"+name, fmt.Sprintf("0-%d", cores*c.ThreadsPerCore-1))
	}
	for _, cpu := range parseList(c.Offline) {
		t.file(fmt.Sprintf("%scpu/cpu%d/online", dir, cpu), "0")
	}
	for core := range cores {
		socket := core / c.CoresPerSocket
		if c.PackageIDs != nil {
			socket = c.PackageIDs[socket]
		}
		threads, siblings, l3 := c.group(core, 1), c.group(core, c.CoresPerSocket), c.group(core, c.CoresPerSocket/c.l3PerSocket())
		for _, cpu := range threads {
			at := fmt.Sprintf("%scpu/cpu%d/", dir, cpu)
			t.file(at+"topology/physical_package_id", fmt.Sprint(socket))
			// Real core ids have gaps.
			t.file(at+"topology/core_id", fmt.Sprint(core%c.CoresPerSocket*2))
			set(at+"topology/thread_siblings_list", at+"topology/thread_siblings", threads)
			set(at+"topology/core_siblings_list", at+"topology/core_siblings", siblings)
			t.file(at+"cache/index3/level", "3")
			t.file(at+"cache/index3/type", "Unified")
			set(at+"cache/index3/shared_cpu_list", at+"cache/index3/shared_cpu_map", l3)
		}
	}
	withCPUs, size := c.Sockets*c.numaPerSocket(), c.CoresPerSocket/c.numaPerSocket()
	t.file(dir+"node/online", fmt.Sprintf("0-%d", withCPUs+c.CPULessNUMANodes-1))
	for node := range withCPUs + c.CPULessNUMANodes {
		var cpus []int
		if node < withCPUs {
			cpus = c.group(node*size, size)
		}
		at := fmt.Sprintf("%snode/node%d/", dir, node)
		set(at+"cpulist", at+"cpumap", cpus)
		t.file(at+"meminfo", fmt.Sprintf("Node %d MemTotal: 1048576 kB", node))
	}
	if c.Efficiency != "" {
		t.file("sys/devices/cpu_atom/cpus", c.Efficiency)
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
	// A board's own display chip, and an NVIDIA device that is no GPU.
	device("0000:00:02.0", "0x1a03", "0x030000", "0x2000", "ast")
	device("0000:fe:00.0", "0x10de", "0x068000", "0x1af1", "nvidia-nvswitch")
	for _, gpu := range n.GPUs {
		driver := "nvidia"
		if !gpu.held() {
			driver = map[State]string{VFIO: "vfio-pci"}[gpu.State]
		}
		at := device(gpu.PCI, "0x10de", "0x030200", fmt.Sprintf("0x%04x", crc32.ChecksumIEEE([]byte(gpu.Name))&0xffff), driver)
		t.file(at+"local_cpulist", gpu.CPUs)
	}
}

func (n *Node) writeDriver(t *tree) {
	const dir = "proc/driver/nvidia/"
	t.dir(dir + "gpus")
	for _, gpu := range n.GPUs {
		if !gpu.held() {
			continue
		}
		t.file(dir+"gpus/"+gpu.PCI+"/information", fmt.Sprintf(
			"Model: \t\t %s\nIRQ:   \t\t 42\nGPU UUID: \t %s\nBus Location: \t %s\nDevice Minor: \t %d\nGPU Excluded:\t No",
			gpu.Name, n.uuid(&gpu, nil), gpu.PCI, gpu.Minor))
		for _, s := range gpu.MIG {
			at := fmt.Sprintf("%scapabilities/gpu%d/mig/gi%d/", dir, gpu.Minor, s.GI)
			gi, ci := capMinors(gpu.Minor, s.GI, s.CI)
			t.file(at+"access", fmt.Sprint("DeviceFileMinor: ", gi))
			t.file(fmt.Sprintf("%sci%d/access", at, s.CI), fmt.Sprint("DeviceFileMinor: ", ci))
		}
	}
	var minors strings.Builder
	minors.WriteString("config 1\nmonitor 2")
	for minor := range 32 {
		for gi := range 15 {
			giCap, firstCI := capMinors(minor, gi, 0)
			fmt.Fprintf(&minors, "\ngpu%d/gi%d/access %d", minor, gi, giCap)
			for ci := range 8 {
				fmt.Fprintf(&minors, "\ngpu%d/gi%d/ci%d/access %d", minor, gi, ci, firstCI+ci)
			}
		}
	}
	t.file("proc/driver/nvidia-caps/mig-minors", minors.String())
}
