package sitesync_test

import (
	"maps"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// pair is a node with two V100s, one on each socket, that are linked.
func pair(host string) *sim.Node {
	node := sitetest.Named("dgx-1", host)
	node.GPUs = []sim.GPU{node.GPUs[0], node.GPUs[4]}
	node.GPUs[1].Minor = 1
	return node
}

func withT4(node *sim.Node, positions ...int) *sim.Node {
	for _, i := range positions {
		node.GPUs[i].Name = "Tesla T4"
		node.GPUs[i].MemoryMiB = 15360
	}
	for i := range node.GPUs {
		node.GPUs[i].NVLinks = nil
	}
	return node
}

func withSwappedMinors(node *sim.Node) *sim.Node {
	node.GPUs[0].Minor, node.GPUs[1].Minor = node.GPUs[1].Minor, node.GPUs[0].Minor
	return node
}

func withOneGPU(node *sim.Node) *sim.Node {
	node.GPUs = node.GPUs[:1]
	return node
}

const (
	pairCounts = "Sockets=2 CoresPerSocket=20 ThreadsPerCore=2"
	pairLines  = "Name=gpu Type=v100 File=/dev/nvidia0 Cores=0-19\nName=gpu Type=v100 File=/dev/nvidia1 Cores=20-39\n"
)

// pairSite has the one node n1.
func pairSite(t *testing.T, gres, gresConf string) *site {
	return newSite(t, "GresTypes=gpu,excluded,vram,mps\nNodeName=n1 "+pairCounts+" Gres="+gres+"\n", gresConf)
}

// valuesOf returns n1's Gres=, and its lines without their comments.
func (s *site) valuesOf() (gres, lines string) {
	loaded := s.load()
	for _, line := range loaded.Gres.For("n1") {
		var words []string
		for _, pair := range line.Pairs {
			words = append(words, pair.Key+"="+pair.Value)
		}
		lines += strings.Join(words, " ") + "\n"
	}
	return loaded.Conf.Def("n1").Gres.Value, lines
}

func TestWhatCheckAdvisesRepairsTheNode(t *testing.T) {
	const plain = "Name=gpu Type=v100 File=/dev/nvidia[0-1]\n"
	const fenced = "Name=gpu Type=v100 File=/dev/nvidia0\nName=excluded File=/dev/nvidia1 Flags=explicit\n"
	for name, c := range map[string]struct {
		gres, lines, flags  string
		node                *sim.Node
		wantGres, wantLines string
	}{
		"every card is another model": {
			gres: "gpu:v100:2", lines: pairLines, node: withT4(pair("n1"), 0, 1),
			wantGres: "gpu:t4:2", wantLines: strings.ReplaceAll(pairLines, "v100", "t4"),
		},
		"one card is another model": {
			gres: "gpu:v100:2", lines: pairLines, node: withT4(pair("n1"), 1),
			wantGres:  "gpu:v100:1,gpu:t4:1",
			wantLines: strings.Replace(pairLines, "v100 File=/dev/nvidia1", "t4 File=/dev/nvidia1", 1),
		},
		"two cards have changed places": {
			gres: "gpu:v100:1,gpu:t4:1", node: withT4(pair("n1"), 0),
			lines:     "Name=gpu Type=v100 File=/dev/nvidia0\nName=gpu Type=t4 File=/dev/nvidia1\n",
			wantGres:  "gpu:v100:1,gpu:t4:1",
			wantLines: "Name=gpu Type=t4 File=/dev/nvidia0\nName=gpu Type=v100 File=/dev/nvidia1\n",
		},
		"a working GPU is in no GRES": {
			gres: "gpu:v100:1", lines: "Name=gpu Type=v100 File=/dev/nvidia0 Cores=0-19\n", node: withT4(pair("n1")),
			wantGres: "gpu:v100:2", wantLines: pairLines,
		},
		"a GPU is gone from the bus": {
			gres: "gpu:v100:2", lines: pairLines, node: withOneGPU(pair("n1")),
			wantGres: "gpu:v100:1", wantLines: "Name=gpu Type=v100 File=/dev/nvidia0 Cores=0-19\n",
		},
		"minors have moved": {
			gres: "gpu:v100:2", lines: pairLines, node: withSwappedMinors(withT4(pair("n1"))),
			wantGres: "gpu:v100:2",
			wantLines: "Name=gpu Type=v100 File=/dev/nvidia0 Cores=20-39\n" +
				"Name=gpu Type=v100 File=/dev/nvidia1 Cores=0-19\n",
		},
		"Cores= counts threads": {
			gres: "gpu:v100:2", lines: strings.Replace(pairLines, "20-39", "20-39,60-79", 1), node: withT4(pair("n1")),
			wantGres: "gpu:v100:2", wantLines: pairLines,
		},
		"Links= is wrong": {
			gres: "gpu:v100:2", node: pair("n1"),
			lines:     strings.NewReplacer("19\n", "19 Links=-1,0\n", "39\n", "39 Links=0,-1\n").Replace(pairLines),
			wantGres:  "gpu:v100:2",
			wantLines: strings.NewReplacer("19\n", "19 Links=-1,2\n", "39\n", "39 Links=2,-1\n").Replace(pairLines),
		},
		"the memory attribute is too large": {
			gres: "gpu:v100:2,vram:no_consume:80G", node: pair("n1"),
			lines:    plain + "Name=vram Count=80G Flags=CountOnly # GPU memory\n",
			wantGres: "gpu:v100:2,vram:no_consume:32G", wantLines: plain + "Name=vram Count=32G Flags=CountOnly\n",
		},
		"Gres= has the wrong count": {
			gres: "gpu:v100:4", lines: plain, node: pair("n1"), wantGres: "gpu:v100:2", wantLines: plain,
		},
		"a lost GPU is fenced": {
			gres: "gpu:v100:2", lines: plain, flags: "--exclude 0000:85:00.0",
			node:     sitetest.WithLostGPU(pair("n1"), 1),
			wantGres: "gpu:v100:1,excluded:1", wantLines: fenced,
		},
		"a lost GPU is left out": {
			gres: "gpu:v100:2", lines: plain, flags: "--skip-unavailable", node: sitetest.WithLostGPU(pair("n1"), 1),
			wantGres: "gpu:v100:1", wantLines: "Name=gpu Type=v100 File=/dev/nvidia0\n",
		},
		"a lost GPU takes its shares with it": {
			gres: "gpu:v100:2,mps:200", lines: plain + "Name=mps Count=200\n", flags: "--skip-unavailable",
			node:     sitetest.WithLostGPU(pair("n1"), 1),
			wantGres: "gpu:v100:1,mps:100", wantLines: "Name=gpu Type=v100 File=/dev/nvidia0\nName=mps Count=100\n",
		},
		"a fenced GPU is included": {
			gres: "gpu:v100:1,excluded:1", lines: fenced, flags: "--include 0000:85:00.0", node: withT4(pair("n1")),
			wantGres:  "gpu:v100:2",
			wantLines: "Name=gpu Type=v100 File=/dev/nvidia0\nName=gpu Type=v100 File=/dev/nvidia1\n",
		},
		"the fence becomes nic": {
			gres: "gpu:v100:1,excluded:1", lines: fenced, flags: "--fence nic", node: pair("n1"),
			wantGres: "gpu:v100:1,nic:1", wantLines: strings.Replace(fenced, "excluded", "nic", 1),
		},
		"the fence is in another letter case than in GresTypes=": {
			gres: "gpu:v100:1,excluded:1", lines: strings.Replace(fenced, "excluded", "Excluded", 1), node: pair("n1"),
			wantGres: "gpu:v100:1,excluded:1", wantLines: fenced,
		},
		"Cores= is added": {
			gres: "gpu:v100:2", lines: plain, flags: "--no-cores false", node: pair("n1"),
			wantGres: "gpu:v100:2", wantLines: pairLines,
		},
		"Links= is added": {
			gres: "gpu:v100:2", lines: pairLines, flags: "--no-links false", node: pair("n1"),
			wantGres:  "gpu:v100:2",
			wantLines: strings.NewReplacer("19\n", "19 Links=-1,2\n", "39\n", "39 Links=2,-1\n").Replace(pairLines),
		},
		"all cores are added": {
			gres: "gpu:v100:2", lines: plain, flags: "--all-cores", node: pair("n1"),
			wantGres: "gpu:v100:2", wantLines: pairLines,
		},
		"types are added": {
			gres: "gpu:2", lines: strings.ReplaceAll(pairLines, " Type=v100", ""), flags: "--type-style short",
			node: pair("n1"), wantGres: "gpu:v100:2", wantLines: pairLines,
		},
		"the NVML plugin is dropped": {
			gres: "gpu:v100:2", lines: "AutoDetect=nvml\n" + strings.ReplaceAll(pairLines, "/dev/", "/dev/./"),
			flags: "--keep-nvml false", node: pair("n1"),
			wantGres: "gpu:v100:2", wantLines: "AutoDetect=off\n" + pairLines,
		},
		"names become stable": {
			gres: "gpu:v100:2", lines: pairLines, flags: "--device-names stable", node: pair("n1"),
			wantGres: "gpu:v100:2", wantLines: strings.ReplaceAll(pairLines, "nvidia", "gresgen/gpu"),
		},
		"AutoDetect finds another model": {
			gres: "gpu:v100:2", lines: "AutoDetect=nvml\n", node: withT4(pair("n1"), 1),
			wantGres: "gpu:v100:1,gpu:t4:1", wantLines: "AutoDetect=nvml\n",
		},
		"a lost GPU takes its node off AutoDetect": {
			gres: "gpu:v100:2", lines: "AutoDetect=nvml\n", flags: "--skip-unavailable",
			node:      sitetest.WithLostGPU(pair("n1"), 1),
			wantGres:  "gpu:v100:1",
			wantLines: "AutoDetect=off\nName=gpu Type=v100 File=/dev/nvidia0 Cores=0-19 Flags=nvidia_gpu_env\n",
		},
		"gres.conf is empty": {
			gres: "gpu:v100:2", node: withT4(pair("n1")), wantGres: "gpu:v100:2",
			wantLines: strings.NewReplacer("Name=", "NodeName=n1 Name=", "\n", " Flags=nvidia_gpu_env\n").
				Replace(pairLines),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := pairSite(t, c.gres, c.lines)
			s.sync(c.flags, c.node)
			gres, lines := s.valuesOf()
			expect.Equal(t, "Gres=", gres, c.wantGres)
			expect.Equal(t, "the lines", lines, c.wantLines)
			loaded := s.load()
			expect.Equal(t, "check's errors", check.Errors(loaded, s.targets(loaded, only(c.node))[0]), []check.Finding{})
		})
	}
}

