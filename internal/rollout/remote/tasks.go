package remote

import (
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Action is what is done with a daemon.
type Action string

// The actions.
const (
	Start Action = "start"
	Stop  Action = "stop"
	// IsActive fails if the daemon is not running. It prints "failed" if that was not meant.
	IsActive Action = "is-active"
	// Restart leaves a daemon alone that is not running.
	Restart Action = "restart"
)

// Service is a task for systemd.
type Service struct {
	Action Action
	Unit   string
}

// Script implements Task.
func (s Service) Script() string {
	command := "systemctl " + string(s.Action) + " " + plainWord(s.Unit)
	if s.Action == Restart {
		return "! " + Service{Action: IsActive, Unit: s.Unit}.Script() + " || " + command
	}
	return command
}

// plainWord quotes only where it must, since admins read these commands too.
func plainWord(word string) string {
	if strings.Trim(word, "abcdefghijklmnopqrstuvwxyz") == "" {
		return word
	}
	return text.ShellWord(word)
}

// FindGresgen fails where gresgen is not installed.
type FindGresgen struct{}

// Script implements Task.
func (FindGresgen) Script() string { return "command -v gresgen" }

// Probe prints the inventory. Its faults are for the controller to judge.
type Probe struct {
	// IsQuiet prints nothing else, for a command line that pipes it on.
	IsQuiet bool
}

const complaintMark = "gresgen-stderr"

// Script implements Task.
func (p Probe) Script() string {
	if p.IsQuiet {
		return "gresgen probe 2>/dev/null"
	}
	return `{ complaint=$(gresgen probe 2>&1 >&3); } 3>&1; printf '\n` + complaintMark + `\n%s\n' "$complaint"`
}

// Read returns the inventory's text, and the probe's first complaint.
func (Probe) Read(answer Answer) (inventory, complaint string) {
	inventory, stderr, _ := strings.Cut(answer.Output, "\n"+complaintMark+"\n")
	complaint, _, _ = strings.Cut(strings.TrimSpace(stderr), "\n")
	return inventory, text.Line(complaint)
}

// Link renews the device files, the stable names and the TaskProlog's record.
type Link struct {
	// AtEachBoot also enables the unit that does so before each start of slurmd.
	AtEachBoot bool
}

// Script implements Task.
func (l Link) Script() string {
	const link = "gresgen link --create-devices"
	if l.AtEachBoot {
		return link + " && systemctl enable gresgen-link.service"
	}
	return link
}

// EnableCheck has each start of slurmd checked. A unit that fails now would keep slurmd down, and is not enabled.
type EnableCheck struct{}

// Script implements Task.
func (EnableCheck) Script() string {
	return "systemctl start gresgen-check.service && systemctl enable gresgen-check.service"
}

// ForgetTypes has a node register once without GPUs.
type ForgetTypes struct {
	Site *slurm.Site
	Unit string
}

// Script implements Task.
func (f ForgetTypes) Script() string { return f.Site.CommandToForgetTypes(f.Unit) }
