//go:build system

package system_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

var lives = flag.Int("lives", 6, "random sequences of failure, sync and return, each under one Slurm in turn")

// life is one node through such a sequence.
type life struct {
	*cluster.Machine
	t        *testing.T
	isStable bool
	excluded []string
	story    []string
}

func TestAnExcludedGPUNeverReachesAJobAndNoHealthyOneIsOpen(t *testing.T) {
	t.Parallel()
	for i := range *lives {
		seed := *firstSeed + uint64(i)
		slurm := slurms[int(seed)%len(slurms)]
		t.Run(fmt.Sprintf("seed%d/%s", seed, slurm.Version), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 0))
			ageing := sim.NewAgeing(sim.Load([]string{"quad", "interleaved", "dgx-1"}[r.IntN(3)]))
			l := &life{Machine: cluster.Boot(t, slurm, ageing.Now), t: t, isStable: seed%2 == 0}
			names := map[bool]string{true: "stable", false: "minor"}[l.isStable]
			l.Configure(generate(l.Machine, "--type-style", "short", "--device-names", names))
			for range 5 {
				pci, event := ageing.Next(r)
				l.story = append(l.story, pci+" "+event)
				l.Stop()
				l.Reboot(ageing.Now)
				l.boot(false)
				switch admin := r.IntN(4); {
				case event == "is replaced" && admin > 1:
					l.sync("--include", pci)
				case admin > 1:
					l.sync("--exclude", pci)
				case admin == 1:
					l.sync()
				}
			}
		})
	}
}

// sync does what an admin would, after which the node must work again.
func (l *life) sync(flags ...string) {
	l.t.Helper()
	l.story = append(l.story, fmt.Sprint("sync ", flags))
	result := l.Try(append([]string{"gresgen", "sync", "--write", "--force", "--fence", "nic"}, flags...)...)
	// A GPU that does not answer needs a decision first.
	if result.Status == 3 {
		return
	}
	expectResult(l.t, result, 0)
	if len(flags) > 0 {
		l.excluded = without(l.excluded, flags[1])
	}
	if len(flags) > 0 && flags[0] == "--exclude" && !strings.Contains(result.Stderr, "matches no device") {
		l.excluded = append(l.excluded, flags[1])
	}
	l.boot(true)
}

// boot starts the node as its units do. Stable names must hold without the check.
func (l *life) boot(mustWork bool) {
	l.t.Helper()
	fail := func(format string, args ...string) {
		l.t.Helper()
		l.t.Fatalf("%s: %q\n%s\n%s", format, args, strings.Join(l.story, "\n"), l.Read("etc/gres.conf"))
	}
	l.Run("gresgen", "link")
	check := l.Try("gresgen", "check")
	if mustWork && check.Status != 0 {
		fail("check fails after sync", check.Stdout)
	}
	if check.Status != 0 && !l.isStable {
		return
	}
	if state := l.Start(); state != cluster.Idle {
		if mustWork {
			fail("the node does not come up after sync", string(state), l.Logs())
		}
		return
	}
	count := 0
	for _, line := range gresUnderName(l.Machine, l.Node.Host) {
		var inLine int
		_, amount, _ := strings.Cut(line, " Count=")
		if _, err := fmt.Sscan(amount, &inLine); err == nil && strings.HasPrefix(line, "gpu ") {
			count += inLine
		}
	}
	plain := l.Srun()[0].Open
	full := l.Srun(fmt.Sprint("--gres=gpu:", count))[0].Open
	for _, gpu := range l.Node.GPUs {
		isExcluded := slices.Contains(l.excluded, gpu.PCI)
		switch {
		case isExcluded && slices.Contains(full, gpu.File()):
			fail("a job gets an excluded GPU", gpu.PCI)
		case gpu.State == sim.Working && slices.Contains(plain, gpu.File()):
			fail("a healthy GPU is open to a job that asked for none", gpu.PCI)
		case mustWork && gpu.State == sim.Working && !isExcluded && !slices.Contains(full, gpu.File()):
			fail("no job can get a healthy GPU", gpu.PCI)
		}
	}
}

func TestANodeThatWasConfiguredWithoutAGPUIsStoppedWhenItReturns(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "quad", func(t *testing.T, m *cluster.Machine) {
		whole := m.Node
		short := whole.Clone()
		short.GPUs = slices.Delete(short.GPUs, 1, 2)
		m.Reboot(short)
		m.Configure(generate(m, stableNames...))
		m.Reboot(whole)
		m.Run("gresgen", "link")
		expectResult(t, m.Try("gresgen", "check", "--fetch"), 1)
	})
}

func TestCheckAndLinkWorkInAContainerWithSomeOfTheGPUs(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "quad", func(t *testing.T, m *cluster.Machine) {
		node := m.Node.Clone()
		node.GPUs[0].State = sim.Hidden
		node.GPUs[2].State = sim.Hidden
		m.Reboot(node)
		m.Run("rm", node.GPUs[0].File(), node.GPUs[2].File())
		m.Run("gresgen", "link")
		m.MustStart(generate(m, "--skip-unavailable", "--expect", "2", "--device-names", "stable"))
		expectResult(t, m.Try("gresgen", "check", "--strict"), 0)
		expectResult(t, m.Try("gresgen", "verify", "--strict"), 0, "1 node tested")
		expect.Equal(t, "a job's GPUs", m.Srun("--gres=gpu:2")[0].Open, []string{node.GPUs[1].File(), node.GPUs[3].File()})

		inJob := []string{"srun", "--cpu-bind=none", "--gres=gpu:1", "gresgen"}
		expectResult(t, m.Try(append(inJob, "link")...), 3, "hidden by NVML")
		expectResult(t, m.Try(append(inJob, "check")...), 3, "hidden by NVML")
	})
}

func TestListDeployedWorksInsideAJob(t *testing.T) {
	t.Parallel()
	for node, gres := range map[string]string{"interleaved": "gpu:l4:1", "a100-mig-and-whole": "gpu:a100_1g.5gb:1"} {
		onEachSlurm(t, node, func(t *testing.T, m *cluster.Machine) {
			lines, gresConf := generate(m, "--type-style", "short")
			files := []string{gresConf}
			if node == "interleaved" {
				files = append(files, "AutoDetect=nvml\n")
			}
			for _, gresConf := range files {
				m.MustStart(lines, gresConf)
				job := m.Run(
					"srun",
					"--cpu-bind=none",
					"--gres="+gres,
					"sh",
					"-c",
					"echo $SLURM_STEP_GPUS; gresgen list --deployed",
				)
				index, table, _ := strings.Cut(job, "\n")
				own := deviceOf(t, m, m.Srun("--gres=" + gres)[0].Open)
				isOwnRow := func(row string) bool { return strings.HasPrefix(row, index+" ") && strings.Contains(row, own.UUID) }
				if !slices.ContainsFunc(strings.Split(table, "\n"), isOwnRow) || strings.Contains(table, "broken") {
					t.Errorf("want %s at index %s in\n%s", own.UUID, index, table)
				}
			}
		})
	}
}
