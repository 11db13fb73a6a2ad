package devices

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Kind is a model of GPU, or one MIG profile of it.
type Kind struct{ Model, Profile string }

// KindOf returns the kind of a device.
func KindOf(d inventory.Device) Kind { return Kind{Model: d.GPU.Model, Profile: d.Profile()} }

// DefaultType returns the type that gresgen gives the kind unless it is told otherwise.
func (k Kind) DefaultType() string {
	d := inventory.Device{GPU: &inventory.GPU{Model: k.Model}}
	if k.Profile != "" {
		d.Slice = &inventory.Slice{Profile: k.Profile}
	}
	return slurm.DefaultType(d)
}

// names is what the site calls its GPUs.
type names struct {
	// types are those in slurm.conf, the most used first.
	types []string
	// models are those in the nodes whose hardware is known.
	models []string
	votes  func() votes

	// These remember answers, since a fleet asks the same few questions many times.
	fitting memo[typeOnModel, bool]
	chosen  memo[Kind, string]
}

type typeOnModel struct{ typ, model string }

// votes counts the devices of each kind that have each type.
type votes map[Kind]map[string]int

func (v votes) add(k Kind, typ string) {
	if v[k] == nil {
		v[k] = map[string]int{}
	}
	v[k][typ]++
}

// memo remembers a function's results. It is safe for concurrent use.
type memo[Key comparable, Value comparable] struct{ known sync.Map }

func (m *memo[Key, Value]) get(key Key, compute func() Value) Value {
	value, isKnown := m.known.Load(key)
	if !isKnown {
		value, _ = m.known.LoadOrStore(key, compute())
	}
	return value.(Value)
}

func newNames(lines []*nodeLine, known []slurm.Target, votes func() votes) *names {
	nodesWith := map[string]int{}
	for _, line := range lines {
		for _, typ := range line.gres.GPUTypes() {
			if slurm.ValidateType(typ) == nil {
				nodesWith[typ] += len(line.nodes)
			}
		}
	}
	n := &names{types: mostUsedFirst(nodesWith), votes: votes}
	for _, target := range known {
		for _, gpu := range target.Inv.GPUs {
			if !slices.Contains(n.models, gpu.Model) {
				n.models = append(n.models, gpu.Model)
			}
		}
	}
	return n
}

func mostUsedFirst(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	})
}

func (n *names) fits(typ, model string) bool {
	return n.fitting.get(typeOnModel{typ: typ, model: model}, func() bool { return gpuname.Fits(typ, model) })
}

// fitsKind reports whether a type's own words say that it is for this kind of device.
func (n *names) fitsKind(typ string, k Kind) bool {
	claimed, spelled := gpuname.FindProfile(typ)
	if k.Profile == "" || spelled == "" {
		return k.Profile == "" && spelled == "" && n.fits(typ, k.Model)
	}
	actual, _ := gpuname.FindProfile(k.Profile)
	return claimed.Same(actual) && (n.fits(typ, k.Model) || !gpuname.NamesAModel(typ))
}

// bestFit returns the most specific of the types that fit a kind, or "".
func (n *names) bestFit(types []string, k Kind) (best string) {
	for _, typ := range types {
		if len(typ) > len(best) && n.fitsKind(typ, k) {
			best = typ
		}
	}
	return best
}

// voted returns the type that most devices of a kind are known to have, or "".
func (n *names) voted(k Kind) string {
	if types := mostUsedFirst(n.votes()[k]); len(types) > 0 {
		return types[0]
	}
	return ""
}

// meansOtherKind reports whether a type is known to name only other kinds of device.
func (n *names) meansOtherKind(typ string, k Kind) bool {
	if n.votes()[k][typ] > 0 {
		return false
	}
	for other, types := range n.votes() {
		// A bare profile can serve several models, and drivers round a profile's size differently.
		serves := k.Profile != "" && n.fitsKind(typ, k) && (other.Model == k.Model || !gpuname.NamesAModel(typ))
		if types[typ] > 0 && !serves {
			return true
		}
	}
	return gpuname.NamesPlainModel(typ, k.Model)
}

