package sitesync_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

const (
	twoV100s  = "gpu:v100:2"
	v100Range = "Name=gpu Type=v100 File=/dev/nvidia[0-1]\n"
	firstGPU  = "Name=gpu Type=v100 File=/dev/nvidia0"
	secondGPU = "Name=gpu Type=v100 File=/dev/nvidia1"
)

// lineCase is a sync of the node pair. A wanted value that is left out must stay as it was.
type lineCase struct {
	gres, lines, flags  string
	node                *sim.Node
	wantGres, wantLines string
}

func runLineCases(t *testing.T, cases map[string]lineCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			gres := cmp.Or(c.gres, twoV100s)
			s := pairSite(t, gres, c.lines)
			if strings.Contains(gres, "shard") {
				s.files["slurm.conf"] = strings.Replace(s.files["slurm.conf"], ",mps\n", ",shard\n", 1)
			}
			s.sync(c.flags, cmp.Or(c.node, pair("n1")))
			expect.Equal(t, "Gres=", s.load().Conf.Def("n1").Gres.Value, cmp.Or(c.wantGres, gres))
			expect.Equal(t, "gres.conf", s.files["gres.conf"], cmp.Or(c.wantLines, c.lines))
		})
	}
}

func TestAnOptionChangesOnlyLinesThatSaySomethingElse(t *testing.T) {
	const (
		nvidiaOnly = "--gpu-flags nvidia_gpu_env"
		withFlags  = "Name=gpu Type=v100 File=/dev/nvidia[0-1] Flags="
	)
	runLineCases(t, map[string]lineCase{
		"the same flags":  {flags: nvidiaOnly, lines: withFlags + "NVIDIA_GPU_ENV\n"},
		"other flags":     {flags: nvidiaOnly, lines: withFlags + "no_gpu_env\n", wantLines: withFlags + "nvidia_gpu_env\n"},
		"no flags":        {flags: nvidiaOnly, lines: v100Range, wantLines: withFlags + "nvidia_gpu_env\n"},
		"inherited flags": {flags: nvidiaOnly, lines: firstGPU + " Flags=nvidia_gpu_env\n" + secondGPU + "\n"},
		"flags only on a later line": {
			flags:     nvidiaOnly,
			lines:     firstGPU + "\n" + secondGPU + " Flags=nvidia_gpu_env\n",
			wantLines: firstGPU + " Flags=nvidia_gpu_env\n" + secondGPU + " Flags=nvidia_gpu_env\n",
		},
		"the same cores": {flags: "--socket-model package", lines: strings.Replace(pairLines, "0-19", "0-9,10-19", 1)},
		"no cores": {
			flags: "--no-cores", lines: pairLines,
			wantLines: firstGPU + "\n" + secondGPU + "\n",
		},
	})
}

func TestAnAttributeKeepsItsForm(t *testing.T) {
	const (
		memory   = "--attr vram=memory"
		tooSmall = twoV100s + ",vram:no_consume:8G"
		right    = twoV100s + ",vram:no_consume:32G"
	)
	runLineCases(t, map[string]lineCase{
		"in other units":   {flags: memory, gres: right, lines: v100Range + "Name=vram Count=32768M Flags=CountOnly\n"},
		"with other flags": {flags: memory, gres: right, lines: v100Range + "Name=vram Count=32G\n"},
		"only in Gres=":    {flags: memory, gres: right, lines: v100Range},
		"too small": {
			flags: memory, gres: tooSmall, lines: v100Range + "Name=vram Count=8G Flags=CountOnly # ours\n",
			wantGres: right, wantLines: v100Range + "Name=vram Count=32G Flags=CountOnly # ours\n",
		},
		"too small only in Gres=": {
			flags: memory, gres: tooSmall, lines: v100Range, wantGres: right,
			wantLines: v100Range + "Name=vram Count=32G Flags=CountOnly # GPU memory\n",
		},
		"too small only on its line": {
			flags: memory, gres: right, lines: v100Range + "Name=vram Count=8G Flags=CountOnly\n",
			wantLines: v100Range + "Name=vram Count=32G Flags=CountOnly\n",
		},
		"too small only in Gres=, beside a line": {
			flags: memory, gres: tooSmall, lines: v100Range + "Name=vram Count=32G Flags=CountOnly\n", wantGres: right,
		},
	})
}

