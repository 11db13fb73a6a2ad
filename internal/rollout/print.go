package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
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
	title := actions[s.action].title
	switch s.action {
	case install:
		return r.howToInstall()
	case followRenames:
		return title + "; the script of --script lists them, and prints the `sacctmgr` commands"
	case forgetTypes:
		return title + "; this ends your own drains too, which --script would keep"
	case release:
		return "if all is well, " + title
	default:
		return title
	}
}

func (r Rollout) howToInstall() string {
	shared := r.files
	var own string
	if len(r.impact.HasOwnGresConf) > 0 && slices.ContainsFunc(r.files, r.isGresFile) {
		shared = slices.DeleteFunc(slices.Clone(r.files), r.isGresFile)
		own = "put " + r.impact.After.Gres.Path + " on " + r.held.String() + " only; it does not fit " +
			hostlist.Compress(slices.Collect(maps.Keys(r.impact.HasOwnGresConf))) + ", which must have their own"
	}
	if len(shared) == 0 {
		return own
	}
	where := " on the controllers and on every node"
	if isConfigless(r.impact.After) {
		where = " on the controllers"
	}
	return strings.TrimSuffix("put the new "+strings.Join(shared, " and ")+where+"; "+own, "; ")
}

func (r Rollout) commandOf(s step) string {
	nodes := text.ShellWord(s.nodes.String())
	pdsh := "pdsh -S -w " + text.ShellWord(r.hostsOf(s.nodes).String())
	name := r.reservation
	existing := without(r.held, r.added)
	create := func(nodes hostlist.Group) string {
		return "scontrol create reservation ReservationName=" + name + " Nodes=" + text.ShellWord(nodes.String()) +
			` Users="$(id -un)" StartTime=now Duration=infinite Flags=MAINT,IGNORE_JOBS`
	}
	switch s.action {
	case link:
		return pdsh + " 'gresgen link --create-devices && systemctl enable gresgen-link.service'"
	case hold:
		return create(existing)
	case waitForJobs:
		return "while squeue --all --noheader --nodelist=" + nodes + " --states=CF,R,S,ST,CG | grep -q .; do sleep 5; done"
	case stopSlurmd:
		return pdsh + " systemctl stop slurmd"
	case restartController:
		return r.howToRestartControllers()
	case holdNew:
		if len(existing) == 0 {
			return create(r.held)
		}
		return "scontrol update ReservationName=" + name + " Nodes=" + text.ShellWord(r.held.String())
	case startSlurmd:
		return pdsh + " systemctl start slurmd"
	case waitForNodes:
		return "while scontrol show node " + nodes + " | grep -q SlurmdStartTime=None; do sleep 1; done"
	case forgetTypes:
		return pdsh + " " + text.ShellWord(ForgetTypes(r.impact.After, "slurmd")) +
			" && while scontrol show node " + nodes + " | grep -q INVALID_REG; do sleep 1; done"
	case returnToService:
		return "sinfo --all --noheader --Node --nodes=" + nodes + " --format='%N %E' | " +
			"sed -n 's| gres/.*||p' | sort -u | " +
			"xargs -r -I NODE scontrol update NodeName=NODE State=UNDRAIN; " +
			"while scontrol show node " + nodes + " | grep -q NOT_RESPONDING; do sleep 1; done"
	case verify:
		return pdsh + " gresgen probe | gresgen verify --inventory - --nodes " + nodes + " -- --reservation=" + name
	case release:
		return "scontrol delete ReservationName=" + name
	default:
		return ""
	}
}

func (r Rollout) howToRestartControllers() string {
	const restart = "systemctl restart slurmctld && until scontrol ping | grep -q 'primary.* UP'; do sleep 1; done"
	if len(r.backups()) == 0 {
		return restart
	}
	onBackups := "pdsh -S -w " + text.ShellWord(hostlist.Compress(r.backups())) + " systemctl "
	return onBackups + "stop slurmctld && " + restart + " && " + onBackups + "start slurmctld"
}