func TestTrueLinesAreLeftAloneHoweverTheyAreWritten(t *testing.T) {
	for gres, lines := range map[string]string{
		"gpu:2":                      "Name=gpu File=/dev/nvidia[0-1]\n",
		"gpu:v100:2":                 "name=gpu  type=v100 \\\n files=\"/dev/nvidia[1,0]\" # ours\r\n",
		"gpu:teaching:2":             "Name=gpu Type=teaching File=/dev//nvidia0\nName=gpu Type=teaching File=/dev//nvidia1",
		"gpu:a:1,gpu:b:1":            "Name=gpu Type=b File=/dev/nvidia0\nName=gpu Type=a File=/dev/nvidia1\n",
		"mps:201,gpu:v100:2":         pairLines + "Name=mps Count=201\n",
		"gpu:2,vram:no_consume:30G":  "Name=gpu File=/dev/nvidia[0-1]\nName=vram Count=30G Flags=CountOnly\n",
		"gpu:tesla_v100-sxm2-32gb:2": "AutoDetect=nvml\n",
	} {
		pairSite(t, gres, lines).isTrue("", pair("n1"))
	}
}

func TestAFenceStaysOnItsGPUWhenAnotherIsReplaced(t *testing.T) {
	s := pairSite(t, "gpu:v100:1,excluded:1",
		"Name=gpu Type=v100 File=/dev/nvidia0\nName=excluded File=/dev/nvidia1 Flags=explicit\n")
	s.sync("", withT4(pair("n1"), 0))
	_, lines := s.valuesOf()
	expect.Equal(t, "the lines", lines, "Name=gpu Type=t4 File=/dev/nvidia0\nName=excluded File=/dev/nvidia1 Flags=explicit\n")
}

