package rollout

import (
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"gresgen/internal/rollout/remote"
	"gresgen/internal/text/hostlist"
)

// The stage of --run: the admin's command changes the hardware of a node that is taken, and has no slurmd.
// Each node runs it on its own clock.

// commandRecord is what is known of the command on one node.
type commandRecord struct {
	Outcome outcome `json:"outcome"`
	// Attempt tells this run of the command from an earlier one. IsStarted says that the node has begun it.
	Attempt   string `json:"attempt"`
	IsStarted bool   `json:"is_started,omitempty"`
	// SeemedWell says that it was last seen with the status 0, or in an orderly shutdown.
	// That decides where the node itself cannot tell after its reboot.
	SeemedWell bool `json:"seemed_well,omitempty"`
	// LeavesNoMark is for a command that an earlier release has started. It records no shutdown on the node.
	LeavesNoMark bool `json:"leaves_no_mark,omitempty"`
	// Before is the node as it was before the first attempt.
	Before hardware `json:"before"`

	// watchedSince is when this run began to wait for it, and lacksCUDASince when it began to wait for CUDA.
	watchedSince, lacksCUDASince time.Time
	lastLines                    []string
}

type outcome string

const (
	running      outcome = "running"
	succeeded    outcome = "succeeded"
	unsuccessful outcome = "failed"
	// unstarted is for a command that back has come before.
	unstarted outcome = "unstarted"
	// unknown is for an admin to settle, with accept.
	unknown outcome = "unknown"
)

func (r *nodeRecord) commandHas(o outcome) bool { return r.Command != nil && r.Command.Outcome == o }

// needsCommand reports whether a node has yet to begin the command, or to begin it again.
func (e *engine) needsCommand(node string) bool {
	record := e.state.Nodes[node]
	isDue := record.Command == nil || record.commandHas(unstarted) || record.commandHas(unsuccessful)
	return e.plan.Runs() && isDue && !e.state.GivesUp
}

// steerCommand applies the script's argument. Seen is what was shown when the admin gave it.
func (e *engine) steerCommand(action Action, seen map[string]string) {
	if e.state.GivesUp != (action == Back) {
		e.state.GivesUp = action == Back
		e.state.IsProven = false
	}
	if action == Accept {
		maps.Copy(e.state.Accepted, seen)
	}
	clear(e.state.Shown)
	for _, node := range e.names {
		record := e.state.Nodes[node]
		if action == Accept && len(seen) == 0 && record.commandHas(unknown) {
			record.Command.Outcome = succeeded
		}
		// The way back lets a node pass whatever has become of its command. The way forward must not count that.
		hasPassed := slices.Contains([]phase{inCommand, ready, changing, tested}, record.Phase) && !record.commandHas(running)
		switch {
		case record.Phase == shown:
			e.move(inCommand, node)
		case hasPassed && !e.state.GivesUp && !record.commandHas(succeeded):
			e.move(failed, node)
			record.Wait = wait{Kind: forRepair, Detail: "the command has not succeeded there"}
		case record.commandHas(succeeded) || record.IsAltered:
		case e.state.GivesUp && record.Phase != done:
			e.move(waiting, node)
			record.Wait = wait{Kind: skipped, Detail: "it has not run the command"}
		// The way back has given this node up, whatever had become of its command.
		case !e.state.GivesUp && record.Phase == done:
			e.move(waiting, node)
		}
	}
}

// roomInCommand lets the command spread no faster than it has been seen to work.
func (e *engine) roomInCommand() int {
	if !e.plan.Runs() {
		return math.MaxInt
	}
	through := where(e.in(ready, changing, tested, done), func(node string) bool { return e.state.Nodes[node].commandHas(succeeded) })
	return max(2*len(through), 1) - len(e.in(inCommand))
}

