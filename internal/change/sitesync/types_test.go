package sitesync_test

import (
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

const (
	quadCPUs  = " Sockets=2 CoresPerSocket=8 ThreadsPerCore=1 "
	quadLines = "NodeName=g[1-2] Name=gpu Type=a100 File=/dev/nvidia[0-3]\n"
	withDBD   = "GresTypes=gpu,shard\nAccountingStorageType=accounting_storage/slurmdbd\n"
	quadNodes = "NodeName=g[1-2]" + quadCPUs + "Gres=gpu:a100:4\n"
)

func quad(host string) *sim.Node { return sitetest.Named("quad", host) }

func quadOf(host, model string, memoryMiB int) *sim.Node {
	node := quad(host)
	for i := range node.GPUs {
		node.GPUs[i].Name = model
		node.GPUs[i].MemoryMiB = memoryMiB
	}
	return node
}

func pricedSite(t *testing.T) *site {
	s := newSite(t, withDBD+"AccountingStorageTRES=gres/gpu,GRES/GPU:A100\nPriorityWeightTRES=CPU=1,gres/gpu:a100=7\n"+
		quadNodes+"Include /etc/slurm/nodes.conf\n", quadLines)
	s.files["nodes.conf"] = "PartitionName=DEFAULT TRESBillingWeights=\"CPU=1,GRES/gpu:A100=40,Mem=1G\" # ours\n" +
		"PartitionName=gpu Nodes=ALL\n"
	return s
}

func TestARenamedTypeKeepsItsWeightsAndItsOldNameStaysWhileANodeHasIt(t *testing.T) {
	s := pricedSite(t)
	says(t, s.sync("--type all=big", quad("g1")), "the type a100 becomes big", "sacctmgr")
	expect.Contains(t, s.String(), "=gres/gpu,GRES/GPU:A100,GRES/GPU:big\n", "=CPU=1,gres/gpu:a100=7,gres/gpu:big=7\n",
		`="CPU=1,GRES/gpu:A100=40,GRES/gpu:big=40,Mem=1G" # ours`)
	s.sync("--type all=big", quad("g2"))
	expect.Contains(
		t,
		s.String(),
		"=gres/gpu,GRES/GPU:A100,GRES/GPU:big\n",
		"=CPU=1,gres/gpu:big=7\n",
		`="CPU=1,GRES/gpu:big=40,Mem=1G"`,
	)
}

func TestSharesKeepTheirPriceUnderANewType(t *testing.T) {
	s := newSite(t, withDBD+"AccountingStorageTRES=gres/shard:a100\nNodeName=g1"+quadCPUs+"Gres=gpu:a100:4\n"+
		"PartitionName=gpu Nodes=g1 TRESBillingWeights=gres/shard:a100=2\n", "Name=gpu Type=a100 File=/dev/nvidia[0-3]\n")
	s.sync("--type all=big --shards 2", quad("g1"))
	expect.Contains(t, s.String(), "gres/shard:a100,gres/shard:big\n", "gres/shard:big=2")
}

func TestTypesWithDifferentPricesAreNotMerged(t *testing.T) {
	for weight, isRefused := range map[string]bool{",gres/gpu:old=40.0": false, ",gres/gpu:old=4": true, "": true} {
		s := newSite(
			t,
			withDBD+"AccountingStorageTRES=gres/gpu:a100,gres/gpu:old\n"+
				"NodeName=g1"+quadCPUs+"Gres=gpu:a100:4\nNodeName=g2"+quadCPUs+"Gres=gpu:old:4\n"+
				"PartitionName=gpu Nodes=ALL TRESBillingWeights=gres/gpu:a100=40"+weight+"\n",
			"NodeName=g1 Name=gpu Type=a100 File=/dev/nvidia[0-3]\nNodeName=g2 Name=gpu Type=old File=/dev/nvidia[0-3]\n",
		)
		for host, flags := range map[string]string{"g2": "--type all=a100", "g1": "--type all=old"} {
			_, err := s.try(flags, quad(host))
			// A name that has no weight takes the old name's, which changes the price of the nodes that have it.
			expect.Equal(
				t,
				"the refusal of "+flags+" with "+weight,
				err != nil && strings.Contains(err.Error(), "same weight"),
				isRefused,
			)
		}
	}
}

func TestRemovingAPricedTypeIsRefused(t *testing.T) {
	pricedSite(t).refuses("--type-style none", quad("g1"), "would have the weight 0")
}

func TestNewHardwareIsTrackedAndGetsNoPrice(t *testing.T) {
	s := pricedSite(t)
	result := s.sync("", quadOf("g1", "NVIDIA H100 80GB HBM3", 81559))
	says(t, result, "TRESBillingWeights= has no price for h100 in these partitions: gpu")
	expect.Contains(t, s.String(), "GRES/GPU:A100,GRES/GPU:h100\n")
	expect.Lacks(t, s.String(), "h100=")
	expect.Lacks(t, stepsOf(result), "limits")
}

func TestAFeatureThatANodeSetSelectsGoesOnlyIfItIsFalse(t *testing.T) {
	s := newSite(
		t,
		"GresTypes=gpu\nNodeName=g[1-2]"+quadCPUs+"Gres=gpu:a100:4 Features=gpu_big,gpu_pascal,gpu_unused\n"+
			"NodeSet=big Feature=gpu_big\nNodeSet=old Feature=gpu_pascal\nNodeSet=new Feature=gpu_ampere\n"+
			"PartitionName=large Nodes=big\nPartitionName=legacy Nodes=old\nPartitionName=modern Nodes=new\n",
		quadLines,
	)
	says(t, s.sync("--feature architecture", quad("g1"), quad("g2")),
		"the partition legacy loses the node", "joins the partition modern")
	expect.Contains(t, s.String(), "Features=gpu_big,gpu_ampere\n")
}

func TestNewNodesTakeAfterAnother(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nTopologyPlugin=topology/tree\nNodeName=DEFAULT State=DRAIN\n"+
		"NodeName=g[1-2] NodeAddr=10.0.0.[1-2] Port=7000-7001"+quadCPUs+"RealMemory=9000000 Gres=gpu:ours:4 "+
		"Features=rack1,gpu_pascal Weight=4 Reason=new\nNodeName=c1\nNodeSet=set Nodes=c1,g[1-2]\n"+
		"PartitionName=DEFAULT Nodes=g1\nPartitionName=a Nodes=set\nPartitionName=b Nodes=g2,c1\n",
		"NodeName=g[1-2] Name=gpu Type=ours File=/dev/nvidia[0-3]\n")
	s.like = "g1"
	wide := sitetest.Named("quad", "h1")
	wide.CPU.CoresPerSocket = 16
	says(t, s.sync("", quad("g3"), quad("g4"), wide), "g1 has NodeAddr=", "the features rack1 from g1", "topology.conf")
	keys := s.load().Conf.KeysOf("g4")
	delete(keys, "realmemory")
	expect.Equal(t, "the keys", keys, map[string]string{
		"nodename": "g4", "sockets": "2", "corespersocket": "8", "threadspercore": "1",
		"gres": "gpu:ours:4", "features": "rack1", "weight": "4", "state": "UNKNOWN",
	})
	expect.Equal(t, "the cores of the other new node", s.load().Conf.Def("h1").CoresPerSocket, 16)
	expect.Equal(t, "whether it promises too much memory", s.load().Conf.Def("g4").RealMemory == 9000000, false)
	expect.Contains(
		t,
		s.String(),
		"NodeName=g[3-4] ",
		"Nodes=c1,g[1-4],h1\n",
		"DEFAULT Nodes=g[1,3-4],h1\n",
		"b Nodes=g2,c1\n",
	)

	s.like = "nowhere"
	s.refuses("", quad("g5"), "has no such node")
}

