package inventory

import (
	"encoding/binary"
	"sync"
)

// A fleet has few kinds of CPU, and each node's layout is needed many times.
var knownLayouts layoutCache

type layoutKey struct {
	topology        string
	model           SocketModel
	efficiencyCores bool
}

type layoutCache struct {
	mutex   sync.Mutex
	layouts map[layoutKey]Layout
}

func (c *layoutCache) get(key layoutKey) (Layout, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	layout, isKnown := c.layouts[key]
	return layout, isKnown
}

func (c *layoutCache) put(key layoutKey, layout Layout) {
	const most = 256
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.layouts == nil || len(c.layouts) == most {
		c.layouts = map[layoutKey]Layout{}
	}
	c.layouts[key] = layout
}

// fingerprint is the same only for equal topologies. Each list is preceded by its length.
func (t *Topology) fingerprint() string {
	out := make([]byte, 0, 2048)
	addSets := func(sets ...CPUSet) {
		out = binary.AppendUvarint(out, uint64(len(sets)))
		for _, set := range sets {
			out = binary.AppendUvarint(out, uint64(len(set.words)))
			for _, word := range set.words {
				out = binary.AppendUvarint(out, word)
			}
		}
	}
	addSets(t.Packages...)
	addSets(t.NUMANodes...)
	addSets(t.L3Groups...)
	addSets(t.Efficiency)
	for _, run := range t.Cores {
		addSets(run.First)
		out = binary.AppendUvarint(out, uint64(len(run.ThreadOffsets)))
		for _, offset := range run.ThreadOffsets {
			out = binary.AppendVarint(out, int64(offset))
		}
	}
	return string(out)
}
