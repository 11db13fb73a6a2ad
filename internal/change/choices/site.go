// Package choices reads from a site's own files what it has chosen: type names,
// shares, fences, flags and the rest. migrate, --print-config and sync all use this one reading.
package choices

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Site is what a site has chosen, as far as its files and the given hardware show.
type Site struct {
	site    *slurm.Site
	names   *names
	reading Reading
	// gpuDefs are the node lines with NVIDIA's GPUs, in the file's order.
	gpuDefs []*slurm.NodeDef
	// byTypeSet and byType index them by their gpu types.
	byTypeSet map[string][]*slurm.NodeDef
	byType    map[string]*slurm.NodeDef
	byShape   map[shape][]*slurm.NodeDef
	// places has each line's index in gpuDefs.
	places map[*slurm.NodeDef]int
	// usual is the line that best shows how the site sets up a GPU node, or nil.
	usual *slurm.NodeDef
	// offering counts the lines that have each GRES.
	offering map[string]int
	habits   map[*slurm.NodeDef]*habits
}

// shape is a node's set of gpu types, and its number of devices.
type shape struct {
	types   string
	devices uint64
}

// Reading says how far the files are believed over the hardware.
type Reading int

const (
	// AsIs keeps every device as Slurm has it today.
	AsIs Reading = iota
	// Updated keeps what is still true, and gives new or changed devices the site's usual choices.
	Updated
)

// Read learns from the site's files, and from the nodes whose hardware is known.
func Read(site *slurm.Site, targets []slurm.Target, reading Reading) *Site {
	s := &Site{
		site:      site,
		reading:   reading,
		byTypeSet: map[string][]*slurm.NodeDef{},
		byType:    map[string]*slurm.NodeDef{},
		byShape:   map[shape][]*slurm.NodeDef{},
		places:    map[*slurm.NodeDef]int{},
		offering:  map[string]int{},
		habits:    map[*slurm.NodeDef]*habits{},
	}
	for _, def := range site.Conf.Defs {
		types := gpuTypes(def.Offers)
		if len(types) == 0 || len(def.Names) == 0 || site.HasOtherVendors(def.Names[0]) {
			continue
		}
		s.places[def] = len(s.gpuDefs)
		s.gpuDefs = append(s.gpuDefs, def)
		s.usual = larger(s.usual, def)
		own := shape{types: setOf(types), devices: def.Offers.Of(slurm.GPU).Total()}
		s.byShape[own] = append(s.byShape[own], def)
		for _, name := range def.Offers.Sorted().Names() {
			s.offering[name]++
		}
		s.byTypeSet[setOf(types)] = append(s.byTypeSet[setOf(types)], def)
		for _, typ := range types {
			s.byType[typ] = larger(s.byType[typ], def)
		}
	}
	s.names = newNames(s.gpuDefs)
	for _, target := range targets {
		s.names.addModels(target.Inv)
	}
	for _, target := range targets {
		if found := gather(site.Resolve(target), reading, s.names); found.isConfigured && found.intact {
			s.names.learn(found)
		}
	}
	return s
}

func gpuTypes(gres slurm.Gres) (types []string) {
	for _, entry := range gres {
		if entry.Name == slurm.GPU && entry.Count > 0 {
			types = append(types, entry.Type)
		}
	}
	return types
}

func setOf(types []string) string { return strings.Join(slices.Sorted(slices.Values(types)), ",") }

// larger returns the line with more nodes, or the later one. A may be nil.
func larger(a, b *slurm.NodeDef) *slurm.NodeDef {
	if a != nil && len(a.Names) > len(b.Names) {
		return a
	}
	return b
}

// habitsOf returns the habits of a line's first node, from the files alone.
func (s *Site) habitsOf(def *slurm.NodeDef) habits {
	if s.habits[def] == nil {
		s.habits[def] = new(readHabits(s.site.Resolve(slurm.Target{Name: def.Names[0]})))
	}
	return *s.habits[def]
}

// allOffer reports whether every GPU node has a GRES.
func (s *Site) allOffer(name string) bool { return s.offering[name] == len(s.gpuDefs) }

// orderOf returns the order in which the nearest line with the same types lists them, or nil.
// A line that also has the same number of devices comes first.
func (s *Site) orderOf(types []string, devices int, near *slurm.NodeDef) []string {
	twin := s.nearest(s.byShape[shape{types: setOf(types), devices: uint64(devices)}], near)
	if def := cmp.Or(twin, s.nearest(s.byTypeSet[setOf(types)], near)); def != nil {
		return gpuTypes(def.Offers)
	}
	return nil
}

// nearest returns the line among defs, which are in the files' order, that is closest to another.
// Of two on either side, the one from which that may have been split wins. It is nil if there is none.
func (s *Site) nearest(defs []*slurm.NodeDef, to *slurm.NodeDef) *slurm.NodeDef {
	if len(defs) == 0 {
		return nil
	}
	after, _ := slices.BinarySearchFunc(defs, s.places[to], func(def *slurm.NodeDef, place int) int {
		return s.places[def] - place
	})
	distance := func(def *slurm.NodeDef) int {
		if def.File != to.File {
			return text.MaxConfigSize
		}
		return max(def.Start-to.End, to.Start-def.End)
	}
	return slices.MinFunc(defs[max(after-1, 0):min(after+1, len(defs))], func(a, b *slurm.NodeDef) int {
		return cmp.Or(commonStart(b, to)-commonStart(a, to), distance(a)-distance(b))
	})
}

// commonStart counts the letters with which the names on two lines both start, up to their numbers.
func commonStart(a, b *slurm.NodeDef) (count int) {
	if len(b.Names) == 0 {
		return 0
	}
	first := strings.TrimRight(a.Names[0], "0123456789")
	second := strings.TrimRight(b.Names[0], "0123456789")
	for count < min(len(first), len(second)) && first[count] == second[count] {
		count++
	}
	return count
}
