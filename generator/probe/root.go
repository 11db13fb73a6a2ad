package probe

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"gresgen/internal/text"
)

// root is the directory that holds proc, sys and dev.
type root string

func (r root) path(name string) string { return filepath.Join(string(r), name) }

func (r root) read(name string) (string, error) {
	data, err := text.FromKernelFile(r.path(name))
	return strings.TrimSpace(string(data)), err
}

func (r root) exists(name string) bool {
	_, err := os.Stat(r.path(name))
	return err == nil
}

// list returns the names in a directory.
func (r root) list(name string) ([]string, error) {
	entries, err := os.ReadDir(r.path(name))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// mayOpenDevice reports whether name is a device file that this process may read and
// write. It does not open it, since that starts a GPU.
func (r root) mayOpenDevice(name string) bool {
	const readAndWrite = 6
	info, err := os.Stat(r.path(name))
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && syscall.Access(r.path(name), readAndWrite) == nil
}
