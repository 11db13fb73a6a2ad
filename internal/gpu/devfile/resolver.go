package devfile

import (
	"path"

	"gresgen/generator/inventory"
)

// Lookup asks a node's own file system where a path leads.
type Lookup func(file string) (target string, exists bool)

// Resolver says which device a path means.
type Resolver struct {
	inv    *inventory.Inventory
	lookup Lookup
	// byStableName is made when it is first needed, since most sites have no such names.
	byStableName map[string]string
}

// NewResolver returns a resolver for one node. Inv is nil if the hardware is not
// known, and lookup is nil for every node but this one.
func NewResolver(inv *inventory.Inventory, lookup Lookup) *Resolver {
	return &Resolver{inv: inv, lookup: lookup}
}

// Resolve returns the driver's name for the file at a path. If that cannot be
// known, it returns the path in its shortest form. A stable name resolves to the
// file that it should point to, even if the link is missing or stale.
func (r *Resolver) Resolve(file string) string {
	if IsGPU(file) || IsCap(file) {
		return file
	}
	clean := path.Clean(file)
	if IsStable(clean) {
		return r.stableTarget(clean)
	}
	if r.lookup != nil {
		if target, exists := r.lookup(file); exists {
			return target
		}
	}
	return clean
}

func (r *Resolver) stableTarget(name string) string {
	if r.inv == nil {
		return name
	}
	if r.byStableName == nil {
		r.byStableName = map[string]string{}
		dir := PinnedDir(r.inv)
		for file, stableName := range StableNames(r.inv) {
			r.byStableName[stableName] = file
			r.byStableName[Pin(stableName, dir)] = file
		}
	}
	if file, known := r.byStableName[name]; known {
		return file
	}
	return name
}
