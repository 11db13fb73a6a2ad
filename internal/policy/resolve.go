package policy

import (
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/internal/text/hostlist"
)

// Resolve returns a host's settings. It applies the file's top level, then the
// matching overrides in order, then the flags. An override matches the host's
// name, or the node name that the flags or the file's top level give the host.
func (f *File) Resolve(host string, flags []Change) (Settings, error) {
	changes, err := f.Changes(flags, host)
	return Apply(generator.Policy{}, changes), err
}

// Changes returns what Resolve applies, for a host that may go by several names.
func (f *File) Changes(flags []Change, hostNames ...string) ([]Change, error) {
	if len(f.overrides) == 0 {
		return slices.Concat(f.changes, flags), nil
	}
	nodeName := Apply(generator.Policy{}, slices.Concat(f.changes, flags)).NodeName
	// Options were validated when they were read.
	nodes, _ := hostlist.Expand(nodeName)
	var matching []int
	for _, name := range slices.Concat(hostNames, nodes) {
		matching = append(matching, f.byNode[name]...)
	}
	slices.Sort(matching)

	changes := slices.Clone(f.changes)
	for _, i := range slices.Compact(matching) {
		if len(nodes) > 1 && !f.overridesAll(i, nodes) {
			return nil, fmt.Errorf(
				"%s: the override is for only some of %s, which share one probe; run gresgen for each kind of node",
				f.overrides[i].origin, nodeName)
		}
		changes = append(changes, f.overrides[i].changes...)
	}
	return append(changes, flags...), nil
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

// Apply returns a policy with changes made to it. It may append to the policy's lists.
func Apply(base generator.Policy, changes []Change) Settings {
	settings := Settings{Policy: base}
	for _, change := range changes {
		change(&settings)
	}
	return settings
}
