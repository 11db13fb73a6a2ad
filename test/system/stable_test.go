//go:build system

package system_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gresgen/generator"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

var (
	stableNames = []string{"--device-names=stable"}
	keepNVML    = []string{"--keep-nvml"}
	bothOptions = []string{"--device-names=stable", "--keep-nvml"}
)

// inEachForm runs a test with each of the two options, and with both. It runs on a
// reshuffled node, on which stable names and the driver's have different numbers.
func inEachForm(t *testing.T, node string, test func(*testing.T, *cluster.Machine, []string)) {
	t.Helper()
	onEachSlurm(t, node, withEachForm(test))
}

func withEachForm(test func(*testing.T, *cluster.Machine, []string)) func(*testing.T, *cluster.Machine) {
	return func(t *testing.T, m *cluster.Machine) {
		m.Reboot(m.Node.Reshuffled(rand.New(rand.NewPCG(1, 0))))
		m.Run("gresgen", "link")
		for _, form := range [][]string{stableNames, keepNVML, bothOptions} {
			t.Log("with", form)
			test(t, m, form)
		}
	}
}

func TestEveryNodeConfinesJobsUnderOtherFileNames(t *testing.T) {
	t.Parallel()
	onEveryNode(t, withEachForm(func(t *testing.T, m *cluster.Machine, form []string) {
		// Every release enforces this name.
		policy := slices.Concat(form, []string{"--fence=nic"})
		expectConfinedJobs(t, m, deploy(m, policy...))
		expectSlurmsNumbers(t, m, policy)
	}))
}

// expectConfinedJobs runs a job for each type in Gres=, and one without GPUs.
func expectConfinedJobs(t *testing.T, m *cluster.Machine, gres []string) {
	t.Helper()
	for _, entry := range gres {
		if fields := strings.Split(entry, ":"); fields[0] == "gpu" {
			sight := m.Srun("--gres=gpu:" + fields[1] + ":1")[0]
			expect.Equal(t, "the type of the job's device", plainType(deviceOf(t, m, sight.Open)), fields[1])
		}
	}
	expect.Equal(t, "files open to a job without GPUs", m.Srun()[0].Open, nil)
}

// expectSlurmsNumbers compares slurmd's order of the GPUs with gresgen's numbers,
// and each column of Links= with the node's description.
func expectSlurmsNumbers(t *testing.T, m *cluster.Machine, policy []string) {
	t.Helper()
	all := records(m)
	var inOrder []sim.Device
	slurms := map[string]int{}
	for index, r := range all {
		files := strings.Fields(m.Run(append([]string{"realpath"}, strings.Split(r.Files, ",")...)...))
		d := deviceOf(t, m, slices.Sorted(slices.Values(files)))
		inOrder = append(inOrder, d)
		slurms[d.UUID] = index
	}
	expect.Equal(t, "gresgen's numbers", plannedNumbers(t, m, policy), slurms)

	for row, r := range all {
		for column, got := range r.Links {
			want := inOrder[row].GPU.NVLinks[inOrder[column].GPU.PCI]
			if row == column {
				want = -1
			}
			expect.Equal(t, fmt.Sprintf("column %d of Links= for %s", column, r.Files), got, strconv.Itoa(want))
		}
	}
}

// plannedNumbers returns the index that gresgen gives each scheduled device, by its UUID.
func plannedNumbers(t *testing.T, m *cluster.Machine, policy []string) map[string]int {
	t.Helper()
	var plan generator.Plan
	printed := m.Run(append([]string{"gresgen", "--format=json"}, policy...)...)
	if err := json.Unmarshal([]byte(printed), &plan); err != nil {
		t.Fatal(err)
	}
	numbers := map[string]int{}
	for _, d := range plan.Groups[0].Devices {
		if d.State == generator.Scheduled {
			numbers[d.UUID] = d.Index
		}
	}
	return numbers
}

func TestJobsGetLinkedPairsUnderOtherFileNames(t *testing.T) {
	t.Parallel()
	inEachForm(t, "interleaved", func(t *testing.T, m *cluster.Machine, form []string) {
		deploy(m, slices.Concat(form, []string{"--no-cores"})...)
		pair := m.Srun("--gpus=2")[0].Open
		first, second := deviceOf(t, m, pair[:1]).GPU, deviceOf(t, m, pair[1:]).GPU
		if first.NVLinks[second.PCI] == 0 {
			t.Errorf("the job got %v, which is not a linked pair", pair)
		}
	})
}

