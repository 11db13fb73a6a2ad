package probe

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"gresgen/generator/inventory"
)

// addCaps gives each slice its cap files.
func addCaps(inv *inventory.Inventory, fs root) {
	if !slices.ContainsFunc(inv.GPUs, func(g inventory.GPU) bool { return len(g.Slices) > 0 }) {
		return
	}
	content, err := fs.read(migMinorsFile)
	caps := parseMIGMinors(content)
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		for j := range gpu.Slices {
			s, prefix := &gpu.Slices[j], fmt.Sprintf("gpu%d/", gpu.Minor)
			gi, ci := instancePaths(*s)
			if s.GPUInstanceCap, s.ComputeInstanceCap = caps[prefix+gi], caps[prefix+ci]; s.GPUInstanceCap != "" && s.ComputeInstanceCap != "" {
				continue
			}
			detail := fs.path(migMinorsFile) + " does not list " + prefix + ci
			if err != nil {
				detail = err.Error()
			}
			inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultSystemFiles, PCI: gpu.PCI, Detail: detail})
			gpu.Slices = nil
			break
		}
	}
}

// CreateDevices has nvidia-modprobe create the device files that Run found
// missing, and leaves in inv only the faults of those that still are.
func CreateDevices(ctx context.Context, inv *inventory.Inventory, opts Options) {
	inv.Faults = slices.DeleteFunc(inv.Faults, func(f inventory.Fault) bool { return f.Kind == inventory.FaultMissingFile })
	checkDeviceFiles(inv, opts.root(), func(args ...string) string {
		cmd := exec.CommandContext(ctx, "nvidia-modprobe", args...)
		cmd.WaitDelay = time.Second
		out, err := cmd.CombinedOutput()
		failure := ", which `" + strings.Join(cmd.Args, " ") + "` did not create"
		if err != nil {
			failure += " (" + strings.TrimSpace(err.Error()+" "+string(out)) + ")"
		}
		return failure
	})
}

// checkDeviceFiles reports each file that slurmd would wait for in vain. Create,
// if it is not nil, tries to make one and says what to add if that did not help.
func checkDeviceFiles(inv *inventory.Inventory, fs root, create func(modprobeArgs ...string) string) {
	for _, gpu := range inv.GPUs {
		seen := map[string]bool{}
		need := func(file string, modprobeArgs ...string) {
			detail := file
			if create != nil && !seen[file] && !fs.exists(file) {
				detail += create(modprobeArgs...)
			}
			if !seen[file] && !fs.exists(file) {
				inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultMissingFile, PCI: gpu.PCI, Model: gpu.Model, File: file, Detail: detail})
			}
			seen[file] = true
		}
		need(gpu.File, "-c", strconv.Itoa(gpu.Minor))
		for _, s := range gpu.Slices {
			gi, ci := instancePaths(s)
			need(s.GPUInstanceCap, "-f", capabilitiesDir(gpu.Minor)+gi)
			need(s.ComputeInstanceCap, "-f", capabilitiesDir(gpu.Minor)+ci)
		}
	}
}
