package sitesync_test

import (
	"errors"
	"fmt"
	"testing"

	"gresgen/generator"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

func says(t *testing.T, result *sitesync.Result, words ...string) {
	t.Helper()
	expect.Contains(t, fmt.Sprint(result.Notices), words...)
}

func clusterNodes(format string, first, last int) (nodes []*sim.Node) {
	for n := first; n <= last; n++ {
		nodes = append(nodes, sitetest.ClusterNode(fmt.Sprintf(format, n)))
	}
	return nodes
}

func TestTheExampleClusterIsTrueOfItsHardware(t *testing.T) {
	for _, version := range []string{"22.05", "24.11", "26.05"} {
		s := newCluster(t)
		s.version = version
		s.isTrue("", sitetest.ClusterNodes()...)
	}
}

func TestAnyGPUOfTheClusterCanDieAndComeBack(t *testing.T) {
	for _, host := range []string{"volta01", "volta08", "gpu017", "teach03"} {
		for position, gpu := range sitetest.ClusterNode(host).GPUs {
			t.Run(host+"/"+gpu.PCI, func(t *testing.T) {
				s := newCluster(t)
				lost := sitetest.WithLostGPU(sitetest.ClusterNode(host), position)
				_, err := s.try("", lost)
				if _, isHardware := errors.AsType[*generator.HardwareError](err); !isHardware {
					t.Errorf("without a flag: %v", err)
				}
				s.sync("--exclude "+gpu.PCI, lost)
				s.offersExactly(lost, "")
				expect.Contains(t, s.files["gres.conf"], "Name=excluded File="+gpu.File()+" Flags=explicit # "+gpu.PCI)

				back := sitetest.ClusterNode(host)
				result := s.sync("", back)
				s.offersExactly(back, gpu.PCI)
				if gpu.MIG == nil {
					says(t, result, "--include "+gpu.PCI)
				}

				s.sync("--include "+gpu.PCI, back)
				expect.Equal(t, "the files", s.files, sitetest.ClusterFiles(t))
			})
		}
	}
}

func TestAnExclusionForOneLostGPUDoesNotFenceTheFleet(t *testing.T) {
	s := newCluster(t)
	nodes := clusterNodes("gpu%03d", 1, 4)
	sitetest.WithLostGPU(nodes[2], 0)
	_, err := s.try("--exclude 0000:07:00.0", nodes...)
	expect.Contains(t, fmt.Sprint(err), "picks a lost GPU of gpu003, but also working GPUs of gpu[001-002,004]")
}

func TestNewSlicesAreNamedInTheSitesStyle(t *testing.T) {
	s := newCluster(t)
	nodes := clusterNodes("teach%02d", 5, 8)
	for _, node := range nodes {
		sitetest.Resliced(node)
	}
	s.sync("", nodes...)
	expect.Contains(t, s.files["nodes.conf"], `
NodeName=mig[01-04] NodeHostname=teach[01-04] NodeAddr=10.1.2.[1-4] Gres=gpu:a100:2,gpu:a100-1g.5gb:14
NodeName=mig[05-08] NodeHostname=teach[05-08] NodeAddr=10.1.2.[5-8] Gres=gpu:a100:2,gpu:a100-3g.20gb:2,gpu:a100-1g.5gb:7
`)
	s.sync("", clusterNodes("teach%02d", 5, 8)...)
	expect.Equal(t, "the files", s.files, sitetest.ClusterFiles(t))
}

func TestNewNodesShareTheNameAndTheLinesOfTheirPeers(t *testing.T) {
	result := newCluster(t).changes("", clusterNodes("gpu%03d", 33, 48), `
+NodeName=gpu[033-048] CPUs=256 Sockets=2 CoresPerSocket=64 ThreadsPerCore=2 RealMemory=1000448 Gres=gpu:a100:8
-NodeName=gpu[001-032] Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-63
-NodeName=gpu[001-032] Name=gpu Type=a100 File=/dev/nvidia[4-7] Cores=64-127
+NodeName=gpu[001-048] Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-63
+NodeName=gpu[001-048] Name=gpu Type=a100 File=/dev/nvidia[4-7] Cores=64-127
`)
	expect.Equal(t, "whether it needs --force", result.Verdict.Kept != nil, false)
	says(t, result, "add --like gpu032")
}

func TestANewModelGetsANameInTheSitesStyle(t *testing.T) {
	result := newCluster(t).changes("", only(sitetest.Named("cloud-t4", "t1")), `
+NodeName=t1 CPUs=4 Sockets=1 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=14336 Gres=gpu:t4:1
+# Added by `+"`gresgen sync`"+`.
+NodeName=t1 Name=gpu Type=t4 File=/dev/nvidia0 Flags=nvidia_gpu_env # 0000:00:1e.0
+
`)
	says(t, result, "gets gresgen's defaults", "--like NODE")
}

func TestANewNodeGetsTheFenceAndSharesOfItsPeers(t *testing.T) {
	s := newCluster(t)
	s.sync("", sitetest.ClusterNode("viz3"))
	expect.Contains(t, s.files["nodes.conf"], " Gres=gpu:rtx2080ti:1,shard:4,excluded:1\n")
	expect.Contains(t, s.files["gres.conf"], "NodeName=viz[1-3] Name=excluded File=/dev/nvidia0")
}

func TestAnotherVendorsNodeIsLeftAlone(t *testing.T) {
	result := newCluster(t).changes("--feature model", only(sitetest.Named("cloud-t4", "amd1")), "\n")
	says(t, result, "another vendor's GPUs")
}

func TestNodesWithDifferentFeaturesGetLinesOfTheirOwn(t *testing.T) {
	nodes := clusterNodes("b%d", 1, 4)
	for i := range nodes[3].GPUs {
		nodes[3].GPUs[i].MemoryMiB = 90 << 10
	}
	newCluster(t).changes("--feature memory", nodes, `
-NodeName=b[1-4] CoresPerSocket=56 Gres=gpu:b200:8 Features=ib   # on AutoDetect
+NodeName=b[1-3] CoresPerSocket=56 Gres=gpu:b200:8 Features=ib,gpu_180gb   # on AutoDetect
+NodeName=b4 CoresPerSocket=56 Gres=gpu:b200:8 Features=ib,gpu_90gb   # on AutoDetect
`)
}
