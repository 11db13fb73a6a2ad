package probe

import (
	"os"
	"path/filepath"
	"strings"

	"gresgen/generator/inventory"
)

const (
	busDir       = "sys/bus/pci/devices/"
	nvidiaVendor = "0x10de"
	// displayClass covers display and 3D controllers. NVIDIA also makes switches and audio functions.
	displayClass = "0x03"
)

// busGPU is an NVIDIA GPU as the PCI bus shows it.
type busGPU struct {
	pci inventory.PCIAddress
	// deviceID is the same for GPUs of one model.
	deviceID string
	driver   string
}

// busGPUs reads /sys/bus/pci/devices.
func (r root) busGPUs() ([]busGPU, error) {
	names, err := r.list(busDir)
	var gpus []busGPU
	for _, name := range names {
		dir := busDir + name
		pci, parseErr := inventory.ParsePCIAddress(name)
		if parseErr != nil || !r.isNVIDIAGPU(dir) {
			continue
		}
		gpu := busGPU{pci: pci}
		gpu.deviceID, _ = r.read(dir + "/device")
		if target, err := os.Readlink(r.path(dir + "/driver")); err == nil {
			gpu.driver = filepath.Base(target)
		}
		gpus = append(gpus, gpu)
	}
	return gpus, err
}

// isNVIDIAGPU reports whether the PCI device in dir is a physical NVIDIA GPU.
func (r root) isNVIDIAGPU(dir string) bool {
	vendor, _ := r.read(dir + "/vendor")
	if vendor != nvidiaVendor {
		return false
	}
	// A virtual function is a part of another GPU, meant for a virtual machine.
	if r.exists(dir + "/physfn") {
		return false
	}
	class, _ := r.read(dir + "/class")
	return strings.HasPrefix(class, displayClass)
}

// localCPUs reads a device's local_cpulist. It is empty if that cannot be read.
func (r root) localCPUs(pci inventory.PCIAddress) inventory.CPUSet {
	cpus, _ := r.cpuList(busDir + string(pci) + "/local_cpulist")
	return cpus
}
