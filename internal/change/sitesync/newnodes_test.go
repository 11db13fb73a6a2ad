package sitesync_test

import (
	"fmt"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

// A site with these lines has one more GPU node, with a short type and no shares.
const (
	h100Node = "NodeName=h Gres=gpu:h100:1\n"
	h100Line = "NodeName=h Name=gpu Type=h100 File=/dev/nvidia0\n"
)

// gresOfNewT4 returns the Gres= that a new node with one T4 gets in a site.
func gresOfNewT4(t *testing.T, nodeLines, gresConf string) string {
	s := newSite(t, nodeLines, gresConf)
	s.sync("", sitetest.Named("cloud-t4", "t1"))
	return s.load().Conf.Def("t1").Gres.Value
}

func TestANewModelGetsAShortNameOnlyWhereMostTypesAreShort(t *testing.T) {
	const nodes = "GresTypes=gpu\nNodeName=a Gres=gpu:a100:1\nNodeName=b Gres=gpu:nvidia_l40s:1\n"
	const lines = "NodeName=a Name=gpu Type=a100 File=/dev/nvidia0\nNodeName=b Name=gpu Type=nvidia_l40s File=/dev/nvidia0\n"
	expect.Equal(t, "where half are short", gresOfNewT4(t, nodes, lines), "gpu:tesla_t4:1")
	expect.Equal(t, "where most are", gresOfNewT4(t, nodes+h100Node, lines+h100Line), "gpu:t4:1")
}

func TestANewModelGetsSharesOnlyUnderLike(t *testing.T) {
	for like, want := range map[string]string{"": "gpu:t4:1", "g1": "gpu:t4:1,shard:2"} {
		s := newSite(t, "GresTypes=gpu,shard\nNodeName=g[1-2]"+quadCPUs+"Gres=gpu:a100:4,shard:8\n",
			quadLines+"NodeName=g[1-2] Name=shard Count=8\n")
		s.like = like
		saysOnlyIf(t, like == "", s.sync("", sitetest.Named("cloud-t4", "t1")), "gresgen's defaults")
		expect.Equal(t, "Gres= under --like "+like, s.load().Conf.Def("t1").Gres.Value, want)
	}
}

func TestANewNodeFollowsTheLargestLineWithItsModelsHoweverFarAwayThatIs(t *testing.T) {
	s := newSite(t, "GresTypes=gpu,shard\n"+
		"NodeName=a1"+quadCPUs+"Gres=gpu:a100:4,shard:8\nNodeName=t[1-9] Gres=gpu:t4:1\n"+
		"NodeName=a3"+quadCPUs+"Gres=gpu:a100:4,shard:8\nNodeName=g1"+quadCPUs+"Gres=gpu:a100:4,shard:16\n",
		"NodeName=a1,a3,g1 Name=gpu Type=a100 File=/dev/nvidia[0-3]\nNodeName=t[1-9] Name=gpu Type=t4 File=/dev/nvidia0\n")
	s.sync("", quad("g2"))
	expect.Equal(t, "Gres=", s.load().Conf.Def("g2").Gres.Value, "gpu:a100:4,shard:8")
}

func TestLikeKeepsTheSitesMemoryOnlyWhereItFitsTheNewNode(t *testing.T) {
	for memory, isKept := range map[int]bool{199_999: false, 200_000: true, 299_999: true, 300_000: false} {
		s := newSite(t, "GresTypes=gpu\n"+strings.Replace(quadNodes, "Gres=", "RealMemory=200000 Gres=", 1), quadLines)
		s.like = "g1"
		node := quad("g3")
		node.MemoryMiB = memory
		s.sync("", node)
		written := s.load().Conf.Def("g3").RealMemory
		expect.Equal(t, fmt.Sprint("whether it is kept beside ", memory), written == 200_000, isKept)
		expect.Equal(t, "whether it fits", memory*2/3 < written && written <= memory, true)
	}
}

func TestANewNodeGetsWhatLinesForAllNodesGiveIt(t *testing.T) {
	for gres, line := range map[string]string{
		"fpga:1":               "Name=fpga File=/dev/fpga0\n",
		"fpga:x:2":             "Name=fpga Type=x File=/dev/fpga[0-1]\n",
		"fpga:4":               "Name=fpga Count=4 Flags=CountOnly\n",
		"fpga:x:no_consume:4G": "Name=fpga Type=x Count=4G Flags=CountOnly\n",
	} {
		for _, gpuLine := range []string{v100Range, "NodeName=n1 " + v100Range} {
			s := newSite(t, "GresTypes=gpu,fpga\nNodeName=n1 "+pairCounts+" Gres=gpu:v100:2,"+gres+"\n", gpuLine+line)
			s.sync("", pair("n2"), withT4(pair("n3"), 0, 1))
			expect.Equal(t, "the twin's Gres=", s.load().Conf.Def("n2").Gres.Value, twoV100s+","+gres)
			expect.Equal(t, "the other's Gres=", s.load().Conf.Def("n3").Gres.Value, "gpu:t4:2,"+gres)
		}
	}
}

func TestANewNodeKeepsTheLinesForAllNodesThatAllOthersLeave(t *testing.T) {
	s := pairSite(t, twoV100s, v100Range)
	s.sync("", withT4(pair("n1"), 0, 1), pair("n2"))
	expect.Equal(t, "gres.conf", s.files["gres.conf"],
		"NodeName=n1 Name=gpu Type=t4 File=/dev/nvidia[0-1]\nNodeName=n2 "+v100Range+
			"# gresgen: these lines name their nodes only while the nodes differ\n")
}

func TestANewNodeGetsItsOwnMemoryInPlaceOfALineForAllNodes(t *testing.T) {
	s := pairSite(t, twoV100s+",vram:no_consume:32G", "NodeName=n1 "+v100Range+"Name=vram Count=32G Flags=CountOnly\n")
	s.sync("", withT4(pair("n2"), 0, 1))
	expect.Equal(t, "Gres=", s.load().Conf.Def("n2").Gres.Value, "gpu:t4:2,vram:no_consume:15G")
}
