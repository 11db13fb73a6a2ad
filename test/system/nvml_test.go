//go:build system

package system_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/sim"
	"gresgen/test/cluster"
)

// useGPU is a job that tells the simulated driver that it uses 3 GiB and 70% of a GPU.
// It lasts until Slurm has taken a sample.
const useGPU = `echo $$ $0 3072 70 >>/mnt/node/lib/processes.txt; exec sleep 3`

func TestSacctShowsAJobsGPUUseOnlyWithKeepNVML(t *testing.T) {
	t.Parallel()
	root := projectScript(t, "accounting-chroot")
	slurm := cluster.Slurm{Version: "24.11", Root: root, Gresgen: gresgen, Library: library}
	m := cluster.Boot(t, slurm, sim.Load("dgx-a100"))
	m.StartAccounting()
	m.Run("gresgen", "link")

	for _, c := range []struct{ policy, want []string }{
		{policy: []string{"--keep-nvml"}, want: []string{"gres/gpumem=3G", "gres/gpuutil=70"}},
		{policy: bothOptions, want: []string{"gres/gpumem=3G", "gres/gpuutil=70"}},
		{policy: nil, want: nil},
	} {
		lines, gresConf := generate(m, c.policy...)
		m.MustStart(lines+cluster.AccountingConf, gresConf)
		m.Run("gresgen", "check")
		gpu := deviceOf(t, m, m.Srun("--gres=gpu:1")[0].Open).GPU
		job := strings.TrimSpace(m.Run("srun", "--cpu-bind=none", "--gres=gpu:1",
			"sh", "-c", "echo $SLURM_JOB_ID; "+useGPU, fmt.Sprint(gpu.Minor)))
		var usage string
		m.Eventually("the step's record", func() bool {
			usage = m.Run("sacct", "--jobs", job+".0", "--noheader", "--parsable2", "--format=TRESUsageInMax")
			return strings.Contains(usage, "cpu=")
		})
		fields := strings.FieldsFunc(usage, func(r rune) bool { return r == ',' || r == '\n' })
		used := slices.DeleteFunc(fields, func(field string) bool {
			return !strings.HasPrefix(field, "gres/") || strings.HasSuffix(field, "=0")
		})
		equal(t, fmt.Sprint("what sacct shows with ", c.policy), used, c.want)
	}
}

func TestGPUFreqSetsTheClockOfTheJobsGPUOnlyWithKeepNVML(t *testing.T) {
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		m.Reboot(withSwappedMinors())
		m.Run("gresgen", "link")
		graphicsClocks := func(policy ...string) (set []string) {
			deploy(m, policy...)
			m.Run("rm", "-f", "/mnt/node/lib/clocks.txt")
			m.Srun("--gres=gpu:quadro_rtx_6000:2", "--gpu-freq=1005")
			for line := range strings.Lines(m.Read("node/lib/clocks.txt")) {
				if strings.Contains(line, "graphics") {
					set = append(set, strings.TrimSpace(line))
				}
			}
			return set
		}
		want := []string{m.Node.GPUs[1].PCI + " graphics 1005", m.Node.GPUs[2].PCI + " graphics 1005"}
		equal(t, "with --keep-nvml", graphicsClocks("--keep-nvml"), want)
		equal(t, "with both options", graphicsClocks(bothOptions...), want)
		equal(t, "with neither", graphicsClocks(), nil)
	})
}
