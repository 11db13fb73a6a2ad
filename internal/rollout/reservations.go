package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
	"gresgen/internal/verify"
)

// A reservation says when a node will be taken. That of a busy node begins when its last job
// reaches its time limit, so shorter jobs still start there.

// reservationKind is the part of a reservation's name that says what it is for. One that begins later has its time there.
type reservationKind string

const (
	forWave    reservationKind = "wave"
	forCommand reservationKind = "command"
	// forAdmin is for nodes that have failed, or whose result has to be accepted.
	forAdmin reservationKind = "held"
	// leaving is for nodes that go out of slurm.conf. The controller drops a reservation that has such a node.
	leaving reservationKind = "leaving"
	fromNow reservationKind = "now"
)

// mostLaterReservations bounds the reservations that begin later, since each is work for Slurm's scheduler.
const mostLaterReservations = 8

const reservationPrefix = "gresgen-"

// parseReservationName returns nothing for a reservation that is not gresgen's.
func parseReservationName(name string) (id string, kind reservationKind) {
	rest, isOurs := strings.CutPrefix(name, reservationPrefix)
	if !isOurs {
		return "", ""
	}
	id, rest, _ = strings.Cut(rest, "-")
	word, _, _ := strings.Cut(rest, "-")
	return id, reservationKind(word)
}

// start returns when a reservation of this kind begins, or the zero time.
func (k reservationKind) start() time.Time {
	if seconds, err := strconv.ParseInt(string(k), 10, 64); err == nil {
		return time.Unix(seconds, 0)
	}
	return time.Time{}
}

// reservationsFor returns several if the nodes' names do not fit on one command line.
func (e *engine) reservationsFor(kind reservationKind, nodes hostlist.Group) (reservations []control.Reservation) {
	for i, part := range control.Split(nodes) {
		r := control.Reservation{Name: reservationPrefix + e.plan.ID + "-" + string(kind), Nodes: part, Start: kind.start(), User: e.settings.testUser}
		if i > 0 {
			r.Name += fmt.Sprint("-", i+1)
		}
		if e.version.Has(slurm.CommentsReservations) {
			r.Comment = "GPUs are being changed; see gresgen rollout"
		}
		reservations = append(reservations, r)
	}
	return reservations
}

// allReservations has the nodes that are taken, and each other one from the time that suits it.
func (e *engine) allReservations() map[string]reservationKind {
	kinds := e.necessaryReservations()
	starts := map[string]time.Time{}
	for _, node := range e.worthReserving() {
		if _, isReserved := kinds[node]; !isReserved {
			starts[node] = e.startOfReservation(node)
		}
	}
	e.alignJoiningNodes(starts)
	now := e.cluster.Now()
	times := chooseTimes(e.laterStarts(), slices.Collect(maps.Values(starts)), now)
	for node, start := range starts {
		kinds[node] = fromNow
		if start.After(now) {
			kinds[node] = reservationKind(strconv.FormatInt(firstFrom(times, start).Unix(), 10))
		}
	}
	return kinds
}

// necessaryReservations has the nodes that must get no job, even after the roll-out has stopped.
func (e *engine) necessaryReservations() map[string]reservationKind {
	kinds := map[string]reservationKind{}
	others := e.othersReservations()
	for _, node := range where(e.names, e.needsEmpty) {
		switch record := e.state.Nodes[node]; {
		// This may last for days, and its drain is enough.
		case record.Phase.rule().reservation == forAdmin && others[node].Name != "" && !e.isUrgent(node):
		case record.commandHas(running):
			kinds[node] = forCommand
		case record.Phase.isTaken() && e.isLeaving(node):
			kinds[node] = leaving
		case record.Phase.isTaken():
			kinds[node] = record.Phase.rule().reservation
		case e.isUrgent(node):
			kinds[node] = fromNow
		}
	}
	return kinds
}

// worthReserving returns the waiting nodes that will be taken next. To reserve any other would only idle it.
func (e *engine) worthReserving() hostlist.Group {
	others := e.othersReservations()
	nodes := where(e.in(waiting), func(node string) bool {
		return e.needsEmpty(node) && others[node].Name == "" && e.state.Nodes[node].Wait.rule().isReserved
	})
	room := e.settings.maxNodes
	// It may be days until an admin accepts the first node.
	if e.plan.Runs() && len(e.state.Accepted) == 0 {
		room = 1
	}
	room = max(room-len(e.in(taken, inCommand, ready, changing, tested)), 0)
	if len(nodes) <= room || len(e.mustJoin) > 0 {
		return nodes
	}
	slices.SortStableFunc(nodes, func(a, b string) int { return e.emptyBy[a].Compare(e.emptyBy[b]) })
	return nodes[:room]
}

func (e *engine) startOfReservation(node string) time.Time {
	start := e.emptyBy[node]
	// Slurm takes a job without a time limit for one of a year. This reservation keeps out only other jobs without a time limit.
	const farAhead = 180 * 24 * time.Hour
	if limit := e.cluster.Now().Add(farAhead).Truncate(farAhead / 4); start.After(limit) {
		start = limit
	}
	if e.needsController(node) {
		return later(start, e.nextRestart())
	}
	return start
}

// alignJoiningNodes lets nodes run jobs for as long as they would have to wait for one that must join them.
func (e *engine) alignJoiningNodes(starts map[string]time.Time) {
	var last time.Time
	for node := range e.mustJoin {
		last = later(last, starts[node])
	}
	for node, start := range starts {
		if e.needsController(node) {
			starts[node] = later(start, last)
		}
	}
}

