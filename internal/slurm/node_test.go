package slurm_test

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// The expected values in this package are what slurmd and slurmctld do. The cases in
// internal/check/cases have most of them again, and test/system runs those on real Slurm.

// summary writes each device as TYPE@FILE, and then its count if that is not 1.
func summary(devices []slurm.Bound) string {
	var words []string
	for _, d := range devices {
		word := d.Type + "@" + path.Base(d.Real[len(d.Real)-1])
		if d.Count != 1 {
			word += fmt.Sprint("*", d.Count)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// The node interleaved has an A40, an L4, an A40 and an L4, and NVLinks between the A40s.
const byModel = "Name=gpu Type=a40 File=/dev/nvidia[0,2]\nName=gpu Type=l4 File=/dev/nvidia[1,3]\n"

func TestGPUsAreNumberedAsSlurmNumbersThem(t *testing.T) {
	for name, c := range map[string]struct{ gres, gresConf, want string }{
		"by the types in Gres=":  {"gpu:l4:2,gpu:a40:2", byModel, "l4@nvidia1 l4@nvidia3 a40@nvidia0 a40@nvidia2"},
		"by line, without types": {"gpu:4", byModel, "@nvidia0 @nvidia2 @nvidia1 @nvidia3"},
		"by position in File=":   {"gpu:2", "Name=gpu File=/dev/nvidia[3,1]\n", "@nvidia3 @nvidia1"},
		"lines for all nodes first": {
			"gpu:2", "NodeName=n1 Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia1\n", "@nvidia1 @nvidia0",
		},
		"only as many as Gres= has": {"gpu:a40:1,gpu:l4:2", byModel, "a40@nvidia0 l4@nvidia1 l4@nvidia3"},
		"not another node's":        {"gpu:1", "NodeName=n2,DEFAULT Name=gpu File=/dev/nvidia0\n", ""},
		"not in another case":       {"gpu:1", "Name=GPU File=/dev/nvidia0\n", ""},
		"by bus with AutoDetect": {
			"gpu:l4:2,gpu:a40:2", "AutoDetect=nvml\n", "a40@nvidia0 l4@nvidia1 a40@nvidia2 l4@nvidia3",
		},
		"only the detected types that Gres= has": {"gpu:L4:2", "AutoDetect=nvml\n", "L4@nvidia1 L4@nvidia3"},
		"without a GPU whose line contradicts AutoDetect": {
			"gpu:l4:2", "AutoDetect=nvml\nName=gpu Type=l4 File=/dev/nvidia[1,3] Cores=0-11\n", "l4@nvidia1",
		},
		"by the node's own AutoDetect=off": {
			"gpu:1", "AutoDetect=nvml\nNodeName=n1 AutoDetect=off Name=gpu File=/dev/nvidia2\n", "@nvidia2",
		},
		"by file where AutoDetect matches no line": {
			"gpu:2", "AutoDetect=nvml\nName=gpu File=/dev/./nvidia[3,1]\n", "@nvidia1 @nvidia3",
		},
	} {
		model := sitetest.Model(t, 2411, sitetest.Named("interleaved", "n1"), c.gres, c.gresConf)
		expect.Equal(t, name, summary(model.Bound(slurm.GPU)), c.want)
	}
}

func TestAutoDetectFindsCoresAndLinks(t *testing.T) {
	detected := sitetest.Model(t, 2411, sitetest.Named("interleaved", "n1"), "gpu:4", "AutoDetect=nvml\n").Detected()
	var got []string
	for _, r := range detected {
		got = append(got, r.Type+" "+r.Cores+" "+slurm.FormatLinks(r.Links))
	}
	expect.Same(t, got, []string{
		"nvidia_a40 0-11 -1,0,4,0", "nvidia_l4 0-11 0,-1,0,0", "nvidia_a40 12-23 4,0,-1,0", "nvidia_l4 12-23 0,0,0,-1",
	})
}

func TestASlicesTypeDependsOnTheRelease(t *testing.T) {
	node := sitetest.Named("sliced-in-two", "n1")
	node.GPUs[0].MIG = []sim.Slice{{Profile: "3g.20gb", GI: 1, MemoryMiB: 19000}}
	for version, want := range map[slurm.Version]string{2205: "nvidia_a100_3g.19gb", 2411: "nvidia_a100_3g.20gb"} {
		slice := sitetest.Model(t, version, node, "gpu:1", "AutoDetect=nvml\n").Detected()[0]
		expect.Equal(t, "the type on "+version.String(), slice.Type, want)
		expect.Equal(t, "the number of files", len(slice.Files), 3)
	}
}

func TestAutoDetectStopsAtAGapInTheMIGIndexes(t *testing.T) {
	node := sitetest.Resliced(sitetest.Named("quad", "n1"))
	node.GPUs[0].MIG[1].Index = new(2)
	model := sitetest.Model(t, 2411, node, "gpu:5", "AutoDetect=nvml\n")
	expect.Equal(t, "the devices", len(model.Bound(slurm.GPU)), 4)
	expect.Contains(t, model.WhyUndetected(), "gap in a GPU's MIG indexes")
}

func TestSharesAreTiedToGPUs(t *testing.T) {
	for name, c := range map[string]struct {
		version           slurm.Version
		gres, lines, want string
	}{
		"a total is spread, with the rest at the end": {
			2411, "shard:6", "", "a40@nvidia0 a40@nvidia2 l4@nvidia1*2 l4@nvidia3*2",
		},
		"a line's count is the total of its files": {
			2411, "shard:6", "Name=shard Count=6 File=/dev/nvidia[0,2]\n",
			"a40@nvidia0*3 a40@nvidia2*3 l4@nvidia1*0 l4@nvidia3*0",
		},
		"from 26.11 a typed count is for each GPU": {
			2611, "shard:l4:8", "Name=shard Type=l4 Count=4\n", "a40@nvidia0*0 a40@nvidia2*0 l4@nvidia1*4 l4@nvidia3*4",
		},
	} {
		model := sitetest.Model(t, c.version, sitetest.Named("interleaved", "n1"), "gpu:a40:2,gpu:l4:2,"+c.gres, byModel+c.lines)
		expect.Equal(t, name, summary(model.Bound(slurm.Shard)), c.want)
	}
}

func TestOnlyAGresInBothListsIsAFence(t *testing.T) {
	const lines = "Name=gpu File=/dev/nvidia[1-3]\nName=excluded File=/dev/nvidia0 Flags=explicit\n"
	for gres, want := range map[string]string{"gpu:3,excluded:1": "@nvidia0", "gpu:3": ""} {
		model := sitetest.Model(t, 2411, sitetest.Named("quad", "n1"), gres, lines)
		expect.Equal(t, "the fences under "+gres, summary(model.Fences()), want)
		expect.Equal(t, "the fence lines", len(model.FenceLines()), 1)
	}
	expect.Contains(t, slurm.Version(2205).FenceWeakness("excluded"), "every job can open")
	expect.Contains(t, slurm.Version(2205).FenceWeakness("nic"), "an --exclusive job")
	expect.Equal(t, "the weakness on 24.11", slurm.Version(2411).FenceWeakness("excluded"), "")
}

func TestALineInheritsTheFlagsBeforeItAndMustNotChangeThem(t *testing.T) {
	const first = "Name=gpu File=/dev/nvidia0 Flags=nvidia_gpu_env\nName=gpu File=/dev/nvidia1"
	inherits := sitetest.Model(t, 2411, sitetest.Named("quad", "n1"), "gpu:2", first+"\n")
	expect.Same(t, inherits.Bound(slurm.GPU)[1].Flags.Names(), []string{"nvidia_gpu_env"})
	expect.Equal(t, "the clashes", len(inherits.Clashes), 0)
	differs := sitetest.Model(t, 2411, sitetest.Named("quad", "n1"), "gpu:2", first+" Flags=opencl_env\n")
	expect.Equal(t, "the clashes", len(differs.Clashes), 1)
}

func TestCoresMustFitTheSocketsOfTheRelease(t *testing.T) {
	node := sitetest.Named("quad", "n1")
	for _, c := range []struct {
		version slurm.Version
		cores   string
		want    slurm.CoresFault
	}{
		{2205, "0-3", slurm.CoresAccepted},
		{2411, "0-3", slurm.CoresPartOfSocket},
		{2411, "[0-3,4-7]", slurm.CoresAccepted},
		{2605, "0-15", slurm.CoresAccepted},
		{2605, "0-16", slurm.CoresOutOfRange},
		{2605, "7-0", slurm.CoresBackwards},
	} {
		model := sitetest.Model(t, c.version, node, "gpu:4", "")
		expect.Equal(t, fmt.Sprint(c.cores, " on ", c.version), model.FaultOfCores(c.cores), c.want)
	}
	model := sitetest.Model(t, 2605, node, "gpu:4", "")
	onSecondSocket := model.Inv.Devices()[2]
	expect.Equal(t, "0-7 is far", model.IsFarFrom("0-7", onSecondSocket), true)
	expect.Equal(t, "8-15 is far", model.IsFarFrom("8-15", onSecondSocket), false)
}

func TestLinksColumnsAreSlurmsNumbers(t *testing.T) {
	model := sitetest.Model(t, 2411, sitetest.Named("interleaved", "n1"), "gpu:a40:2,gpu:l4:2", byModel)
	gpus := slurm.DevicesOf(model.Bound(slurm.GPU))
	expect.Equal(t, "Slurm's order is wrong", slurm.HasWrongLinks(slurm.ParseLinks("-1,4,0,0"), gpus, 0), false)
	expect.Equal(t, "the bus order is wrong", slurm.HasWrongLinks(slurm.ParseLinks("-1,0,4,0"), gpus, 0), true)
	expect.Equal(t, "they are in CUDA's order", slurm.InCUDAOrder(gpus, model.Inv), false)
	for _, ignored := range []string{"0,0", "-1,-1", "-1,x", "-1,1024"} {
		expect.Same(t, slurm.ParseLinks(ignored), nil)
	}
}

func TestAutoDetectMisreadsCoresUnderAWrongNodeLine(t *testing.T) {
	node := sitetest.Named("interleaved", "n1")
	site := sitetest.Site(t, 2411, "NodeName=n1 Sockets=2 CoresPerSocket=12 ThreadsPerCore=1 Gres=gpu:4\n", "AutoDetect=nvml\n")
	target := sitetest.Target(t, node)
	// Slurm then looks only at the even CPUs, which are all on the first socket.
	expect.Equal(t, "the cores of the last GPU", site.Resolve(target).Detected()[3].Cores, "")
	target.DetectsTrueCores = true
	expect.Equal(t, "its true cores", site.Resolve(target).Detected()[3].Cores, "12-23")
}

func TestADynamicNodeRegistersWhatItsHardwareHas(t *testing.T) {
	site := sitetest.Site(t, 2411, "MaxNodeCount=9\n", "AutoDetect=nvml\n")
	def := site.Resolve(sitetest.Target(t, sitetest.Named("interleaved", "n1"))).Def
	expect.Equal(t, "Gres=", def.Gres.Value, "gpu:nvidia_a40:2,gpu:nvidia_l4:2")
	expect.Equal(t, "the counts", def.String(), "CPUs=48 Sockets=2 CoresPerSocket=12 ThreadsPerCore=2")
}
