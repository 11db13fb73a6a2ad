//go:build system

package system_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

// What the tests on hosts that really boot have in common.

func bootingSlurm(t *testing.T) cluster.Slurm {
	built := builtRelease(t)
	deb := filepath.Join(built.dist, built.deb(releaseArchs[0]))
	return cluster.Slurm{Version: "24.11", Root: projectScript(t, "booting-chroot"), Library: library, Deb: deb}
}

func interleaved(host string) *sim.Node { return small(sitetest.Named("interleaved", host)) }

// withSwappedModels has each A40 under the minor of an L4, so that the old lines give a job for A40s the L4s.
func withSwappedModels(host string) *sim.Node {
	node := interleaved(host)
	for i := range node.GPUs {
		node.GPUs[i].Minor ^= 1
	}
	node.Driver = "999.1"
	return node
}

var swappedA40s = []string{"/dev/nvidia1", "/dev/nvidia3"}

// booted returns n1, n2 and n3 with their daemons up. Prepare writes the files.
func booted(t *testing.T, prepare func(running)) running {
	t.Parallel()
	c := running{cluster.BootHosts(t, bootingSlurm(t), interleaved("n1"), interleaved("n2"), interleaved("n3")), t}
	c.Introduce()
	prepare(c)
	c.StartAtBoot(threeNodes...)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.log())
		}
	})
	return c
}

func (c running) planRun(nodes, command string) {
	c.t.Helper()
	c.Run("gresgen", "sync", "--nodes", nodes, "--run", command, "--script", scriptPath)
}

// pausing is a command that says when it has begun, and then waits for the test.
const pausing = "echo run >>/mnt/begun; until [ -e /mnt/go ]; do sleep 0.1; done"

func (c running) waitUntilBegun(node string) {
	c.t.Helper()
	c.Eventually("the command on "+node, func() bool { return c.Nodes[node].Read("begun") != "" })
}

func (c running) waitForStatus(words string) cluster.Result {
	c.t.Helper()
	return c.waitForStatusAs(nil, words)
}

// waitForUsersStatus is for a user who cannot look at the roll-out's lock.
func (c running) waitForUsersStatus(words string) cluster.Result {
	c.t.Helper()
	return c.waitForStatusAs(asDaemon, words)
}

func (c running) waitForStatusAs(user []string, words string) cluster.Result {
	c.t.Helper()
	var status cluster.Result
	c.Eventually("the status to say "+words, func() bool {
		status = c.Try(slices.Concat(user, []string{"gresgen", "rollout"})...)
		return strings.Contains(status.Stdout, words)
	})
	return status
}

// rollOutID returns that of the one that is unfinished.
func (c running) rollOutID() string {
	c.t.Helper()
	return regexp.MustCompile(`roll-out (\w+):`).FindStringSubmatch(c.waitForStatus("roll-out ").Stdout)[1]
}

// startAndLogOut runs a command in a login that then ends, as when an admin closes the terminal.
func (c running) startAndLogOut(command string) {
	c.t.Helper()
	c.Try("ssh", "head", command+" >/mnt/terminal 2>&1 </dev/null & until grep -qs roll-out /mnt/terminal; do sleep 0.1; done; pkill -HUP --session 0")
}

func (c running) submit(options ...string) (id string) {
	c.t.Helper()
	c.Write("look", "#!/bin/bash\n"+cluster.LookScript)
	sbatch := append([]string{"sbatch", "--parsable", "--chdir=/", "--output=/mnt/job-%j"}, options...)
	return strings.TrimSpace(c.Run(append(sbatch, "/etc/slurm/look")...))
}

func (c running) expectCompleted(job string) {
	c.t.Helper()
	c.Eventually("the job to end", func() bool { return c.Run("squeue", "--noheader", "--jobs", job) == "" })
	expect.Contains(c.t, c.Run("scontrol", "show", "job", job), "JobState=COMPLETED", "Restarts=0")
}

// expectPending waits until the scheduler has looked at a job.
func (c running) expectPending(job string) {
	c.t.Helper()
	var state string
	c.Eventually("the scheduler", func() bool {
		state = c.Run("squeue", "--noheader", "--states=all", "--jobs", job, "--format=%T %r")
		return state != "PENDING None\n"
	})
	expect.Contains(c.t, state, "PENDING")
}

// delayShutdown makes `reboot` return 15 seconds before the host's next shutdown begins.
func (c running) delayShutdown(m *cluster.Machine) {
	c.t.Helper()
	m.Run("sh", "-c", "printf '[Login]\\nInhibitDelayMaxSec=15\\n' >>/etc/systemd/logind.conf; systemctl restart systemd-logind")
	m.Run("systemd-run", "systemd-inhibit", "--what=shutdown", "--mode=delay", "sleep", "infinity")
	c.Eventually("the inhibitor", func() bool { return strings.Contains(m.Run("systemd-inhibit", "--list"), "delay") })
}
