package generator

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// choose gives each device its state.
func (n *nodePlan) choose() error {
	sources := n.inv.Devices()
	if n.policy.DeviceNames == NamesStable {
		sources = devfile.StableOrder(n.inv)
	}
	for _, source := range sources {
		d := &device{Device: Device{Hardware: hardware(source), Index: -1}, source: source}
		d.State, d.Reason = n.stateByPolicy(source)
		if d.State == Scheduled && gpuname.IsForDisplay(source.GPU) {
			n.considerDisplay(d)
		}
		n.devices = append(n.devices, d)
		if d.State == Scheduled {
			n.scheduled = append(n.scheduled, d)
		}
	}
	n.addUnavailable()
	if len(n.scheduled) == 0 && !n.policy.AllowEmpty {
		return &HardwareError{
			Cause:  "no GPU is left to schedule",
			Remedy: "see `gresgen list`, or pass --allow-empty if that is meant",
		}
	}
	return nil
}

// stateByPolicy returns what the selectors make of a device, and why.
func (n *nodePlan) stateByPolicy(d inventory.Device) (state State, reason string) {
	use, by, isPicked := selector.Decide(n.policy.Include, n.policy.Exclude, n.policy.Omit, d)
	state = n.policy.Devices[d.ID()].State
	reason = "chosen earlier"
	if isPicked {
		state = stateOf[use]
		reason = text.Line(by.Origin)
	}
	switch state {
	case Fenced:
		return n.stateOfExcluded(), reason
	case Excluded:
		return Excluded, reason
	default:
		return Scheduled, ""
	}
}

var stateOf = map[selector.Use]State{selector.Offer: Scheduled, selector.Fence: Fenced, selector.Omit: Excluded}

func (n *nodePlan) stateOfExcluded() State {
	if n.policy.fence() == FenceOff {
		return Excluded
	}
	return Fenced
}

// considerDisplay excludes a card that can only drive a screen, and warns about any other that does.
func (n *nodePlan) considerDisplay(d *device) {
	gpu := d.source.GPU
	_, isIncluded := selector.Last(n.policy.Include, d.source)
	switch {
	case isIncluded:
	case gpuname.IsDisplayCard(gpu.Model) && n.policy.Devices[d.source.ID()].State == Scheduled:
	case gpuname.IsDisplayCard(gpu.Model):
		d.State = n.stateOfExcluded()
		d.Reason = "this model only drives a screen"
	default:
		n.warn("%s drives a display, and jobs will get it too; to keep them off it, pass --exclude %s",
			inventory.Device{GPU: gpu}, n.selectorFor(gpu))
	}
}

// selectorFor returns a lasting selector for just this GPU, ready for a shell.
func (n *nodePlan) selectorFor(gpu *inventory.GPU) string {
	name := "name:" + strings.Join(gpuname.Words(gpu.Model), " ")
	byName, err := ParseSelector(name)
	if err != nil {
		return string(gpu.PCI)
	}
	for i := range n.inv.GPUs {
		if other := &n.inv.GPUs[i]; other != gpu && byName.Matches(inventory.Device{GPU: other}) {
			return string(gpu.PCI)
		}
	}
	// The model's own spelling reads better, where it needs no escaping.
	if plain := strings.ReplaceAll(gpu.Model, " ", ""); slurm.CleanType(plain) == plain {
		name = "name:" + gpu.Model
	}
	return "'" + name + "'"
}

// prepareSelectors tells the selectors the node's types, and records which of them pick a device.
func (n *nodePlan) prepareSelectors() {
	typeOf := func(d inventory.Device) string { return cmp.Or(n.policy.Devices[d.ID()].Type, n.styledType(d)) }
	devices := devfile.AllDevices(n.inv)
	n.usage = selector.Usage{}
	prepare := func(s *Selector) {
		*s = s.WithTypes(typeOf)
		n.usage.Add(s.Origin, s, devices)
	}
	// The lists are the caller's, who may use them for other nodes too.
	p := n.policy
	for _, list := range []*[]Selector{&p.Exclude, &p.Include, &p.Omit} {
		*list = slices.Clone(*list)
		for i := range *list {
			prepare(&(*list)[i])
		}
	}
	for _, list := range []*[]ShareRule{&p.MPS, &p.Shards} {
		*list = slices.Clone(*list)
		for i := range *list {
			prepare(&(*list)[i].Selector)
		}
	}
	p.Types = slices.Clone(p.Types)
	for i := range p.Types {
		prepare(&p.Types[i].Selector)
	}
}

func (n *nodePlan) addUnavailable() {
	for _, fault := range n.inv.Faults {
		if !fault.Unavailable() {
			continue
		}
		gpu := devfile.GPUOf(fault)
		d := &device{source: inventory.Device{GPU: gpu}}
		d.Hardware = Hardware{Model: text.Line(gpu.Model), PCI: gpu.PCI, Minor: gpu.Minor, Files: []string{}}
		if gpu.File != "" {
			d.Files = []string{gpu.File}
		}
		d.State = n.stateOfFaulty(fault)
		d.Reason = string(fault.Kind)
		d.Index = -1
		n.devices = append(n.devices, d)
	}
}

// addFence hides the excluded devices. A file in no GRES is open to every job,
// and without "explicit" an exclusive job would be given the fence too.
func (n *nodePlan) addFence() error {
	name := n.policy.fence()
	anyFenced := false
	for _, d := range n.devices {
		switch d.State {
		case Excluded:
			remedy := "use --exclude"
			if name == FenceOff {
				remedy = "drop --fence off"
			}
			n.warn("%s is in no GRES, so every job can open it; %s to hide it", d.source, remedy)
		case Fenced:
			line := n.lineFor(d, name)
			line.Flags = "explicit"
			n.add(line, 1)
			anyFenced = true
		case Scheduled, Unavailable:
		}
	}
	if weakness := n.policy.version().FenceWeakness(name); anyFenced && weakness != "" {
		n.warn("%s", weakness)
	}
	return nil
}
