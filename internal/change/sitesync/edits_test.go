package sitesync_test

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"testing"

	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// Tests that an edit touches only what it must, and that a decision outlasts its run.

// bySocket is for dgx, which has the minors 2, 3, 0 and 1 on its first socket, and 6, 7, 4 and 5 on its second.
const bySocket = "Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-63\nName=gpu Type=a100 File=/dev/nvidia[4-7] Cores=64-127\n"

func withMinors(node *sim.Node, minors ...int) *sim.Node {
	for i, minor := range minors {
		node.GPUs[i].Minor = minor
	}
	return node
}

func TestALineChangesInPlace(t *testing.T) {
	const own = " ChunkSizes=1 # ours\n"
	const hadEight = "# gresgen: HadGPUs=8\n"
	for name, c := range map[string]struct {
		gres, lines, flags, want string
		node                     *sim.Node
	}{
		"one GPU fewer": {
			lines: bySocket, flags: "--skip-unavailable", node: sitetest.WithLostGPU(dgx("n1"), 3),
			want: strings.Replace(bySocket, "[0-3]", "[0,2-3]", 1) + hadEight,
		},
		"two minors change sockets": {
			lines: bySocket, node: withMinors(dgx("n1"), 2, 3, 4, 1, 6, 7, 0, 5),
			want: strings.NewReplacer("[0-3]", "[1-4]", "[4-7]", "[0,5-7]").Replace(bySocket),
		},
		"other keys stay": {
			lines: "Name=gpu  Type=a100 Files=/dev/nvidia[0-7] Count=8" + own, flags: "--device-names stable",
			want: "Name=gpu  Type=a100 Files=/dev/gresgen/gpu[0-7] Count=8" + own,
		},
		"a line is split": {
			lines: "Name=gpu Type=a100 File=/dev/nvidia[0-7] Count=8" + own, flags: "--type /dev/nvidia7=last",
			want: "Name=gpu Type=a100 File=/dev/nvidia[0-6] Count=7" + own +
				"Name=gpu Type=last File=/dev/nvidia7 Count=1 ChunkSizes=1\n",
		},
		"shares follow their GPUs": {
			gres: ",shard:16", lines: allDGXGPUs + "Name=shard Count=16 File=/dev/nvidia[0-7]\n",
			flags: "--skip-unavailable", node: sitetest.WithLostGPU(dgx("n1"), 2),
			want: "Name=gpu Type=a100 File=/dev/nvidia[1-7]\nName=shard Count=14 File=/dev/nvidia[1-7]\n" + hadEight,
		},
		"one GPU gets other shares": {
			gres: ",shard:16", lines: allDGXGPUs + "Name=shard Count=16 File=/dev/nvidia[0-7]\n",
			flags: "--shards /dev/nvidia7=0",
			want:  allDGXGPUs + "Name=shard Count=14 File=/dev/nvidia[0-6]\n",
		},
		"shares are removed":     {gres: ",shard:16", lines: bySocket + "Name=shard Count=16\n", flags: "--shards 0", want: bySocket},
		"the other kind is not":  {gres: ",shard:16", lines: bySocket, flags: "--mps 0", want: bySocket},
		"another model's shares": {gres: ",shard:16", lines: bySocket, flags: "--shards name:L4=4", want: bySocket},
		"a stale address": {
			lines: "Name=gpu Type=a100 File=/dev/nvidia[0-6]\nName=gpu Type=a100 File=/dev/nvidia7 # 0000:87:00.0\n",
			want:  "Name=gpu Type=a100 File=/dev/nvidia[0-6]\nName=gpu Type=a100 File=/dev/nvidia7 # 0000:90:00.0\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := dgxSite(t, "n1", "gpu:a100:8"+c.gres, c.lines)
			s.version = "26.11"
			s.sync(c.flags, cmp.Or(c.node, dgx("n1")))
			expect.Equal(t, "gres.conf", strings.ReplaceAll(s.files["gres.conf"], "NodeName=n1 ", ""), c.want)
			hasShares := strings.Contains(s.load().Conf.Def("n1").Gres.Value, "shard")
			expect.Equal(t, "whether Gres= has shares", hasShares, c.gres != "" && c.flags != "--shards 0")
		})
	}
}

