package slurm

import (
	"errors"
	"fmt"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/text"
)

// The GRES names that have a meaning of their own.
const (
	GPU   = "gpu"
	MPS   = "mps"
	Shard = "shard"
	NIC   = "nic"
)

// The names that gresgen uses unless it is given others.
const (
	DefaultFence         = "excluded"
	DefaultFeaturePrefix = "gpu_"
)

// IsShare reports whether a GRES of this name is a part of a GPU.
func IsShare(name string) bool { return name == MPS || name == Shard }

// Enforces reports whether this version confines jobs by the files of a GRES.
func (v Version) Enforces(name string) bool {
	return name == GPU || name == NIC || v.Has(EnforcesEveryFile)
}

// FenceWeakness says which jobs can still open what a fence of this name hides, or returns "".
func (v Version) FenceWeakness(name string) string {
	switch {
	case v.Has(EnforcesEveryFile):
		return ""
	case v.Enforces(name):
		return fmt.Sprintf("on Slurm %s an --exclusive job can still open the excluded devices; "+
			"%s and later hide them from every job", v, FirstWith(EnforcesEveryFile))
	}
	return fmt.Sprintf("Slurm %s does not enforce the GRES %q, so every job can open the excluded devices; "+
		"--fence nic hides them from all but --exclusive jobs", v, name)
}

// DetectedType returns the type that AutoDetect gives a device.
func DetectedType(d inventory.Device) string { return detectedType(d.GPU.Model, d.Profile()) }

// DetectedTypeOn is DetectedType on a version that may make up its own profiles.
func DetectedTypeOn(d inventory.Device, version Version) string {
	if d.Slice == nil || version.Has(DetectsRealProfiles) {
		return DetectedType(d)
	}
	return detectedType(d.GPU.Model, profileFromMemory(d.Slice))
}

// DefaultType is DetectedType without the characters that a type cannot have.
func DefaultType(d inventory.Device) string { return CleanType(DetectedType(d)) }

func detectedType(model, profile string) string {
	name := strings.ReplaceAll(strings.ToLower(model), " ", "_")
	if profile == "" {
		return name
	}
	name, _, _ = strings.Cut(name, "-")
	return name + "_" + strings.ToLower(profile)
}

// profileFromMemory returns the profile that a Slurm without DetectsRealProfiles
// makes up. It can differ from NVIDIA's.
func profileFromMemory(slice *inventory.Slice) string {
	profile, spelled := gpuname.FindProfile(slice.Profile)
	if spelled == "" || slice.MemoryMiB == 0 {
		return slice.Profile
	}
	return fmt.Sprintf("%dg.%dgb", profile.GPUSlices, (slice.MemoryMiB+512)/1024)
}

// Describes reports whether a type is a part of the device's detected name,
// whatever its case and punctuation: "RTX2080TI" describes a GeForce RTX 2080 Ti.
func Describes(typ string, d inventory.Device) bool {
	isPartOf := func(name string) bool { return strings.Contains(gpuname.Bare(name), gpuname.Bare(typ)) }
	return isPartOf(DetectedType(d)) || d.Slice != nil && isPartOf(DetectedTypeOn(d, Oldest()))
}

// HasProfile reports whether the profile in a type is true of a slice.
func HasProfile(slice *inventory.Slice, claimed gpuname.Profile) bool {
	actual, _ := gpuname.FindProfile(slice.Profile)
	madeUp, _ := gpuname.FindProfile(profileFromMemory(slice))
	return claimed.Covers(actual) || claimed == madeUp
}

// SameKind reports whether AutoDetect would give two devices one type.
func SameKind(a, b inventory.Device) bool {
	return a.GPU.Model == b.GPU.Model && a.Profile() == b.Profile() || DefaultType(a) == DefaultType(b)
}

// Misleads reports whether one type over both devices is untrue. A family's
// name, such as "rtx" over two RTX models, is vague but true.
func Misleads(typ string, a, b inventory.Device) bool {
	return !SameKind(a, b) && (!Describes(typ, a) || !Describes(typ, b))
}

// CleanType drops the characters that a type cannot have.
func CleanType(s string) string {
	return strings.Map(func(r rune) rune {
		if r < 0x80 && isKeyCharacter(byte(r)) || r == '-' || r == '+' {
			return r
		}
		return -1
	}, s)
}

// ValidateType says why s cannot be a type, if it cannot.
func ValidateType(s string) error {
	switch {
	case s == "":
		return errors.New("the type is empty")
	case len(s) > 128:
		return fmt.Errorf("the type %s is longer than 128 characters", text.Quote(s))
	case CleanType(s) != s:
		return fmt.Errorf("a Slurm type cannot be %s; use only letters, digits and _ . - +", text.Quote(s))
	case strings.EqualFold(s, "no_consume"):
		return fmt.Errorf("%q is a reserved word in Gres=; choose another type", s)
	}
	return nil
}

// StartsWithDigit reports whether Slurm would read a word in a GRES request as a count.
func StartsWithDigit(word string) bool { return word != "" && isDigit(word[0]) }

// ID is the sum by which Slurm's gres_build_id tells names and types apart. Two
// that differ only by swaps four characters apart have the same one.
func ID(name string) uint32 {
	var id uint32
	for i := range len(name) {
		id += uint32(int8(name[i])) << (i % 4 * 8)
	}
	return id
}
