package rollout_test

import (
	"cmp"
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

const timeOut = 2 * time.Minute

func (m *memory) host(name string) *node { return cmp.Or(m.nodes[name], m.backup) }

func (m *memory) anyHangs(hosts []string) bool {
	return slices.ContainsFunc(hosts, func(host string) bool { return m.host(host).hangs })
}

func (m *memory) OnHosts(_ context.Context, hosts []string, task remote.Task) map[string]remote.Answer {
	answers := m.answers(hosts, task)
	if m.anyHangs(hosts) {
		m.timeOuts++
		m.now = m.now.Add(timeOut)
	}
	return answers
}

func (m *memory) OnHostsLater(_ context.Context, hosts []string, task remote.Task) func() (map[string]remote.Answer, bool) {
	answers, due := m.answers(hosts, task), m.now
	if m.anyHangs(hosts) {
		due = due.Add(timeOut)
	}
	return func() (map[string]remote.Answer, bool) { return answers, !due.After(m.now) }
}

func (m *memory) answers(hosts []string, task remote.Task) map[string]remote.Answer {
	m.pdshCalls++
	answers := map[string]remote.Answer{}
	err := m.call(func() error {
		if task == (remote.Service{Action: remote.Stop, Unit: "slurmd"}) {
			m.stopped = append(m.stopped, hosts)
		}
		for _, host := range hosts {
			n := m.host(host)
			m.advanceCommand(n)
			answers[host] = remote.Answer{Output: "no route to host"}
			if !n.isCutOff && !n.hangs && !n.isAsleep && n.command.stage != off {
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
		m.mustHaveLock("a copy is replaced")
		for _, file := range task.Files {
			if file.Old != "" && n.copies[file.Path] != file.Old && n.copies[file.Path] != file.New {
				return "cannot make the new text", 1
			}
		}
		for _, file := range task.Files {
			n.copies[file.Path] = file.New
		}
	case remote.StartCUDA:
		if n.cudaStarts.After(m.now) {
			return "gresgen: error: cuInit gives the error 802", 2
		}
	case remote.StartCommand:
		m.startCommand(n, task)
	case remote.WatchCommand:
		output = n.watch()
	}
	return output, 0
}

func (m *memory) service(n *node, action remote.Action) (output string, status int) {
	switch {
	case action == remote.IsActive && n.daemon == nil:
		return "inactive", 3
	case action == remote.Stop:
		m.mustBeTaken(n, "without slurmd")
		n.daemon = nil
	case action == remote.Start && n.daemon == nil:
		m.startDaemon(n)
	case action == remote.Restart && n.daemon != nil:
		types := n.types
		m.startDaemon(n)
		if !slices.Equal(types, n.types) {
			m.mustBeTaken(n, "renumbered")
		}
	}
	return "", 0
}

func (m *memory) mustBeTaken(n *node, what string) {
	m.mustBeEmpty(n, what)
	isScheduled := m.controller != nil && m.controller.Conf.Def(n.name) != nil
	if isScheduled && !n.isDrained && !n.isDown {
		m.t.Errorf("%s is %s, and not drained", n.name, what)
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

// hardwareOf has types that are not in bus order, so a wrong order of restarts gives jobs wrong GPUs.
func hardwareOf(name string) *sim.Node {
	hardware := sitetest.Named("interleaved", name)
	for i := range hardware.GPUs {
		hardware.GPUs[i].NVLinks = nil
	}
	return hardware
}
