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

// isShuttingDown is a shell function. While an inhibitor delays a shutdown, only logind knows of it.
// logind is asked first, since it stops once systemd has begun.
const isShuttingDown = `is_shutting_down() {
	[ "$(busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager PreparingForShutdown)" = "b true" ] ||
		[ "$(systemctl is-system-running)" = stopping ]
} 2>/dev/null
`

// wrapper runs the command that is beside it. It outlasts the signal of a shutdown, so that it can tell one from a crash.
const wrapper = isShuttingDown + `stem=${0%.wrapper}
# This lets the connection end in good order before a reboot.
sleep 1
if is_shutting_down; then
	echo "the node was shutting down already"
	status=1
else
	trap 'signaled=yes' TERM HUP
	sh -c "$(cat "$stem.command")"
	status=$?
	trap '' TERM HUP
	[ $status -le 128 ] || signaled=yes
	[ -z "${signaled:-}" ] || ! is_shutting_down || { : >"$stem.shutdown"; sync "$stem.shutdown"; }
fi
echo $status >"$stem.status"
sync "$stem.status"`

// Script implements Task. In a scope of its own, the command outlasts the login, and an orderly shutdown ends it.
func (s StartCommand) Script() string {
	return "set -e\n" + stemOf(s.RolloutID) + "attempt=" + text.ShellWord(s.Attempt) + `
[ "$(cat "$stem.attempt" 2>/dev/null)" != "$attempt" ] || exit 0
mkdir -p /var/lib/gresgen
rm -f "$stem".*
echo "$attempt" >"$stem.attempt"
sync "$stem.attempt"
scope=
[ ! -d /run/systemd/system ] || scope="systemd-run --scope --quiet"
printf %s ` + text.ShellWord(s.Command) + ` >"$stem.command"
printf %s ` + text.ShellWord(wrapper) + ` >"$stem.wrapper"
# Some releases of systemd-run expand variables in its arguments, so those are only names of files.
setsid $scope sh "$stem.wrapper" </dev/null >"$stem.out" 2>&1 &
echo $! >"$stem.pid-$boot"`
}

// WatchCommand says how far the command has got, and prints its output since the last time.
type WatchCommand struct{ RolloutID string }

// Script implements Task. It looks at the process, then at its status, and then at the system, so that no change between them is missed.
func (w WatchCommand) Script() string {
	return stemOf(w.RolloutID) + isShuttingDown + `exec 2>/dev/null
echo "attempt $(cat "$stem.attempt")"
[ -e "$stem.pid-$boot" ] || echo rebooted
! grep -qaF "$stem" "/proc/$(cat "$stem.pid-$boot")/cmdline" || echo running
[ ! -s "$stem.status" ] || echo "status $(cat "$stem.status")"
[ ! -e "$stem.shutdown" ] || echo ended-by-shutdown
[ ! -e /run/systemd/shutdown/scheduled ] || echo system scheduled
! is_shutting_down || echo system stopping
echo "system $(systemctl is-system-running)"
[ -e "$stem.out" ] || exit 0
seen=$(cat "$stem.seen" || echo 0)
size=$(wc -c <"$stem.out")
head -c "$size" "$stem.out" | tail -c "+$((seen + 1))" | tail -c 1000000 | tr '\r' '\n' | sed 's/^/output /'
echo "$size" >"$stem.seen"`
}

// Progress is a host's answer to WatchCommand.
type Progress struct {
	// Attempt is the one that the host has a record of. HasRebooted says that it was started in an earlier boot.
	Attempt                string
	HasRebooted, IsRunning bool
	// Status is the command's exit status, or nil if it has left none.
	Status            *int
	IsEndedByShutdown bool
	// IsUnsettled says that the host is booting, or that a shutdown has been asked for. IsShuttingDown says that one has begun.
	IsUnsettled, IsShuttingDown bool
	Output                      []string
}

// Read returns what a host has answered.
func (WatchCommand) Read(answer Answer) (p Progress) {
	for line := range strings.Lines(answer.Output) {
		word, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch word {
		case "attempt":
			p.Attempt = rest
		case "rebooted":
			p.HasRebooted = true
		case "running":
			p.IsRunning = true
		case "status":
			if status, err := strconv.Atoi(rest); err == nil {
				p.Status = &status
			}
		case "ended-by-shutdown":
			p.IsEndedByShutdown = true
		case "system":
			// Late in a shutdown, systemd gives no answer at all.
			p.IsUnsettled = p.IsUnsettled || rest != "running" && rest != "degraded"
			p.IsShuttingDown = p.IsShuttingDown || rest == "stopping"
		case "output":
			p.Output = append(p.Output, text.Line(rest))
		}
	}
	return p
}
