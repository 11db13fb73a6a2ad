package sitesync_test

import (
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// Tests that a fence or a note stays with its GPU, and that sync does what it says it does.

func TestANoteStaysWithItsGPUThroughMovedMinorsAbsenceAndReturn(t *testing.T) {
	const bad = "0000:ca:00.0"
	for _, comment := range []string{
		"# " + bad + " ECC errors, ticket 4711",
		"#0000:CA:00.0,ECC errors, ticket 4711",
		"#\t00000000:CA:00.0   # ECC errors, ticket 4711",
		"# ECC errors, ticket 4711: " + bad,
	} {
		s := newSite(t, "GresTypes=gpu\n"+quadNodes, quadLines)
		s.sync("--exclude "+bad, quad("g1"))
		s.files["gres.conf"] = strings.Replace(s.files["gres.conf"], "# "+bad, comment, 1)
		s.isTrue("", quad("g1"))

		moved := withMinors(quad("g1"), 0, 3, 2, 1)
		expect.Contains(t, s.findings(moved), "error minor-moved")
		s.sync("", moved)
		expect.Contains(t, s.files["gres.conf"], "Name=excluded File=/dev/nvidia1 Flags=explicit "+comment)
		s.sync("", withoutGPU(quad("g1"), 3))
		s.sync("", quad("g1"))
		expect.Contains(t, s.files["gres.conf"], "File=/dev/nvidia3 Flags=explicit # "+bad+" ECC errors, ticket 4711\n")
		s.sync("--include "+bad, quad("g1"))
		expect.Equal(t, "gres.conf in the end", s.files["gres.conf"], quadLines)
	}
}

func TestTheNoteOfAnOfferedGPUStaysToo(t *testing.T) {
	const note = " # 0000:85:00.0 runs hot\n"
	s := pairSite(t, twoV100s, firstGPU+" # 0000:06:00.0\n"+secondGPU+note)
	s.sync("", withSwappedMinors(withT4(pair("n1"))))
	expect.Contains(t, s.files["gres.conf"], firstGPU+note)
	s.sync("", withOneGPU(pair("n1")))
	s.sync("", withT4(pair("n1")))
	expect.Contains(t, s.files["gres.conf"], secondGPU+note)
}

func TestAReasonIsWrittenForWhatLeavesService(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\n"+quadNodes, quadLines)
	s.sync("--exclude /dev/nvidia0 --omit /dev/nvidia1 --reason Fence=x # 4711", quad("g1"))
	s.sync("--exclude /dev/nvidia2", quad("g1"))
	expect.Contains(t, s.files["gres.conf"], "# 0000:17:00.0 Fence=x # 4711\n", "Omit=0000:31:00.0 # Fence=x # 4711\n",
		"Name=excluded File=/dev/nvidia2 Flags=explicit # 0000:b1:00.0\n")
}

func TestAReasonReplacesNoNoteAndOnlyItGoesWhenTheGPUReturns(t *testing.T) {
	const lines = "NodeName=g1 Name=gpu Type=a100 File=/dev/nvidia0 # 0000:17:00.0 serial 789\n" +
		"NodeName=g1 Name=gpu Type=a100 File=/dev/nvidia[1-3]\n"
	s := newSite(t, "GresTypes=gpu\nNodeName=g1"+quadCPUs+"Gres=gpu:a100:4\n", lines)
	for _, reason := range []string{"ticket 7", "ticket 8", "ticket 8"} {
		s.sync("--exclude 17:00.0 --reason "+reason, quad("g1"))
	}
	expect.Contains(t, s.files["gres.conf"], "# 0000:17:00.0 serial 789; out of service; ticket 7; ticket 8\n")
	s.sync("--include 17:00.0", quad("g1"))
	expect.Contains(t, s.files["gres.conf"], "File=/dev/nvidia0 # 0000:17:00.0 serial 789\n")
}

func TestAReminderThatCannotBeReadStopsSync(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\n"+quadNodes, quadLines+"# gresgen: NodeName=g2 Exclude=the third one\n")
	s.refuses("", quad("g1"), "gres.conf:2")
}

func TestTheFenceOfASlicedGPUFollowsItToAnotherMinor(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\n"+quadNodes, quadLines)
	s.sync("--exclude 0000:17:00.0", sitetest.Resliced(quad("g1")))
	moved := withMinors(sitetest.Resliced(quad("g1")), 1, 0)
	s.sync("", moved)
	s.offersExactly(moved, "0000:17:00.0")
}

func TestASitesOwnNamesForSlicesOutlastNewInstanceIDs(t *testing.T) {
	node := sitetest.Named("a100-mig", "n1")
	s := newSite(t, "GresTypes=gpu\n", "")
	s.sync("--type profile:3g.20gb=large", node)
	before := s.load().Conf.Def("n1").Gres.Value
	for i := range node.GPUs[0].MIG {
		node.GPUs[0].MIG[i].GI = (node.GPUs[0].MIG[i].GI + 1) % 14
	}
	s.sync("", node)
	expect.Equal(t, "Gres=", s.load().Conf.Def("n1").Gres.Value, before)
}

func TestAWorkingLineBesideAutoDetectIsLeftAloneAndFollowsTheHardware(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\n"+strings.Replace(quadNodes, "a100", "ours", 1),
		"AutoDetect=nvml\nNodeName=g[1-2] Name=gpu Type=ours File=/dev/nvidia[0-3]\n")
	s.isTrue("", quad("g1"))
	s.sync("", withoutGPU(quad("g1"), 3))
	expect.Contains(t, s.String(), "NodeName=g1 Name=gpu Type=ours File=/dev/nvidia[0-2]\n", "gpu:ours:3")
	expect.Lacks(t, s.findings(withoutGPU(quad("g1"), 3)), "error ")
}

