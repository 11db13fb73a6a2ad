// Package devfile knows the names of NVIDIA's device files: the driver's own, the
// stable ones that `gresgen link` creates, and which device any path means.
package devfile

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
)

// Spelling is a way to name device files in gres.conf. Slurm compares files by
// their text, so all of a node's lines must use the same one.
type Spelling int

// The spellings.
const (
	// Driver is /dev/nvidia0.
	Driver Spelling = iota
	// Dotted is /dev/./nvidia0: the driver's file, under a name that AutoDetect does not recognize.
	Dotted
	// Stable is /dev/gresgen/gpu0.
	Stable
	// Pinned is a stable name in the node's PinnedDir.
	Pinned
	// Other is a name of the site's own, such as a symbolic link.
	Other
)

const dottedPrefix = "/dev/./"

// SpellingFor returns the spelling that gresgen writes under its two options.
func SpellingFor(stableNames, keepNVML bool) Spelling {
	switch {
	case stableNames:
		return Stable
	case keepNVML:
		return Dotted
	}
	return Driver
}

// SpellingOf returns the way in which a path names its device.
func SpellingOf(file string) Spelling {
	switch {
	case IsGPU(file) || IsCap(file):
		return Driver
	case IsPinned(path.Clean(file)):
		return Pinned
	case strings.HasPrefix(path.Clean(file), StableDir+"/"):
		return Stable
	case strings.HasPrefix(file, dottedPrefix):
		return Dotted
	}
	return Other
}

// Speller returns a function that turns the driver's name for one of the node's
// files into this spelling.
func (s Spelling) Speller(inv *inventory.Inventory) func(file string) string {
	switch s {
	case Dotted:
		return func(file string) string { return dottedPrefix + strings.TrimPrefix(file, "/dev/") }
	case Stable:
		names := StableNames(inv)
		return func(file string) string { return names[file] }
	case Pinned:
		names := StableNames(inv)
		dir := PinnedDir(inv)
		return func(file string) string { return Pin(names[file], dir) }
	default:
		return func(file string) string { return file }
	}
}

// IsGPU reports whether file is the driver's name for a whole GPU.
func IsGPU(file string) bool { return isNumbered(file, "/dev/nvidia") }

// IsCap reports whether file is the driver's name for a MIG cap file.
func IsCap(file string) bool { return isNumbered(file, "/dev/nvidia-caps/nvidia-cap") }

// IsNVIDIA reports whether file is the driver's name, or a stable name, for a GPU or a cap.
func IsNVIDIA(file string) bool { return IsGPU(file) || IsCap(file) || IsStable(file) }

// IsStable reports whether file is below StableDir.
func IsStable(file string) bool { return strings.HasPrefix(file, StableDir+"/") }

// IsSlicePart reports whether file is a cap file, by the driver's name or a stable one.
func IsSlicePart(file string) bool {
	return IsCap(file) || IsStable(file) && strings.Contains(file, "-")
}

// IsDriversCap reports whether file is the cap for configuring or for monitoring MIG, which every node has.
func IsDriversCap(file string) bool {
	return IsCap(file) && (strings.HasSuffix(file, "-cap1") || strings.HasSuffix(file, "-cap2"))
}

// IsOtherVendors reports whether file belongs to an accelerator that is not NVIDIA's.
func IsOtherVendors(file string) bool {
	for _, prefix := range []string{"/dev/dri/", "/dev/accel", "/dev/neuron", "/dev/kfd"} {
		if strings.HasPrefix(file, prefix) {
			return true
		}
	}
	return false
}

func isNumbered(file, prefix string) bool {
	number, found := strings.CutPrefix(file, prefix)
	isOther := func(r rune) bool { return r < '0' || r > '9' }
	return found && number != "" && !strings.ContainsFunc(number, isOther)
}

// SliceAmong returns the three files of the first slice of which a list has both caps, or nil.
// The driver numbers the caps of each GPU, and of each of its instances, in blocks of a fixed size.
func SliceAmong(files []string) []string {
	const firstCap, capsPerGPU, capsPerInstance = 3, 135, 9
	for _, file := range files {
		number, err := strconv.Atoi(strings.TrimPrefix(file, strings.TrimSuffix(inventory.CapFile(0), "0")))
		place := (number - firstCap) % capsPerInstance
		if instanceCap := inventory.CapFile(number - place); err == nil && place > 0 && slices.Contains(files, instanceCap) {
			return []string{inventory.DeviceFile((number - firstCap) / capsPerGPU), instanceCap, file}
		}
	}
	return nil
}
