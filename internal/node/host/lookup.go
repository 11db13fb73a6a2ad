package host

import (
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// Inspect adds to a target that is this machine what only this machine can tell.
func (s System) Inspect(target *slurm.Target, site *slurm.Site, root string) {
	target.Lookup = Lookup(root, target.Inv)
	// Below another root, the Slurm of this machine may not be the node's.
	target.LacksNVMLPlugin = root == "" && site.DetectorOf(target.Name) == slurm.DetectNVML &&
		s.LacksNVMLPlugin(site.Conf.Get("PluginDir").Value)
	target.BuiltWithNVML = target.LacksNVMLPlugin && s.BuiltWithNVML()
}

// Lookup returns a function that follows a path on this node. Root is the directory
// that holds its /dev, or "". A device file of the site's own, with the same major
// and minor as one of the driver's, leads to that one.
func Lookup(root string, inv *inventory.Inventory) devfile.Lookup {
	return func(file string) (string, bool) {
		target, exists := followLinks(root, file)
		if !exists && root != "" && !strings.HasPrefix(path.Clean(file), "/dev/") {
			// Only /proc, /sys and /dev have to be below the root.
			return followLinks("", file)
		}
		if !exists || devfile.IsGPU(target) || devfile.IsCap(target) {
			return target, exists
		}
		for driverFile := range devfile.StableNames(inv) {
			if isSameDevice(filepath.Join(root, target), filepath.Join(root, driverFile)) {
				return driverFile, true
			}
		}
		return target, true
	}
}

func isSameDevice(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	if firstErr != nil || secondErr != nil {
		return false
	}
	bothAreDevices := first.Mode()&second.Mode()&os.ModeCharDevice != 0
	sameNumbers := first.Sys().(*syscall.Stat_t).Rdev == second.Sys().(*syscall.Stat_t).Rdev
	return bothAreDevices && sameNumbers || os.SameFile(first, second)
}

// followLinks is filepath.EvalSymlinks, except that an absolute link stays below root.
func followLinks(root, file string) (target string, exists bool) {
	const maxLinks = 40
	target = "/"
	rest := strings.Split(file, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(target, rest[0])
		rest = rest[1:]
		link, err := os.Readlink(filepath.Join(root, next))
		if err != nil {
			target = next
			continue
		}
		links++
		if links > maxLinks {
			return next, false
		}
		if path.IsAbs(link) {
			target = "/"
		}
		rest = append(strings.Split(link, "/"), rest...)
	}
	_, err := os.Stat(filepath.Join(root, target))
	// A file that this user may not look at is there all the same.
	return target, err == nil || os.IsPermission(err)
}

// SameFile reports whether two paths lead to one file that exists.
func SameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
