package sitetest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// ClusterFiles returns the files of examples/cluster by name.
func ClusterFiles(t testing.TB) map[string]string {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	files := map[string]string{}
	for _, name := range []string{"slurm.conf", "nodes.conf", "gres.conf", "cgroup.conf"} {
		data, err := os.ReadFile(filepath.Join(filepath.Dir(source), "../../../examples/cluster", name))
		expect.NoError(t, err)
		files[name] = string(data)
	}
	return files
}

// clusterKinds are the example cluster's NVIDIA nodes.
var clusterKinds = []struct {
	host     string
	count    int
	hardware string
}{
	{"volta%02d", 8, "dgx-1"},
	{"gpu%03d", 32, "dgx-a100"},
	{"teach%02d", 8, "a100-mig-and-whole"},
	{"b%d", 4, "dgx-b200"},
	{"viz%d", 2, "workstation-display"},
}

// ClusterNodes returns the hardware of the example cluster's NVIDIA nodes.
func ClusterNodes() (nodes []*sim.Node) {
	for _, kind := range clusterKinds {
		for n := 1; n <= kind.count; n++ {
			nodes = append(nodes, Named(kind.hardware, fmt.Sprintf(kind.host, n)))
		}
	}
	return nodes
}

// ClusterNode returns the hardware that the example cluster has, or would buy, under a host name.
func ClusterNode(host string) *sim.Node {
	for _, kind := range clusterKinds {
		if prefix, _, _ := strings.Cut(kind.host, "%"); strings.HasPrefix(host, prefix) {
			return Named(kind.hardware, host)
		}
	}
	panic("the example cluster has no node like " + host)
}

// Named returns a described node under a host name.
func Named(hardware, host string) *sim.Node {
	node := sim.Load(hardware)
	node.Host = host
	return node
}

// WithLostGPU makes the GPU at a position fall off the bus.
func WithLostGPU(node *sim.Node, position int) *sim.Node {
	node.GPUs[position].State = sim.Lost
	return node
}

// Resliced cuts the first GPU of an A100 node into two halves.
func Resliced(node *sim.Node) *sim.Node {
	node.GPUs[0].MIG = []sim.Slice{
		{Profile: "3g.20gb", GI: 1, MemoryMiB: 19968},
		{Profile: "3g.20gb", GI: 2, MemoryMiB: 19968},
	}
	return node
}
