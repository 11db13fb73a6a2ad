package sim

import (
	"math/rand/v2"
	"slices"
)

// Reshuffled returns the same hardware after a boot that gave its GPUs other
// minors, and its MIG instances other ids and indexes.
func (n *Node) Reshuffled(r *rand.Rand) *Node {
	after := *n
	after.GPUs = slices.Clone(n.GPUs)
	for position, minor := range r.Perm(len(after.GPUs)) {
		gpu := &after.GPUs[position]
		gpu.Minor = minor
		gpu.MIG = reshuffledSlices(r, gpu.MIG)
	}
	return &after
}

func reshuffledSlices(r *rand.Rand, before []Slice) []Slice {
	gpuInstances := r.Perm(maxGPUInstances)
	computeInstances := r.Perm(maxComputeInstances)
	after := slices.Clone(before)
	for i, s := range before {
		after[i].GI = gpuInstances[s.GI]
		after[i].CI = computeInstances[s.CI]
		after[i].Index = nil
	}
	r.Shuffle(len(after), func(a, b int) { after[a], after[b] = after[b], after[a] })
	return after
}
