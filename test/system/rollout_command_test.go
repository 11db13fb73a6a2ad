//go:build system

package system_test

import (
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// Roll-outs with --run. A stand-in changes the simulated hardware.

// onSliceable runs a test under some releases on four nodes with A100s, of which n3 is left to a bystander.
func onSliceable(t *testing.T, releases []cluster.Slurm, test func(running)) {
	t.Parallel()
	for i, slurm := range releases {
		t.Run(slurm.Version, func(t *testing.T) {
			t.Parallel()
			names := []string{"n1", "n2", "n3", "n4"}
			var nodes []*sim.Node
			for _, name := range names {
				nodes = append(nodes, runbookHardware(name))
			}
			c := running{cluster.BootCluster(t, slurm, nodes...), t}
			c.IsConfigless = i%2 == 1
			c.Configure("GresTypes=gpu\nNodeName=n[1-4] Sockets=2 CoresPerSocket=12 ThreadsPerCore=2 Gres=gpu:a100:4\nTaskProlog=/etc/slurm/prolog",
				"NodeName=n[1-4] Name=gpu Type=a100 File=/dev/nvidia[0-3]\n")
			for _, m := range c.Nodes {
				m.Write("prolog", wrapper(t, "task-prolog"))
				m.Run("gresgen", "link")
			}
			c.InstallChanger("change")
			c.Restart(names...)
			withBystander(test)(c)
		})
	}
}

func (c running) planCommand(command string) {
	c.t.Helper()
	c.Run("gresgen", "sync", "--nodes", "n[1-2,4]", "--run", command, "--script", scriptPath)
}

func (c running) accept() cluster.Result { return c.Try("dash", scriptPath, "accept") }

// sliced returns a change that gives each node's first GPU some slices, with new UUIDs.
func sliced(serial string, profiles ...string) func(string) *sim.Node {
	return func(host string) *sim.Node {
		node := runbookHardware(host)
		node.Serial += serial
		for i, profile := range profiles {
			node.GPUs[0].MIG = append(node.GPUs[0].MIG, sim.Slice{Profile: profile, GI: i + 1, MemoryMiB: 9984})
		}
		return node
	}
}

func (c running) expectSlice(node, profile string) {
	c.t.Helper()
	sight := c.Srun("--nodelist="+node, "--gres=gpu:a100_"+profile+":1")[0]
	device := deviceOf(c.t, c.Nodes[node], sight.Open)
	expect.Equal(c.t, "the job's slice", device.Profile, profile)
	expect.Equal(c.t, "the job's variable", sight.CUDA, device.UUID)
}

func TestCommandSlicesGPUsChangesTheLayoutAndMakesThemWholeAgain(t *testing.T) {
	onSliceable(t, releasesFor(t), func(c running) {
		before := c.files()
		endLongJob := c.startLongJob()
		stop := c.ServeChanges(sliced("a", "3g.20gb", "3g.20gb"))
		c.planCommand(`change "it's" '$HOME' 100%h \\ "$((6 * 7))"`)
		expectResult(c.t, c.roll(), 4, "new types: a100_3g.20gb", "+NodeName=n2 Name=gpu Type=a100_3g.20gb", "get no new jobs: n2\n")
		expect.Equal(c.t, "the files before accept", c.files(), before)
		expect.Equal(c.t, "the command", c.Nodes["n2"].Read("changes.log"), `</usr/local/bin/change><it's><$HOME><100%h><\><42>`+"\n")

		rollout := c.start(scriptPath + " accept")
		rollout.waitFor("n1: waiting for jobs")
		expect.Equal(c.t, "the commands on the busy node", c.Nodes["n1"].Read("changes.log"), "")
		endLongJob()
		c.expectFree(rollout.end())
		stop()
		c.expectSlice("n1", "3g.20gb")
		expectResult(c.t, c.Try("sh", "-c", "cat /var/lib/gresgen/rollout-*.log"), 0, "n4: the hardware is changed")

		pending := strings.TrimSpace(c.Run("sbatch", "--parsable", "--hold", "--gres=gpu:a100_3g.20gb:1", "--wrap=true"))
		stop = c.ServeChanges(sliced("b", "2g.10gb", "2g.10gb", "2g.10gb"))
		c.planCommand("change small")
		expectResult(c.t, c.roll(), 4, "job "+pending+" of root is pending and asks for a100_3g.20gb")
		c.expectFree(c.accept())
		stop()
		c.expectSlice("n4", "2g.10gb")

		// The same slices, created again, have new UUIDs.
		stop = c.ServeChanges(sliced("c", "2g.10gb", "2g.10gb", "2g.10gb"))
		c.planCommand("change again")
		c.expectFree(c.roll("ACCEPT=yes"))
		stop()
		c.expectSlice("n2", "2g.10gb")

		stop = c.ServeChanges(sliced("d"))
		c.planCommand("change whole")
		c.expectFree(c.roll("ACCEPT=yes"))
		stop()
		expect.Equal(c.t, "a job for whole GPUs", len(c.job("n1", "--gres=gpu:a100:4")), 4)
		expect.Equal(c.t, "how often a node has run a command", strings.Count(c.Nodes["n2"].Read("changes.log"), "\n"), 4)
	})
}

func TestCommandThatGoesWrongFailsOnlyItsNode(t *testing.T) {
	onSliceable(t, slurms[len(slurms)-1:], func(c running) {
		expectOnlyFailed := func(result cluster.Result, node, other, cause string) {
			c.t.Helper()
			expectResult(c.t, result, 1, cause, "get no new jobs: "+node+"\n")
			expect.Contains(c.t, c.reasons(), node+" gresgen roll-out ", cause)
			expect.Equal(c.t, "a job on "+other, len(c.job(other, "--immediate=20", "--gres=gpu:1")) > 0, true)
		}
		c.planCommand("seq 20; exit 3")
		failure := c.roll("ACCEPT=yes")
		expectOnlyFailed(failure, "n1", "n2", "ended with the status 3")
		expectResult(c.t, failure, 1, " 20\n")
		c.expectFree(c.Try("dash", scriptPath, "back"))

		c.planCommand("change slowly")
		expectOnlyFailed(c.roll("RUN_SECONDS=2"), "n1", "n2", "has not ended in RUN_SECONDS")
		stop := c.ServeChanges(func(host string) *sim.Node {
			node := sliced("", "3g.20gb")(host)
			if host == "n4" {
				node.GPUs = node.GPUs[:3]
			}
			return node
		})
		defer stop()
		expectResult(c.t, c.roll(), 4, "a100_3g.20gb")
		expectOnlyFailed(c.accept(), "n4", "n2", "this is gone after the command: GPU "+lastL4)

		c.Nodes["n4"].Reboot(sliced("", "2g.10gb")("n4"))
		expectOnlyFailed(c.roll(), "n4", "n1", "but the first of its kind as")
		c.Nodes["n4"].Reboot(sliced("", "3g.20gb")("n4"))
		c.expectFree(c.roll())
		for _, node := range []string{"n1", "n4"} {
			expect.Equal(c.t, "how often the command has run on "+node, strings.Count(c.Nodes[node].Read("changes.log"), "\n"), 1)
		}
	})
}
