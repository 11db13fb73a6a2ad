package check_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/internal/check"
	"gresgen/internal/slurm"
)

func TestRealMemoryMayIncludeTheGPUMemoryThatLinuxCounts(t *testing.T) {
	inv, err := examples.Load("gh200-quad")
	if err != nil {
		t.Fatal(err)
	}
	total := inv.MemoryMiB + inv.DeviceMemoryMiB
	for realMemory, isTooMuch := range map[int]bool{inv.MemoryMiB + 1: false, total: false, total + 1: true} {
		files := slurm.Files{"slurm.conf": "NodeName=n1 RealMemory=" + strconv.Itoa(realMemory) + "\n"}
		site, err := slurm.Load(files, "slurm.conf", "", slurm.Newest)
		if err != nil {
			t.Fatal(err)
		}
		findings := check.Run(site, []slurm.Target{{Name: "n1", Inv: inv}}, check.Options{})
		isAboutMemory := func(f check.Finding) bool { return strings.Contains(f.Message, "RealMemory=") }
		if slices.ContainsFunc(findings, isAboutMemory) != isTooMuch {
			t.Errorf("RealMemory=%d of %d: got %v", realMemory, total, findings)
		}
	}
}
