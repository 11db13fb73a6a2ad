package inventory

import (
	"cmp"
	"slices"

	"gresgen/internal/text"
)

// Fault is something wrong that the probe met.
type Fault struct {
	Kind FaultKind `json:"kind"`
	// PCI, Model and File name the device, as far as it is known.
	PCI    PCIAddress `json:"pci,omitempty"`
	Model  string     `json:"model,omitempty"`
	File   string     `json:"file,omitempty"`
	Detail string     `json:"detail,omitempty"`
}

// FaultKind is the stable name of a kind of fault.
type FaultKind string

// Faults of the whole node.
const (
	FaultNoCgo           FaultKind = "built-without-cgo"
	FaultNoLibrary       FaultKind = "no-library"
	FaultDriverNotLoaded FaultKind = "driver-not-loaded"
	FaultVersionMismatch FaultKind = "version-mismatch"
	FaultNVML            FaultKind = "nvml-error"
	FaultTimeout         FaultKind = "timeout"
	FaultPlatform        FaultKind = "unsupported-platform"
	FaultSystemFiles     FaultKind = "system-files"
	FaultNoGPU           FaultKind = "no-gpu"
)

// Faults of one device.
const (
	FaultLost         FaultKind = "gpu-lost"
	FaultUnbound      FaultKind = "gpu-unbound"
	FaultHidden       FaultKind = "gpu-hidden"
	FaultSlicesHidden FaultKind = "slices-hidden"
	FaultNoInstances  FaultKind = "mig-without-instances"
	FaultMissingFile  FaultKind = "missing-device-file"
)

// Warnings.
const (
	WarningMIGPending FaultKind = "mig-change-pending"
	WarningForeignGPU FaultKind = "gpu-not-held"
	WarningUnverified FaultKind = "list-unverified"
)

var faultTexts = map[FaultKind]struct{ cause, remedy string }{
	FaultNoCgo:           {"this gresgen was built without cgo, so it cannot load NVML", "build it with CGO_ENABLED=1, or pass --inventory with the output of `gresgen probe`"},
	FaultNoLibrary:       {"the NVML library cannot be loaded", "install the NVIDIA driver's libnvidia-ml.so.1, or give its path with --nvml-library"},
	FaultDriverNotLoaded: {"the NVIDIA driver is not loaded", "load it with `modprobe nvidia`, and read dmesg if that fails"},
	FaultVersionMismatch: {"driver and library version mismatch", "after a driver upgrade, reboot or reload the nvidia modules"},
	FaultNVML:            {"NVML failed", "see what nvidia-smi and dmesg say"},
	FaultTimeout:         {"the driver hangs", "look for Xid errors in dmesg; if it is only slow, start nvidia-persistenced or raise --timeout"},
	FaultPlatform:        {"this platform does not compute through /dev/nvidiaN", "gresgen cannot describe it, so write gres.conf by hand"},
	FaultSystemFiles:     {"the node's system files cannot be read", "check that /proc and /sys are mounted, and --root if you gave it"},
	FaultNoGPU:           {"no NVIDIA GPU was found", "check the card and its driver; on a node without GPUs pass --allow-empty, or try --example dgx-a100"},
	FaultLost:            {"is lost", "look for Xid errors in dmesg and reset or reboot the node"},
	FaultUnbound:         {"is on the bus with no driver bound, while others of its model work", "read dmesg for why it failed to start, and reboot"},
	FaultHidden:          {"is listed by the driver but hidden by NVML", "run gresgen outside any job or container"},
	FaultSlicesHidden:    {"has MIG instances that the driver lists but NVML hides", "run gresgen outside any job or container"},
	FaultNoInstances:     {"is in MIG mode without instances", "create them with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG mode off"},
	FaultMissingFile:     {"lacks a device file", "pass --create-devices, or run nvidia-smi once as root"},
	WarningMIGPending:    {"has a pending MIG mode change", "generate the file again after the next reset or reboot"},
	WarningForeignGPU:    {"is not held by the NVIDIA driver, and is left out", "bind it to the driver if Slurm should offer it"},
	WarningUnverified:    {"NVML's list of devices could not be compared with the system's", "pass --expect N to be sure that no GPU is missing"},
}

// Unavailable reports whether the fault is confined to devices that can be left
// out, so that the rest of the node can still be used.
func (f Fault) Unavailable() bool {
	return slices.Contains([]FaultKind{FaultLost, FaultUnbound, FaultHidden, FaultSlicesHidden, FaultNoInstances}, f.Kind)
}

// Cause says in one line what is wrong, and with which device.
func (f Fault) Cause() string {
	cause := cmp.Or(faultTexts[f.Kind].cause, string(f.Kind))
	switch {
	case f.PCI != "" && f.Model != "":
		cause = "GPU " + string(f.PCI) + " (" + f.Model + ") " + cause
	case f.PCI != "":
		cause = "GPU " + string(f.PCI) + " " + cause
	case f.Unavailable():
		cause = "a GPU " + cause
	}
	if f.Detail != "" {
		cause += ": " + f.Detail
	}
	return text.Line(cause)
}

// Remedy says what to do about it.
func (f Fault) Remedy() string {
	return cmp.Or(faultTexts[f.Kind].remedy, "a newer gresgen recorded this, so upgrade to learn more")
}
