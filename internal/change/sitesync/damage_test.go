package sitesync_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

func (s *site) findings(nodes ...*sim.Node) (said string) {
	loaded := s.load()
	for _, f := range check.Run(loaded, s.targets(loaded, nodes), check.Options{}) {
		said += fmt.Sprintf("%s %s: %s; %s\n", f.Severity, f.Rule, f.Message, f.Fix)
	}
	return said
}

func withoutGPU(node *sim.Node, position int) *sim.Node {
	node.GPUs = slices.Delete(node.GPUs, position, position+1)
	for i := range node.GPUs {
		node.GPUs[i].Minor = i
	}
	return node
}

var lives = flag.Uint64("lives", 150, "random sequences of failure, sync and return")

// test/system runs the same sequences with real jobs.
func TestAnExcludedGPUNeverReachesAJobAndNoHealthyOneIsOpen(t *testing.T) {
	for seed := range *lives {
		r := rand.New(rand.NewPCG(seed, 0))
		isStable := seed%2 == 0
		files := map[bool]string{true: "/dev/gresgen/gpu", false: "/dev/nvidia"}[isStable]
		s := newSite(t, "GresTypes=gpu\n"+quadNodes, strings.Replace(quadLines, "/dev/nvidia", files, 1))
		node := quad("g1")
		// A GPU that is the only one of its model has no twin by which check could know it.
		if r.IntN(2) == 0 {
			node.GPUs[3].Name = "NVIDIA L4"
			s.sync([]string{"", "--type-style none"}[r.IntN(2)], node)
		}
		ageing := sim.NewAgeing(node)
		excluded := map[string]bool{}
		story := fmt.Sprint("seed ", seed)
		for range 8 {
			pci, event := ageing.Next(r)
			flags := []string{"none", "", "--exclude " + pci, "--include " + pci, "--skip-unavailable"}[r.IntN(5)]
			story += "\n" + pci + " " + event + "; sync " + flags
			s.expectNoHarm(ageing.Now, excluded, isStable, story)
			result, err := s.try(flags, ageing.Now)
			if flags == "none" || err != nil {
				continue
			}
			s.sync(flags, ageing.Now)
			if strings.Contains(flags, pci) && !strings.Contains(fmt.Sprint(result.Notices), "matches no device") {
				excluded[pci] = strings.HasPrefix(flags, "--exclude")
			}
			if said := s.findings(ageing.Now); strings.Contains(said, "error ") {
				t.Fatalf("%s\n%s%s", story, said, s)
			}
			s.expectNoHarm(ageing.Now, excluded, isStable, story)
		}
	}
}

// expectNoHarm passes a node whose slurmd would not start. With minor names, so it does one that check stops.
func (s *site) expectNoHarm(node *sim.Node, excluded map[string]bool, isStable bool, story string) {
	s.t.Helper()
	loaded := s.load()
	model := loaded.Resolve(s.targets(loaded, only(node))[0])
	gpus := model.Bound(slurm.GPU)
	listed := slices.Concat(gpus, model.Fences())
	isMissing := func(bound slurm.Bound) bool { return bound.Device.GPU == nil && bound.Fault == nil }
	if slices.ContainsFunc(listed, isMissing) || !isStable && strings.Contains(s.findings(node), "error ") {
		return
	}
	for _, gpu := range node.GPUs {
		hasFile := func(bound slurm.Bound) bool { return bound.Real[0] == gpu.File() }
		if excluded[gpu.PCI] && slices.ContainsFunc(gpus, hasFile) ||
			gpu.State == sim.Working && !slices.ContainsFunc(listed, hasFile) {
			s.t.Fatalf("jobs can open %s after\n%s\n%s", gpu.PCI, story, s)
		}
	}
}

