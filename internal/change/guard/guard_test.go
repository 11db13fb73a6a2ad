package guard_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/change/guard"
	"gresgen/internal/change/verdict"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
	"gresgen/templates"
)

// Every case is about a dgx-a100 with the host name node1, and untyped GPUs.
const (
	counts   = " Sockets=2 CoresPerSocket=64 ThreadsPerCore=2 "
	nodeLine = "NodeName=node1" + counts + "Gres=gpu:8\n"
	byHand   = "Name=gpu File=/dev/nvidia[0-7]\n"
)

var (
	numa   = generator.Policy{SocketModel: inventory.SocketNUMA}
	node01 = generator.Policy{NodeName: "node01"}
)

func generate(t *testing.T, format string, policy generator.Policy) guard.Replacement {
	t.Helper()
	inv, err := examples.Load("dgx-a100")
	expect.NoError(t, err)
	inv.Host = "node1"
	policy.TypeStyle = generator.TypeNone
	return replacementFor(t, inv, format, policy)
}

func replacementFor(t *testing.T, inv *inventory.Inventory, format string, policy generator.Policy) guard.Replacement {
	t.Helper()
	plan, err := generator.Generate(inv, policy)
	expect.NoError(t, err)
	layout, err := templates.Builtin(format)
	expect.NoError(t, err)
	content, err := layout.Render(plan)
	expect.NoError(t, err)
	machines := []guard.Machine{{Inv: inv, NodeName: policy.NodeName}}
	return guard.Replacement{New: string(content), Plan: plan, Machines: machines}
}

type guardCase struct {
	// slurmConf is "" where there is none.
	slurmConf, old string
	policy         generator.Policy
	version        slurm.Version
	// kept is a part of the report, or "" if the change passes. Warning is a part of the only warning, if any.
	kept, warning string
}

func (c guardCase) run(t *testing.T, file, format string) {
	dir := t.TempDir()
	r := generate(t, format, c.policy)
	r.Path = filepath.Join(dir, file)
	r.Old = c.old
	expect.NoError(t, os.WriteFile(r.Path, []byte(c.old), 0o644))
	if c.slurmConf != "" {
		r.SlurmConf = filepath.Join(dir, "slurm.conf")
		r.Version = cmp.Or(c.version, slurm.Newest)
		expect.NoError(t, os.WriteFile(r.SlurmConf, []byte("GresTypes=gpu\n"+c.slurmConf), 0o644))
	}
	judged := verdict.Judge(verdict.Output, r.Impact(), true)
	report := ""
	if judged.Kept != nil {
		report = judged.Kept.Report
	}
	hasPart(t, "the report", report, c.kept)
	warnings := ""
	for _, warning := range judged.Notices {
		warnings += warning.String() + "\n"
	}
	hasPart(t, "the warning", warnings, c.warning)
}

func hasPart(t *testing.T, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) || part == "" && got != "" {
		t.Errorf("%s is %q, want %q", what, got, part)
	}
}

