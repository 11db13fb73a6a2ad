package links_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/node/links"
	"gresgen/internal/testkit/expect"
)

const (
	gpuEntry   = "proc/driver/nvidia/gpus/0000:07:00.0/information"
	sliceEntry = "proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci0/access"
	bootID     = "proc/sys/kernel/random/boot_id"
)

func write(t *testing.T, root, name, content string) {
	t.Helper()
	path := filepath.Join(root, name)
	expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	expect.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

func withMinors(minors ...int) *inventory.Inventory {
	addresses := []inventory.PCIAddress{"0000:07:00.0", "0000:0f:00.0", "0000:47:00.0"}
	var inv inventory.Inventory
	for i, minor := range minors {
		gpu := inventory.GPU{PCI: addresses[i], UUID: "GPU-" + string(addresses[i]), Minor: minor}
		gpu.File = inventory.DeviceFile(minor)
		inv.GPUs = append(inv.GPUs, gpu)
	}
	return &inv
}

func update(t *testing.T, root string, inv *inventory.Inventory) (changed bool) {
	t.Helper()
	changed, err := links.Update(root, inv, links.ReadDriverState(root))
	expect.NoError(t, err)
	return changed
}

func TestUpdateReplacesStaleLinksAndLeavesOtherFiles(t *testing.T) {
	root := t.TempDir()
	update(t, root, withMinors(0, 1, 2))
	write(t, root, "dev/gresgen/notes", "kept")
	now := withMinors(0, 2)
	names, err := links.OutOfDate(root, now)
	expect.NoError(t, err)
	expect.Same(t, names[:2], []string{"gpu1", "gpu2"})

	expect.Same(t, update(t, root, now), true)
	entries, err := os.ReadDir(links.Dir(root))
	expect.NoError(t, err)
	pinned := filepath.Base(devfile.PinnedDir(now))
	targets := map[string]string{}
	for _, entry := range entries {
		targets[entry.Name()], _ = os.Readlink(filepath.Join(links.Dir(root), entry.Name()))
	}
	expect.Same(
		t,
		targets,
		map[string]string{"gpu0": "../nvidia0", "gpu1": "../nvidia2", "notes": "", ".devices.json": "", pinned: ""},
	)
	target, _ := os.Readlink(filepath.Join(links.Dir(root), pinned, "gpu1"))
	expect.Same(t, target, "../../nvidia2")
	expect.Same(t, update(t, root, now), false)
}

func TestEveryUserCanReadTheLinksAndTheRecordWhateverTheUmask(t *testing.T) {
	root := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o077))
	update(t, root, withMinors(0))
	for name, want := range map[string]os.FileMode{".": 0o755, ".devices.json": 0o644} {
		info, err := os.Stat(filepath.Join(links.Dir(root), name))
		expect.NoError(t, err)
		expect.Same(t, info.Mode().Perm(), want)
	}
}

func TestTheRecordIsUsedOnlyUntilTheDriverChanges(t *testing.T) {
	for name, change := range map[string]func(root string){
		"a reboot":                 func(root string) { write(t, root, bootID, "second") },
		"the driver is unloaded":   func(root string) { expect.NoError(t, os.RemoveAll(filepath.Join(root, "proc/driver"))) },
		"an instance is destroyed": func(root string) { expect.NoError(t, os.Remove(filepath.Join(root, sliceEntry))) },
		"an instance is added": func(root string) {
			write(t, root, "proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci1/access", "")
		},
		"the record is cut short": func(root string) { write(t, root, "dev/gresgen/.devices.json", `{"devices":[`) },
	} {
		root := t.TempDir()
		for _, entry := range []string{gpuEntry, sliceEntry, bootID} {
			write(t, root, entry, "first")
		}
		update(t, root, withMinors(3))
		// Linux renews these times when it drops an inode, and in each job's own /proc.
		later := time.Now().Add(time.Hour)
		expect.NoError(t, errors.Join(os.Chtimes(filepath.Join(root, gpuEntry), later, later),
			os.Chtimes(filepath.Join(root, sliceEntry), later, later)))
		devices, _ := links.Recorded(root)
		expect.Same(t, devices, []links.Device{{UUID: "GPU-0000:07:00.0", Files: []string{"/dev/nvidia3"}}})

		change(root)
		if _, isTrue := links.Recorded(root); isTrue {
			t.Errorf("the record is still used after this: %s", name)
		}
	}
}

func TestARecordIsNotUsedWhereNothingWouldShowThatItIsStale(t *testing.T) {
	root := t.TempDir()
	update(t, root, withMinors(0))
	_, isTrue := links.Recorded(root)
	expect.Same(t, isTrue, false)
}

func TestALostGPUPreventsLinkingOnlyIfItsPlaceIsUnknown(t *testing.T) {
	for address, want := range map[inventory.PCIAddress]bool{"": true, "0000:0f:00.0": false} {
		lost := inventory.Fault{Kind: inventory.FaultLost, PCI: address}
		expect.Same(t, links.PreventsLinking(t.TempDir(), withMinors(0), lost), want)
	}
}

func TestAHiddenGPUPreventsLinkingIfItsPlaceIsUnknown(t *testing.T) {
	for address, want := range map[inventory.PCIAddress]bool{"": true, "0000:0f:00.0": false} {
		hidden := inventory.Fault{Kind: inventory.FaultHidden, PCI: address, File: "/dev/nvidia1"}
		expect.Same(t, links.PreventsLinking(t.TempDir(), withMinors(0), hidden), want)
	}
}

func TestHiddenSlicesPreventLinkingInAJobButNotInAContainer(t *testing.T) {
	root := t.TempDir()
	fault := inventory.Fault{Kind: inventory.FaultSlicesHidden}
	write(t, root, "dev/nvidia-caps/nvidia-cap1", "")
	expect.Equal(t, "without their files", links.PreventsLinking(root, withMinors(0), fault), false)
	write(t, root, "dev/nvidia-caps/nvidia-cap21", "")
	expect.Equal(t, "with their files", links.PreventsLinking(root, withMinors(0), fault), true)
}
