package check

import (
	"errors"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// Faults of the hardware, as errors.

// IsHardwareError reports whether an error is about a node that cannot be trusted.
func IsHardwareError(err error) bool {
	_, is := errors.AsType[*generator.HardwareError](err)
	return is
}

// FaultErrors returns a HardwareError for each of the node's faults that matters.
func FaultErrors(inv *inventory.Inventory, matters func(inventory.Fault) bool) error {
	var all []error
	for _, fault := range inv.Faults {
		if matters(fault) {
			all = append(all, &generator.HardwareError{Cause: fault.Cause(), Remedy: fault.Remedy()})
		}
	}
	return errors.Join(all...)
}

// NodeFaults is FaultErrors for a node of a site. Having no GPU matters only where the site expects one.
func NodeFaults(site *slurm.Site, target slurm.Target, matters func(inventory.Fault) bool) error {
	hasNoGPU := func(fault inventory.Fault) bool { return fault.Kind == inventory.FaultNoGPU }
	others := FaultErrors(target.Inv, func(fault inventory.Fault) bool { return !hasNoGPU(fault) && matters(fault) })
	i := slices.IndexFunc(target.Inv.Faults, hasNoGPU)
	if i < 0 || !site.ExpectsNVIDIA(target.Name) {
		return others
	}
	const remedy = "look for the GPUs with lspci and dmesg; if the node is meant to have none, take them out of its Gres= and its lines"
	return errors.Join(others, &generator.HardwareError{Cause: target.Inv.Faults[i].Cause(), Remedy: remedy})
}

// EveryFault is for FaultErrors and NodeFaults.
func EveryFault(inventory.Fault) bool { return true }
