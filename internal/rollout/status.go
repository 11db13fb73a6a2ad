package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"gresgen/internal/slurm/control"
	"gresgen/internal/text/hostlist"
)

// The facts of `gresgen rollout`. The exported fields are its JSON, and part of the compatibility promise.

// Status is each roll-out that has not finished.
type Status struct {
	Version  int      `json:"version"`
	RollOuts []Report `json:"rollouts"`
	// Reservations are those of roll-outs that this host has no state of.
	Reservations []Reservation `json:"reservations,omitempty"`
}

// Report is one roll-out.
type Report struct {
	ID        string    `json:"id"`
	Summary   string    `json:"summary"`
	Condition condition `json:"condition"`
	GoesBack  bool      `json:"goes_back"`
	// Cause says why it has stopped or paused, or what keeps one that is running from all work.
	Cause        string    `json:"cause,omitempty"`
	StartedBy    string    `json:"started_by,omitempty"`
	Process      int       `json:"process,omitempty"`
	LastProgress time.Time `json:"last_progress,omitzero"`
	Command      string    `json:"command,omitempty"`
	// Shown is what accept would accept.
	Shown      string      `json:"shown,omitempty"`
	Log        string      `json:"log"`
	Nodes      []NodeGroup `json:"nodes"`
	Jobs       []Job       `json:"jobs,omitempty"`
	StaleHosts string      `json:"stale_hosts,omitempty"`

	store *store
}

// NodeGroup is nodes that are in the same phase, and wait for the same.
type NodeGroup struct {
	Nodes string `json:"nodes"`
	Count int    `json:"count"`
	Phase phase  `json:"phase"`
	Wait  wait   `json:"wait,omitzero"`
}

// Reservation is one that a roll-out has made.
type Reservation struct {
	RollOut string    `json:"rollout"`
	Nodes   string    `json:"nodes"`
	Start   time.Time `json:"start"`
}

// killed is the condition of one that counts as running, and has no process. It is never stored.
const killed condition = "killed"

// Need is what a roll-out needs of an admin. A greater one is worse.
type Need int

// The needs.
const (
	NeedsNothing Need = iota
	NeedsDecision
	NeedsRepair
)

// ReadStatus is whole even beside an error. Only where it finds no roll-out does it ask Slurm.
func ReadStatus(ctx context.Context, env Environment, reservations func(context.Context) ([]control.Reservation, error)) (Status, error) {
	stores, err := storesIn(env.stateDir())
	problems := []error{err}
	status := Status{Version: 1, RollOuts: []Report{}}
	for _, files := range stores {
		// A run saves its last state before it gives up its lock.
		isRunning, lockErr := files.isRunning()
		current, err := files.load()
		problems = append(problems, err)
		if current == nil || current.Condition == finished {
			continue
		}
		// Only its owner can look at the lock.
		if lockErr != nil {
			isRunning = current.Condition == active && current.Process.exists()
		}
		status.RollOuts = append(status.RollOuts, reportOf(files, current, isRunning))
	}
	if len(status.RollOuts) > 0 {
		return status, errors.Join(problems...)
	}
	// A host without Slurm, or without a controller, has none.
	all, _ := reservations(ctx)
	for _, reservation := range all {
		if id, _ := parseReservationName(reservation.Name); id != "" {
			status.Reservations = append(status.Reservations, Reservation{RollOut: id, Nodes: reservation.Nodes.String(), Start: reservation.Start})
		}
	}
	return status, errors.Join(problems...)
}

func reportOf(files *store, current *state, isRunning bool) Report {
	report := Report{
		ID:           files.id,
		Summary:      current.Summary,
		Condition:    current.Condition,
		GoesBack:     current.isOnItsWayBack(),
		Cause:        current.StoppedBy,
		StartedBy:    current.StartedBy,
		LastProgress: current.LastProgress,
		Command:      current.Command,
		Log:          files.logPath(),
		Nodes:        current.groups(current.names()),
		StaleHosts:   hostlist.Compress(current.StaleHosts),
		store:        files,
	}
	for _, kind := range slices.Sorted(maps.Keys(current.Shown)) {
		report.Shown += current.ShownText[kind]
	}
	switch {
	case isRunning:
		report.Condition = active
		report.Cause = current.BlockedBy
		report.Jobs = current.Jobs
		// A run has its lock a moment before it saves its process.
		if current.Process.exists() {
			report.Process = current.Process.ID
		}
	case current.Condition == active:
		report.Condition = killed
		// Nothing keeps a promise of its any more.
		for i := range report.Nodes {
			report.Nodes[i].Wait.Until = time.Time{}
		}
	}
	return report
}

// groups splits nodes that wait for the same by their times, but only into a few parts.
func (s *state) groups(nodes []string) (groups []NodeGroup) {
	type key struct {
		phase   phase
		wait    wait
		hasTime bool
	}
	var alike hostlist.Groups[key]
	for _, node := range nodes {
		record := s.Nodes[node]
		alike.Add(key{record.Phase, wait{Kind: record.Wait.Kind, Detail: record.Wait.Detail}, !record.Wait.Until.IsZero()}, node)
	}
	for common, members := range alike.All() {
		const mostParts = 3
		slices.SortStableFunc(members, func(a, b string) int { return s.Nodes[a].Wait.Until.Compare(s.Nodes[b].Wait.Until) })
		var byTime hostlist.Groups[time.Time]
		for part := range slices.Chunk(members, (len(members)+mostParts-1)/mostParts) {
			last := s.Nodes[part[len(part)-1]].Wait.Until
			byTime.Add(last.Add(time.Minute-1).Truncate(time.Minute).UTC(), part...)
		}
		for until, part := range byTime.All() {
			common.wait.Until = until
			groups = append(groups, NodeGroup{Nodes: part.String(), Count: len(part), Phase: common.phase, Wait: common.wait})
		}
	}
	return groups
}

// Need returns the worst of all roll-outs.
func (s Status) Need() (need Need) {
	for _, report := range s.RollOuts {
		need = max(need, report.Need())
	}
	return need
}

// Need returns what the roll-out needs of an admin.
func (r Report) Need() Need {
	needsAdmin := func(group NodeGroup) bool { return group.Phase == shown || group.Wait.rule().needsAdmin }
	switch {
	case r.Condition == stopped || r.Condition == killed || r.count(failed) > 0:
		return NeedsRepair
	case r.Condition == paused || r.Cause != "" || slices.ContainsFunc(r.Nodes, needsAdmin):
		return NeedsDecision
	}
	return NeedsNothing
}

func (r Report) count(wanted phase) (count int) {
	for _, group := range r.Nodes {
		if group.Phase == wanted {
			count += group.Count
		}
	}
	return count
}

// Phases calls a function with each phase, and the number of nodes in it.
func (r Report) Phases(each func(phase string, count int)) {
	for _, rule := range phases {
		each(string(rule.phase), r.count(rule.phase))
	}
}
