package policy

import (
	"fmt"
	"slices"

	"gresgen/internal/text/hostlist"
)

// Resolve returns what is asked for a host, which may go by several names. It applies the file's
// top level, then the matching overrides in order, then the flags. An override matches one of
// the names, or the node name that the flags or the file's top level give the host.
func (f *File) Resolve(flags []Change, hostNames ...string) (Asked, error) {
	general := Apply(slices.Concat(f.changes, flags)...)
	if len(f.overrides) == 0 {
		return general, nil
	}
	// Options were validated when they were read.
	nodes, _ := hostlist.Expand(general.NodeName)
	var matching []int
	for _, name := range slices.Concat(hostNames, nodes) {
		matching = append(matching, f.byNode[name]...)
	}
	slices.Sort(matching)

	changes := slices.Clone(f.changes)
	for _, i := range slices.Compact(matching) {
		if len(nodes) > 1 && !f.overridesAll(i, nodes) {
			const problem = "%s: the override is for only some of %s, which share one probe; run gresgen for each kind of node"
			return Asked{}, fmt.Errorf(problem, f.overrides[i].origin, general.NodeName)
		}
		changes = append(changes, f.overrides[i].changes...)
	}
	return Apply(append(changes, flags...)...), nil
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
