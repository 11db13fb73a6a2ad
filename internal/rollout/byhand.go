package rollout

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/change/impact"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// ByHand returns the steps that put a change into effect after its files have been written, as a numbered
// list. All of its nodes form one wave. Each step is on a line of its own, and most end in their command.
func ByHand(found *impact.Impact) string {
	nodes := hostlist.Sorted(slices.Collect(maps.Keys(found.Restarts)))
	isNew := func(node string) bool { return found.Before.Conf.Def(node) == nil }
	s := scopeOf(found, nodes, found.Restarts, isNew)
	s.hasRenames = found.Has(impact.TypeRenamed)

	var lines []string
	if existing := hostlist.Without(s.emptied, s.added); len(existing) > 0 {
		const wait = "while squeue --all --noheader --nodelist=%s --states=CF,R,S,ST,CG | grep -q .; do sleep 5; done"
		lines = append(lines,
			"keep new jobs off the nodes: "+s.howToReserve(existing),
			"wait for their jobs to end: "+fmt.Sprintf(wait, listOf(existing)))
	}
	for _, step := range steps {
		if step.byHand == nil || step.isNeeded != nil && !step.isNeeded(&s) {
			continue
		}
		how := step.byHand(&s)
		if !strings.HasPrefix(how, "; ") {
			how = ": " + how
		}
		lines = append(lines, step.title+how)
	}
	if len(s.emptied) > 0 {
		lines = append(lines, "if all is well, give the nodes back: scontrol delete ReservationName="+s.reservationName())
	}
	var list strings.Builder
	for i, line := range lines {
		fmt.Fprintf(&list, "\n%d. %s", i+1, text.Line(line))
	}
	return list.String()
}

func listOf(nodes hostlist.Group) string { return text.ShellWord(nodes.String()) }

// reservationName follows from the change, so that two changes do not share one.
func (s *scope) reservationName() string {
	sum := sha256.Sum256([]byte(sumOf(s.before.Files) + sumOf(s.after.Files)))
	return fmt.Sprintf("%s%x-%s", reservationPrefix, sum[:4], forWave)
}

func (s *scope) typed(nodes []string, task remote.Task) string {
	hosts := make([]string, len(nodes))
	for i, node := range nodes {
		hosts[i] = s.after.Conf.HostOf(node)
	}
	return remote.Typed(hosts, task)
}

func (s *scope) howToReserve(nodes hostlist.Group) string {
	return "scontrol create reservation ReservationName=" + s.reservationName() + " Nodes=" + listOf(nodes) +
		` Users="$(id -un)" StartTime=now Duration=infinite Flags=MAINT,IGNORE_JOBS`
}

func (s *scope) howToCheckRestart() string {
	return "! gresgen verify --nodes " + text.ShellWord(s.nodes[0]) + " 2>&1 | grep -A 1 restart-hazard"
}

func (s *scope) howToLink() string { return s.typed(s.linked(), remote.Link{AtEachBoot: true}) }

func (s *scope) howToInstall() string {
	shared := slices.Sorted(maps.Keys(s.changedFiles()))
	var own string
	if len(s.hasOwnGresConf) > 0 && slices.ContainsFunc(shared, s.isGresFile) {
		shared = slices.DeleteFunc(shared, s.isGresFile)
		own = "; put " + s.after.Gres.Path + " on " + s.nodes.String() + " only, since it does not fit " +
			hostlist.Compress(slices.Collect(maps.Keys(s.hasOwnGresConf))) + ", which must have their own"
	}
	switch {
	case len(shared) == 0:
		return own
	case s.after.IsConfigless():
		return "; the controllers need " + strings.Join(shared, " and ") + own
	}
	return "; the controllers and every node need " + strings.Join(shared, " and ") + own
}

func (s *scope) howToStopSlurmd() string {
	return s.typed(s.emptied, remote.Service{Action: remote.Stop, Unit: "slurmd"})
}

func (s *scope) howToRestartController() string {
	const restart = "systemctl restart slurmctld && until scontrol ping | grep -q 'primary.* UP'; do sleep 1; done"
	backups := backupsOf(s.after)
	if len(backups) == 0 {
		return restart
	}
	stop := s.typed(backups, remote.Service{Action: remote.Stop, Unit: "slurmctld"})
	start := s.typed(backups, remote.Service{Action: remote.Start, Unit: "slurmctld"})
	return stop + " && " + restart + " && " + start
}

func backupsOf(site *slurm.Site) []string {
	controllers := site.Conf.Controllers()
	return controllers[min(1, len(controllers)):]
}

func (s *scope) howToReserveNewNodes() string {
	if len(s.added) == len(s.emptied) {
		return s.howToReserve(s.emptied)
	}
	return "scontrol update ReservationName=" + s.reservationName() + " Nodes=" + listOf(s.emptied)
}

func (s *scope) howToStartSlurmd() string {
	return s.typed(s.emptied, remote.Service{Action: remote.Start, Unit: "slurmd"})
}

func (s *scope) howToRestartOtherSlurmds() string {
	return "; leave out any node that has lost a GPU, since its slurmd would not come back: " +
		s.typed(s.otherNodes(), remote.Service{Action: remote.Restart, Unit: "slurmd"})
}

func waitWhile(nodes hostlist.Group, state string) string {
	return "while scontrol show node " + listOf(nodes) + " | grep -q " + state + "; do sleep 1; done"
}

func (s *scope) howToWaitForNodes() string { return waitWhile(s.emptied, "SlurmdStartTime=None") }

// howToForgetTypes puts an admin's reasons back, since Slurm writes over them and the next step would resume those nodes.
func (s *scope) howToForgetTypes() string {
	nodes := s.withSavedTypes()
	return "own=$(sinfo --all --noheader --Node --list-reasons --nodes=" + listOf(nodes) + " --format='%N %E' | grep -vE " + hasOurReason + "); " +
		s.typed(nodes, remote.ForgetTypes{Site: s.after, Unit: "slurmd"}) + " && " + waitWhile(nodes, "INVALID_REG") + "; " +
		`printf '%s\n' "$own" | while read -r node why; do [ -z "$node" ] || scontrol update NodeName="$node" State=DRAIN Reason="$why"; done`
}

// hasOurReason is a pattern for grep, for a node's name and its reason.
var hasOurReason = text.ShellWord("^[^ ]+ (" + ourReasons + ")$")

func (s *scope) howToReturnToService() string {
	return "sinfo --all --noheader --Node --nodes=" + listOf(s.emptied) + " --format='%N %E' | " +
		"grep -E " + hasOurReason + " | cut -d ' ' -f 1 | sort -u | " +
		"xargs -r -I NODE scontrol update NodeName=NODE State=" + string(resumeFor(s.after.Version)) + "; " +
		waitWhile(s.emptied, "NOT_RESPONDING")
}

func (s *scope) howToVerify() string {
	return s.typed(s.emptied, remote.Probe{IsQuiet: true}) + " | gresgen verify --inventory - --nodes " + listOf(s.emptied) +
		" -- --reservation=" + s.reservationName()
}

func (s *scope) howToEnableCheck() string {
	return s.typed(s.withReturningGPUs(), remote.EnableCheck{})
}
