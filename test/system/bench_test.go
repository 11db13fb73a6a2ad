//go:build system

package system_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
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

// BenchmarkVerify times verify on one idle node and on 32. All of them share this machine's
// processors, so each is also timed with a prolog that waits, as real ones do.
func BenchmarkVerify(b *testing.B) {
	for _, prolog := range []string{"0", "0.5"} {
		b.Run("prolog="+prolog+"s", func(b *testing.B) {
			var nodes []*sim.Node
			var names []string
			for n := range 32 {
				names = append(names, fmt.Sprint("n", n+1))
				nodes = append(nodes, small(sitetest.Named("quad", names[n])))
			}
			c := cluster.BootCluster(b, slurms[len(slurms)-1], nodes...)
			c.Write("prolog", "#!/bin/sh\nsleep "+prolog+"\n")
			c.Configure(
				"GresTypes=gpu\nTaskProlog=/etc/slurm/prolog\nNodeName=n[1-32] "+nodes[0].Topology()+" Gres=gpu:a100:4",
				"Name=gpu Type=a100 File=/dev/nvidia[0-3]\n",
			)
			c.Restart(names...)
			c.Run("sh", "-c", "pdsh -w 'n[1-32]' gresgen probe >/mnt/inventories")
			timed := func(list string) float64 {
				c.WaitUntilIdle(names...)
				start := time.Now()
				c.Run("gresgen", "verify", "--strict", "--inventory", "/mnt/inventories", "--nodes", list)
				return time.Since(start).Seconds()
			}
			var one, all float64
			for b.Loop() {
				one += timed("n1")
				all += timed("n[1-32]")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(one/float64(b.N), "s/1-node")
			b.ReportMetric(all/float64(b.N), "s/32-nodes")
			b.ReportMetric(all/one, "ratio")
		})
	}
}
