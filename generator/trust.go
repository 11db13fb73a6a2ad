package generator

import (
	"errors"
	"fmt"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// reasonsToDistrust returns every reason why the node must not get a file.
func (n *nodePlan) reasonsToDistrust() error {
	var reasons []error
	driverAnswered := true
	for _, fault := range n.inv.Faults {
		remedy := fault.Remedy()
		switch {
		case fault.Kind == inventory.FaultNoGPU && n.policy.AllowEmpty:
			continue
		case n.stateOfFaulty(fault) == Fenced:
			n.warn("%s; it is fenced", fault.Cause())
			continue
		case fault.Unavailable() && (n.policy.SkipUnavailable || n.isUnwanted(fault)):
			n.warn("%s; it is left out, so every job can open it if it comes back", fault.Cause())
			continue
		case fault.Unavailable():
			remedy += "; or pass --skip-unavailable to leave it out"
			if fault.PCI != "" && fault.Kind != inventory.FaultSlicesHidden {
				remedy += ", or --exclude " + string(fault.PCI) + " to hide it"
			}
		case fault.PCI == "":
			driverAnswered = false
		}
		reasons = append(reasons, &HardwareError{Cause: fault.Cause(), Remedy: remedy})
	}
	n.warnOfEmptyMIG()
	for _, warning := range n.inv.Warnings {
		n.warn("%s; %s", warning.Cause(), warning.Remedy())
	}
	want := n.policy.Expect
	if driverAnswered && want != 0 && want != len(n.inv.GPUs) {
		reasons = append(reasons, &HardwareError{
			Cause:  fmt.Sprintf("%s answered, but --expect is %d", text.Count(len(n.inv.GPUs), "GPU"), want),
			Remedy: "see `gresgen list` and dmesg, or correct the number",
		})
	}
	return errors.Join(reasons...)
}

// warnOfEmptyMIG is for an unknown Slurm. If an older one was named, verifying the lines refuses them.
func (n *nodePlan) warnOfEmptyMIG() {
	if !n.policy.KeepNVML || n.policy.SlurmVersion != 0 {
		return
	}
	// AutoDetect stops looking at the first gap in a GPU's MIG indexes.
	for _, gpu := range n.inv.GPUs {
		if len(gpu.Slices) > 0 && gpu.Slices[0].Index != 0 {
			n.warn("GPU %s has no MIG device with index 0, so before Slurm %s --keep-nvml stops slurmd",
				gpu.PCI, slurm.FirstWith(slurm.SurvivesEmptyMIG))
		}
	}
	for _, fault := range n.inv.Faults {
		if fault.Kind == inventory.FaultNoInstances {
			n.warn("%s, so before Slurm %s --keep-nvml stops slurmd",
				fault.Cause(), slurm.FirstWith(slurm.SurvivesEmptyMIG))
		}
	}
}

// isUnwanted reports whether the policy keeps an unavailable GPU from jobs anyway.
func (n *nodePlan) isUnwanted(fault inventory.Fault) bool {
	state, _ := n.stateByPolicy(inventory.Device{GPU: devfile.GPUOf(fault)})
	return fault.PCI != "" && state != Scheduled
}

// stateOfFaulty returns Fenced for an unavailable GPU that the policy excludes, so
// that it stays hidden if it comes back. That needs its file, or slurmd would stop.
func (n *nodePlan) stateOfFaulty(fault inventory.Fault) State {
	isWholeGPU := devfile.DoesNotAnswer(fault) || fault.Kind == inventory.FaultNoInstances
	if !isWholeGPU || fault.PCI == "" {
		return Unavailable
	}
	gpu := devfile.GPUOf(fault)
	state, _ := n.stateByPolicy(inventory.Device{GPU: gpu})
	hasFile := gpu.File != "" && !fault.FileMissing
	if state == Fenced && hasFile {
		return Fenced
	}
	return Unavailable
}
