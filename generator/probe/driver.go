package probe

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

// driverGPU is a GPU as the kernel driver lists it, even inside a job.
type driverGPU struct {
	pci         inventory.PCIAddress
	model, file string
	// excluded is set by the module option NVreg_ExcludedGpus.
	excluded bool
}

// driverGPUs reads /proc/driver/nvidia/gpus/*/information.
func (r root) driverGPUs() ([]driverGPU, error) {
	const dir = "proc/driver/nvidia/gpus/"
	names, err := r.list(dir)
	var gpus []driverGPU
	for _, name := range names {
		if pci, err := inventory.ParsePCIAddress(name); err == nil {
			// The directory proves that the GPU exists. The file only helps to name it.
			content, _ := r.read(dir + name + "/information")
			gpus = append(gpus, parseInformation(pci, content))
		}
	}
	return gpus, err
}

func parseInformation(pci inventory.PCIAddress, content string) driverGPU {
	gpu := driverGPU{pci: pci}
	for line := range strings.Lines(content) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch key {
		case "Model":
			gpu.model = text.Line(value)
		case "Device Minor":
			if minor, err := strconv.ParseUint(value, 10, 16); err == nil {
				gpu.file = inventory.DeviceFile(int(minor))
			}
		case "GPU Excluded", "Blacklisted":
			gpu.excluded = value == "Yes"
		}
	}
	return gpu
}

const migMinorsFile = "proc/driver/nvidia-caps/mig-minors"

// minorBits is the size of a Linux device's minor number.
const minorBits = 20

// parseMIGMinors maps each name in mig-minors, such as gpu0/gi1/access, to its
// cap file.
func parseMIGMinors(content string) map[string]string {
	caps := map[string]string{}
	for line := range strings.Lines(content) {
		name, number, _ := strings.Cut(line, " ")
		if minor, err := strconv.ParseUint(strings.TrimSpace(number), 10, minorBits); err == nil {
			caps[name] = inventory.CapFile(int(minor))
		}
	}
	return caps
}

// instancePaths returns the paths of a slice's GPU instance and compute instance,
// relative to its GPU.
func instancePaths(s inventory.Slice) (gi, ci string) {
	gi = fmt.Sprintf("gi%d/access", s.GPUInstance)
	ci = fmt.Sprintf("gi%d/ci%d/access", s.GPUInstance, s.ComputeInstance)
	return gi, ci
}

func capabilitiesDir(minor int) string {
	return fmt.Sprintf("/proc/driver/nvidia/capabilities/gpu%d/mig/", minor)
}

// computeInstances counts the slices that the driver lists for a GPU.
func (r root) computeInstances(minor int) (n int) {
	instances, _ := r.list(capabilitiesDir(minor))
	for _, instance := range instances {
		names, _ := r.list(filepath.Join(capabilitiesDir(minor), instance))
		for _, name := range names {
			if strings.HasPrefix(name, "ci") {
				n++
			}
		}
	}
	return n
}
