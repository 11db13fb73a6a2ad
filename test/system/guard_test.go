//go:build system

package system_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

var guardedNodes = flag.Int("guarded", 6, "random nodes on which the guard is tried under each Slurm")

const exitKept = 4

func TestTheGuardStopsWhatMakesANodeInvalid(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "dgx-a100", func(t *testing.T, m *cluster.Machine) {
		const byHand = "Name=gpu Type=a100 File=/dev/nvidia[0-7]\n"
		refresh := []string{"gresgen", "--type", "all=a100", "--output", "/etc/slurm/gres.conf"}
		mustStop := func(flags ...string) {
			t.Helper()
			expect.Equal(t, "the state before", m.Start(), cluster.Idle)
			expect.Equal(t, fmt.Sprint("the status with ", flags), m.Try(slices.Concat(refresh, flags)...).Status, exitKept)
			m.Run(slices.Concat(refresh, flags, []string{"--force"})...)
			// 22.05 accepts a Cores= that is not a socket.
			if m.Version >= "24.11" && m.Start() == cluster.Idle {
				t.Errorf("the guard stopped %q, which Slurm accepts", flags)
			}
		}
		nodeLine := "GresTypes=gpu\nNodeName=node1 " + m.Node.Topology() + " Gres=gpu:a100:8"

		m.Configure(nodeLine, "AutoDetect=nvml\n")
		m.Run("gresgen", "migrate", "--output", "/etc/slurm/gres.conf")
		mustStop("--socket-model", "numa")

		m.Configure("GresTypes=gpu\nNodeName=node1 CPUs=32 Gres=gpu:a100:8", byHand)
		mustStop()

		m.Configure(nodeLine, m.Run("gresgen", "--type", "all=a100"))
		mustStop("--node-name", "node01")
	})
}

// guardTrial is a working node, on which changes are tried one by one.
type guardTrial struct {
	*cluster.Machine
	r      *rand.Rand
	policy []string
	// files are the contents in /etc/slurm with which the node is idle.
	files map[string]string
}

func newGuardTrial(m *cluster.Machine, policy sim.Policy, r *rand.Rand) *guardTrial {
	trial := &guardTrial{Machine: m, r: r, policy: policy.Flags}
	lines, gresConf := generate(m, policy.Flags...)
	parameters := regexp.MustCompile(`(?m)^SlurmdParameters=.*\n`)
	nodes := parameters.ReplaceAllString(lines, "")
	switch r.IntN(4) {
	case 0:
		// As written by hand, without locality.
		gresConf = regexp.MustCompile(` (Cores|Links)=\S+| ?#.*`).ReplaceAllString(gresConf, "")
	case 1:
		// The same, under a node line that has only CPUs=.
		gresConf = regexp.MustCompile(` (Cores|Links)=\S+| ?#.*`).ReplaceAllString(gresConf, "")
		nodes = regexp.MustCompile(`CPUs=\d+ Sockets=.* RealMemory`).ReplaceAllString(nodes, "CPUs=1 RealMemory")
	}
	trial.files = map[string]string{"gres.conf": gresConf, "nodes.conf": nodes}
	m.Write("nodes.conf", nodes)
	m.MustStart(parameters.FindString(lines)+"Include /etc/slurm/nodes.conf", gresConf)
	return trial
}

// changedFlags returns the policy with one more choice, which may be harmless or not.
func (g *guardTrial) changedFlags() []string {
	gpu := g.Node.GPUs[g.r.IntN(len(g.Node.GPUs))]
	choices := [][]string{
		{"--socket-model", "package"},
		{"--socket-model", "numa"},
		{"--socket-model", "l3"},
		{"--no-cores"},
		{"--no-cores=false"},
		{"--no-links"},
		{"--all-cores"},
		{"--keep-nvml"},
		{"--device-names", "stable"},
		{"--device-names", "stable", "--keep-nvml"},
		{"--node-name", "node1"},
		{"--node-name", "node01"},
		{"--type-style", "short"},
		{"--exclude", gpu.PCI},
		{"--attr", "rack=2"},
		{"--feature", "architecture"},
		{"--gpu-flags", "nvidia_gpu_env,opencl_env"},
	}
	return slices.Concat(g.policy, choices[g.r.IntN(len(choices))])
}