func TestGresLinesAreReplacedOnlyIfTheNodeGoesOnWorking(t *testing.T) {
	generated := generate(t, "gres.conf", generator.Policy{}).New
	const unconfirmed = "node1: the new Cores= needs Sockets=2 CoresPerSocket=64"
	for name, c := range map[string]guardCase{
		"Cores= is added under the right sockets": {slurmConf: nodeLine, old: byHand},
		"a first file fits the node line":         {slurmConf: nodeLine},
		"a first file contradicts the node line": {
			slurmConf: "NodeName=node1 Sockets=2 CoresPerSocket=64 Gres=gpu:t4:8\n", warning: "Slurm will refuse",
		},
		"a first file for a node that has no GPUs yet": {slurmConf: "NodeName=node1 CPUs=4\n"},
		"Cores= is added without slurm.conf":           {old: byHand, warning: unconfirmed},
		"Cores= is added under only CPUs=": {
			slurmConf: "NodeName=node1 CPUs=32 Gres=gpu:8\n", old: byHand, kept: "old: CPUs=32, with no Cores=",
		},
		"no Cores= is added under only CPUs=": {
			slurmConf: "NodeName=node1 CPUs=32 Gres=gpu:8\n", old: byHand, policy: generator.Policy{NoCores: true},
		},
		"a hand-written Cores= is widened": {
			old: "Name=gpu File=/dev/nvidia[0-7] Cores=0-15\n", warning: unconfirmed,
		},
		"a hand-written socket is narrowed": {
			old: "Name=gpu File=/dev/nvidia[0-7] Cores=0-63\n", policy: numa, kept: "new: Sockets=8 CoresPerSocket=16",
		},
		"the socket model goes back": {old: generate(t, "gres.conf", numa).New, kept: "old: Cores=48-63"},
		"a header that lies is not read": {
			old: strings.Replace(generated, "Sockets=2 CoresPerSocket=64", "Sockets=8 CoresPerSocket=16", 1),
		},
		"slurm.conf already has the new sockets": {
			slurmConf: "SlurmdParameters=numa_node_as_socket\n" +
				"NodeName=node1 Sockets=8 CoresPerSocket=16 ThreadsPerCore=2 Gres=gpu:8\n",
			old: generated, policy: numa,
		},
		"slurm.conf has the new sockets but not their parameter": {
			slurmConf: "NodeName=node1 Sockets=8 CoresPerSocket=16 ThreadsPerCore=2 Gres=gpu:8\n",
			old:       byHand, policy: numa, version: 2411, kept: "[cores-not-a-socket]",
		},
		"the host loses its lines": {old: generated, policy: node01, kept: "node1: the node would be dropped"},
		"the new name is the host's node": {
			slurmConf: "NodeName=node01 NodeHostname=node1" + counts + "Gres=gpu:8\n", old: generated, policy: node01,
		},
		"the new name is a node, and the host's is not": {
			slurmConf: "NodeName=node01" + counts + "Gres=gpu:8\n", old: generated, policy: node01,
		},
		"the host's node loses its NodeName=": {
			slurmConf: "NodeName=node01 NodeHostname=node1" + counts + "Gres=gpu:8\n",
			old:       "NodeName=node01 " + byHand, warning: "lose their NodeName=",
		},
		"another node may share the file": {
			slurmConf: "NodeName=node[1-2]" + counts + "Gres=gpu:8\n",
			old:       generated, policy: generator.Policy{NodeName: "node1"}, kept: "node2: ",
		},
		"another node must have a file of its own": {
			slurmConf: nodeLine + "NodeName=node2 CPUs=4 Gres=gpu:t4:1\n",
			old:       generated, policy: generator.Policy{NodeName: "node1"},
		},
		"the NVML plugin would stop the controller of a cloud node": {
			slurmConf: "NodeName=node1 State=CLOUD" + counts + "Gres=gpu:8\n",
			old:       generated, policy: generator.Policy{KeepNVML: true}, version: 2205,
			kept: "[cloud-lines]", warning: "devices are renumbered",
		},
		"slurm.conf cannot be read": {
			slurmConf: "Include missing\n", old: generated, warning: "not checked against",
		},
	} {
		t.Run(name, func(t *testing.T) { c.run(t, "gres.conf", "gres.conf") })
	}
}

func TestNodeLinesAreReplacedOnlyIfNothingIsLost(t *testing.T) {
	const include = "Include nodes.conf\n"
	for name, c := range map[string]guardCase{
		"the same node in other words": {old: "nodename=node1 RealMemory=5 State=UNKNOWN" + counts + "gres=gpu:8\n"},
		"other sockets":                {old: nodeLine, policy: numa, kept: "new: CPUs=256 Sockets=8"},
		"a key from a default":         {old: "NodeName=DEFAULT Weight=5\n" + nodeLine, kept: "old: Weight=5"},
		"a setting": {
			old: "SlurmdParameters=allow_ecores\n" + nodeLine, kept: "old: SlurmdParameters=allow_ecores",
		},
		"a name in GresTypes=": {old: "GresTypes=gpu,mps\n" + nodeLine, kept: "old: GresTypes=gpu,mps"},
		"counts from slurm.conf's default": {
			slurmConf: "NodeName=DEFAULT" + counts + "\n" + include, old: "NodeName=node1 Gres=gpu:8\n",
		},
		"a default that later nodes use": {
			slurmConf: include + "NodeName=cpu1\n", old: "NodeName=DEFAULT" + counts + "\n" + nodeLine,
			kept: "cpu1: the sockets, cores or threads would change",
		},
		"a new node that slurm.conf has too": {
			slurmConf: include + "NodeName=node2" + counts + "Gres=gpu:8\n", old: nodeLine,
			policy: generator.Policy{NodeName: "node[1-2]"}, kept: "node2 is already defined",
		},
	} {
		t.Run(name, func(t *testing.T) { c.run(t, "nodes.conf", "slurm.conf") })
	}
}

