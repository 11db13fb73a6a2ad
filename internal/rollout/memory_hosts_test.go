package rollout_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gresgen/internal/check"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// What the hosts of the cluster in memory do with each task.

// command is the state of --run on a host. The command's text says what it does: "slice", "slice all", "reboot" or "fail".
type command struct {
	attempt, text string
	boots, runs   int
	// ends is zero unless it is running.
	ends   time.Time
	status string
	// isGoingDown makes the host answer once more from before its reboot, with the command killed.
	isGoingDown bool
}

func (m *memory) OnHosts(_ context.Context, hosts []string, task remote.Task) map[string]remote.Answer {
	m.pdshCalls++
	answers := map[string]remote.Answer{}
	err := m.call(func() error {
		if task == (remote.Service{Action: remote.Stop, Unit: "slurmd"}) {
			m.stopped = append(m.stopped, hosts)
		}
		for _, host := range hosts {
			n := m.nodes[host]
			if n == nil {
				n = m.backup
			}
			if !n.isCutOff {
				output, status := m.do(n, task)
				answers[host] = remote.Answer{IsWhole: true, Output: output, Status: status}
			}
		}
		return nil
	})
	if err != nil {
		return nil
	}
	return answers
}

func (m *memory) do(n *node, task remote.Task) (output string, status int) {
	m.endCommand(n)
	switch task := task.(type) {
	case remote.Probe:
		return n.probed, 0
	case remote.Service:
		return m.service(n, task.Action)
	case remote.Compare:
		for _, path := range task.Paths {
			output += fmt.Sprintln(remote.Sum(n.copies[path]), strings.Count(n.copies[path], "NodeName="))
		}
	case remote.Replace:
		for _, file := range task.Files {
			if file.Old != "" && n.copies[file.Path] != file.Old && n.copies[file.Path] != file.New {
				return "cannot make the new text", 1
			}
		}
		for _, file := range task.Files {
			n.copies[file.Path] = file.New
		}
	case remote.StartCommand:
		m.startCommand(n, task)
	case remote.WatchCommand:
		output = fmt.Sprintf("attempt %s\n%s", n.command.attempt, n.command.status)
		if n.command.isGoingDown {
			output = fmt.Sprintf("attempt %s\nsystem \n", n.command.attempt)
			n.command.isGoingDown = false
		}
	}
	return output, 0
}

func (m *memory) service(n *node, action remote.Action) (output string, status int) {
	switch {
	case action == remote.IsActive && n.daemon == nil:
		return "inactive", 3
	case action == remote.Stop:
		m.mustBeHeld(n, "without slurmd")
		n.daemon = nil
	case action == remote.Start && n.daemon == nil:
		m.startDaemon(n)
	case action == remote.Restart && n.daemon != nil:
		types := n.types
		m.startDaemon(n)
		if !slices.Equal(types, n.types) {
			m.mustBeHeld(n, "renumbered")
		}
	}
	return "", 0
}

func (m *memory) mustBeHeld(n *node, what string) {
	m.mustBeEmpty(n, what)
	isScheduled := m.controller != nil && m.controller.Conf.Def(n.name) != nil
	if isScheduled && !m.isReserved(n.name, m.now) {
		m.t.Errorf("%s is %s, and not held", n.name, what)
	}
}

func (m *memory) startDaemon(n *node) {
	switch {
	case len(n.copies) > 0:
		n.daemon = m.read(n.copies)
	case m.controller != nil:
		n.daemon = m.controller
	default:
		return
	}
	if n == m.backup {
		return
	}
	model := n.daemon.Resolve(n.target)
	n.types = []string{}
	for _, bound := range model.Bound(slurm.GPU) {
		n.types = append(n.types, bound.Type)
	}
	n.isTrue = len(check.OfNode(model).Errors()) == 0
	n.startedAt = m.now
	m.register(n, true)
}

func (m *memory) install(n *node, hardware *sim.Node) {
	n.target = sitetest.Target(m.t, hardware)
	n.probed = sitetest.JSON(m.t, hardware)
	n.isTrue = false
}

func (m *memory) startCommand(n *node, task remote.StartCommand) {
	if n.command.attempt == task.Attempt {
		return
	}
	m.mustBeHeld(n, "running the command")
	if n.daemon != nil || n.command.runs > 0 && n.command.text != "fail" {
		m.t.Errorf("the command starts on %s beside slurmd, or for a second time", n.name)
	}
	n.command = command{
		attempt: task.Attempt, text: task.Command, boots: n.command.boots, runs: n.command.runs + 1,
		ends: m.now.Add(time.Minute), status: "running\n",
	}
}

func (m *memory) endCommand(n *node) {
	if n.command.ends.IsZero() || n.command.ends.After(m.now) {
		return
	}
	n.command.ends = time.Time{}
	if n.command.text == "fail" {
		n.command.status = "output no such layout\nstatus 1\n"
		return
	}
	m.mustBeHeld(n, "getting other hardware")
	sliced := sitetest.Resliced(hardwareOf(n.name))
	if n.command.text == "slice all" {
		sliced.GPUs[2].MIG = sliced.GPUs[0].MIG
	}
	m.install(n, sliced)
	n.command.status = "status 0\n"
	if n.command.text == "reboot" {
		n.command.boots++
		n.command.isGoingDown = true
		n.command.status = "rebooted\nended-by-shutdown\n"
		n.hasRebooted = true
		m.startDaemon(n)
	}
}

// hardwareOf has types that are not in bus order, so a wrong order of restarts gives jobs wrong GPUs.
func hardwareOf(name string) *sim.Node {
	hardware := sitetest.Named("interleaved", name)
	for i := range hardware.GPUs {
		hardware.GPUs[i].NVLinks = nil
	}
	return hardware
}

func (m *memory) OnHostsLater(ctx context.Context, hosts []string, task remote.Task) func() (map[string]remote.Answer, bool) {
	answers := m.OnHosts(ctx, hosts, task)
	return func() (map[string]remote.Answer, bool) { return answers, true }
}

func (m *memory) TryLock() (unlock func(), err error) { return func() {}, nil }
