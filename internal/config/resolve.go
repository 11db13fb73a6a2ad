package config

import (
	"fmt"
	"slices"

	"gresgen/internal/hostlist"
)

// Resolve returns a host's settings: the file's, then its matching overrides in
// order, then the flags. An override matches the host's name, or the node name
// that the flags or the file's top level give it.
func (f *File) Resolve(host string, flags []Change) (Settings, error) {
	plain := apply(f.changes, flags)
	if len(f.overrides) == 0 {
		return plain, nil
	}
	matching := slices.Clone(f.byNode[host])
	// Options were validated when they were read.
	names, _ := hostlist.Expand(plain.NodeName)
	for _, name := range names {
		matching = append(matching, f.byNode[name]...)
	}
	slices.Sort(matching)

	changes := slices.Clone(f.changes)
	for _, i := range slices.Compact(matching) {
		if len(names) > 1 && slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(f.byNode[name], i) }) {
			return Settings{}, fmt.Errorf("%s: the override is for only some of %s, which share one probe; run gresgen for each kind of node", f.overrides[i].origin, plain.NodeName)
		}
		changes = append(changes, f.overrides[i].changes...)
	}
	return apply(changes, flags), nil
}

func apply(file, flags []Change) (s Settings) {
	for _, change := range slices.Concat(file, flags) {
		change(&s)
	}
	return s
}
