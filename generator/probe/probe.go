// Package probe asks a live node what it is, through NVML, /proc, /sys and /dev.
// It needs no privilege.
package probe

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

// Options says where to look. The zero value probes this machine.
type Options struct {
	// Root is the folder that holds proc, sys and dev.
	Root string
	// Library is the NVML library to load.
	Library string
}

func (o Options) root() root { return root(cmp.Or(o.Root, "/")) }

func (o Options) library() string { return cmp.Or(o.Library, "libnvidia-ml.so.1") }

// Run returns the node's inventory, with whatever went wrong among its faults.
// NVML calls cannot be cancelled: if ctx ends first, Run reports a timeout and
// leaves the call behind.
func Run(ctx context.Context, opts Options) *inventory.Inventory {
	fs := opts.root()
	system := inventory.Inventory{Version: inventory.Version, Host: fs.hostname()}
	var cpuErr, memoryErr error
	system.CPU, cpuErr = fs.topology()
	system.MemoryMiB, memoryErr = fs.memoryMiB()
	if err := cmp.Or(cpuErr, memoryErr); err != nil {
		system.Faults = []inventory.Fault{{Kind: inventory.FaultSystemFiles, Detail: err.Error()}}
	}

	inv, answered := within(ctx, func() inventory.Inventory {
		inv := system
		addGPUs(&inv, fs, opts)
		return inv
	})
	if !answered {
		return failed(system, inventory.Fault{Kind: inventory.FaultTimeout, Detail: context.Cause(ctx).Error()})
	}
	inv.Sort()
	if err := inv.Validate(); err != nil {
		return failed(system, inventory.Fault{Kind: inventory.FaultNVML, Detail: "its answers make no sense: " + err.Error()})
	}
	return &inv
}

// Visible returns the devices that this process may use, in NVML's order.
// Slices come without their cap files.
func Visible(ctx context.Context, opts Options) ([]inventory.Device, error) {
	view, answered := within(ctx, func() nvmlView { return askNVML(opts.library()) })
	if !answered {
		return nil, context.Cause(ctx)
	}
	for _, fault := range view.faults {
		if fault.Kind != inventory.FaultHidden {
			return nil, errors.New(fault.Cause())
		}
	}
	return (&inventory.Inventory{GPUs: view.gpus}).Devices(), nil
}

func within[T nvmlView | inventory.Inventory](ctx context.Context, work func() T) (result T, answered bool) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
		return result, false
	}
}

func failed(inv inventory.Inventory, fault inventory.Fault) *inventory.Inventory {
	inv.Faults = append(slices.Clip(inv.Faults), fault)
	return &inv
}

// nvmlView is what NVML says, before it is compared with the system's files.
type nvmlView struct {
	driver string
	gpus   []inventory.GPU
	// faults holds either one fault of the whole node, or one for each GPU that
	// did not answer. Such a GPU may not even have given its address.
	faults, warnings []inventory.Fault
}

func addGPUs(inv *inventory.Inventory, fs root, opts Options) {
	if platform := fs.foreignPlatform(); platform != "" {
		inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultPlatform, Detail: platform})
		return
	}
	view := askNVML(opts.library())
	inv.Driver, inv.GPUs, inv.Warnings = text.Line(view.driver), view.gpus, view.warnings
	compare(inv, view.faults, fs)
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		// NVML's own answer can come back cut inside a cpuset.
		if local := fs.localCPUs(gpu.PCI).Intersect(online(inv.CPU)); !local.IsZero() {
			gpu.CPUs = local
		} else {
			gpu.CPUs = gpu.CPUs.Intersect(online(inv.CPU))
		}
		for peer := range gpu.NVLinks {
			if peer == gpu.PCI || !slices.ContainsFunc(inv.GPUs, func(g inventory.GPU) bool { return g.PCI == peer }) {
				delete(gpu.NVLinks, peer)
			}
		}
	}
	addCaps(inv, fs)
	checkDeviceFiles(inv, fs, nil)
}

// root is the folder that holds proc, sys and dev.
type root string

func (r root) path(name string) string { return filepath.Join(string(r), name) }

func (r root) read(name string) (string, error) {
	data, err := text.FromFile(r.path(name), text.MiB, text.ReadRaw)
	return strings.TrimSpace(string(data)), err
}

func (r root) exists(name string) bool {
	_, err := os.Stat(r.path(name))
	return err == nil
}

// list returns the names in a folder.
func (r root) list(name string) ([]string, error) {
	entries, err := os.ReadDir(r.path(name))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}
