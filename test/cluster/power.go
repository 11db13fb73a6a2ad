package cluster

import (
	"bufio"
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// Hosts that really boot, in a chroot that scripts/booting-chroot made. They have systemd as their
// first process, logind, sshd, Debian's Slurm units, and gresgen from its package.

//go:embed systemd.sh
var systemdScript string

// power boots a host, and does so again whenever it has shut down.
type power struct {
	// disk has the overlay, and shared is a directory that all hosts have at /shared.
	disk, shared     string
	cgroup, v1Cgroup string
	// network is a process that keeps the host's network namespace from one boot to the next.
	network int

	sync.Mutex
	// init is systemd on the real machine, or 0 between boots. isOff keeps the next boot from beginning.
	init, boots int
	isOff       bool
	// next is the hardware of the next boot.
	next func() *sim.Node
}

// BootHosts is BootCluster with hosts that really boot.
func BootHosts(t testing.TB, slurm Slurm, nodes ...*sim.Node) *Cluster {
	t.Helper()
	shared := t.TempDir()
	expect.NoError(t, os.Chmod(shared, 0o777))
	c := &Cluster{Machine: powerUp(t, slurm, WithoutGPUs("head"), shared), Nodes: map[string]*Machine{}}
	c.ip(c.Machine, "link add name cluster type bridge", "address add "+headAddress+"/16 dev cluster", "link set cluster up")
	for _, node := range nodes {
		c.Add(node)
	}
	c.waitForBoot(0)
	return c
}

func (c *Cluster) addBooting(node *sim.Node) *Machine {
	m := powerUp(c.t, c.Slurm, node, c.power.shared)
	port := fmt.Sprint("port", len(c.names))
	c.ip(c.Machine, fmt.Sprint("link add name ", port, " type veth peer name eth0 netns ", m.power.network), "link set "+port+" master cluster up")
	c.ip(m, "address add "+nodeAddress(len(c.names))+"/16 dev eth0", "link set eth0 up")
	m.waitForBoot(0)
	return m
}

func (c *Cluster) ip(m *Machine, commands ...string) {
	c.t.Helper()
	const inChroot = `mount -t proc proc "$0/proc"; exec chroot "$0" /usr/sbin/ip -batch -`
	cmd := exec.Command("nsenter", "--target", strconv.Itoa(m.power.network), "--net", "unshare", "--mount", "sh", "-ec", inChroot, c.Root)
	cmd.Stdin = strings.NewReader(strings.Join(append(commands, "link set lo up"), "\n"))
	if out, err := cmd.CombinedOutput(); err != nil {
		c.t.Fatalf("ip: %v\n%s", err, out)
	}
}

func powerUp(t testing.TB, slurm Slurm, node *sim.Node, shared string) *Machine {
	t.Helper()
	p := &power{disk: t.TempDir(), shared: shared, v1Cgroup: ownCgroup(t), cgroup: ownCgroupV2(t), network: holdNetwork(t)}
	m := &Machine{Slurm: slurm, Node: node, Dir: t.TempDir(), t: t, power: p}
	for _, dir := range []string{p.disk + "/upper", p.disk + "/work", p.disk + "/root", m.Dir + "/etc"} {
		expect.NoError(t, os.Mkdir(dir, 0o755))
	}
	expect.NoError(t, os.Chmod(m.Dir, 0o777))
	m.install(node)

	ending, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for m.bootOnce() {
			select {
			case <-ending:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	t.Cleanup(func() {
		close(ending)
		m.CutPower()
		<-ended
	})
	return m
}

// holdNetwork returns a process in a new network namespace. It ends with the test, even one that is killed.
func holdNetwork(t testing.TB) int {
	cmd := exec.Command("cat")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	stdin, err := cmd.StdinPipe()
	expect.NoError(t, err)
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	return cmd.Process.Pid
}

// bootOnce returns when the host is down again, or at once while it is off. It reports whether it can boot at all.
func (m *Machine) bootOnce() bool {
	p := m.power
	p.Lock()
	if p.isOff {
		p.Unlock()
		return true
	}
	if p.next != nil && p.boots > 0 {
		m.replaceHardware(p.next())
	}
	removeCgroup(p.cgroup + "/boot")
	// Slurm tells a reboot by the uptime.
	uptime, _ := os.ReadFile("/proc/uptime")
	seconds, _, _ := strings.Cut(string(uptime), ".")
	cmd := exec.Command("nsenter", slices.Concat([]string{
		"--target", strconv.Itoa(p.network), "--net",
		"unshare", "--mount", "--uts", "--ipc", "--pid", "--time", "--boottime=-" + seconds, "--kill-child",
		"bash", "-c", systemdScript, "boot", m.Root, p.disk, m.Dir, p.shared, m.Node.Host, p.cgroup + "/boot", p.v1Cgroup, m.Deb,
	}, m.Node.DeviceFiles())...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err = cmp.Or(err, os.MkdirAll(p.cgroup+"/boot", 0o755), cmd.Start()); err == nil {
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		_, err = fmt.Sscanf(line, "ready %d", &p.init)
	}
	p.boots++
	p.Unlock()

	_ = cmd.Wait()
	if err != nil {
		m.t.Errorf("%s did not boot: %v\n%s", m.Node.Host, err, &stderr)
	}
	p.Lock()
	defer p.Unlock()
	p.init = 0
	return err == nil
}

// firstProcess returns 0 while a host is down.
func (m *Machine) firstProcess() int {
	if m.power == nil {
		return m.pid
	}
	m.power.Lock()
	defer m.power.Unlock()
	return m.power.init
}

// Boots counts those that have begun.
func (m *Machine) Boots() int {
	m.power.Lock()
	defer m.power.Unlock()
	return m.power.boots
}

// waitForBoot waits for the end of a later boot than some number.
func (m *Machine) waitForBoot(after int) {
	m.t.Helper()
	m.Eventually(m.Node.Host+" to boot", func() bool {
		if m.Boots() <= after {
			return false
		}
		state := m.Try("systemctl", "is-system-running", "--wait").Stdout
		return state == "running\n" || state == "degraded\n"
	})
}

// AtEachBoot says which hardware the host has from its next boot on.
func (m *Machine) AtEachBoot(hardware func() *sim.Node) {
	m.power.Lock()
	defer m.power.Unlock()
	m.power.next = hardware
}

// RebootInOrder runs `reboot`, and waits until the host is up again.
func (m *Machine) RebootInOrder() {
	m.t.Helper()
	boots := m.Boots()
	m.Try("reboot")
	m.waitForBoot(boots)
}

// StayOff keeps the host from booting again once it has shut down.
func (m *Machine) StayOff() {
	m.power.Lock()
	defer m.power.Unlock()
	m.power.isOff = true
}

// CutPower ends every process of the host at once.
func (m *Machine) CutPower() {
	m.StayOff()
	if init := m.firstProcess(); init != 0 {
		_ = syscall.Kill(init, syscall.SIGKILL)
	}
}

// PowerOn waits until the host is up.
func (m *Machine) PowerOn() {
	m.t.Helper()
	boots := m.Boots()
	m.power.Lock()
	m.power.isOff = false
	m.power.Unlock()
	m.waitForBoot(boots)
}

// bootingSettings replace those of a machine without systemd. Debian's unit runs slurmctld as the user slurm.
var bootingSettings = strings.NewReplacer(
	"SlurmUser=root", "SlurmUser=slurm\nSlurmctldLogFile=/mnt/slurmctld.log\nSlurmdLogFile=/mnt/slurmd.log\nSlurmctldPidFile=/run/slurmctld/pid",
	"/run/test/state", "/shared/state",
	"/run/test/spool", "/var/lib/slurm/slurmd",
)
