package list

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gresgen/generator/inventory"
)

func TestIdenticalNodesShareATableAndBrokenOnesComeFirst(t *testing.T) {
	inv := &inventory.Inventory{GPUs: make([]inventory.GPU, 1)}
	rows := [][]string{{"INDEX", "MODEL"}, {"0", "T4"}}
	nodes := Nodes{footnote: "A footnote."}
	for _, host := range []string{"n10", "n2", "n1"} {
		nodes.add(host, inv, rows, nil)
	}
	nodes.add("n3", inv, rows, []error{errors.New("a GPU is lost")})

	const want = `n3: 1 GPU
INDEX  MODEL
0      T4
broken: a GPU is lost

n[1-2,10]: 1 GPU
INDEX  MODEL
0      T4
A footnote.
`
	if diff := cmp.Diff(want, string(nodes.Text())); diff != "" {
		t.Error(diff)
	}
}
