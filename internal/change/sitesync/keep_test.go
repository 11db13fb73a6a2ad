package sitesync_test

// Tests that sync keeps what an admin chose or wrote, or says what it cannot keep.

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

func dgx(host string) *sim.Node { return sitetest.Named("dgx-a100", host) }

func dgxSite(t *testing.T, nodes, gres, gresConf string) *site {
	const counts = " Sockets=2 CoresPerSocket=64 ThreadsPerCore=2"
	gresConf = strings.ReplaceAll(gresConf, "Name=", "NodeName="+nodes+" Name=")
	return newSite(t, "GresTypes=gpu,shard,excluded\nNodeName="+nodes+counts+" Gres="+gres+"\n", gresConf)
}

const (
	allDGXGPUs  = "Name=gpu Type=a100 File=/dev/nvidia[0-7]\n"
	twoDGXTypes = "Name=gpu Type=short File=/dev/nvidia[0-3]\nName=gpu Type=long File=/dev/nvidia[4-7]\n"
)

func TestAGPUThatComesBackGetsWhatItHasOnItsNeighbors(t *testing.T) {
	for gres, gresConf := range map[string]string{
		"gpu:short:4,gpu:long:4": twoDGXTypes,
		"gpu:a100:8,shard:100":   allDGXGPUs,
		"gpu:a100:8,shard:48": allDGXGPUs +
			"Name=shard Count=16 File=/dev/nvidia[0-3]\nName=shard Count=32 File=/dev/nvidia[4-7]\n",
	} {
		for _, gpu := range []string{"/dev/nvidia1", "/dev/nvidia5"} {
			s := dgxSite(t, "n[1-3]", gres, gresConf)
			original := s.files["slurm.conf"]
			s.sync("--exclude "+gpu, dgx("n2"))
			s.sync("--include "+gpu, dgx("n2"))
			expect.Equal(t, "slurm.conf after "+gpu, s.files["slurm.conf"], original)
		}
	}
}

func TestWithoutANeighborTheGuessIsNamed(t *testing.T) {
	s := dgxSite(t, "n1", "gpu:short:4,gpu:long:4", twoDGXTypes)
	s.sync("--exclude /dev/nvidia5", dgx("n1"))
	says(t, s.sync("--include /dev/nvidia5", dgx("n1")), "are a guess")
}

func TestANewNodeGetsEachTypeThatItsPeersHaveForOneModel(t *testing.T) {
	s := dgxSite(t, "n[1-3]", "gpu:short:4,gpu:long:4", twoDGXTypes)
	s.sync("", dgx("n1"), dgx("n4"))
	expect.Equal(t, "Gres= beside a twin's inventory", s.load().Conf.Def("n4").Gres.Value, "gpu:short:4,gpu:long:4")
	s.like = "n2"
	s.sync("", dgx("n5"))
	expect.Equal(t, "Gres= under --like", s.load().Conf.Def("n5").Gres.Value, "gpu:short:4,gpu:long:4")
}

func TestANodesOwnGresConfIsNotSpreadToNodesThatItDoesNotFit(t *testing.T) {
	s := newSite(t, "GresTypes=gpu,excluded\nNodeName=n[1-2] "+pairCounts+" Gres=gpu:v100:2\n"+
		"NodeName=t[1-2] CPUs=4 Gres=gpu:t4:1\n", pairLines)
	result := s.sync("--exclude /dev/nvidia0", pair("n1"))
	expect.Equal(t, "the lines for t1", len(s.load().Gres.For("t1")), 0)
	expect.Contains(t, stepsOf(result), "gres.conf on n1 only, since it does not fit t[1-2]")
	expect.Contains(t, stepsOf(result), "every node need /etc/slurm/slurm.conf;")
}

func TestANodeLeavesAutoDetectOnlyIfTheRequestNeedsThat(t *testing.T) {
	for _, c := range []struct {
		flags, wantGres   string
		staysOnAutoDetect bool
	}{
		{"--exclude /dev/nvidia1", "gpu:v100:1,excluded:1", false},
		{"--omit /dev/nvidia1", "gpu:v100:1", false},
		{"--type all=big", "gpu:big:2", false},
		{"--type all=v100-sxm2", "gpu:v100-sxm2:2", true},
		{"--exclude name:T400", twoV100s, true},
		{"--device-names stable --no-links", twoV100s, true},
		{"--mps 100", twoV100s + ",mps:200", true},
		{"--mps 100 --mps-sharing all", twoV100s + ",mps:200", true},
		{"--mps /dev/nvidia0=100", twoV100s + ",mps:100", true},
		{"--attr vram=memory", twoV100s + ",vram:no_consume:32G", true},
	} {
		s := newSite(t, "GresTypes=gpu\nNodeName=n[1-2] "+pairCounts+" Gres="+twoV100s+"\n", "AutoDetect=nvml\n")
		s.sync(c.flags, pair("n1"))
		loaded := s.load()
		expect.Equal(t, c.flags, loaded.Conf.Def("n1").Gres.Value, c.wantGres)
		expect.Equal(t, "AutoDetect after "+c.flags, loaded.DetectorOf("n1").On(), c.staysOnAutoDetect)
		expect.Equal(t, "AutoDetect on the other node", loaded.DetectorOf("n2").On(), true)
		expect.Lacks(t, s.findings(pair("n1"), pair("n2")), "error ")
	}
}

func TestANewNodeThatCannotUseAutoDetectIsToldSo(t *testing.T) {
	s := pairSite(t, "gpu:v100:2", "AutoDetect=nvml\n")
	says(t, s.sync("", dgx("new1")), "--keep-nvml")
}

