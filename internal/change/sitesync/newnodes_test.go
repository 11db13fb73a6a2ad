package sitesync_test

import (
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

func TestANewModelGetsSharesOnlyIfEveryGPUNodeHasThem(t *testing.T) {
	const nodes = "GresTypes=gpu,shard\nNodeName=g[1-2]" + quadCPUs + "Gres=gpu:a100:4,shard:8\n"
	const lines = quadLines + "NodeName=g[1-2] Name=shard Count=8\n"
	expect.Equal(t, "where all have shares", gresOfNewT4(t, nodes, lines), "gpu:t4:1,shard:2")
	expect.Equal(t, "where one has none", gresOfNewT4(t, nodes+h100Node, lines+h100Line), "gpu:t4:1")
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
		"NodeName=n2 "+v100Range+"NodeName=n1 Name=gpu Type=t4 File=/dev/nvidia[0-1]\n")
}

func TestANewNodeGetsItsOwnMemoryInPlaceOfALineForAllNodes(t *testing.T) {
	s := pairSite(t, twoV100s+",vram:no_consume:32G", "NodeName=n1 "+v100Range+"Name=vram Count=32G Flags=CountOnly\n")
	s.sync("", withT4(pair("n2"), 0, 1))
	expect.Equal(t, "Gres=", s.load().Conf.Def("n2").Gres.Value, "gpu:t4:2,vram:no_consume:15G")
}
