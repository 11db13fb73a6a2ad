package rollout

import (
	"maps"
	"slices"
	"time"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text/hostlist"
)

// stateVersion is that of the stored format.
const stateVersion = 2

// state is what a later run needs to know, and cannot see in the cluster. It is saved
// before each act that would be hard to undo without it.
type state struct {
	Version  int               `json:"version"`
	Plan     string            `json:"plan"`
	Summary  string            `json:"summary"`
	Command  string            `json:"command,omitempty"`
	Settings map[string]string `json:"settings"`
	// GoesBack says that the goal is the old files. No command can be undone, so under --run
	// the way back only GivesUp the nodes that have not run it.
	GoesBack bool                   `json:"goes_back"`
	GivesUp  bool                   `json:"gives_up,omitempty"`
	Nodes    map[string]*nodeRecord `json:"nodes"`

	// Condition is that of the last run, and StoppedBy says why that has stopped or paused.
	Condition    condition `json:"condition"`
	StoppedBy    string    `json:"stopped_by,omitempty"`
	LastProgress time.Time `json:"last_progress,omitzero"`
	StartedBy    string    `json:"started_by,omitempty"`
	Process      process   `json:"process,omitzero"`
	// BlockedBy says why a run cannot look at the cluster. Jobs are some of those that it waits for.
	BlockedBy string `json:"blocked_by,omitempty"`
	Jobs      []Job  `json:"jobs,omitempty"`

	Waves int `json:"waves"`
	// IsProven says that test jobs have shown the change to work on a node.
	IsProven    bool      `json:"is_proven"`
	Restarts    int       `json:"restarts"`
	LastRestart time.Time `json:"last_restart,omitzero"`
	// IsRestarting says that the controller may be down. StoppedBackups must be started again.
	IsRestarting   bool     `json:"is_restarting"`
	StoppedBackups []string `json:"stopped_backups,omitempty"`
	// RunTimeSettings must be put back after the restart, except for the prices of RepricedPartitions.
	RunTimeSettings    control.Settings `json:"run_time_settings,omitempty"`
	RepricedPartitions []string         `json:"repriced_partitions,omitempty"`

	// Paths are the files that the roll-out changes.
	Paths []string `json:"paths,omitempty"`
	// Written has a checksum for each set of files that the plan and its waves alone have made.
	Written map[string]bool `json:"written"`
	// Versions are the checksums of the texts that the controller's files have had.
	Versions map[string]bool `json:"versions"`
	// AwaitHook are the nodes whose lines have changed since AFTER_WAVE last ran.
	AwaitHook []string `json:"await_hook,omitempty"`
	// StaleHosts have missed a change of their copies.
	StaleHosts []string `json:"stale_hosts,omitempty"`
	// ReadSettings are the settings of slurm.conf as the controller has last read them.
	ReadSettings map[string]string `json:"read_settings"`
	Renames      map[string]string `json:"renames"`

	// Accepted has what each kind of node must come out as, under --run. Shown has what waits to be accepted.
	Accepted map[string]string `json:"accepted"`
	Shown    map[string]string `json:"shown"`
	// ShownText has what was printed for each of those.
	ShownText map[string]string `json:"shown_text,omitempty"`
	// SparesController says that the last node to come through the command has needed no restart of the controller.
	SparesController bool `json:"spares_controller,omitempty"`
}

// condition is how a roll-out stands. Its values are stored, and are in the JSON and the metrics.
type condition string

const (
	active condition = "running"
	// One that is paused has ended with nothing wrong, and one that is stopped at a fault or a signal.
	paused  condition = "paused"
	stopped condition = "stopped"
	// One that is partlyDone has left nodes out on purpose, or hosts with old files.
	partlyDone condition = "partly-done"
	finished   condition = "finished"
)

// nodeRecord is the state of one node.
type nodeRecord struct {
	Phase phase     `json:"phase"`
	Since time.Time `json:"since,omitzero"`
	Wait  wait      `json:"wait,omitzero"`
	// IsAltered says that it has been in a phase that alters it, and has not been done since.
	IsAltered bool `json:"is_altered,omitempty"`

	// AdminsReason is set if the node is out of service, and not because of its GRES or this roll-out.
	// IsExcused says that it was so before it was taken, and therefore needs no test.
	AdminsReason *string `json:"admins_reason,omitempty"`
	IsExcused    bool    `json:"is_excused,omitempty"`
	// StaysStopped says that an admin has stopped its slurmd.
	StaysStopped    bool `json:"stays_stopped,omitempty"`
	NeedsController bool `json:"needs_controller,omitempty"`
	// Lines is the digest of those that the roll-out has given the node, at ChangedAt.
	Lines     string    `json:"lines,omitempty"`
	ChangedAt time.Time `json:"changed_at,omitzero"`

	// Kind is known once the node has been taken for the command.
	Kind    string         `json:"kind,omitempty"`
	Command *commandRecord `json:"command,omitempty"`
	// Review is the change that follows from the command. It takes the place of the plan's.
	Review *plan.Group `json:"review,omitempty"`
}

func newState(p *plan.Plan) *state {
	s := &state{
		Version:  stateVersion,
		Plan:     p.Stored,
		Summary:  p.Summary,
		Command:  string(p.Run),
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
		if node == nil || node.Phase.rule().phase == "" || node.Phase == inCommand && node.Command == nil {
			return false
		}
	}
	hasMaps := s.Written != nil && s.Versions != nil && s.Renames != nil && s.Accepted != nil && s.Shown != nil
	return s.Version > 0 && s.Nodes != nil && hasMaps
}

// startOver makes the next node a first node again.
func (s *state) startOver() {
	s.Waves = 0
	s.Restarts = 0
	s.IsProven = false
}

func (s *state) names() hostlist.Group { return hostlist.Sorted(slices.Collect(maps.Keys(s.Nodes))) }

func (s *state) describe(nodes []string) []string { return describe(s.groups(nodes)) }

// isOnItsWayBack is true for both meanings of back.
func (s *state) isOnItsWayBack() bool { return s.GoesBack || s.GivesUp }
