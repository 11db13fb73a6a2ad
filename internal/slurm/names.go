package slurm

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

// The GRES names that have a meaning of their own.
const (
	GPU   = "gpu"
	MPS   = "mps"
	Shard = "shard"
)

// IsShare reports whether a GRES of this name is a part of a GPU.
func IsShare(name string) bool { return name == MPS || name == Shard }

// DetectedType returns the type that AutoDetect gives a device.
func DetectedType(d inventory.Device) string {
	return detectedType(d.GPU.Model, d.Profile())
}

func detectedType(model, profile string) string {
	name := strings.ReplaceAll(strings.ToLower(model), " ", "_")
	if profile == "" {
		return name
	}
	name, _, _ = strings.Cut(name, "-")
	return name + "_" + strings.ToLower(profile)
}

// ProfileForm finds a MIG profile in a name. Its groups are the compute
// instance's slices (if given), the GPU instance's slices, and the GB.
var ProfileForm = regexp.MustCompile(`(?:(\d+)c\.)?(\d+)g\.(\d+)gb`)

// computedProfile returns the profile that Slurm 22.05 makes up from a slice's
// memory size. It can differ from NVIDIA's.
func computedProfile(s *inventory.Slice) string {
	m := ProfileForm.FindStringSubmatch(s.Profile)
	if m == nil || s.MemoryMiB == 0 {
		return s.Profile
	}
	return fmt.Sprintf("%sg.%dgb", m[2], (s.MemoryMiB+512)/1024)
}

// Describes reports whether a type is a part of the device's detected name,
// whatever its case and punctuation: "RTX2080TI" describes a GeForce RTX 2080 Ti.
func Describes(typ string, d inventory.Device) bool {
	bare := func(s string) string {
		return strings.Map(func(r rune) rune {
			if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
				return r
			}
			return -1
		}, strings.ToLower(s))
	}
	return strings.Contains(bare(DetectedType(d)), bare(typ)) ||
		d.Slice != nil && strings.Contains(bare(detectedType(d.GPU.Model, computedProfile(d.Slice))), bare(typ))
}

// SameKind reports whether AutoDetect would give two devices one type.
func SameKind(a, b inventory.Device) bool {
	return a.GPU.Model == b.GPU.Model && a.Profile() == b.Profile() || Carriable(DetectedType(a)) == Carriable(DetectedType(b))
}

// Misleads reports whether one type over both devices is untrue. A family's
// name, such as "rtx" over two RTX models, is vague but true.
func Misleads(typ string, a, b inventory.Device) bool {
	return !SameKind(a, b) && (!Describes(typ, a) || !Describes(typ, b))
}

// Carriable drops the characters that a type cannot hold.
func Carriable(s string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '.' || r == '-' || r == '+' {
			return r
		}
		return -1
	}, s)
}

// ValidateType says why Slurm cannot carry s as a type, if it cannot.
func ValidateType(s string) error {
	switch {
	case s == "":
		return errors.New("the type is empty")
	case len(s) > 128:
		return fmt.Errorf("the type %s is longer than 128 characters", text.Quote(s))
	case Carriable(s) != s:
		return fmt.Errorf("a Slurm type cannot be %s; use only letters, digits and _ . - +", text.Quote(s))
	case strings.EqualFold(s, "no_consume"):
		return fmt.Errorf("%q is a reserved word in Gres=; choose another type", s)
	}
	return nil
}

// ID is the sum by which Slurm tells names and types apart. Two that differ
// only by swaps four characters apart have the same one.
func ID(name string) uint32 {
	var id uint32
	for i := range len(name) {
		id += uint32(int8(name[i])) << (i % 4 * 8)
	}
	return id
}

var countForm = regexp.MustCompile(`^(?i)\+?(\d*)(?:([kmgtp])(ib|b)?)?$`)

// ParseCount reads a number with one of Slurm's suffixes: 4G and 4GiB count in
// 1024s, 4GB in 1000s.
func ParseCount(s string) (uint64, bool) {
	m := countForm.FindStringSubmatch(s)
	if m == nil {
		return 0, false
	}
	n, err := strconv.ParseUint("0"+m[1], 10, 63)
	base := uint64(1024)
	if strings.EqualFold(m[3], "b") {
		base = 1000
	}
	if m[2] != "" {
		for range strings.Index("kmgtp", strings.ToLower(m[2])) + 1 {
			if n > math.MaxInt64/base {
				return 0, false
			}
			n *= base
		}
	}
	return n, err == nil
}

// FormatCount writes sizes from 1M on with the largest suffix that is exact.
func FormatCount(n uint64) string {
	for power := 5; power >= 2; power-- {
		if unit := uint64(1) << (10 * power); n >= unit && n%unit == 0 {
			return strconv.FormatUint(n/unit, 10) + string("KMGTP"[power-1])
		}
	}
	return strconv.FormatUint(n, 10)
}
