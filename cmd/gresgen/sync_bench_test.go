package main

import (
	"cmp"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// benchSite describes a site of dgx-a100 nodes, and what has happened to each.
type benchSite struct {
	name string
	// perNode gives every node lines of its own.
	perNode bool
	change  func(n int, node *sim.Node)
	// onAutoDetect leaves the lines' types and files to AutoDetect.
	onAutoDetect bool
	// command is sync, unless it is given.
	command string
	flags   []string
}

var benchSites = []benchSite{
	{name: "true"},
	{name: "true-own-lines", perNode: true},
	{name: "one-in-100-changed", change: func(n int, node *sim.Node) {
		if n%100 == 0 {
			node.GPUs = node.GPUs[1:]
		}
	}},
	{name: "all-get-features", flags: []string{"--feature", "model"}},
	{name: "all-minors-moved", change: moveMinors},
	{name: "own-lines-all-change", perNode: true, change: moveMinors, flags: []string{"--type", "all=a100-40g"}},
	{name: "own-lines-all-migrate", perNode: true, change: moveMinors, onAutoDetect: true, command: "migrate"},
}

// moveMinors gives each node another order of minors.
func moveMinors(n int, node *sim.Node) {
	free := []int{0, 1, 2, 3, 4, 5, 6, 7}
	for i := range node.GPUs {
		k := n % len(free)
		n /= len(free)
		node.GPUs[i].Minor = free[k]
		free = slices.Delete(free, k, k+1)
	}
}

// write returns the flags that find the site and its inventories.
func (s benchSite) write(b *testing.B, nodes int) []string {
	dir := b.TempDir()
	lists := []string{fmt.Sprintf("gpu[00000-%05d]", nodes-1)}
	if s.perNode {
		lists = nil
	}
	original := sim.Load("dgx-a100")
	cpu := sitetest.Inventory(b, original).CPU
	for n := range nodes {
		node := original.Clone()
		node.Host = fmt.Sprintf("gpu%05d", n)
		// The topology is the same for all, and slow to make.
		node.CPU = sim.CPU{Sockets: 2, CoresPerSocket: 128, ThreadsPerCore: 1}
		if s.change != nil {
			s.change(n, node)
		}
		inv := sitetest.Inventory(b, node)
		inv.CPU = cpu
		data, err := inv.JSON()
		expect.NoError(b, err)
		write(b, filepath.Join(dir, "inventories", node.Host+".json"), string(data))
		if s.perNode {
			lists = append(lists, node.Host)
		}
	}
	var slurmConf, gresConf strings.Builder
	slurmConf.WriteString("SelectType=select/cons_tres\nTaskPlugin=task/cgroup\nGresTypes=gpu\n")
	for _, list := range lists {
		fmt.Fprintf(&slurmConf, "NodeName=%s Sockets=2 CoresPerSocket=64 ThreadsPerCore=2 Gres=gpu:a100:8\n", list)
		gresConf.WriteString(s.linesOf(list))
	}
	write(b, filepath.Join(dir, "gres.conf"), gresConf.String())
	write(b, filepath.Join(dir, "cgroup.conf"), "ConstrainDevices=yes\n")
	return []string{
		"--slurm-conf", write(b, filepath.Join(dir, "slurm.conf"), slurmConf.String()),
		"--inventory", filepath.Join(dir, "inventories"),
		"--slurm-version", "24.11",
	}
}

// linesOf gives nodes a line for each socket, and a single node one for each GPU, as gresgen writes them.
func (s benchSite) linesOf(list string) (lines string) {
	start := "NodeName=" + list + " "
	switch {
	case s.onAutoDetect:
		return start + "AutoDetect=nvml\n"
	case !s.perNode:
		return start + "Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-63\n" +
			start + "Name=gpu Type=a100 File=/dev/nvidia[4-7] Cores=64-127\n"
	}
	for i, gpu := range sim.Load("dgx-a100").GPUs {
		cores := []string{"0-63", "64-127"}[i/4]
		lines += fmt.Sprintf(
			"%sName=gpu Type=a100 File=%s Cores=%s Flags=nvidia_gpu_env # %s\n",
			start,
			gpu.File(),
			cores,
			gpu.PCI,
		)
	}
	return lines
}

// cost is what some runs of one command took.
type cost struct {
	wall, cpu []float64
	peakMiB   float64
}

func (c *cost) measure(b *testing.B, binary string, args ...string) {
	cmd := exec.Command(binary, args...)
	// Holding the patch would make this process large, and with it the next child's peak.
	cmd.Stdout = io.Discard
	start := time.Now()
	if result := capture(b, cmd); result.status > exitFound {
		b.Fatal(result)
	}
	c.wall = append(c.wall, time.Since(start).Seconds()*1000)
	c.cpu = append(c.cpu, (cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()*1000)
	// Linux starts a child's peak at its parent's size, so this is an upper bound.
	c.peakMiB = max(c.peakMiB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
}

// BenchmarkSync compares sync on 10,000 inventories with check on the same, and with
// sync on 1,000. The aims are at most 2 for x-check, 12 for x-1000 and 300 for peak-MiB.
func BenchmarkSync(b *testing.B) {
	for _, site := range benchSites {
		b.Run(site.name, func(b *testing.B) {
			binary := newMeter(b).binary
			few := site.write(b, 1000)
			many := site.write(b, 10000)
			command := []string{cmp.Or(site.command, "sync")}
			var small, large, check cost
			for b.Loop() {
				small.measure(b, binary, slices.Concat(command, site.flags, few)...)
				large.measure(b, binary, slices.Concat(command, site.flags, many)...)
				check.measure(b, binary, slices.Concat([]string{"check"}, many)...)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(large.wall), "ms")
			b.ReportMetric(median(large.cpu), "cpu-ms")
			b.ReportMetric(large.peakMiB, "peak-MiB")
			b.ReportMetric(median(large.wall)/median(check.wall), "x-check")
			b.ReportMetric(median(large.cpu)/median(check.cpu), "cpu-x-check")
			b.ReportMetric(median(large.wall)/median(small.wall), "x-1000")
			b.ReportMetric(median(large.cpu)/median(small.cpu), "cpu-x-1000")
		})
	}
}
