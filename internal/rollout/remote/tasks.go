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

// CheckStart fails if a slurmd that is running would not start again, with the files and the GPUs of its own node.
type CheckStart struct {
	Unit string
	// HasGPUs says that gresgen is to check the node too.
	HasGPUs bool
}

// Script implements Task. Of slurmd's options, it takes those that say where the files are, since others have effects of their own.
func (c CheckStart) Script() string {
	script := "pid=$(systemctl show --property=MainPID --value " + plainWord(c.Unit) + `) || exit
[ "$pid" != 0 ] || exit 0
slurmd=$(tr '\0' '\n' <"/proc/$pid/cmdline" | head -n 1)
options=$(tr '\0' ' ' <"/proc/$pid/cmdline" | grep -oE ' (-[fN] ?|--(conf-server|authinfo|ca-cert-file)[= ])[^ ]+' | tr -d '\n')
SLURM_CONF=$(tr '\0' '\n' <"/proc/$pid/environ" | sed -n 's/^SLURM_CONF=//p')
if [ -n "$SLURM_CONF" ]; then export SLURM_CONF; else unset SLURM_CONF; fi
fail() { printf '%s\n' "$report" | grep -E '(error|fatal): ' | tail -n 2; exit 1; }
`
	if c.HasGPUs {
		script += `report=$(SLURMD_OPTIONS=$options gresgen check --fetch 2>&1) || fail` + "\n"
	}
	return script + `report=$("$slurmd" -G $options 2>&1) || fail`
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

// StartCUDA fails unless cuInit works. It does so too where there is no CUDA, or only an older gresgen.
type StartCUDA struct{}

// Script implements Task.
func (StartCUDA) Script() string {
	return `timeout --signal=KILL 60 gresgen start-cuda; status=$?
[ $status -le 128 ] || echo "cuInit has crashed, or has not returned in 60 seconds"
exit $status`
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
