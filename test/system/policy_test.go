//go:build system

package system_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/test/cluster"
)

func times(n int, options ...string) [][]string { return slices.Repeat([][]string{options}, n) }

// opened returns each job's files as one string, sorted.
func opened(sights []cluster.Sight) (all []string) {
	for _, sight := range sights {
		all = append(all, strings.Join(sight.Open, ","))
	}
	slices.Sort(all)
	return all
}

func TestAnExcludedDisplayGPUIsHiddenFromEveryJob(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		node, file string
		selectors  []string
		others     []string
	}{
		{
			node:      "workstation-display",
			file:      "/dev/nvidia0",
			selectors: []string{"name:GT 710", "01:00.0", "uuid", "/dev/nvidia0", "display"},
			others:    []string{"/dev/nvidia1"},
		},
		{
			node:      "dgx-station-a100",
			file:      "/dev/nvidia3",
			selectors: []string{"name:DGX Display"},
			others:    []string{"/dev/nvidia0", "/dev/nvidia1", "/dev/nvidia2", "/dev/nvidia4"},
		},
	} {
		onEachSlurm(t, c.node, func(t *testing.T, m *cluster.Machine) {
			var fence []string
			exclusive := c.others
			if m.Version == "22.05" {
				// Only names with a plugin are enforced, and "explicit" is not known yet.
				fence = []string{"--fence", "nic"}
				exclusive = slices.Concat(c.others, []string{c.file})
				slices.Sort(exclusive)
			}
			var first string
			for _, selector := range c.selectors {
				if selector == "uuid" {
					selector = deviceOf(t, m, []string{c.file}).UUID
				}
				policy := slices.Concat(fence, []string{"--exclude", selector})
				_, gresConf := generate(m, policy...)
				if first == "" {
					first = gresConf
					deploy(m, policy...)
				} else {
					expect.Equal(t, "the file with --exclude "+selector, gresConf, first)
				}
			}
			expect.Equal(t, "a job without GPUs", m.Srun()[0].Open, nil)
			expect.Equal(t, "a job with every GPU", m.Srun(fmt.Sprint("--gres=gpu:", len(c.others)))[0].Open, c.others)
			expect.Equal(t, "an exclusive job", m.Hold(1, []string{"--exclusive"})[0].Open, exclusive)
			if !m.Refuses(fmt.Sprint("--gres=gpu:", len(c.others)+1)) {
				t.Error("a job can ask for the display GPU too")
			}
		})
	}
}

func TestAnExcludedSliceIsHiddenAndItsSiblingsStillWork(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "h200-compute-instances", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--exclude", "profile:1c.3g.71gb", "--fence", "nic")
		expect.Equal(t, "a job without GPUs", m.Srun()[0].Open, nil)
		sight := m.Srun("--gres=gpu:nvidia_h200_2c.3g.71gb:1")[0]
		expect.Equal(t, "the sibling's job", deviceOf(t, m, sight.Open).Profile, "2c.3g.71gb")
	})
}

func TestMPSJobsUseAllGPUsOnlyWhenAskedTo(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--mps", "200", "--mps-sharing", "all")
		expect.Equal(t, "six jobs' files", opened(m.Hold(6, times(6, "--gres=mps:100")...)),
			[]string{"/dev/nvidia0", "/dev/nvidia0", "/dev/nvidia1", "/dev/nvidia1", "/dev/nvidia2", "/dev/nvidia2"})
		expect.Equal(t, "a typed request", m.Srun("--gres=mps:tesla_v100-pcie-32gb:50")[0].Open, []string{"/dev/nvidia0"})
		deploy(m, "--mps", "200")
		m.Hold(2, times(6, "--gres=mps:100")...)
	})
}

func TestMPSOnSomeGPUsStillUsesAllOfThose(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--mps", "name:RTX=200", "--mps-sharing", "all")
		expect.Equal(t, "with a type left out", opened(m.Hold(4, times(5, "--gres=mps:100")...)),
			[]string{"/dev/nvidia1", "/dev/nvidia1", "/dev/nvidia2", "/dev/nvidia2"})
		deploy(m, "--mps", "/dev/nvidia0=100", "--mps", "/dev/nvidia1=100", "--mps-sharing", "all")
		expect.Equal(t, "with one GPU of a type left out", opened(m.Hold(2, times(3, "--gres=mps:100")...)),
			[]string{"/dev/nvidia0", "/dev/nvidia1"})
	})
}

func TestKeepingNVMLWarnsExactlyWhereMPSGoesBackToOneGPU(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		policy := []string{"--mps", "name:RTX=100", "--mps-sharing", "all", "--keep-nvml", "--slurm-version", m.Version}
		deploy(m, policy...)
		usesOneGPU := m.Version != "22.05"
		running := 2
		if usesOneGPU {
			running = 1
		}
		m.Hold(running, times(3, "--gres=mps:100")...)
		warnings := m.Try(append([]string{"gresgen"}, policy...)...).Stderr
		expect.Equal(t, "whether gresgen warns", strings.Contains(warnings, "only one GPU"), usesOneGPU)
		expect.Equal(t, "whether check warns", strings.Contains(m.Run("gresgen", "check"), "mps-one-gpu"), usesOneGPU)
	})
}

