//go:build system

package system_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// sandbox is a throwaway Debian system without a network, on top of a chroot from
// scripts/debian-chroot. Files last from one command to the next; processes do not.
// It sees the repository at /srv, and dir/mnt at /mnt.
type sandbox struct {
	t         *testing.T
	base, dir string
}

// enterSandbox mounts a sandbox in fresh namespaces, and runs a command in it. The
// simulated node in /mnt/node, if there is one, stands in for the hardware.
const enterSandbox = `
base=$1
dir=$2
repository=$3
shift 3
mount -t overlay -o "lowerdir=$base,upperdir=$dir/upper,workdir=$dir/work" overlay "$dir/root"
cd "$dir/root"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount --bind "$dir/mnt" mnt
mount --bind -o ro "$repository" srv
mount -t tmpfs tmpfs dev
cp -a /dev/null /dev/zero /dev/random /dev/urandom dev
ln -s /proc/self/fd dev/fd
mkdir dev/shm
if [ -d mnt/node ]; then
	cp -a mnt/node/dev/. dev
	for path in proc/driver sys/devices/system/cpu sys/devices/system/node sys/bus/pci/devices; do
		mount --bind mnt/node/$path $path
	done
fi
echo node1 >proc/sys/kernel/hostname
exec chroot . env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 \
	sh -c '"$@"; exit' init "$@"`

