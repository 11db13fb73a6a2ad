package printconfig_test

import (
	"fmt"
	"strings"
	"testing"

	"gresgen/generator"
	"gresgen/internal/change/printconfig"
	"gresgen/internal/notice"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

func loadSite(t *testing.T, nodeLines, gresConf string) *slurm.Site {
	t.Helper()
	files := slurm.Files{"slurm.conf": "GresTypes=gpu,excluded\n" + nodeLines, "gres.conf": gresConf, "cgroup.conf": ""}
	site, err := slurm.Load(files, "slurm.conf", "", slurm.Newest)
	expect.NoError(t, err)
	return site
}

// lineOf returns a node's line with the counts of its hardware.
func lineOf(list string, node *sim.Node, gres string) string {
	return fmt.Sprintf("NodeName=%s Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d Gres=%s\n",
		list, node.CPU.Sockets, node.CPU.CoresPerSocket, node.CPU.ThreadsPerCore, gres)
}

func targetsOf(t *testing.T, nodes ...*sim.Node) (targets []slurm.Target) {
	for _, node := range nodes {
		targets = append(targets, slurm.Target{Name: node.Host, Inv: sitetest.Inventory(t, node)})
	}
	return targets
}

// printConfig returns the site's choices as a config file that has been read back.
func printConfig(t *testing.T, site *slurm.Site, targets []slurm.Target) *policy.File {
	t.Helper()
	text, err := printconfig.Write(site, targets, new(notice.List))
	expect.NoError(t, err)
	t.Log(string(text))
	file, err := policy.Parse("config.yaml", text)
	expect.NoError(t, err)
	return file
}

func planUnder(t *testing.T, file *policy.File, node *sim.Node, flags ...policy.Change) *generator.Plan {
	t.Helper()
	asked, err := file.Resolve(flags, node.Host)
	expect.NoError(t, err)
	plan, err := generator.Generate(sitetest.Inventory(t, node), asked.Policy())
	expect.NoError(t, err)
	return plan
}

func wantGres(t *testing.T, plan *generator.Plan, want string) {
	t.Helper()
	if got := plan.Nodes[0].Gres; got != want {
		t.Errorf("got Gres=%s, want %s", got, want)
	}
}

func oneGPU(host, model, capability string) *sim.Node {
	node := sitetest.Named("cloud-t4", host)
	node.GPUs[0].Name = model
	node.GPUs[0].ComputeCapability = capability
	return node
}

const (
	h100 = "NVIDIA H100 80GB HBM3"
	a100 = "NVIDIA A100-PCIE-40GB"
)

func TestTheConfigNamesANodeThatIsAddedLater(t *testing.T) {
	hopper := oneGPU("h1", h100, "9.0")
	ampere := oneGPU("a1", a100, "8.0")
	site := loadSite(t, lineOf("h1", hopper, "gpu:h100:1")+lineOf("a1", ampere, "gpu:a100:1"), "AutoDetect=nvml\n")
	file := printConfig(t, site, targetsOf(t, hopper, ampere))
	wantGres(t, planUnder(t, file, oneGPU("new1", h100, "9.0")), "gpu:h100:1")
}

func TestTheConfigGivesLaterSlicesTheirProfile(t *testing.T) {
	node := oneGPU("a1", a100, "8.0")
	file := printConfig(t, loadSite(t, lineOf("a1", node, "gpu:a100:1"), "AutoDetect=nvml\n"), targetsOf(t, node))
	wantGres(t, planUnder(t, file, node), "gpu:a100:1")
	wantGres(t, planUnder(t, file, sitetest.Resliced(node)), "gpu:a100_3g.20gb:2")
}

func TestTheConfigFromOneProbeGivesEveryNodeItsLines(t *testing.T) {
	probed := oneGPU("node1", "Tesla T4", "7.5")
	inv := sitetest.Inventory(t, probed)
	targets := []slurm.Target{{Name: "node1", Inv: inv}, {Name: "node2", Inv: inv}, {Name: "node3", Inv: inv}}
	for gresConf, want := range map[string]string{
		"AutoDetect=nvml\n": "",
		"NodeName=node[1-3] Name=gpu Type=t4 File=/dev/nvidia0\n": "node[1-3]",
	} {
		file := printConfig(t, loadSite(t, lineOf("node[1-3]", probed, "gpu:t4:1"), gresConf), targets)
		for _, target := range targets {
			plan := planUnder(t, file, oneGPU(target.Name, "Tesla T4", "7.5"))
			wantGres(t, plan, "gpu:t4:1")
			if got := plan.Groups[0].NodeName; got != want {
				t.Errorf("%s gets lines for %q, want %q", target.Name, got, want)
			}
		}
	}
}

func TestTheConfigLetsALaterExclusionHideAGPU(t *testing.T) {
	node := sitetest.Named("workstation-display", "w1")
	site := loadSite(t, lineOf("w1", node, "gpu:2080:1"), "Name=gpu Type=2080 File=/dev/nvidia1\n")
	file := printConfig(t, site, targetsOf(t, node))
	asItIs := planUnder(t, file, node)
	wantGres(t, asItIs, "gpu:2080:1")
	if advice := fmt.Sprint(asItIs.Notices); !strings.Contains(advice, "use --exclude to hide it") {
		t.Errorf("the advice is %s", advice)
	}
	option, _ := policy.Find("exclude")
	exclude, err := option.Flag("display")
	expect.NoError(t, err)
	wantGres(t, planUnder(t, file, node, exclude), "gpu:2080:1,excluded:1")
}

func TestTheConfigKeepsSharesAndAttributes(t *testing.T) {
	node := sitetest.Named("quad", "n1")
	const gres = "gpu:nvidia_a100-pcie-40gb:4,shard:8,vram:no_consume:40G"
	site := loadSite(t, "GresTypes=gpu,shard,vram\n"+lineOf("n1", node, gres),
		"Name=gpu Type=nvidia_a100-pcie-40gb File=/dev/nvidia[0-3]\nName=vram Count=40G Flags=CountOnly # GPU memory\n")
	wantGres(t, planUnder(t, printConfig(t, site, targetsOf(t, node)), node), gres)
}
