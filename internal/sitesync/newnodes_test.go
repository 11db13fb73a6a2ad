package sitesync_test

import (
	"testing"

	"gresgen/internal/sitetest"
)

func TestANewModelGetsAShortNameOnlyWhereMostTypesAreShort(t *testing.T) {
	const half = "GresTypes=gpu\nNodeName=a Gres=gpu:a100:1\nNodeName=b Gres=gpu:nvidia_l40s:1\n"
	const lines = "NodeName=a Name=gpu Type=a100 File=/dev/nvidia0\nNodeName=b Name=gpu Type=nvidia_l40s File=/dev/nvidia0\n"
	s := newSite(t, half, lines)
	s.sync("", sitetest.Named("cloud-t4", "t1"))
	contains(t, s.files["slurm.conf"], "Gres=gpu:tesla_t4:1")

	s = newSite(t, half+"NodeName=c Gres=gpu:h100:1\n", lines+"NodeName=c Name=gpu Type=h100 File=/dev/nvidia0\n")
	s.sync("", sitetest.Named("cloud-t4", "t1"))
	contains(t, s.files["slurm.conf"], "Gres=gpu:t4:1")
}

func TestANewModelGetsSharesOnlyIfEveryGPUNodeHasThem(t *testing.T) {
	const shared = "GresTypes=gpu,shard\nNodeName=g[1-2]" + quadCPUs + "Gres=gpu:a100:4,shard:8\n"
	const lines = quadLines + "NodeName=g[1-2] Name=shard Count=8\n"
	s := newSite(t, shared, lines)
	s.sync("", sitetest.Named("cloud-t4", "t1"))
	contains(t, s.files["slurm.conf"], "Gres=gpu:t4:1,shard:2\n")

	s = newSite(t, shared+"NodeName=h Gres=gpu:h100:1\n", lines+"NodeName=h Name=gpu Type=h100 File=/dev/nvidia0\n")
	s.sync("", sitetest.Named("cloud-t4", "t1"))
	contains(t, s.files["slurm.conf"], "Gres=gpu:t4:1\n")
}
