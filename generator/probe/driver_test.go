package probe

import (
	"regexp"
	"testing"

	"gresgen/generator/inventory"
)

// information is the file of a real H200 under driver 580.
const information = "Model: \t\t NVIDIA H200\nIRQ:   \t\t 41\nGPU UUID: \t GPU-f641a9ff-275d-b004-7644-7356168de1fc\n" +
	"Video BIOS: \t 96.00.a5.00.1a\nBus Type: \t PCIe\nBus Location: \t 0000:00:06.0\n" +
	"Device Minor: \t 0\nGPU Firmware: \t 580.178.04\nGPU Excluded:\t No\n"

func TestInformationNamesAGPU(t *testing.T) {
	want := driverGPU{pci: "0000:00:06.0", model: "NVIDIA H200", file: "/dev/nvidia0"}
	if got := parseInformation("0000:00:06.0", information); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestAGPUThatTheDriverExcludesIsOnlyAWarning(t *testing.T) {
	var inv inventory.Inventory
	reportMissingGPUs(
		&inv,
		nil,
		[]driverGPU{parseInformation("0000:00:06.0", "GPU Excluded:\t Yes\n")},
		root(t.TempDir()),
	)
	if len(inv.Faults) != 0 || len(inv.Warnings) != 1 {
		t.Errorf("got faults %v and warnings %v", inv.Faults, inv.Warnings)
	}
}

func FuzzDriverFiles(f *testing.F) {
	for _, seed := range []string{information, "config 1\ngpu0/gi0/access 3\ngpu0/gi0/ci0/access 4\n", "0-15,32-47\n"} {
		f.Add(seed)
	}
	deviceFile := regexp.MustCompile(`^(/dev/nvidia(-caps/nvidia-cap)?\d+)?$`)
	f.Fuzz(func(t *testing.T, content string) {
		files := parseMIGMinors(content)
		files[""] = parseInformation("", content).file
		for _, file := range files {
			if !deviceFile.MatchString(file) {
				t.Errorf("got the file %q", file)
			}
		}
		if set, err := inventory.ParseCPUSet(content); err == nil {
			again, err := inventory.ParseCPUSet(set.String())
			if err != nil || again.Len() != set.Len() || again.Intersect(set).Len() != set.Len() {
				t.Errorf("%s is read back as %s, %v", set, again, err)
			}
		}
	})
}
