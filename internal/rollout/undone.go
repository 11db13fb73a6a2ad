package rollout

import (
	"fmt"
	"slices"
	"sync"

	"gresgen/internal/change/impact"
	"gresgen/internal/text/hostlist"
)

// Nodes that count as done, and are not. Configuration management may put the old files back at any time.

// watchFiles stops the roll-out before it touches another node. To change the lines again could go on for ever.
func (e *engine) watchFiles() error {
	sum := sumOf(e.site.Files)
	if sum == e.watchedFiles {
		return nil
	}
	nodes, _, err := e.undone(false)
	if err != nil || len(nodes) == 0 {
		e.watchedFiles = sum
		return err
	}
	for _, node := range nodes {
		e.state.Nodes[node].Wait = wait{Kind: forLines}
	}
	const problem = "something has put the earlier lines of %s back, so restart no Slurm daemon now; " +
		"stop that program, and then either restore the new lines, or go on, which writes them again"
	return fmt.Errorf(problem, nodes)
}

// undone returns the nodes that count as done, although the files have them as before, or only the controller does.
// Unless all are asked for, it leaves out those that a later roll-out has changed on purpose.
func (e *engine) undone(all bool) (inFiles, inController hostlist.Group, err error) {
	nodes := e.in(done)
	if len(nodes) == 0 {
		return nil, nil, nil
	}
	origin, err := e.origin()
	if err != nil {
		return nil, nil, err
	}
	goal, err := e.goal()
	if err != nil {
		return nil, nil, err
	}
	others := sync.OnceValue(e.otherStates)
	for _, node := range nodes {
		record := e.state.Nodes[node]
		if !all && slices.ContainsFunc(others(), func(other *state) bool { return other.hasOvertaken(node, record) }) {
			continue
		}
		// The plan does not know what follows from a command.
		meant := record.Lines
		if record.Command == nil {
			meant = impact.Digest(goal, node)
		}
		switch lines := impact.Digest(e.site, node); {
		case lines != meant && lines == impact.Digest(origin, node):
			inFiles = append(inFiles, node)
		case lines == meant && e.controllerDiffers(e.site, node):
			inController = append(inController, node)
		}
	}
	return inFiles, inController, nil
}

// hasOvertaken reports whether a roll-out has begun to change a node later than another one's record says.
func (s *state) hasOvertaken(node string, earlier *nodeRecord) bool {
	record := s.Nodes[node]
	return record != nil && (record.ChangedAt.After(earlier.ChangedAt) || record.IsAltered && record.Since.After(earlier.ChangedAt))
}

// otherStates returns those of the other roll-outs that can be read.
func (e *engine) otherStates() (states []*state) {
	stores, _ := storesIn(e.store.dir)
	for _, other := range stores {
		if other.id == e.store.id {
			continue
		}
		if loaded, _ := other.load(); loaded != nil {
			states = append(states, loaded)
		}
	}
	return states
}
