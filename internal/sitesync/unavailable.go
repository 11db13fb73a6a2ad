package sitesync

import (
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/config"
	"gresgen/internal/devfile"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
)

func picksFaulty(selector generator.Selector, fault inventory.Fault) bool {
	return fault.Unavailable() && selector.Matches(inventory.Device{GPU: devfile.GPUOf(fault)})
}

// offersNoFaultyGPU reports whether the site already does without each GPU that is unavailable.
func (n *node) offersNoFaultyGPU() bool {
	model := n.model
	if n.isNew || len(model.Inv.Faults) == 0 {
		return false
	}
	gpus := model.IdentifyLines(model.LinesOf(slurm.GPU))
	offersTooMany := model.Def.Offers.Of(slurm.GPU).Total() > uint64(len(model.Inv.Devices()))
	return !slices.ContainsFunc(model.Inv.Faults, func(fault inventory.Fault) bool {
		hasLine := slices.ContainsFunc(gpus, func(held slurm.Held) bool { return held.IsFor(fault) })
		return fault.Unavailable() && (hasLine || offersTooMany || fault.Kind == inventory.FaultSlicesHidden)
	})
}

// takesOutWhatAutoDetectCannot reports whether a lost GPU is to go out of service in a way
// that needs explicit lines. AutoDetect cannot fence it. NVML's detector also gives it
// a column in Links=, for which the controller refuses a node that offers one GPU less.
func (n *node) takesOutWhatAutoDetectCannot(asked *config.Settings) bool {
	isSkipped := asked.SkipUnavailable && n.model.Detector != slurm.DetectNVIDIA
	return slices.ContainsFunc(n.Inv.Faults, func(fault inventory.Fault) bool {
		picks := func(selector generator.Selector) bool { return picksFaulty(selector, fault) }
		return fault.Kind == inventory.FaultLost && (isSkipped || slices.ContainsFunc(asked.Exclude, picks))
	})
}

// sortExclusions notes what each of the asked exclusions picks.
func (n *node) sortExclusions(selectors []generator.Selector) {
	for _, selector := range selectors {
		picksLost := func(fault inventory.Fault) bool { return picksFaulty(selector, fault) }
		if slices.ContainsFunc(n.Inv.Faults, picksLost) {
			n.forLostGPUs = append(n.forLostGPUs, selector.Origin)
		}
		picksWorking := func(held slurm.Held) bool { return held.Device.GPU != nil && selector.Matches(held.Device) }
		if slices.ContainsFunc(n.model.Held(slurm.GPU), picksWorking) {
			n.forWorkingGPUs = append(n.forWorkingGPUs, selector.Origin)
		}
	}
}

// refuseSpreadingFence stops an --exclude that is meant for one node's lost GPU from
// also fencing the working GPUs that other nodes have at the same address.
func refuseSpreadingFence(changes []*change) error {
	healthy := map[string][]string{}
	for _, c := range changes {
		for _, origin := range c.forWorkingGPUs {
			if !slices.Contains(c.forLostGPUs, origin) {
				healthy[origin] = append(healthy[origin], c.Name)
			}
		}
	}
	for _, c := range changes {
		for _, origin := range c.forLostGPUs {
			if nodes := healthy[origin]; len(nodes) > 0 {
				return fmt.Errorf("%s picks a lost GPU of %s, but also working GPUs of %s; "+
					"run sync with it for the inventory of %[2]s alone", origin, c.Name, hostlist.Compress(nodes))
			}
		}
	}
	return nil
}

// hintAtWorkingFencedGPUs reminds of a GPU that was fenced while it was broken.
func (s *syncer) hintAtWorkingFencedGPUs(n *node) {
	devices := n.plan.Groups[0].Devices
	for _, d := range devices {
		hasScheduledTwin := func(other generator.Device) bool {
			return other.State == generator.Scheduled && other.Model == d.Model
		}
		worksWhole := d.UUID != "" && d.Profile == ""
		if d.State == generator.Fenced && worksWhole && !n.settings.Gives("exclude") &&
			slices.ContainsFunc(devices, hasScheduledTwin) {
			s.notices.Hint(n.Name, fmt.Sprintf(
				"GPU %s works, and stays fenced; to offer it again, run sync for this node with --include %[1]s",
				d.PCI,
			))
		}
	}
}