func TestAGPUThatComesBackJoinsItsRangeAgain(t *testing.T) {
	s := dgxSite(t, "n1", "gpu:a100:8", bySocket)
	original := maps.Clone(s.files)
	s.sync("--exclude /dev/nvidia5", dgx("n1"))
	s.sync("--include /dev/nvidia5", dgx("n1"))
	expect.Equal(t, "the files", s.files, original)
}

func TestLinesOfJobsThatAreNotConfinedStayInBusOrder(t *testing.T) {
	s := pairSite(t, "gpu:v100:2", pairLines)
	s.files["cgroup.conf"] = ""
	s.sync("", withSwappedMinors(withT4(pair("n1"))))
	expect.Equal(t, "gres.conf", s.files["gres.conf"],
		"Name=gpu Type=v100 File=/dev/nvidia1 Cores=0-19\nName=gpu Type=v100 File=/dev/nvidia0 Cores=20-39\n")
}

func TestAnOmittedGPUStaysOmittedUntilItIsIncluded(t *testing.T) {
	for _, flags := range []string{"--omit name:T4", "--exclude name:T4 --fence off"} {
		s := newSite(t, "GresTypes=gpu\nNodeName=n[1-2] "+pairCounts+" Gres=gpu:2\n",
			"NodeName=n[1-2] Name=gpu File=/dev/nvidia[0-1]\n")
		nodes := only(withT4(pair("n1"), 1), withT4(pair("n2"), 1))
		s.sync(flags, nodes...)
		expect.Equal(t, "gres.conf", s.files["gres.conf"],
			"NodeName=n[1-2] Name=gpu File=/dev/nvidia0\n# gresgen: NodeName=n[1-2] Omit=0000:85:00.0\n")
		s.sync("--include name:T4", nodes[0])
		expect.Contains(t, s.files["gres.conf"], "# gresgen: NodeName=n2 Omit=")
		s.sync("--include 0000:85:00.0", nodes[1])
		expect.Lacks(t, s.files["gres.conf"], "Omit")
	}
}

func TestOmittedSlicesAreRememberedByTheirProfile(t *testing.T) {
	node := sitetest.Named("a100-mig", "n1")
	s := newSite(t, "GresTypes=gpu\n", "")
	s.sync("--omit profile:3g.20gb", node)
	expect.Contains(t, s.files["gres.conf"], " Omit="+node.GPUs[0].PCI+" Profile=3g.20gb\n")
	expect.Equal(t, "the slices on offer", s.load().Conf.Def("n1").Offers.Total(), 8)
}

func TestAGPUThatWasOnlyAbsentIsOfferedAgain(t *testing.T) {
	s := pairSite(t, "gpu:v100:2", pairLines)
	s.sync("", withOneGPU(pair("n1")))
	s.sync("", pair("n1"))
	s.offersExactly(pair("n1"), "")
}

func TestARenameKeepsTheOrderOfTypes(t *testing.T) {
	s := pairSite(
		t,
		"gpu:t4:1,gpu:v100:1",
		strings.Replace(pairLines, "v100 File=/dev/nvidia1", "t4 File=/dev/nvidia1", 1),
	)
	s.sync("--type name:T4=small", withT4(pair("n1"), 1))
	expect.Equal(t, "Gres=", s.load().Conf.Def("n1").Gres.Value, "gpu:small:1,gpu:v100:1")
}

func TestASelectorIsCalledUnusedOnlyIfNoNodeHasAUseForIt(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\n", "")
	result := s.sync("--type name:T4=small --type name:H100=large", withT4(pair("n1"), 0, 1), pair("n2"))
	says(t, result, "--type name:H100=large matches no device")
	expect.Lacks(t, fmt.Sprint(result.Notices), "T4=small")
}

