package sitesync_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gresgen/internal/change/sitesync"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/text/hostlist"
)

// A roll-out changes a cluster in batches, and must leave exactly the patch that was reviewed.

// fleetChange is what happens to some of a site's nodes, and the command that follows it.
type fleetChange struct {
	name        string
	nodes       []*sim.Node
	flags       string
	isMigration bool
}

var randomRequests = []string{
	"--feature model --feature nominal-memory",
	"--type all={{.Type}}x",
	"--type-style short",
	"--attr gmem=nominal-memory",
	"--device-names stable",
	"--keep-nvml",
	"--no-cores --no-links",
	"--gpu-flags no_gpu_env",
	"--SHARE 4",
	"--SHARE 0",
	"--exclude FIRST --reason ticket 4711",
	"--omit FIRST",
}

func randomFleetChange(r *rand.Rand, site *sim.Site) fleetChange {
	group := site.Groups[r.IntN(len(site.Groups))]
	var change fleetChange
	// Either all of a group's nodes change, or only some.
	hosts := group.Hosts[:len(group.Hosts)-r.IntN(2)]
	switch kind := r.IntN(6); kind {
	case 0:
		change.name = "each node's hardware changes in its own way"
		for _, host := range hosts {
			change.nodes = append(change.nodes, group.RandomChange(r, host).After)
		}
		change.flags = "--skip-unavailable"
	case 1:
		seed := r.Uint64()
		for _, host := range hosts {
			same := group.RandomChange(rand.New(rand.NewPCG(seed, 0)), host)
			change.name = "on each node, " + same.Name
			change.flags = strings.Join(same.Flags, " ")
			change.nodes = append(change.nodes, same.After)
		}
	case 2:
		change.name = "nodes are added"
		for _, host := range []string{"new1", "new2", "new3"} {
			change.nodes = append(change.nodes, group.Node(host))
		}
	case 3:
		change = fleetChange{name: "the site is migrated", nodes: nodesBesides(site, ""), isMigration: true}
		change.flags = []string{"", "--keep-nvml", "--device-names stable"}[r.IntN(3)]
	default:
		share := "--shards"
		if strings.Contains(site.Lines, "vram,mps") {
			share = "--mps"
		}
		fillIn := strings.NewReplacer("--SHARE", share, "FIRST", group.Hardware.GPUs[0].PCI)
		change.flags = fillIn.Replace(randomRequests[r.IntN(len(randomRequests))])
		change.name = "a request"
		for _, host := range hosts {
			change.nodes = append(change.nodes, group.Node(host))
		}
		if kind == 5 && !strings.Contains(change.flags, ":00.0") {
			change.nodes = nodesBesides(site, "")
		}
	}
	return change
}

// apply changes some nodes, with the inventories of all at hand, as `--nodes` does.
func (s *site) apply(change fleetChange, batch []*sim.Node) error {
	loaded := s.load()
	isInBatch := func(node *sim.Node) bool { return slices.Contains(batch, node) }
	request := sitesync.Request{
		Site:    loaded,
		Targets: s.targets(loaded, batch),
		Others:  s.targets(loaded, slices.DeleteFunc(slices.Clone(change.nodes), isInBatch)),
		Asked:   asking(s.t, change.flags),
		Like:    s.like,
	}
	slices.SortFunc(request.Targets, func(a, b slurm.Target) int { return hostlist.Compare(a.Name, b.Name) })
	run := sitesync.Sync
	if change.isMigration {
		run = sitesync.Migrate
	}
	result, err := run(request)
	if err != nil {
		return err
	}
	for path, content := range result.Files {
		s.files[strings.TrimPrefix(path, etc)] = content
	}
	return result.Broken
}

// expectBatchesLikeOnePatch reports whether the change can be made at all.
func (s *site) expectBatchesLikeOnePatch(r *rand.Rand, change fleetChange) bool {
	s.t.Helper()
	original := maps.Clone(s.files)
	if err := s.apply(change, change.nodes); err != nil {
		return false
	}
	atOnce := s.files
	s.files = original
	nodes := slices.Clone(change.nodes)
	r.Shuffle(len(nodes), func(i, k int) { nodes[i], nodes[k] = nodes[k], nodes[i] })
	for len(nodes) > 0 {
		size := min(1+r.IntN(2), len(nodes))
		s.t.Log("a batch starts with", nodes[0].Host)
		s.must(s.apply(change, nodes[:size]))
		nodes = nodes[size:]
	}
	for name, content := range atOnce {
		expect.Equal(s.t, change.name+" "+change.flags+": "+name, s.files[name], content)
	}
	return true
}

