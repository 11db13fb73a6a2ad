package generator

import (
	"slices"
	"strings"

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

// needsLinksForOrder reports whether only Links= can keep the MPS GPUs before the
// slices, which warnOfHiddenShares explains.
func (n *nodePlan) needsLinksForOrder() bool {
	return n.policy.KeepNVML && n.shareName() == slurm.MPS && n.schedulesSlices()
}

// warnOfHiddenShares is about Slurm's _get_dev_count, which finds a GPU's MPS count
// by the number at the end of its file name. An earlier slice whose last file ends
// in the same number is found instead, and has no shares.
func (n *nodePlan) warnOfHiddenShares(shared []*device) {
	if !n.policy.version().Has(slurm.InventsShareRecords) {
		return
	}
	lastNumber := func(d *device) string {
		name := n.spell(d.Files[len(d.Files)-1])
		return strings.TrimPrefix(name, strings.TrimRight(name, "0123456789"))
	}
	for _, gpu := range shared {
		hides := func(d *device) bool { return d.isSlice() && d.Index < gpu.Index && lastNumber(d) == lastNumber(gpu) }
		if slices.ContainsFunc(n.scheduled, hides) {
			n.warn("Slurm confuses %s with a MIG slice that it numbers earlier, so MPS jobs there get a thread "+
				"percentage of 0; drop --no-links, and list whole GPUs first in --type-order", gpu.source)
		}
	}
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