func TestTurningKeepNVMLOffLeavesNoTrace(t *testing.T) {
	s := dgxSite(t, "n[1-3]", "gpu:a100:8", bySocket)
	original := maps.Clone(s.files)
	nodes := only(dgx("n1"), dgx("n2"), dgx("n3"))
	s.sync("--keep-nvml", nodes...)
	expect.Contains(t, s.files["gres.conf"], "NodeName=n[1-3] AutoDetect=nvml\n")
	s.sync("--keep-nvml false", nodes...)
	expect.Equal(t, "the files", s.files, original)
}

func TestSocketsThatNeedAParameterSaySo(t *testing.T) {
	s := dgxSite(t, "n1", "gpu:a100:8", bySocket)
	s.version = "26.05"
	result, err := s.try("--socket-model numa", dgx("n2"))
	s.must(err)
	says(t, result, "need SlurmdParameters=numa_node_as_socket")
}

func TestOneProbeForSeveralNodesGivesNoUUIDs(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=m[1-2] Sockets=2 CoresPerSocket=24 Gres=gpu:16\n", "AutoDetect=nvml\n")
	s.version = "26.11"
	inv := sitetest.Inventory(t, sitetest.Named("a100-mig-and-whole", "m1"))
	for _, isShared := range []bool{false, true} {
		target := slurm.Target{Name: "m1", Inv: inv, SharesInventory: isShared}
		result, err := migrate(t, s.load(), "--slurm-version 26.11", target)
		s.must(err)
		expect.Equal(t, "whether there are UUIDs", strings.Contains(result.Files[etc+"gres.conf"], "UUID=MIG"), !isShared)
	}
}

func TestAHostlistWithSeveralBracketsKeepsEveryAddress(t *testing.T) {
	const nodes = "r[1-2]c[1-2]n[1-2]"
	s := newSite(
		t,
		"GresTypes=gpu\nNodeName="+nodes+" NodeAddr=10.0.0.[1-8] "+pairCounts+" Gres=gpu:2\n",
		"AutoDetect=nvml\n",
	)
	s.sync("", withOneGPU(pair("r2c1n1")))
	// This is the order of `scontrol show hostnames`.
	for i, name := range strings.Fields("r1c1n1 r1c1n2 r2c1n1 r2c1n2 r1c2n1 r1c2n2 r2c2n1 r2c2n2") {
		expect.Equal(t, "the address of "+name, s.load().Conf.KeysOf(name)["nodeaddr"], fmt.Sprint("10.0.0.", i+1))
	}
}

func TestALineThatInheritsFlagsKeepsThemWhenTheLineAboveGoes(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=g1"+quadCPUs+"Gres=gpu:a100:4\n",
		"Name=gpu Type=a100 File=/dev/nvidia3 Flags=nvidia_gpu_env\nName=gpu Type=a100 File=/dev/nvidia[0-2]\n")
	s.sync("", withoutGPU(quad("g1"), 3))
	expect.Contains(t, s.files["gres.conf"], "File=/dev/nvidia[0-2] Flags=nvidia_gpu_env")
}

func TestOnceAGPUIsSlicedEveryDeviceGetsTheLowestNumberOfShards(t *testing.T) {
	s := newSite(t, "GresTypes=gpu,shard\nNodeName=g1"+quadCPUs+"Gres=gpu:4,shard:14\n",
		"Name=gpu File=/dev/nvidia[0-3]\n"+
			"Name=shard Count=12 File=/dev/nvidia[0-2]\nName=shard Count=2 File=/dev/nvidia3\n")
	s.sync("", sitetest.Resliced(quad("g1")))
	expect.Contains(t, s.files["slurm.conf"], ",shard:10\n")
	expect.Lacks(t, s.files["gres.conf"], "Count=8")
}