// refresh runs --output on one of the files. If hidden, the guard cannot find slurm.conf.
func (g *guardTrial) refresh(file string, flags []string, hidden bool) cluster.Result {
	for name, content := range g.files {
		g.Write(name, content)
	}
	if file == "nodes.conf" {
		flags = append(flags, "--format", "slurm.conf")
	}
	script := `gresgen "$@" --output /etc/slurm/$0`
	if hidden {
		script = `cp /etc/slurm/$0 /tmp && SLURM_CONF=/none gresgen "$@" --output /tmp/$0 && cp /tmp/$0 /etc/slurm`
	}
	return g.Try(slices.Concat([]string{"sh", "-c", script, file}, flags)...)
}

func (g *guardTrial) rebootWithOtherMinors() {
	for i, minor := range g.r.Perm(len(g.Node.GPUs)) {
		g.Node.GPUs[i].Minor = minor
	}
	g.Reboot(g.Node)
}

func TestANodeStaysIdleAfterWhateverTheGuardLetsThrough(t *testing.T) {
	t.Parallel()
	const changesPerNode = 5
	var letThrough, stopped atomic.Int32
	t.Cleanup(func() {
		t.Logf("%d changes were let through, and %d stopped", letThrough.Load(), stopped.Load())
		if fewest := int32(*guardedNodes); letThrough.Load() < fewest || stopped.Load() < fewest {
			t.Error("too few changes were let through, or too few stopped, to show anything")
		}
	})
	onRandomNodes(t, *guardedNodes, func(t *testing.T, m *cluster.Machine, policy sim.Policy, r *rand.Rand) {
		trial := newGuardTrial(m, policy, r)
		m.Run("gresgen", "link")
		for i := range changesPerNode {
			file := "gres.conf"
			if i == changesPerNode-1 {
				trial.rebootWithOtherMinors()
				m.Run("gresgen", "link")
			} else if r.IntN(4) == 0 {
				file = "nodes.conf"
			}
			flags := trial.changedFlags()
			result := trial.refresh(file, flags, r.IntN(3) == 0)
			// Without slurm.conf the guard cannot vouch for a new Cores=, and says so.
			isUnconfirmed := strings.Contains(result.Stderr, "no node line was found")
			switch {
			case result.Status == exitKept:
				stopped.Add(1)
				expect.Equal(t, "the kept file", m.Read("etc/"+file), trial.files[file])
			case result.Status != 0 && strings.Contains(result.Stderr, "unknown flag"):
				t.Fatal(result)
			case strings.HasPrefix(result.Stdout, "changed") && !isUnconfirmed:
				letThrough.Add(1)
				if state := m.Start(); state != cluster.Idle {
					t.Fatalf("%s after %q: %s\nold:\n%s%s\nnew:\n%s\n%s", state, flags, result,
						trial.files["nodes.conf"], trial.files["gres.conf"], m.Read("etc/"+file), m.Logs())
				}
			}
		}
	})
}

func TestMovedMinorsAreRefreshedWithoutForce(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "a100-mig-and-whole", func(t *testing.T, m *cluster.Machine) {
		deploy(m, "--type-style", "short")
		last := len(m.Node.GPUs) - 1
		m.Node.GPUs[0].Minor, m.Node.GPUs[last].Minor = m.Node.GPUs[last].Minor, m.Node.GPUs[0].Minor
		m.Reboot(m.Node)
		outcome := m.Run("gresgen", "--type-style", "short", "--output", "/etc/slurm/gres.conf")
		expect.Equal(t, "the refresh", outcome, "changed /etc/slurm/gres.conf\n")
		expect.Equal(t, "the state", m.Start(), cluster.Idle)
		expect.Equal(t, "the job's profile", deviceOf(t, m, m.Srun("--gres=gpu:a100:1")[0].Open).Profile, "")
	})
}

func TestAFileThatIsAMountPointGetsNoBackups(t *testing.T) {
	t.Parallel()
	m := cluster.Boot(t, slurms[0], sim.Load("cloud-t4"))
	const byHand = "Name=gpu Type=tesla_t4 File=/dev/nvidia0\n"
	m.Write("gres.conf", byHand)
	m.Run("mount", "--bind", "/etc/slurm/gres.conf", "/etc/slurm/gres.conf")
	for range 2 {
		result := m.Try("gresgen", "--output", "/etc/slurm/gres.conf")
		if result.Status != 2 || !strings.Contains(result.Stderr, "mount its directory instead") {
			t.Errorf("got %s", result)
		}
	}
	expect.Equal(t, "the files", m.Run("ls", "-A", "/etc/slurm"), "gres.conf\n")
	expect.Equal(t, "the file", m.Read("etc/gres.conf"), byHand)
}