func TestAFencedSliceAndItsSiblingUnderOtherFileNames(t *testing.T) {
	t.Parallel()
	inEachForm(t, "h200-compute-instances", func(t *testing.T, m *cluster.Machine, form []string) {
		gres := deploy(m, slices.Concat(form, []string{"--exclude=profile:1c.3g.71gb", "--fence=nic"})...)
		expectConfinedJobs(t, m, gres)
	})
}

func TestMPSJobsGetTheirShareOfUnequalCountsUnderOtherFileNames(t *testing.T) {
	t.Parallel()
	for _, node := range []string{"v100-and-rtx", "a100-mig-and-whole"} {
		inEachForm(t, node, func(t *testing.T, m *cluster.Machine, form []string) {
			whole := slices.DeleteFunc(m.Node.Devices(), func(d sim.Device) bool { return d.Profile != "" })
			if len(whole) < len(m.Node.Devices()) && m.Version == "22.05" {
				return // With shares, 22.05 counts each of a slice's files as a GPU.
			}
			small, large := whole[0].GPU, whole[1].GPU
			deploy(m, slices.Concat(form, []string{"--mps", small.PCI + "=100", "--mps", large.PCI + "=400"})...)
			expect.Equal(t, "the files of a job for 200 shares", m.Srun("--gres=mps:200")[0].Open, []string{large.File()})
			percentage := m.Run("srun", "--cpu-bind=none", "--gres=mps:200",
				"printenv", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
			expect.Equal(t, "its percentage of the GPU", percentage, "50\n")
		})
	}
}

// Slurm finds a GPU's MPS count by the number at the end of its name, and here gpu1 follows a slice's ci1.
func TestASlicesNameHidesNoGPUsMPSCountWithoutAWarning(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig-and-whole", func(t *testing.T, m *cluster.Machine) {
		if m.Version == "22.05" {
			return // With shares, 22.05 counts each of a slice's files as a GPU.
		}
		node := sim.Load("a100-mig-and-whole")
		node.GPUs = node.GPUs[:2]
		node.GPUs[0].MIG = []sim.Slice{{Profile: "1c.3g.20gb", GI: 1, CI: 0}, {Profile: "2c.3g.20gb", GI: 1, CI: 1}}
		node.GPUs[1].MIG = nil
		m.Reboot(node)
		m.Run("gresgen", "link")
		slicesFirst := "--type-order=nvidia_a100_1c.3g.20gb,nvidia_a100_2c.3g.20gb"
		for flags, want := range map[string]string{
			"":                              "25\n",
			"--keep-nvml":                   "25\n",
			"--keep-nvml --type-style=none": "25\n",
			"--keep-nvml --no-links":        "0\n",
			slicesFirst:                     "0\n",
		} {
			policy := append(strings.Fields(flags), "--device-names=stable", "--mps=400")
			deploy(m, policy...)
			percentage := m.Run("srun", "--cpu-bind=none", "--gres=mps:100",
				"printenv", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
			expect.Equal(t, "the job's percentage with "+flags, percentage, want)
			warned := strings.Contains(m.Try(append([]string{"gresgen"}, policy...)...).Stderr, "percentage of 0")
			expect.Equal(t, "whether gresgen warns with "+flags, warned, want == "0\n")
		}
	})
}

func TestSlurmdWaitsForHardwareThatIsGoneAndOffersNothingElse(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "h200-compute-instances", func(t *testing.T, m *cluster.Machine) {
		m.Configure(generate(m, stableNames...))
		// Another kind of slice gets the same ids, and so the same files.
		changed := sim.Load("h200-compute-instances")
		changed.GPUs[0].MIG[2].Profile = "1g.35gb"
		m.Reboot(changed)
		m.Run("gresgen", "link")
		expect.Equal(t, "the state", m.Start(), cluster.SlurmdWaits)
	})
}

func TestShardsUnderOtherFileNames(t *testing.T) {
	t.Parallel()
	inEachForm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine, form []string) {
		first, last := m.Node.GPUs[0], m.Node.GPUs[2]
		deploy(m, slices.Concat(form, []string{"--shards", first.PCI + "=1", "--shards", last.PCI + "=2"})...)
		want := slices.Sorted(slices.Values([]string{first.File(), last.File(), last.File()}))
		expect.Equal(t, "the jobs' files", opened(m.Hold(3, times(4, "--gres=shard:1")...)), want)
	})
	inEachForm(t, "h200-compute-instances", func(t *testing.T, m *cluster.Machine, form []string) {
		if m.Version == "22.05" {
			return // Slurm shards slices only from 23.02.7.
		}
		deploy(m, slices.Concat(form, []string{"--shards=1"})...)
		used := map[string]bool{}
		for _, sight := range m.Hold(5, times(6, "--gres=shard:1")...) {
			used[deviceOf(t, m, sight.Open).UUID] = true
		}
		expect.Equal(t, "slices in use", len(used), 5)
	})
}