// typeFor returns the name that the site has for a kind, or else a new one in its style.
func (n *names) typeFor(k Kind) string {
	return n.chosen.get(k, func() string {
		free := slices.DeleteFunc(slices.Clone(n.types), func(typ string) bool { return n.meansOtherKind(typ, k) })
		if typ := cmp.Or(n.voted(k), n.bestFit(free, k)); typ != "" {
			return typ
		}
		if k.Profile == "" {
			return n.newModelName(k)
		}
		return n.slicePattern(k.Model).nameFor(k.Profile)
	})
}

// usesShortNames reports whether most of the site's types are shorter than AutoDetect's.
func (n *names) usesShortNames() bool {
	full := len(slices.DeleteFunc(slices.Clone(n.types), func(typ string) bool { return !gpuname.IsFull(typ) }))
	return full*2 < len(n.types)
}

func (n *names) newModelName(k Kind) string {
	if !n.usesShortNames() {
		return k.DefaultType()
	}
	inCapitals := !slices.ContainsFunc(n.types, func(typ string) bool {
		return !gpuname.HasProfile(typ) && !gpuname.IsFull(typ) && typ != strings.ToUpper(typ)
	}) && slices.ContainsFunc(n.types, func(typ string) bool { return typ != strings.ToLower(typ) })
	for _, form := range []func(model string) string{gpuname.Short, gpuname.Detailed} {
		name := slurm.CleanType(form(k.Model))
		if inCapitals {
			name = strings.ToUpper(name)
		}
		// Beside a100-pcie, plain a100 would be true of both models.
		isTaken := slices.ContainsFunc(n.types, func(typ string) bool {
			isVariant := !gpuname.HasProfile(typ) && slices.Contains(gpuname.Words(typ), strings.ToLower(name))
			return strings.EqualFold(typ, name) || isVariant
		})
		// Another model that has no type yet would get the same one.
		isAmbiguous := slices.ContainsFunc(n.models, func(model string) bool { return model != k.Model && form(model) == form(k.Model) })
		if name != "" && !isTaken && !isAmbiguous {
			return name
		}
	}
	return k.DefaultType()
}

// slicePattern is how a site puts a profile into a type.
type slicePattern struct {
	prefix string
	// dot is what stands for the dots in a profile.
	dot string
}

func (p slicePattern) nameFor(profile string) string {
	return p.prefix + strings.ReplaceAll(strings.ToLower(profile), ".", p.dot)
}

func patternOf(typ string) slicePattern {
	_, spelled := gpuname.FindProfile(typ)
	prefix, _, _ := strings.Cut(typ, spelled)
	pattern := slicePattern{prefix: prefix}
	if i := strings.IndexAny(spelled, "._"); i >= 0 {
		pattern.dot = spelled[i : i+1]
	}
	return pattern
}

// slicePattern follows the site's slices of this model, or else of any model, or else its whole GPUs.
func (n *names) slicePattern(model string) slicePattern {
	var patterns []slicePattern
	for _, typ := range n.types {
		if gpuname.HasProfile(typ) {
			patterns = append(patterns, patternOf(typ))
		}
	}
	for _, pattern := range patterns {
		if n.fits(pattern.prefix, model) {
			return pattern
		}
	}
	pattern := slicePattern{prefix: "_", dot: "."}
	if len(patterns) > 0 {
		pattern = patterns[0]
		if !gpuname.NamesAModel(pattern.prefix) {
			return pattern
		}
	}
	wholeName := n.typeFor(Kind{Model: model})
	if gpuname.IsFull(wholeName) || gpuname.IsFull(pattern.prefix) {
		return defaultPattern(model)
	}
	separator := pattern.prefix[len(strings.TrimRight(pattern.prefix, "_-.")):]
	pattern.prefix = wholeName + cmp.Or(separator, "_")
	return pattern
}

// defaultPattern is AutoDetect's.
func defaultPattern(model string) slicePattern {
	return patternOf(Kind{Model: model, Profile: "1g.1gb"}.DefaultType())
}
