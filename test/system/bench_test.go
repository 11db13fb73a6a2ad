//go:build system

package system_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/sim"
	"gresgen/test/cluster"
)

// BenchmarkAgainstAutoDetect times whole runs on the simulated dgx-a100, in turn
// and inside the machine, so that entering it is not counted.
func BenchmarkAgainstAutoDetect(b *testing.B) {
	const script = `for i in {1..20}; do
		t0=$EPOCHREALTIME; gresgen >/dev/null 2>&1 || exit
		t1=$EPOCHREALTIME; slurmd -G >/dev/null 2>&1 || exit
		t2=$EPOCHREALTIME; echo $((${t1/./} - ${t0/./})) $((${t2/./} - ${t1/./}))
	done`
	for _, slurm := range slurms {
		b.Run(slurm.Version, func(b *testing.B) {
			m := cluster.Boot(b, slurm, sim.Load("dgx-a100"))
			m.Configure("GresTypes=gpu\nNodeName=node1 "+m.Node.Topology()+" Gres=gpu:a100:8", "AutoDetect=nvml\n")
			m.Run("mkdir", "-p", "/run/test/spool")
			var gresgenMillis, slurmdMillis []float64
			for b.Loop() {
				for line := range strings.Lines(m.Run("bash", "-c", script)) {
					var gresgenMicros, slurmdMicros float64
					if _, err := fmt.Sscan(line, &gresgenMicros, &slurmdMicros); err != nil {
						b.Fatalf("the script printed %q: %v", line, err)
					}
					gresgenMillis = append(gresgenMillis, gresgenMicros/1000)
					slurmdMillis = append(slurmdMillis, slurmdMicros/1000)
				}
			}
			median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(gresgenMillis), "gresgen-ms")
			b.ReportMetric(median(slurmdMillis), "slurmd-ms")
			b.ReportMetric(median(gresgenMillis)/median(slurmdMillis), "ratio")
		})
	}
}