// projectScript runs one of scripts/, and returns what it printed.
func projectScript(t testing.TB, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("scripts/"+name, args...)
	cmd.Dir = "../.."
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("scripts/%s: %v\n%s", name, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func projectFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func newSandbox(t *testing.T, chroot string) *sandbox {
	t.Helper()
	s := &sandbox{t: t, base: projectScript(t, "debian-chroot", chroot), dir: t.TempDir()}
	for _, name := range []string{"upper", "work", "root", "mnt"} {
		s.must(os.Mkdir(filepath.Join(s.dir, name), 0o755))
	}
	return s
}

// newGPUSandbox returns a simulated v100-and-rtx with the provisioning tools,
// gresgen, a slurm.conf that fits, and a slurmd service that counts its restarts.
func newGPUSandbox(t *testing.T) *sandbox {
	t.Helper()
	s := newSandbox(t, "tools")
	s.plug(sim.Load("v100-and-rtx"))
	s.run("install", s.carry(gresgen), "/usr/bin/gresgen")
	s.writeSlurmConf(sandboxNodeLine)
	for _, program := range []string{"scontrol", "squeue"} {
		s.write("/usr/bin/"+program, "#!/bin/sh\necho 'Unable to contact slurm controller' >&2\nexit 1\n")
	}
	s.write("/etc/init.d/slurmd", "#!/bin/sh\ncase $1 in start | restart) echo slurmd >>/mnt/applied ;; esac\n")
	return s
}

// What a simulated v100-and-rtx needs, and its lines in gres.conf.
const (
	sandboxGres     = "gpu:tesla_v100-pcie-32gb:1,gpu:quadro_rtx_6000:2"
	sandboxNodeLine = "NodeName=node1 Sockets=1 CoresPerSocket=24 ThreadsPerCore=2 Gres=" + sandboxGres
	sandboxV100Line = "Name=gpu Type=tesla_v100-pcie-32gb File=/dev/nvidia0 "
	sandboxGresConf = "/etc/slurm/gres.conf"
)

// withSwappedMinors is a v100-and-rtx whose V100 has become /dev/nvidia2.
func withSwappedMinors() *sim.Node {
	node := sim.Load("v100-and-rtx")
	node.GPUs[0].Minor = 2
	node.GPUs[2].Minor = 0
	return node
}

func withBrokenDriver(node *sim.Node) *sim.Node {
	node.Failures = []sim.Failure{{Function: "nvmlInit_v2", GPU: sim.AnyGPU, Code: sim.VersionMismatch}}
	return node
}

func (s *sandbox) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// place writes a simulated node to /mnt/NAME, in place of any earlier one.
func (s *sandbox) place(name string, node *sim.Node, nvml string) {
	s.t.Helper()
	root := filepath.Join(s.dir, "mnt", name)
	s.must(os.RemoveAll(root))
	s.must(node.Install(root, nvml))
}

// plug makes a simulated node the sandbox's hardware, which gresgen finds without flags.
func (s *sandbox) plug(node *sim.Node) {
	s.t.Helper()
	s.place("node", node, library)
	s.run("sh", "-c", "echo /mnt/node/lib >/etc/ld.so.conf.d/nvml.conf && ldconfig")
}

// carry copies a file or directory from the host, and returns its path inside.
func (s *sandbox) carry(path string) string {
	s.t.Helper()
	s.must(exec.Command("cp", "-a", path, filepath.Join(s.dir, "mnt")).Run())
	return "/mnt/" + filepath.Base(path)
}

func (s *sandbox) try(args ...string) cluster.Result {
	s.t.Helper()
	repository, err := filepath.Abs("../..")
	s.must(err)
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, "unshare", append([]string{
		"--mount", "--net", "--uts", "--ipc", "--cgroup", "--pid", "--kill-child",
		"sh", "-euc", enterSandbox, "enter", s.base, s.dir, repository,
	}, args...)...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err = cmd.Run()
	timedOut := ctx.Err() != nil
	couldNotRun := err != nil && !errors.As(err, new(*exec.ExitError))
	if timedOut || couldNotRun {
		s.t.Fatalf("%q: %v\n%s%s", args, err, &stdout, &stderr)
	}
	return cluster.Result{Status: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// expect runs a command that must end with status and print each of the texts.
func (s *sandbox) expect(args []string, status int, texts ...string) cluster.Result {
	s.t.Helper()
	result := s.try(args...)
	if result.Status != status {
		s.t.Fatalf("%q: want status %d, got %s", args, status, result)
	}
	for _, text := range texts {
		if !strings.Contains(result.Stdout+result.Stderr, text) {
			s.t.Fatalf("%q: want %q, got %s", args, text, result)
		}
	}
	return result
}

func (s *sandbox) run(args ...string) string {
	s.t.Helper()
	return s.expect(args, 0).Stdout
}

// write makes a file, which is executable if it starts with "#!".
func (s *sandbox) write(path, content string) {
	s.t.Helper()
	const script = `mkdir -p "${1%/*}"; printf %s "$2" >"$1"; case $2 in '#!'*) chmod +x "$1" ;; esac`
	s.run("sh", "-ec", script, "write", path, content)
}

// read returns a file, or "" if there is none.
func (s *sandbox) read(path string) string {
	s.t.Helper()
	return s.run("sh", "-c", `[ ! -e "$1" ] || cat "$1"`, "read", path)
}

func (s *sandbox) holds(path, text string) {
	s.t.Helper()
	if content := s.read(path); !strings.Contains(content, text) {
		s.t.Fatalf("%s does not contain %q:\n%s", path, text, content)
	}
}

func (s *sandbox) writeSlurmConf(nodeLines string) {
	s.t.Helper()
	const header = "SelectType=select/cons_tres\nTaskPlugin=task/cgroup\nGresTypes=gpu\n"
	s.write("/etc/slurm/slurm.conf", header+nodeLines+"\n")
	s.write("/etc/slurm/cgroup.conf", "ConstrainDevices=yes\n")
}

// applied counts how often Slurm was told to read its files.
func (s *sandbox) applied() int {
	s.t.Helper()
	return strings.Count(s.read("/mnt/applied"), "\n")
}

// loseDeviceFile removes /dev/nvidia1, and installs an nvidia-modprobe that makes
// the simulated node's device files.
func (s *sandbox) loseDeviceFile() {
	s.t.Helper()
	s.run("rm", "/mnt/node/dev/nvidia1")
	s.write("/usr/bin/nvidia-modprobe", "#!/bin/sh\n[ \"$1\" = -c ] && touch /dev/nvidia$2 /mnt/node/dev/nvidia$2\n")
}
