package generator

import (
	"slices"

	"gresgen/internal/slurm"
)

// order puts the scheduled devices in the order of their lines and of Gres=: by
// type, with whole GPUs first. It then gives each the number that Slurm will.
func (n *nodePlan) order() error {
	slices.SortStableFunc(n.scheduled, wholeGPUsFirst)
	types := slices.Clone(n.policy.TypeOrder)
	for _, typ := range n.policy.TypeOrder {
		isUsed := slices.ContainsFunc(n.scheduled, func(d *device) bool { return d.Type == typ })
		if len(n.scheduled) > 0 && !isUsed {
			n.warn("--type-order names %s, which no device has as its type", typ)
		}
	}
	for _, d := range n.scheduled {
		if !slices.Contains(types, d.Type) {
			types = append(types, d.Type)
		}
	}
	slices.SortStableFunc(n.scheduled, func(a, b *device) int {
		return slices.Index(types, a.Type) - slices.Index(types, b.Type)
	})
	n.number(n.scheduled)
	if n.policy.KeepNVML {
		n.number(n.inAutoDetectOrder())
	}
	return nil
}

func (n *nodePlan) number(devices []*device) {
	for i, d := range devices {
		d.Index = i
	}
}

func wholeGPUsFirst(a, b *device) int {
	switch {
	case a.isSlice() == b.isSlice():
		return 0
	case a.isSlice():
		return 1
	}
	return -1
}

// inAutoDetectOrder sorts as Slurm does while AutoDetect is on. Lines with Links=
// come first, and the column of their -1 keeps them in the order that they have.
func (n *nodePlan) inAutoDetectOrder() []*device {
	withLinks := n.writesLinks()
	records := make(map[*device]slurm.Record, len(n.scheduled))
	for _, d := range n.scheduled {
		record := slurm.Record{Files: n.spelledFiles(d)}
		if withLinks && !d.isSlice() {
			record.Links = append(make([]int, d.Index), -1)
		}
		records[d] = record
	}
	return slices.SortedStableFunc(slices.Values(n.scheduled), func(a, b *device) int {
		return slurm.AutoDetectOrder(records[a], records[b])
	})
}
