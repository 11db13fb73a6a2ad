package rollout

import (
	"encoding/json"
	"strings"

	"gresgen/internal/rollout/plan"
)

// version1 has the fields of the first stored format that the second has replaced.
type version1 struct {
	IsFinished bool `json:"is_finished"`
	Nodes      map[string]struct {
		Why string `json:"why"`
	} `json:"nodes"`
}

// upgrade completes a state that has been read from version 1. That had only the phases
// waiting, changing, tested and done, and said in words what a node waited for.
func (s *state) upgrade(data []byte) error {
	var old version1
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	planned, err := plan.Parse(s.Plan)
	if err != nil {
		return err
	}
	s.Command = string(planned.Run)
	if planned.Runs() {
		s.GivesUp = s.GoesBack
		s.GoesBack = false
	}
	hasWorkLeft := false
	for name, record := range s.Nodes {
		record.IsAltered = record.Phase == changing || record.Phase == tested
		if record.Command != nil {
			s.upgradeCommand(record)
		}
		if why, isLeftOut := strings.CutPrefix(old.Nodes[name].Why, "left out, since "); isLeftOut {
			record.Wait = wait{Kind: skipped, Detail: why}
		} else if record.Phase != done {
			hasWorkLeft = true
		}
	}
	switch {
	case old.IsFinished:
		s.Condition = finished
	case len(s.Shown) > 0:
		s.Condition = paused
	case s.StoppedBy != "":
		s.Condition = stopped
	case hasWorkLeft:
		s.Condition = active
	default:
		s.Condition = partlyDone
	}
	return nil
}

// upgradeCommand has the result of a node that is under way looked at again.
func (s *state) upgradeCommand(record *nodeRecord) {
	record.Kind = record.Command.Before.Kind
	record.Command.LeavesNoMark = true
	switch {
	case !record.IsAltered:
	case record.commandHas(succeeded) && s.Shown[record.Kind] != "":
		record.Phase = shown
	case record.commandHas(unsuccessful):
		record.Phase = failed
		record.Wait = wait{Kind: forRepair, Detail: "the command has failed"}
	default:
		record.Phase = inCommand
	}
}
