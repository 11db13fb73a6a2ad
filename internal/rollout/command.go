package rollout

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gresgen/internal/rollout/remote"
	"gresgen/internal/text/hostlist"
)

// The step of --run: the admin's command changes the hardware of a node that is empty, held and without slurmd.

// commandRecord is what is known of the command on one node.
type commandRecord struct {
	Outcome outcome `json:"outcome"`
	// Attempt tells this run of the command from an earlier one, and Boot shows a reboot since its start.
	Attempt string `json:"attempt"`
	Boot    string `json:"boot"`
	// Before is the node as it was before the first attempt.
	Before hardware `json:"before"`
}

type outcome string

const (
	running   outcome = "running"
	succeeded outcome = "succeeded"
	failed    outcome = "failed"
	// unstarted is for a command that back has come before.
	unstarted outcome = "unstarted"
	// unknown is for an admin to settle, with accept.
	unknown outcome = "unknown"
)

func (r *nodeRecord) commandHas(o outcome) bool { return r.Command != nil && r.Command.Outcome == o }

func (r *nodeRecord) hasStartedCommand() bool {
	return r.Command != nil && r.Command.Outcome != unstarted
}

// runsCommand reports whether the command may be running on a node.
func (e *engine) runsCommand(node string) bool {
	return e.state.Nodes[node] != nil && e.state.Nodes[node].commandHas(running)
}

// steerCommand applies the script's argument. No command can be undone, so back only gives up what has not begun.
func (e *engine) steerCommand(action Action) {
	e.state.GoesBack = action == Back
	if action == Accept {
		maps.Copy(e.state.Accepted, e.state.Shown)
	}
	clear(e.state.Shown)
	for _, node := range e.names {
		record := e.state.Nodes[node]
		if action == Accept && record.commandHas(unknown) {
			record.Command.Outcome = succeeded
		}
		// The way back gives a node up, whatever has become of its command.
		if action != Back && record.Phase == done && !record.commandHas(succeeded) {
			record.Phase = waiting
		}
	}
}

func (w *wave) runCommand() error {
	if !w.plan.Runs() {
		return nil
	}
	starting := w.oneOfEachNewKind(where(w.nodes, func(node string) bool {
		record := w.state.Nodes[node]
		return (!record.hasStartedCommand() || record.commandHas(failed)) && !w.state.GoesBack
	}))
	if err := w.prepareCommand(starting); err != nil {
		return err
	}
	if watched := where(w.nodes, w.runsCommand); len(watched) > 0 {
		w.say("  run the command")
		// It may take an hour, in which an urgent fence must be able to pass.
		w.unlock()
		if err := w.watchCommand(watched, starting); err != nil {
			return err
		}
		if err := inTurn(w.lockSite, w.loadSite, w.look, w.holdWave); err != nil {
			return err
		}
	}
	for _, node := range w.nodes {
		if w.state.Nodes[node].commandHas(unknown) && !w.state.GoesBack {
			w.setAside(node, "it is not known whether the command has finished there; look at the node, "+
				"run the command by hand if it has not, and go on with: "+w.store.commandFor(Accept))
		}
	}
	// The record of the TaskProlog has each slice's UUID. A node on which this fails has a fault that the probe shows.
	links := w.insist(w.nodes, remote.Link{})
	for _, node := range where(w.nodes, func(node string) bool { return !links[node].IsWhole }) {
		w.setAside(node, "it cannot be reached: "+links[node].Problem())
	}
	w.probeAgain(w.nodes)
	return nil
}

// oneOfEachNewKind leaves all but one node of a kind that has not been accepted for a later wave.
func (w *wave) oneOfEachNewKind(nodes hostlist.Group) (chosen hostlist.Group) {
	hasNewKind := false
	for _, node := range nodes {
		_, isAccepted := w.state.Accepted[w.hardwareOf(w.site, node).Kind]
		switch {
		case isAccepted || w.state.Nodes[node].isUnderWay():
		case hasNewKind:
			w.drop(node)
			continue
		default:
			hasNewKind = true
		}
		chosen = append(chosen, node)
	}
	return chosen
}

// prepareCommand records each attempt before it starts, so that a later run can ask the node about it.
func (w *wave) prepareCommand(nodes hostlist.Group) error {
	if len(nodes) == 0 {
		return nil
	}
	w.emptied = nodes
	watch := remote.WatchCommand{RolloutID: w.plan.ID}
	answers := w.insist(nodes, watch)
	if err := failureIn("prepare the command", nodes, answers); err != nil {
		return err
	}
	if err := w.drainDownNodes(); err != nil {
		return err
	}
	attempt := rand.Text()
	for _, node := range nodes {
		record := w.state.Nodes[node]
		command := &commandRecord{Outcome: running, Attempt: attempt, Boot: watch.Read(answers[node]).Boot}
		command.Before = w.hardwareOf(w.site, node)
		if record.Command != nil {
			command.Before = record.Command.Before
		}
		record.Command = command
		record.Phase = changing
	}
	return inTurn(w.save, w.holdWave)
}

