package sitesync

import (
	"fmt"
	"slices"

	"gresgen/internal/change/impact"
	"gresgen/internal/devices"
	"gresgen/internal/policy"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// spreadingFence finds an --exclude that is meant for one node's lost GPU, and would
// also fence the working GPUs that other nodes have at the same address.
type spreadingFence struct {
	// All are keyed by the selector's origin.
	lost, healthy, byPlace hostlist.Groups[string]
}

func (f *spreadingFence) add(n *node) {
	for _, hiding := range slices.Concat(n.asked.Exclude, n.asked.Omit) {
		leavesService := func(slot *devices.Slot) bool {
			return slot.WasOffered() && slot.Use != devices.Offer && hiding.Matches(slot.Device)
		}
		if policy.IsFlag(hiding.Origin) && slices.Contains(n.asked.Places, hiding.Origin) && slices.ContainsFunc(n.table.Slots, leavesService) {
			f.byPlace.Add(hiding.Origin, n.Name)
		}
	}
	for _, excluded := range n.asked.Exclude {
		for _, slot := range n.table.Slots {
			switch {
			case n.isEmpty(), !excluded.Matches(slot.Device):
			case !slot.Works():
				f.lost.Add(excluded.Origin, n.Name)
			case slot.WasOffered():
				f.healthy.Add(excluded.Origin, n.Name)
			}
		}
	}
}

func (f *spreadingFence) refusal() error {
	for origin, lost := range f.lost.All() {
		isLost := hostlist.Set(lost)
		healthy := slices.DeleteFunc(f.healthy.Of(origin), func(node string) bool { return isLost[node] })
		if len(healthy) > 0 {
			return fmt.Errorf("%s picks a lost GPU of %s, but also working GPUs of %s; add --nodes %s",
				origin, lost, healthy, text.ShellWord(lost.String()))
		}
	}
	return nil
}

// report is for a flag that names a place, which means another GPU on each node.
func (f *spreadingFence) report(found *impact.Impact) {
	for origin, nodes := range f.byPlace.All() {
		if len(nodes) > 1 {
			what := origin + " takes a GPU out of service on each of " + text.Count(len(nodes), "node")
			found.Add(impact.Effect{Kind: impact.PlaceOnManyNodes, What: what, Fix: "say which nodes you mean with --nodes"}, nodes...)
		}
	}
}
