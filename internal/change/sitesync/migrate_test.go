package sitesync_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/generator/inventory"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

// detected is a site on AutoDetect. It has the node node1, whose hardware is an example's.
type detected struct {
	example, slurmConf, gresConf string
	version                      slurm.Version
	flags                        string
	adjust                       func(*inventory.Inventory)
}

const (
	pascalAndVolta = "NodeName=node1 Sockets=2 CoresPerSocket=10 ThreadsPerCore=2 "
	dgxA100        = "GresTypes=gpu\nNodeName=node1 Sockets=2 CoresPerSocket=64 ThreadsPerCore=2 Gres=gpu:a100:8\n"
)

func (s detected) try(t *testing.T) (*sitesync.Result, error) {
	t.Helper()
	inv, err := examples.Load(s.example)
	if err != nil {
		t.Fatal(err)
	}
	if s.adjust != nil {
		s.adjust(inv)
	}
	files := slurm.Files{
		"slurm.conf":  "SelectType=select/cons_tres\nTaskPlugin=task/cgroup\n" + s.slurmConf,
		"gres.conf":   cmp.Or(s.gresConf, "AutoDetect=nvml\n"),
		"cgroup.conf": "ConstrainDevices=yes\n",
	}
	loaded, err := slurm.Load(files, "slurm.conf", "", cmp.Or(s.version, 2411))
	if err != nil {
		t.Fatal(err)
	}
	return migrate(t, loaded, s.flags, slurm.Target{Name: "node1", Inv: inv})
}

func migrate(t *testing.T, site *slurm.Site, flags string, targets ...slurm.Target) (*sitesync.Result, error) {
	return sitesync.Migrate(
		sitesync.Request{Site: site, Targets: targets, Asked: asking(t, flags)},
	)
}

// migrate returns the new gres.conf, and all that is said about it.
func (s detected) migrate(t *testing.T) (gresConf, said string) {
	t.Helper()
	result, err := s.try(t)
	if err != nil {
		t.Fatal(err)
	}
	for _, notice := range result.Notices {
		said += notice.String() + "\n"
	}
	return result.Impact.After.Files["gres.conf"], said + stepsOf(result)
}

func TestLinesThatDynamicNodesMayUseAreNeverRemoved(t *testing.T) {
	const line = "Name=gpu Type=a100 File=/dev/nvidia[0-7]\n"
	s := detected{example: "dgx-a100", slurmConf: "MaxNodeCount=16\n" + dgxA100, gresConf: "AutoDetect=nvml\n" + line}
	_, err := s.try(t)
	if err == nil {
		t.Fatal("the site was migrated")
	}
	expect.Contains(t, err.Error(), "gres.conf:2", "dynamic nodes")

	// This is what the error asks for.
	s.gresConf = "AutoDetect=nvml\nNodeName=node1,dyn[1-8] " + line
	gresConf, _ := s.migrate(t)
	expect.Contains(t, gresConf, "AutoDetect=nvml\nNodeName=dyn[1-8] "+line, "NodeName=node1 AutoDetect=off\n")
}

func TestEachGPUKeepsItsShardsOfAnUnevenTotal(t *testing.T) {
	gresConf, said := detected{
		example:   "pascal-and-volta",
		slurmConf: "GresTypes=gpu,shard\n" + pascalAndVolta + "Gres=gpu:v100:1,gpu:titan:2,shard:10\n",
	}.migrate(t)
	// Slurm gives the remainder to its last GPU, which under AutoDetect is the V100.
	expect.Contains(t, gresConf, "Name=shard File=/dev/nvidia0 Count=3 ", "Name=shard File=/dev/nvidia1 Count=3 ",
		"Name=shard File=/dev/nvidia2 Count=4 ")
	expect.Lacks(t, said, "remainder")
}

func TestWhatHandWrittenLinesLoseIsNamed(t *testing.T) {
	gresConf, said := detected{
		example:   "pascal-and-volta",
		slurmConf: "GresTypes=gpu\n" + pascalAndVolta + "Gres=gpu:small:2,gpu:big:1\n",
		gresConf: "AutoDetect=nvml\n" +
			"Name=gpu Type=small File=/dev/nvidia0 Links=-1,2,0\n" +
			"Name=gpu Type=small File=/dev/nvidia1 Links=2,-1,0\n" +
			"Name=gpu Type=big File=/dev/nvidia2 Links=0,0,-1 Cores=0-9\n",
	}.migrate(t)
	expect.Contains(t, gresConf, "Type=small File=/dev/nvidia0 ", "Type=big File=/dev/nvidia2 Cores=10-19 ")
	expect.Contains(t, said, "are down on GPU 0000:04:00.0 and 0000:05:00.0, so they are dropped",
		"Cores=0-9 becomes Cores=10-19", "Cores= is added")
	expect.Lacks(t, said, "Links=0,0,-1")
}

