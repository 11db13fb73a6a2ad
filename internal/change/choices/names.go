package choices

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// kind is a model, or one profile of it.
type kind struct{ model, profile string }

func kindOf(d inventory.Device) kind { return kind{model: d.GPU.Model, profile: d.Profile()} }

func (k kind) defaultType() string {
	d := inventory.Device{GPU: &inventory.GPU{Model: k.model}}
	if k.profile != "" {
		d.Slice = &inventory.Slice{Profile: k.profile}
	}
	return slurm.DefaultType(d)
}

// names is what the site calls its GPUs.
type names struct {
	// types are those in slurm.conf, the most used first.
	types []string
	// models are those in the nodes whose hardware is known.
	models []string
	// votes counts the devices of each kind that have each type.
	votes map[kind]map[string]int
	// These remember answers, since a fleet asks the same few questions many times.
	fitting map[typeOnModel]bool
	chosen  map[kind]string
}

type typeOnModel struct{ typ, model string }

func newNames(defs []*slurm.NodeDef) *names {
	nodesWith := map[string]int{}
	for _, def := range defs {
		for _, typ := range gpuTypes(def.Offers) {
			if slurm.ValidateType(typ) == nil {
				nodesWith[typ] += len(def.Names)
			}
		}
	}
	return &names{
		types:   mostUsedFirst(nodesWith),
		votes:   map[kind]map[string]int{},
		fitting: map[typeOnModel]bool{},
		chosen:  map[kind]string{},
	}
}

func mostUsedFirst(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	})
}

func (n *names) addModels(inv *inventory.Inventory) {
	for _, gpu := range inv.GPUs {
		if !slices.Contains(n.models, gpu.Model) {
			n.models = append(n.models, gpu.Model)
		}
	}
}

func (n *names) learn(e *evidence) {
	for d, typ := range e.types {
		if n.votes[kindOf(d)] == nil {
			n.votes[kindOf(d)] = map[string]int{}
		}
		n.votes[kindOf(d)][typ]++
	}
}

func (n *names) fits(typ, model string) bool {
	key := typeOnModel{typ: typ, model: model}
	fits, known := n.fitting[key]
	if !known {
		fits = gpuname.Fits(typ, model)
		n.fitting[key] = fits
	}
	return fits
}

// fitsKind reports whether a type's own words say that it is for this kind of device.
func (n *names) fitsKind(typ string, k kind) bool {
	claimed, spelled := gpuname.FindProfile(typ)
	if k.profile == "" || spelled == "" {
		return k.profile == "" && spelled == "" && n.fits(typ, k.model)
	}
	actual, _ := gpuname.FindProfile(k.profile)
	return claimed.Same(actual) && (n.fits(typ, k.model) || !gpuname.NamesAModel(typ))
}

// bestFit returns the most specific of the types that fit a kind, or "".
func (n *names) bestFit(types []string, k kind) (best string) {
	for _, typ := range types {
		if len(typ) > len(best) && n.fitsKind(typ, k) {
			best = typ
		}
	}
	return best
}

// voted returns the type that most devices of a kind are known to have, or "".
func (n *names) voted(k kind) string {
	if types := mostUsedFirst(n.votes[k]); len(types) > 0 {
		return types[0]
	}
	return ""
}

// isOthers reports whether a type is known to name only other kinds of device.
func (n *names) isOthers(typ string, k kind) bool {
	if n.votes[k][typ] > 0 {
		return false
	}
	for other, types := range n.votes {
		// A bare profile can serve several models, and drivers round a profile's size differently.
		serves := k.profile != "" && n.fitsKind(typ, k) && (other.model == k.model || !gpuname.NamesAModel(typ))
		if types[typ] > 0 && !serves {
			return true
		}
	}
	return false
}

// typeFor returns the name that the site has for a kind, or else a new one in its style.
func (n *names) typeFor(k kind) string {
	if n.chosen[k] == "" {
		free := slices.DeleteFunc(slices.Clone(n.types), func(typ string) bool {
			return n.isOthers(typ, k) || gpuname.NamesPlainModel(typ, k.model)
		})
		n.chosen[k] = cmp.Or(n.voted(k), n.bestFit(free, k))
	}
	if n.chosen[k] == "" && k.profile == "" {
		n.chosen[k] = n.newModelName(k)
	}
	if n.chosen[k] == "" {
		n.chosen[k] = n.slicePattern(k.model).nameFor(k.profile)
	}
	return n.chosen[k]
}

// usesShortNames reports whether most of the site's types are shorter than AutoDetect's.
func (n *names) usesShortNames() bool {
	full := len(slices.DeleteFunc(slices.Clone(n.types), func(typ string) bool { return !gpuname.IsFull(typ) }))
	return full*2 < len(n.types)
}

func (n *names) newModelName(k kind) string {
	if !n.usesShortNames() {
		return k.defaultType()
	}
	inCapitals := !slices.ContainsFunc(n.types, func(typ string) bool {
		return !gpuname.HasProfile(typ) && typ != strings.ToUpper(typ)
	}) && slices.ContainsFunc(n.types, func(typ string) bool { return typ != strings.ToLower(typ) })
	for _, name := range []string{gpuname.Short(k.model), gpuname.Detailed(k.model)} {
		name = slurm.CleanType(name)
		if inCapitals {
			name = strings.ToUpper(name)
		}
		// Beside a100-pcie, plain a100 would be true of both models.
		isTaken := slices.ContainsFunc(n.types, func(typ string) bool {
			isVariant := !gpuname.HasProfile(typ) && slices.Contains(gpuname.Words(typ), strings.ToLower(name))
			return strings.EqualFold(typ, name) || isVariant
		})
		if name != "" && !isTaken {
			return name
		}
	}
	return k.defaultType()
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
	wholeName := n.typeFor(kind{model: model})
	if gpuname.IsFull(wholeName) || gpuname.IsFull(pattern.prefix) {
		return defaultPattern(model)
	}
	separator := pattern.prefix[len(strings.TrimRight(pattern.prefix, "_-.")):]
	pattern.prefix = wholeName + cmp.Or(separator, "_")
	return pattern
}

// defaultPattern is AutoDetect's.
func defaultPattern(model string) slicePattern {
	return patternOf(kind{model: model, profile: "1g.1gb"}.defaultType())
}