func TestAFileIsJudgedByTheSlurmConfBesideItsLinksTarget(t *testing.T) {
	dir := t.TempDir()
	r := generate(t, "gres.conf", generator.Policy{})
	r.Version = slurm.Newest
	r.SlurmConf = filepath.Join(dir, "slurm.conf")
	r.Path = filepath.Join(t.TempDir(), "gres.conf")
	expect.NoError(t, os.WriteFile(r.SlurmConf, []byte("GresTypes=gpu\nNodeName=node1"+counts+"Gres=gpu:t4:8\n"), 0o644))
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "gres.conf"), nil, 0o644))
	expect.NoError(t, os.Symlink(filepath.Join(dir, "gres.conf"), r.Path))
	hasPart(t, "the warning", fmt.Sprint(verdict.Judge(verdict.Output, r.Impact(), true).Notices), "Slurm will refuse")
}

func TestOnlyAClustersMainFileIsAWholeSlurmConf(t *testing.T) {
	expect.Equal(t, "the main file", guard.IsWholeSlurmConf("a", "Include missing.conf\nClusterName=c\n"+nodeLine), true)
	expect.Equal(t, "node lines", guard.IsWholeSlurmConf("a", nodeLine), false)
}

func TestAReplacedFileWarnsOfPricesPartitionsAndLinks(t *testing.T) {
	node := sitetest.Named("interleaved", "n1")
	const (
		settings = "AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageTRES=gres/gpu:a40\n" +
			"Include nodes.conf\nNodeSet=set Feature=big\nPartitionName=big Nodes=set\n" +
			"PartitionName=all Nodes=ALL TRESBillingWeights=GRES/gpu:a40=4\n"
		linked = "Name=gpu File=/dev/nvidia0 Cores=0-11 Links=-1,0,8,0\nName=gpu File=/dev/nvidia1 Cores=0-11 Links=0,-1,0,0\n" +
			"Name=gpu File=/dev/nvidia2 Cores=12-23 Links=8,0,-1,0\nName=gpu File=/dev/nvidia3 Cores=12-23 Links=0,0,0,-1\n"
	)
	for format, c := range map[string]struct {
		file, gres, gresConf string
		style                generator.TypeStyle
		warnings             []string
	}{
		"slurm.conf": {
			file: "nodes.conf", gres: "gpu:a40:2,gpu:l4:2 Features=big", gresConf: "AutoDetect=nvml\n",
			warnings: []string{"would have the weight 0", "no price for nvidia_a40", "the partition big loses the node"},
		},
		"gres.conf": {
			file: "gres.conf", gres: "gpu:4", gresConf: linked, style: generator.TypeNone,
			warnings: []string{"NVLinks that Links= has are down"},
		},
	} {
		dir := t.TempDir()
		files := slurm.Files{
			"slurm.conf": sitetest.Settings + settings, "nodes.conf": sitetest.NodeLine(node, c.gres), "gres.conf": c.gresConf,
		}
		for name, content := range files {
			expect.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
		r := replacementFor(t, sitetest.Inventory(t, node), format, generator.Policy{TypeStyle: c.style})
		r.Path = filepath.Join(dir, c.file)
		r.Old = files[c.file]
		r.SlurmConf = filepath.Join(dir, "slurm.conf")
		r.Version = slurm.Newest
		expect.Contains(t, fmt.Sprint(verdict.Judge(verdict.Output, r.Impact(), true).Notices), c.warnings...)
	}
}