func TestTheOnlyGPUOfItsModelStopsTheNodeWhenItComesBack(t *testing.T) {
	mixed := withT4(pair("n1"), 1)
	s := pairSite(t, "gpu:v100:1,gpu:t4:1", "Name=gpu Type=v100 File=/dev/nvidia0\nName=gpu Type=t4 File=/dev/nvidia1\n")
	s.sync("", withOneGPU(pair("n1")))
	expect.Contains(t, s.findings(mixed), "error gpu-left-open")

	withDisplayCard := withT4(pair("n1"), 1)
	withDisplayCard.GPUs[1].DisplayActive = true
	expect.Lacks(t, s.findings(withDisplayCard), "error ")

	s.sync("", mixed)
	expect.Lacks(t, s.String()+s.findings(mixed), "HadGPUs", "error ")
}

func TestAReplacementOfAnotherModelStopsTheNodeUntilItHasALine(t *testing.T) {
	s := pairSite(t, twoV100s, pairLines)
	s.sync("", withOneGPU(pair("n1")))
	expect.Contains(t, s.findings(withT4(pair("n1"), 1)), "error gpu-left-open")
}

func TestStableNamesArePinnedUntilEveryGPUIsBack(t *testing.T) {
	const lines = "NodeName=g[1-2] Name=gpu Type=a100 File=/dev/gresgen/gpu[0-3]\n"
	s := newSite(t, "GresTypes=gpu\n"+quadNodes, lines)
	s.sync("", withoutGPU(withoutGPU(quad("g1"), 1), 1))
	three := withoutGPU(quad("g1"), 1)
	expect.Contains(t, s.findings(three), "error gpu-set-changed")
	s.sync("", three)
	expect.Contains(t, s.String(), devfile.PinnedDir(sitetest.Inventory(t, three))+"/gpu", "# gresgen: NodeName=g1 HadGPUs=4")
	s.sync("", quad("g1"))
	expect.Equal(t, "gres.conf in the end", s.files["gres.conf"], lines)
}

func withLinksDown(node *sim.Node, pci string) *sim.Node {
	for i := range node.GPUs {
		gpu := &node.GPUs[i]
		delete(gpu.NVLinks, pci)
		if gpu.PCI == pci {
			gpu.NVLinks = nil
		}
	}
	return node
}

func TestLinksThatAreDownNeedTheAdminsDecision(t *testing.T) {
	const bad = "0000:0b:00.0"
	s := newSite(t, "GresTypes=gpu\nNodeName=c1\n", "")
	s.sync("", sitetest.Named("dgx-1", "g1"))
	damaged := withLinksDown(sitetest.Named("dgx-1", "g1"), bad)
	expect.Contains(t, s.findings(damaged), "wrong-links: NVLinks that Links= has are down on GPU "+bad+",", "hardware first")
	result, err := s.try("", damaged)
	s.must(err)
	expect.Contains(t, result.Verdict.Kept.Report, "down on GPU "+bad)

	s.version = "26.11"
	expect.Contains(t, s.findings(damaged), "scontrol update TresName=gres/gpu NodeName='g1' Index=3 Action=Drain")
	expect.Lacks(t, s.sync("--exclude "+bad, damaged).Verdict.Kept.Report, "NVLinks")
}

func TestANodeThatDiffersFromItsFamilyIsNamed(t *testing.T) {
	large := func(host string) *sim.Node { return quadOf(host, "NVIDIA A100 80GB PCIe", 81920) }
	s := newSite(
		t,
		"GresTypes=gpu\n"+strings.Replace(quadNodes, "1-2", "1-3", 1),
		strings.Replace(quadLines, "1-2", "1-3", 1),
	)
	const odd = "g1 has 4 GPUs of 40 GB, unlike the 4 GPUs of 80 GB of g[2-3]"
	expect.Contains(t, s.findings(quad("g1"), large("g2"), large("g3")), "warning odd-node: "+odd)
	expect.Lacks(t, s.findings(quad("g1"), quadOf("g2", "NVIDIA A100-PCIE-40GB", 40536)), "odd-node")
	says(t, s.sync("", quad("g1"), large("g2"), large("g3")), odd)
	says(t, s.sync("", withoutGPU(large("g4"), 0), large("g5"), quadOf("t1", "Tesla T4", 15360)),
		"g4 has 3 GPUs of 80 GB, unlike the 4 GPUs of 80 GB of g5")
}

