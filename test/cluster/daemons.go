package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"gresgen/internal/testkit/expect"
)

// State is how a node ends up when its daemons start.
type State string

// The states. All except Idle mean that Slurm refused the configuration.
const (
	Idle           State = "idle"
	Invalid        State = "invalid"
	SlurmdExits    State = "slurmd exits"
	SlurmdWaits    State = "slurmd waits"
	SlurmctldExits State = "slurmctld exits"
)

const baseConf = `ClusterName=test
SlurmctldHost=%s
SlurmUser=root
StateSaveLocation=/run/test/state
SlurmdSpoolDir=/run/test/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0
MpiDefault=none
SlurmctldTimeout=30
MailProg=/bin/true
DebugFlags=Gres
FirstJobId=%d
%s
PartitionName=all Nodes=ALL Default=YES
`

// starts gives each cluster its own job IDs, because clusters can share a cgroup tree.
var starts atomic.Int32

// Configure writes Slurm's files. Lines are slurm.conf's GRES and node lines.
func (m *Machine) Configure(lines, gresConf string) {
	slurmConf := fmt.Sprintf(baseConf, m.Node.Host, starts.Add(1)*1000, lines)
	cgroupConf := "ConstrainDevices=yes\n"
	if m.power != nil {
		slurmConf = bootingSettings.Replace(slurmConf)
	}
	switch {
	case hasCgroupV1() && m.power != nil:
		cgroupConf += "CgroupPlugin=cgroup/v1\nCgroupMountpoint=/cgroup-v1\n"
	case hasCgroupV1():
		cgroupConf += "CgroupPlugin=cgroup/v1\n"
	case m.power == nil:
		cgroupConf += "IgnoreSystemd=yes\n"
	}
	m.Write("slurm.conf", slurmConf)
	m.Write("gres.conf", gresConf)
	m.Write("cgroup.conf", cgroupConf)
}

type daemon struct {
	name   string
	exited chan struct{}
}

func (d *daemon) running() bool {
	if d == nil {
		return false
	}
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

// enterOwnCgroup is for cgroup v2, where slurmd refuses a cgroup that has processes of another machine's.
const enterOwnCgroup = `if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
	echo $$ >"$(mktemp -d /sys/fs/cgroup/system.slice/test-XXXXXX)/cgroup.procs"; fi`

// launch runs a program that stays in the foreground, logging to name.log.
func (m *Machine) launch(name string, args ...string) *daemon {
	m.t.Helper()
	log, err := os.Create(filepath.Join(m.Dir, name+".log"))
	expect.NoError(m.t, err)
	defer log.Close()
	const savePIDAndRun = `mkdir -p /run/test; echo $$ >/run/test/$0.pid; ` + enterOwnCgroup + `; exec "$@"`
	cmd := m.command(context.Background(), append([]string{"sh", "-c", savePIDAndRun, name}, args...)...)
	cmd.Stdout = log
	cmd.Stderr = log
	expect.NoError(m.t, cmd.Start())
	d := &daemon{name: name, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(d.exited)
	}()
	return d
}

// Start restarts both daemons with the files in /etc/slurm, and waits for the
// node's state. On a simulated CPU tree, reconfiguring would make the node invalid.
// Slurmd replaces the command that starts slurmd.
func (m *Machine) Start(slurmd ...string) State {
	m.t.Helper()
	m.StartController()
	return m.StartSlurmd(slurmd...)
}

// StartController stops both daemons, and starts slurmctld with these options and no saved state.
func (m *Machine) StartController(options ...string) {
	m.t.Helper()
	m.Stop()
	m.Run("sh", "-c", "rm -rf /run/test /run/slurm && mkdir -p /run/test/state /run/test/spool")
	m.controller = m.launch("slurmctld", append([]string{"slurmctld", "-D"}, options...)...)
	m.Eventually("slurmctld", func() bool { return !m.controller.running() || m.listens(slurmctldPort) })
}

// StartSlurmd restarts only slurmd, and waits for the node's state. Slurmd replaces its command.
func (m *Machine) StartSlurmd(slurmd ...string) State {
	m.t.Helper()
	m.StopSlurmd()
	if slurmd == nil {
		slurmd = []string{"slurmd", "-D"}
	}
	m.slurmd = m.launch("slurmd", slurmd...)

	var state State
	m.Eventually("the node to register", func() bool {
		log := m.Read("slurmd.log")
		switch {
		case !m.controller.running():
			state = SlurmctldExits
		// A controller listens before it has read every file, and may yet stop at the same fault.
		case !m.slurmd.running() && strings.Contains(m.Read("slurmctld.log"), "Running as primary controller"):
			state = SlurmdExits
		case strings.Contains(log, "Waiting for gres.conf file"):
			state = SlurmdWaits
		case strings.Contains(log, "started on"):
			state = m.State()
		}
		return state != ""
	})
	return state
}

const slurmctldPort = 6817

func (m *Machine) listens(port int) bool {
	// State 0A is listening.
	listening := fmt.Sprintf(":%04X 00000000:0000 0A", port)
	sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", m.firstProcess()))
	return strings.Contains(string(sockets), listening)
}

// State asks the controller. It is "" until the node has registered.
func (m *Machine) State() State {
	word := strings.TrimSpace(m.Try("sinfo", "--noheader", "--nodes", m.Node.Host, "--format", "%T").Stdout)
	unknown := word == "" || strings.HasPrefix(word, "unk")
	notResponding := strings.HasSuffix(word, "*")
	poweredDown := strings.HasSuffix(word, "~")
	switch {
	case unknown, notResponding, poweredDown:
		return ""
	case strings.HasPrefix(word, "inval"):
		return Invalid
	}
	return State(word)
}

// MustStart configures the machine, and fails the test unless it becomes idle.
func (m *Machine) MustStart(lines, gresConf string) {
	m.t.Helper()
	m.Configure(lines, gresConf)
	if state := m.Start(); state != Idle {
		reason := m.Try("sinfo", "--noheader", "--format=%E").Stdout
		m.t.Fatalf("Slurm %s: %s (%q), with\n%s\n%s\n%s", m.Version, state, reason, lines, gresConf, m.Logs())
	}
}

// Stop ends the daemons that Start started.
func (m *Machine) Stop() {
	m.kill(m.controller)
	m.StopSlurmd()
}

// StopSlurmd leaves the controller running.
func (m *Machine) StopSlurmd() { m.kill(m.slurmd) }

func (m *Machine) kill(d *daemon) {
	for d.running() {
		m.Try("sh", "-c", "kill -9 $(cat /run/test/$0.pid) && rm /run/test/$0.pid", d.name)
	}
}

// harmless matches the errors that a new cluster without MPI always logs.
var harmless = regexp.MustCompile(
	`(?i)/run/test/state|/shared/state|state save file|pmix|http_parser|cgroup/(cpuset|memory)|cgroup namespace`)

// Logs returns the daemons' first errors, for a failing test.
func (m *Machine) Logs() string {
	lines := strings.Split(m.Read("slurmctld.log")+m.Read("slurmd.log"), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool {
		isError := strings.Contains(line, "error") || strings.Contains(line, "fatal")
		return !isError || harmless.MatchString(line)
	})
	return strings.Join(lines[:min(len(lines), 15)], "\n")
}
