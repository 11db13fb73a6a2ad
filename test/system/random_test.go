//go:build system

package system_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gresgen/internal/sim"
	"gresgen/test/cluster"
)

var (
	randomNodes = flag.Int("nodes", 36, "random nodes to start under each Slurm")
	firstSeed   = flag.Uint64("seed", 1, "the first random node's seed")
)

// onRandomNodes runs a test on the same random nodes and policies under every version.
func onRandomNodes(t *testing.T, count int, test func(*testing.T, *cluster.Machine, sim.Policy, *rand.Rand)) {
	t.Helper()
	for i := range count {
		for _, slurm := range slurms {
			seed := *firstSeed + uint64(i)
			t.Run(fmt.Sprintf("seed%d/%s", seed, slurm.Version), func(t *testing.T) {
				t.Parallel()
				r := rand.New(rand.NewPCG(seed, 0))
				node := sim.Random(r)
				policy := sim.RandomPolicy(r, node)
				test(t, cluster.Boot(t, slurm, node), policy, r)
			})
		}
	}
}

func TestRandomNodesReachIdle(t *testing.T) {
	onRandomNodes(t, *randomNodes, func(t *testing.T, m *cluster.Machine, policy sim.Policy, _ *rand.Rand) {
		deploy(m, policy.Flags...)
		hasShares := slices.Contains(policy.Flags, "--mps") || slices.Contains(policy.Flags, "--shards")
		// With shares, 22.05 counts each of a slice's files as a GPU.
		miscounts := hasShares && m.Version == "22.05"
		if !miscounts {
			equal(t, "slurmd's GPUs", len(records(m)), len(m.Node.Devices())-len(policy.Excluded))
		}
		if slurmdCountsDiffer(m) {
			t.Errorf("slurmd counts other sockets, cores or threads than the node line has:\n%s", m.Logs())
		}
	})
}