func TestANewModelGetsNoTypeThatMeansAnother(t *testing.T) {
	for _, c := range []struct{ typ, model, want string }{
		{"rtx6000", "NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtxpro6000blackwell"},
		{"rtx6000", "NVIDIA RTX 6000 Ada Generation", "rtx6000ada"},
		{"rtx2080", "NVIDIA GeForce RTX 2080 Ti", "rtx2080ti"},
		{"rtx6000", "Quadro RTX 6000", "rtx6000"},
	} {
		s := newSite(
			t,
			"GresTypes=gpu\n"+strings.ReplaceAll(quadNodes, "a100", c.typ),
			strings.ReplaceAll(quadLines, "a100", c.typ),
		)
		result := s.sync("", quadOf("g3", c.model, 24576))
		expect.Equal(t, c.model, s.load().Conf.Def("g3").Gres.Value, "gpu:"+c.want+":4")
		if c.want == c.typ {
			says(t, result, "gets the site's type rtx6000, since the name fits")
		}
	}
	newSite(t, "GresTypes=gpu\n"+quadNodes, quadLines).isTrue("", quadOf("g1", "NVIDIA PG509-210", 81920))
}

func TestASitesOwnSizeIsTrueUpToTheNominalOne(t *testing.T) {
	l40s := quadOf("g1", "NVIDIA L40S", 46068)
	for size, want := range map[string]string{"48G": "48G", "46G": "46G", "40G": "40G", "49G": "45G"} {
		s := newSite(t, "GresTypes=gpu,my_vram\nNodeName=g1"+quadCPUs+"Gres=gpu:4,my_vram:no_consume:"+size+"\n",
			"Name=gpu File=/dev/nvidia[0-3]\nName=my_vram Count="+size+" Flags=CountOnly\n")
		s.sync("", l40s)
		expect.Contains(t, s.String(), "my_vram:no_consume:"+want)
		s.sync("--attr my_vram=nominal-memory --feature nominal-memory", l40s)
		expect.Contains(t, s.String(), "my_vram:no_consume:48G", "gpu_48gb")
	}
}

