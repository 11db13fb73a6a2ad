package slurm_test

import (
	"fmt"
	"strings"
	"testing"

	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

func TestGresIsReadAsSlurmReadsIt(t *testing.T) {
	for value, want := range map[string]string{
		"gpu:a100:2(S:0-1),gpu:a100:1": "gpu:a100:3 []",
		"gpu,vram:no_consume:4G":       "gpu:1,vram:no_consume:4G []",
		"gpu:a100":                     "gpu:a100:1 []",
		"mps:2KB":                      "mps:2000 []",
		"gpu:1g.5gb,gpu:a100:1":        " [gpu:1g.5gb]",
		"gpu:titan_x_(pascal):2":       "gpu:titan_x_:1 [gpu:titan_x_(pascal):2]",
	} {
		gres, misread := slurm.ParseGres(value)
		expect.Equal(t, value, fmt.Sprint(gres, " ", misread), want)
	}
}

func TestOnlyTheOrderOfGPUsMattersInGres(t *testing.T) {
	same := func(a, b string) bool {
		first, _ := slurm.ParseGres(a)
		second, _ := slurm.ParseGres(b)
		return first.SameAs(second)
	}
	expect.Equal(t, "shares first", same("gpu:a:1,shard:4", "shard:4,gpu:a:1"), true)
	expect.Equal(t, "types swapped", same("gpu:a:1,gpu:b:1", "gpu:b:1,gpu:a:1"), false)
}

func TestANodeLineGetsItsDefaultsAndItsOwnPartOfEachList(t *testing.T) {
	conf := sitetest.Site(t, 2411, "NodeName=DEFAULT Feature=x,y CoresPerSocket=4 RealMemory=2k\n"+
		"NodeName=r[1-2]c[1-2]n[1-2] NodeHostname=h[1-8].example CPUs=8 Port=6001-6008 State=CLOUD\n", "").Conf
	def := conf.Def("r2c1n1")
	expect.Equal(t, "the counts", def.String(), "CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=1")
	expect.Same(t, def.Features(), []string{"x", "y"})
	expect.Equal(t, "the memory", def.RealMemory, 2048)
	expect.Equal(t, "it is a cloud node", def.IsCloud(), true)
	// Several brackets do not expand from left to right.
	expect.Equal(t, "the port", conf.KeysOf("r2c1n1")["port"], "6003")
	expect.Equal(t, "the host", conf.HostOf("r2c1n1"), "h3.example")
	expect.Equal(t, "the node", conf.NodeOfHost("other", "h3"), "r2c1n1")
}

func TestWhatStopsSlurmFromReadingIsNamed(t *testing.T) {
	for _, c := range []struct{ slurmConf, gresConf, want string }{
		{gresConf: "Name=gpu Fiel=/dev/nvidia0\n", want: "did you mean File=?"},
		{gresConf: "Name=gpu NodeName=n1\n", want: "not the line's first key"},
		{gresConf: "AutoDetect=nvml Name=gpu\n", want: "followed by other keys"},
		{gresConf: "Type=a100 Name=gpu\n", want: "starts with Type="},
		{gresConf: "Name=gpu UUID=GPU-1\n", want: "unknown before Slurm 26.11"},
		{gresConf: "\ufeffAutoDetect=nvml\n", want: "byte-order mark"},
		{gresConf: "Include gpus/*.conf\n", want: "without wildcards"},
		{slurmConf: "NodeName=n1\nNodeName=n[1-2]\n", want: "n1 is already defined"},
		{slurmConf: "NodeName=n1 Parameters=x\n", want: "unknown before Slurm 25.11"},
		{slurmConf: "NodeName=n1 CPUs=many\n", want: "not a number"},
		{slurmConf: "GresType=gpu\n", want: "did you mean GresTypes=?"},
	} {
		expect.Contains(t, fmt.Sprintf("%+v", problemsOf(sitetest.Site(t, 2411, c.slurmConf, c.gresConf))), c.want)
	}
}

func problemsOf(site *slurm.Site) (problems []string) {
	for _, e := range site.SyntaxErrors() {
		problems = append(problems, e.Problem+"; "+e.Fix)
	}
	return problems
}

func TestANestedIncludeIsBesideItsFileOnlyOn2205(t *testing.T) {
	for version, want := range map[slurm.Version]string{2205: "/s/sub/gpus.conf", 2411: "/s/gpus.conf"} {
		files := slurm.Files{
			"/s/slurm.conf": "", "/s/cgroup.conf": "", "/s/gres.conf": "Include sub/all.conf\n",
			"/s/sub/all.conf": "Include gpus.conf\n", "/s/sub/gpus.conf": "Name=gpu\n", "/s/gpus.conf": "Name=gpu\n",
		}
		site, err := slurm.Load(files, "/s/slurm.conf", "", version)
		expect.NoError(t, err)
		expect.Equal(t, "the file on "+version.String(), site.Gres.Lines[0].File, want)
		_, err = site.With(slurm.Files{want: "Include /s/gres.conf\n"})
		expect.Error(t, err, "Include loop")
	}
}

func TestPartitionsHaveTheNodesOfTheirNodeSetsAndTheirDefaultPrices(t *testing.T) {
	site := sitetest.Site(t, 2411, `AccountingStorageTRES=gres/gpu,gres/gpu:a100
NodeName=a[1-2] Gres=gpu:a100:1 Features=big
NodeName=t1 Gres=gpu:t4:1
NodeSet=large Feature=big
PartitionName=DEFAULT TRESBillingWeights=CPU=1,GRES/gpu:A100=4.0
PartitionName=big Nodes=large
PartitionName=all Nodes=ALL
`, "")
	lists := site.WeightLists()
	expect.Equal(t, "the members", fmt.Sprint(lists[0].Nodes, " ", lists[1].Nodes), "a[1-2] a[1-2],t1")
	expect.Equal(t, "the weight", lists[0].WeightOf(slurm.TRESOf("gpu", "a100")), "4")
	expect.Same(t, site.Unpriced(lists[1]), []string{"t4"})
	for tres, isTracked := range map[string]bool{"cpu": true, "gres/gpumem": true, "gres/gpu:a100": true, "gres/gpu:t4": false} {
		expect.Equal(t, tres+" is tracked", site.Tracks(tres), isTracked)
	}
}

func TestControllersAreListedWithThePrimaryFirst(t *testing.T) {
	conf := sitetest.Site(t, 2411, "BackupController=c2\nSlurmctldHost=c1.example(10.0.0.1)\n", "").Conf
	expect.Same(t, conf.Controllers(), []string{"c1.example", "c2"})
	expect.Equal(t, "c1 is one", conf.IsController("c1"), true)
	expect.Equal(t, "n1 is one", conf.IsController("n1"), false)
}

func TestOnlyNodesWithNVIDIAsGPUsAreExpectedToHaveThem(t *testing.T) {
	site := sitetest.Site(t, 2411, "NodeName=cpu\nNodeName=amd,nv[1-2] Gres=gpu:1\n",
		"AutoDetect=nvml\nNodeName=amd AutoDetect=rsmi\n")
	expect.Same(t, site.GPUNodesBesides(slurm.TargetsNamed([]string{"nv1"})), []string{"nv2"})
	for node, want := range map[string]bool{"cpu": false, "amd": false, "nv1": true} {
		expect.Equal(t, node, site.ExpectsNVIDIA(node), want)
	}
}

func TestVersionsKnowTheirOwnWords(t *testing.T) {
	version, err := slurm.ParseVersion("24.11.5")
	expect.NoError(t, err)
	consRes, _ := slurm.SelectPlugin.Find("select/cons_res")
	expect.Equal(t, "22.05 has cons_res", consRes.KnownTo(2205), true)
	expect.Equal(t, "24.11 has cons_res", consRes.KnownTo(version), false)
	expect.Equal(t, "the detector on 22.05", slurm.ParseDetector("nvidia", 2205), "")
	expect.Equal(t, "the next release", version.Later()[0].String(), "25.05")
	expect.Equal(t, "25.05 is alike", version.BehavesLike(2505), true)
	expect.Equal(t, "25.11 is alike", version.BehavesLike(2511), false)
	_, err = slurm.ParseVersion("21.08")
	expect.Error(t, err, "22.05 and later")
}

func TestATypeHasOnlyWhatSlurmAccepts(t *testing.T) {
	expect.NoError(t, slurm.ValidateType("a100-1g.5gb+me_x"))
	for _, bad := range []string{"", "titan_(pascal)", "No_Consume", strings.Repeat("a", 129)} {
		expect.Error(t, slurm.ValidateType(bad), "type")
	}
}
