//go:build system

package system_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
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
	t.Parallel()
	onRandomNodes(t, *randomNodes, func(t *testing.T, m *cluster.Machine, policy sim.Policy, r *rand.Rand) {
		policy.AddFileNames(r)
		m.Run("gresgen", "link")
		warnings := m.Try(append([]string{"gresgen"}, policy.Flags...)...).Stderr
		if strings.Contains(warnings, "before Slurm 24.11 --keep-nvml stops slurmd") && m.Version < "24.11" {
			m.Configure(generate(m, policy.Flags...))
			expect.Equal(t, "the state that gresgen warned of", m.Start(), cluster.SlurmdExits)
			return
		}
		m.MustStart(generate(m, policy.Flags...))
		var wantErrors []string
		if leavesATwinOpen(m.Node, policy) {
			wantErrors = []string{"gpu-left-open"}
		}
		expect.Equal(t, "check's errors", errorRules(t, m), wantErrors)
		expectConfinedJob(t, m, policy)

		hasShares := slices.Contains(policy.Flags, "--mps") || slices.Contains(policy.Flags, "--shards")
		// With shares, 22.05 counts each of a slice's files as a GPU.
		miscounts := hasShares && m.Version == "22.05"
		if !miscounts {
			expect.Equal(t, "slurmd's GPUs", len(records(m)), len(m.Node.Devices())-len(policy.Excluded))
		}
		if slurmdCountsDiffer(m) {
			t.Errorf("slurmd counts other sockets, cores or threads than the node line has:\n%s", m.Logs())
		}
	})
}

// leavesATwinOpen reports whether an excluded GPU has no fence, while jobs get others of its model.
func leavesATwinOpen(node *sim.Node, policy sim.Policy) bool {
	scheduled, open := map[string]bool{}, []string{}
	for _, d := range node.Devices() {
		switch {
		case d.Profile != "":
		case !slices.Contains(policy.Excluded, d.UUID):
			scheduled[d.GPU.Name] = true
		case policy.Fence == "off":
			open = append(open, d.GPU.Name)
		}
	}
	return slices.ContainsFunc(open, func(model string) bool { return scheduled[model] })
}

// errorRules returns the rules for which a live check reports an error.
func errorRules(t *testing.T, m *cluster.Machine) (rules []string) {
	t.Helper()
	var verdict struct{ Findings []check.Finding }
	result := m.Try("gresgen", "check", "--json")
	if err := json.Unmarshal([]byte(result.Stdout), &verdict); err != nil {
		t.Fatalf("%v: %s", err, result)
	}
	for _, finding := range verdict.Findings {
		if finding.Severity == check.Error {
			rules = append(rules, finding.Rule)
		}
	}
	return slices.Compact(rules)
}

// expectConfinedJob runs a job for one GPU, wherever the policy leaves no file open.
func expectConfinedJob(t *testing.T, m *cluster.Machine, policy sim.Policy) {
	t.Helper()
	isEnforced := policy.Fence == "nic" || policy.Fence != "off" && m.Version != "22.05"
	hasShares := slices.Contains(policy.Flags, "--mps") || slices.Contains(policy.Flags, "--shards")
	// With shares, 22.05 counts each of a slice's files as a GPU.
	if len(policy.Excluded) > 0 && !isEnforced || hasShares && m.Version == "22.05" {
		return
	}
	if d := deviceOf(t, m, m.Srun("--gres=gpu:1")[0].Open); slices.Contains(policy.Excluded, d.UUID) {
		t.Errorf("the job got the excluded device %v", d.Files)
	}
}
