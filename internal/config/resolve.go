package config

import (
	"fmt"
	"slices"

	"gresgen/internal/hostlist"
)

// Resolve returns a host's settings. It applies the file's top level, then the
// matching overrides in order, then the flags. An override matches the host's
// name, or the node name that the flags or the file's top level give the host.
func (f *File) Resolve(host string, flags []Change) (Settings, error) {
	base := apply(f.changes, flags)
	if len(f.overrides) == 0 {
		return base, nil
	}
	matching := slices.Clone(f.byNode[host])
	// Options were validated when they were read.
	names, _ := hostlist.Expand(base.NodeName)
	for _, name := range names {
		matching = append(matching, f.byNode[name]...)
	}
	slices.Sort(matching)

	changes := slices.Clone(f.changes)
	for _, i := range slices.Compact(matching) {
		if len(names) > 1 && !f.overridesAll(i, names) {
			return Settings{}, fmt.Errorf(
				"%s: the override is for only some of %s, which share one probe; run gresgen for each kind of node",
				f.overrides[i].origin, base.NodeName)
		}
		changes = append(changes, f.overrides[i].changes...)
	}
	return apply(changes, flags), nil
}

// overridesAll reports whether the override with this index names all the nodes.
func (f *File) overridesAll(index int, nodes []string) bool {
	for _, node := range nodes {
		if !slices.Contains(f.byNode[node], index) {
			return false
		}
	}
	return true
}

func apply(file, flags []Change) (s Settings) {
	for _, change := range slices.Concat(file, flags) {
		change(&s)
	}
	return s
}