func TestCloudNodesDoWithoutTheNVMLThatOthersKeep(t *testing.T) {
	s := newSite(
		t,
		"GresTypes=gpu\n"+quadNodes+"NodeName=cloud1"+quadCPUs+"State=CLOUD\n",
		"AutoDetect=nvml\nNodeName=g[1-2] Name=gpu Type=a100 File=/dev/gresgen/gpu[0-3]\n"+"NodeName=cloud1 AutoDetect=off\n",
	)
	s.version = "22.05"
	s.sync("--device-names stable --keep-nvml false", quad("cloud1"))
	expect.Equal(t, "AutoDetect on the cloud node", s.load().DetectorOf("cloud1").On(), false)
	expect.Equal(t, "AutoDetect on the others", s.load().DetectorOf("g1").On(), true)
}

func TestAFeatureThatNamesTheOldTypeIsSaidToBeStale(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\n"+strings.Replace(quadNodes, ":4", ":4 Features=ib,A100", 1), quadLines)
	says(t, s.sync("", quadOf("g1", "NVIDIA H100 80GB HBM3", 81559)), "Features=ib,A100 stays")
}

func TestANewTypeIsTrackedWhereTheListStartsWithAType(t *testing.T) {
	s := newSite(t, withDBD+"AccountingStorageTRES=gres/gpu:a100\n"+quadNodes, quadLines)
	s.sync("", quadOf("h1", "NVIDIA L4", 23034))
	expect.Contains(t, s.String(), "AccountingStorageTRES=gres/gpu:a100,gres/gpu:l4\n")
}

func TestANewNameThatHasAWeightGetsNoSecondOne(t *testing.T) {
	s := newSite(t, withDBD+"AccountingStorageTRES=gres/gpu:big,gres/gpu:a100\n"+
		"PriorityWeightTRES=gres/gpu:big=7,gres/gpu:a100=7\n"+quadNodes, quadLines)
	s.sync("--type all=big", quad("g1"), quad("g2"))
	expect.Contains(t, s.String(), "PriorityWeightTRES=gres/gpu:big=7\n")
}

func TestANewNodeKeepsASinglePortAndIsToldOfNoFeatures(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=g[1-2] Port=7000"+quadCPUs+"Gres=gpu:a100:4\n", quadLines)
	s.like = "g1"
	saysOnlyIf(t, false, s.sync("", quad("g3")), "gets the features")
	expect.Equal(t, "the port", s.load().Conf.KeysOf("g3")["port"], "7000")
}

func TestANewNodeGetsTheFeaturesThatAreAskedFor(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=DEFAULT Features=ib\n"+quadNodes, quadLines)
	s.sync("--feature model", quad("g3"))
	expect.Equal(t, "the features", s.load().Conf.Def("g3").Text("Features"), "ib,gpu_a100")
}

func TestANewNodeJoinsLinesThatHaveItsFlags(t *testing.T) {
	const flags = " Flags=nvidia_gpu_env\n"
	s := newSite(t, withDBD+quadNodes, strings.Replace(quadLines, "\n", flags, 1))
	s.sync("", quad("g3"))
	expect.Equal(t, "gres.conf", s.files["gres.conf"], "NodeName=g[1-3] Name=gpu Type=a100 File=/dev/nvidia[0-3]"+flags)
}