func TestSharesKeepTheirForm(t *testing.T) {
	const (
		shards   = twoV100s + ",shard:8"
		mps      = twoV100s + ",mps:200"
		mpsLines = v100Range + "Name=mps Count=200 File=/dev/nvidia[0-1] Flags="
	)
	runLineCases(t, map[string]lineCase{
		"the same total": {gres: shards, flags: "--shards 4", lines: v100Range + "Name=shard Count=8\n"},
		"another total": {
			gres: shards, flags: "--shards 8", lines: v100Range + "Name=shard Count=8 # ours\n",
			wantGres: twoV100s + ",shard:16", wantLines: v100Range + "Name=shard Count=16 # ours\n",
		},
		"an uneven total in Gres=": {gres: twoV100s + ",shard:7", lines: v100Range},
		"lines that give more than Slurm reads": {
			gres: shards, lines: v100Range + "Name=shard Count=16\n", wantLines: v100Range + "Name=shard Count=8\n",
		},
		"an address that has another file now": {
			gres: shards, lines: v100Range + "NodeName=n1 Name=shard Count=8 File=/dev/nvidia0 # 0000:85:00.0\n",
			wantLines: v100Range + "NodeName=n1 Name=shard Count=8 File=/dev/nvidia1 # 0000:85:00.0\n",
		},
		"a total in Gres=": {gres: shards, flags: "--shards 8", lines: v100Range, wantGres: twoV100s + ",shard:16"},
		"a total that gains a flag": {
			gres: mps, flags: "--mps-sharing all", lines: v100Range + "Name=mps Count=200\n",
			wantLines: v100Range + "Name=mps Count=200 Flags=all_sharing\n",
		},
		"another flag":  {gres: mps, flags: "--mps-sharing all", lines: mpsLines + "one_sharing\n", wantLines: mpsLines + "all_sharing\n"},
		"the same flag": {gres: mps, flags: "--mps-sharing one", lines: mpsLines + "one_sharing\n"},
		"the same flag on uneven lines": {
			gres: twoV100s + ",mps:300", flags: "--mps-sharing one",
			lines: v100Range + "Name=mps Count=200 File=/dev/nvidia0 Flags=ONE_SHARING\n" +
				"Name=mps Count=100 File=/dev/nvidia1 Flags=ONE_SHARING\n",
		},
		"the order of the lines": {
			gres: shards, flags: "--shards /dev/nvidia0=6",
			lines:     v100Range + "Name=shard Count=3 File=/dev/nvidia1\nName=shard Count=5 File=/dev/nvidia0\n",
			wantGres:  twoV100s + ",shard:9",
			wantLines: v100Range + "Name=shard Count=3 File=/dev/nvidia1\nName=shard Count=6 File=/dev/nvidia0\n",
		},
		"types only on the lines": {
			gres: shards, lines: v100Range + "Name=shard Type=v100 Count=8 File=/dev/nvidia[0-1]\n",
		},
		"lines that give fewer": {
			gres: shards, lines: v100Range + "Name=shard Count=4 File=/dev/nvidia[0-1]\n", wantGres: twoV100s + ",shard:4",
		},
		"a count's spelling": {
			gres: twoV100s + ",shard:1k", lines: v100Range, flags: "--type all=big",
			wantGres: "gpu:big:2,shard:1k", wantLines: strings.Replace(v100Range, "v100", "big", 1),
		},
		"a total beside AutoDetect": {
			gres: shards, lines: "AutoDetect=nvml\nName=shard Count=8\n", node: withOneGPU(pair("n1")),
			wantGres: "gpu:v100:1,shard:4", wantLines: "AutoDetect=nvml\nName=shard Count=4\n",
		},
		"AutoDetect alone": {
			gres: shards, lines: "AutoDetect=nvml\n", node: withOneGPU(pair("n1")), wantGres: "gpu:v100:1,shard:4",
		},
	})
}

func TestGPUsThatTradeFilesKeepTheirSharesWhereOnlyOneLineHasAnAddress(t *testing.T) {
	s := dgxSite(t, "n1", "gpu:a100:8,shard:30", allDGXGPUs+
		"Name=shard Count=28 File=/dev/nvidia[0-6]\nName=shard Count=2 File=/dev/nvidia7 # 0000:90:00.0\n")
	s.isTrue("", dgx("n1"))
	s.sync("--type all=big", withMinors(dgx("n1"), 2, 3, 0, 1, 7, 6, 4, 5))
	expect.Equal(t, "Gres=", s.load().Conf.Def("n1").Gres.Value, "gpu:big:8,shard:30")
	expect.Contains(t, s.files["gres.conf"], "Count=2 File=/dev/nvidia6")
}

