// Package cluster runs real slurmctld and slurmd on a simulated node, in private
// namespaces of a chroot that scripts/slurm-chroot made. It needs root.
package cluster

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

//go:embed boot.sh
var bootScript string

// Slurm is one installed release, with the builds that tests copy into it.
type Slurm struct {
	// Version is the release, such as "24.11".
	Version string
	Root    string
	// Gresgen and Library are the product and the simulated NVML, on the host.
	Gresgen, Library string
	// Deb is the package, for hosts that really boot.
	Deb string
}

// Machine is a simulated node with Slurm installed. Its daemons are not running
// until Start.
type Machine struct {
	Slurm
	Node *sim.Node
	// Dir is the host directory that is mounted at /mnt. Its etc is mounted at /etc/slurm.
	Dir string

	t testing.TB
	// pid is the machine's first process on the host, and innerPID is the same on the machine that it has joined.
	pid, innerPID      int
	mungeKey           string
	controller, slurmd *daemon
	// power is set for a host that really boots.
	power *power
}

// Boot makes a machine that lasts until the end of the test.
func Boot(t testing.TB, slurm Slurm, node *sim.Node) *Machine {
	t.Helper()
	return boot(t, slurm, node, nil)
}

// boot makes a machine. If head is not nil, the machine shares its munge key, and can be entered from it.
func boot(t testing.TB, slurm Slurm, node *sim.Node, head *Machine) *Machine {
	t.Helper()
	m := &Machine{Slurm: slurm, Node: node, Dir: t.TempDir(), t: t, mungeKey: rand.Text() + rand.Text()}
	args := []string{"unshare", "--net"}
	if head != nil {
		m.mungeKey = head.mungeKey
		args = []string{"nsenter", "--target", strconv.Itoa(head.pid), "--pid", "unshare", "--net"}
	}
	m.install(node)
	expect.NoError(t, os.Mkdir(filepath.Join(m.Dir, "etc"), 0o755))
	expect.NoError(t, os.Chmod(m.Dir, 0o755))

	args = append(args, "--mount", "--uts", "--pid", "--fork",
		"bash", "-c", bootScript, "boot", slurm.Root, m.Dir, node.Host, ownCgroup(t), m.mungeKey)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "GRESGEN="+slurm.Gresgen, "LC_ALL=C")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	expect.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	expect.NoError(t, err)
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() {
		m.Stop()
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	words := strings.Fields(line)
	if len(words) < 3 || words[0] != "ready" {
		_ = cmd.Wait()
		t.Fatalf("the machine did not boot: %s", &stderr)
	}
	m.pid, _ = strconv.Atoi(words[1])
	m.innerPID, _ = strconv.Atoi(words[len(words)-2])
	m.makeDevices()
	return m
}

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Status         int
}

func (r Result) String() string { return fmt.Sprintf("status %d\n%s%s", r.Status, r.Stdout, r.Stderr) }

func (m *Machine) command(ctx context.Context, args ...string) *exec.Cmd {
	options := []string{"--target", strconv.Itoa(m.firstProcess()), "--mount", "--net", "--pid", "--uts", "--root", "--wd"}
	if m.power != nil {
		options = append(options, "--ipc", "--time", "--cgroup")
	}
	cmd := exec.CommandContext(ctx, "nsenter", append(options, args...)...)
	cmd.Env = []string{
		"PATH=/usr/local/bin:/usr/bin:/usr/sbin",
		"LD_LIBRARY_PATH=/mnt/node/lib",
		"PDSH_RCMD_TYPE=ssh",
		"HWLOC_COMPONENTS=-x86,-pci,-linuxio",
	}
	cmd.WaitDelay = time.Second
	return cmd
}

// Try runs a command on the machine.
func (m *Machine) Try(args ...string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	cmd := m.command(ctx, args...)
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	_ = cmd.Run()
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// Run is Try for a command that must succeed. It returns the standard output.
func (m *Machine) Run(args ...string) string {
	m.t.Helper()
	result := m.Try(args...)
	if result.Status != 0 {
		m.t.Fatalf("%q: %s\n%s", args, result, m.Logs())
	}
	return result.Stdout
}

// Write puts a file in /etc/slurm. It is executable if it starts with "#!".
func (m *Machine) Write(name, content string) {
	m.t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	expect.NoError(m.t, os.WriteFile(filepath.Join(m.Dir, "etc", name), []byte(content), mode))
}

// AddHosts makes the names of other nodes resolve. slurmctld waits ten seconds for each that does not.
func (m *Machine) AddHosts(names ...string) {
	m.t.Helper()
	const script = `for name; do echo "127.0.0.9 $name"; done >>/etc/hosts`
	m.Run(append([]string{"sh", "-c", script, "sh"}, names...)...)
}

// Read returns a file below /mnt, or "" if there is none.
func (m *Machine) Read(name string) string {
	data, _ := os.ReadFile(filepath.Join(m.Dir, name))
	return string(data)
}

// Eventually waits until done returns true, and fails the test if it never does.
func (m *Machine) Eventually(what string, done func() bool) {
	m.t.Helper()
	deadline := time.Now().Add(150 * time.Second)
	for !done() {
		if time.Now().After(deadline) {
			m.t.Fatalf("still waiting for %s\n%s", what, m.Logs())
		}
		time.Sleep(25 * time.Millisecond)
	}
}
