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

// addCapFiles gives each slice its cap files. A GPU for which one is unknown
// loses its slices, and gets a fault.
func addCapFiles(inv *inventory.Inventory, fs root) {
	if !slices.ContainsFunc(inv.GPUs, func(g inventory.GPU) bool { return len(g.Slices) > 0 }) {
		return
	}
	content, readErr := fs.read(migMinorsFile)
	capFiles := parseMIGMinors(content)
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		missing := setCapFiles(gpu, capFiles)
		if missing == "" {
			continue
		}
		detail := fs.path(migMinorsFile) + " does not list " + missing
		if readErr != nil {
			detail = readErr.Error()
		}
		inv.Faults = append(inv.Faults, inventory.Fault{Kind: inventory.FaultSystemFiles, PCI: gpu.PCI, Detail: detail})
		gpu.Slices = nil
	}
}

// setCapFiles looks up the cap files of a GPU's slices. It returns the name of
// the first slice that is not in capFiles, or "".
func setCapFiles(gpu *inventory.GPU, capFiles map[string]string) (missing string) {
	prefix := fmt.Sprintf("gpu%d/", gpu.Minor)
	for i := range gpu.Slices {
		slice := &gpu.Slices[i]
		gi, ci := instancePaths(*slice)
		slice.GPUInstanceCap = capFiles[prefix+gi]
		slice.ComputeInstanceCap = capFiles[prefix+ci]
		if slice.GPUInstanceCap == "" || slice.ComputeInstanceCap == "" {
			return prefix + ci
		}
	}
	return ""
}

// deviceFile is a file that slurmd waits for if it is missing.
type deviceFile struct {
	path string
	// modprobeArgs make nvidia-modprobe create the file.
	modprobeArgs []string
}

// deviceFiles lists the files of a GPU and its slices, each once.
func deviceFiles(gpu inventory.GPU) []deviceFile {
	var files []deviceFile
	add := func(path string, modprobeArgs ...string) {
		// The compute instances of one GPU instance share a cap file.
		if !slices.ContainsFunc(files, func(file deviceFile) bool { return file.path == path }) {
			files = append(files, deviceFile{path: path, modprobeArgs: modprobeArgs})
		}
	}
	add(gpu.File, "-c", strconv.Itoa(gpu.Minor))
	for _, slice := range gpu.Slices {
		gi, ci := instancePaths(slice)
		add(slice.GPUInstanceCap, "-f", capabilitiesDir(gpu.Minor)+gi)
		add(slice.ComputeInstanceCap, "-f", capabilitiesDir(gpu.Minor)+ci)
	}
	return files
}

func missingFileFault(gpu inventory.GPU, path, detail string) inventory.Fault {
	return inventory.Fault{Kind: inventory.FaultMissingFile, PCI: gpu.PCI, Model: gpu.Model, File: path, Detail: detail}
}

func reportMissingFiles(inv *inventory.Inventory, fs root) {
	for i, fault := range inv.Faults {
		inv.Faults[i].FileMissing = fault.Unavailable() && fault.File != "" && !fs.exists(fault.File)
	}
	for _, gpu := range inv.GPUs {
		for _, file := range deviceFiles(gpu) {
			if !fs.exists(file.path) {
				inv.Faults = append(inv.Faults, missingFileFault(gpu, file.path, file.path))
			}
		}
	}
}

// CreateDevices runs nvidia-modprobe to create the device files that Run found
// missing. Afterwards inv has such faults only for files that are still missing.
func CreateDevices(ctx context.Context, inv *inventory.Inventory, opts Options) {
	inv.Faults = slices.DeleteFunc(inv.Faults, func(f inventory.Fault) bool {
		return f.Kind == inventory.FaultMissingFile
	})
	fs := opts.root()
	for _, gpu := range inv.GPUs {
		for _, file := range deviceFiles(gpu) {
			if fs.exists(file.path) {
				continue
			}
			cmd := exec.CommandContext(ctx, "nvidia-modprobe", file.modprobeArgs...)
			cmd.WaitDelay = time.Second
			out, err := cmd.CombinedOutput()
			if fs.exists(file.path) {
				continue
			}
			detail := file.path + ", which `" + strings.Join(cmd.Args, " ") + "` did not create"
			if err != nil {
				detail += " (" + strings.TrimSpace(err.Error()+" "+string(out)) + ")"
			}
			inv.Faults = append(inv.Faults, missingFileFault(gpu, file.path, detail))
		}
	}
}
