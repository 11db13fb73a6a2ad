package main

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// hideAllButTwoSlices is what a task's cgroup does to NVML's view of a100-mig.
func hideAllButTwoSlices(n *sim.Node) {
	n.GPUs[0].MIG[1].Hidden = true
	n.GPUs[1].State = sim.Hidden
	n.GPUs[2].State = sim.Hidden
	n.GPUs[3].State = sim.Denied
}

func (m machine) taskProlog(ctx context.Context, granted string, flags ...string) *exec.Cmd {
	cmd := m.command(ctx, append([]string{"task-prolog", "--root", string(m)}, flags...)...)
	cmd.Env = append(cmd.Env, "CUDA_VISIBLE_DEVICES="+granted)
	return cmd
}

func (m machine) loadedNVML() bool {
	_, err := os.Stat(m.path("lib/loaded"))
	return err == nil
}

func TestTaskPrologAsksNVMLWithoutARecord(t *testing.T) {
	node := sim.Load("a100-mig")
	hideAllButTwoSlices(node)
	devices := node.Devices()
	got := capture(t, install(t, node).taskProlog(t.Context(), "0,1")).ok(t)
	expect.Same(t, got, "export CUDA_VISIBLE_DEVICES="+devices[0].UUID+","+devices[2].UUID+"\n")
}

func TestTaskPrologIsSilentAndLoadsNothingForOtherTasks(t *testing.T) {
	for name, c := range map[string]struct{ node, granted string }{
		"a node without slices": {"cloud-t4", "0"},
		"no GPUs":               {"a100-mig", ""},
		"Slurm's word for none": {"a100-mig", "NoDevFiles"},
		"UUIDs already":         {"a100-mig", sim.Load("a100-mig").Devices()[0].UUID},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := install(t, sim.Load(c.node))
			expect.Same(t, capture(t, m.taskProlog(t.Context(), c.granted)).String(), "status 0\n")
			expect.Same(t, m.loadedNVML(), false)
		})
	}
}

func TestTaskPrologTellsTheJobWhyItChangedNothing(t *testing.T) {
	for cause, c := range map[string]struct {
		change func(*sim.Node)
		flags  []string
	}{
		"can see 12 devices, but was granted 3": {change: func(*sim.Node) {}},
		"can see 2 devices, but was granted 3":  {change: hideAllButTwoSlices},
		"not loaded":                            {change: failing("nvmlInit_v2", sim.DriverNotLoaded)},
		"no answer":                             {failing("nvmlInit_v2", sim.Hang), []string{"--timeout", "100ms"}},
		"unknown flag":                          {hideAllButTwoSlices, []string{"--tiemout"}},
		"unexpected argument":                   {hideAllButTwoSlices, []string{"now\nexport A=b"}},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			node := sim.Load("a100-mig")
			c.change(node)
			got := capture(t, install(t, node).taskProlog(t.Context(), "0,1,2", c.flags...)).ok(t)
			if !strings.HasPrefix(got, "print gresgen: ") || strings.Count(got, "\n") != 1 {
				t.Errorf("want one line for Slurm to print, got %q", got)
			}
			expect.Contains(t, got, cause)
		})
	}
}

func TestTaskPrologDoesNotLoadNVMLAfterLink(t *testing.T) {
	node := sim.Load("h200-compute-instances")
	m := install(t, node)
	m.run(t, "link").ok(t)
	expect.NoError(t, os.Remove(m.path("lib/loaded")))
	var uuids []string
	for _, d := range node.Devices() {
		uuids = append(uuids, d.UUID)
	}
	got := capture(t, m.taskProlog(t.Context(), "0,1,2,3,4")).ok(t)
	expect.Same(t, got, "export CUDA_VISIBLE_DEVICES="+strings.Join(uuids, ",")+"\n")
	expect.Same(t, m.loadedNVML(), false)
}

// BenchmarkTaskProlog has a simulated driver that takes 2 seconds to start.
func BenchmarkTaskProlog(b *testing.B) {
	for _, name := range []string{"linked", "not-linked"} {
		b.Run(name, func(b *testing.B) {
			node := sim.Load("a100-mig")
			failing("nvmlInit_v2", sim.Slow)(node)
			m := install(b, node)
			if name == "linked" {
				m.run(b, "link").ok(b)
			}
			meter := newMeter(b)
			b.Setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7,8,9,10,11")
			args := []string{"task-prolog", "--root", string(m), "--nvml-library", m.path("lib/" + sim.LibraryName)}
			expect.Contains(b, capture(b, exec.Command(meter.binary, args...)).ok(b), "export CUDA_VISIBLE_DEVICES=MIG-")
			for b.Loop() {
				meter.run(b, args...)
			}
			meter.report(b)
		})
	}
}
