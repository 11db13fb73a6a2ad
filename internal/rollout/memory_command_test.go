package rollout_test

import (
	"fmt"
	"time"

	"gresgen/internal/rollout/remote"
	"gresgen/internal/testkit/sitetest"
)

// What the command of --run does on a host of the cluster in memory. Its text says what: "slice", "slice all",
// "nothing" or "fail". With "reboot", the slices come with a reboot that an inhibitor delays.

// command is the state of --run on a host.
type command struct {
	attempt, text string
	runs          int
	stage         commandStage
	// next is when the stage ends.
	next time.Time
	// record is what the host has stored of its end.
	record       string
	hasSucceeded bool
}

type commandStage int

const (
	idle commandStage = iota
	working
	awaitingReboot
	off
)

func (m *memory) startCommand(n *node, task remote.StartCommand) {
	if n.command.attempt == task.Attempt {
		return
	}
	m.mustBeTaken(n, "running the command")
	if n.daemon != nil || n.command.stage != idle || n.command.hasSucceeded {
		m.t.Errorf("the command starts on %s beside slurmd, or for a second time", n.name)
	}
	n.command = command{attempt: task.Attempt, text: task.Command, runs: n.command.runs + 1, stage: working, next: m.now.Add(time.Minute + n.slowness)}
	if n.doesInstead != "" {
		n.command.text = n.doesInstead
	}
}

func (n *node) watch() string {
	if n.isStillBooting {
		return "system starting\n"
	}
	system := map[commandStage]string{idle: "system running", working: "running\nsystem running", awaitingReboot: "system stopping\nsystem running"}
	return fmt.Sprintf("attempt %s\n%s%s\n", n.command.attempt, n.command.record, system[n.command.stage])
}

// advanceCommand goes through the stages that have ended by now.
func (m *memory) advanceCommand(n *node) {
	for c := &n.command; c.stage != idle && !c.next.After(m.now); c.next = c.next.Add(20 * time.Second) {
		switch {
		case c.stage == off:
			m.boot(n)
		case c.stage == awaitingReboot:
			m.slice(n)
			m.powerOff(n)
		case c.text == "fail":
			c.stage = idle
			c.record = "output no such layout\nstatus 1\n"
		case c.text == "vanish":
			m.powerOff(n)
			c.next = m.now.AddDate(10, 0, 0)
		default:
			m.succeed(n)
		}
	}
}

func (m *memory) succeed(n *node) {
	n.command.hasSucceeded = true
	n.cudaStarts = m.now.Add(n.cudaDelay)
	n.command.record = "status 0\n"
	n.command.stage = idle
	switch n.command.text {
	case "reboot":
		n.command.stage = awaitingReboot
	case "slice", "slice all":
		m.slice(n)
	}
}

func (m *memory) slice(n *node) {
	m.mustBeTaken(n, "getting other hardware")
	sliced := sitetest.Resliced(hardwareOf(n.name))
	if n.command.text == "slice all" {
		sliced.GPUs[2].MIG = sliced.GPUs[0].MIG
	}
	m.install(n, sliced)
}

// powerOff is a crash if the command is still working.
func (m *memory) powerOff(n *node) {
	m.mustBeTaken(n, "going down")
	n.daemon = nil
	n.command.stage = off
	n.command.record += "rebooted\n"
}

func (m *memory) boot(n *node) {
	n.command.stage = idle
	n.hasRebooted = true
	m.startDaemon(n)
}
