package devices

import (
	"maps"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
)

// matchSlices returns the lines that are meant for each of a GPU's slices. Instance ids change when the
// slices are created again, and cap files change with the GPU's minor, so files alone do not tell.
func matchSlices(gpu *inventory.GPU, lines []*Slot) map[*inventory.Slice][]*Slot {
	m := sliceMatcher{gpu: gpu, lineOf: make(map[*inventory.Slice][]*Slot, len(gpu.Slices))}
	lines = slices.DeleteFunc(slices.Clone(lines), func(s *Slot) bool { return !s.Written.ListsSlice() })
	if !slices.ContainsFunc(lines, func(s *Slot) bool { return s.Status != OK }) {
		m.byFile(lines)
		return m.lineOf
	}

	var withProfile, withOwnName, withoutType []*Slot
	for _, line := range lines {
		switch {
		case line.Type == "":
			withoutType = append(withoutType, line)
		case gpuname.HasProfile(line.Type):
			withProfile = append(withProfile, line)
		default:
			withOwnName = append(withOwnName, line)
		}
	}
	m.byProfile(withProfile)
	m.byCount(withOwnName)
	rest := m.byFile(withoutType)
	// The slices that no other line means are those of the remaining lines, if all of them have one use.
	isMixed := slices.ContainsFunc(rest, func(s *Slot) bool { return s.Use != rest[0].Use })
	if free := m.free(); len(free) == len(rest) && !isMixed {
		m.pair(rest, free)
	}
	return m.lineOf
}

type sliceMatcher struct {
	gpu    *inventory.GPU
	lineOf map[*inventory.Slice][]*Slot
}

// free returns the slices that have no line yet.
func (m sliceMatcher) free() (free []*inventory.Slice) {
	for i := range m.gpu.Slices {
		if slice := &m.gpu.Slices[i]; m.lineOf[slice] == nil {
			free = append(free, slice)
		}
	}
	return free
}

func (m sliceMatcher) pair(lines []*Slot, free []*inventory.Slice) {
	for i, line := range lines {
		m.lineOf[free[i]] = []*Slot{line}
	}
}

// byFile returns the lines whose files lead to no slice that is free and can have their type.
func (m sliceMatcher) byFile(lines []*Slot) (rest []*Slot) {
	for _, line := range lines {
		slice := line.Written.Device.Slice
		if line.Status == OK && m.lineOf[slice] == nil {
			m.lineOf[slice] = []*Slot{line}
		} else {
			rest = append(rest, line)
		}
	}
	return rest
}

// byProfile asks for the exact profile, since a file no longer shows which slice a less exact name meant.
// A line whose files still lead to such a slice keeps it.
func (m sliceMatcher) byProfile(lines []*Slot) {
	fits := func(line *Slot, slice *inventory.Slice) bool {
		claimed, _ := gpuname.FindProfile(line.Type)
		actual, _ := gpuname.FindProfile(slice.Profile)
		return claimed.Same(actual)
	}
	var inPlace, rest []*Slot
	for _, line := range lines {
		if line.Status == OK && fits(line, line.Written.Device.Slice) {
			inPlace = append(inPlace, line)
		} else {
			rest = append(rest, line)
		}
	}
	for _, line := range append(rest, m.byFile(inPlace)...) {
		free := m.free()
		if i := slices.IndexFunc(free, func(slice *inventory.Slice) bool { return fits(line, slice) }); i >= 0 {
			m.lineOf[free[i]] = []*Slot{line}
		}
	}
}

// byCount is for names of the site's own, such as "small". One means the only profile that has as many slices.
func (m sliceMatcher) byCount(lines []*Slot) {
	byType := map[string][]*Slot{}
	for _, line := range lines {
		byType[line.Type] = append(byType[line.Type], line)
	}
	for _, typ := range slices.Sorted(maps.Keys(byType)) {
		byProfile := map[string][]*inventory.Slice{}
		for _, slice := range m.free() {
			byProfile[slice.Profile] = append(byProfile[slice.Profile], slice)
		}
		maps.DeleteFunc(byProfile, func(_ string, all []*inventory.Slice) bool { return len(all) != len(byType[typ]) })
		if candidates := slices.Collect(maps.Values(byProfile)); len(candidates) == 1 {
			m.pair(byType[typ], candidates[0])
		}
	}
}
