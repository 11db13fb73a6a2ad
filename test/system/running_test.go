//go:build system

package system_test

import (
	"crypto/rand"
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
	"gresgen/test/cluster"
)

const (
	scriptPath   = "/mnt/rollout.sh"
	lastL4       = "0000:e3:00.0"
	slurmsReason = "gres/gpu count reported lower than configured (3 < 4)"
)

var everyRelease = flag.Bool("every-release", false, "run each roll-out under every Slurm release, and not one")

// running is a cluster of n1, n2 and n3 whose daemons are up.
type running struct {
	*cluster.Cluster
	t *testing.T
}

// releasesFor is for a test that does not depend on the release.
func releasesFor(t *testing.T) []cluster.Slurm { return releasesInTurn(t.Name()) }

// onRunning runs a test on a configless cluster and on one with copies. Prepare may change the files before the daemons start.
func onRunning(t *testing.T, hardware string, prepare func(running), test func(running)) {
	t.Parallel()
	for _, name := range []string{"copies", "configless"} {
		t.Run(name, func(t *testing.T) {
			onReleases(t, releasesFor(t), name == "configless", hardware, prepare, test)
		})
	}
}

func onReleases(t *testing.T, releases []cluster.Slurm, isConfigless bool, hardware string, prepare, test func(running)) {
	t.Parallel()
	for _, slurm := range releases {
		t.Run(slurm.Version, func(t *testing.T) {
			t.Parallel()
			c := running{bootThree(t, slurm, hardware), t}
			c.IsConfigless = isConfigless
			prepare(c)
			c.Restart(threeNodes...)
			c.forgetRestarts()
			test(c)
		})
	}
}

func withAutoDetect(c running) {
	c.Configure("GresTypes=gpu\nNodeName=n[1-3]"+interleavedLine, "# Ångström's Á, $(x) and `y`\r\nAutoDetect=nvml")
}

// withGeneratedLines gives the cluster gresgen's own files.
func withGeneratedLines(c running) {
	generated := func(format string) string {
		result := probeAnd(c.Cluster, "n[1-3]", "", "--type-style", "short", "--format", format)
		expectResult(c.t, result, 0)
		return result.Stdout
	}
	c.Configure(generated("slurm.conf"), generated("gres.conf"))
}

func (c running) forgetRestarts() {
	for _, m := range c.Nodes {
		m.Run("rm", "-f", "/mnt/systemctl.log")
	}
	c.Run("rm", "-f", "/mnt/systemctl.log")
}

