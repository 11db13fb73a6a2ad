package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// Ageing is a node of whole GPUs that fail, leave the bus, come back and are replaced.
type Ageing struct {
	// Now is the hardware at the latest boot.
	Now *Node

	whole      *Node
	lost, gone map[string]bool
}

// NewAgeing starts from a healthy node.
func NewAgeing(node *Node) *Ageing {
	return &Ageing{Now: node, whole: node, lost: map[string]bool{}, gone: map[string]bool{}}
}

// Next makes one random thing happen to a random GPU, and reboots. It returns the GPU's address, and what happened.
func (a *Ageing) Next(r *rand.Rand) (pci, event string) {
	pci = a.whole.GPUs[r.IntN(len(a.whole.GPUs))].PCI
	// Mostly a GPU that is in trouble moves on, so that its stages follow each other.
	if ailing := slices.Concat(slices.Sorted(maps.Keys(a.lost)), slices.Sorted(maps.Keys(a.gone))); len(ailing) > 0 &&
		(len(ailing) > 1 || !oneIn(r, 3)) {
		pci = ailing[r.IntN(len(ailing))]
	}
	switch {
	case a.gone[pci] && oneIn(r, 2):
		event = "is replaced"
		a.whole = a.whole.Clone()
		a.whole.Serial = fmt.Sprint("replaced", r.Int())
		delete(a.gone, pci)
	case a.gone[pci], a.lost[pci] && oneIn(r, 3):
		event = "returns"
		delete(a.gone, pci)
		delete(a.lost, pci)
	case a.lost[pci], oneIn(r, 2):
		event = "leaves the bus"
		delete(a.lost, pci)
		a.gone[pci] = true
	default:
		event = "stops answering"
		a.lost[pci] = true
	}
	a.boot(r)
	return pci, event
}

func (a *Ageing) boot(r *rand.Rand) {
	node := a.whole.Clone()
	node.GPUs = slices.DeleteFunc(node.GPUs, func(gpu GPU) bool { return a.gone[gpu.PCI] })
	minors := r.Perm(len(node.GPUs))
	if !oneIn(r, 3) {
		slices.Sort(minors)
	}
	for i := range node.GPUs {
		gpu := &node.GPUs[i]
		gpu.Minor = minors[i]
		if a.lost[gpu.PCI] {
			gpu.State = Lost
		}
	}
	node.dropLinksToNowhere()
	a.Now = node
}