func TestHandWrittenLinksToTheWrongPeerAreNamed(t *testing.T) {
	// The A40s, /dev/nvidia0 and /dev/nvidia2, have four links between them.
	_, said := detected{
		example: "interleaved",
		slurmConf: "GresTypes=gpu\n" +
			"NodeName=node1 Sockets=2 CoresPerSocket=12 ThreadsPerCore=2 Gres=gpu:a40:2,gpu:l4:2\n",
		gresConf: "AutoDetect=nvidia\nName=gpu Type=a40 File=/dev/nvidia0 Links=-1,4,0,0\n" +
			"Name=gpu Type=a40 File=/dev/nvidia2 Links=4,0,-1,0\nName=gpu Type=l4 File=/dev/nvidia[1,3]\n",
	}.migrate(t)
	expect.Contains(t, said, "dropped: Links=-1,4,0,0;")
	expect.Lacks(t, said, "Links=4,0,-1,0")
}

func TestFlagsThatADeviceGainsAreNamed(t *testing.T) {
	// Slurm uses the line for big as it is written, with the default flags, and detects the others.
	_, said := detected{
		example:   "pascal-and-volta",
		slurmConf: "GresTypes=gpu\n" + pascalAndVolta + "Gres=gpu:titan:2,gpu:big:1\n",
		gresConf:  "AutoDetect=nvml\nName=gpu Type=big File=/dev/nvidia2\n",
	}.migrate(t)
	expect.Contains(t, said, "Flags=nvidia_gpu_env becomes Flags=nvidia_gpu_env,amd_gpu_env,intel_gpu_env,opencl_env")
}

func TestCoresOverSeveralL3SocketsStayWhereSlurmAcceptsThem(t *testing.T) {
	s := detected{
		example: "dgx-a100",
		slurmConf: "SlurmdParameters=l3cache_as_socket\nGresTypes=gpu\n" +
			"NodeName=node1 Sockets=32 CoresPerSocket=4 ThreadsPerCore=2 Gres=gpu:a100:8\n",
	}
	gresConf, said := s.migrate(t)
	expect.Contains(t, gresConf, "File=/dev/nvidia2 Cores=48-63 ")
	expect.Lacks(t, said, "widened")

	s.version = 2605
	gresConf, said = s.migrate(t)
	expect.Lacks(t, gresConf, "Cores=")
	expect.Contains(t, said, "Cores=48-63 is widened to all cores")
}

func TestEfficiencyCoresCountWhereTheSiteAllowsThem(t *testing.T) {
	// The last two cores of each socket become efficiency cores.
	efficiency, err := inventory.ParseCPUSet("8-9,18-19,28-29,38-39")
	if err != nil {
		t.Fatal(err)
	}
	const withoutEfficiencyCores = "NodeName=node1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2"
	for slurmConf, want := range map[string]string{
		"SlurmdParameters=allow_ecores\n" + pascalAndVolta: "File=/dev/nvidia2 Cores=10-19 ",
		withoutEfficiencyCores:                             "File=/dev/nvidia2 Cores=8-15 ",
	} {
		gresConf, said := detected{
			example:   "pascal-and-volta",
			slurmConf: "GresTypes=gpu\n" + slurmConf + " Gres=gpu:3\n",
			adjust:    func(inv *inventory.Inventory) { inv.CPU.Efficiency = efficiency },
		}.migrate(t)
		expect.Contains(t, gresConf, want)
		expect.Lacks(t, said, "Cores=")
	}
}

func TestGapsInTheCPUNumbersAreNamed(t *testing.T) {
	s := detected{example: "pascal-and-volta", slurmConf: "GresTypes=gpu\n" + pascalAndVolta + "Gres=gpu:3\n"}
	_, said := s.migrate(t)
	expect.Lacks(t, said, "offline")

	s.adjust = func(inv *inventory.Inventory) {
		const oddCPUsOffline = `{"packages": ["0,2,4,6"], "cores": [{"first": "0,2,4,6"}]}`
		inv.CPU = inventory.Topology{}
		if err := json.Unmarshal([]byte(oddCPUsOffline), &inv.CPU); err != nil {
			t.Fatal(err)
		}
		for i := range inv.GPUs {
			inv.GPUs[i].CPUs = inv.CPU.Packages[0]
		}
	}
	s.slurmConf = "GresTypes=gpu\nNodeName=node1 Sockets=1 CoresPerSocket=4 Gres=gpu:3\n"
	_, said = s.migrate(t)
	expect.Contains(t, said, "offline CPUs leave gaps")
}

func TestLostAccountingNamesTheOptionThatKeepsIt(t *testing.T) {
	s := detected{
		example:   "dgx-a100",
		slurmConf: "AccountingStorageTRES=gres/gpu\nAcctGatherEnergyType=acct_gather_energy/gpu\n" + dgxA100,
	}
	_, said := s.migrate(t)
	expect.Contains(t, said, "gres/gpumem and gres/gpuutil will be lost; to keep it, pass --keep-nvml")
	// Slurm's NVML plugin never reports energy, so none is lost.
	expect.Lacks(t, strings.ToLower(said), "energy")

	s.flags = "--keep-nvml"
	_, said = s.migrate(t)
	expect.Lacks(t, said, "lost")
}