// shownLines is how much of a failed command's output is printed. The log has all of it.
const shownLines = 10

// watchCommand starts the command wherever it has not been started, and waits for it and for any reboot.
// Begun are the nodes on which this run has seen the command from its start.
func (w *wave) watchCommand(nodes, begun hostlist.Group) error {
	watch := remote.WatchCommand{RolloutID: w.plan.ID}
	lastLines := map[string][]string{}
	seemedKilled := map[string]bool{}
	started := w.cluster.Now()
	for _, node := range nodes {
		w.state.Nodes[node].Why = "running the command"
		w.state.Nodes[node].Until = started.Add(w.settings.forRun)
	}
	w.emptied = nodes
	for {
		// An admin may take a node out of service meanwhile, and a reboot would hide that.
		isSeen := inTurn(w.look, w.drainDownNodes) == nil
		var toStart hostlist.Groups[string]
		answers := w.ask(nodes, watch)
		for _, node := range where(nodes, func(node string) bool { return answers[node].IsWhole }) {
			progress := watch.Read(answers[node])
			for _, line := range progress.Output {
				w.logLine(node + ": " + line)
			}
			lines := slices.Concat(lastLines[node], progress.Output)
			lastLines[node] = lines[max(len(lines)-shownLines, 0):]

			command := w.state.Nodes[node].Command
			if progress.Boot == command.Boot && progress.Attempt != command.Attempt {
				toStart.Add(command.Attempt, node)
				begun = append(begun, node)
				continue
			}
			result := outcomeOf(progress, command.Boot, slices.Contains(begun, node))
			// A reboot kills the command, and the node may still answer once without saying that it is going down.
			if result == failed && isCutOff(progress) && !seemedKilled[node] {
				seemedKilled[node] = true
				continue
			}
			command.Outcome = result
			if command.Outcome == failed {
				w.setAside(node, strings.Join(append([]string{failureOf(progress)}, lastLines[node]...), "\n  "))
			}
		}
		for attempt, group := range toStart.All() {
			w.startCommand(where(group, func(node string) bool { return isSeen && w.isEmpty(node) }), attempt)
		}
		nodes = where(nodes, func(node string) bool { return w.runsCommand(node) && slices.Contains(w.nodes, node) })
		waited := w.cluster.Now().Sub(started)
		switch err := w.save(); {
		case err != nil || len(nodes) == 0:
			return err
		case w.interrupt.Err() != nil:
			return errInterrupted
		case waited > w.settings.forRun:
			for _, node := range nodes {
				w.setAside(node, "the command has not ended, or the node has not come back, in RUN_SECONDS")
			}
			return nil
		}
		w.cluster.Sleep(w.interrupt, min(max(waited/10, 500*time.Millisecond), 10*time.Second))
	}
}

// startCommand does not look at the answers to the start, since the next watch shows what has happened.
func (w *wave) startCommand(nodes hostlist.Group, attempt string) {
	if w.state.GoesBack {
		for _, node := range nodes {
			w.state.Nodes[node].Command.Outcome = unstarted
		}
		return
	}
	stops := w.insist(nodes, w.slurmd(remote.Stop))
	for _, node := range nodes {
		if !stops[node].Succeeded() {
			w.setAside(node, "slurmd cannot be stopped: "+stops[node].Problem())
		}
	}
	start := remote.StartCommand{RolloutID: w.plan.ID, Attempt: attempt, Command: string(w.plan.Run)}
	w.ask(where(nodes, func(node string) bool { return stops[node].Succeeded() }), start)
}

// outcomeOf takes a reboot for the command's own only if this run has watched the node all along.
func outcomeOf(progress remote.Progress, boot string, isWatched bool) outcome {
	hasRebooted := progress.Boot != boot
	switch {
	case progress.IsRunning || progress.IsGoingDown || progress.IsBooting:
		return running
	case progress.Status != nil && *progress.Status == 0, hasRebooted && isCutOff(progress) && isWatched:
		return succeeded
	case isCutOff(progress) && !isWatched:
		return unknown
	}
	return failed
}

func isCutOff(progress remote.Progress) bool {
	const signaled = 128
	return progress.Status == nil || *progress.Status > signaled
}

func failureOf(progress remote.Progress) string {
	if progress.Status == nil {
		return "the command was killed"
	}
	return fmt.Sprint("the command has failed with the status ", *progress.Status)
}
