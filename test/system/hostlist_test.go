//go:build system

package system_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/text/hostlist"
	"gresgen/test/cluster"
)

// randomPattern has up to three brackets, with ranges of mixed padding.
func randomPattern(r *rand.Rand) (pattern string) {
	for _, prefix := range []string{"r", "-c", "n"}[r.IntN(3):] {
		var ranges []string
		for range 1 + r.IntN(2) {
			first := []int{0, 7, 98}[r.IntN(3)] + r.IntN(3)
			width := r.IntN(4)
			ranges = append(ranges, fmt.Sprintf("%0*d-%0*d", width, first, width, first+r.IntN(3)))
		}
		pattern += prefix + "[" + strings.Join(ranges, ",") + "]"
	}
	return "x" + pattern
}

func TestHostlistsMeanTheSameToSlurm(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		m.Configure("NodeName=node1", "")
		r := rand.New(rand.NewPCG(16, 0))
		var lists []string
		var want [][]string
		for range 60 {
			list := randomPattern(r) + "," + randomPattern(r)
			names, err := hostlist.Expand(list)
			if err != nil {
				t.Fatal(err)
			}
			// Splitting a node line leaves a run of its names, and gres.conf gets any set of them.
			start := r.IntN(len(names))
			run := names[start:]
			lists = append(lists, list, hostlist.Join(run, false), hostlist.Compress(run))
			want = append(want, names, run, hostlist.Sorted(run))
		}
		const script = `for list; do scontrol show hostnames "$list" | tr '\n' ' '; echo; done`
		printed := strings.Split(m.Run(append([]string{"sh", "-c", script, "sh"}, lists...)...), "\n")
		for i, list := range lists {
			expect.Equal(t, "the names in "+list, strings.Fields(printed[i]), want[i])
		}
	})
}
