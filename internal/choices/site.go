package choices

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/internal/slurm"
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
	habits    map[*slurm.NodeDef]*habits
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
func Read(site *slurm.Site, nodes []*slurm.Node, reading Reading) *Site {
	s := &Site{
		site:      site,
		reading:   reading,
		byTypeSet: map[string][]*slurm.NodeDef{},
		byType:    map[string]*slurm.NodeDef{},
		habits:    map[*slurm.NodeDef]*habits{},
	}
	for _, def := range site.Conf.Defs {
		types := gpuTypes(def.Offers)
		if len(types) == 0 || len(def.Names) == 0 || site.HasOtherVendors(def.Names[0]) {
			continue
		}
		s.gpuDefs = append(s.gpuDefs, def)
		s.byTypeSet[setOf(types)] = append(s.byTypeSet[setOf(types)], def)
		for _, typ := range types {
			s.byType[typ] = larger(s.byType[typ], def)
		}
	}
	s.names = newNames(s.gpuDefs)
	for _, node := range nodes {
		s.names.addModels(node.Inv)
	}
	for _, node := range nodes {
		if found := gather(node, reading, s.names); found.isConfigured && found.intact {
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

// usualDef returns the line that best shows how the site sets up a GPU node, or nil.
func (s *Site) usualDef() (usual *slurm.NodeDef) {
	for _, def := range s.gpuDefs {
		usual = larger(usual, def)
	}
	return usual
}

// habitsOf returns the habits of a line's first node, from the files alone.
func (s *Site) habitsOf(def *slurm.NodeDef) habits {
	if s.habits[def] == nil {
		s.habits[def] = new(readHabits(s.site.Resolve(slurm.Target{Name: def.Names[0]})))
	}
	return *s.habits[def]
}

// allOffer reports whether every GPU node has a GRES.
func (s *Site) allOffer(name string) bool {
	return !slices.ContainsFunc(s.gpuDefs, func(def *slurm.NodeDef) bool { return def.Offers.Of(name).Total() == 0 })
}

// orderOf returns the order in which the nearest line with the same types lists them, or nil.
// A line that also has the same number of devices comes first.
func (s *Site) orderOf(types []string, devices int, near *slurm.NodeDef) []string {
	defs := s.byTypeSet[setOf(types)]
	hasOtherCount := func(def *slurm.NodeDef) bool { return def.Offers.Of(slurm.GPU).Total() != uint64(devices) }
	twin := nearest(slices.DeleteFunc(slices.Clone(defs), hasOtherCount), near)
	if def := cmp.Or(twin, nearest(defs, near)); def != nil {
		return gpuTypes(def.Offers)
	}
	return nil
}

// nearest returns the line that is closest to another in the files, or nil if there is none.
func nearest(defs []*slurm.NodeDef, to *slurm.NodeDef) *slurm.NodeDef {
	if len(defs) == 0 {
		return nil
	}
	distance := func(def *slurm.NodeDef) int {
		if def.File != to.File {
			return slurm.MaxFileSize
		}
		return max(def.Start-to.End, to.Start-def.End)
	}
	return slices.MinFunc(defs, func(a, b *slurm.NodeDef) int { return distance(a) - distance(b) })
}
