package probe

import (
	"os"
	"path/filepath"
	"strings"

	"gresgen/generator/inventory"
)

const busDir = "sys/bus/pci/devices/"

// busGPU is an NVIDIA GPU as the PCI bus shows it.
type busGPU struct {
	pci inventory.PCIAddress
	// deviceID is the same for GPUs of one model.
	deviceID, driver string
}

// busGPUs reads /sys/bus/pci/devices.
func (r root) busGPUs() ([]busGPU, error) {
	names, err := r.list(busDir)
	var gpus []busGPU
	for _, name := range names {
		dir := busDir + name
		pci, badName := inventory.ParsePCIAddress(name)
		// A virtual function is a part of another GPU, meant for a guest.
		if vendor, _ := r.read(dir + "/vendor"); badName != nil || vendor != "0x10de" || r.exists(dir+"/physfn") {
			continue
		}
		// Class 03 is displays and 3D; NVIDIA also makes switches and audio functions.
		if class, _ := r.read(dir + "/class"); !strings.HasPrefix(class, "0x03") {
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

// localCPUs reads a device's local_cpulist. It is empty if that cannot be read.
func (r root) localCPUs(pci inventory.PCIAddress) inventory.CPUSet {
	cpus, _ := r.cpuList(busDir + string(pci) + "/local_cpulist")
	return cpus
}
