package sitesync_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

var randomSites = flag.Uint64("sites", 200, "random sites to sync")

func TestRandomChangesAreSyncedAndUndone(t *testing.T) {
	// These sites have rare shapes: MPS on only some lines with a type, MPS without
	// types, a Titan's name on another card, two variants of one model, and two orders of the same types.
	seeds := []uint64{1262, 3417, 3789, 4218, 4260, 20230}
	// In these, a larger group has the same Gres= as the one from which the node is split.
	seeds = append(seeds, 9577, 10664, 11380, 11563)
	for seed := range *randomSites {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 0))
			random := sim.RandomSite(r)
			s := newSite(t, random.Lines, random.GresConf)
			s.files["nodes.conf"] = random.NodesConf
			s.version = []string{"22.05", "24.11", "26.05"}[seed%3]
			original := maps.Clone(s.files)

			group := random.Groups[r.IntN(len(random.Groups))]
			host := group.Hosts[r.IntN(len(group.Hosts))]
			change := group.RandomChange(r, host)
			t.Log(host, change.Name, change.Flags)
			// Half of the runs have the inventories of the whole site.
			var others []*sim.Node
			if seed%2 == 0 {
				others = nodesBesides(random, host)
			}
			s.isTrue("", append(others, group.Node(host))...)
			known := s.knownOfOthers(host)

			s.sync(strings.Join(change.Flags, " "), change.After)
			s.isTrue("", append(others, change.After)...)
			s.offersExactly(change.After, group.Fenced)
			expect.Equal(t, "the other nodes", s.knownOfOthers(host), known)

			if change.UndoFlags != nil {
				others = nil
			}
			s.sync(strings.Join(change.UndoFlags, " "), append(others, group.Node(host))...)
			s.offersExactly(group.Node(host), group.Fenced)
			expect.Equal(t, "the other nodes in the end", s.knownOfOthers(host), known)
			restored := []string{"slurm.conf", "nodes.conf"}
			// A reminder waits for a GPU that was added and is gone again, and a node does not go back to AutoDetect.
			// Lines that are written anew for moved minors keep their addresses, and lose a Links= that has only zeros.
			hasMoved := change.Name == "minors move"
			waits := strings.Contains(s.files["gres.conf"], "HadGPUs")
			if !waits && !hasMoved && s.load().DetectorOf(host).On() == group.Detects {
				restored = append(restored, "gres.conf")
			}
			for _, name := range restored {
				expect.Equal(t, name, s.files[name], original[name])
			}
		})
	}
}

func nodesBesides(random *sim.Site, host string) (nodes []*sim.Node) {
	for _, group := range random.Groups {
		for _, other := range group.Hosts {
			if other != host {
				nodes = append(nodes, group.Node(other))
			}
		}
	}
	return slices.Clip(nodes)
}

// knownOfOthers returns the keys and the gres.conf lines of every other node, in the order of the nodes.
func (s *site) knownOfOthers(host string) (known []string) {
	loaded := s.load()
	for _, def := range loaded.Conf.Defs {
		for _, name := range def.Names {
			if name == host {
				continue
			}
			known = append(known, fmt.Sprint(loaded.Conf.KeysOf(name)))
			for _, line := range loaded.Gres.For(name) {
				pairs := slices.DeleteFunc(
					slices.Clone(line.Pairs),
					func(p slurm.Pair) bool { return p.Is("NodeName") },
				)
				known = append(known, fmt.Sprint(pairs, line.Comment))
			}
		}
	}
	return known
}

// offersExactly compares the node's GPUs under Slurm with its description.
func (s *site) offersExactly(node *sim.Node, fenced string) {
	s.t.Helper()
	loaded := s.load()
	target := s.targets(loaded, only(node))[0]
	for _, finding := range check.Errors(loaded, target) {
		s.t.Fatalf("check finds %s [%s] in\n%s", finding.Message, finding.Rule, s)
	}
	var got, want []string
	for _, bound := range loaded.Resolve(target).Bound(slurm.GPU) {
		got = append(got, strings.Join(bound.Real, ","))
	}
	for _, d := range node.Devices() {
		if d.GPU.State == sim.Working && d.GPU.PCI != fenced {
			want = append(want, strings.Join(d.Files, ","))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	expect.Equal(s.t, "the GPUs of "+node.Host, got, want)
}
