package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// String returns the steps as a numbered list. Each is on a line of its own, and most end in their command.
func (r Rollout) String() string {
	var list strings.Builder
	for i, s := range r.steps {
		line := r.titleOf(s)
		if command := r.commandOf(s); command != "" {
			line += ": " + command
		}
		fmt.Fprintf(&list, "\n%d. %s", i+1, text.Line(line))
	}
	return list.String()
}

func (r Rollout) titleOf(s step) string {
	if s.action == install {
		return r.howToInstall()
	}
	return map[action]string{
		link:              "create the links, now and at each boot",
		hold:              "keep new jobs off the nodes",
		waitForJobs:       "wait for their jobs to end",
		stopSlurmd:        "stop slurmd",
		restartController: "restart the controller",
		holdNew:           "keep jobs off the new nodes",
		startSlurmd:       "start slurmd",
		waitForNodes:      "wait for the nodes to register",
		verify:            "prove that jobs get the right GPUs",
		release:           "if that passes, give the nodes back",
	}[s.action]
}

func (r Rollout) howToInstall() string {
	shared := r.files
	var own string
	if len(r.impact.Elsewhere) > 0 && slices.ContainsFunc(r.files, r.isGresFile) {
		shared = slices.DeleteFunc(slices.Clone(r.files), r.isGresFile)
		own = "put " + r.impact.After.Gres.Path + " on " + r.held.String() + " only; it does not fit " +
			hostlist.Compress(slices.Collect(maps.Keys(r.impact.Elsewhere))) + ", which must have their own"
	}
	if len(shared) == 0 {
		return own
	}
	where := " on the controllers and on every node"
	if r.isConfigless() {
		where = " on the controllers"
	}
	return strings.TrimSuffix("put the new "+strings.Join(shared, " and ")+where+"; "+own, "; ")
}

func (r Rollout) commandOf(s step) string {
	nodes := text.ShellWord(s.nodes.String())
	pdsh := "pdsh -S -w " + text.ShellWord(r.hostsOf(s.nodes).String())
	name := r.reservation
	create := "scontrol create reservation ReservationName=" + name + " Nodes=" + nodes +
		` Users="$(id -un)" StartTime=now Duration=infinite Flags=MAINT,IGNORE_JOBS`
	switch s.action {
	case link:
		return pdsh + " 'gresgen link --create-devices && systemctl enable gresgen-link.service'"
	case hold:
		return create
	case waitForJobs:
		return "while squeue --all --noheader --nodelist=" + nodes + " | grep -q .; do sleep 5; done"
	case stopSlurmd:
		return pdsh + " systemctl stop slurmd"
	case restartController:
		return "systemctl restart slurmctld && until scontrol ping | grep -q UP; do sleep 1; done"
	case holdNew:
		if len(s.nodes) == len(r.held) {
			return create
		}
		return "scontrol update ReservationName=" + name + " Nodes=" + text.ShellWord(r.held.String())
	case startSlurmd:
		return pdsh + " systemctl start slurmd"
	case waitForNodes:
		return "while scontrol show node " + nodes + " | grep -q SlurmdStartTime=None; do sleep 1; done"
	case verify:
		return pdsh + " gresgen probe | gresgen verify --inventory - --nodes " + nodes + " -- --reservation=" + name
	case release:
		return "scontrol delete ReservationName=" + name
	default:
		return ""
	}
}
