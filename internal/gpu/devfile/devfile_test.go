package devfile_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/testkit/expect"
)

func slice(profile string, gi, ci, giCap, ciCap int) inventory.Slice {
	return inventory.Slice{
		Profile: profile, GPUInstance: gi, ComputeInstance: ci,
		GPUInstanceCap: inventory.CapFile(giCap), ComputeInstanceCap: inventory.CapFile(ciCap),
	}
}

// node has a whole GPU, one without a driver, a lost one and a sliced one, in that order on the bus.
func node() *inventory.Inventory {
	return &inventory.Inventory{
		GPUs: []inventory.GPU{
			{PCI: "0000:07:00.0", Minor: 2, File: "/dev/nvidia2"},
			{PCI: "0001:01:00.0", Minor: 0, File: "/dev/nvidia0", MIG: true, Slices: []inventory.Slice{
				slice("1g.5gb", 9, 0, 84, 85),
				slice("2c.3g.20gb", 2, 0, 21, 22),
				slice("1g.5gb", 7, 0, 66, 67),
				slice("1c.3g.20gb", 2, 1, 21, 23),
			}},
		},
		Faults: []inventory.Fault{
			{Kind: inventory.FaultUnbound, PCI: "0000:08:00.0"},
			{Kind: inventory.FaultLost, PCI: "0000:0f:00.0", File: "/dev/nvidia1"},
		},
	}
}

func TestStableNamesCountTheListedGPUsAndEachProfilesInstances(t *testing.T) {
	want := map[string]string{
		"/dev/nvidia2":                  "/dev/gresgen/gpu0",
		"/dev/nvidia1":                  "/dev/gresgen/gpu1",
		"/dev/nvidia0":                  "/dev/gresgen/gpu2",
		"/dev/nvidia-caps/nvidia-cap21": "/dev/gresgen/gpu2-3g.20gb-0",
		"/dev/nvidia-caps/nvidia-cap23": "/dev/gresgen/gpu2-3g.20gb-0-ci0",
		"/dev/nvidia-caps/nvidia-cap22": "/dev/gresgen/gpu2-3g.20gb-0-ci1",
		"/dev/nvidia-caps/nvidia-cap66": "/dev/gresgen/gpu2-1g.5gb-0",
		"/dev/nvidia-caps/nvidia-cap67": "/dev/gresgen/gpu2-1g.5gb-0-ci0",
		"/dev/nvidia-caps/nvidia-cap84": "/dev/gresgen/gpu2-1g.5gb-1",
		"/dev/nvidia-caps/nvidia-cap85": "/dev/gresgen/gpu2-1g.5gb-1-ci0",
	}
	if diff := cmp.Diff(want, devfile.StableNames(node())); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestStableOrderPutsAGPUsLargestSlicesFirst(t *testing.T) {
	var got []string
	for _, d := range devfile.StableOrder(node()) {
		got = append(got, d.Profile())
	}
	if diff := cmp.Diff([]string{"", "1c.3g.20gb", "2c.3g.20gb", "1g.5gb", "1g.5gb"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEverySpellingIsRecognizedAndResolvesToTheDriversFile(t *testing.T) {
	inv := node()
	for _, spelling := range []devfile.Spelling{devfile.Driver, devfile.Dotted, devfile.Stable} {
		for _, file := range []string{"/dev/nvidia2", "/dev/nvidia-caps/nvidia-cap22"} {
			spelled := spelling.Speller(inv)(file)
			if got := devfile.SpellingOf(spelled); got != spelling {
				t.Errorf("%s has the spelling %d, want %d", spelled, got, spelling)
			}
			if got := devfile.NewResolver(inv, nil).Resolve(spelled); got != file {
				t.Errorf("%s resolves to %s, want %s", spelled, got, file)
			}
		}
	}
}

func TestTheResolverGoesByTheHardwareAndThenByTheNodesFiles(t *testing.T) {
	lookup := func(file string) (string, bool) {
		target, exists := map[string]string{"/dev/own": "/dev/nvidia0", "/dev/gresgen/gpu0": "/dev/nvidia1"}[file]
		return target, exists
	}
	resolver := devfile.NewResolver(node(), lookup)
	for path, want := range map[string]string{
		"/dev//nvidia0":        "/dev/nvidia0",
		"/dev/own":             "/dev/nvidia0",
		"/dev/gresgen/gpu0":    "/dev/nvidia2",
		"/dev/./gresgen//gpu1": "/dev/nvidia1",
		"/dev/gresgen/gpu3":    "/dev/gresgen/gpu3",
		"/dev/./missing":       "/dev/missing",
	} {
		if got := resolver.Resolve(path); got != want {
			t.Errorf("%s resolves to %s, want %s", path, got, want)
		}
	}
}

func TestAFilesNameSaysWhatItIs(t *testing.T) {
	for file, want := range map[string]string{
		"/dev/nvidia3":                  "nvidia=true part=false other=false position=-1",
		"/dev/nvidia-caps/nvidia-cap21": "nvidia=true part=true other=false position=-1",
		"/dev/gresgen/gpu2":             "nvidia=true part=false other=false position=2",
		"/dev/gresgen/gpu2-1g.5gb-0":    "nvidia=true part=true other=false position=-1",
		"/dev/nvidiactl":                "nvidia=false part=false other=false position=-1",
		"/dev/dri/renderD128":           "nvidia=false part=false other=true position=-1",
	} {
		got := fmt.Sprintf("nvidia=%t part=%t other=%t position=%d",
			devfile.IsNVIDIA(file), devfile.IsSlicePart(file), devfile.IsOtherVendors(file), devfile.PositionOf(file))
		expect.Equal(t, file, got, want)
	}
}
