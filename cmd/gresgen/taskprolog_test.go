package main

import (
	"os"
	"testing"

	"gresgen/internal/sim"
)

func TestTaskPrologRewritesOnlyWhatItIsSureOf(t *testing.T) {
	// The task was given two slices of the first GPU, and its cgroup hides the rest.
	inJob := func(n *sim.Node) {
		n.GPUs[0].MIG[1].Hidden = true
		n.GPUs[1].State, n.GPUs[2].State, n.GPUs[3].State = sim.Hidden, sim.Hidden, sim.Denied
	}
	devices := sim.Load("a100-mig").Devices()
	for name, c := range map[string]struct {
		node, granted string
		change        func(*sim.Node)
		flags         []string
		want, warning string
		unloaded      bool
	}{
		"two slices":       {node: "a100-mig", granted: "0,1", change: inJob, want: "export CUDA_VISIBLE_DEVICES=" + devices[0].UUID + "," + devices[2].UUID + "\n"},
		"unconfined":       {node: "a100-mig", granted: "0,1", warning: "can see 12 devices, but was granted 2"},
		"too few":          {node: "a100-mig", granted: "0,1,2", change: inJob, warning: "can see 2 devices"},
		"whole GPUs":       {node: "cloud-t4", granted: "0"},
		"no GPUs":          {node: "a100-mig", unloaded: true},
		"Slurm's word":     {node: "a100-mig", granted: "NoDevFiles", unloaded: true},
		"UUIDs already":    {node: "a100-mig", granted: devices[0].UUID, unloaded: true},
		"no driver":        {node: "a100-mig", granted: "0", change: failing("nvmlInit_v2", sim.DriverNotLoaded), warning: "not loaded"},
		"a hang":           {node: "a100-mig", granted: "0", change: failing("nvmlInit_v2", sim.Hang), flags: []string{"--timeout", "100ms"}, warning: "no answer"},
		"a mistyped flag":  {node: "a100-mig", granted: "0", flags: []string{"--tiemout"}, warning: "unknown flag", unloaded: true},
		"a stray argument": {node: "a100-mig", granted: "0,1", change: inJob, flags: []string{"now"}, warning: "unexpected argument", unloaded: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := sim.Load(c.node)
			if c.change != nil {
				c.change(node)
			}
			m := install(t, node)
			cmd := m.command(t.Context(), append([]string{"task-prolog"}, c.flags...)...)
			cmd.Env = append(cmd.Env, "CUDA_VISIBLE_DEVICES="+c.granted)
			r := capture(t, cmd)
			equal(t, r.ok(t), c.want)
			equal(t, r.stderr == "", c.warning == "")
			contains(t, r.stderr, c.warning)
			_, err := os.Stat(m.path("lib/loaded"))
			equal(t, os.IsNotExist(err), c.unloaded)
		})
	}
}
