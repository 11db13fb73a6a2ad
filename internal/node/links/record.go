package links

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

// Device is a whole GPU or a slice, as `gresgen link` found it.
type Device struct {
	UUID    string   `json:"uuid"`
	Files   []string `json:"files"`
	IsSlice bool     `json:"is_slice,omitempty"`
}

// DeviceOf returns the record of one of a node's devices.
func DeviceOf(d inventory.Device) Device {
	return Device{UUID: d.UUID(), Files: d.Files(), IsSlice: d.Slice != nil}
}

type record struct {
	State   DriverState `json:"driver_state"`
	Devices []Device    `json:"devices"`
}

const recordName = ".devices.json"

// DriverState changes whenever the node boots, or has other GPUs or MIG instances. It is read without NVML.
type DriverState string

const (
	gpusPattern   = "proc/driver/nvidia/gpus/*/information"
	slicesPattern = "proc/driver/nvidia/capabilities/gpu*/mig/gi*/ci*/access"
)

func glob(root, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(absolute(root)), pattern)
	return names
}

func absolute(root string) string {
	if root == "" {
		return "/"
	}
	path, _ := filepath.Abs(root)
	return path
}

// ReadDriverState goes by the boot's id, and by the GPUs and instances that the driver lists in /proc.
// Their times would not do: Linux renews those when it drops an inode, and in each new mount of /proc.
func ReadDriverState(root string) DriverState {
	return digestOf(root, func(string) string { return "" })
}

// readTimedState is the state as the first release with records wrote it.
func readTimedState(root string) DriverState {
	return digestOf(root, func(path string) string {
		info, err := os.Stat(path)
		if err != nil {
			return ""
		}
		return fmt.Sprint(" ", info.ModTime().UnixNano())
	})
}

func digestOf(root string, detailOf func(path string) string) DriverState {
	root = absolute(root)
	digest := sha256.New()
	bootID, _ := os.ReadFile(filepath.Join(root, "proc/sys/kernel/random/boot_id"))
	digest.Write(bootID)
	for _, name := range append(glob(root, gpusPattern), glob(root, slicesPattern)...) {
		fmt.Fprintln(digest, name+detailOf(filepath.Join(root, name)))
	}
	return DriverState(fmt.Sprintf("%x", digest.Sum(nil)))
}

// HasNoSlices reports whether the driver lists GPUs, and no MIG instance on any of them.
func HasNoSlices(root string) bool {
	return len(glob(root, slicesPattern)) == 0 && len(glob(root, gpusPattern)) > 0
}

func writeRecord(dir string, inv *inventory.Inventory, state DriverState) error {
	path := filepath.Join(dir, recordName)
	devices := inv.Devices()
	if len(devices) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	written := record{State: state}
	for _, d := range devices {
		written.Devices = append(written.Devices, DeviceOf(d))
	}
	data, err := json.Marshal(written)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o644, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o644))
}

// Recorded returns the devices that `gresgen link` found. It reports false if there
// is no record, or if the driver's state has changed since.
func Recorded(root string) ([]Device, bool) {
	data, err := text.FromFile(filepath.Join(Dir(root), recordName), text.MiB, text.ReadRaw)
	var found record
	if err != nil || json.Unmarshal(data, &found) != nil {
		return nil, false
	}
	// Without the driver's entries, nothing would show that the record has gone stale.
	if len(glob(root, gpusPattern)) == 0 ||
		found.State != ReadDriverState(root) && found.State != readTimedState(root) {
		return nil, false
	}
	return found.Devices, true
}
