package cluster

import (
	"os"
	"path/filepath"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// makeDeviceFiles replaces the device files with those in its arguments. Majors 60
// and 61 are reserved for local use. No driver is behind them, so opening a file
// gives ENXIO where the cgroup allows it and EPERM where it does not.
const makeDeviceFiles = `rm -rf /dev/nvidia* /dev/gresgen
mkdir /dev/nvidia-caps
for file; do
	case $file in
	*-cap*) mknod -m 666 "$file" c 61 "${file##*cap}" ;;
	*) mknod -m 666 "$file" c 60 "${file#/dev/nvidia}" ;;
	esac
done`

// Reboot gives the machine other hardware and an empty /dev, as a reboot does.
// It leaves the daemons alone, so that a test can choose which of them restart.
func (m *Machine) Reboot(node *sim.Node) {
	m.t.Helper()
	m.replaceHardware(node)
	m.makeDevices()
}

func (m *Machine) replaceHardware(node *sim.Node) {
	m.t.Helper()
	root := filepath.Join(m.Dir, "node")
	// These directories are mounted into the machine, so they must stay.
	kept := []string{"proc/driver", "sys/devices/system/cpu", "sys/devices/system/node", "sys/bus/pci", "dev", "lib"}
	for _, dir := range kept {
		entries, err := os.ReadDir(filepath.Join(root, dir))
		expect.NoError(m.t, err)
		for _, entry := range entries {
			expect.NoError(m.t, os.RemoveAll(filepath.Join(root, dir, entry.Name())))
		}
	}
	m.install(node)
}

func (m *Machine) install(node *sim.Node) {
	m.t.Helper()
	node.Confined = true
	// The machine has the host's real MemTotal, which the GPUs' share must fit into.
	node.NUMAGPUMemoryMiB = min(node.NUMAGPUMemoryMiB, 1024)
	expect.NoError(m.t, node.Install(filepath.Join(m.Dir, "node"), m.Library))
	m.Node = node
}

func (m *Machine) makeDevices() {
	m.t.Helper()
	m.Run(append([]string{"sh", "-ec", makeDeviceFiles, "sh"}, m.Node.DeviceFiles()...)...)
}
