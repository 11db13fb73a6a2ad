package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Status describes each roll-out that has not finished. Its text is whole even beside an error.
func Status(env Environment) (string, error) {
	stores, err := storesIn(env.stateDir())
	problems := []error{err}
	var lines []string
	for _, files := range stores {
		current, err := files.load()
		problems = append(problems, err)
		if current != nil && current.Condition != finished {
			lines = append(lines, statusOf(files, current)...)
		}
	}
	err = errors.Join(problems...)
	if len(lines) == 0 && err == nil {
		lines = []string{"No roll-out is unfinished."}
	}
	var status strings.Builder
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		status.WriteString(text.Line(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return status.String(), err
}

func statusOf(files *store, current *state) []string {
	lines := []string{"roll-out " + files.id + ": " + current.Summary}
	isRunning, err := files.isRunning()
	switch {
	case err != nil:
		lines = append(lines, "Only its owner can see whether it is running.")
	case isRunning:
		lines = append(lines, "It is running. Its log is "+files.logPath()+".")
	default:
		lines = append(lines, "It has stopped: "+cmp.Or(current.StoppedBy, "it was killed, or has left nodes out"))
	}
	if current.isOnItsWayBack() {
		lines = append(lines, "It is on its way back.")
	}
	lines = append(lines, current.describe(current.names())...)
	if isRunning {
		lines = append(lines, "To go another way, first stop it with Ctrl-C or SIGTERM.")
	}
	return append(lines, howToGoOn(files, current)...)
}

func howToGoOn(files *store, current *state) []string {
	if current.isOnItsWayBack() {
		return []string{"To go on: " + files.commandFor(Back), "To make the change after all: " + files.commandFor(GoOn)}
	}
	goOn := "To go on: " + files.commandFor(GoOn)
	if len(current.Shown) > 0 {
		goOn = "To accept this and go on: " + files.commandFor(Accept)
	}
	return []string{goOn, "To go back: " + files.commandFor(Back)}
}

// commandFor returns the command for an action, which works without the script.
func (s *store) commandFor(action Action) string {
	command := strings.TrimSpace("gresgen rollout " + s.id + " " + string(action))
	if s.dir != plan.DefaultStateDir {
		return "STATE_DIR=" + text.ShellWord(s.dir) + " " + command
	}
	return command
}

// describe returns a line for each state that some nodes are in.
func (s *state) describe(nodes []string) (lines []string) {
	var byReason hostlist.Groups[string]
	for _, node := range nodes {
		byReason.Add(s.Nodes[node].words(), node)
	}
	for why, alike := range byReason.All() {
		// Each line has the nodes up to some time, so that a large cluster needs only a few.
		const mostLines = 5
		slices.SortStableFunc(alike, func(a, b string) int { return s.Nodes[a].Wait.Until.Compare(s.Nodes[b].Wait.Until) })
		var byTime hostlist.Groups[string]
		for part := range slices.Chunk(alike, (len(alike)+mostLines-1)/mostLines) {
			byTime.Add(untilWhen(s.Nodes[part[len(part)-1]].Wait.Until), part...)
		}
		for until, group := range byTime.All() {
			lines = append(lines, fmt.Sprintf("  %s: %s%s", group, why, until))
		}
	}
	return lines
}

func untilWhen(end time.Time) string {
	if end.IsZero() {
		return ""
	}
	return ", until " + end.Local().Add(time.Minute-1).Format("2006-01-02 15:04") + " at the latest"
}