// kindsOnTrial returns those that have not been accepted, and whose first node is in the command.
func (e *engine) kindsOnTrial() map[string]bool {
	kinds := map[string]bool{}
	for _, node := range e.in(inCommand, shown) {
		kind := e.state.Nodes[node].Kind
		kinds[kind] = e.state.Accepted[kind] == ""
	}
	return kinds
}

// beginCommands records each attempt before it starts, so that a later run can ask the node about it.
func (e *engine) beginCommands(nodes hostlist.Group) error {
	due := where(nodes, e.needsCommand)
	e.move(inCommand, hostlist.Without(nodes, due)...)
	kindsOnTrial := e.kindsOnTrial()
	attempt := rand.Text()
	cuda := e.insist(due, remote.StartCUDA{})
	ownFiles := e.ownFiles(due)
	for _, target := range e.survey(due) {
		record := e.state.Nodes[target.Name]
		if e.site.Conf.Def(target.Name) == nil {
			e.setAside(target.Name, goneFromSlurmConf)
			continue
		}
		before := hardwareOf(e.site, target)
		before.OwnFile = ownFiles[target.Name]
		before.HasCUDA = cuda[target.Name].Succeeded()
		if record.Command != nil {
			before = record.Command.Before
		}
		record.Kind = before.Kind
		// One node of each kind shows what the command does to it.
		if kindsOnTrial[record.Kind] {
			continue
		}
		kindsOnTrial[record.Kind] = e.state.Accepted[record.Kind] == ""
		record.Command = &commandRecord{Outcome: running, Attempt: attempt, Before: before}
		e.move(inCommand, target.Name)
	}
	return e.keepJobsOff()
}

const goneFromSlurmConf = "it is no longer in slurm.conf"

// longestSleep keeps a short command from waiting for long, and a long one from being asked too often.
func (e *engine) longestSleep() time.Duration {
	longest := 30 * time.Second
	for _, node := range e.in(inCommand) {
		waited := e.cluster.Now().Sub(e.state.Nodes[node].Command.watchedSince)
		longest = min(longest, max(waited/10, 500*time.Millisecond), 10*time.Second)
	}
	return longest
}

// followCommands starts the command where it has not been started, and judges the nodes on which it is over.
func (e *engine) followCommands() error {
	if len(e.in(inCommand)) == 0 {
		return nil
	}
	// Someone may have deleted a reservation or ended a drain.
	if err := inTurn(e.keepJobsOff, e.look); err != nil {
		return err
	}
	isRunning := func(node string) bool { return e.state.Nodes[node].commandHas(running) }
	watch := remote.WatchCommand{RolloutID: e.plan.ID}
	watched := where(e.in(inCommand), isRunning)
	answers := e.ask(watched, watch)
	var toStart hostlist.Groups[string]
	for _, node := range where(watched, func(node string) bool { return answers[node].IsWhole }) {
		command := e.state.Nodes[node].Command
		progress := watch.Read(answers[node])
		isLate := !command.watchedSince.IsZero() && e.cluster.Now().Sub(command.watchedSince) > e.settings.wait
		switch {
		case progress.Attempt == command.Attempt || command.IsStarted:
			e.noteProgress(node, progress)
		case progress.IsUnsettled && isLate:
			command.Outcome = unstarted
			e.fail(node, "the command cannot be started, since the host is still booting or is about to shut down; see `systemctl list-jobs`")
		case !progress.IsUnsettled && e.isSafeToChange(node):
			toStart.Add(command.Attempt, node)
		}
	}
	for attempt, nodes := range toStart.All() {
		e.startCommand(nodes, attempt)
	}
	over := where(e.in(inCommand), func(node string) bool { return !isRunning(node) })
	if err := e.judgeResults(over); err != nil {
		return err
	}
	e.failLateCommands()
	return e.save()
}

