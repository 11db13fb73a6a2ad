package sitesync_test

import (
	"fmt"
	"strings"
	"testing"

	"gresgen/generator/inventory"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

func saysOnlyIf(t *testing.T, isExpected bool, result *sitesync.Result, words string) {
	t.Helper()
	if said := fmt.Sprint(result.Notices); strings.Contains(said, words) != isExpected {
		t.Errorf("want %q to be said: %v, but got %s", words, isExpected, said)
	}
}

// tryAdjusted runs sync on a node whose target has what a simulated node cannot give.
func (s *site) tryAdjusted(flags string, node *sim.Node, adjust func(*slurm.Target)) (*sitesync.Result, error) {
	loaded := s.load()
	targets := s.targets(loaded, only(node))
	adjust(&targets[0])
	return sitesync.Sync(sitesync.Request{Site: loaded, Targets: targets, Asked: asking(s.t, flags)})
}

func TestAFaultIsNamedAtEveryRunAndAChoiceOnlyOnce(t *testing.T) {
	const omitted = "every job can open"
	s := pairSite(t, twoV100s, pairLines)
	saysOnlyIf(t, true, s.sync("--omit /dev/nvidia1", pair("n1")), omitted)
	saysOnlyIf(t, false, s.sync("--omit /dev/nvidia1", pair("n1")), omitted)

	s = pairSite(t, twoV100s, pairLines)
	lost := sitetest.WithLostGPU(pair("n1"), 1)
	s.sync("--skip-unavailable", lost)
	says(t, s.sync("", lost), "is lost")

	result, err := pairSite(t, twoV100s, pairLines).tryAdjusted("", pair("n1"), func(target *slurm.Target) {
		target.Inv.Warnings = []inventory.Fault{{Kind: inventory.WarningMIGPending, PCI: "0000:06:00.0"}}
	})
	s.must(err)
	says(t, result, "MIG")
}

func TestAFencedGPUIsCalledWorkingOnlyBesideATwinInService(t *testing.T) {
	for node, hasTwin := range map[*sim.Node]bool{pair("n1"): true, withT4(pair("n1"), 0): false} {
		s := pairSite(t, twoV100s, pairLines)
		s.sync("--exclude /dev/nvidia0", node)
		saysOnlyIf(t, hasTwin, s.sync("", node), "works, and stays fenced")
	}
}

func TestACoresValueIsSaidToBeLeftOutOnlyWhereThatLosesSomething(t *testing.T) {
	for hardware, hasSeveralSockets := range map[string]bool{"quad": true, "cloud-t4": false} {
		s := newSite(t, "GresTypes=gpu\nNodeName=n1 CPUs=1\n", "")
		saysOnlyIf(t, hasSeveralSockets, s.sync("", sitetest.Named(hardware, "n1")), "Cores= is left out")
	}
}

func TestANodeWithoutGPUsIsAnErrorOnlyWhereTheFilesGiveItSome(t *testing.T) {
	withoutGPUs := func(target *slurm.Target) {
		target.Inv.GPUs = nil
		target.Inv.Faults = []inventory.Fault{{Kind: inventory.FaultNoGPU}}
	}
	s := newSite(t, "GresTypes=gpu\nNodeName=n1 "+pairCounts+" Gres="+twoV100s+"\nNodeName=c1\n",
		strings.ReplaceAll(pairLines, "Name=", "NodeName=n1 Name="))
	for host, isError := range map[string]bool{"c1": false, "unknown": false, "n1": true} {
		_, err := s.tryAdjusted("", pair(host), withoutGPUs)
		expect.Equal(t, "whether "+host+" is an error", err != nil, isError)
	}
}

func TestNoticesNameTheirNodesOnlyInAFleet(t *testing.T) {
	for _, nodes := range [][]*sim.Node{only(quad("g1")), only(quad("g1"), quad("g2"))} {
		result := newSite(t, withDBD+quadNodes, quadLines).sync("--type all=big", nodes...)
		expect.Equal(t, "whether nodes are named", strings.HasPrefix(result.Notices[0].String(), "g"), len(nodes) > 1)
	}
}

func TestANewNodeWithAnAliasIsToldHowToUseIt(t *testing.T) {
	for name, isNamedAfterHost := range map[string]bool{"host3": true, "g3": false} {
		s := newSite(t, withDBD+quadNodes, quadLines)
		result, err := s.tryAdjusted("", quad("host3"), func(target *slurm.Target) {
			target.Name = name
			target.Inv.Aliases = []string{"g3"}
		})
		s.must(err)
		saysOnlyIf(t, isNamedAfterHost, result, "--node-name g3")
	}
}

func TestANewNodeStaysOnAutoDetectWhereThatWorks(t *testing.T) {
	s := pairSite(t, twoV100s, "AutoDetect=nvml\n")
	saysOnlyIf(t, false, s.sync("", quad("new1")), "explicit lines")
	expect.Equal(t, "gres.conf", s.files["gres.conf"], "AutoDetect=nvml\n")
}

func TestSlicesAreRefusedOnlyUnderTheDetectorThatCannotSeeThem(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=n1 CPUs=1 Gres=gpu:1\n", "AutoDetect=nvidia\n")
	s.refuses("", sitetest.Named("a100-mig", "n1"), "AutoDetect=nvidia sees no MIG slices")
}

func TestAMigrationSaysWhyItLeavesANodeAlone(t *testing.T) {
	const withoutGres = "GresTypes=gpu\n" + pascalAndVolta + "\n"
	noGPUs := func(inv *inventory.Inventory) { inv.GPUs = nil }
	for _, c := range []struct {
		site detected
		want string
	}{
		{detected{slurmConf: withoutGres}, "gives the node no gpu GRES"},
		{detected{slurmConf: withoutGres, adjust: noGPUs}, ""},
		{detected{slurmConf: withoutGres, gresConf: "AutoDetect=full\n", version: 2605}, "gives the node no gpu GRES"},
		{detected{slurmConf: withoutGres, gresConf: "AutoDetect=full\n", version: 2605, adjust: noGPUs}, "another vendor's"},
	} {
		c.site.example = "pascal-and-volta"
		result, err := c.site.try(t)
		if err != nil {
			t.Fatal(err)
		}
		expect.Equal(t, "the changed files", len(result.Files), 0)
		expect.Equal(t, "whether anything is said", len(result.Notices) > 0, c.want != "")
		says(t, result, c.want)
	}
}

func TestAMigrationNamesTheTaskPrologThatASiteHas(t *testing.T) {
	const node = "GresTypes=gpu\nNodeName=node1 CPUs=1 Gres=gpu:1\n"
	for line, want := range map[string]string{"": "first copy", "TaskProlog=/etc/ours\n": "your TaskProlog, /etc/ours,"} {
		_, said := detected{example: "a100-mig", slurmConf: line + node}.migrate(t)
		expect.Contains(t, said, want)
	}
}

func TestAConfigFilesSelectorIsCalledUnusedOnlyIfTheRunSeesEveryNode(t *testing.T) {
	file, err := policy.Parse("config.yaml", []byte("exclude: name:H100\n"))
	s := newSite(t, withDBD+quadNodes, quadLines)
	s.must(err)
	asked := func(target slurm.Target) (policy.Asked, error) { return file.Resolve(nil, target.Name) }
	for _, nodes := range [][]*sim.Node{only(quad("g1")), only(quad("g1"), quad("g2"))} {
		loaded := s.load()
		result, err := sitesync.Sync(sitesync.Request{Site: loaded, Targets: s.targets(loaded, nodes), Asked: asked})
		s.must(err)
		saysOnlyIf(t, len(nodes) == 2, result, "matches no device")
	}
}

func TestAChangeThatWouldRenumberAnotherNodeIsRefused(t *testing.T) {
	// Slurm reads the line without NodeName= first. Once it has one, n2 would number its GPUs the other way round.
	node := sitetest.Named("quad", "n1")
	s := newSite(t, "GresTypes=gpu\n"+sitetest.NodeLine(node, "gpu:2")+"NodeName=n2 Gres=gpu:4\n",
		"NodeName=n2 Name=gpu File=/dev/nvidia[2-3]\nName=gpu File=/dev/nvidia[0-1]\n")
	_, err := s.try("", node)
	expect.Error(t, err, "n2: nothing is changed, since the change would also affect this node")
}

func TestLeavingAutoDetectWarnsOfWhatNeedsItsPlugin(t *testing.T) {
	node := sitetest.Named("quad", "n1")
	s := newSite(t, "GresTypes=gpu\nGpuFreqDef=high\n"+sitetest.NodeLine(node, "gpu:4"), "AutoDetect=nvml\n")
	expect.Contains(t, fmt.Sprint(s.sync("--exclude 0000:17:00.0", node).Notices), "GPU frequency control")
}

func TestARequestThatCannotBeDoneIsRefused(t *testing.T) {
	s := pairSite(t, "gpu:2", "Name=gpu File=/dev/by-slot/gpu[0-1]\n")
	says(t, s.sync("", pair("n1")), "left as it is")
	s.refuses("--exclude 0000:06:00.0", pair("n1"), "what you ask for cannot be done there")
	says(t, s.sync("--exclude name:L4", pair("n1")), "left as it is")
	s.like = "n1"
	s.refuses("", pair("n9"), "what you ask for cannot be done there")
}

func TestANodesOwnFileIsNotCopiedToASmallerNode(t *testing.T) {
	lines := "GresTypes=gpu\nNodeName=g1" + quadCPUs + "Gres=gpu:4\nNodeName=desk CPUs=8 Gres=gpu:1\n"
	s := newSite(t, lines, "Name=gpu File=/dev/nvidia[0-3]\n")
	s.sync("--exclude /dev/nvidia1", quad("g1"))
	expect.Lacks(t, s.files["gres.conf"], "desk")
}

func TestAWrappedNodeLineGetsNoSecondGres(t *testing.T) {
	for _, first := range []string{"RealMemory=1000", "SuspendTime=10", "Memory=10"} {
		s := newSite(t, "GresTypes=gpu\nNodeName=g1"+quadCPUs+"\n  "+first+" Gres=gpu:4\n", "Name=gpu File=/dev/nvidia[0-3]\n")
		s.refuses("", quad("g1"), "backslash")
	}
}
