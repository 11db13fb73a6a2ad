// Package links keeps /dev/gresgen: the symbolic links behind stable device names,
// and a record of the devices' UUIDs for the task prolog.
package links

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/text"
)

// PreventsLinking reports whether a fault leaves the node's GPUs or their order unknown.
// A single broken GPU does not: it keeps its place and its name. Nor does one that a container
// was not given. A job has the files of the devices that it hides, and a container has not.
func PreventsLinking(root string, inv *inventory.Inventory, fault inventory.Fault) bool {
	switch fault.Kind {
	case inventory.FaultNoGPU, inventory.FaultUnbound, inventory.FaultNoInstances, inventory.FaultMissingFile:
		return false
	case inventory.FaultLost:
		return fault.PCI == ""
	case inventory.FaultHidden:
		return fault.PCI == "" || fault.File == "" || len(glob(root, strings.TrimPrefix(fault.File, "/"))) > 0
	case inventory.FaultSlicesHidden:
		return hasFilesOfOtherSlices(root, inv)
	default:
		return true
	}
}

func hasFilesOfOtherSlices(root string, inv *inventory.Inventory) bool {
	// The first two caps are for configuring and monitoring MIG.
	known := []string{"/dev/nvidia-caps/nvidia-cap1", "/dev/nvidia-caps/nvidia-cap2"}
	for _, d := range inv.Devices() {
		known = append(known, d.Files()...)
	}
	isOther := func(name string) bool { return !slices.Contains(known, "/"+name) }
	return slices.ContainsFunc(glob(root, "dev/nvidia-caps/nvidia-cap*"), isOther)
}

// Dir returns the directory of the links. Root holds /dev, and may be "".
func Dir(root string) string { return filepath.Join(root, devfile.StableDir) }

// wanted gives each link's target by its path below Dir. Targets are relative, so that they hold below any root.
func wanted(inv *inventory.Inventory) map[string]string {
	targets := map[string]string{}
	pinned := filepath.Base(devfile.PinnedDir(inv))
	for file, name := range devfile.StableNames(inv) {
		target := "../" + strings.TrimPrefix(file, "/dev/")
		targets[filepath.Base(name)] = target
		targets[filepath.Join(pinned, filepath.Base(name))] = "../" + target
	}
	return targets
}

func existing(dir string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	targets := map[string]string{}
	for _, entry := range entries {
		if target, err := os.Readlink(filepath.Join(dir, entry.Name())); err == nil {
			targets[entry.Name()] = target
		}
		if !entry.IsDir() || !devfile.IsPinned(filepath.Join(devfile.StableDir, entry.Name())) {
			continue
		}
		inner, err := existing(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		for name, target := range inner {
			targets[filepath.Join(entry.Name(), name)] = target
		}
	}
	return targets, nil
}

// OutOfDate returns the names of the links that are missing, stale or left over.
func OutOfDate(root string, inv *inventory.Inventory) ([]string, error) {
	present, err := existing(Dir(root))
	if err != nil {
		return nil, err
	}
	targets := wanted(inv)
	var names []string
	for name, target := range targets {
		if present[name] != target {
			names = append(names, name)
		}
	}
	for name := range present {
		if targets[name] == "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Update makes the links true, and records the devices as they were when the driver
// had the given state. It reports whether any link changed.
func Update(root string, inv *inventory.Inventory, state DriverState) (changed bool, err error) {
	dir := Dir(root)
	names, err := OutOfDate(root, inv)
	if err == nil {
		err = replaceLinks(dir, names, wanted(inv))
	}
	if err == nil {
		err = writeRecord(dir, inv, state)
	}
	if errors.Is(err, fs.ErrPermission) {
		return false, fmt.Errorf("cannot write in %s: %w; run gresgen link as root", dir, text.Cause(err))
	}
	if err != nil {
		return false, fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	return len(names) > 0, nil
}

func replaceLinks(dir string, names []string, targets map[string]string) error {
	// All stale links go first, so that a kill never leaves two names for one device.
	for _, name := range names {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if inner := filepath.Dir(name); inner != "." {
			// This fails until the directory is empty.
			_ = os.Remove(filepath.Join(dir, inner))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		path := filepath.Join(dir, name)
		// Every job must be able to follow the links, whatever root's umask is.
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Chmod(filepath.Dir(path), 0o755))
		if err == nil && slices.Contains(names, name) {
			err = renameio.Symlink(targets[name], path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