func TestEachFormSpellsAllFilesAlikeAndCountsAsMigrated(t *testing.T) {
	for _, form := range []struct {
		flags            string
		autoDetect, file string
	}{
		{"", "off", "/dev/nvidia2"},
		{"--keep-nvml", "nvml", "/dev/./nvidia2"},
		{"--device-names stable", "off", "/dev/gresgen/gpu2"},
		{"--device-names stable --keep-nvml", "nvml", "/dev/gresgen/gpu2"},
	} {
		s := detected{
			example:   "pascal-and-volta",
			slurmConf: "GresTypes=gpu,mps\n" + pascalAndVolta + "Gres=gpu:titan:2,gpu:v100:1,mps:100\n",
			gresConf:  "AutoDetect=nvml\nName=mps Count=100 File=/dev/nvidia2\n",
			flags:     form.flags,
		}
		once, said := s.migrate(t)
		expect.Contains(t, once, "AutoDetect="+form.autoDetect+"\n", "Name=gpu Type=v100 File="+form.file+" ",
			"Name=mps Count=100 File="+form.file+"\n")
		if strings.Contains(form.flags, "stable") {
			expect.Contains(t, said, "gresgen-link.service")
		}

		s.gresConf = once
		for _, flags := range []string{"", form.flags} {
			s.flags = flags
			twice, said := s.migrate(t)
			expect.Contains(t, said, "nothing to migrate")
			if twice != once {
				t.Errorf("migrating again turns\n%sinto\n%s", once, twice)
			}
		}
	}
}

func TestKeepingNVMLIsRefusedWhereItStopsTheController(t *testing.T) {
	s := detected{
		example:   "dgx-a100",
		slurmConf: strings.Replace(dgxA100, "Gres=gpu:", "State=CLOUD Gres=gpu:", 1),
		version:   2205,
	}
	s.migrate(t)
	s.flags = "--keep-nvml"
	if _, err := s.try(t); err == nil || !strings.Contains(err.Error(), "cloud node") {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatAShellHasEmptiedIsAnError(t *testing.T) {
	loaded, err := slurm.Load(slurm.Files{"slurm.conf": dgxA100, "gres.conf": ""}, "slurm.conf", "", 2411)
	if err != nil {
		t.Fatal(err)
	}
	_, err = migrate(t, loaded, "")
	if err == nil {
		t.Fatal("an empty gres.conf is migrated")
	}
	expect.Contains(t, err.Error(), "gres.conf is empty", "--output")
}

func TestMigrationFor2611KeepsTheUUIDsThatJobsGet(t *testing.T) {
	for hardware, files := range map[string][2]string{
		"a100-mig-and-whole": {"Gres=gpu:16", "AutoDetect=nvml\n"},
		"quad":               {"Gres=gpu:4", "AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-3] Flags=env_uuid,nvidia_gpu_env\n"},
	} {
		node := sitetest.Named(hardware, "n1")
		s := newSite(t, "GresTypes=gpu\nNodeName=n1 "+node.Topology()+" "+files[0]+"\n", files[1])
		s.version = "26.11"
		loaded := s.load()
		result, err := sitesync.Migrate(sitesync.Request{
			Site: loaded, Targets: s.targets(loaded, only(node)), Asked: asking(t, ""),
		})
		s.must(err)
		for _, d := range node.Devices() {
			expect.Contains(t, result.Files[etc+"gres.conf"], "UUID="+d.UUID)
		}
		expect.Lacks(t, fmt.Sprint(result.Notices), "UUID", "env_uuid")
	}
}

func TestAnEmptyFileIsNoErrorInASiteWithoutGPUs(t *testing.T) {
	s := newSite(t, "NodeName=n1 "+pairCounts+"\n", "")
	loaded := s.load()
	_, err := migrate(t, loaded, "", s.targets(loaded, only(pair("n1")))...)
	s.must(err)
}

func TestAnUnevenTotalStaysOnALineThatDynamicNodesMayUse(t *testing.T) {
	const dynamic = "MaxNodeCount=10\nGresTypes=gpu,shard\n" + pascalAndVolta + "Gres=gpu:v100:1,gpu:titan:2,shard:10\n"
	for lines, staysATotal := range map[string]bool{"Name=shard Count=10\n": true, "": false} {
		gresConf, _ := detected{example: "pascal-and-volta", slurmConf: dynamic, gresConf: "AutoDetect=nvml\n" + lines}.migrate(t)
		expect.Equal(t, "whether the shards stay a total", !strings.Contains(gresConf, "Name=shard File="), staysATotal)
	}
}

func TestADynamicNodeIsToldToWriteItsOwnFile(t *testing.T) {
	_, err := detected{example: "dgx-a100", slurmConf: "MaxNodeCount=16\nGresTypes=gpu\n"}.try(t)
	expect.Error(t, err, "gresgen --output 'gres.conf' --force")
}
