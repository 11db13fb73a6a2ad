//go:build system

package system_test

import (
	"slices"
	"strconv"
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
			var micros [2][]float64
			for b.Loop() {
				for i, field := range strings.Fields(m.Run("bash", "-c", script)) {
					n, _ := strconv.ParseFloat(field, 64)
					micros[i%2] = append(micros[i%2], n)
				}
			}
			median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] / 1000 }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(micros[0]), "gresgen-ms")
			b.ReportMetric(median(micros[1]), "slurmd-ms")
			b.ReportMetric(median(micros[0])/median(micros[1]), "ratio")
		})
	}
}
