package remote

import (
	"strconv"
	"strings"

	"gresgen/internal/text"
)

// An admin's command runs apart from the connection that starts it, and leaves its output and
// its status on the node. So a reboot, or the end of gresgen on the controller, loses neither.

func stemOf(rolloutID string) string {
	return "stem=/var/lib/gresgen/run-" + text.ShellWord(rolloutID) + "-$(uname -n)\nboot=$(cat /proc/sys/kernel/random/boot_id)\n"
}

// StartCommand starts an admin's command, unless this attempt has done so already.
type StartCommand struct{ RolloutID, Attempt, Command string }

// Script implements Task.
func (s StartCommand) Script() string {
	// The pause lets the connection end in good order before a reboot.
	const wrapper = `sleep 1; sh -c "$1" >"$0.out" 2>&1; echo $? >"$0.status"; sync "$0.status"`
	return "set -e\n" + stemOf(s.RolloutID) + "attempt=" + text.ShellWord(s.Attempt) + `
[ "$(cat "$stem.attempt" 2>/dev/null)" != "$attempt" ] || exit 0
mkdir -p /var/lib/gresgen
rm -f "$stem".*
echo "$attempt" >"$stem.attempt"
sync "$stem.attempt"
setsid sh -c ` + text.ShellWord(wrapper) + ` "$stem" ` + text.ShellWord(s.Command) + ` </dev/null >/dev/null 2>&1 &
echo $! >"$stem.pid-$boot"`
}

// WatchCommand says how far the command has got, and prints its output since the last time.
type WatchCommand struct{ RolloutID string }

// Script implements Task. It looks at the process before its status, so that one that just ends is not missed.
func (w WatchCommand) Script() string {
	return stemOf(w.RolloutID) + `exec 2>/dev/null
echo "boot $boot"
echo "attempt $(cat "$stem.attempt")"
! grep -qaF "$stem" "/proc/$(cat "$stem.pid-$boot")/cmdline" || echo running
[ ! -s "$stem.status" ] || echo "status $(cat "$stem.status")"
echo "system $(systemctl is-system-running)"
[ ! -e /run/systemd/shutdown/scheduled ] || echo system stopping
[ -e "$stem.out" ] || exit 0
seen=$(cat "$stem.seen" || echo 0)
size=$(wc -c <"$stem.out")
head -c "$size" "$stem.out" | tail -c "+$((seen + 1))" | tail -c 1000000 | tr '\r' '\n' | sed 's/^/output /'
echo "$size" >"$stem.seen"`
}

// Progress is a host's answer to WatchCommand.
type Progress struct {
	// Boot differs after each reboot. Attempt is the one that the host has a record of.
	Boot, Attempt string
	IsRunning     bool
	// Status is the command's exit status, or nil if it has left none.
	Status                 *int
	IsBooting, IsGoingDown bool
	Output                 []string
}

// Read returns what a host has answered.
func (WatchCommand) Read(answer Answer) (p Progress) {
	for line := range strings.Lines(answer.Output) {
		word, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch word {
		case "boot":
			p.Boot = rest
		case "attempt":
			p.Attempt = rest
		case "running":
			p.IsRunning = true
		case "status":
			if status, err := strconv.Atoi(rest); err == nil {
				p.Status = &status
			}
		case "system":
			p.IsBooting = p.IsBooting || rest == "initializing" || rest == "starting"
			p.IsGoingDown = p.IsGoingDown || rest == "stopping"
		case "output":
			p.Output = append(p.Output, text.Line(rest))
		}
	}
	return p
}
