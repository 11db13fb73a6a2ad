package report

import (
	"fmt"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// Rollout is what it takes to put a change of Slurm's files into effect.
type Rollout struct {
	// Before are steps that come first, Install those that put the files in place, and After those that come last.
	Before, Install, After []string
	// Drain are the nodes whose running jobs would hold other devices than Slurm thinks.
	Drain []string
	// Link are the nodes that need `gresgen link`, and Restart those whose slurmd must read the files.
	Link, Restart []string
	// RestartAll says that the change is one that every slurmd must see, such as a new node.
	RestartAll bool
}

// Steps returns the steps as a numbered list, with each on a line of its own.
func (r Rollout) Steps() string {
	steps := r.Before
	add := func(nodes []string, format string) {
		if len(nodes) > 0 {
			steps = append(steps, fmt.Sprintf(format, shellWord(hostlist.Compress(nodes))))
		}
	}
	add(r.Drain, "drain, and wait for the jobs to end: scontrol update NodeName=%s State=DRAIN Reason=gresgen")
	steps = append(steps, r.Install...)
	add(r.Link, "create the links, now and at each boot: pdsh -w %s systemctl enable --now gresgen-link.service")
	steps = append(steps, "on the controller: systemctl restart slurmctld")
	if r.RestartAll {
		steps = append(steps, `on every node: pdsh -w "$(sinfo --all --noheader --format=%N)" systemctl restart slurmd`)
	} else {
		add(r.Restart, "on the nodes: pdsh -w %s systemctl restart slurmd")
	}
	add(r.Drain, "resume, once the nodes have registered: scontrol update NodeName=%s State=RESUME")
	steps = append(steps, r.After...)

	var list strings.Builder
	for i, step := range steps {
		fmt.Fprintf(&list, "\n%d. %s", i+1, text.Line(step))
	}
	return list.String()
}

// shellWord quotes text, so that a shell passes it on as it is.
func shellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
