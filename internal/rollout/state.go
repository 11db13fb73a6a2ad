package rollout

import (
	"maps"
	"slices"
	"time"

	"gresgen/internal/rollout/plan"
)

// stateVersion is that of the stored format.
const stateVersion = 1

// state is what a later run needs to know, and cannot see in the cluster. It is saved
// before each act that would be hard to undo without it.
type state struct {
	Version  int               `json:"version"`
	Plan     string            `json:"plan"`
	Summary  string            `json:"summary"`
	Settings map[string]string `json:"settings"`
	GoesBack bool              `json:"goes_back"`
	// IsFinished says that no node is left. StoppedBy says why the last run has ended otherwise.
	IsFinished bool                   `json:"is_finished"`
	StoppedBy  string                 `json:"stopped_by,omitempty"`
	Nodes      map[string]*nodeRecord `json:"nodes"`

	Waves int `json:"waves"`
	// IsProven says that test jobs have shown the change to work on a node.
	IsProven    bool      `json:"is_proven"`
	Restarts    int       `json:"restarts"`
	LastRestart time.Time `json:"last_restart,omitzero"`
	// IsRestarting says that the controller may be down. StoppedBackups must be started again.
	IsRestarting   bool     `json:"is_restarting"`
	StoppedBackups []string `json:"stopped_backups,omitempty"`

	// Paths are the files that the roll-out changes.
	Paths []string `json:"paths,omitempty"`
	// Written has a checksum for each set of files that the plan and its waves alone have made.
	Written map[string]bool `json:"written"`
	// Versions are the checksums of the texts that the controller's files have had.
	Versions map[string]bool `json:"versions"`
	// StaleHosts have missed a change of their copies.
	StaleHosts []string `json:"stale_hosts,omitempty"`
	// ReadSettings are the settings of slurm.conf as the controller has last read them.
	ReadSettings map[string]string `json:"read_settings"`
	Renames      map[string]string `json:"renames"`

	// Accepted has what each kind of node must come out as, under --run. Shown has what waits to be accepted.
	Accepted map[string]string `json:"accepted"`
	Shown    map[string]string `json:"shown"`
}

// phase is how far a node has got.
type phase string

const (
	waiting phase = "waiting"
	// A node that is changing or tested is held, unless its change needs no empty node.
	changing phase = "changing"
	tested   phase = "tested"
	done     phase = "done"
)

// nodeRecord is the state of one node.
type nodeRecord struct {
	Phase phase `json:"phase"`
	// Why says what the node waits for, and Until when that ends at the latest.
	Why   string    `json:"why,omitempty"`
	Until time.Time `json:"until,omitzero"`

	// AdminsReason is set if the node is out of service, and not because of its GRES.
	// IsExcused says that it was so before its wave, and therefore needs no test.
	AdminsReason *string `json:"admins_reason,omitempty"`
	IsExcused    bool    `json:"is_excused,omitempty"`
	// StaysStopped says that an admin has stopped its slurmd.
	StaysStopped    bool `json:"stays_stopped,omitempty"`
	NeedsController bool `json:"needs_controller,omitempty"`
	// Lines is the digest of those that the roll-out has given the node, at ChangedAt.
	Lines     string    `json:"lines,omitempty"`
	ChangedAt time.Time `json:"changed_at,omitzero"`

	Command *commandRecord `json:"command,omitempty"`
}

func (r *nodeRecord) isUnderWay() bool { return r.Phase == changing || r.Phase == tested }

func newState(p *plan.Plan) *state {
	s := &state{
		Version:  stateVersion,
		Plan:     p.Stored,
		Summary:  p.Summary,
		Nodes:    map[string]*nodeRecord{},
		Paths:    slices.Sorted(maps.Keys(p.New)),
		Written:  map[string]bool{sumOf(p.Files(false)): true, sumOf(p.Files(true)): true},
		Versions: map[string]bool{},
		Renames:  map[string]string{},
		Accepted: map[string]string{},
		Shown:    map[string]string{},
	}
	for name := range p.Nodes {
		s.Nodes[name] = &nodeRecord{Phase: waiting}
	}
	return s
}

func (s *state) isWhole() bool {
	for _, node := range s.Nodes {
		if node == nil || node.Phase != waiting && node.Phase != done && !node.isUnderWay() {
			return false
		}
	}
	hasMaps := s.Written != nil && s.Versions != nil && s.Renames != nil && s.Accepted != nil && s.Shown != nil
	return s.Version > 0 && s.Nodes != nil && hasMaps
}

// turn changes the direction. What was done is then to be undone, and what was waiting needs nothing.
func (s *state) turn() {
	s.GoesBack = !s.GoesBack
	s.Waves, s.Restarts = 0, 0
	s.IsProven = false
	s.IsFinished = false
	for _, node := range s.Nodes {
		node.Why = ""
		switch node.Phase {
		case done:
			node.Phase = waiting
		case waiting:
			node.Phase = done
		default:
			node.Phase = changing
			node.NeedsController = true
		}
	}
}
