package generator

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// census counts a fleet's kinds of machine. A GPU that is not even on the bus
// leaves no trace on its own node, and shows only beside otherwise identical nodes.
type census map[cpuKind]map[string]*gpuSet

type cpuKind struct{ packages, cpus int }

// gpuSet is one set of GPUs, and the hosts that have it.
type gpuSet struct {
	models []string // sorted, one for each GPU
	hosts  []string
	// unconfirmed are the hosts whose count no --expect confirms.
	unconfirmed []string
}

func (c census) add(n *nodePlan, hosts []string) {
	models := make([]string, len(n.inv.GPUs))
	for i := range models {
		models[i] = n.inv.GPUs[i].Model
	}
	slices.Sort(models)
	cpu := cpuKind{packages: len(n.inv.CPU.Packages), cpus: n.layout.CPUs()}
	if c[cpu] == nil {
		c[cpu] = map[string]*gpuSet{}
	}
	key := strings.Join(models, "\n")
	if c[cpu][key] == nil {
		c[cpu][key] = &gpuSet{models: models}
	}
	set := c[cpu][key]
	set.hosts = append(set.hosts, hosts...)
	if n.policy.Expect == 0 {
		set.unconfirmed = append(set.unconfirmed, hosts...)
	}
}

// missingGPUs warns of nodes that have the CPUs of others but only some of their GPUs.
func (c census) missingGPUs() []Notice {
	var notices []Notice
	for _, sets := range c {
		for _, smaller := range sets {
			larger := commonestSuperset(smaller, sets)
			if larger == nil || len(smaller.unconfirmed) == 0 {
				continue
			}
			notices = append(notices, Notice{Level: Warning, Text: fmt.Sprintf(
				"%s: has %s, fewer than the %d of %s, which is otherwise the same; "+
					"look for a missing GPU, or set its `expect` in the config",
				hostlist.Compress(smaller.unconfirmed), text.Count(len(smaller.models), "GPU"),
				len(larger.models), hostlist.Compress(larger.hosts))})
		}
	}
	return notices
}

func commonestSuperset(smaller *gpuSet, sets map[string]*gpuSet) (commonest *gpuSet) {
	for _, key := range slices.Sorted(maps.Keys(sets)) {
		other := sets[key]
		if isPartOf(smaller.models, other.models) && (commonest == nil || len(other.hosts) > len(commonest.hosts)) {
			commonest = other
		}
	}
	return commonest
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
