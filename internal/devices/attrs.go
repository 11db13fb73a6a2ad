package devices

import (
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Attr is a no_consume GRES, such as the GPUs' memory.
type Attr struct {
	Name   string
	Amount uint64
	// Fact is gresgen's comment for what the amount stands for, or "" for a number of the admin's own.
	Fact string

	// line is nil if only Gres= has the attribute.
	line *slurm.GresLine
}

// attrsOf returns those of the node's GRES that --attr could have written.
func attrsOf(n *slurm.Node) (attrs []Attr) {
	for _, entry := range n.Def.Offers {
		lines := n.LinesOf(entry.Name)
		// Only Gres= can say no_consume, and a new node has none yet.
		isMemoryOfNewNode := n.Site.Conf.Def(n.Name) == nil && slices.ContainsFunc(lines, (*slurm.GresLine).StatesGPUMemory)
		if !entry.NoConsume && !isMemoryOfNewNode || entry.Type != "" {
			continue
		}
		_, err := generator.ParseAttr(entry.Name + "=" + slurm.FormatCount(entry.Count))
		switch {
		case err != nil:
		case len(lines) == 0:
			attrs = append(attrs, Attr{Name: entry.Name, Amount: entry.Count})
		case len(lines) == 1 && lines[0].Files == nil:
			attrs = append(attrs, Attr{Name: entry.Name, Amount: entry.Count, line: lines[0]})
		}
	}
	return attrs
}

// Updated returns an attribute with the amount that the offered devices have, if it stands for a fact of theirs.
func (t *Table) Updated(a Attr) Attr {
	var amountOf func(inventory.Device) uint64
	updated := a
	switch {
	case a.line == nil:
		return a
	case a.line.HasComment(slurm.NominalMemoryComment):
		amountOf, updated.Fact = nominalMemoryOf, slurm.NominalMemoryComment
	case a.line.StatesGPUMemory() && t.smallest(memoryOf) < a.Amount && a.Amount <= t.smallest(nominalMemoryOf):
		// The card is sold with this much.
		return a
	case a.line.StatesGPUMemory():
		amountOf, updated.Fact = memoryOf, slurm.MemoryComment
	case a.line.HasComment(slurm.CUDACoresComment):
		amountOf, updated.Fact = cudaCoresOf, slurm.CUDACoresComment
	default:
		return a
	}
	updated.Amount = t.smallest(amountOf)
	isSetLower := a.Amount < updated.Amount && !a.line.HasComment(updated.Fact) && (t.IsConfigured() || t.hasTwin)
	if updated.Amount == 0 || isSetLower {
		return a
	}
	return updated
}

// smallest returns the least that a fact is for any offered device, or 0 if that is not known.
func (t *Table) smallest(amountOf func(inventory.Device) uint64) uint64 {
	var amounts []uint64
	for _, slot := range t.Offered() {
		amounts = append(amounts, amountOf(slot.Device))
	}
	if len(amounts) == 0 {
		return 0
	}
	return slices.Min(amounts)
}

func memoryOf(d inventory.Device) uint64 { return uint64(gpuname.MemoryGiB(d)) << 30 }

func nominalMemoryOf(d inventory.Device) uint64 { return uint64(gpuname.NominalMemoryGB(d)) << 30 }

func cudaCoresOf(d inventory.Device) uint64 {
	if d.Slice != nil {
		return 0
	}
	return uint64(d.GPU.CUDACores)
}
