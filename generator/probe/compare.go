package probe

import (
	"cmp"
	"fmt"
	"slices"

	"gresgen/generator/inventory"
)

// compare accounts for every GPU that the driver or the bus shows and NVML did
// not describe. NVML alone would give a shorter list without a word.
func compare(inv *inventory.Inventory, failures []inventory.Fault, fs root) {
	onBus, busErr := fs.busGPUs()
	listed, driverErr := fs.driverGPUs()
	for _, gpu := range onBus {
		if gpu.driver == "nvidia" && !slices.ContainsFunc(listed, func(l driverGPU) bool { return l.pci == gpu.pci }) {
			listed = append(listed, driverGPU{pci: gpu.pci})
		}
	}

	if len(failures) == 1 && !failures[0].Unavailable() {
		fault := failures[0]
		// A node without GPUs is expected to lack the driver, and may count as empty.
		noDriver := fault.Kind == inventory.FaultNoLibrary || fault.Kind == inventory.FaultDriverNotLoaded
		if noDriver && busErr == nil && len(onBus)+len(listed) == 0 {
			fault = inventory.Fault{Kind: inventory.FaultNoGPU, Detail: "none is on the PCI bus, and " + fault.Cause()}
		}
		inv.Faults = append(inv.Faults, fault)
		return
	}
	if busErr != nil || driverErr != nil && len(listed) < len(inv.GPUs) {
		inv.Warnings = append(inv.Warnings, inventory.Fault{Kind: inventory.WarningUnverified, Detail: cmp.Or(busErr, driverErr).Error()})
	}

	before := len(inv.Faults)
	nameMissing(inv, failures, listed)
	addStrangers(inv, onBus, listed)
	for _, gpu := range inv.GPUs {
		fault := inventory.Fault{PCI: gpu.PCI, Model: gpu.Model, File: gpu.File}
		if n := fs.computeInstances(gpu.Minor); n > len(gpu.Slices) {
			fault.Kind, fault.Detail = inventory.FaultSlicesHidden, fmt.Sprintf("%d of %d answer", len(gpu.Slices), n)
			if !gpu.MIG {
				// NVML denied MIG mode itself, so the GPU must not pass for whole.
				fault.Kind = inventory.FaultNVML
				fault.Detail = "it reports no MIG mode, but the driver lists instances"
			}
			inv.Faults = append(inv.Faults, fault)
		} else if gpu.MIG && len(gpu.Slices) == 0 {
			fault.Kind = inventory.FaultNoInstances
			inv.Faults = append(inv.Faults, fault)
		}
	}
	if len(inv.GPUs) == 0 && len(inv.Faults) == before {
		inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultNoGPU})
	}
}

// nameMissing gives a fault to each listed GPU that did not answer. A lost GPU's
// handle has no address, so it is known only as one of those left over.
func nameMissing(inv *inventory.Inventory, failures []inventory.Fault, listed []driverGPU) {
	var nameless []inventory.Fault
	named := map[inventory.PCIAddress]inventory.Fault{}
	for _, fault := range failures {
		if fault.PCI == "" {
			nameless = append(nameless, fault)
		} else {
			named[fault.PCI] = fault
			if !slices.ContainsFunc(listed, func(l driverGPU) bool { return l.pci == fault.PCI }) {
				listed = append(listed, driverGPU{pci: fault.PCI})
			}
		}
	}
	for _, gpu := range listed {
		fault, known := named[gpu.pci]
		switch {
		case known:
		case slices.ContainsFunc(inv.GPUs, func(g inventory.GPU) bool { return g.PCI == gpu.pci }):
			continue
		case gpu.excluded:
			inv.Warnings = append(inv.Warnings, inventory.Fault{Kind: inventory.WarningForeignGPU, PCI: gpu.pci, Model: gpu.model, Detail: "NVreg_ExcludedGpus names it"})
			continue
		case len(nameless) > 0:
			fault, nameless = nameless[0], nameless[1:]
		default:
			fault.Kind = inventory.FaultHidden
		}
		fault.PCI, fault.Model, fault.File = gpu.pci, gpu.model, gpu.file
		inv.Faults = append(inv.Faults, fault)
	}
	inv.Faults = append(inv.Faults, nameless...)
}

// addStrangers reports the GPUs on the bus that the NVIDIA driver does not hold.
func addStrangers(inv *inventory.Inventory, onBus []busGPU, listed []driverGPU) {
	working := map[string]string{}
	for _, gpu := range onBus {
		if i := slices.IndexFunc(inv.GPUs, func(g inventory.GPU) bool { return g.PCI == gpu.pci }); i >= 0 {
			working[gpu.deviceID] = inv.GPUs[i].Model
		}
	}
	for _, gpu := range onBus {
		if slices.ContainsFunc(listed, func(l driverGPU) bool { return l.pci == gpu.pci }) ||
			slices.ContainsFunc(inv.GPUs, func(g inventory.GPU) bool { return g.PCI == gpu.pci }) {
			continue
		}
		if model := working[gpu.deviceID]; gpu.driver == "" && model != "" {
			inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultUnbound, PCI: gpu.pci, Model: model})
		} else {
			inv.Warnings = append(inv.Warnings, inventory.Fault{Kind: inventory.WarningForeignGPU, PCI: gpu.pci, Detail: "its driver is " + cmp.Or(gpu.driver, "none")})
		}
	}
}
