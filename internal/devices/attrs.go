package devices

import (
	"slices"

	"gresgen/generator"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// Attr is a no_consume GRES, such as the GPUs' memory.
type Attr struct {
	Name   string
	Amount uint64
	// Fact is what the amount stands for, or nil for a number of the admin's own.
	Fact *gpuname.Fact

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
	if a.line == nil {
		return a
	}
	updated := a
	updated.Fact = a.line.Fact()
	if updated.Fact == nil && a.line.StatesGPUMemory() {
		updated.Fact = gpuname.Memory
	}
	if updated.Fact == nil {
		return a
	}
	updated.Amount = t.smallest(updated.Fact)
	isAsSold := updated.Fact == gpuname.Memory && updated.Amount < a.Amount && a.Amount <= t.smallest(gpuname.NominalMemory)
	isSetLower := a.Amount < updated.Amount && a.line.Fact() == nil && (t.IsConfigured() || t.hasTwin)
	if updated.Amount == 0 || isAsSold || isSetLower {
		return a
	}
	return updated
}

// smallest returns the least that a fact is for any offered device, or 0 if that is not known.
func (t *Table) smallest(fact *gpuname.Fact) uint64 {
	var amounts []uint64
	for _, slot := range t.Offered() {
		amounts = append(amounts, fact.Of(slot.Device))
	}
	if len(amounts) == 0 {
		return 0
	}
	return slices.Min(amounts)
}
