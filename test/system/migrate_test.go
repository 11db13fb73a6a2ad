//go:build system

package system_test

import (
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/test/cluster"
)

// typesByFiles returns slurmd's own view of which device has which type.
func typesByFiles(m *cluster.Machine) map[string]string {
	types := map[string]string{}
	for _, r := range records(m) {
		types[r.Files] = r.Type
	}
	return types
}

// kinds returns the model and profile that each request gets, and whether the job
// has CUDA_VISIBLE_DEVICES. MPS requests are run, but left out of the result.
func kinds(m *cluster.Machine, requests []string) (all []string) {
	for _, request := range requests {
		sight := m.Srun("--gres=" + request)[0]
		if strings.HasPrefix(request, "mps") {
			continue
		}
		for _, d := range m.Node.Devices() {
			if !slices.Contains(uuidsOf(m.Node, sight), d.UUID) {
				continue
			}
			kind := request + ": " + d.GPU.Name + " " + d.Profile
			if sight.CUDA == "" {
				kind += " without CUDA_VISIBLE_DEVICES"
			}
			all = append(all, kind)
		}
	}
	return all
}

func TestMigrationKeepsDevicesTypesAndRequests(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		node, gresTypes, gres, gresConf string
		requests                        []string
		// invalidBefore says that from 24.11 AutoDetect itself makes the node invalid.
		invalidBefore bool
	}{
		{
			node:      "v100-and-rtx",
			gresTypes: "gpu,mps,bandwidth",
			gres:      "gpu:RTX:2,gpu:v100:1,mps:300,bandwidth:no_consume:4G",
			gresConf:  "# ours\nAutoDetect=nvml\nName=mps Count=300\nName=bandwidth Count=4G Flags=CountOnly\n",
			requests:  []string{"gpu:RTX:1", "gpu:v100:1", "mps:50"},
		},
		{
			node:      "interleaved",
			gresTypes: "gpu",
			gres:      "gpu:l4:2,gpu:a40:2",
			gresConf:  "AutoDetect=nvml\nName=gpu Type=a40 File=/dev/nvidia[0,2]\n",
			requests:  []string{"gpu:l4:1", "gpu:a40:2"},
		},
		{
			node:      "dgx-1",
			gresTypes: "gpu,shard",
			gres:      "gpu:8,shard:16",
			gresConf:  "NodeName=node[1-4] AutoDetect=nvml Name=shard Count=16\n",
			requests:  []string{"gpu:2", "shard:1"},
		},
		{
			node:      "a100-mig-and-whole",
			gresTypes: "gpu",
			gres:      "gpu:1g.5gb:14,gpu:a100-pcie:2",
			gresConf:  "AutoDetect=nvml\n",
			requests:  []string{"gpu:1g.5gb:1", "gpu:a100-pcie:1"},
		},
		{
			node:          "a100-mig",
			gresTypes:     "gpu",
			gres:          "gpu:a100_2g.10gb:8,gpu:a100_3g.20gb:4",
			gresConf:      "AutoDetect=nvml\n",
			requests:      []string{"gpu:a100_2g.10gb:1", "gpu:a100_3g.20gb:1"},
			invalidBefore: true,
		},
		{
			node:          "dgx-a100",
			gresTypes:     "gpu",
			gres:          "gpu:a100:8",
			gresConf:      "AutoDetect=nvml\n",
			requests:      []string{"gpu:a100:1"},
			invalidBefore: true,
		},
		{
			node:      "dgx-station-a100",
			gresTypes: "gpu",
			gres:      "gpu:a100:4,gpu:display:1",
			gresConf:  "AutoDetect=nvml\n",
			requests:  []string{"gpu:a100:1", "gpu:display:1"},
		},
		{
			node:      "pascal-and-volta",
			gresTypes: "gpu",
			gres:      "gpu:titan:2,gpu:v100:1",
			gresConf:  "AutoDetect=nvidia\n",
			requests:  []string{"gpu:titan:1", "gpu:v100:1"},
		},
		{
			node:      "workstation-display",
			gresTypes: "gpu",
			gres:      "gpu:2 RestrictedCoresPerGPU=2",
			gresConf:  "AutoDetect=nvml\n",
			requests:  []string{"gpu:2"},
		},
		{
			node:      "cloud-t4",
			gresTypes: "gpu",
			gres:      "gpu:t4:1",
			gresConf:  "AutoDetect=nvml\nName=gpu Type=t4 Flags=no_gpu_env\n",
			requests:  []string{"gpu:t4:1"},
		},
	} {
		onEachSlurm(t, c.node, func(t *testing.T, m *cluster.Machine) {
			gres := c.gres
			gresConf := c.gresConf
			if m.Version == "22.05" {
				// 22.05 has neither RestrictedCoresPerGPU= nor AutoDetect=nvidia.
				gres = strings.Fields(gres)[0]
				gresConf = strings.Replace(gresConf, "=nvidia", "=nvml", 1)
			}
			m.Configure("GresTypes="+c.gresTypes+"\nNodeName=node1 "+m.Node.Topology()+" Gres="+gres, gresConf)
			slurmConf := m.Read("etc/slurm.conf")
			typesBefore := typesByFiles(m)
			var kindsBefore []string
			state := m.Start()
			if c.invalidBefore && m.Version != "22.05" {
				expect.Equal(t, "the state before", state, cluster.Invalid)
			} else {
				expect.Equal(t, "the state before", state, cluster.Idle)
				kindsBefore = kinds(m, c.requests)
			}

			m.Write("choices.yaml", m.Run("gresgen", "migrate", "--print-config"))
			migrate := []string{"gresgen", "migrate", "--output", "/etc/slurm/gres.conf"}
			expect.Equal(t, "migrate", m.Run(migrate...), "changed /etc/slurm/gres.conf\n")
			expect.Equal(t, "slurm.conf", m.Read("etc/slurm.conf"), slurmConf)
			expect.Equal(t, "the devices and types", typesByFiles(m), typesBefore)
			expect.Equal(t, "the state after", m.Start(), cluster.Idle)
			kindsAfter := kinds(m, c.requests)
			if kindsBefore != nil || len(kindsAfter) == 0 {
				expect.Equal(t, "what requests get", kindsAfter, kindsBefore)
			}
			m.Run("gresgen", "check")
			expect.Equal(t, "migrating again", m.Run(migrate...), "unchanged /etc/slurm/gres.conf\n")
			generated := m.Run("gresgen", "--config", "/etc/slurm/choices.yaml")
			expect.Equal(t, "the gpu lines under the printed config", gpuLines(generated), gpuLines(m.Read("etc/gres.conf")))
		})
	}
}

func gpuLines(gresConf string) []string {
	isOtherLine := func(line string) bool { return !strings.Contains(line, "Name=gpu ") }
	return slices.DeleteFunc(strings.Split(gresConf, "\n"), isOtherLine)
}
