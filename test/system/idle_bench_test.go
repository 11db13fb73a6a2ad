//go:build system

package system_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

// BenchmarkIdleGPUs migrates 12 nodes under a queue that keeps them full, and reports the GPU time that idles
// until 30 seconds after the end. Time is scaled down, so that 3 seconds stand for an hour:
// jobs take 20 to 50 seconds, and one takes 9 minutes, or about a week.
// To measure another gresgen, put it into the directory of -builds.
func BenchmarkIdleGPUs(b *testing.B) {
	const nodeCount, gpus = 12, 48
	var nodes []*sim.Node
	var names []string
	for n := range nodeCount {
		names = append(names, fmt.Sprint("n", n+1))
		nodes = append(nodes, small(sitetest.Named("interleaved", names[n])))
	}
	c := cluster.BootCluster(b, slurms[1], nodes...)
	c.Configure("GresTypes=gpu\nSchedulerParameters=bf_interval=2,sched_interval=2\nNodeName=n[1-12]"+interleavedLine, "AutoDetect=nvml\n")
	c.Restart(names...)
	probeAnd(c, "n[1-12]", "migrate", "--script", scriptPath)

	lengths := rand.New(rand.NewPCG(1, 0))
	submit := func(seconds int) {
		c.Try("sbatch", "--output=/dev/null", "--gres=gpu:1", fmt.Sprint("--time=", seconds/60+1), fmt.Sprint("--wrap=sleep ", seconds))
	}
	// idleWhile returns GPU-seconds and seconds.
	idleWhile := func(goesOn func(passed time.Duration) bool) (idle, seconds float64) {
		start := time.Now()
		for last, running := start, gpus; goesOn(time.Since(start)); time.Sleep(500 * time.Millisecond) {
			if states := c.Try("squeue", "--noheader", "--format=%T"); states.Status == 0 {
				running = strings.Count(states.Stdout, "RUNNING")
				for range min(gpus-strings.Count(states.Stdout, "PENDING"), gpus/4) {
					submit(20 + lengths.IntN(31))
				}
			}
			idle += float64(gpus-running) * time.Since(last).Seconds()
			last = time.Now()
		}
		return idle, time.Since(start).Seconds()
	}
	during := func(length time.Duration) func(time.Duration) bool {
		return func(passed time.Duration) bool { return passed < length }
	}

	submit(9 * 60)
	idleWhile(during(20 * time.Second))
	usual, usualSeconds := idleWhile(during(40 * time.Second))
	c.Run("sh", "-c", "{ WAVE_SECONDS=3 dash $0; echo $? >/mnt/status; } >/mnt/out 2>&1 &", scriptPath)
	idle, seconds := idleWhile(func(time.Duration) bool { return c.Read("status") == "" })
	after, afterSeconds := idleWhile(during(30 * time.Second))
	b.Log(c.Read("out"))
	expect.Equal(b, "the exit status", c.Read("status"), "0\n")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(seconds, "s")
	b.ReportMetric(idle+after, "idle-GPU-s")
	b.ReportMetric(usual/usualSeconds*(seconds+afterSeconds), "usual-idle-GPU-s")
}
