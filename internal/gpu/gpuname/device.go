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

// soldSizes are the sizes in GB with which NVIDIA's cards are sold.
var soldSizes = []int{
	1, 2, 3, 4, 5, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 72, 80, 84, 94, 96, 141, 144, 180, 186, 192, 288,
}

// NominalMemoryGB returns the size that a device is sold with. The driver reports less, since it
// leaves out what ECC and the firmware use. It is 0 if the size is not known.
func NominalMemoryGB(d inventory.Device) int {
	measured := MemoryGiB(d)
	if measured == 0 || d.Slice != nil {
		return measured
	}
	var named []int
	for _, word := range Words(d.GPU.Model) {
		if size, err := strconv.Atoi(strings.TrimRight(word, "gb")); err == nil && isMemory(word) {
			named = append(named, size)
		}
	}
	// The size in the name of a GH200 or a K10 is not that of one GPU, so it must be near too.
	for _, size := range slices.Concat(named, soldSizes) {
		isNear := size >= measured && size*1024*8 <= d.GPU.MemoryMiB*9
		if isNear && (slices.Contains(named, size) || explainsGap(size, d.GPU.MemoryMiB)) {
			return size
		}
	}
	return measured
}

// explainsGap reports whether a card of some size would report this much. The firmware takes less than 1 GiB,
// and ECC a sixteenth. Any other gap means a size that the list lacks, which must not be overstated.
func explainsGap(sizeGB, reportedMiB int) bool {
	size := sizeGB * 1024
	gap := size - reportedMiB
	return gap < 1024 || size/16 <= gap && gap <= size*3/40
}

var architectures = strings.Fields("kepler maxwell pascal volta turing ampere ada hopper blackwell")

// IsFalseOf reports whether a word names an architecture, compute capability, size or model that a device does not
// have.
func IsFalseOf(word string, d inventory.Device) bool {
	word = strings.ToLower(word)
	capability, isCapability := strings.CutPrefix(word, "sm")
	switch {
	case slices.Contains(architectures, word):
		return d.GPU.Architecture != "" && Bare(d.GPU.Architecture) != word
	case isCapability && isNumber(capability):
		return d.GPU.ComputeCapability != "" && Bare(d.GPU.ComputeCapability) != capability
	case isMemory(word):
		// A site may mean "at least", so only too much is false.
		size, _ := strconv.Atoi(strings.TrimRight(word, "gb"))
		return NominalMemoryGB(d) > 0 && size > NominalMemoryGB(d)
	}
	return Contradicts(word, d.GPU.Model)
}
