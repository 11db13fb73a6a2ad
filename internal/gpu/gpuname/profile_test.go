package gpuname

import (
	"slices"
	"testing"
)

func TestAProfileIsFoundHoweverASiteSpellsIt(t *testing.T) {
	for name, want := range map[string]Profile{
		"nvidia_a100_3g.20gb": {GPUSlices: 3, GB: 20},
		"a100_3g_20gb":        {GPUSlices: 3, GB: 20},
		"a100-3G20GB":         {GPUSlices: 3, GB: 20},
		"1c.3g.20gb":          {ComputeSlices: 1, GPUSlices: 3, GB: 20},
		"1g.5gb+me":           {GPUSlices: 1, GB: 5, Suffix: "+me"},
		"a100-sxm4-40gb":      {},
	} {
		if got, _ := FindProfile(name); got != want {
			t.Errorf("FindProfile(%q) = %+v, want %+v", name, got, want)
		}
	}
}

func TestANameMayRoundASlicesMemoryOrLeaveOutDetails(t *testing.T) {
	for _, c := range []struct {
		name, slice string
		want        bool
	}{
		{"3g.39gb", "3g.40gb", true},
		{"3g.20gb", "1c.3g.20gb", true},
		{"1g.5gb", "1g.5gb+me", true},
		{"1g.5gb+me", "1g.5gb", false},
		{"2c.3g.20gb", "1c.3g.20gb", false},
		{"1g.5gb", "1g.10gb", false},
		{"4g.20gb", "3g.20gb", false},
	} {
		name, _ := FindProfile(c.name)
		slice, _ := FindProfile(c.slice)
		if got := name.Covers(slice); got != c.want {
			t.Errorf("%s covers %s = %t", c.name, c.slice, got)
		}
	}
}

func TestProfilesSortBySizeAndNotByText(t *testing.T) {
	got := []string{"1g.5gb", "1g.10gb", "7g.40gb", "2g.10gb"}
	slices.SortFunc(got, LargestFirst)
	if want := []string{"7g.40gb", "2g.10gb", "1g.10gb", "1g.5gb"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