func TestABrokenNodeHidesNoOtherNodesChange(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\n"+quadNodes, quadLines)
	result, err := s.try("", sitetest.WithLostGPU(quad("g1"), 0), withoutGPU(quad("g2"), 3))
	s.must(err)
	expect.Contains(t, result.Broken.Error(), "g1: GPU 0000:17:00.0")
	expect.Equal(t, "the other nodes", result.Working.String(), "g2")
	expect.Contains(t, result.Files[etc+"gres.conf"], "NodeName=g1 Name=gpu Type=a100 File=/dev/nvidia[0-3]", "nvidia[0-2]")
}

func TestSlurm2611sLinesAreKept(t *testing.T) {
	s := newSite(t, "GresTypes=gpu,shard\n"+strings.Replace(quadNodes, ":4", ":4,shard:a100:16", 1),
		quadLines+"NodeName=g[1-2] Name=shard Type=a100 Count=4\n")
	s.version = "26.11"
	s.isTrue("", quad("g1"))
	s.sync("", withoutGPU(quad("g1"), 3))
	expect.Contains(t, s.String(), "gpu:a100:3,shard:a100:12")
	expect.Lacks(t, s.findings(withoutGPU(quad("g1"), 3), quad("g2")), "error")
}

func TestAFenceComesBackUnderItsOwnName(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\n"+quadNodes, quadLines)
	s.sync("--exclude 0000:31:00.0 --fence nic", quad("g1"))
	s.sync("", withoutGPU(quad("g1"), 1))
	expect.Contains(t, s.findings(quad("g1")), "error excluded-gpu-back: the excluded GPU 0000:31:00.0")
	s.sync("", quad("g1"))
	expect.Contains(t, s.String(), "Name=nic File=/dev/nvidia1 ")
}

func TestAMissingGPUIsNamedWithoutOtherNodesInventories(t *testing.T) {
	const warning = "has only 3 GPUs, where the files lead to expect 4"
	for _, gresConf := range []string{quadLines, "AutoDetect=nvml\n"} {
		s := newSite(t, "GresTypes=gpu\n"+quadNodes, gresConf)
		says(t, s.sync("", withoutGPU(quad("g1"), 0)), warning)
		s.like = "g2"
		says(t, s.sync("", withoutGPU(quad("g3"), 0)), warning)
		expect.Lacks(t, fmt.Sprint(s.sync("", quad("g4")).Notices), "has only")
	}
}

func TestIncludeKeepsTheFenceOfAGPUThatIsStillLost(t *testing.T) {
	const include = "--include 0000:31:00.0"
	s := newSite(t, "GresTypes=gpu\n"+quadNodes, quadLines)
	lost := sitetest.WithLostGPU(quad("g1"), 1)
	s.sync("--exclude 0000:31:00.0", lost)
	s.refuses(include, lost, "is lost")
	s.sync("", withoutGPU(quad("g1"), 1))
	says(t, s.sync(include, withoutGPU(quad("g1"), 1)), "still not on the bus")
}

func TestLinesThatDescribeASwitchShowNoDamage(t *testing.T) {
	var lines string
	for minor, links := range []string{"-1,6,6,6", "6,-1,6,6", "6,6,-1,6", "6,6,6,-1"} {
		lines += fmt.Sprintf("NodeName=g[1-2] Name=gpu Type=a100 File=/dev/nvidia%d Links=%s\n", minor, links)
	}
	result := newSite(t, "GresTypes=gpu\n"+quadNodes, lines).sync("--type all=big", quad("g1"))
	expect.Lacks(t, result.Verdict.Kept.Report, "NVLinks")
}
