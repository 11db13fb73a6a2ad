package probe

import (
	"cmp"
	"fmt"
	"slices"

	"gresgen/generator/inventory"
)

// compareWithSystem accounts for every GPU that the driver or the bus shows and
// NVML did not describe. NVML alone would silently give a shorter list.
func compareWithSystem(inv *inventory.Inventory, failures []inventory.Fault, fs root) {
	onBus, busErr := fs.busGPUs()
	listed, driverErr := fs.driverGPUs()
	for _, gpu := range onBus {
		if gpu.driver == "nvidia" && !isListed(listed, gpu.pci) {
			listed = append(listed, driverGPU{pci: gpu.pci})
		}
	}

	wholeNodeFailed := len(failures) == 1 && !failures[0].Unavailable()
	if wholeNodeFailed {
		hasNoGPU := busErr == nil && len(onBus) == 0 && len(listed) == 0
		inv.Faults = append(inv.Faults, nodeFault(failures[0], hasNoGPU))
		return
	}
	driverListIncomplete := driverErr != nil && len(listed) < len(inv.GPUs)
	if busErr != nil || driverListIncomplete {
		inv.Warnings = append(inv.Warnings, inventory.Fault{
			Kind:   inventory.WarningUnverified,
			Detail: cmp.Or(busErr, driverErr).Error(),
		})
	}

	faultsBefore := len(inv.Faults)
	reportMissingGPUs(inv, failures, listed, fs)
	reportGPUsWithoutDriver(inv, onBus, listed)
	reportMissingSlices(inv, fs)
	if len(inv.GPUs) == 0 && len(inv.Faults) == faultsBefore {
		inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultNoGPU})
	}
}

// nodeFault returns the fault to record when NVML fails as a whole. A node without
// GPUs is not expected to have the driver, and may count as empty.
func nodeFault(failure inventory.Fault, hasNoGPU bool) inventory.Fault {
	hasNoDriver := failure.Kind == inventory.FaultNoLibrary || failure.Kind == inventory.FaultDriverNotLoaded
	if hasNoDriver && hasNoGPU {
		return inventory.Fault{Kind: inventory.FaultNoGPU, Detail: "none is on the PCI bus, and " + failure.Cause()}
	}
	return failure
}

// reportMissingGPUs adds a fault for each listed GPU that did not answer. NVML gives
// no address for a lost GPU, so its failure is matched with a GPU that is left over.
func reportMissingGPUs(inv *inventory.Inventory, failures []inventory.Fault, listed []driverGPU, fs root) {
	var withoutAddress []inventory.Fault
	byAddress := map[inventory.PCIAddress]inventory.Fault{}
	for _, fault := range failures {
		if fault.PCI == "" {
			withoutAddress = append(withoutAddress, fault)
			continue
		}
		byAddress[fault.PCI] = fault
		if !isListed(listed, fault.PCI) {
			listed = append(listed, driverGPU{pci: fault.PCI})
		}
	}
	for _, gpu := range listed {
		fault, hasFailure := byAddress[gpu.pci]
		switch {
		case hasFailure:
		// NVML has said what is wrong with this GPU.
		case answered(inv, gpu.pci):
			continue
		case gpu.excluded:
			inv.Warnings = append(inv.Warnings, inventory.Fault{
				Kind:   inventory.WarningForeignGPU,
				PCI:    gpu.pci,
				Model:  gpu.model,
				Detail: "it is listed in NVreg_ExcludedGpus",
			})
			continue
		case len(withoutAddress) > 0:
			fault = withoutAddress[0]
			withoutAddress = withoutAddress[1:]
		case fs.mayOpenDevice(gpu.file):
			// A job or container would have denied the file, so the GPU itself has failed.
			fault.Kind = inventory.FaultLost
			fault.Detail = "it failed to initialize, which dmesg reports as RmInitAdapter"
		default:
			fault.Kind = inventory.FaultHidden
		}
		fault.PCI = gpu.pci
		fault.Model = gpu.model
		fault.File = gpu.file
		inv.Faults = append(inv.Faults, fault)
	}
	inv.Faults = append(inv.Faults, withoutAddress...)
}

// reportGPUsWithoutDriver reports the GPUs on the bus that are not bound to the NVIDIA driver.
func reportGPUsWithoutDriver(inv *inventory.Inventory, onBus []busGPU, listed []driverGPU) {
	// workingModels is keyed by PCI device ID.
	workingModels := map[string]string{}
	for _, gpu := range onBus {
		if working := findGPU(inv, gpu.pci); working != nil {
			workingModels[gpu.deviceID] = working.Model
		}
	}
	for _, gpu := range onBus {
		if isListed(listed, gpu.pci) || answered(inv, gpu.pci) {
			continue
		}
		model := workingModels[gpu.deviceID]
		failedToStart := gpu.driver == "" && model != ""
		if failedToStart {
			inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultUnbound, PCI: gpu.pci, Model: model})
			continue
		}
		inv.Warnings = append(inv.Warnings, inventory.Fault{
			Kind:   inventory.WarningForeignGPU,
			PCI:    gpu.pci,
			Detail: "its driver is " + cmp.Or(gpu.driver, "none"),
		})
	}
}

// reportMissingSlices adds a fault for each GPU that has fewer slices than the
// driver lists, or is in MIG mode and has none.
func reportMissingSlices(inv *inventory.Inventory, fs root) {
	for _, gpu := range inv.GPUs {
		fault := inventory.Fault{PCI: gpu.PCI, Model: gpu.Model, File: gpu.File}
		listed := fs.computeInstances(gpu.Minor)
		someAreHidden := listed > len(gpu.Slices)
		switch {
		case someAreHidden && !gpu.MIG:
			// NVML hides even the MIG mode. The GPU must not be taken for a whole one.
			fault.Kind = inventory.FaultNVML
			fault.Detail = "it reports no MIG mode, but the driver lists instances"
		case someAreHidden:
			fault.Kind = inventory.FaultSlicesHidden
			fault.Detail = fmt.Sprintf("%d of %d answer", len(gpu.Slices), listed)
		case gpu.MIG && len(gpu.Slices) == 0:
			fault.Kind = inventory.FaultNoInstances
		default:
			continue
		}
		inv.Faults = append(inv.Faults, fault)
	}
}

func isListed(listed []driverGPU, pci inventory.PCIAddress) bool {
	return slices.ContainsFunc(listed, func(gpu driverGPU) bool { return gpu.pci == pci })
}

// answered reports whether NVML described the GPU at this address.
func answered(inv *inventory.Inventory, pci inventory.PCIAddress) bool {
	return findGPU(inv, pci) != nil
}

func findGPU(inv *inventory.Inventory, pci inventory.PCIAddress) *inventory.GPU {
	for i := range inv.GPUs {
		if inv.GPUs[i].PCI == pci {
			return &inv.GPUs[i]
		}
	}
	return nil
}
