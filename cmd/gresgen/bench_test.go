package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gresgen/examples"
	"gresgen/generator/inventory"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// meter times runs of the built command.
type meter struct {
	binary string
	millis []float64
	peak   float64
}

func newMeter(b *testing.B) *meter {
	m := &meter{binary: filepath.Join(b.TempDir(), "gresgen")}
	capture(b, exec.Command("go", "build", "-o", m.binary, ".")).ok(b)
	return m
}

func (m *meter) run(b *testing.B, args ...string) {
	cmd, start := exec.Command(m.binary, args...), time.Now()
	expect.NoError(b, cmd.Run())
	m.millis = append(m.millis, time.Since(start).Seconds()*1000)
	// Linux starts a child's peak at its parent's size, so this is an upper bound.
	m.peak = max(m.peak, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
}

func median(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }

func (m *meter) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(m.millis), "ms")
	b.ReportMetric(m.peak, "peak-MiB")
}

func BenchmarkLiveRun(b *testing.B) {
	node, m := install(b, sim.Load("dgx-a100")), newMeter(b)
	for b.Loop() {
		m.run(b, "--root", string(node), "--nvml-library", node.path("lib/"+sim.LibraryName))
	}
	m.report(b)
}

// BenchmarkMerge merges dgx-a100 inventories with so many orders of minors, and
// compares that with only reading the files and decoding them with encoding/json.
func BenchmarkMerge(b *testing.B) {
	for _, c := range []struct{ nodes, orders int }{{1000, 24}, {10000, 24}, {10000, 10000}} {
		b.Run(fmt.Sprintf("nodes=%d/orders=%d", c.nodes, c.orders), func(b *testing.B) {
			dir, m := b.TempDir(), newMeter(b)
			inv, err := examples.Load("dgx-a100")
			expect.NoError(b, err)
			var paths []string
			for n := range c.nodes {
				inv.Host = fmt.Sprintf("gpu%05d", n)
				free, order := []int{0, 1, 2, 3, 4, 5, 6, 7}, n%c.orders
				for i := range inv.GPUs {
					gpu, k := &inv.GPUs[i], order%len(free)
					gpu.Minor, gpu.File, gpu.UUID = free[k], inventory.DeviceFile(
						free[k],
					), fmt.Sprintf(
						"GPU-%08x-0000-0000-0000-%012x",
						n,
						i,
					)
					order, free = order/len(free), slices.Delete(free, k, k+1)
				}
				data, err := inv.JSON()
				expect.NoError(b, err)
				paths = append(paths, write(b, filepath.Join(dir, inv.Host+".json"), string(data)))
			}
			var decoding []float64
			for b.Loop() {
				start := time.Now()
				for _, path := range paths {
					data, err := os.ReadFile(path)
					expect.NoError(b, err)
					expect.NoError(b, json.Unmarshal(data, new(inventory.Inventory)))
				}
				decoding = append(decoding, time.Since(start).Seconds()*1000)
				m.run(b, "--inventory", dir)
			}
			m.report(b)
			b.ReportMetric(median(decoding), "decode-ms")
			b.ReportMetric(median(m.millis)/median(decoding), "ratio")
		})
	}
}

// BenchmarkCheckOffline gives each node a node line and five gres.conf lines of its own.
func BenchmarkCheckOffline(b *testing.B) {
	for _, nodes := range []int{1000, 10000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			var slurmConf, gresConf strings.Builder
			slurmConf.WriteString("GresTypes=gpu\n")
			for n := range nodes {
				fmt.Fprintf(
					&slurmConf,
					"NodeName=gpu%05d Sockets=2 CoresPerSocket=32 ThreadsPerCore=2 RealMemory=500000 Gres=gpu:a100:4\n",
					n,
				)
				fmt.Fprintf(&gresConf, "NodeName=gpu%05d AutoDetect=off\n", n)
				for i, links := range []string{"-1,4,4,4", "4,-1,4,4", "4,4,-1,4", "4,4,4,-1"} {
					fmt.Fprintf(
						&gresConf,
						"NodeName=gpu%05d Name=gpu Type=a100 File=/dev/nvidia%d Cores=%d-%d Links=%s Flags=nvidia_gpu_env\n",
						n,
						i,
						i/2*32,
						i/2*32+31,
						links,
					)
				}
			}
			dir, m := b.TempDir(), newMeter(b)
			write(b, filepath.Join(dir, "gres.conf"), gresConf.String())
			path := write(b, filepath.Join(dir, "slurm.conf"), slurmConf.String())
			for b.Loop() {
				m.run(b, "check", "--offline", "--slurm-conf", path, "--slurm-version", "24.11")
			}
			m.report(b)
		})
	}
}
