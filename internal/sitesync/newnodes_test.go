package sitesync_test

import (
	"testing"

	"gresgen/internal/sitetest"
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
	equal(t, "where half are short", gresOfNewT4(t, nodes, lines), "gpu:tesla_t4:1")
	equal(t, "where most are", gresOfNewT4(t, nodes+h100Node, lines+h100Line), "gpu:t4:1")
}

func TestANewModelGetsSharesOnlyIfEveryGPUNodeHasThem(t *testing.T) {
	const nodes = "GresTypes=gpu,shard\nNodeName=g[1-2]" + quadCPUs + "Gres=gpu:a100:4,shard:8\n"
	const lines = quadLines + "NodeName=g[1-2] Name=shard Count=8\n"
	equal(t, "where all have shares", gresOfNewT4(t, nodes, lines), "gpu:t4:1,shard:2")
	equal(t, "where one has none", gresOfNewT4(t, nodes+h100Node, lines+h100Line), "gpu:t4:1")
}
