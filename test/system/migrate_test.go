//go:build system

package system_test

import (
	"slices"
	"strings"
	"testing"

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

func TestMigrationKeepsDevicesTypesAndRequests(t *testing.T) {
	for _, c := range []struct {
		node, gresTypes, gres, gresConf string
		requests                        []string
		// invalidBefore says that from 24.11 AutoDetect itself makes the node invalid.
		invalidBefore bool
	}{
		{"v100-and-rtx", "gpu,mps,bandwidth", "gpu:RTX:2,gpu:v100:1,mps:300,bandwidth:no_consume:4G",
			"# ours\nAutoDetect=nvml\nName=mps Count=300\nName=bandwidth Count=4G Flags=CountOnly\n", []string{"gpu:RTX:1", "gpu:v100:1", "mps:50"}, false},
		{"interleaved", "gpu", "gpu:l4:2,gpu:a40:2", "AutoDetect=nvml\nName=gpu Type=a40 File=/dev/nvidia[0,2]\n", []string{"gpu:l4:1", "gpu:a40:2"}, false},
		{"dgx-1", "gpu,shard", "gpu:8,shard:16", "NodeName=node[1-4] AutoDetect=nvml Name=shard Count=16\n", []string{"gpu:2", "shard:1"}, false},
		{"a100-mig-and-whole", "gpu", "gpu:1g.5gb:14,gpu:a100-pcie:2", "AutoDetect=nvml\n", []string{"gpu:1g.5gb:1", "gpu:a100-pcie:1"}, false},
		{"a100-mig", "gpu", "gpu:a100_2g.10gb:8,gpu:a100_3g.20gb:4", "AutoDetect=nvml\n", []string{"gpu:a100_2g.10gb:1", "gpu:a100_3g.20gb:1"}, true},
		{"dgx-a100", "gpu", "gpu:a100:8", "AutoDetect=nvml\n", []string{"gpu:a100:1"}, true},
		{"dgx-station-a100", "gpu", "gpu:a100:4,gpu:display:1", "AutoDetect=nvml\n", []string{"gpu:a100:1", "gpu:display:1"}, false},
		{"pascal-and-volta", "gpu", "gpu:titan:2,gpu:v100:1", "AutoDetect=nvidia\n", []string{"gpu:titan:1", "gpu:v100:1"}, false},
		{"workstation-display", "gpu", "gpu:2 RestrictedCoresPerGPU=2", "AutoDetect=nvml\n", []string{"gpu:2"}, false},
		{"cloud-t4", "gpu", "gpu:t4:1", "AutoDetect=nvml\nName=gpu Type=t4 Flags=no_gpu_env\n", []string{"gpu:t4:1"}, false},
	} {
		onEachSlurm(t, c.node, func(t *testing.T, m *cluster.Machine) {
			gres, gresConf := c.gres, c.gresConf
			if m.Version == "22.05" {
				// It has neither RestrictedCoresPerGPU= nor that detector.
				gres, gresConf = strings.Fields(gres)[0], strings.Replace(gresConf, "=nvidia", "=nvml", 1)
			}
			// kinds returns the model and profile that each request gets, and whether CUDA is told.
			kinds := func() (all []string) {
				for _, request := range c.requests {
					sight := m.Srun("--gres=" + request)[0]
					for _, d := range m.Node.Devices() {
						if slices.Contains(uuidsOf(m.Node, sight), d.UUID) {
							all = append(all, request+": "+d.GPU.Name+" "+d.Profile+map[bool]string{true: " untold"}[sight.CUDA == ""])
						}
					}
				}
				return slices.DeleteFunc(all, func(kind string) bool { return strings.HasPrefix(kind, "mps") })
			}

			m.Configure("GresTypes="+c.gresTypes+"\nNodeName=node1 "+m.Node.Topology()+" Gres="+gres, gresConf)
			slurmConf, typesBefore := m.Read("etc/slurm.conf"), typesByFiles(m)
			var kindsBefore []string
			if state := m.Start(); c.invalidBefore && m.Version != "22.05" {
				equal(t, "the state before", state, cluster.Invalid)
			} else {
				equal(t, "the state before", state, cluster.Idle)
				kindsBefore = kinds()
			}

			m.Write("choices.yaml", m.Run("gresgen", "migrate", "--print-config"))
			equal(t, "migrate", m.Run("gresgen", "migrate", "--output", "/etc/slurm/gres.conf"), "changed /etc/slurm/gres.conf\n")
			equal(t, "slurm.conf", m.Read("etc/slurm.conf"), slurmConf)
			equal(t, "the devices and types", typesByFiles(m), typesBefore)
			equal(t, "the state after", m.Start(), cluster.Idle)
			if kindsAfter := kinds(); kindsBefore != nil || len(kindsAfter) == 0 {
				equal(t, "what requests get", kindsAfter, kindsBefore)
			}
			m.Run("gresgen", "check")
			equal(t, "migrating again", m.Run("gresgen", "migrate", "--output", "/etc/slurm/gres.conf"), "unchanged /etc/slurm/gres.conf\n")
			equal(t, "the gpu lines under the printed config", gpuLines(m.Run("gresgen", "--config", "/etc/slurm/choices.yaml")), gpuLines(m.Read("etc/gres.conf")))
		})
	}
}

func gpuLines(gresConf string) []string {
	return slices.DeleteFunc(strings.Split(gresConf, "\n"), func(line string) bool { return !strings.Contains(line, "Name=gpu ") })
}