func TestMPSGoesOnlyToTheVoltaBesidePascals(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "pascal-and-volta", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--mps", "200", "--mps-sharing", "all")
		expect.Equal(t, "the jobs' files", opened(m.Hold(2, times(3, "--gres=mps:100")...)),
			[]string{"/dev/nvidia2", "/dev/nvidia2"})
		if warning := m.Try("gresgen", "--mps", "200").Stderr; !strings.Contains(warning, "pre-Volta") {
			t.Errorf("the warning does not say why: %s", warning)
		}
	})
}

func TestShardsShareWholeGPUsAndSlices(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig-and-whole", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--shards", "ca:00.0=20G", "--shards", "e3:00.0=1")
		expect.Equal(t, "the jobs' files", opened(m.Hold(3, times(4, "--gres=shard:1")...)),
			[]string{"/dev/nvidia2", "/dev/nvidia2", "/dev/nvidia3"})
	})
	onEachSlurm(t, "h200-compute-instances", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--shards", "2")
		if m.Version == "22.05" {
			return // 22.05 accepts the file, but Slurm shards slices only from 23.02.7.
		}
		jobsOf := map[string]int{}
		for _, sight := range m.Hold(10, times(11, "--gres=shard:1")...) {
			jobsOf[deviceOf(t, m, sight.Open).Profile]++
		}
		expect.Equal(t, "jobs on each slice", jobsOf,
			map[string]int{"1c.3g.71gb": 2, "2c.3g.71gb": 2, "2g.35gb": 2, "1g.18gb+me": 2, "1g.18gb": 2})
	})
}

func TestJobsAskForGPUsByMemoryAndCUDACores(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "gtx-1050-ti", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--attr", "vram=memory", "--attr", "cudacores=cuda-cores")
		expect.Equal(t, "the job's files", m.Srun("--gres=gpu:1,vram:4G,cudacores:768")[0].Open, []string{"/dev/nvidia0"})
		for _, request := range []string{"--gres=gpu:1,vram:5G", "--gres=gpu:1,cudacores:769"} {
			if !m.Refuses(request) {
				t.Errorf("%s is accepted", request)
			}
		}
	})
}

func TestJobsAskForOneGPUOrOneSizeOfSlice(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "dgx-station-a100", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--type", "all=gpu{{.Minor}}")
		sight := m.Srun("--gres=gpu:gpu4:1")[0]
		expect.Equal(t, "the job's files", without(sight.Open, unenforced(m)...), []string{"/dev/nvidia4"})
	})
	onEachSlurm(t, "a100-mig", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--type", "profile:3g.20gb=large")
		expect.Equal(t, "the job's slice", deviceOf(t, m, m.Srun("-G", "large:1")[0].Open).Profile, "3g.20gb")
	})
}

func TestEverySliceRunsAJobOfItsOwn(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig", func(t *testing.T, m *cluster.Machine) {
		deploy(m)
		used := map[string]bool{}
		for _, sight := range m.Hold(12, times(13, "--gres=gpu:1")...) {
			used[deviceOf(t, m, sight.Open).UUID] = true
		}
		expect.Equal(t, "slices in use", len(used), 12)
	})
}

// slurmdCountsDiffer reports whether slurmd found other sockets, cores or threads than the node line has.
func slurmdCountsDiffer(m *cluster.Machine) bool {
	log := m.Read("slurmd.log")
	return strings.Contains(log, "differs from hardware") || strings.Contains(log, "reconfigured socket")
}

func TestSocketModelsKeepJobsOnTheirGPUsCores(t *testing.T) {
	t.Parallel()
	for model, c := range map[string]struct{ node, sockets, cores string }{
		"numa": {node: "dgx-a100", sockets: "8", cores: "48-63"},
		"l3":   {node: "dgx-spark", sockets: "2", cores: ""},
	} {
		onEachSlurm(t, c.node, func(t *testing.T, m *cluster.Machine) {
			deploy(m, "--socket-model", model)
			expect.Equal(t, "sockets", strings.TrimSpace(m.Run("sinfo", "--noheader", "--format=%X")), c.sockets)
			expect.Equal(t, "the first GPU's Cores=", records(m)[0].Cores, c.cores)
			if slurmdCountsDiffer(m) {
				t.Errorf("slurmd counts differently:\n%s", m.Logs())
			}
		})
	}
}

func TestInsideAJobGresgenRefusesToWriteAShorterFile(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		deploy(m)
		result := m.Try("srun", "--cpu-bind=none", "--gres=gpu:1", "gresgen")
		if result.Status != 3 || result.Stdout != "" || strings.Count(result.Stderr, "hidden by NVML") != 2 {
			t.Errorf("got %s", result)
		}
	})
}