// runUnit runs the command of a packaged systemd unit, with the environment of a configless node.
func runUnit(t *testing.T, m *cluster.Machine, unit string) cluster.Result {
	t.Helper()
	command := regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(projectFile(t, "packaging/systemd/"+unit))
	return m.Try("env", "GRES_CONF=/etc/slurm/gres.conf", "SLURMD_OPTIONS=--conf-server node1",
		"GRESGEN_CHECK_OPTIONS=--timeout=30s", "sh", "-c", command[1])
}

// startConfiglessController leaves the node without any of Slurm's files.
func startConfiglessController(m *cluster.Machine, lines, gresConf string) {
	m.Configure(lines+"SlurmctldParameters=enable_configless\n", gresConf)
	m.Run("sh", "-c", "mkdir -p /mnt/controller && mv /etc/slurm/* /mnt/controller")
	m.StartController("-f", "/mnt/controller/slurm.conf")
}

var configlessSlurmd = []string{"slurmd", "-D", "--conf-server", "node1"}

// reboot restarts only the node, and empties its cache of Slurm's files.
func reboot(m *cluster.Machine, node *sim.Node) {
	m.StopSlurmd()
	m.Run("rm", "-rf", "/run/slurm", "/run/test/spool")
	m.Reboot(node)
}

func expectResult(t *testing.T, result cluster.Result, status int, texts ...string) {
	t.Helper()
	isMissing := func(text string) bool { return !strings.Contains(result.Stdout+result.Stderr, text) }
	if result.Status != status || slices.ContainsFunc(texts, isMissing) {
		t.Fatalf("want status %d and %q, got %s", status, texts, result)
	}
}

func TestOneCentralFileSurvivesRebootsOfAConfiglessNode(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig-and-whole", func(t *testing.T, m *cluster.Machine) {
		lines, gresConf := generate(m, stableNames...)
		gres := strings.Split(m.Run("gresgen", "--format=gres"), ",")
		startConfiglessController(m, lines, gresConf)
		r := rand.New(rand.NewPCG(2, 0))
		for range 2 {
			before := m.Node.DeviceFiles()
			reboot(m, m.Node.Reshuffled(r))
			if slices.Equal(m.Node.DeviceFiles(), before) {
				t.Fatal("the reboot moved nothing")
			}
			expectResult(t, runUnit(t, m, linkUnit), 0, "changed /dev/gresgen")
			expectResult(t, runUnit(t, m, checkUnit), 0, "0 errors")
			expect.Equal(t, "the state", m.StartSlurmd(configlessSlurmd...), cluster.Idle)
			expectConfinedJobs(t, m, gres)
		}
		expect.Equal(t, "the controller's gres.conf", m.Read("controller/gres.conf"), gresConf)
	})
}

func TestTheCheckAtStartJudgesAConfiglessNodeByTheControllersFiles(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "v100-and-rtx", func(t *testing.T, m *cluster.Machine) {
		lines, gresConf := generate(m)
		startConfiglessController(m, lines, gresConf)
		expectResult(t, runUnit(t, m, checkUnit), 0, "0 errors")
		expect.Equal(t, "the state", m.StartSlurmd(configlessSlurmd...), cluster.Idle)

		reboot(m, withSwappedMinors())
		// slurmd does not read a file that is left on the node, so it must not make the check pass.
		_, correct := generate(m)
		m.Write("gres.conf", correct)
		expectResult(t, runUnit(t, m, checkUnit), 1, "/run/slurm/conf/gres.conf:")

		// The cache still holds the wrong file, but the controller may come back with another.
		m.Stop()
		unreachable := m.Try("env", "SLURMD_OPTIONS=--conf-server node1", "gresgen", "check", "--fetch", "--timeout=1s")
		expectResult(t, unreachable, 0, "nothing is checked")
	})
}

func TestGeneratingWarnsAboutAFenceThatTheInstalledSlurmIgnores(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "workstation-display", func(t *testing.T, m *cluster.Machine) {
		m.Write("node.json", m.Run("gresgen", "probe"))
		live := m.Try("gresgen", "--exclude=display")
		expect.Equal(t, "whether it warns", strings.Contains(live.Stderr, "does not enforce"), m.Version == "22.05")
		// Nothing that is installed is asked about an inventory.
		saved := m.Run("gresgen", "--exclude=display", "--inventory=/etc/slurm/node.json")
		expect.Equal(t, "the file", live.Stdout, saved)
	})
}
