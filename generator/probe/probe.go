// Package probe reads the hardware of a live node through NVML, /proc, /sys and /dev.
// It needs no privilege.
package probe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

// Options says where to look. The zero value probes this machine.
type Options struct {
	// Root is the directory that holds proc, sys and dev.
	Root string
	// Library is the NVML library to load.
	Library string
}

func (o Options) root() root { return root(cmp.Or(o.Root, "/")) }

func (o Options) library() string { return cmp.Or(o.Library, "libnvidia-ml.so.1") }

// Run returns the node's inventory, with whatever went wrong among its faults.
// NVML calls cannot be cancelled: if ctx ends first, Run reports a timeout and
// leaves the call running.
func Run(ctx context.Context, opts Options) *inventory.Inventory {
	fs := opts.root()
	// The driver starts while the system's files are read.
	view := sync.OnceValue(func() nvmlView { return askNVML(opts.library()) })
	platform := fs.unsupportedPlatform()
	if platform == "" {
		go view()
	}

	system := inventory.Inventory{Version: inventory.Version, Host: fs.hostname()}
	system.Aliases = fs.aliases(system.Host)
	var cpuErr, memoryErr error
	system.CPU, cpuErr = fs.topology()
	system.MemoryMiB, memoryErr = fs.memoryMiB()
	if err := cmp.Or(cpuErr, memoryErr); err != nil {
		system.Faults = []inventory.Fault{{Kind: inventory.FaultSystemFiles, Detail: err.Error()}}
	}

	inv, finished := waitFor(ctx, func() inventory.Inventory {
		if platform != "" {
			return *withFault(system, inventory.Fault{Kind: inventory.FaultPlatform, Detail: platform})
		}
		inv := system
		addGPUs(&inv, fs, view())
		return inv
	})
	if !finished {
		return withFault(system, inventory.Fault{Kind: inventory.FaultTimeout, Detail: context.Cause(ctx).Error()})
	}
	inv.Sort()
	if err := inv.Validate(); err != nil {
		detail := "its answers are not valid: " + err.Error()
		return withFault(system, inventory.Fault{Kind: inventory.FaultNVML, Detail: detail})
	}
	return &inv
}

// Visible returns the devices that this process may use, in NVML's order.
// Slices come without their cap files if the driver's list of those cannot be read.
func Visible(ctx context.Context, opts Options) ([]inventory.Device, error) {
	view, finished := waitFor(ctx, func() nvmlView { return askNVML(opts.library()) })
	if !finished {
		return nil, context.Cause(ctx)
	}
	for _, fault := range view.faults {
		if fault.Kind != inventory.FaultHidden {
			return nil, errors.New(fault.Cause())
		}
	}
	inv := inventory.Inventory{GPUs: view.gpus}
	content, _ := opts.root().read(migMinorsFile)
	for i := range inv.GPUs {
		setCapFiles(&inv.GPUs[i], parseMIGMinors(content))
	}
	return inv.Devices(), nil
}

// waitFor runs work, and stops waiting for it when ctx ends.
func waitFor[T any](ctx context.Context, work func() T) (result T, finished bool) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
		return result, false
	}
}

func withFault(inv inventory.Inventory, fault inventory.Fault) *inventory.Inventory {
	// Clip forces a copy, because a probe that timed out may still append to the same array.
	inv.Faults = append(slices.Clip(inv.Faults), fault)
	return &inv
}

// nvmlView is what NVML says, before it is compared with the system's files.
type nvmlView struct {
	driver string
	gpus   []inventory.GPU
	// faults holds either one fault of the whole node, or one for each GPU that
	// did not answer. Such a GPU may not even have given its address.
	faults   []inventory.Fault
	warnings []inventory.Fault
}

func addGPUs(inv *inventory.Inventory, fs root, view nvmlView) {
	inv.Driver = text.Line(view.driver)
	inv.GPUs = view.gpus
	inv.Warnings = view.warnings
	compareWithSystem(inv, view.faults, fs)
	setLocalCPUs(inv, fs)
	keepLinksBetweenGPUs(inv)
	addCapFiles(inv, fs)
	reportMissingFiles(inv, fs)
	separateGPUMemory(inv, fs)
}

// setLocalCPUs prefers sysfs to NVML, whose answer can be incomplete inside a cpuset.
func setLocalCPUs(inv *inventory.Inventory, fs root) {
	online := onlineCPUs(inv.CPU)
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		local := fs.localCPUs(gpu.PCI).Intersect(online)
		if local.IsZero() {
			local = gpu.CPUs.Intersect(online)
		}
		gpu.CPUs = local
	}
}

// keepLinksBetweenGPUs removes the NVLinks that do not lead to another GPU of
// the inventory, such as those to a switch.
func keepLinksBetweenGPUs(inv *inventory.Inventory) {
	for _, gpu := range inv.GPUs {
		for peer := range gpu.NVLinks {
			if peer == gpu.PCI || !answered(inv, peer) {
				delete(gpu.NVLinks, peer)
			}
		}
	}
}
