package sitesync

import (
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

func picksFaulty(selector generator.Selector, fault inventory.Fault) bool {
	return fault.Unavailable() && selector.Matches(inventory.Device{GPU: devfile.GPUOf(fault)})
}

func (n *node) picksAFaultyGPU(selectors []generator.Selector) bool {
	for _, fault := range n.Inv.Faults {
		picks := func(selector generator.Selector) bool { return picksFaulty(selector, fault) }
		if !devfile.IsHidden(fault) && slices.ContainsFunc(selectors, picks) {
			return true
		}
	}
	return false
}

// offersNoFaultyGPU reports whether the site already does without each GPU that is unavailable.
func (n *node) offersNoFaultyGPU() bool {
	model := n.model
	if n.isNew || len(model.Inv.Faults) == 0 {
		return false
	}
	gpus := model.IdentifyLines(model.LinesOf(slurm.GPU))
	offersTooMany := model.Def.Offers.Of(slurm.GPU).Total() > uint64(len(model.Inv.Devices()))
	// A line that leads to no device may have been meant for it.
	leadsNowhere := func(held slurm.Held) bool { return held.Device.GPU == nil && held.Fault == nil }
	return !slices.ContainsFunc(model.Inv.Faults, func(fault inventory.Fault) bool {
		hasLine := slices.ContainsFunc(
			gpus,
			func(held slurm.Held) bool { return held.IsFor(fault) || leadsNowhere(held) },
		)
		return fault.Unavailable() && (hasLine || offersTooMany || fault.Kind == inventory.FaultSlicesHidden)
	})
}

// takesOutWhatAutoDetectCannot reports whether a lost GPU is to go out of service in a way
// that needs explicit lines. AutoDetect cannot fence it. NVML's detector also gives it
// a column in Links=, for which the controller refuses a node that offers one GPU less.
func (n *node) takesOutWhatAutoDetectCannot(asked *policy.Settings) bool {
	isSkipped := asked.SkipUnavailable && n.model.Detector != slurm.DetectNVIDIA
	return slices.ContainsFunc(n.Inv.Faults, func(fault inventory.Fault) bool {
		picks := func(selector generator.Selector) bool { return picksFaulty(selector, fault) }
		return fault.Kind == inventory.FaultLost && (isSkipped || slices.ContainsFunc(asked.Exclude, picks))
	})
}

// spreadingFence finds an --exclude that is meant for one node's lost GPU, and would
// also fence the working GPUs that other nodes have at the same address.
type spreadingFence struct {
	// Both are keyed by the selector's origin.
	lost, healthy hostlist.Groups[string]
}

func (f *spreadingFence) add(n *node) {
	for _, selector := range n.asked.Exclude {
		picksLost := func(fault inventory.Fault) bool { return picksFaulty(selector, fault) }
		picksWorking := func(held slurm.Held) bool { return held.Device.GPU != nil && selector.Matches(held.Device) }
		switch {
		case n.isEmpty():
		case slices.ContainsFunc(n.Inv.Faults, picksLost),
			n.selectorOfWorkingDevice([]generator.Selector{selector}) == "":
			f.lost.Add(selector.Origin, n.Name)
		case slices.ContainsFunc(n.model.Held(slurm.GPU), picksWorking):
			f.healthy.Add(selector.Origin, n.Name)
		}
	}
}

func (f *spreadingFence) refusal() error {
	for origin, lost := range f.lost.All() {
		if healthy := f.healthy.Of(origin); len(healthy) > 0 {
			return fmt.Errorf("%s picks a lost GPU of %s, but also working GPUs of %s; add --nodes %s",
				origin, lost, healthy, text.ShellWord(lost.String()))
		}
	}
	return nil
}
