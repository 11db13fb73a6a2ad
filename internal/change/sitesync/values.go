package sitesync

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// newGres returns the node's Gres=. Entries that stay keep their place and their spelling.
func (n *node) newGres() string {
	planned := n.plannedGres()
	if n.isNew {
		return n.withOtherLines(planned).String()
	}
	old := n.model.Def.Gres.Value
	tokens := slurm.GresTokens(old)
	changed := false
	for _, name := range n.managedNames(planned) {
		if entries := n.entriesFor(name, planned); !n.hasEntries(name, entries) {
			tokens = replaceEntries(tokens, name, entries)
			changed = true
		}
	}
	if !changed {
		return old
	}
	return strings.Join(tokens, ",")
}

// managedNames returns the GRES that are about the node's GPUs, before the change or after it.
func (n *node) managedNames(planned slurm.Gres) []string {
	names := planned.Names()
	others := []string{slurm.GPU, slurm.MPS, slurm.Shard}
	for _, line := range n.model.FenceLines() {
		others = append(others, line.Name)
	}
	for _, name := range others {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// entriesFor returns what Gres= must have under a name.
func (n *node) entriesFor(name string, planned slurm.Gres) slurm.Gres {
	current := n.model.Def.Offers.Of(name)
	lines := n.model.LinesOf(name)
	switch {
	case slurm.IsShare(name) && n.keepsShares:
		return current
	case name == slurm.GPU, slurm.IsShare(name):
		return planned.Of(name)
	case len(lines) > 0 && !n.lines.Touches(name):
		// These lines stay, and may have types or a name that the plan does not know of.
		given := slurm.Implied(lines)
		if given.Total() == current.Total() {
			return current
		}
		isNoConsume := func(entry slurm.GresEntry) bool { return entry.NoConsume }
		given[0].NoConsume = slices.ContainsFunc(planned.Of(name), isNoConsume)
		return given
	}
	return n.withOtherLines(planned).Of(name)
}

// withOtherLines adds what the node's lines give beside its GPUs, such as real network cards beside a fence under nic.
func (n *node) withOtherLines(planned slurm.Gres) slurm.Gres {
	fences := n.model.FenceLines()
	isPlanned := func(line *slurm.GresLine) bool {
		isAttr := line.Files == nil && len(planned.Of(line.Name)) > 0
		return isAttr || line.Is(slurm.GPU) || slurm.IsShare(strings.ToLower(line.Name)) || slices.Contains(fences, line)
	}
	all := slices.Clone(planned)
	for _, entry := range slurm.Implied(slices.DeleteFunc(slices.Clone(n.model.Lines), isPlanned)) {
		entry.NoConsume = n.isNew && isNoConsumeElsewhere(n.model.Site.Conf, entry.Name)
		all.Add(entry)
	}
	return all
}

// isNoConsumeElsewhere asks the first node line that has a GRES, since gres.conf cannot say no_consume.
func isNoConsumeElsewhere(conf *slurm.Conf, name string) bool {
	for _, def := range conf.Defs {
		if entries := def.Offers.Of(name); len(entries) > 0 {
			return entries[0].NoConsume
		}
	}
	return false
}

// hasEntries reports whether Gres= already says this. Only for GPUs does the order matter.
func (n *node) hasEntries(name string, entries slurm.Gres) bool {
	current := slices.DeleteFunc(n.model.Def.Offers.Of(name), func(e slurm.GresEntry) bool { return e.Count == 0 })
	_, misread := slurm.ParseGres(n.model.Def.Gres.Value)
	if slices.ContainsFunc(misread, func(token string) bool { return nameOf(token) == name }) {
		return false
	}
	if name == slurm.GPU {
		return slices.Equal(current, entries)
	}
	return slices.Equal(current.Sorted(), entries.Sorted())
}

func nameOf(token string) string {
	name, _, _ := strings.Cut(token, ":")
	return name
}

// replaceEntries puts new entries in the places of a name's old ones, or at the end.
func replaceEntries(tokens []string, name string, entries slurm.Gres) []string {
	var fresh []string
	for _, entry := range entries {
		spelled := slurm.Gres{entry}.String()
		for _, token := range tokens {
			// Slurm reads nothing after a bare name, so that spelling cannot be kept.
			read, misread := slurm.ParseGres(token)
			if slices.Equal(read, slurm.Gres{entry}) && misread == nil && token != name {
				spelled = token
			}
		}
		fresh = append(fresh, spelled)
	}
	return replaceItems(tokens, func(token string) bool { return nameOf(token) == name }, fresh)
}

// replaceItems fills the places of a list's old items with new ones. Those that are
// left over go after the last such place, or at the end.
func replaceItems(list []string, isOld func(string) bool, fresh []string) []string {
	var result []string
	afterLast := -1
	for _, item := range list {
		if !isOld(item) {
			result = append(result, item)
			continue
		}
		if len(fresh) > 0 {
			result = append(result, fresh[0])
			fresh = fresh[1:]
		}
		afterLast = len(result)
	}
	if afterLast < 0 {
		afterLast = len(result)
	}
	return slices.Insert(result, afterLast, fresh...)
}

// newFeatures returns the node's Features=. Only those with the prefix are gresgen's.
func (n *node) newFeatures() string {
	old := n.model.Def.Text("Features")
	if n.featurePrefix == "" {
		return old
	}
	planned := n.planned.Features
	isOurs := func(feature string) bool {
		// A partition would lose the node with such a feature, so it goes only if it is false.
		isNeeded := !slices.Contains(planned, feature) && n.model.Site.Conf.SelectsFeature(feature) &&
			!n.isFalseFeature(feature)
		return strings.HasPrefix(feature, n.featurePrefix) && !isNeeded
	}
	ours := slices.DeleteFunc(slurm.Items(old), func(feature string) bool { return !isOurs(feature) })
	if sameSet(ours, planned) {
		return old
	}
	return strings.Join(replaceItems(slurm.Items(old), isOurs, planned), ",")
}

// isFalseFeature reports whether a feature with gresgen's prefix names a fact that none of the node's devices has.
func (c *change) isFalseFeature(feature string) bool {
	fact, hasPrefix := strings.CutPrefix(feature, cmp.Or(c.featurePrefix, slurm.DefaultFeaturePrefix))
	mayBeTrue := func(d inventory.Device) bool { return !gpuname.IsFalseOf(fact, d) }
	return hasPrefix && !slices.ContainsFunc(c.Inv.Devices(), mayBeTrue)
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
