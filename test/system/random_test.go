//go:build system

package system_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/sim"
	"gresgen/test/cluster"
)

var (
	randomNodes = flag.Int("nodes", 36, "random nodes to start under each Slurm")
	firstSeed   = flag.Uint64("seed", 1, "the first random node's seed")
)

// onRandomNodes runs a test on the same made-up nodes and policies under every version.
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
		// Beside shares, 22.05 takes each of a slice's files for a GPU.
		if m.Version != "22.05" || !slices.Contains(policy.Flags, "--mps") && !slices.Contains(policy.Flags, "--shards") {
			equal(t, "slurmd's GPUs", len(records(m)), len(m.Node.Devices())-len(policy.Excluded))
		}
		if log := m.Read("slurmd.log"); strings.Contains(log, "differs from hardware") || strings.Contains(log, "reconfigured socket") {
			t.Errorf("slurmd counts other sockets, cores or threads than the node line has:\n%s", m.Logs())
		}
	})
}