func TestBatchesInAnyOrderEndLikeOnePatch(t *testing.T) {
	var refused atomic.Uint64
	t.Run("sites", func(t *testing.T) {
		seeds := []uint64{
			3437,             // Three nodes need their slices in different orders.
			5687, 8446, 9921, // Several nodes gain a GPU, on different sockets.
			6415,  // A node is alone on its line.
			7580,  // New nodes go beside two lines with AutoDetect=off.
			8388,  // Two lines have the same models and total, but other counts.
			10295, // AutoDetect forces one lower-case type on a site that uses capitals.
		}
		for seed := range *randomSites {
			seeds = append(seeds, seed)
		}
		for _, seed := range seeds {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
				t.Parallel()
				r := rand.New(rand.NewPCG(seed, 1))
				random := sim.RandomSite(r)
				s := newSite(t, random.Lines, random.GresConf)
				s.files["nodes.conf"] = random.NodesConf
				s.version = []string{"22.05", "24.11", "26.05"}[seed%3]
				change := randomFleetChange(r, random)
				if change.nodes[0].Host == "new1" && r.IntN(2) == 0 {
					s.like = random.Groups[0].Hosts[0]
				}
				if !s.expectBatchesLikeOnePatch(r, change) {
					refused.Add(1)
				}
			})
		}
	})
	if refused.Load() > *randomSites/8 {
		t.Errorf("%d of %d changes are refused, and so prove nothing", refused.Load(), *randomSites)
	}
}

func TestBatchesKeepEachWayToLayOutAFile(t *testing.T) {
	const line = "Name=gpu Type=a100 File=/dev/nvidia[0-3]\n"
	const stable = "Name=gpu Type=a100 File=/dev/gresgen/gpu[0-3]\n"
	for layout, lists := range map[string][]string{
		"one line for all nodes":          {""},
		"a line for each node":            {"g1", "g2", "g3", "g4"},
		"a line for each node, backwards": {"g4", "g3", "g2", "g1"},
	} {
		write := func(line string) (text string) {
			for _, list := range lists {
				text += strings.TrimPrefix("NodeName="+list+" "+line, "NodeName= ")
			}
			return text
		}
		for seed := range uint64(10) {
			s := newSite(t, "GresTypes=gpu\nNodeName=g[1-4]"+quadCPUs+"Gres=gpu:a100:4\n", write(line))
			change := fleetChange{name: layout, flags: "--device-names stable", nodes: only(quad("g1"), quad("g2"), quad("g3"), quad("g4"))}
			expect.Same(t, s.expectBatchesLikeOnePatch(rand.New(rand.NewPCG(seed, 0)), change), true)
			expect.Equal(t, layout, s.files["gres.conf"], write(stable))
		}
	}
}

func TestEqualLinesThatAnAdminKeepsApartStayApart(t *testing.T) {
	const line = " Name=gpu Type=a100 File=/dev/nvidia[0-3]\n"
	const racks = "NodeName=g[5-8]" + line + "NodeName=g[1-4]" + line + "NodeName=h[1-2]" + line
	s := newSite(t, "GresTypes=gpu,excluded\nNodeName=g[1-8],h[1-2]"+quadCPUs+"Gres=gpu:a100:4\n", racks)
	s.sync("--exclude /dev/nvidia3", quad("g2"))
	expect.Contains(t, s.files["gres.conf"], "NodeName=g[5-8]"+line+"NodeName=g[1,3-4]"+line, "\nNodeName=h[1-2]"+line)
	s.sync("--include /dev/nvidia3", quad("g2"))
	expect.Equal(t, "gres.conf", s.files["gres.conf"], racks)
}

func TestTwoNewModelsNeverGetOneType(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=g[1-3]"+quadCPUs+"Gres=gpu:v100:4\n", "NodeName=g[1-3] Name=gpu Type=v100 File=/dev/nvidia[0-3]\n")
	small := quadOf("g1", "NVIDIA A100-PCIE-40GB", 40960)
	large := quadOf("g2", "NVIDIA A100-SXM4-80GB", 81920)
	change := fleetChange{name: "the cards are replaced", nodes: only(small, large)}
	expect.Same(t, s.expectBatchesLikeOnePatch(rand.New(rand.NewPCG(1, 0)), change), true)
	expect.Contains(t, s.files["gres.conf"], "g1 Name=gpu Type=a100_pcie_40gb ", "g2 Name=gpu Type=a100_sxm4_80gb ")
}

func TestAGPUWhoseLineAnAdminRemovedRejoinsItsTwins(t *testing.T) {
	const first = "NodeName=g[1-3] Name=gpu Type=a100 File=/dev/nvidia[0-2]\n"
	const last = " Name=gpu Type=a100 File=/dev/nvidia3 Cores=8-15\n"
	nodeLines := "NodeName=g[1-2]" + quadCPUs + "Gres=gpu:a100:4\nNodeName=g3" + quadCPUs + "Gres=gpu:a100:3\n"
	s := newSite(t, "GresTypes=gpu\n"+nodeLines, first+"NodeName=g[1-2]"+last)
	s.sync("", quad("g3"))
	expect.Equal(t, "gres.conf", s.files["gres.conf"], first+"NodeName=g[1-3]"+last)
}
