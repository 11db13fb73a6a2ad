//go:build system

package system_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

var jobIndex = regexp.MustCompile(`IDX:(\d+)\)`)

// compareListWithJobs runs a job on every device at once. The row of `list --deployed`
// with a job's index must be the device that the job can open.
func compareListWithJobs(t *testing.T, m *cluster.Machine) {
	t.Helper()
	var rows [][]string
	for line := range strings.Lines(m.Run("gresgen", "list", "--deployed")) {
		if cells := strings.Fields(line); cells[0] == strconv.Itoa(len(rows)) {
			rows = append(rows, cells)
		}
	}
	devices := m.Node.Devices()
	expect.Equal(t, "the listed devices", len(rows), len(devices))

	m.Write("report", "#!/bin/bash\nscontrol show job -d $SLURM_JOB_ID >/mnt/shown-$SLURM_JOB_ID\n"+cluster.HoldScript)
	var ids []string
	for range devices {
		id := m.Run("sbatch", "--parsable", "--gres=gpu:1", "--output=/mnt/job-%j", "/etc/slurm/report")
		ids = append(ids, strings.TrimSpace(id))
	}
	for _, id := range ids {
		m.Eventually("job "+id, func() bool { return len(m.SightsOf(id)) > 0 })
		index, _ := strconv.Atoi(jobIndex.FindStringSubmatch(m.Read("shown-" + id))[1])
		got := deviceOf(t, m, m.SightsOf(id)[0].Open)
		position := slices.IndexFunc(m.Node.GPUs, func(gpu sim.GPU) bool { return gpu.PCI == got.GPU.PCI })
		smiIndex, _, _ := strings.Cut(rows[index][1], ":")
		expect.Equal(t, fmt.Sprint("the row with index ", index),
			[]string{smiIndex, rows[index][2], rows[index][3]}, []string{strconv.Itoa(position), got.GPU.PCI, got.UUID})
	}
	m.Run("scancel", "--user=root")
}

func TestListDeployedShowsTheIndexOfEachJobsDevice(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ node, gres, gresConf string }{
		"types out of bus order": {"interleaved", "gpu:l4:2,gpu:a40:2",
			"Name=gpu Type=a40 File=/dev/nvidia[2,0]\nName=gpu Type=l4 File=/dev/nvidia[1,3]\n"},
		"AutoDetect with types":  {"interleaved", "gpu:l4:2,gpu:a40:2", "AutoDetect=nvml\n"},
		"AutoDetect with slices": {"a100-mig-and-whole", "gpu:1g.5gb:14,gpu:a100:2", "AutoDetect=nvml\n"},
		"minors out of order":    {"quad-swapped-across-sockets", "gpu:4", "Name=gpu File=/dev/nvidia[0-3]\n"},
		"AutoDetect, the same":   {"quad-swapped-across-sockets", "gpu:4", "AutoDetect=nvml\n"},
		"only the NVML plugin": {"interleaved", "gpu:l4:2,gpu:a40:2",
			"AutoDetect=nvml\nName=gpu Type=l4 File=/dev/./nvidia[3,1]\nName=gpu Type=a40 File=/dev/./nvidia[2,0]\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachSlurm(t, c.node, func(t *testing.T, m *cluster.Machine) {
				m.MustStart(sim.Case{Node: c.node, Gres: c.gres}.SlurmConf(), c.gresConf)
				compareListWithJobs(t, m)
			})
		})
	}
}

func TestAGPUThatFailedToInitializeIsToldFromOneThatAJobHides(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "quad", func(t *testing.T, m *cluster.Machine) {
		deploy(m)
		inJob := m.Try("srun", "--cpu-bind=none", "--gres=gpu:1", "gresgen")
		if inJob.Status != 3 || !strings.Contains(inJob.Stderr, "outside any job") {
			t.Errorf("inside a job: %s", inJob)
		}

		failed := sim.Load("quad")
		failed.GPUs[1].State = sim.Hidden
		m.Reboot(failed)
		for _, result := range []cluster.Result{m.Try("gresgen"), m.Try("gresgen", "check")} {
			said := result.Stdout + result.Stderr
			namesCause := strings.Contains(said, "0000:31:00.0") && strings.Contains(said, "RmInitAdapter")
			if result.Status == 0 || !namesCause || strings.Contains(said, "container") {
				t.Errorf("outside a job: %s", result)
			}
		}
	})
}