func TestALineFollowsTheAddressInItsComment(t *testing.T) {
	const lines = "Name=gpu Type=v100 File=/dev/nvidia%d Cores=0-19 Count=1 # 0000:06:00.0\n" +
		"Name=gpu Type=v100 File=/dev/nvidia%d Cores=20-39 # 0000:85:00.0\n"
	runLineCases(t, map[string]lineCase{
		"swapped minors": {
			lines: fmt.Sprintf(lines, 0, 1), node: withSwappedMinors(pair("n1")), wantLines: fmt.Sprintf(lines, 1, 0),
		},
	})
}

func TestGresFollowsTheLinesThatStay(t *testing.T) {
	const (
		typedFence = secondGPU + "\nName=excluded Type=old File=/dev/nvidia0 Flags=explicit\n"
		cards      = "Name=nic File=/dev/infiniband/uverbs[0-1]\n"
		fencedCard = secondGPU + "\n" + cards + "Name=nic File=/dev/nvidia0 Flags=explicit # 0000:06:00.0\n"
	)
	runLineCases(t, map[string]lineCase{
		"a fence with a type":   {gres: "gpu:v100:1,excluded:1", lines: typedFence},
		"a fence's wrong count": {gres: "gpu:v100:1,excluded:2", lines: typedFence, wantGres: "gpu:v100:1,excluded:old:1"},
		"a fence among network cards": {
			gres: twoV100s + ",nic:2", lines: v100Range + cards, flags: "--exclude /dev/nvidia0 --fence nic",
			wantGres: "gpu:v100:1,nic:3", wantLines: fencedCard,
		},
		"a count that Slurm misreads":   {gres: "gpu:v100:2x", lines: v100Range, wantGres: twoV100s},
		"an entry that it ignores":      {gres: twoV100s + ",gpu:t4:1x", lines: v100Range, wantGres: twoV100s},
		"another GRES that it misreads": {gres: twoV100s + ",foo:2x", lines: v100Range},
	})
}

func TestNetworkCardsStayWhenTheFenceAmongThemGoes(t *testing.T) {
	const cards = "Name=nic File=/dev/infiniband/uverbs[0-1]\nName=fpga File=/dev/fpga0\n"
	s := pairSite(t, twoV100s+",nic:2,fpga:1", v100Range+cards)
	node := pair("n1")
	node.GPUs[0].NVLinks = nil
	node.GPUs[1].NVLinks = nil
	s.sync("--exclude /dev/nvidia0 --fence nic", node)
	s.sync("--include /dev/nvidia0", node)
	expect.Equal(t, "Gres=", s.load().Conf.Def("n1").Gres.Value, twoV100s+",nic:2,fpga:1")
	expect.Contains(t, s.files["gres.conf"], cards)
	expect.Lacks(t, s.files["gres.conf"], "explicit")
}

func TestTheEntriesOfGresKeepTheirSpellingAndTakeTheOrderThatIsAskedFor(t *testing.T) {
	const lines = firstGPU + "\nName=gpu Type=t4 File=/dev/nvidia1\n"
	for flags, want := range map[string]string{
		"--type name:T4=small": "gpu:v100:01,gpu:small:1",
		"--type-order t4":      "gpu:t4:1,gpu:v100:01",
	} {
		s := pairSite(t, "gpu:v100:01,gpu:t4:1", lines)
		s.sync(flags, withT4(pair("n1"), 1))
		expect.Equal(t, "Gres=", s.load().Conf.Def("n1").Gres.Value, want)
	}
}

func TestAStaleAddressAloneSplitsNoSharedLine(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=n[1-2] "+pairCounts+" Gres="+twoV100s+"\n",
		"NodeName=n[1-2] Name=gpu Type=v100 File=/dev/nvidia0 # 0000:85:00.0\n"+
			"NodeName=n[1-2] Name=gpu Type=v100 File=/dev/nvidia1 # 0000:06:00.0\n")
	s.isTrue("", pair("n1"))
}

func TestALostGPUsFenceGetsItsTrueAddress(t *testing.T) {
	const fence = "NodeName=n1 Name=gpu Type=v100 File=/dev/nvidia0\nNodeName=n1 Name=excluded File=/dev/nvidia1 Flags=explicit # "
	s := pairSite(t, "gpu:v100:1,excluded:1", fence+"0000:99:00.0\n")
	s.sync("--exclude 0000:85:00.0", sitetest.WithLostGPU(pair("n1"), 1))
	expect.Contains(t, s.files["gres.conf"], fence+"0000:85:00.0\n")
}

