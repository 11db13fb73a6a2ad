// Package sitetest gives tests whole sites: the example cluster, and the inventories
// of simulated nodes without the cost of probing each.
package sitetest

import (
	"encoding/json"
	"slices"
	"testing"

	"gresgen/generator/inventory"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// Inventory returns what the probe finds on a simulated node whose GPUs work or are lost.
func Inventory(t testing.TB, node *sim.Node) *inventory.Inventory {
	t.Helper()
	inv := &inventory.Inventory{
		Version:   inventory.Version,
		Host:      node.Host,
		Driver:    node.Driver,
		MemoryMiB: node.MemoryMiB,
	}
	packages, numaNodes, l3Groups, cores := node.CPU.Groups()
	inv.CPU.Packages = cpuSets(t, packages...)
	inv.CPU.NUMANodes = cpuSets(t, numaNodes...)
	inv.CPU.L3Groups = cpuSets(t, l3Groups...)
	for _, threads := range cpuSets(t, cores...) {
		inv.CPU.AddCore(threads)
	}
	for i := range node.GPUs {
		gpu := &node.GPUs[i]
		if gpu.State == sim.Working {
			inv.GPUs = append(inv.GPUs, gpuOf(t, node, gpu))
			continue
		}
		inv.Faults = append(inv.Faults, inventory.Fault{
			Kind: inventory.FaultLost, PCI: inventory.PCIAddress(gpu.PCI), Model: gpu.Name, File: gpu.File(),
		})
	}
	inv.Sort()
	expect.NoError(t, inv.Validate())
	return inv
}

// JSON returns the inventories of some nodes, one after the other.
func JSON(t testing.TB, nodes ...*sim.Node) string {
	t.Helper()
	var all []byte
	for _, node := range nodes {
		data, err := json.MarshalIndent(Inventory(t, node), "", "  ")
		expect.NoError(t, err)
		all = append(append(all, data...), '\n')
	}
	return string(all)
}

func cpuSets(t testing.TB, lists ...string) (sets []inventory.CPUSet) {
	for _, list := range lists {
		set, err := inventory.ParseCPUSet(list)
		expect.NoError(t, err)
		sets = append(sets, set)
	}
	return sets
}

func gpuOf(t testing.TB, node *sim.Node, described *sim.GPU) inventory.GPU {
	gpu := inventory.GPU{
		Model:             described.Name,
		UUID:              node.UUID(described),
		PCI:               inventory.PCIAddress(described.PCI),
		Minor:             described.Minor,
		File:              described.File(),
		Architecture:      described.Architecture,
		ComputeCapability: described.ComputeCapability,
		MemoryMiB:         described.MemoryMiB,
		CUDACores:         described.CUDACores,
		DisplayActive:     new(described.DisplayActive),
		CPUs:              cpuSets(t, described.CPUs)[0],
		NVLinks:           map[inventory.PCIAddress]int{},
		MPS:               inventory.MPSVolta,
		MIG:               described.MIG != nil,
	}
	switch {
	case described.ComputeCapability == "3.0":
		gpu.MPS = inventory.MPSNone
	case described.Architecture == "kepler", described.Architecture == "pascal":
		gpu.MPS = inventory.MPSPreVolta
	}
	for _, peer := range node.GPUs {
		if links := described.NVLinks[peer.PCI]; links > 0 && peer.State == sim.Working {
			gpu.NVLinks[inventory.PCIAddress(peer.PCI)] = links
		}
	}
	devices := slices.DeleteFunc(node.Devices(), func(d sim.Device) bool { return d.GPU != described })
	for i, slice := range described.MIG {
		index := i
		if slice.Index != nil {
			index = *slice.Index
		}
		gpu.Slices = append(gpu.Slices, inventory.Slice{
			Index:              index,
			Profile:            slice.Profile,
			UUID:               devices[i].UUID,
			GPUInstance:        slice.GI,
			ComputeInstance:    slice.CI,
			MemoryMiB:          slice.MemoryMiB,
			GPUInstanceCap:     devices[i].Files[1],
			ComputeInstanceCap: devices[i].Files[2],
		})
	}
	return gpu
}
