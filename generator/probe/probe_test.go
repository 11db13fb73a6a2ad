//go:build cgo

package probe_test

import (
	"log"
	"os"
	"path/filepath"
	"testing"

	"gresgen/generator/inventory"
	"gresgen/generator/probe"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// The simulated NVML stays loaded once a process has used it, and reads its node from its own
// directory. So all tests put their nodes in one place, one after the other.
var root, library string

func TestMain(m *testing.M) {
	scratch, err := os.MkdirTemp("", "probe")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	root = filepath.Join(scratch, "node")
	library = filepath.Join(scratch, sim.LibraryName)
	if err := sim.BuildLibrary("gcc", library, nil); err != nil {
		log.Print(err)
	}
	m.Run()
}

func install(t *testing.T, node *sim.Node) probe.Options {
	t.Helper()
	expect.NoError(t, os.RemoveAll(root))
	expect.NoError(t, node.Install(root, library))
	return probe.Options{Root: root, Library: filepath.Join(root, "lib", sim.LibraryName)}
}

func TestTheProbeFindsWhatANodeHas(t *testing.T) {
	for _, name := range []string{"interleaved", "a100-mig-and-whole", "dgx-a100", "gh200-quad"} {
		node := sim.Load(name)
		options := install(t, node)
		inv := probe.Run(t.Context(), options)
		described := sitetest.Inventory(t, node)
		expect.Same(t, inv.Faults, nil)
		expect.Equal(t, name+"'s memory", inv.MemoryMiB, node.MemoryMiB)
		expect.Equal(t, name+"'s devices", len(inv.Devices()), len(described.Devices()))
		visible, err := probe.Visible(t.Context(), options)
		expect.NoError(t, err)
		for i, want := range described.Devices() {
			got := inv.Devices()[i]
			expect.Equal(t, want.String(), got.Files(), want.Files())
			expect.Equal(t, want.String(), got.GPU.CPUs.String(), want.GPU.CPUs.String())
			expect.Equal(t, want.String(), len(got.GPU.NVLinks), len(want.GPU.NVLinks))
			expect.Equal(t, want.String(), visible[i].UUID(), want.UUID())
		}
	}
}

func TestEveryGPUThatDoesNotAnswerIsAFault(t *testing.T) {
	for state, want := range map[sim.State]inventory.FaultKind{
		sim.Lost: inventory.FaultLost, sim.Hidden: inventory.FaultHidden, sim.Unbound: inventory.FaultUnbound,
	} {
		node := sim.Load("quad")
		node.GPUs[1].State = state
		inv := probe.Run(t.Context(), install(t, node))
		expect.Equal(t, "the GPUs", len(inv.GPUs), 3)
		expect.Equal(t, "the fault", string(inv.Faults[0].Kind)+" "+string(inv.Faults[0].PCI), string(want)+" 0000:31:00.0")
	}
}

func TestAFileThatCannotBeCreatedStaysAFault(t *testing.T) {
	options := install(t, sim.Load("quad"))
	expect.NoError(t, os.Remove(filepath.Join(options.Root, "dev/nvidia2")))
	inv := probe.Run(t.Context(), options)
	t.Setenv("PATH", t.TempDir())
	probe.CreateDevices(t.Context(), inv, options)
	expect.Equal(t, "the faults", len(inv.Faults), 1)
	expect.Contains(t, inv.Faults[0].Cause(), "/dev/nvidia2, which `nvidia-modprobe -c 2` did not create")
}