func (e *engine) failLateCommands() {
	now := e.cluster.Now()
	for _, node := range e.in(inCommand) {
		record := e.state.Nodes[node]
		if record.Command.watchedSince.IsZero() {
			record.Command.watchedSince = now
		}
		record.Wait = wait{Kind: forOwnCommand, Until: record.Command.watchedSince.Add(e.settings.forRun)}
		cause := "the command has not ended in RUN_SECONDS"
		if e.hosts.isSilent(node) {
			record.Wait.Detail = ", and does not answer"
			cause = "it has not come back in RUN_SECONDS: " + e.hosts[node].problem
		}
		// The wait for CUDA has its own limit.
		if since := record.Command.lacksCUDASince; !since.IsZero() && !e.hosts.isSilent(node) {
			record.Wait = wait{Kind: forCUDA, Until: since.Add(e.settings.wait)}
		} else if now.After(record.Wait.Until) {
			e.fail(node, cause)
		}
	}
}

func (e *engine) startCommand(nodes hostlist.Group, attempt string) {
	if e.state.GivesUp {
		for _, node := range nodes {
			e.state.Nodes[node].Command.Outcome = unstarted
		}
		return
	}
	// A node that does not answer is asked again, since it is not known what it has done.
	succeeding := func(nodes hostlist.Group, task remote.Task, what string) hostlist.Group {
		answers := e.ask(nodes, task)
		for _, node := range where(nodes, func(node string) bool { return answers[node].IsWhole && !answers[node].Succeeded() }) {
			e.state.Nodes[node].Command.Outcome = unstarted
			e.fail(node, what+": "+answers[node].Problem())
		}
		return where(nodes, func(node string) bool { return answers[node].Succeeded() })
	}
	nodes = succeeding(nodes, e.slurmd(remote.Stop), "slurmd cannot be stopped")
	start := remote.StartCommand{RolloutID: e.plan.ID, Attempt: attempt, Command: string(e.plan.Run)}
	for _, node := range succeeding(nodes, start, "the command cannot be started") {
		e.state.Nodes[node].Command.IsStarted = true
		e.state.Nodes[node].Command.LeavesNoMark = false
		e.note(node + ": the command has started")
	}
}

// shownLines is how much of a failed command's output is printed. The log has all of it.
const shownLines = 10

func (e *engine) noteProgress(node string, progress remote.Progress) {
	command := e.state.Nodes[node].Command
	command.IsStarted = true
	for _, line := range progress.Output {
		e.note(node + ": " + line)
	}
	lines := slices.Concat(command.lastLines, progress.Output)
	command.lastLines = lines[max(len(lines)-shownLines, 0):]
	var cause string
	command.Outcome, cause = command.outcomeOf(progress)
	if command.Outcome == unsuccessful {
		e.fail(node, strings.Join(append([]string{cause}, command.lastLines...), "\n  "))
	}
}

// outcomeOf also returns the cause of a failure. A reboot that has been asked for is a part of the command.
func (c *commandRecord) outcomeOf(progress remote.Progress) (outcome, string) {
	hasRecord := progress.Attempt == c.Attempt
	hasStatus := hasRecord && progress.Status != nil
	hasEndedWell := hasRecord && progress.IsEndedByShutdown || hasStatus && *progress.Status == 0
	isCutOff := !hasStatus || *progress.Status > signaled
	// A node without a disk forgets its record. Earlier releases recorded only a status.
	cannotTell := !hasRecord || c.LeavesNoMark && progress.HasRebooted && isCutOff
	switch {
	case progress.IsRunning || progress.IsUnsettled:
		c.SeemedWell = c.SeemedWell || hasEndedWell || hasRecord && progress.IsShuttingDown && isCutOff
		return running, ""
	case hasEndedWell, cannotTell && c.SeemedWell:
		return succeeded, ""
	case cannotTell:
		return unknown, ""
	case hasStatus:
		return unsuccessful, fmt.Sprint("the command has ended with the status ", *progress.Status)
	case progress.HasRebooted:
		return unsuccessful, "it has crashed or lost power during the command"
	}
	return unsuccessful, "the command was killed"
}

// signaled is what a shell adds to the number of the signal that has ended a command.
const signaled = 128