// restarted returns the hosts on which a daemon was started since forgetRestarts.
func (c running) restarted() (hosts []string) {
	if strings.Contains(c.Read("systemctl.log"), "start") {
		hosts = append(hosts, "head")
	}
	for name, m := range c.Nodes {
		if strings.Contains(m.Read("systemctl.log"), "start slurmd") {
			hosts = append(hosts, name)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// plan writes the script, and makes sure that nothing else changes.
func (c running) plan(nodes, command string, flags ...string) {
	c.t.Helper()
	before := c.files()
	status := map[string]int{"sync": 1, "migrate": 0}[command]
	expectResult(
		c.t,
		probeAnd(c.Cluster, nodes, append([]string{command, "--script", scriptPath}, flags...)...),
		status,
	)
	expect.Equal(c.t, "the files", c.files(), before)
	if out, err := exec.Command("shellcheck", filepath.Join(c.Dir, "rollout.sh")).CombinedOutput(); err != nil {
		c.t.Errorf("shellcheck: %v\n%s", err, out)
	}
}

// reasons has a line for each node that is out of service.
func (c running) reasons() string {
	return c.Run("sinfo", "--list-reasons", "--Node", "--noheader", "--format=%N %E")
}

// log returns those of all roll-outs.
func (c running) log() string { return c.Try("sh", "-c", "cat /var/lib/gresgen/rollout-*.log").Stdout }

func (c running) files() string { return c.Read("etc/slurm.conf") + c.Read("etc/gres.conf") }

// roll runs the script. Words before it are variables.
func (c running) roll(variables ...string) cluster.Result {
	return c.Try(slices.Concat([]string{"env"}, variables, []string{"dash", scriptPath})...)
}

func (c running) expectDone(result cluster.Result, texts ...string) {
	c.t.Helper()
	expectResult(c.t, result, 0, append(texts, "Done")...)
	c.expectRightAndFree()
}

func (c running) expectNothingLeft() {
	c.t.Helper()
	expectResult(c.t, c.Try("scontrol", "show", "reservations"), 0, "No reservations")
	expect.Lacks(c.t, c.reasons(), "gresgen roll-out")
}

func (c running) expectRightAndFree() {
	c.t.Helper()
	c.expectNothingLeft()
	expectResult(c.t, probeAnd(c.Cluster, "n[1-3]", "verify"), 0, "0 errors")
}

func (c running) job(node string, options ...string) []string {
	c.t.Helper()
	return c.Srun(append(options, "--nodelist="+node)...)[0].Open
}

// reboot changes a node's hardware, and starts its slurmd with the files that it has.
func (c running) reboot(hardware *sim.Node) {
	m := c.Nodes[hardware.Host]
	m.Run("systemctl", "stop", "slurmd")
	m.Reboot(small(hardware))
	m.Run("systemctl", "start", "slurmd")
}

var bothA40s = []string{"/dev/nvidia0", "/dev/nvidia2"}

func (c running) addNodes(names ...string) {
	for _, name := range names {
		c.Add(small(sitetest.Named("interleaved", name)))
	}
	c.Introduce()
	c.CopyFiles(names...)
}

// commandAfter returns the rest of the line in which a result has some words.
func commandAfter(t *testing.T, result cluster.Result, words string) string {
	t.Helper()
	_, rest, found := strings.Cut(result.Stdout+result.Stderr, words)
	if !found {
		t.Fatalf("%q is not in %s", words, result)
	}
	command, _, _ := strings.Cut(rest, "\n")
	return command
}

// background is a script that runs while a test goes on.
type background struct {
	running
	name string
}

// start runs a script with any argument, as roll does, without waiting for it.
func (c running) start(script string) background {
	b := background{running: c, name: "run-" + rand.Text()}
	const run = `{ sh -c 'echo $$ >/mnt/$0.pid; exec "$@"' "$0" "$@" >/mnt/$0.out 2>&1; echo $? >/mnt/$0.status; } >/dev/null 2>&1 &`
	c.Run(slices.Concat([]string{"sh", "-c", run, b.name, "dash"}, strings.Fields(script))...)
	return b
}

func (b background) waitFor(words string) {
	b.t.Helper()
	b.Eventually(words, func() bool {
		hasEnded := b.Read(b.name+".status") != ""
		isSaid := strings.Contains(b.Read(b.name+".out"), words)
		if hasEnded && !isSaid {
			b.t.Fatalf("the script has ended without %q: %s", words, b.end())
		}
		return isSaid
	})
}

// waitForStep looks at the log as closely as it can, since a step may be over in an instant.
func (b background) waitForStep(words string) {
	b.t.Helper()
	b.Run("sh", "-c", `until grep -qs -- "  $0" /var/lib/gresgen/rollout-$(sed -n 's/^roll-out \(\w*\):.*/\1/p' "$1").log; do sleep 0.01; done`,
		words, "/mnt/"+b.name+".out")
}

func (b background) signal(name string) {
	b.t.Helper()
	b.Run("sh", "-c", "kill -s $0 $1", name, strings.TrimSpace(b.Read(b.name+".pid")))
}

func (b background) end() cluster.Result {
	b.t.Helper()
	b.t.Cleanup(func() { b.t.Log(b.Read(b.name + ".out")) })
	b.Eventually("the script to end", func() bool { return strings.HasSuffix(b.Read(b.name+".status"), "\n") })
	status, _ := strconv.Atoi(strings.TrimSpace(b.Read(b.name + ".status")))
	return cluster.Result{Stdout: b.Read(b.name + ".out"), Status: status}
}