func TestDefaultsThatANewNodeGetsFromOtherNodesAreNamed(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=DEFAULT "+pairCounts+" Features=v100 MemSpecLimit=100\n"+
		"NodeName=n1 Gres=gpu:v100:2\nNodeName=DEFAULT State=CLOUD\nNodeName=c1 Gres=gpu:v100:2\n",
		strings.ReplaceAll(pairLines, "Name=", "NodeName=n1,c1 Name="))
	says(t, s.sync("", sitetest.Named("cloud-t4", "t1")), "gets Features=v100 MemSpecLimit=100 from")
	expect.Equal(t, "whether the new node is a cloud node", s.load().Conf.Def("t1").IsCloud(), false)
}

func TestRewrittenLinesStayBelowTheirComments(t *testing.T) {
	s := pairSite(t, "gpu:v100:2",
		"# left\nName=gpu Type=v100 File=/dev/nvidia0 # RMA 5512\n# right\nName=gpu Type=v100 File=/dev/nvidia1\n")
	s.sync("--device-names stable --no-links --no-cores", pair("n1"))
	expect.Equal(t, "gres.conf", s.files["gres.conf"], `# left
Name=gpu Type=v100 File=/dev/gresgen/gpu0 # RMA 5512
# right
Name=gpu Type=v100 File=/dev/gresgen/gpu1
`)
}

func TestAFenceWhoseAddressIsNotKnownGoesWithAWarning(t *testing.T) {
	s := pairSite(t, "gpu:v100:1,excluded:1",
		"Name=gpu Type=v100 File=/dev/nvidia0\nName=excluded File=/dev/nvidia1 Flags=explicit\n")
	original := maps.Clone(s.files)
	says(t, s.sync("", withOneGPU(pair("n1"))), "its fence is removed")

	s.files = original
	s.sync("--exclude 0000:85:00.0", withOneGPU(pair("n1")))
	s.sync("", pair("n1"))
	s.offersExactly(pair("n1"), "0000:85:00.0")
}

func TestLinksThatMayDescribeASwitchStayWhenTheirLinesChange(t *testing.T) {
	s := pairSite(t, "gpu:v100:2",
		"Name=gpu Type=v100 File=/dev/nvidia0 Links=-1,4\nName=gpu Type=v100 File=/dev/nvidia1 Links=4,-1\n")
	s.sync("--device-names stable", withT4(pair("n1")))
	expect.Contains(t, s.files["gres.conf"], "gpu0 Links=-1,4\n", "gpu1 Links=4,-1\n")
}

func TestFeaturesThatGoOrGoStaleAreNamed(t *testing.T) {
	s := pairSite(t, "gpu:v100:2 Features=gpu_direct,ib", pairLines)
	says(t, s.sync("--feature model", pair("n1")), "Features= loses gpu_direct;")
	says(t, s.sync("", withT4(pair("n1"), 0, 1)), "Features=gpu_v100,ib stays")
}

func TestAGeneratedHeaderLosesWhatIsNoLongerTrue(t *testing.T) {
	const header = "# Generated by gresgen. Edits are lost at the next run.\n"
	s := pairSite(t, "gpu:v100:2", header+"# slurm.conf needs GresTypes=gpu\n"+
		"# The node line needs Sockets=2 CoresPerSocket=20 Gres=gpu:v100:2\n"+pairLines)
	says(t, s.sync("", withOneGPU(pair("n1"))), "gresgen.service")
	expect.Equal(t, "gres.conf", s.files["gres.conf"], header+"Name=gpu Type=v100 File=/dev/nvidia0 Cores=0-19\n"+
		"# gresgen: NodeName=n1 HadGPUs=2\n")
}

func TestGresTypesIsFoundAfterAnotherKey(t *testing.T) {
	s := newSite(t, "MpiDefault=none GresTypes=gpu\nNodeName=n1 "+pairCounts+" Gres=gpu:v100:2\n", pairLines)
	original := maps.Clone(s.files)
	s.sync("--shards 1", pair("n1"))
	expect.Contains(t, s.files["slurm.conf"], "MpiDefault=none GresTypes=gpu,shard\n")
	expect.Equal(t, "the number of lines",
		strings.Count(s.files["slurm.conf"], "\n"), strings.Count(original["slurm.conf"], "\n"))
}

func TestANodeDoesNotTakeItsNeighborsFlags(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=n1 "+pairCounts+" Gres=gpu:v100:2\nNodeName=n2 "+pairCounts+" Gres=gpu:old:2\n",
		"NodeName=n1 Name=gpu Type=v100 File=/dev/nvidia[0-1] Flags=no_gpu_env\n"+
			"NodeName=n2 Name=gpu Type=old File=/dev/nvidia[0-1]\n")
	s.sync("--type all=v100", pair("n2"))
	expect.Contains(t, s.files["gres.conf"], "NodeName=n2 Name=gpu Type=v100 File=/dev/nvidia[0-1]\n")
}

func TestLinksToAGPUThatIsExcludedInPlaceOfAnotherAreNotTakenForBroken(t *testing.T) {
	node := sitetest.Named("dgx-1", "n1")
	s := newSite(t, "GresTypes=gpu\n", "")
	s.sync("--exclude /dev/nvidia0", node)
	expect.Contains(t, s.files["gres.conf"], "Links=")
	result := s.sync("--include /dev/nvidia0 --exclude /dev/nvidia1", node)
	expect.Lacks(t, fmt.Sprint(result.Verdict.Kept, result.Notices), "are down", "other direct links")
}
