package rollout

import (
	"fmt"
	"strings"
	"time"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/text"
)

// The status in words. That of a large cluster fits on one screen, and the JSON has the rest.

const shorterJobsStart = "A job that waits for these nodes may start sooner with a shorter --time."

// Text returns the status for a terminal.
func (s Status) Text() string {
	var lines []string
	for _, report := range s.RollOuts {
		lines = append(lines, report.lines()...)
	}
	if len(s.Reservations) > 0 {
		lines = append(lines, "A roll-out has reserved nodes to change their GPUs. On the controller, this command says more.")
		for _, reservation := range s.Reservations {
			lines = append(lines, fmt.Sprintf("  %s: from %s, for roll-out %s", brief(reservation.Nodes), clock(reservation.Start), reservation.RollOut))
		}
		lines = append(lines, shorterJobsStart)
	}
	if len(lines) == 0 {
		lines = []string{"No roll-out is unfinished."}
	}
	return plainText(lines)
}

func plainText(lines []string) string {
	var whole strings.Builder
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		whole.WriteString(text.Line(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return whole.String()
}

func (r Report) lines() []string {
	lines := []string{"roll-out " + r.ID + ": " + r.Summary, indented(r.headline())}
	if r.GoesBack {
		lines = append(lines, "It is on its way back.")
	}
	if r.StartedBy != "" {
		lines = append(lines, fmt.Sprintf("%s has started it. Its last progress was at %s.", r.StartedBy, clock(r.LastProgress)))
	}
	if r.Command != "" {
		lines = append(lines, "Its command: "+indented(r.Command))
	}
	lines = append(lines, "Its log: "+r.Log)
	lines = append(lines, describe(r.Nodes)...)
	for _, job := range r.Jobs[:min(len(r.Jobs), 2*mostJobs)] {
		lines = append(lines, "  "+job.words())
	}
	if len(r.Jobs) > 0 {
		lines = append(lines, shorterJobsStart)
	}
	if r.StaleHosts != "" {
		lines = append(lines, "These hosts have older files: "+brief(r.StaleHosts))
	}
	if r.Shown != "" {
		lines = append(lines, "This waits for accept:", strings.TrimSuffix(r.Shown, "\n"))
	}
	return append(lines, r.howToGoOn()...)
}

// indented keeps the later lines of a text from passing for lines of the status.
func indented(lines string) string {
	return strings.ReplaceAll(strings.TrimSpace(lines), "\n", "\n    ")
}

func (r Report) headline() string {
	switch r.Condition {
	case active:
		running := "It is running"
		if r.Process != 0 {
			running += fmt.Sprint(" as process ", r.Process)
		}
		switch {
		case r.Cause != "":
			return running + ", but can do nothing: " + r.Cause
		case r.Need() != NeedsNothing:
			return running + ", and needs you."
		}
		return running + "."
	case killed:
		return "It was killed, and its nodes stay reserved."
	case paused:
		return "It waits for you: " + r.Cause
	case stopped:
		return "It has stopped: " + r.Cause
	case partlyDone:
		return "It is done, except for what it has left out."
	}
	return "It is done."
}

func (j Job) words() string {
	words := fmt.Sprintf("job %s of %s on %s ", j.ID, j.User, brief(j.Nodes))
	if j.HasBadGPU {
		words += "has a GPU that is to leave service, and "
	}
	if j.Limit.IsZero() {
		return words + "has no time limit"
	}
	return words + "reaches its time limit at " + clock(j.Limit)
}

func (r Report) howToGoOn() (lines []string) {
	offer := func(purpose string, action Action) {
		lines = append(lines, "To "+purpose+": "+r.store.commandFor(action))
	}
	switch {
	case r.count(shown) > 0:
		offer("accept this and go on", Accept)
	case r.Condition == active:
	case r.GoesBack:
		offer("go on", Back)
		offer("make the change after all", GoOn)
	default:
		offer("go on", GoOn)
	}
	if r.Condition == active || r.Condition == killed {
		offer("stop it", Halt)
	}
	if !r.GoesBack {
		offer("go back", Back)
	}
	return lines
}

// commandFor returns the command for an action, which works without the script.
func (s *store) commandFor(action Action) string {
	command := strings.TrimSpace("gresgen rollout " + s.id + " " + string(action))
	if s.dir != plan.DefaultStateDir {
		return "STATE_DIR=" + text.ShellWord(s.dir) + " " + command
	}
	return command
}

// describe returns a line for each group, but only for the first few that differ in nothing but a cause.
func describe(groups []NodeGroup) (lines []string) {
	const mostOfAKind = 4
	seen := map[waitKind]int{}
	unnamed := 0
	for _, group := range groups {
		seen[group.Wait.Kind]++
		if group.Wait.Detail != "" && seen[group.Wait.Kind] > mostOfAKind {
			unnamed += group.Count
			continue
		}
		words, _, _ := strings.Cut((&nodeRecord{Phase: group.Phase, Wait: group.Wait}).words(), "\n")
		if !group.Wait.Until.IsZero() {
			words += ", until " + clock(group.Wait.Until) + " at the latest"
		}
		nodes := brief(group.Nodes)
		if nodes != group.Nodes {
			nodes += " (" + text.Count(group.Count, "node") + ")"
		}
		lines = append(lines, "  "+nodes+": "+words)
	}
	if unnamed > 0 {
		lines = append(lines, "  "+text.Count(unnamed, "more node")+" with other causes: see `gresgen rollout --json`")
	}
	return lines
}

func brief(hostlist string) string {
	const longest = 40
	if cut := strings.LastIndexByte(hostlist[:min(len(hostlist), longest)], ','); len(hostlist) > longest && cut > 0 {
		return hostlist[:cut] + ",..."
	}
	return hostlist
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }
