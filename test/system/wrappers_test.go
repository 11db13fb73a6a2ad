//go:build system

package system_test

import (
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// fall changes what the machine's NVML says from now on.
func fall(t *testing.T, m *cluster.Machine, change func(*sim.Node)) {
	t.Helper()
	change(m.Node)
	if err := m.Node.WriteDescription(m.Dir + "/node"); err != nil {
		t.Fatal(err)
	}
}

func TestTheHealthCheckDrainsANodeWithChecksReason(t *testing.T) {
	t.Parallel()
	for reason, change := range map[string]func(*sim.Node){
		"GPU 0000:3b:00.0 (Quadro RTX 6000) is lost": func(n *sim.Node) { n.GPUs[1].State = sim.Lost },
		// Slurm would kill a check that hung with the driver, and nothing would be drained.
		"the driver does not respond": func(n *sim.Node) {
			n.Failures = []sim.Failure{{Function: "nvmlInit_v2", GPU: sim.AnyGPU, Code: sim.Hang}}
		},
	} {
		onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
			// slurmd passes on no environment, so the simulated library has to be named again.
			m.Write("health-check", wrapper(t, "health-check"))
			m.Write("health",
				"#!/bin/sh\nLD_LIBRARY_PATH=/mnt/node/lib /etc/slurm/health-check\necho $? >>/mnt/health.log\n")
			lines, gresConf := generate(m)
			m.MustStart(lines+"HealthCheckProgram=/etc/slurm/health\nHealthCheckInterval=1", gresConf)
			m.Eventually("a health check", func() bool { return m.Read("health.log") != "" })
			expect.Equal(t, "a healthy node's state", m.State(), cluster.Idle)

			fall(t, m, change)
			m.Eventually("the node to drain", func() bool { return m.State() == "drained" })
			if got := m.Run("sinfo", "--noheader", "--format=%E"); !strings.Contains(got, reason) {
				t.Errorf("the reason is %q", got)
			}
		})
	}
}

func TestADynamicNodeHasItsGPUsFeaturesBesideTheAdmins(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		m.Write("slurmd-dynamic", wrapper(t, "slurmd-dynamic"))
		m.Run("sh", "-c", "echo 'feature: [model, compute]' >/etc/gresgen/config.yaml")
		_, gresConf := generate(m)
		m.Configure("GresTypes=gpu\nMaxNodeCount=4", gresConf)
		for nodeConf, want := range map[string]string{
			"":                            "gpu_t4,gpu_sm75 1\n",
			`features="big,ssd" Weight=7`: "big,ssd,gpu_t4,gpu_sm75 7\n",
		} {
			state := m.Start("env", "NODE_CONF="+nodeConf, "/etc/slurm/slurmd-dynamic", "-D")
			expect.Equal(t, "the state", state, cluster.Idle)
			expect.Equal(t, "features and weight", m.Run("sinfo", "--noheader", "--format=%f %w"), want)
			expect.Equal(t, "the job's files", m.Srun("--constraint=gpu_t4", "--gres=gpu:1")[0].Open, []string{"/dev/nvidia0"})
		}
	})
}

func TestADynamicNodeStartsWithItsGRESOrNotAtAll(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		m.Write("slurmd-dynamic", wrapper(t, "slurmd-dynamic"))
		_, gresConf := generate(m)
		m.Configure("GresTypes=gpu\nMaxNodeCount=4", gresConf)
		expect.Equal(t, "the state", m.Start("env", "NODE_CONF=Feature=big", "/etc/slurm/slurmd-dynamic", "-D"), cluster.Idle)
		sight := m.Srun("--constraint=big", "--gres=gpu:tesla_v100-pcie-32gb:1")[0]
		expect.Equal(t, "the job's files", sight.Open, []string{"/dev/nvidia0"})
		m.Run("gresgen", "check")

		fall(t, m, func(n *sim.Node) { n.GPUs[2].State = sim.Lost })
		expect.Equal(t, "the state with a lost GPU", m.Start("/etc/slurm/slurmd-dynamic", "-D"), cluster.SlurmdExits)
		expect.Equal(t, "the cluster's nodes", m.Run("sinfo", "--noheader", "--Node"), "")
	})
}