func TestALineThatLeadsNowhereMayBeForTheLostGPU(t *testing.T) {
	s := pairSite(t, "gpu:v100:1", "Name=gpu Type=v100 File=/dev/nvidia9\n")
	s.refuses("", sitetest.WithLostGPU(pair("n1"), 1), "is lost")
}

func TestTypesLeaveAllLinesWhenOneLineGetsNone(t *testing.T) {
	s := pairSite(t, "gpu:2", firstGPU+"\n")
	s.sync("", pair("n1"))
	expect.Lacks(t, s.files["gres.conf"], "Type=")
}

func TestTypesThatOnlyTheLinesHaveStayWhenAllLinesChange(t *testing.T) {
	s := pairSite(t, "gpu:2", firstGPU+" Links=-1,2\n"+secondGPU+" Links=2,-1\n")
	s.sync("--gpu-flags no_gpu_env", pair("n1"))
	expect.Equal(t, "the lines with a type", strings.Count(s.files["gres.conf"], "Type=v100"), 2)
}

func TestALineThatGainsAUUIDGetsTheFlagForIt(t *testing.T) {
	node := sitetest.Named("a100-mig-and-whole", "m1")
	s := newSite(t, "GresTypes=gpu\n", "")
	s.sync("--no-links", node)
	expect.Lacks(t, s.files["gres.conf"], "UUID=")
	s.version = "26.11"
	s.sync("--no-links --slurm-version 26.11", node)
	for _, line := range s.load().Gres.For("m1") {
		if line.Is(slurm.GPU) && (line.UUID == "" || !strings.Contains(line.Flags, "env_uuid")) {
			t.Errorf("line %d has UUID=%s Flags=%s", line.Line, line.UUID, line.Flags)
		}
	}
}

func TestTheFirstUnevenSharesNameTheirGPUs(t *testing.T) {
	s := pairSite(t, "gpu:2", "Name=gpu File=/dev/nvidia[0-1]\n")
	s.sync("--mps /dev/nvidia0=100 --mps /dev/nvidia1=101", pair("n1"))
	expect.Contains(t, s.files["gres.conf"], "File=/dev/nvidia0 Count=100", "File=/dev/nvidia1 Count=101")
}

func TestTheFirstSharesGetALineForEachGPU(t *testing.T) {
	s := pairSite(t, "gpu:v100:1,gpu:t4:1", firstGPU+"\nName=gpu Type=t4 File=/dev/nvidia1\n")
	s.sync("--mps 100", withT4(pair("n1"), 1))
	expect.Contains(t, s.String(), "mps:v100:100,mps:t4:100", "Name=mps Type=t4 File=/dev/nvidia1 Count=100")
}

func TestAMissingGresTypesLineGoesAboveTheNodes(t *testing.T) {
	s := newSite(t, "NodeName=n1 "+pairCounts+"\n", "")
	s.sync("", pair("n1"))
	expect.Contains(t, s.files["slurm.conf"], "task/cgroup\nGresTypes=gpu\nNodeName=n1 ")
}

func TestASitesOwnFileNamesAreFollowedOnTheNodeItself(t *testing.T) {
	withLinks := func(target *slurm.Target) {
		target.Lookup = func(file string) (string, bool) {
			return strings.Replace(file, "ours/gpu", "nvidia", 1), true
		}
	}
	s := pairSite(t, twoV100s, "Name=gpu Type=v100 File=/dev/ours/gpu[0-1]\n")
	result, err := s.tryAdjusted("--type all=big", pair("n1"), withLinks)
	s.must(err)
	expect.Equal(t, "gres.conf", result.Files[etc+"gres.conf"], "Name=gpu Type=big File=/dev/ours/gpu[0-1]\n")
	says(t, result, "the type v100 becomes big")

	// Slurm matches a share with its GPU by the text of the name.
	result, err = s.tryAdjusted("--mps 100", pair("n1"), withLinks)
	s.must(err)
	expect.Contains(t, result.Files[etc+"gres.conf"], "Name=mps Type=v100 File=/dev/ours/gpu0 ")
}

