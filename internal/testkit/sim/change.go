package sim

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Change is something that has happened to a node's hardware.
type Change struct {
	Name  string
	After *Node
	// Flags are what `gresgen sync` needs to accept the change, and UndoFlags what it needs once the node is as before.
	Flags, UndoFlags []string
}

// Clone returns a copy whose GPUs can be changed.
func (n *Node) Clone() *Node {
	clone := *n
	clone.GPUs = slices.Clone(n.GPUs)
	for i := range clone.GPUs {
		gpu := &clone.GPUs[i]
		gpu.NVLinks = maps.Clone(gpu.NVLinks)
		gpu.MIG = slices.Clone(gpu.MIG)
	}
	return &clone
}

// setModel puts a whole GPU of another model in the same slot.
func (g *GPU) setModel(model GPU) {
	g.Name = model.Name
	g.Architecture = model.Architecture
	g.ComputeCapability = model.ComputeCapability
	g.MemoryMiB = model.MemoryMiB
	g.CUDACores = model.CUDACores
	g.MIGCapable = model.MIGCapable
	g.MIG = nil
}

// dropLinksToNowhere keeps only the links between whole GPUs that are there.
func (n *Node) dropLinksToNowhere() {
	canLink := func(pci string) bool {
		return slices.ContainsFunc(n.GPUs, func(gpu GPU) bool { return gpu.PCI == pci && gpu.MIG == nil })
	}
	for _, gpu := range n.GPUs {
		maps.DeleteFunc(gpu.NVLinks, func(peer string, _ int) bool { return !canLink(peer) || !canLink(gpu.PCI) })
	}
}

// RandomChange changes the hardware of one of the group's hosts. It leaves a GPU to schedule,
// and the fenced one in its place.
func (g *Group) RandomChange(r *rand.Rand, host string) Change {
	node := g.Node(host)
	offered := node.GPUs
	if g.Fenced != "" {
		offered = offered[:len(offered)-1]
	}
	position := r.IntN(len(offered))
	gpu := &offered[position]
	change := Change{After: node}
	switch kind := r.IntN(8); {
	case kind == 0 && len(offered) > 1:
		change.Name = "a GPU is lost and fenced"
		gpu.State = Lost
		change.Flags = []string{"--exclude", gpu.PCI}
		change.UndoFlags = []string{"--include", gpu.PCI}
	case kind == 1 && len(offered) > 1:
		change.Name = "a GPU is lost and left out"
		gpu.State = Lost
		change.Flags = []string{"--skip-unavailable"}
	case kind == 2 && len(offered) > 1:
		change.Name = "a GPU is taken out"
		node.GPUs = slices.Delete(node.GPUs, position, position+1)
	case kind == 3 && len(offered) > 1:
		change.Name = "minors move"
		other := &offered[(position+1)%len(offered)]
		gpu.Minor, other.Minor = other.Minor, gpu.Minor
	case kind >= 6 && gpu.MIG != nil && oneIn(r, 3):
		change.Name = "MIG is turned off"
		gpu.MIG = nil
	case kind >= 5 && gpu.MIGCapable:
		change.Name = "a GPU is sliced anew"
		gpu.MIG = randomSlices(r, gpu.MemoryMiB)
	case oneIn(r, 2):
		change.Name = "a GPU is replaced by another model"
		gpu.setModel(pick(r, models[:7]...))
	default:
		change.Name = "a GPU is added"
		added := *gpu
		added.setModel(pick(r, *gpu, models[4]))
		added.PCI = "0012:01:00.0"
		added.Minor = 16
		added.NVLinks = nil
		node.GPUs = append(node.GPUs, added)
	}
	node.dropLinksToNowhere()
	return change
}
