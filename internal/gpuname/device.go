package gpuname

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
)

// IsDisplayCard reports whether a model is made only to drive a screen.
func IsDisplayCard(model string) bool {
	return strings.EqualFold(strings.TrimPrefix(model, "NVIDIA "), "DGX Display")
}

// IsSuperchip reports whether a model is joined to a Grace CPU, as GH200 and GB200 are.
func IsSuperchip(model string) bool {
	return slices.ContainsFunc(Words(model), func(word string) bool {
		hasSeries := strings.HasPrefix(word, "gh") || strings.HasPrefix(word, "gb")
		return hasSeries && len(word) == len("gh200") && isNumber(word[2:])
	})
}

// CanBeSliced reports whether a GPU may support MIG, going by its compute capability.
func CanBeSliced(gpu *inventory.GPU) bool {
	capability, err := strconv.ParseFloat(gpu.ComputeCapability, 64)
	return gpu.MIG || err != nil || capability == 8.0 || capability >= 9.0
}

// HasActiveDisplay reports whether a screen is in use on the GPU.
func HasActiveDisplay(gpu *inventory.GPU) bool { return gpu.DisplayActive != nil && *gpu.DisplayActive }

// IsForDisplay reports whether a GPU drives a screen, or is made to.
func IsForDisplay(gpu *inventory.GPU) bool { return HasActiveDisplay(gpu) || IsDisplayCard(gpu.Model) }

// MemoryGiB returns a GPU's memory, rounded up, or the size in a slice's profile.
// It is 0 if that is not known.
func MemoryGiB(d inventory.Device) int {
	switch {
	case d.GPU == nil:
		return 0
	case d.Slice == nil:
		return (d.GPU.MemoryMiB + 1023) / 1024
	}
	profile, _ := FindProfile(d.Slice.Profile)
	return profile.GB
}
