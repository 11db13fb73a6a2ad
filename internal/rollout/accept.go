package rollout

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"gresgen/generator/inventory"
	"gresgen/internal/change/deliver"
	"gresgen/internal/change/output"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// How the result of --run is reviewed: an admin accepts the first node of each kind, and the others must come out the same.

// hardware is what is compared of a node before and after the command.
type hardware struct {
	// Kind is the same for nodes that are alike.
	Kind   string `json:"kind"`
	Driver string `json:"driver"`
	// Parts are its GPUs and its NVLinks. Faults are those of its probe.
	Parts  []string `json:"parts"`
	Faults []string `json:"faults,omitempty"`
	// hasMIG says that the node may lack NVLinks for no fault, since a GPU in MIG mode reports none.
	hasMIG bool
}

func (w *wave) hardwareOf(site *slurm.Site, node string) hardware {
	inv := w.targets[node].Inv
	found := hardware{Kind: plan.Layout(inv) + " as Gres=" + site.Conf.Def(node).Offers.Sorted().String(), Driver: inv.Driver}
	for _, gpu := range inv.GPUs {
		found.Parts = append(found.Parts, "GPU "+string(gpu.PCI))
		found.hasMIG = found.hasMIG || gpu.MIG
		for peer, count := range gpu.NVLinks {
			for i := range count {
				found.Parts = append(found.Parts, fmt.Sprintf("%s%d from %s to %s", linkPart, i+1, gpu.PCI, peer))
			}
		}
	}
	found.Parts = hostlist.Sorted(found.Parts)
	for _, fault := range inv.Faults {
		if fault.Kind != inventory.FaultMissingFile {
			found.Faults = append(found.Faults, fault.Cause())
		}
	}
	return found
}

const linkPart = "NVLink "

// damageSince returns "" if the command has broken nothing.
func (h hardware) damageSince(before hardware) string {
	lost := hostlist.Without(before.Parts, h.Parts)
	if h.hasMIG {
		lost = where(lost, func(part string) bool { return !strings.HasPrefix(part, linkPart) })
	}
	if faults := hostlist.Without(h.Faults, before.Faults); len(faults) > 0 {
		return "the probe finds a fault after the command: " + text.List(faults)
	}
	if len(lost) > 0 {
		return "this is gone after the command: " + text.List(lost)
	}
	return ""
}

// judgeOutcomes takes each node out of the wave that is damaged, unlike the first, or not yet accepted.
func (w *wave) judgeOutcomes(result *sitesync.Result) error {
	for _, node := range w.nodes {
		before := w.state.Nodes[node].Command.Before
		after := w.hardwareOf(result.Impact.After, node)
		outcome := after.Kind + " with the driver " + after.Driver
		accepted, isAccepted := w.state.Accepted[before.Kind]
		_, changes := result.Impact.Restarts[node]
		switch damage := after.damageSince(before); {
		case damage != "":
			w.setAside(node, damage)
		case w.state.GoesBack && !changes, accepted == outcome:
		case w.state.GoesBack:
			w.drop(node)
			w.leaveOut(node, leftOut{why: "back cannot undo the command; undo it by hand and go back again, or go on", isMeant: true})
		case isAccepted:
			w.setAside(node, "it has come out as "+outcome+", but the first of its kind as "+accepted)
		case w.settings.acceptsUnseen:
			w.state.Accepted[before.Kind] = outcome
		default:
			w.state.Shown[before.Kind] = outcome
			if err := w.show(node); err != nil {
				return err
			}
		}
	}
	return nil
}

// show prints what follows from the command on one node, and lets that node wait for the admin.
func (w *wave) show(node string) error {
	w.drop(node)
	w.state.Nodes[node].Why = "waiting for you to accept its result"
	w.state.Nodes[node].Until = time.Time{}
	w.stops = append(w.stops, pause(node+" has run the command, and is held until you accept its result"))
	result, err := w.tryRequest(w.site, w.targetsOf([]string{node}))
	if err != nil {
		return err
	}
	found := result.Impact
	if len(result.Files) == 0 {
		w.say(node + " now has the driver " + w.targets[node].Inv.Driver + ", and its lines stay as they are")
		return nil
	}
	w.say(plan.Summary(found))
	w.say(output.Patch(filepath.Dir(w.plan.SlurmConf), deliver.Changes(w.site, result.Files)))
	for _, said := range result.Notices {
		w.say(string(said.Severity) + ": " + said.String())
	}
	staying := found.After.Conf.TypesOn(append(hostlist.Without(found.After.Conf.Nodes, w.pending()), node))
	return w.sayWhatIsStranded(hostlist.Without(w.site.Conf.TypesOn([]string{node}), staying))
}
