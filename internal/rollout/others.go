package rollout

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text/hostlist"
)

// What else acts on a node: other people's reservations, power saving, and reboots that Slurm has been asked for.

// othersReservations gives each node the first of someone else's that has not ended. While that lasts, one of
// gresgen's over it makes Slurm refuse its jobs. A maintenance window for all of the roll-out's nodes does not count.
func (e *engine) othersReservations() map[string]control.Reservation {
	first := map[string]control.Reservation{}
	known := where(e.names, func(node string) bool { return e.view.Nodes[node].Name != "" })
	for _, reservation := range e.view.Reservations {
		id, _ := parseReservationName(reservation.Name)
		if id != "" || !reservation.End.After(e.cluster.Now()) {
			continue
		}
		if reservation.IsMaintenance && len(hostlist.Without(known, reservation.Nodes)) == 0 {
			continue
		}
		for _, node := range reservation.Nodes {
			if earlier, hasOne := first[node]; !hasOne || reservation.Start.Before(earlier.Start) {
				first[node] = reservation
			}
		}
	}
	return first
}

// awaitsSlurm reports whether Slurm will reboot a node or switch it off as soon as it is empty, or is doing so.
func (e *engine) awaitsSlurm(node string) bool {
	return e.view.Nodes[node].Is("REBOOT_REQUESTED", "REBOOT_ISSUED", "POWER_DOWN", "POWERING_UP")
}

// Neither a reservation nor a drain keeps power saving from a node. An exception that is set with scontrol
// does, but only until the controller restarts, and a second later the node can be off. So only slurm.conf counts.

func (e *engine) howToStayOn(nodes hostlist.Group) string {
	setting := "SuspendExcNodes=" + nodes.String()
	if e.version.Has(slurm.ExemptsStatesFromPowerSaving) {
		setting = "SuspendExcStates=DRAIN"
	}
	return "add " + setting + " to slurm.conf, run `scontrol reconfigure`, and run this again"
}

// suspendTimes has the nodes that power saving may switch off, by the files or by what the controller has now.
func (e *engine) suspendTimes() map[string]time.Duration {
	times := e.site.Conf.SuspendTimes(func(key string) string { return e.site.Conf.Get(key).Value })
	maps.Copy(times, e.site.Conf.SuspendTimes(func(key string) string { return e.config.Fields[key] }))
	return times
}

// refusePowerSaving is for a command, after which a node can wait for days.
func (e *engine) refusePowerSaving() error {
	times := e.suspendTimes()
	nodes := where(e.unfinished(), func(node string) bool {
		_, maySleep := times[node]
		return maySleep && e.needsCommand(node)
	})
	if len(nodes) == 0 {
		return nil
	}
	return fmt.Errorf("power saving could switch %s off during the command; %s", nodes, e.howToStayOn(nodes))
}

// leaveOutDrowsy takes empty nodes, and leaves those out that power saving could switch off before they are given back.
// An urgent fence takes its node anyway.
func (e *engine) leaveOutDrowsy(nodes hostlist.Group) (hasLeftOut bool) {
	times := e.suspendTimes()
	waveEnds := e.cluster.Now().Add(2 * e.settings.wait)
	drowsy := where(nodes, func(node string) bool {
		idleFor, maySleep := times[node]
		if !maySleep || !e.needsEmpty(node) || e.isAsleep(node) || e.isUrgent(node) || e.state.Nodes[node].Phase != waiting {
			return false
		}
		return e.needsCommand(node) || e.view.Nodes[node].LastBusy.Add(idleFor).Before(waveEnds)
	})
	if len(drowsy) == 0 {
		return false
	}
	why := "power saving could switch it off during its change; " + e.howToStayOn(where(e.names, e.needsEmpty))
	for _, node := range drowsy {
		e.state.Nodes[node].Wait = wait{Kind: leftOut, Detail: why}
	}
	e.say(strings.Join(e.state.describe(drowsy), "\n"))
	return true
}
