package generator

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// census counts a fleet's kinds of machine. A GPU that is not even on the bus
// leaves no trace on its own node, and shows only beside the node's likes.
type census map[cpuKind]map[string]*build

type cpuKind struct{ packages, cpus int }

// build is one set of GPUs, and the hosts that have it.
type build struct {
	models []string // sorted, one for each GPU
	hosts  []string
	// unchecked are the hosts whose count no --expect vouches for.
	unchecked []string
}

func (c *census) add(n *nodePlan, hosts []string) {
	models := make([]string, len(n.inv.GPUs))
	for i := range models {
		models[i] = n.inv.GPUs[i].Model
	}
	slices.Sort(models)
	cpu, key := cpuKind{len(n.inv.CPU.Packages), n.layout.CPUs()}, strings.Join(models, "\n")
	if *c == nil {
		*c = census{}
	}
	if (*c)[cpu] == nil {
		(*c)[cpu] = map[string]*build{}
	}
	b := (*c)[cpu][key]
	if b == nil {
		b = &build{models: models}
		(*c)[cpu][key] = b
	}
	if b.hosts = append(b.hosts, hosts...); n.policy.Expect == 0 {
		b.unchecked = append(b.unchecked, hosts...)
	}
}

// shortNodes warns of nodes that have the CPUs of others but only some of their GPUs.
func (c census) shortNodes() []Notice {
	var notices []Notice
	for _, builds := range c {
		keys := slices.Sorted(maps.Keys(builds))
		for _, short := range builds {
			var like *build
			for _, key := range keys {
				if other := builds[key]; isPartOf(short.models, other.models) && (like == nil || len(other.hosts) > len(like.hosts)) {
					like = other
				}
			}
			if like != nil && len(short.unchecked) > 0 {
				notices = append(notices, Notice{Warning, fmt.Sprintf(
					"%s: has %s, fewer than the %d of %s, which is otherwise like it; look for a missing GPU, or set its `expect` in the config",
					hostlist.Compress(short.unchecked), text.Count(len(short.models), "GPU"), len(like.models), hostlist.Compress(like.hosts))})
			}
		}
	}
	return notices
}

// isPartOf reports whether one sorted list is another with something left out.
func isPartOf(part, whole []string) bool {
	shorter := len(part) < len(whole)
	for _, model := range whole {
		if len(part) > 0 && part[0] == model {
			part = part[1:]
		}
	}
	return shorter && len(part) == 0
}
