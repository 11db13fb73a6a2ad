package cluster

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gresgen/internal/testkit/expect"
)

func hasCgroupV1() bool {
	_, err := os.Stat("/sys/fs/cgroup/devices")
	return err == nil
}

// ownCgroup makes a cgroup v1 subtree for one machine, and returns its name.
func ownCgroup(t testing.TB) string {
	if !hasCgroupV1() {
		return ""
	}
	devices, err := os.MkdirTemp("/sys/fs/cgroup/devices", "gresgen-test-")
	expect.NoError(t, err)
	name := filepath.Base(devices)
	freezer := "/sys/fs/cgroup/freezer/" + name
	expect.NoError(t, os.Mkdir(freezer, 0o755))
	t.Cleanup(func() {
		removeCgroup(devices)
		removeCgroup(freezer)
	})
	return name
}

// removeCgroup removes only directories, deepest first, because the files in a
// cgroup cannot be removed.
func removeCgroup(top string) {
	var dirs []string
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		_ = os.Remove(dir)
	}
}

// ownCgroupV2 makes a cgroup for one host's systemd, and returns its path.
func ownCgroupV2(t testing.TB) string {
	top := "/sys/fs/cgroup"
	if hasCgroupV1() {
		top = filepath.Join(top, "unified")
	}
	dir, err := os.MkdirTemp(top, "gresgen-test-")
	expect.NoError(t, err)
	t.Cleanup(func() { removeCgroup(dir) })
	return dir
}
