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
)

// Nodes are held by reservations, which leave an admin's drains alone. A busy node's reservation begins
// when its last job reaches its time limit, so shorter jobs still start there.

// holdKind is the part of a reservation's name that says what it is for. One that begins later has its time there.
type holdKind string

const (
	inWave    holdKind = "wave"
	inCommand holdKind = "command"
	// halfChanged is for nodes whose wave has failed or was killed.
	halfChanged holdKind = "held"
	// leaving is for nodes that go out of slurm.conf. The controller drops a reservation that has such a node.
	leaving holdKind = "leaving"
	fromNow holdKind = "now"
)

// mostLaterHolds bounds the reservations that begin later, since each is work for Slurm's scheduler.
const mostLaterHolds = 8

const holdPrefix = "gresgen-"

// parseHoldName returns nothing for a reservation that is not gresgen's.
func parseHoldName(name string) (id string, kind holdKind) {
	rest, isOurs := strings.CutPrefix(name, holdPrefix)
	if !isOurs {
		return "", ""
	}
	id, rest, _ = strings.Cut(rest, "-")
	word, _, _ := strings.Cut(rest, "-")
	return id, holdKind(word)
}

// start returns when a hold of this kind begins, or the zero time.
func (k holdKind) start() time.Time {
	if seconds, err := strconv.ParseInt(string(k), 10, 64); err == nil {
		return time.Unix(seconds, 0)
	}
	return time.Time{}
}

// reservationsFor returns several if the nodes' names do not fit on one command line.
func (e *engine) reservationsFor(kind holdKind, nodes hostlist.Group) (reservations []control.Reservation) {
	for i, part := range control.Split(nodes) {
		r := control.Reservation{Name: holdPrefix + e.plan.ID + "-" + string(kind), Nodes: part, Start: kind.start(), User: e.settings.testUser}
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

// hold reserves a wave, which may be empty, and each other node from the time that suits it.
func (e *engine) hold(wave hostlist.Group) error {
	kinds := e.necessaryHolds(wave)
	starts := map[string]time.Time{}
	for _, node := range e.worthWaitingFor(wave) {
		if _, isHeld := kinds[node]; !isHeld {
			starts[node] = e.startOfHold(node)
		}
	}
	e.alignJoiningNodes(starts)
	now := e.cluster.Now()
	times := chooseTimes(e.laterHolds(), slices.Collect(maps.Values(starts)), now)
	for node, start := range starts {
		kinds[node] = fromNow
		if start.After(now) {
			kinds[node] = holdKind(strconv.FormatInt(firstFrom(times, start).Unix(), 10))
		}
	}
	return e.reserve(kinds)
}

// releaseOthers keeps only the necessary holds.
func (e *engine) releaseOthers() error { return e.reserve(e.necessaryHolds(nil)) }

// necessaryHolds has the nodes that must get no job, even after the roll-out has stopped.
func (e *engine) necessaryHolds(wave hostlist.Group) map[string]holdKind {
	kinds := map[string]holdKind{}
	isInWave := hostlist.Set(wave)
	for _, node := range where(e.names, e.needsEmpty) {
		switch {
		case e.runsCommand(node):
			kinds[node] = inCommand
		case e.state.GoesBack && e.plan.Nodes[node].IsNew && (isInWave[node] || e.state.Nodes[node].isUnderWay()):
			kinds[node] = leaving
		case isInWave[node]:
			kinds[node] = inWave
		case e.state.Nodes[node].isUnderWay():
			kinds[node] = halfChanged
		case e.isUrgent(node):
			kinds[node] = fromNow
		}
	}
	return kinds
}

// worthWaitingFor returns the nodes that one of the next waves can take. To reserve any other would only idle it.
func (e *engine) worthWaitingFor(wave hostlist.Group) hostlist.Group {
	nodes := where(hostlist.Without(e.pending(), wave), func(node string) bool {
		return e.needsEmpty(node) && (e.obstacle == "" || !e.needsController(node))
	})
	room := e.settings.maxNodes
	if e.plan.Runs() && !e.state.IsProven {
		room = 1
	}
	room = max(room-len(wave), 0)
	if len(nodes) <= room || len(e.mustJoin) > 0 {
		return nodes
	}
	slices.SortStableFunc(nodes, func(a, b string) int { return e.emptyBy[a].Compare(e.emptyBy[b]) })
	return nodes[:room]
}

func (e *engine) startOfHold(node string) time.Time {
	start := e.emptyBy[node]
	// Slurm takes a job without a time limit for one of a year. Such a hold keeps only its like off the node.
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

// laterHolds returns when this roll-out's reservations begin, for those that have a time.
func (e *engine) laterHolds() (times []time.Time) {
	for _, reservation := range e.view.Reservations {
		if id, kind := parseHoldName(reservation.Name); id == e.plan.ID && !kind.start().IsZero() {
			times = append(times, kind.start())
		}
	}
	return times
}

// chooseTimes returns a few times, sorted, of which one is at or after each wanted one. It keeps those
// that are in use, so that a node's hold does not move away from it as it takes short jobs.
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
	if len(times) > mostLaterHolds {
		times = slices.Delete(times, mostLaterHolds-1, len(times)-1)
	}
	for len(times) < mostLaterHolds {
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

// reserve makes the roll-out's reservations hold exactly some nodes, as far as the controller knows those.
func (e *engine) reserve(kinds map[string]holdKind) error {
	var byKind hostlist.Groups[holdKind]
	for _, node := range hostlist.Sorted(slices.Collect(maps.Keys(kinds))) {
		if _, isKnown := e.view.Nodes[node]; isKnown {
			byKind.Add(kinds[node], node)
		}
	}
	var wanted []control.Reservation
	for kind, nodes := range byKind.All() {
		wanted = append(wanted, e.reservationsFor(kind, nodes)...)
	}
	// No reservation may exist that a later run cannot find.
	if len(wanted) > 0 || e.store.saved != nil {
		if err := e.save(); err != nil && len(hostlist.Without(slices.Collect(maps.Keys(kinds)), e.reserved())) > 0 {
			return err
		}
	}
	for try := 1; ; try++ {
		err := e.applyReservations(wanted)
		if err == nil || try == tries {
			return errlist.Prefix("cannot change the reservations", err)
		}
		// A call that has failed may still have had its effect.
		e.cluster.Sleep(e.ctx, time.Second)
		_ = e.look()
	}
}

// reserved returns the nodes that this roll-out has in any reservation.
func (e *engine) reserved() (nodes []string) {
	for _, reservation := range e.view.Reservations {
		if id, _ := parseHoldName(reservation.Name); id == e.plan.ID {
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
		if id, _ := parseHoldName(old.Name); id == e.plan.ID && (len(r.Nodes) != len(old.Nodes) || len(r.Nodes) == 0) {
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
	if err := e.cluster.Reserve(e.ctx, r, e.reservation(r.Name).Name != ""); err != nil {
		return err
	}
	e.view.Reservations = slices.DeleteFunc(e.view.Reservations, func(old control.Reservation) bool { return old.Name == r.Name })
	if len(r.Nodes) > 0 {
		e.view.Reservations = append(e.view.Reservations, r)
	}
	return nil
}
