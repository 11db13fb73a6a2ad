package gpuname

import (
	"testing"

	"gresgen/generator/inventory"
)

func TestAShortNameHasNoBrandMemoryOrFormFactor(t *testing.T) {
	for model, want := range map[string]string{
		"NVIDIA A100-SXM4-40GB":      "a100",
		"NVIDIA A100 80GB PCIe":      "a100",
		"NVIDIA H100 80GB HBM3":      "h100",
		"NVIDIA H100 NVL":            "h100",
		"Tesla T4":                   "t4",
		"NVIDIA GeForce RTX 2080 Ti": "rtx2080ti",
		"Quadro RTX 6000":            "rtx6000",
	} {
		if got := Short(model); got != want {
			t.Errorf("Short(%q) = %q, want %q", model, got, want)
		}
	}
}

func TestWhatATypeClaimsAboutAModel(t *testing.T) {
	type claim string
	const (
		fits        claim = "fits"
		contradicts claim = "contradicts"
		neither     claim = "neither fits nor contradicts"
	)
	for _, c := range []struct {
		typ, model string
		want       claim
	}{
		{"a100", "NVIDIA A100-SXM4-40GB", fits},
		{"A100_SXM", "NVIDIA A100-SXM4-40GB", fits},
		{"a100-40g", "NVIDIA A100-SXM4-40GB", fits},
		{"a100_3g.20gb", "NVIDIA A100-SXM4-40GB", fits},
		{"rtx2080ti", "NVIDIA GeForce RTX 2080 Ti", fits},
		{"a10", "NVIDIA A100-SXM4-40GB", contradicts},
		{"a100", "NVIDIA A10", contradicts},
		{"a100_80gb", "NVIDIA A100-SXM4-40GB", contradicts},
		{"a100_pcie", "NVIDIA A100-SXM4-40GB", contradicts},
		{"t4", "NVIDIA T400", contradicts},
		{"rtx3090", "NVIDIA GeForce RTX 4090", contradicts},
		{"titan_x", "NVIDIA H100 80GB HBM3", contradicts},
		{"titanx", "NVIDIA TITAN X (Pascal)", fits},
		{"titan", "NVIDIA H100 80GB HBM3", neither},
		{"teaching", "NVIDIA A10", neither},
		{"rtx", "NVIDIA GeForce RTX 4090", neither},
		{"v100", "Tesla V100S-PCIE-32GB", neither},
		{"h100_96gb", "NVIDIA GH200 480GB", neither},
		{"b200", "NVIDIA GB200", neither},
	} {
		if got := Fits(c.typ, c.model); got != (c.want == fits) {
			t.Errorf("Fits(%q, %q) = %t, but the type %s", c.typ, c.model, got, c.want)
		}
		if got := Contradicts(c.typ, c.model); got != (c.want == contradicts) {
			t.Errorf("Contradicts(%q, %q) = %t, but the type %s", c.typ, c.model, got, c.want)
		}
	}
}

func TestOnlyModelsWithAGraceCPUAreSuperchips(t *testing.T) {
	for model, want := range map[string]bool{
		"NVIDIA GH200 480GB":    true,
		"NVIDIA GB200":          true,
		"NVIDIA H200":           false,
		"NVIDIA B200":           false,
		"NVIDIA H100 80GB HBM3": false,
	} {
		if got := IsSuperchip(model); got != want {
			t.Errorf("IsSuperchip(%q) = %t", model, got)
		}
	}
}

func TestMarksAndBareNumbersTellModelsApart(t *testing.T) {
	for _, c := range []struct {
		typ, model           string
		contradicts, isPlain bool
	}{
		{"3090", "NVIDIA GeForce RTX 4090", true, false},
		{"2080ti", "NVIDIA GeForce RTX 2080 Ti", false, false},
		{"2080_ti", "NVIDIA GeForce RTX 2080", true, false},
		{"2080s", "NVIDIA GeForce RTX 2080 SUPER", false, false},
		{"rtx2080", "NVIDIA GeForce RTX 2080 Ti", false, true},
		{"l40s", "NVIDIA L40", true, false},
		{"l40", "NVIDIA L40S", false, true},
		{"v100", "Tesla V100S-PCIE-32GB", false, false},
		{"a100_sxm4", "NVIDIA A100-SXM4-40GB", false, false},
		{"rtxpro6000", "Quadro RTX 6000", true, false},
		{"rtx6000_ada", "NVIDIA RTX 6000 Ada Generation", false, false},
		{"ada6000", "NVIDIA RTX 6000 Ada Generation", false, false},
		{"rtx_ada_6000", "NVIDIA RTX 6000 Ada Generation", false, false},
		{"l40s_ada", "NVIDIA L40S", false, false},
		{"l4_ada", "NVIDIA L4", false, false},
		{"a100s", "NVIDIA A100-SXM4-40GB", false, false},
		{"a100", "NVIDIA PG509-210", false, false},
		{"2024", "NVIDIA L4", false, false},
	} {
		if got := Contradicts(c.typ, c.model); got != c.contradicts {
			t.Errorf("Contradicts(%q, %q) is %v", c.typ, c.model, got)
		}
		if got := NamesPlainModel(c.typ, c.model); got != c.isPlain && !c.contradicts {
			t.Errorf("NamesPlainModel(%q, %q) is %v", c.typ, c.model, got)
		}
	}
}

func TestNominalMemoryIsTheSizeThatACardIsSoldWith(t *testing.T) {
	for _, c := range []struct {
		model     string
		mib, want int
	}{
		{"NVIDIA L40S", 46068, 48},
		{"NVIDIA L4", 23034, 24},
		{"Tesla T4", 15360, 16},
		{"NVIDIA H100 80GB HBM3", 81559, 80},
		{"NVIDIA H100 NVL", 95830, 94},
		{"NVIDIA H200", 143771, 141},
		{"NVIDIA GH200 480GB", 97871, 96},
		{"NVIDIA GeForce RTX 2080 Ti", 11264, 11},
		{"NVIDIA RTX 6000D", 85651, 84},
		{"Tesla K80", 11441, 12},
		{"Unknown", 86 * 1024, 86},
		{"Unknown", 54 * 1024, 54},
		{"NVIDIA GB10", 0, 0},
	} {
		if got := NominalMemoryGB(
			inventory.Device{GPU: &inventory.GPU{Model: c.model, MemoryMiB: c.mib}},
		); got != c.want {
			t.Errorf("%s with %d MiB: got %d, want %d", c.model, c.mib, got, c.want)
		}
	}
}
