package devices

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
)

// The site's names in the words of gresgen's options.

// UsesShortNames reports whether most of the site's types are shorter than AutoDetect's.
func (s *Site) UsesShortNames() bool { return s.names.usesShortNames() }

// TypesOf returns the usual type of each kind of one model that the site is known to have.
func (s *Site) TypesOf(model string) map[Kind]string {
	types := map[Kind]string{}
	for kind := range s.names.votes() {
		if kind.Model == model {
			types[kind] = s.names.voted(kind)
		}
	}
	return types
}

// TypeTemplate returns the value of one --type rule that gives a model its types. A selector picks a GPU's slices too, so
// for a model that can be sliced it is a template, in which slices get their profile.
func (s *Site) TypeTemplate(gpu *inventory.GPU, types map[Kind]string) string {
	whole := Kind{Model: gpu.Model}
	wholeName := cmp.Or(types[whole], s.names.typeFor(whole))
	if !gpuname.CanBeSliced(gpu) {
		return wholeName
	}
	pattern := s.names.slicePattern(gpu.Model)
	var exceptions string
	byProfile := func(a, b Kind) int { return strings.Compare(a.Profile, b.Profile) }
	for _, k := range slices.SortedFunc(maps.Keys(types), byProfile) {
		if k != whole && types[k] != pattern.nameFor(k.Profile) {
			exceptions += fmt.Sprintf("{{else if eq .Profile %q}}%s", k.Profile, types[k])
		}
	}
	if exceptions == "" && pattern == (slicePattern{prefix: wholeName + "_", dot: "."}) {
		return wholeName + "{{with .Profile}}_{{.}}{{end}}"
	}
	profile := "{{.Profile}}"
	if pattern.dot != "." {
		profile = fmt.Sprintf(`{{replace "." %q .Profile}}`, pattern.dot)
	}
	return "{{if not .Profile}}" + wholeName + exceptions + "{{else}}" + pattern.prefix + profile + "{{end}}"
}
