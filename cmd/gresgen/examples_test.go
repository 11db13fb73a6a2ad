package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/generator/inventory"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

func TestTheProbeReportsEachNodeAsDescribed(t *testing.T) {
	for _, name := range sim.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := sim.Load(name)
			node.Host = name
			m := install(t, node)
			probed := m.run(t, "probe").ok(t)
			golden(t, "examples/inventories/"+name+".json", probed)

			var inv inventory.Inventory
			expect.NoError(t, json.Unmarshal([]byte(probed), &inv))
			expect.Same(t, inv.Host, name)
			expect.Same(t, len(inv.Devices()), len(node.Devices()))
			for i, want := range node.Devices() {
				compareDevice(t, node, inv.Devices()[i], want)
			}

			file := write(t, m.path("inventory.json"), probed)
			for _, format := range []string{"gres.conf", "slurm.conf", "gres", "json"} {
				expect.Same(t, run(t, "--inventory", file, "--format", format).ok(t), m.run(t, "--format", format).ok(t))
			}
		})
	}
}

func compareDevice(t *testing.T, node *sim.Node, got inventory.Device, want sim.Device) {
	t.Helper()
	gpu, described := got.GPU, want.GPU
	expect.Same(t, got.Files(), want.Files)
	expect.Same(
		t,
		[]string{
			got.UUID(),
			got.Profile(),
			gpu.Model,
			string(gpu.PCI),
			gpu.Architecture,
			gpu.ComputeCapability,
			gpu.CPUs.String(),
		},
		[]string{
			want.UUID,
			want.Profile,
			described.Name,
			described.PCI,
			described.Architecture,
			described.ComputeCapability,
			described.CPUs,
		},
	)
	expect.Same(t, gpu.CUDACores, described.CUDACores)
	expect.Same(t, *gpu.DisplayActive, described.DisplayActive)
	expect.Same(t, gpu.MPS == inventory.MPSVolta, !slices.Contains([]string{"kepler", "pascal"}, described.Architecture))
	if want.Profile == "" {
		expect.Same(t, gpu.MemoryMiB, described.MemoryMiB)
	}
	direct := 0
	for _, peer := range node.GPUs {
		expect.Same(t, gpu.NVLinks[inventory.PCIAddress(peer.PCI)], described.NVLinks[peer.PCI])
		direct += min(described.NVLinks[peer.PCI], 1)
	}
	expect.Same(t, len(gpu.NVLinks), direct)
}

func TestEachExampleGivesItsRecordedOutput(t *testing.T) {
	for _, name := range examples.Names() {
		out := run(t, "--example", name).ok(t)
		golden(t, "examples/output/"+name+".conf", out)
		nodeLines := run(t, "--example", name, "--format", "slurm.conf").ok(t)
		plan := run(t, "--example", name, "--format", "json").ok(t)
		for _, text := range []string{out, nodeLines, plan} {
			if !strings.Contains(text, "example") {
				t.Errorf("the output does not say that it is an example:\n%s", text)
			}
		}
	}
}