func TestTheWayOutOfAutoDetectWithALostGPUWorks(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "quad", func(t *testing.T, m *cluster.Machine) {
		broken := sim.Load("quad")
		broken.GPUs[1].State = sim.Lost
		m.Reboot(broken)
		m.Configure(sim.Case{Node: "quad", Gres: "gpu:4"}.SlurmConf(), "AutoDetect=nvml\n")
		report := m.Try("gresgen", "check").Stdout
		advice := regexp.MustCompile("`(gresgen sync [^`]*)`").FindStringSubmatch(report)
		m.Run(append(strings.Fields(advice[1]), "--write", "--force")...)
		expect.Equal(t, "the state", m.Start(), cluster.Idle)
		expect.Equal(t, "the GPUs in service", len(records(m)), 3)
	})
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	t.Parallel()
	s := newGPUSandbox(t)
	s.run("gresgen", "--output", sandboxGresConf)
	validate := func(flags string, texts ...string) {
		t.Helper()
		script := "gresgen check --prometheus " + flags + " >/tmp/m.prom; promtool check metrics </tmp/m.prom && cat /tmp/m.prom"
		s.expect([]string{"sh", "-c", script}, 0, texts...)
	}
	validate("", `gresgen_check_node_errors{node="node1"} 0`)
	s.plug(withSwappedMinors())
	validate("", `gresgen_check_node_errors{node="node1"} 1`, `rule="minor-moved"`)
	s.plug(withBrokenDriver(sim.Load("v100-and-rtx")))
	validate("", `rule="hardware-unknown"`)
	s.writeSlurmConf(`NodeName=a"b\\c`)
	validate("--offline", "gresgen_check_info")
}

// NHC puts the message between apostrophes, and gives that to eval.
func TestTheNHCRecipeKeepsAMessageTextAndFailsWithoutGresgen(t *testing.T) {
	t.Parallel()
	recipe := regexp.MustCompile(
		`(?m)^gpu\* \|\| check_cmd_output .* -M '%L' (.*)$`,
	).FindStringSubmatch(
		projectFile(t, "docs/check.md"),
	)
	onEachSlurm(t, "cloud-t4", func(t *testing.T, m *cluster.Machine) {
		m.Configure(
			"GresTypes=gpu\nNodeName=node1 Gres=gpu:1",
			"Name=gpu File=\"/dev/it's';$(touch /mnt/run)`touch /mnt/run`\"\n",
		)
		expectResult(t, m.Try("gresgen", "check"), 1, "it's';$(touch")
		reason := m.Run("bash", "-c", `line=$(`+recipe[1]+` | grep -m 1 ': error: '); eval printf %s "'$line'"`)
		expectResult(t, cluster.Result{Stdout: reason}, 0, "/etc/slurm/gres.conf:1: error: ", "it s")
		m.Run("test", "!", "-e", "/mnt/run")

		// NHC has a PATH of its own, without /usr/local.
		inNHC := []string{"env", "PATH=/sbin:/usr/sbin:/bin:/usr/bin", "bash", "-c", recipe[1]}
		expectResult(t, m.Try(inNHC...), 0, "/etc/slurm/gres.conf:1: error: ")
		m.Run("mount", "--bind", "/bin/false", "/usr/local/bin/gresgen")
		expectResult(t, m.Try(inNHC...), 0, "gresgen: error: status 1")
		m.Run("sh", "-c", "umount /usr/local/bin/gresgen; umount /usr/local/bin/gresgen; rm /usr/local/bin/gresgen")
		expectResult(t, m.Try(inNHC...), 0, "gresgen: error: status 127")
	})
}
