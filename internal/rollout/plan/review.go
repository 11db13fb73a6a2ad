package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// What an admin reviews of a node is what becomes of each device. Minors may move and other
// changes may pass meanwhile, so the text of the lines is not compared.

// Describe returns a node's GPUs and slices, without what may change at any boot.
func Describe(inv *inventory.Inventory) string {
	var parts []string
	for _, gpu := range inv.GPUs {
		parts = append(parts, string(gpu.PCI)+" "+layoutOf(gpu))
	}
	for _, fault := range inv.Faults {
		if fault.Kind != inventory.FaultMissingFile {
			parts = append(parts, strings.TrimSpace(string(fault.PCI)+" "+string(fault.Kind)))
		}
	}
	return strings.Join(parts, ", ")
}

// Layout is Describe for comparing nodes, which may have their GPUs at other addresses.
func Layout(inv *inventory.Inventory) string {
	var gpus []string
	for _, gpu := range inv.GPUs {
		gpus = append(gpus, layoutOf(gpu))
	}
	return counted(gpus)
}

func layoutOf(gpu inventory.GPU) string {
	if !gpu.MIG {
		return gpu.Model
	}
	var profiles []string
	for _, slice := range gpu.Slices {
		profiles = append(profiles, slice.Profile)
	}
	return gpu.Model + " (" + cmp.Or(counted(profiles), "no slices") + ")"
}

// counted writes items as in "2 x a, 1 x b".
func counted(items []string) string {
	counts := map[string]int{}
	for _, item := range items {
		counts[item]++
	}
	var parts []string
	for _, item := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[item], " x ", item))
	}
	return strings.Join(parts, ", ")
}

// ChangesOf returns what is true of a node after a change, and was not before.
func ChangesOf(found *impact.Impact, target slurm.Target) []string {
	before := hostlist.Set(factsOf(found.Before, target))
	return slices.DeleteFunc(factsOf(found.After, target), func(fact string) bool { return before[fact] })
}

func factsOf(site *slurm.Site, target slurm.Target) []string {
	def := site.Conf.Def(target.Name)
	if def == nil {
		return nil
	}
	model := site.Resolve(target)
	uses := map[inventory.Device]string{}
	shares := map[inventory.Device]string{}
	for _, bound := range model.Bound(slurm.GPU) {
		uses[bound.Device] = "is offered as " + cmp.Or(bound.Type, slurm.GPU)
	}
	for _, bound := range model.Fences() {
		uses[bound.Device] = "is fenced"
	}
	for _, name := range []string{slurm.MPS, slurm.Shard} {
		for _, bound := range model.Bound(name) {
			shares[bound.Device] = fmt.Sprintf("has %s:%d", name, bound.Count)
		}
	}
	facts := []string{"the node has Features=" + def.Text("Features")}
	for _, d := range target.Inv.Devices() {
		name := strings.TrimSpace("GPU " + string(d.GPU.PCI) + " " + d.Profile())
		facts = append(facts, name+" "+cmp.Or(uses[d], "is in no GRES"))
		if strings.HasPrefix(uses[d], "is offered") {
			facts = append(facts, name+" "+cmp.Or(shares[d], "has no shares"))
		}
	}
	return hostlist.Sorted(facts)
}

// Summary sums a change up in one line.
func Summary(found *impact.Impact) string {
	var emptied []string
	var total impact.Restart
	for node, restart := range found.Restarts {
		total.Leaving += restart.Leaving
		total.Entering += restart.Entering
		total.LeavingSlices += restart.LeavingSlices
		total.EnteringSlices += restart.EnteringSlices
		total.Controller = total.Controller || restart.Controller
		if restart.Slurmd {
			emptied = append(emptied, node)
		}
	}
	var parts []string
	add := func(count int, noun, singular, plural string) {
		if count == 1 {
			parts = append(parts, "1 "+noun+" "+singular)
		} else if count > 1 {
			parts = append(parts, text.Count(count, noun)+" "+plural)
		}
	}
	add(total.Leaving-total.LeavingSlices, "GPU", "leaves service", "leave service")
	add(total.LeavingSlices, "slice", "leaves service", "leave service")
	add(total.Entering-total.EnteringSlices, "GPU", "enters service", "enter service")
	add(total.EnteringSlices, "slice", "enters service", "enter service")
	before, after := TypesOf(found.Before), TypesOf(found.After)
	if gone := hostlist.Without(before, after); len(gone) > 0 {
		parts = append(parts, "types that go: "+text.List(gone))
	}
	if fresh := hostlist.Without(after, before); len(fresh) > 0 {
		parts = append(parts, "new types: "+text.List(fresh))
	}

	var daemons []string
	if len(emptied) > 0 {
		parts = append(parts, text.Count(len(emptied), "node")+" must be empty ("+shortList(hostlist.Sorted(emptied))+")")
		daemons = append(daemons, "slurmd there")
	}
	if found.Has(impact.NodeAdded) {
		daemons = append(daemons, "every other slurmd")
	}
	if total.Controller {
		daemons = append(daemons, "slurmctld")
	}
	if len(daemons) == 0 {
		return strings.Join(append(parts, "no daemon restarts"), "; ")
	}
	return text.Line(strings.Join(append(parts, "restarts: "+text.List(daemons)), "; "))
}

// TypesOf returns the types of all of a site's GPUs.
func TypesOf(site *slurm.Site) []string { return site.Conf.TypesOn(site.Conf.Nodes) }
