//go:build system

package system_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

func deployWithTaskProlog(t *testing.T, m *cluster.Machine, policy ...string) {
	t.Helper()
	m.Write("task-prolog", wrapper(t, "task-prolog"))
	lines, gresConf := generate(m, policy...)
	m.MustStart(lines+"TaskProlog=/etc/slurm/task-prolog", gresConf)
}

// uuidsOf returns the sorted UUIDs of the devices whose files a task can all open.
func uuidsOf(node *sim.Node, sight cluster.Sight) (uuids []string) {
	for _, d := range node.Devices() {
		if len(without(d.Files, sight.Open...)) == 0 {
			uuids = append(uuids, d.UUID)
		}
	}
	slices.Sort(uuids)
	return uuids
}

// expectOwnUUIDs runs a task with two slices, and three tasks with one each.
func expectOwnUUIDs(t *testing.T, m *cluster.Machine) {
	t.Helper()
	for perTask, options := range map[int][]string{2: {"--gres=gpu:2"}, 1: {"--ntasks=3", "--gpus-per-task=1"}} {
		seen := map[string]bool{}
		sights := m.Srun(options...)
		for _, sight := range sights {
			want := uuidsOf(m.Node, sight)
			expect.Equal(t, "slices that the task can open", len(want), perTask)
			expect.Equal(t, "CUDA_VISIBLE_DEVICES", slices.Sorted(strings.SplitSeq(sight.CUDA, ",")), want)
			seen[sight.CUDA] = true
		}
		expect.Equal(t, "tasks with slices of their own", len(seen), len(sights))
	}
	expect.Equal(t, "a job without GPUs", m.Srun()[0].CUDA, "")
}

func failInit(t *testing.T, m *cluster.Machine, code sim.Code) {
	t.Helper()
	fall(t, m, func(n *sim.Node) { n.Failures = []sim.Failure{{Function: "nvmlInit_v2", GPU: sim.AnyGPU, Code: code}} })
}

func TestTaskPrologGivesEachTaskItsSlicesUUIDs(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig", func(t *testing.T, m *cluster.Machine) {
		deployWithTaskProlog(t, m)
		expectOwnUUIDs(t, m)
	})
}

func TestTaskPrologNeedsNoDriverOnceLinkHasRun(t *testing.T) {
	t.Parallel()
	for _, node := range []string{"a100-mig", "h200-compute-instances"} {
		onEachSlurm(t, node, func(t *testing.T, m *cluster.Machine) {
			m.Run("gresgen", "link")
			deployWithTaskProlog(t, m, stableNames...)
			failInit(t, m, sim.Crash)
			m.Run("find", "/proc/driver/nvidia", "-exec", "touch", "-d", "tomorrow", "{}", "+")
			expectOwnUUIDs(t, m)
		})
	}
}

func TestTaskPrologDoesNotUseARecordFromBeforeAMIGChange(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig", func(t *testing.T, m *cluster.Machine) {
		m.Run("sh", "-c", "gresgen link && cp -a /dev/gresgen /tmp/before")
		m.Reboot(m.Node.Reshuffled(rand.New(rand.NewPCG(1, 0))))
		m.Run("cp", "-a", "/tmp/before", "/dev/gresgen")
		deployWithTaskProlog(t, m)
		expectOwnUUIDs(t, m)
	})
}

func TestTaskPrologNeverGivesAnOmittedDevice(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig-and-whole", func(t *testing.T, m *cluster.Machine) {
		isWhole := func(d sim.Device) bool { return d.Profile == "" }
		omitted := m.Node.Devices()[slices.IndexFunc(m.Node.Devices(), isWhole)]
		deployWithTaskProlog(t, m, "--omit", omitted.GPU.PCI, "--type-style", "short")
		for _, before := range []string{"true", "gresgen link"} {
			m.Run("sh", "-c", before)
			for _, options := range [][]string{
				{"--gres=gpu:a100_1g.5gb:1"}, {"--gres=gpu:a100_1g.5gb:2"}, {"--ntasks=6", "--gpus-per-task=1"},
			} {
				for _, sight := range m.Srun(options...) {
					want := without(uuidsOf(m.Node, sight), omitted.UUID)
					expect.Equal(
						t,
						fmt.Sprint(options, " after ", before),
						slices.Sorted(strings.SplitSeq(sight.CUDA, ",")),
						want,
					)
				}
			}
		}
		expectResult(t, m.Try("gresgen", "verify"), 0, "1 node tested")
	})
}

func TestTaskPrologGivesTasksThatShareTheirStepsSlicesOneEach(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig", func(t *testing.T, m *cluster.Machine) {
		if m.Version < "23.11" {
			return // The flag does not exist yet.
		}
		deployWithTaskProlog(t, m)
		for _, before := range []string{"true", "gresgen link"} {
			m.Run("sh", "-c", before)
			sights := m.Srun("--ntasks=3", "--gpus-per-task=1", "--gres-flags=allow-task-sharing")
			var given []string
			for _, sight := range sights {
				given = append(given, sight.CUDA)
			}
			slices.Sort(given)
			expect.Equal(t, "the tasks' UUIDs after `"+before+"`", given, uuidsOf(m.Node, sights[0]))
		}
	})
}

func TestTheTaskPrologTellsAJobWhatFailedAndNeverKillsIt(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "h200-compute-instances", func(t *testing.T, m *cluster.Machine) {
		deployWithTaskProlog(t, m)
		expectJobIsTold := func(cause string) {
			t.Helper()
			job := m.Try("srun", "--cpu-bind=none", "--gres=gpu:1", "printenv", "CUDA_VISIBLE_DEVICES")
			message, variable, _ := strings.Cut(job.Stdout, "\n")
			if job.Status != 0 || variable != "0\n" || !strings.Contains(message, cause) {
				t.Errorf("want %q, got %s", cause, job)
			}
		}
		for code, cause := range map[sim.Code]string{
			sim.Crash:           "crashed",
			sim.Hang:            "no answer in 5s",
			sim.DriverNotLoaded: "not loaded",
		} {
			failInit(t, m, code)
			expectJobIsTold(cause)
		}
		m.Run("sh", "-c", "umount /usr/local/bin/gresgen && rm /usr/local/bin/gresgen")
		expectJobIsTold("not installed")

		m.Run("rm", "-r", "/proc/driver/nvidia/capabilities")
		output := m.Run("srun", "--cpu-bind=none", "--gres=gpu:1", "true")
		expect.Equal(t, "what a job is told on a node with neither gresgen nor slices", output, "")
	})
}

func TestCheckReportsATaskPrologThatWouldKillEveryTask(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		deployWithTaskProlog(t, m)
		m.Run("gresgen", "check")
		m.Run("rm", "/etc/slurm/task-prolog")
		if job := m.Try("srun", "--cpu-bind=none", "true"); job.Status == 0 {
			t.Error("a task runs without its TaskProlog")
		}
		expectResult(t, m.Try("gresgen", "check"), 1, "/etc/slurm/task-prolog does not exist")
	})
}
