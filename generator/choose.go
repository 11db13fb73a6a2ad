package generator

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// trust returns every reason why the node must not get a file.
func (n *nodePlan) trust() error {
	var reasons []error
	answered := true
	for _, fault := range n.inv.Faults {
		remedy := fault.Remedy()
		switch {
		case fault.Kind == inventory.FaultNoGPU && n.policy.AllowEmpty:
			continue
		case fault.Unavailable() && n.policy.SkipUnavailable:
			n.warn("%s; it is left out", fault.Cause())
			continue
		case fault.Unavailable():
			remedy += ", or pass --skip-unavailable to leave it out"
		case fault.PCI == "":
			answered = false
		}
		reasons = append(reasons, &HardwareError{fault.Cause(), remedy})
	}
	for _, warning := range n.inv.Warnings {
		n.warn("%s; %s", warning.Cause(), warning.Remedy())
	}
	if want := n.policy.Expect; want != 0 && want != len(n.inv.GPUs) && answered {
		reasons = append(reasons, &HardwareError{
			fmt.Sprintf("%s answered, but --expect is %d", text.Count(len(n.inv.GPUs), "GPU"), want),
			"see `gresgen list` and dmesg, or correct the number",
		})
	}
	return errors.Join(reasons...)
}

// choose gives each device its state.
func (n *nodePlan) choose() error {
	sources := n.inv.Devices()
	all := make([]device, len(sources))
	n.devices, n.scheduled = make([]*device, len(all)), make([]*device, 0, len(all))
	for i, source := range sources {
		d := &all[i]
		*d, n.devices[i] = device{Device{Hardware: hardware(source), State: Scheduled, Index: -1}, source}, d
		switch rule := lastMatch(n.policy.Exclude, source); {
		case lastMatch(n.policy.Include, source) >= 0:
		case rule >= 0:
			d.Reason = text.Line(n.policy.Exclude[rule].Origin)
		case strings.EqualFold(strings.TrimPrefix(d.Model, "NVIDIA "), "DGX Display"):
			d.Reason = "this model only drives a screen"
		case drivesDisplay(source.GPU) && (i == 0 || sources[i-1].GPU != source.GPU):
			n.warn("%s drives a display, and jobs will get it too; to keep them off it, pass --exclude %s", source, n.selectorFor(source.GPU))
		}
		switch {
		case d.Reason == "":
			n.scheduled = append(n.scheduled, d)
		case n.policy.fence() == FenceOff:
			d.State = Excluded
		default:
			d.State = Fenced
		}
	}
	n.warnOfIdleSelectors(sources)
	n.addUnavailable()
	if len(n.scheduled) == 0 && !n.policy.AllowEmpty {
		return &HardwareError{"no GPU is left to schedule", "see `gresgen list`, or pass --allow-empty if that is meant"}
	}
	return nil
}

// selectorFor returns a lasting selector for just this GPU, ready for a shell.
func (n *nodePlan) selectorFor(gpu *inventory.GPU) string {
	name := "name:" + strings.Join(words(gpu.Model), " ")
	selector, err := ParseSelector(name)
	for i := range n.inv.GPUs {
		if other := &n.inv.GPUs[i]; err != nil || other != gpu && selector.Matches(inventory.Device{GPU: other}) {
			return string(gpu.PCI)
		}
	}
	// The model's own spelling reads better, where it needs no escaping.
	if plain := strings.ReplaceAll(gpu.Model, " ", ""); slurm.Carriable(plain) == plain {
		name = "name:" + gpu.Model
	}
	return "'" + name + "'"
}

func (n *nodePlan) warnOfIdleSelectors(sources []inventory.Device) {
	selectors := slices.Concat(n.policy.Exclude, n.policy.Include)
	for _, rule := range n.policy.Types {
		selectors = append(selectors, rule.Selector)
	}
	for _, rule := range slices.Concat(n.policy.MPS, n.policy.Shards) {
		selectors = append(selectors, rule.Selector)
	}
	for _, selector := range selectors {
		if len(sources) > 0 && !slices.ContainsFunc(sources, selector.Matches) {
			n.warn("%s matches no device; `gresgen list` shows what there is", selector.Origin)
		}
	}
}

func (n *nodePlan) addUnavailable() {
	for _, fault := range n.inv.Faults {
		if !fault.Unavailable() {
			continue
		}
		h := Hardware{Model: text.Line(fault.Model), PCI: fault.PCI, Minor: -1, Files: []string{}}
		if minor, err := strconv.Atoi(strings.TrimPrefix(fault.File, "/dev/nvidia")); err == nil {
			h.Minor, h.Files = minor, []string{inventory.DeviceFile(minor)}
		}
		n.devices = append(n.devices, &device{Device: Device{Hardware: h, State: Unavailable, Reason: string(fault.Kind), Index: -1}})
	}
}

// addFence hides the excluded devices. A file in no GRES is open to every job,
// and without "explicit" an exclusive job would be given the fence too.
func (n *nodePlan) addFence() error {
	name, fenced := n.policy.fence(), false
	for _, d := range n.devices {
		switch d.State {
		case Excluded:
			n.warn("%s is in no GRES, so every job can open it; drop --fence off to hide it", d.source)
		case Fenced:
			line := d.line(name)
			line.Flags, fenced = "explicit", true
			n.add(line, 1)
		case Scheduled, Unavailable:
		}
	}
	switch {
	case !fenced || !n.policy.for2205():
	case name == "nic":
		n.warn("on Slurm 22.05 an --exclusive job can still open the excluded devices; 23.02 and later hide them from every job")
	default:
		n.warn("Slurm 22.05 does not enforce the GRES %q, so every job can open the excluded devices; --fence nic hides them from all but --exclusive jobs", name)
	}
	return nil
}