func TestStableNamesNeedNotExistYetOnTheNodeItself(t *testing.T) {
	s := pairSite(t, twoV100s, v100Range)
	result, err := s.tryAdjusted("--device-names stable", pair("n1"), func(target *slurm.Target) {
		target.Lookup = func(file string) (string, bool) { return file, !strings.Contains(file, "gresgen") }
	})
	s.must(err)
	expect.Contains(t, stepsOf(result), "gresgen link")
}

func TestLinesWithTheSameFlagsKeepThemAndTheirRangeWhenAGPUGoes(t *testing.T) {
	const line = "Name=gpu Type=a100 File=/dev/nvidia[0-%d] Flags=NVIDIA_GPU_ENV\n"
	s := newSite(t, "GresTypes=gpu\nNodeName=g1"+quadCPUs+"Gres=gpu:a100:4\n", fmt.Sprintf(line, 3))
	s.sync("", withoutGPU(quad("g1"), 3))
	expect.Equal(t, "gres.conf", s.files["gres.conf"], fmt.Sprintf(line, 2)+"# gresgen: NodeName=g1 HadGPUs=4\n")
}

func TestMemoryIsOverstatedWithOrWithoutALine(t *testing.T) {
	for _, line := range []string{"", "Name=vram Count=80G\n"} {
		s := pairSite(t, twoV100s+",vram:no_consume:80G", v100Range+line)
		expect.Contains(t, s.findings(pair("n1")), "warning memory-overstated", "sync --attr 'vram=nominal-memory'")
		s.sync("--attr vram=nominal-memory", pair("n1"))
		expect.Lacks(t, s.findings(pair("n1")), "memory-overstated")
	}
	for _, harmless := range []string{"vram:no_consume:32G", "vram:64G", "vram:total:no_consume:64G"} {
		expect.Lacks(t, pairSite(t, twoV100s+","+harmless, v100Range).findings(pair("n1")), "memory-overstated")
	}
}

// sliceSite lists two slices by their caps, each with shards of its own.
func sliceSite(t *testing.T) (*site, *sim.Node) {
	node := sim.Load("a100-mig")
	node.GPUs = node.GPUs[:1]
	node.GPUs[0].MIG = node.GPUs[0].MIG[:2]
	var lines string
	for i, slice := range sitetest.Inventory(t, node).GPUs[0].Slices {
		lines += fmt.Sprintf("Name=gpu File=%s # 0000:03:00.0\nName=shard Count=%d File=%[1]s\n", slice.GPUInstanceCap, []int{12, 4}[i])
	}
	return newSite(t, "GresTypes=gpu,shard\nNodeName=node1 "+node.Topology()+" Gres=gpu:2,shard:16\n", lines), node
}

func TestEachSliceKeepsItsShardsWhenItsCapMoves(t *testing.T) {
	s, node := sliceSite(t)
	s.sync("", node)
	expect.Contains(t, s.files["gres.conf"], "Count=12", "Count=4")

	node.GPUs[0].Minor = 3
	s.sync("", node)
	for i, slice := range sitetest.Inventory(t, node).GPUs[0].Slices {
		expect.Contains(t, s.files["gres.conf"], fmt.Sprintf("Count=%d File=%s", []int{12, 4}[i], slice.GPUInstanceCap))
	}
}

func TestSlicesLoseTheirOwnShardsOnlyWithAWarning(t *testing.T) {
	const warning = "lose their own shard lines"
	s, node := sliceSite(t)
	node.GPUs[0].MIG = sim.Load("a100-mig").GPUs[0].MIG
	says(t, s.sync("", node), warning)

	s, node = sliceSite(t)
	s.files["gres.conf"] = strings.ReplaceAll(s.files["gres.conf"], " # 0000:03:00.0", "")
	node.GPUs[0].Minor = 3
	says(t, s.sync("", node), warning)

	s, node = sliceSite(t)
	says(t, s.sync("--untyped-shares", node), warning)
	s, node = sliceSite(t)
	saysOnlyIf(t, false, s.sync("--shards 2", node), warning)
}

func TestSlicesWithTypesOfTheirOwnAreNotCountedAsMissingGPUs(t *testing.T) {
	s, node := sliceSite(t)
	s.files["slurm.conf"] = strings.Replace(s.files["slurm.conf"], "gpu:2", "gpu:part:2", 1)
	s.files["gres.conf"] = strings.ReplaceAll(s.files["gres.conf"], "Name=gpu", "Name=gpu Type=part")
	saysOnlyIf(t, false, s.sync("", node), "look at the hardware")
}
