package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/generator/inventory"
	"gresgen/internal/testkit/expect"
)

// saveNodesWithOwnMinors writes inventories of dgx-a100 nodes, of which no two have the same minors.
func saveNodesWithOwnMinors(t testing.TB, nodes int) (dir string) {
	t.Helper()
	dir = t.TempDir()
	inv, err := examples.Load("dgx-a100")
	expect.NoError(t, err)
	for number := range nodes {
		inv.Host = fmt.Sprintf("gpu%05d", number)
		// The number's digits in a mixed base pick each minor among those that are left.
		digits := number
		free := []int{0, 1, 2, 3, 4, 5, 6, 7}
		for i := range inv.GPUs {
			pick := digits % len(free)
			digits /= len(free)
			inv.GPUs[i].Minor = free[pick]
			inv.GPUs[i].File = inventory.DeviceFile(free[pick])
			free = slices.Delete(free, pick, pick+1)
		}
		data, err := inv.JSON()
		expect.NoError(t, err)
		write(t, filepath.Join(dir, inv.Host+".json"), string(data))
	}
	return dir
}

func TestTenThousandNodesWithTheirOwnMinorsShareOneSetOfStableLines(t *testing.T) {
	t.Parallel()
	gresConf := run(t, "--inventory", saveNodesWithOwnMinors(t, 10000), "--device-names", "stable").ok(t)
	expect.Same(t, len(keysOf(gresConf, "")), 8)
	expect.Same(t, strings.Count(gresConf, "NodeName=gpu[00000-09999] Name=gpu "), 8)

	byMinor := run(t, "--inventory", saveNodesWithOwnMinors(t, 10)).ok(t)
	expect.Same(t, len(keysOf(byMinor, "")), 10*8)
}

func BenchmarkMergeWithStableNames(b *testing.B) {
	dir := saveNodesWithOwnMinors(b, 10000)
	meter := newMeter(b)
	for b.Loop() {
		meter.run(b, "--inventory", dir, "--device-names", "stable")
	}
	meter.report(b)
}
