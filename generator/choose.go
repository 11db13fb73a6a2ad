package generator

import (
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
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
	n.warnOfUnusedSelectors()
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
	if lastMatch(n.policy.Include, d) >= 0 {
		return Scheduled, ""
	}
	if rule := lastMatch(n.policy.Exclude, d); rule >= 0 {
		return n.stateOfExcluded(), text.Line(n.policy.Exclude[rule].Origin)
	}
	if rule := lastMatch(n.policy.Omit, d); rule >= 0 {
		return Excluded, text.Line(n.policy.Omit[rule].Origin)
	}
	switch n.policy.Devices[d.ID()].State {
	case Fenced:
		return n.stateOfExcluded(), chosenEarlier
	case Excluded:
		return Excluded, chosenEarlier
	default:
		return Scheduled, ""
	}
}

const chosenEarlier = "chosen earlier"

func (n *nodePlan) stateOfExcluded() State {
	if n.policy.fence() == FenceOff {
		return Excluded
	}
	return Fenced
}

// considerDisplay excludes a card that can only drive a screen, and warns about any other that does.
func (n *nodePlan) considerDisplay(d *device) {
	gpu := d.source.GPU
	switch {
	case lastMatch(n.policy.Include, d.source) >= 0:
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
	selector, err := ParseSelector(name)
	if err != nil {
		return string(gpu.PCI)
	}
	for i := range n.inv.GPUs {
		if other := &n.inv.GPUs[i]; other != gpu && selector.Matches(inventory.Device{GPU: other}) {
			return string(gpu.PCI)
		}
	}
	// The model's own spelling reads better, where it needs no escaping.
	if plain := strings.ReplaceAll(gpu.Model, " ", ""); slurm.CleanType(plain) == plain {
		name = "name:" + gpu.Model
	}
	return "'" + name + "'"
}

const matchesNoDevice = " matches no device; `gresgen list` shows what there is"

func (n *nodePlan) warnOfUnusedSelectors() {
	selectors := slices.Concat(n.policy.Exclude, n.policy.Include, n.policy.Omit)
	for _, rule := range n.policy.Types {
		selectors = append(selectors, rule.Selector)
	}
	for _, rule := range slices.Concat(n.policy.MPS, n.policy.Shards) {
		selectors = append(selectors, rule.Selector)
	}
	for _, selector := range selectors {
		isUsed := slices.ContainsFunc(n.devices, func(d *device) bool { return selector.Matches(d.source) })
		if isUsed {
			n.usedSelectors = append(n.usedSelectors, selector.Origin)
		} else if len(n.devices) > 0 {
			n.warn("%s"+matchesNoDevice, selector.Origin)
		}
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