func TestAFenceFollowsADisplayCardToItsNewMinor(t *testing.T) {
	newCluster(t).changes("", only(withSwappedMinors(sitetest.ClusterNode("viz2"))), `
-NodeName=viz[1-2] Name=gpu Type=rtx2080ti File=/dev/nvidia1
-NodeName=viz[1-2] Name=excluded File=/dev/nvidia0 Flags=explicit   # the screen
+NodeName=viz1 Name=gpu Type=rtx2080ti File=/dev/nvidia1
+NodeName=viz2 Name=gpu Type=rtx2080ti File=/dev/nvidia0
+NodeName=viz1 Name=excluded File=/dev/nvidia0 Flags=explicit   # the screen
+NodeName=viz2 Name=excluded File=/dev/nvidia1 Flags=explicit   # the screen
`)
}

func TestLinesForAllNodesGetNamesOnceTheNodesDiffer(t *testing.T) {
	const lines = "GresTypes=gpu\nNodeName=c1 CPUs=4\nNodeName=n[1-3] " + pairCounts + " Gres=gpu:v100:2\n"
	s := newSite(t, lines, pairLines)
	original := s.files["slurm.conf"]
	s.sync("", withOneGPU(pair("n2")))
	expect.Equal(t, "gres.conf", s.files["gres.conf"], "NodeName=n[1-3] Name=gpu Type=v100 File=/dev/nvidia0 Cores=0-19\n"+
		"NodeName=n[1,3] Name=gpu Type=v100 File=/dev/nvidia1 Cores=20-39\n"+
		"# gresgen: NodeName=n2 HadGPUs=2\n")
	s.sync("", pair("n2"))
	expect.Equal(t, "slurm.conf", s.files["slurm.conf"], original)

	dynamic := newSite(t, "MaxNodeCount=9\n"+lines, pairLines)
	dynamic.refuses("", withOneGPU(pair("n2")), "dynamic nodes may rely on it")
}

