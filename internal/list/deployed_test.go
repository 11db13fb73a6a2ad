package list

import (
	"strings"
	"testing"

	"gresgen/internal/planner"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

// rowsOf returns a table with one space between its cells.
func rowsOf(nodes *Nodes) string {
	var rows []string
	for row := range strings.Lines(string(nodes.Text())) {
		rows = append(rows, strings.Join(strings.Fields(row), " "))
	}
	return strings.Join(rows, "\n")
}

func TestTheDeployedTableHasSlurmsIndexesAndTheNotes(t *testing.T) {
	node := sitetest.Named("interleaved", "n1")
	site := sitetest.Site(t, 2411, sitetest.NodeLine(node, "gpu:l4:1,gpu:a40:1,excluded:1"), `
Name=gpu Type=a40 File=/dev/nvidia0
Name=gpu Type=l4 File=/dev/nvidia3
Name=excluded File=/dev/nvidia2 Flags=explicit # 0000:ca:00.0 ticket 4711
# gresgen: NodeName=n1 Exclude=0000:ff:00.0 # sent for repair
`)
	var nodes Nodes
	nodes.AddDeployed(site, []slurm.Target{sitetest.Target(t, node)})
	expect.Contains(t, rowsOf(&nodes),
		"\n0 3 0000:e3:00.0 "+node.UUID(&node.GPUs[3])+" NVIDIA L4 /dev/nvidia3 gpu:l4 -\n1 0 0000:17:00.0 ",
		"/dev/nvidia2 excluded ticket 4711\n",
		"/dev/nvidia1 none: open to every job",
		"0000:ff:00.0 - not on the bus - none: to be fenced sent for repair",
		"broken: the files have errors")
}

func TestALostGPUKeepsItsRowInTheDeployedTable(t *testing.T) {
	node := sitetest.WithLostGPU(sitetest.Named("quad", "n1"), 1)
	site := sitetest.Site(t, 2411, sitetest.NodeLine(node, "gpu:4"), "Name=gpu File=/dev/nvidia[0-3]\n")
	var nodes Nodes
	nodes.AddDeployed(site, []slurm.Target{sitetest.Target(t, node)})
	expect.Contains(t, rowsOf(&nodes), "\n1 1 0000:31:00.0 - NVIDIA A100-PCIE-40GB /dev/nvidia1 gpu\n", "broken: GPU 0000:31:00.0")
	expect.Lacks(t, rowsOf(&nodes), "NOTE")
}

func TestThePlannedTableHasWhatGresgenWouldWrite(t *testing.T) {
	inv := sitetest.Inventory(t, sitetest.Named("interleaved", "n1"))
	survey, err := new(planner.Planner).Survey("", inv, policy.Asked{})
	expect.NoError(t, err)
	var nodes Nodes
	nodes.AddPlanned(inv, policy.Asked{}.Policy(), survey)
	expect.Contains(t, rowsOf(&nodes), "\n1 0000:ca:00.0 NVIDIA A40 45G /dev/nvidia2 nvidia_a40 12-23 4,-1,0,0 yes scheduled\n")
}
