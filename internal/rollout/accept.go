package rollout

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/change/deliver"
	"gresgen/internal/change/impact"
	"gresgen/internal/change/output"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/rollout/remote"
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
	// Devices says which GPU has which slices.
	Devices string `json:"devices,omitempty"`
	// Parts are its GPUs and its NVLinks. Faults are those of its probe.
	Parts  []string `json:"parts"`
	Faults []string `json:"faults,omitempty"`
	// OwnFile is the checksum of the node's gres.conf, if that is not one of the controller's.
	OwnFile string `json:"own_file,omitempty"`
	// HasCUDA says that CUDA starts. It is known only of the node before the command.
	HasCUDA bool `json:"has_cuda,omitempty"`
	// hasMIG says that the node may lack NVLinks for no fault, since a GPU in MIG mode reports none.
	hasMIG bool
}

func hardwareOf(site *slurm.Site, target slurm.Target) hardware {
	inv := target.Inv
	kind := plan.Layout(inv) + " as Gres=" + site.Conf.Def(target.Name).Offers.Sorted().String()
	found := hardware{Kind: kind, Driver: inv.Driver, Devices: plan.Describe(inv)}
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

// judgeResults is for nodes on which the command is over. One that does not answer stays as it is.
func (e *engine) judgeResults(nodes hostlist.Group) error {
	for _, node := range nodes {
		if e.site.Conf.Def(node) == nil {
			e.fail(node, goneFromSlurmConf)
		} else if e.state.Nodes[node].commandHas(unknown) && !e.state.GivesUp {
			e.fail(node, "it is not known whether the command has finished there; look at the node, "+
				"run the command by hand if it has not, and go on with: "+e.store.commandFor(Accept))
		}
	}
	nodes = where(nodes, func(node string) bool { return e.state.Nodes[node].Phase == inCommand })
	// The record of the TaskProlog has each slice's UUID. A node on which this fails has a fault that the probe shows.
	e.insist(nodes, remote.Link{})
	nodes = e.withWorkingCUDA(nodes)
	targets, problems := e.probe(nodes)
	result, refused := e.request(e.site, targets)
	// A command may write the node's own gres.conf. The controller's files do not show what that does.
	for node, sum := range e.ownFiles(nodes) {
		if record := e.state.Nodes[node]; sum != record.Command.Before.OwnFile {
			record.NeedsController = true
		}
	}
	for _, node := range nodes {
		if problems[node] != nil && !e.hosts.isSilent(node) {
			e.fail(node, problems[node].Error())
		}
	}
	for _, target := range targets {
		if err := refused[target.Name]; err != nil {
			e.fail(target.Name, refusalOf(target.Name, err))
		} else if err := e.judgeResult(result.Impact, target); err != nil {
			return err
		}
	}
	return nil
}

// ownFiles gives "" for a node that has one of the texts that the controller has had.
func (e *engine) ownFiles(nodes []string) map[string]string {
	compare := remote.Compare{Paths: []string{e.site.Gres.Path}}
	sums := map[string]string{}
	for node, answer := range e.insist(nodes, compare) {
		sums[node] = "unknown"
		if copies := compare.Read(answer); copies != nil {
			sums[node] = copies[0].Sum
		}
		if e.state.Versions[sums[node]] || sums[node] == emptySum {
			sums[node] = ""
		}
	}
	return sums
}

// withWorkingCUDA includes the nodes on which CUDA did not start before the command either.
// Fabric Manager can take a while after a boot, so a node fails only after WAIT_SECONDS.
func (e *engine) withWorkingCUDA(nodes hostlist.Group) hostlist.Group {
	hadCUDA := where(nodes, func(node string) bool { return e.state.Nodes[node].Command.Before.HasCUDA })
	answers := e.ask(hadCUDA, remote.StartCUDA{})
	lacking := where(hadCUDA, func(node string) bool { return !answers[node].Succeeded() })
	now := e.cluster.Now()
	for _, node := range where(lacking, func(node string) bool { return answers[node].IsWhole }) {
		command := e.state.Nodes[node].Command
		if command.lacksCUDASince.IsZero() {
			command.lacksCUDASince = now
		}
		if now.Sub(command.lacksCUDASince) >= e.settings.wait {
			e.fail(node, "CUDA no longer starts: "+strings.TrimPrefix(answers[node].Problem(), "gresgen: error: "))
		}
	}
	return hostlist.Without(nodes, lacking)
}

// judgeResult makes a node ready, unless it is damaged, unlike the first of its kind, or not yet accepted.
func (e *engine) judgeResult(found *impact.Impact, target slurm.Target) error {
	node := target.Name
	record := e.state.Nodes[node]
	before, after := record.Command.Before, hardwareOf(found.After, target)
	result := after.Kind + " with the driver " + after.Driver
	accepted := e.state.Accepted[before.Kind]
	restart, changes := found.Restarts[node]
	switch damage := after.damageSince(before); {
	case damage != "":
		e.fail(node, damage)
		return nil
	case accepted == result, e.state.GivesUp && !changes:
	case e.state.GivesUp:
		e.fail(node, "back cannot undo the command; undo it by hand and go back again, or go on")
		return nil
	case accepted != "":
		e.fail(node, "it has come out as "+result+", but the first of its kind as "+accepted)
		return nil
	// A later kind of node that keeps its lines has nothing new to show.
	case e.settings.acceptsUnseen, len(e.state.Accepted) > 0 && !changes:
		e.state.Accepted[before.Kind] = result
	default:
		e.state.Shown[before.Kind] = result
		return e.show(target)
	}
	restart.Slurmd = true
	record.Review = &plan.Group{Restart: restart, Hardware: cmp.Or(after.Devices, noDevices), Changes: plan.ChangesOf(found, target)}
	// Under AutoDetect, the devices can change while the lines stay.
	record.NeedsController = record.NeedsController || restart.Controller || after.Devices != before.Devices
	e.state.SparesController = !record.NeedsController
	e.move(ready, node)
	return nil
}

// show prints what follows from the command on one node, and lets that node wait for the admin.
func (e *engine) show(target slurm.Target) error {
	node := target.Name
	e.move(shown, node)
	result, err := e.tryRequest(e.site, []slurm.Target{target})
	if err != nil {
		return err
	}
	found := result.Impact
	lines := []string{node + " now has the driver " + target.Inv.Driver + ", and its lines stay as they are"}
	if len(result.Files) > 0 {
		patch := output.Patch(filepath.Dir(e.plan.SlurmConf), deliver.Changes(e.site, result.Files))
		lines = []string{plan.Summary(found), strings.TrimSuffix(patch, "\n")}
		for _, said := range result.Notices {
			lines = append(lines, string(said.Severity)+": "+said.String())
		}
	}
	// The other nodes of its kind will come out the same.
	final := offersOf(found.After)
	for _, other := range e.pending() {
		if final[other].SameAs(e.site.Conf.Def(node).Offers) {
			final[other] = found.After.Conf.Def(node).Offers
		}
	}
	stranded, err := e.whatIsStranded(e.site, final)
	whole := plainText(append(lines, stranded...))
	if e.state.ShownText == nil {
		e.state.ShownText = map[string]string{}
	}
	e.state.ShownText[e.state.Nodes[node].Kind] = whole
	e.say(whole)
	return err
}
