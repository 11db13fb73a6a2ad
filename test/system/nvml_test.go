//go:build system

package system_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// useGPU is a job that tells the simulated driver that it uses 3 GiB and 70% of a GPU.
// It lasts until Slurm has taken a sample.
const useGPU = `echo $$ $0 3072 70 >>/mnt/node/lib/processes.txt; exec sleep 3`

func TestSacctShowsAJobsGPUUseOnlyWithKeepNVML(t *testing.T) {
	t.Parallel()
	m := cluster.Boot(t, withAccounting(t), sim.Load("dgx-a100"))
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
		expect.Equal(t, fmt.Sprint("what sacct shows with ", c.policy), used, c.want)
	}
}

func TestGPUFreqSetsTheClockOfTheJobsGPUOnlyWithKeepNVML(t *testing.T) {
	t.Parallel()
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
		expect.Equal(t, "with --keep-nvml", graphicsClocks("--keep-nvml"), want)
		expect.Equal(t, "with both options", graphicsClocks(bothOptions...), want)
		expect.Equal(t, "with neither", graphicsClocks(), nil)
	})
}

func TestCheckKnowsWhatKeepNVMLDoesToACloudNode(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		lines, gresConf := generate(m, keepNVML...)
		m.Configure(strings.TrimSpace(lines)+" State=CLOUD", gresConf)
		if m.Version < "23.11" {
			expect.Equal(t, "the state", m.Start(), cluster.SlurmctldExits)
			expectResult(t, m.Try("gresgen", "check"), 1, "[cloud-lines]")
			return
		}
		expect.Equal(t, "the state", m.Start(), cluster.Idle)
		expectConfinedJobs(t, m, strings.Split(sandboxGres, ","))
		expectResult(t, m.Try("gresgen", "check"), 0, "[cloud-autodetect]")
	})
}

func TestADynamicNodeConfinesJobsWithKeepNVML(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		_, gresConf := generate(m, keepNVML...)
		m.Configure("GresTypes=gpu\nMaxNodeCount=4", gresConf)
		expect.Equal(t, "the state", m.Start("slurmd", "-D", "-Z", "--conf", "Gres="+sandboxGres), cluster.Idle)
		expectConfinedJobs(t, m, strings.Split(sandboxGres, ","))
		m.Run("gresgen", "check")
	})
}

// removeNVMLPlugin leaves Slurm as Debian installs it without slurm-wlm-nvml-plugin.
const removeNVMLPlugin = `plugins=$(dirname "$(find /usr/lib -name gpu_generic.so)")
cp -a "$plugins" /tmp/plugins
rm /tmp/plugins/gpu_nvml.so
mount --bind /tmp/plugins "$plugins"`

func TestCheckKnowsWhatKeepNVMLDoesWithoutThePlugin(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		generating := []string{"gresgen", "--keep-nvml"}
		expect.Equal(t, "messages while the plugin is installed", m.Try(generating...).Stderr, "")
		m.Run("sh", "-ec", removeNVMLPlugin)
		warned := m.Try(generating...)
		expectResult(t, warned, 0, "has no gpu_nvml.so")

		// The build decides, and not only the release: Debian's 26.05 looks for the plugin before it needs it.
		m.Configure(generate(m, keepNVML...))
		stops := m.Start() == cluster.SlurmdExits
		if stops {
			expectResult(t, warned, 0, "slurmd may not start")
		}
		// 23.02 and 23.11 stop only because this machine has libnvidia-ml.so, which check does not know.
		if stops && m.Version >= "24.05" {
			expectResult(t, m.Try("gresgen", "check"), 1, "[no-nvml-plugin]")
		} else {
			expectResult(t, m.Try("gresgen", "check"), 0, "[nvml-not-kept]")
		}
	})
}

func TestCheckKnowsWhatKeepNVMLDoesBesideAGPUWithoutMIGInstances(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig", func(t *testing.T, m *cluster.Machine) {
		node := sim.Load("a100-mig")
		node.GPUs[1].MIG = []sim.Slice{}
		m.Reboot(node)
		generating := []string{"gresgen", "--keep-nvml", "--skip-unavailable"}
		expectResult(t, m.Try(generating...), 0, "before Slurm 24.11 --keep-nvml stops slurmd")
		m.Configure(generate(m, generating[1:]...))
		forThisSlurm := m.Try(append(generating, "--slurm-version", m.Version)...)
		if m.Version < "24.11" {
			expect.Equal(t, "the state", m.Start(), cluster.SlurmdExits)
			expectResult(t, m.Try("gresgen", "check"), 1, "[mig-stops-autodetect]")
			expectResult(t, forThisSlurm, 2, "[mig-stops-autodetect]")
		} else {
			expect.Equal(t, "the state", m.Start(), cluster.Idle)
			m.Run("gresgen", "check")
			expectResult(t, forThisSlurm, 0, "AutoDetect=nvml")
		}
	})
}

func TestCloudNodesNeedNoWarningWithStableNamesAlone(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		lines, gresConf := generate(m, stableNames...)
		m.Configure(strings.TrimSpace(lines)+" State=CLOUD", gresConf)
		// The controller has no links.
		m.StartController()
		m.Run("gresgen", "link")
		expect.Equal(t, "the state", m.StartSlurmd(), cluster.Idle)
		expectConfinedJobs(t, m, strings.Split(sandboxGres, ","))
		m.Run("gresgen", "check", "--strict")
	})
}