func TestCountsThatCannotCarryCoresAreKeptAndCoresAreLeftOut(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=n1 CPUs=80 Gres=gpu:v100:2\n", "")
	result := s.changes("", only(withT4(pair("n1"))), "\n+# Added by `gresgen sync`."+`
+NodeName=n1 Name=gpu Type=v100 File=/dev/nvidia0 Flags=nvidia_gpu_env # 0000:06:00.0
+NodeName=n1 Name=gpu Type=v100 File=/dev/nvidia1 Flags=nvidia_gpu_env # 0000:85:00.0
`)
	says(t, result, "Cores= is left out")
}

func TestAResultWithANewErrorIsRefused(t *testing.T) {
	s := pairSite(t, "gpu:v100:2", pairLines)
	s.files["slurm.conf"] = strings.NewReplacer("cons_tres", "linear", ",mps", "").Replace(s.files["slurm.conf"])
	s.refuses("--shards 4", pair("n1"), "the result would have a new error")
}

func TestAMissingNameIsAddedToGresTypes(t *testing.T) {
	s := newSite(t, "GresTypes = gpu # ours\nNodeName=n1 "+pairCounts+" Gres=gpu:v100:2\n", pairLines)
	result := s.sync("--shards 4", pair("n1"))
	expect.Contains(t, s.files["slurm.conf"], "GresTypes = gpu,shard # ours\n")
	expect.Lacks(t, stepsOf(result), "other slurmds")
}

func TestOnlyFeaturesWithThePrefixAreTouched(t *testing.T) {
	s := pairSite(t, "gpu:v100:2 Feature=gpu_k80,ib,gpu_old,ssd", pairLines)
	original := maps.Clone(s.files)
	s.isTrue("", pair("n1"))
	result := s.sync("--feature model", pair("n1"))
	expect.Contains(t, s.files["slurm.conf"], " Feature=gpu_v100,ib,ssd\n")
	expect.Equal(t, "gres.conf", s.files["gres.conf"], original["gres.conf"])
	expect.Equal(t, "whether it needs --force", result.Verdict.Kept != nil, false)

	s.sync("--feature compute --feature-prefix nv-", pair("n1"))
	expect.Contains(t, s.files["slurm.conf"], " Feature=gpu_v100,ib,ssd,nv-sm70\n")
}
