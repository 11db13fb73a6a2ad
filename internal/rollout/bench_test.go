package rollout_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/change/sitesync"
	"gresgen/internal/node/gather"
	"gresgen/internal/policy"
	"gresgen/internal/rollout"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/verify"
)

// timed is the cluster in memory, with the time that goes into it.
type timed struct {
	*memory
	spent time.Duration
}

func (c *timed) count(start time.Time) { c.spent += time.Since(start) }

func (c *timed) Look(ctx context.Context) (rollout.View, error) {
	defer c.count(time.Now())
	return c.memory.Look(ctx)
}

func (c *timed) OnHosts(ctx context.Context, hosts []string, task remote.Task) map[string]remote.Answer {
	defer c.count(time.Now())
	return c.memory.OnHosts(ctx, hosts, task)
}

func (c *timed) Verify(ctx context.Context, request verify.Request) (*verify.Result, error) {
	defer c.count(time.Now())
	return c.memory.Verify(ctx, request)
}

// waveTimer measures the second wave, from the line that the first one prints.
type waveTimer struct {
	cluster   *timed
	start     time.Time
	pdshCalls int
}

func (w *waveTimer) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("wave 1")) {
		w.start = time.Now()
		w.cluster.spent = 0
		w.pdshCalls = w.cluster.pdshCalls
	}
	return len(line), nil
}

// BenchmarkStatus compares the status of a roll-out that waits for a job on each of 5,000 nodes with sync
// on the same site. The aim for x-sync is under 0.1.
func BenchmarkStatus(b *testing.B) {
	const count = 5000
	m := newMemory(b, count, "", explicitLines)
	names := m.names[:count]
	planned := m.plan(names, rename)
	sync := m.timeSync(names, planned)
	for i, name := range names {
		m.startJob(m.nodes[name], time.Hour, time.Duration(1+i*7%100)*time.Hour)
	}
	m.whileWaiting = func() {
		var printed string
		for b.Loop() {
			printed = m.status().Text()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(sync), "x-sync")
		b.ReportMetric(float64(strings.Count(printed, "\n")), "lines")
		m.order(planned, rollout.Halt)
	}
	m.mustStop(planned, rollout.GoOn, nil)
}

// BenchmarkWave compares gresgen's own work for a wave of all nodes but the first with sync on the same
// site, which reads the inventories and makes the patch. The aim for x-sync is at most 2.
func BenchmarkWave(b *testing.B) {
	for _, count := range []int{50, 5000} {
		b.Run(fmt.Sprint(count, "-nodes"), func(b *testing.B) {
			var wave, sync time.Duration
			var pdshCalls int
			for b.Loop() {
				m := newMemory(b, count, "", explicitLines)
				names := m.names[:count]
				planned := m.plan(names, rename)
				sync += m.timeSync(names, planned)

				timer := &waveTimer{cluster: &timed{memory: m}}
				connect := func(string, rollout.Settings) rollout.Cluster { return timer.cluster }
				expect.NoError(b, rollout.Run(b.Context(), rollout.Call{Plan: planned, Env: m.environment(), Out: timer, Connect: connect}))
				wave += time.Since(timer.start) - timer.cluster.spent
				pdshCalls = m.pdshCalls - timer.pdshCalls
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(wave.Milliseconds())/float64(b.N), "ms")
			b.ReportMetric(float64(wave)/float64(sync), "x-sync")
			b.ReportMetric(float64(pdshCalls), "pdsh-calls")
		})
	}
}

func (m *memory) timeSync(names []string, planned *plan.Plan) time.Duration {
	var stream strings.Builder
	for _, name := range names {
		stream.WriteString(m.nodes[name].probed)
	}
	asked, err := planned.Policy.Read()
	expect.NoError(m.t, err)
	start := time.Now()
	items := slices.Collect(gather.Read([]string{gather.Stdin}, strings.NewReader(stream.String())))
	matched, err := gather.Match(m.onDisk(), items, gather.Choice{})
	expect.NoError(m.t, err)
	askedFor := func(slurm.Target) (policy.Asked, error) { return asked.For() }
	_, err = sitesync.Sync(sitesync.Request{Site: m.onDisk(), Targets: matched.Targets, Asked: askedFor})
	expect.NoError(m.t, err)
	return time.Since(start)
}
