package gpuname

import (
	"cmp"
	"strconv"
	"strings"

	"gresgen/internal/text"
)

// Profile is a MIG profile such as 1c.3g.20gb or 1g.5gb+me.
type Profile struct {
	// ComputeSlices is 0 unless the slice is only a part of its GPU instance.
	ComputeSlices int
	GPUSlices     int
	GB            int
	// Suffix is like "+me", or empty.
	Suffix string
}

// Sites also write profiles with "_" or with nothing in place of the dots.
var profileForm = text.LazyRegexp(`(?i)(?:(\d)c[._]?)?(\d)g[._]?(\d{1,6})gb([+-](?:me|gfx)(?:\.all)?)?`)

// FindProfile returns the profile in a name, and the text that spells it. That
// text is empty if the name has none.
func FindProfile(name string) (profile Profile, spelled string) {
	if !strings.Contains(name, "gb") && !strings.Contains(name, "GB") {
		return Profile{}, ""
	}
	match := profileForm().FindStringSubmatch(name)
	if match == nil {
		return Profile{}, ""
	}
	profile.ComputeSlices, _ = strconv.Atoi(match[1])
	profile.GPUSlices, _ = strconv.Atoi(match[2])
	profile.GB, _ = strconv.Atoi(match[3])
	profile.Suffix = strings.ToLower(match[4])
	return profile, match[0]
}

// HasProfile reports whether a name contains a MIG profile.
func HasProfile(name string) bool {
	_, spelled := FindProfile(name)
	return spelled != ""
}

// Covers reports whether a name with this profile is true of a slice. A name may
// leave out the compute slices and the suffix. Drivers round a slice's memory
// differently, so 3g.39gb is 3g.40gb.
func (p Profile) Covers(slice Profile) bool {
	// Real profiles with the same number of GPU slices differ by a factor of two.
	sameSize := max(p.GB-slice.GB, slice.GB-p.GB) <= max(1, slice.GB/8)
	sameCompute := p.ComputeSlices == 0 || p.ComputeSlices == slice.ComputeSlices
	sameSuffix := strings.HasPrefix(slice.Suffix, p.Suffix)
	return p.GPUSlices == slice.GPUSlices && sameSize && sameCompute && sameSuffix
}

// Same reports whether two profiles differ at most in how their memory is rounded.
func (p Profile) Same(other Profile) bool { return p.Covers(other) && other.Covers(p) }

// InstanceProfile returns the profile of the GPU instance that holds a slice.
func InstanceProfile(profile string) string {
	first, rest, found := strings.Cut(profile, ".")
	if found && strings.HasSuffix(first, "c") {
		return rest
	}
	return profile
}

// LargestFirst orders profiles by the size of their GPU instances.
func LargestFirst(a, b string) int {
	first, _ := FindProfile(a)
	second, _ := FindProfile(b)
	return cmp.Or(second.GPUSlices-first.GPUSlices, second.GB-first.GB, strings.Compare(second.Suffix, first.Suffix))
}