func TestSliceLinesThatChangeGetAllThreeFiles(t *testing.T) {
	node := sitetest.Resliced(quad("g1"))
	var lines string
	for _, d := range node.Devices() {
		lines += "Name=gpu File=" + d.Files[len(d.Files)-1] + "\n"
	}
	s := newSite(t, "GresTypes=gpu\nNodeName=g1"+quadCPUs+"Gres=gpu:5\n", lines)
	s.isTrue("", node)
	s.sync("--exclude /dev/nvidia3", node)
	expect.Equal(t, "the lines for slices", strings.Count(s.files["gres.conf"], "MultipleFiles="), 2)
	expect.Lacks(t, s.findings(node), "mig-cap-only")
}

func TestAnErrorThatSyncCannotFixIsNamed(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nAccountingStorageTRES=gres/gpu\nNodeName=g[1-2] RealMemory=9000000"+quadCPUs+
		"Gres=gpu:a100:4\n", quadLines)
	says(t, s.sync("", quad("g1")), "this error stays: RealMemory=9000000", "[tres-without-slurmdbd]")
	says(t, s.sync("--type all=big", quad("g1")), "this error stays: RealMemory=9000000", "[tres-without-slurmdbd]")
}

func TestTypeSelectsByTheNameThatADeviceHasToday(t *testing.T) {
	s := dgxSite(t, "n1", "gpu:short:4,gpu:long:4", twoDGXTypes)
	s.sync("--type type:long=a100 --shards type:short=2", dgx("n1"))
	expect.Equal(t, "Gres=", s.load().Conf.Def("n1").Gres.Value, "gpu:short:4,gpu:a100:4,shard:8")
}

// TestSyncFixesWhatCheckSendsToIt goes through every case in which the advice is plain `gresgen sync`.
func TestSyncFixesWhatCheckSendsToIt(t *testing.T) {
	tried := 0
	for _, c := range sim.Cases() {
		if c.Settings != nil || c.Files != nil || c.Symlinks != nil || c.Lost != nil || c.EmptyMIG != nil || c.Host != "" {
			continue
		}
		s := newSite(t, c.SlurmConf(), c.GresConf)
		s.version = c.SlurmVersion()
		node := c.Hardware()
		node.Host = "node1"
		hasNoSlices := func(gpu sim.GPU) bool { return gpu.MIG != nil && len(gpu.MIG) == 0 }
		if len(node.GPUs) == 0 || slices.ContainsFunc(node.GPUs, hasNoSlices) || !strings.Contains(s.findings(node), "run `gresgen sync`,") {
			continue
		}
		tried++
		t.Run(c.Name, func(t *testing.T) {
			s.t = t
			s.sync("", node)
			expect.Lacks(t, s.findings(node), "run `gresgen sync`,")
		})
	}
	expect.Equal(t, "whether there are such cases", tried > 10, true)
}
