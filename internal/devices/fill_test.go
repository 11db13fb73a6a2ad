package devices_test

import (
	"testing"

	"gresgen/generator"
	"gresgen/internal/devices"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

func typesOf(table *devices.Table) (types []string) {
	for _, slot := range table.Offered() {
		types = append(types, slot.Type)
	}
	return types
}

func fill(t *testing.T, node *sim.Node, nodeLines, gresConf, like string) *devices.Table {
	t.Helper()
	site := sitetest.Site(t, 2411, nodeLines, gresConf)
	target := sitetest.Target(t, node)
	learned := devices.Learn(site, []slurm.Target{target})
	table := devices.Bind(site.Resolve(target))
	learned.DropUntrueTypes(table)
	learned.Fill(table, devices.FillOptions{Like: like})
	return table
}

// gresOf returns the Gres= that the generator makes of a filled table.
func gresOf(t *testing.T, table *devices.Table) string {
	t.Helper()
	plan, err := generator.Generate(table.Node.Inv, table.Policy())
	expect.NoError(t, err)
	return plan.Nodes[0].Gres
}

func oneGPU(model string) *sim.Node {
	node := quad()
	node.GPUs = node.GPUs[:1]
	node.GPUs[0].Name = model
	return node
}

func TestANewDeviceIsNamedAsTheSiteWouldNameIt(t *testing.T) {
	whole := oneGPU("NVIDIA H100 80GB HBM3")
	sliced := sitetest.Resliced(oneGPU("NVIDIA A100-PCIE-40GB"))
	for _, c := range []struct {
		siteGres string
		node     *sim.Node
		want     string
	}{
		{"gpu:h100_80gb:4", whole, "gpu:h100_80gb:1"},
		{"gpu:v100:4", whole, "gpu:h100:1"},
		{"gpu:V100:4", whole, "gpu:H100:1"},
		{"gpu:h100_pcie:4", oneGPU("NVIDIA H100 NVL"), "gpu:h100_nvl:1"},
		{"gpu:tesla_v100-sxm2-32gb:4", whole, "gpu:nvidia_h100_80gb_hbm3:1"},
		{"gpu:4", whole, "gpu:1"},
		{"gpu:a100:4", sliced, "gpu:a100_3g.20gb:2"},
		{"gpu:a100:1,gpu:1g.5gb:7", sliced, "gpu:3g.20gb:2"},
		{"gpu:a100:1,gpu:h100-1g_10gb:7", sliced, "gpu:a100-3g_20gb:2"},
		{"gpu:nvidia_a100-pcie-40gb:4", sliced, "gpu:nvidia_a100_3g.20gb:2"},
	} {
		expect.Equal(t, "beside "+c.siteGres, gresOf(t, fill(t, c.node, "NodeName=old Gres="+c.siteGres+"\n", "", "")), c.want)
	}
}

func TestANewDeviceFollowsOneNode(t *testing.T) {
	const (
		others = "NodeName=few Gres=gpu:a100:4,shard:8\nNodeName=many[1-3] Gres=gpu:a100:4,shard:16\n" +
			"NodeName=most[1-9] Gres=gpu:v100:4,shard:40\n"
		theirLines = "NodeName=few,many[1-3] Name=gpu Type=a100 File=/dev/nvidia[0-3]\n"
	)
	ownLine := sitetest.NodeLine(quad(), "gpu:teach:3,shard:3")
	for name, c := range map[string]struct {
		node                  *sim.Node
		nodeLine, lines, like string
		want                  string
	}{
		"the one that --like names": {node: quad(), like: "few", want: "gpu:a100:4,shard:8"},
		"its own node": {
			node: quad(), nodeLine: ownLine, lines: "NodeName=n1 Name=gpu Type=teach File=/dev/nvidia[0-2]\n",
			want: "gpu:teach:4,shard:4",
		},
		"the largest line with its models": {node: quad(), want: "gpu:a100:4,shard:16"},
		"the defaults":                     {node: oneGPU("NVIDIA L4"), want: "gpu:l4:1"},
	} {
		table := fill(t, c.node, others+c.nodeLine, theirLines+c.lines, c.like)
		expect.Equal(t, "following "+name, gresOf(t, table), c.want)
		expect.Equal(t, "the warning about the defaults", table.HasDefaults, name == "the defaults")
	}
}

func TestANewNodeHidesOnlyTheCardThatItsTwinsHide(t *testing.T) {
	const viz = "NodeName=old Name=gpu Type=2080ti File=/dev/nvidia1\nNodeName=old Name=excluded File=/dev/nvidia0\n"
	workstation := fill(t, sitetest.Named("workstation-display", "n1"), "NodeName=old Gres=gpu:2080ti:1,excluded:1\n", viz, "")
	expect.Equal(t, "beside a display GPU", gresOf(t, workstation), "gpu:2080ti:1,excluded:1")
	const bad = "NodeName=old Name=gpu Type=a100 File=/dev/nvidia[1-3]\nNodeName=old Name=excluded File=/dev/nvidia0\n"
	expect.Equal(t, "beside a bad GPU", gresOf(t, fill(t, quad(), "NodeName=old Gres="+fencedGres+"\n", bad, "")), "gpu:a100:4")
}

func TestAReplacedCardLosesItsOldTypeAndItsOldMemory(t *testing.T) {
	node := oneGPU("NVIDIA A100-PCIE-40GB")
	const lines = "Name=gpu Type=v100 File=/dev/nvidia0\nName=vram Count=32G Flags=CountOnly # GPU memory\n"
	table := fill(t, node, "GresTypes=gpu,vram\n"+sitetest.NodeLine(node, "gpu:v100:1,vram:no_consume:32G"), lines, "")
	expect.Equal(t, "Gres=", gresOf(t, table), "gpu:a100:1,vram:no_consume:40G")
}

func TestANodeOnAutoDetectKeepsTypesThatAutoDetectMatches(t *testing.T) {
	node := sitetest.Named("interleaved", "n1")
	table := fill(t, node, sitetest.NodeLine(node, "gpu:l4:2"), "AutoDetect=nvml\n", "")
	expect.Equal(t, "it stays on AutoDetect", table.Style.Detects, true)
	expect.Equal(t, "Gres=", gresOf(t, table), "gpu:a40:2,gpu:l4:2")
}

func TestAFrozenTableOffersOnlyWhatSlurmHasToday(t *testing.T) {
	const lines = "AutoDetect=nvml\nName=shard Count=3 File=/dev/nvidia1\nName=shard Count=5 File=/dev/nvidia3\n"
	table := bind(t, sitetest.Named("interleaved", "n1"), "gpu:l4:2,shard:8", lines)
	table.Freeze()
	expect.Same(t, slotsOf(table), []string{"17 new omit", "65 ok offer", "ca new omit", "e3 ok offer"})
	expect.Same(t, []uint64{table.Slots[1].Shares, table.Slots[3].Shares}, []uint64{3, 5})
}