// laterStarts returns when this roll-out's reservations begin, for those that have a time.
func (e *engine) laterStarts() (times []time.Time) {
	for _, reservation := range e.view.Reservations {
		if id, kind := parseReservationName(reservation.Name); id == e.plan.ID && !kind.start().IsZero() {
			times = append(times, kind.start())
		}
	}
	return times
}

// chooseTimes returns a few times, sorted, of which one is at or after each wanted one. It keeps those
// that are in use, so that a node's reservation does not move away from it as it takes short jobs.
func chooseTimes(inUse, wanted []time.Time, now time.Time) (times []time.Time) {
	wanted = slices.DeleteFunc(wanted, func(t time.Time) bool { return !t.After(now) })
	for i, t := range wanted {
		// A reservation's name has whole seconds.
		wanted[i] = t.Add(time.Second - 1).Truncate(time.Second)
	}
	if len(wanted) == 0 {
		return nil
	}
	slices.SortFunc(wanted, time.Time.Compare)
	slices.SortFunc(inUse, time.Time.Compare)
	last := wanted[len(wanted)-1]
	for _, t := range wanted {
		times = append(times, cmp.Or(firstFrom(inUse, t), last))
	}
	times = slices.CompactFunc(times, time.Time.Equal)
	if len(times) > mostLaterReservations {
		times = slices.Delete(times, mostLaterReservations-1, len(times)-1)
	}
	for len(times) < mostLaterReservations {
		isOnTime := func(t time.Time) bool { return firstFrom(times, t).Sub(t) <= time.Minute }
		delayed := slices.DeleteFunc(slices.Clone(wanted), isOnTime)
		if len(delayed) == 0 {
			break
		}
		times = append(times, delayed[len(delayed)/2])
		slices.SortFunc(times, time.Time.Compare)
	}
	return times
}

// firstFrom returns the first of some sorted times that is not before another, or the zero time.
func firstFrom(times []time.Time, from time.Time) time.Time {
	if i, _ := slices.BinarySearchFunc(times, from, time.Time.Compare); i < len(times) {
		return times[i]
	}
	return time.Time{}
}

// reserve makes the roll-out's reservations have exactly some nodes, as far as the controller knows those.
func (e *engine) reserve(kinds map[string]reservationKind) error {
	var byKind hostlist.Groups[reservationKind]
	for _, node := range hostlist.Sorted(slices.Collect(maps.Keys(kinds))) {
		if _, isKnown := e.view.Nodes[node]; isKnown {
			byKind.Add(kinds[node], node)
		}
	}
	var wanted []control.Reservation
	for kind, nodes := range byKind.All() {
		wanted = append(wanted, e.reservationsFor(kind, nodes)...)
	}
	for try := 1; ; try++ {
		err := e.applyReservations(wanted)
		if err == nil || try == tries {
			return errlist.Prefix("cannot change the reservations", err)
		}
		// A call that has failed may still have had its effect.
		_ = e.cancelTestJobs()
		e.cluster.Sleep(e.ctx, time.Second)
		_ = e.look()
	}
}

// cancelTestJobs ends those that a kill has left, or that the controller has remembered through a power cut.
// Such a job keeps its node busy, and its reservation from being deleted.
func (e *engine) cancelTestJobs() error {
	for _, reservation := range e.view.Reservations {
		if id, kind := parseReservationName(reservation.Name); id == e.plan.ID && kind == forWave {
			cancel := func() error { return e.cluster.CancelIn(e.ctx, reservation.Name, verify.JobPrefix) }
			if err := e.retry(cancel); err != nil {
				return errlist.Prefix("cannot cancel the earlier test jobs", err)
			}
		}
	}
	return nil
}

// reserved returns the nodes that this roll-out has in any reservation.
func (e *engine) reserved() (nodes []string) {
	for _, reservation := range e.view.Reservations {
		if id, _ := parseReservationName(reservation.Name); id == e.plan.ID {
			nodes = append(nodes, reservation.Nodes...)
		}
	}
	return nodes
}

// applyReservations adds each node to its new reservation before it takes it out of its old one.
func (e *engine) applyReservations(wanted []control.Reservation) error {
	for _, r := range wanted {
		if old := e.reservation(r.Name); len(hostlist.Without(r.Nodes, old.Nodes)) > 0 {
			r.Nodes = hostlist.Sorted(slices.Concat(r.Nodes, old.Nodes))
			if err := e.setReservation(r); err != nil {
				return err
			}
		}
	}
	for _, old := range slices.Clone(e.view.Reservations) {
		r := control.Reservation{Name: old.Name}
		if i := slices.IndexFunc(wanted, func(other control.Reservation) bool { return other.Name == old.Name }); i >= 0 {
			r = wanted[i]
		}
		if id, _ := parseReservationName(old.Name); id == e.plan.ID && (len(r.Nodes) != len(old.Nodes) || len(r.Nodes) == 0) {
			if err := e.setReservation(r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *engine) reservation(name string) control.Reservation {
	for _, r := range e.view.Reservations {
		if r.Name == name {
			return r
		}
	}
	return control.Reservation{}
}

// setReservation also keeps the view true.
func (e *engine) setReservation(r control.Reservation) error {
	defer e.noteUnsaved()
	if err := e.cluster.Reserve(e.ctx, r, e.reservation(r.Name).Name != ""); err != nil {
		return err
	}
	e.view.Reservations = slices.DeleteFunc(e.view.Reservations, func(old control.Reservation) bool { return old.Name == r.Name })
	if len(r.Nodes) > 0 {
		e.view.Reservations = append(e.view.Reservations, r)
	}
	return nil
}
