package inventory

import (
	"cmp"

	"gresgen/internal/text"
)

// Fault is a problem that the probe found.
type Fault struct {
	Kind FaultKind `json:"kind"`
	// PCI, Model and File name the device, as far as it is known.
	PCI    PCIAddress `json:"pci,omitempty"`
	Model  string     `json:"model,omitempty"`
	File   string     `json:"file,omitempty"`
	Detail string     `json:"detail,omitempty"`
	// FileMissing says that an unavailable GPU's File does not exist, so no line may name it.
	FileMissing bool `json:"file_missing,omitempty"`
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
	WarningMIGPending    FaultKind = "mig-change-pending"
	WarningForeignGPU    FaultKind = "gpu-not-held"
	WarningUnverified    FaultKind = "list-unverified"
	WarningNeedsRecovery FaultKind = "gpu-needs-recovery"
)

type faultText struct{ cause, remedy string }

var faultTexts = map[FaultKind]faultText{
	FaultNoCgo: {
		cause:  "this gresgen was built without cgo, so it cannot load NVML",
		remedy: "build it with CGO_ENABLED=1, or pass --inventory with the output of `gresgen probe`",
	},
	FaultNoLibrary: {
		cause:  "the NVML library cannot be loaded",
		remedy: "install the NVIDIA driver's libnvidia-ml.so.1, or give its path with --nvml-library",
	},
	FaultDriverNotLoaded: {
		cause:  "the NVIDIA driver is not loaded",
		remedy: "load it with `modprobe nvidia`, and read dmesg if that fails",
	},
	FaultVersionMismatch: {
		cause:  "driver and library version mismatch",
		remedy: "after a driver upgrade, reboot or reload the nvidia modules",
	},
	FaultNVML: {
		cause:  "NVML failed",
		remedy: "see what nvidia-smi and dmesg say",
	},
	FaultTimeout: {
		cause:  "the driver does not respond",
		remedy: "look for Xid errors in dmesg; if it is only slow, start nvidia-persistenced or raise --timeout",
	},
	FaultPlatform: {
		cause:  "this platform does not use /dev/nvidiaN for its GPUs",
		remedy: "gresgen cannot describe it, so write gres.conf by hand",
	},
	FaultSystemFiles: {
		cause:  "the node's system files cannot be read",
		remedy: "check that /proc and /sys are mounted, and --root if you gave it",
	},
	FaultNoGPU: {
		cause: "no NVIDIA GPU was found",
		remedy: "check the card and its driver; on a node without GPUs pass --allow-empty, " +
			"or try --example dgx-a100",
	},
	FaultLost: {
		cause:  "is lost",
		remedy: "look for Xid errors in dmesg and reset or reboot the node",
	},
	FaultUnbound: {
		cause:  "is on the bus with no driver bound, while other GPUs of the same model work",
		remedy: "read dmesg to see why it failed to start, and reboot",
	},
	FaultHidden: {
		cause: "is listed by the driver but hidden by NVML",
		remedy: "either gresgen is in a job or container, so run it outside any job or container, " +
			"or the GPU failed to initialize, so look for RmInitAdapter in dmesg",
	},
	FaultSlicesHidden: {
		cause:  "has MIG instances that the driver lists but NVML hides",
		remedy: "run gresgen outside any job or container",
	},
	FaultNoInstances: {
		cause:  "is in MIG mode without instances",
		remedy: "create them with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG mode off",
	},
	FaultMissingFile: {
		cause:  "is missing a device file",
		remedy: "pass --create-devices, or run nvidia-smi once as root",
	},
	WarningNeedsRecovery: {
		cause:  "still answers, but the driver asks for a recovery",
		remedy: "let its jobs end, and then reset it with `nvidia-smi --gpu-reset`, or reboot if that is asked for",
	},
	WarningMIGPending: {
		cause:  "has a pending MIG mode change",
		remedy: "generate the file again after the next reset or reboot",
	},
	WarningForeignGPU: {
		cause:  "is not held by the NVIDIA driver, and is left out",
		remedy: "bind it to the driver if Slurm should offer it",
	},
	WarningUnverified: {
		cause:  "NVML's list of devices could not be compared with the system's",
		remedy: "pass --expect N to be sure that no GPU is missing",
	},
}

// Unavailable reports whether the fault affects only devices that can be left
// out, so that the rest of the node can still be used.
func (f Fault) Unavailable() bool {
	switch f.Kind {
	case FaultLost, FaultUnbound, FaultHidden, FaultSlicesHidden, FaultNoInstances:
		return true
	}
	return false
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
	return cmp.Or(faultTexts[f.Kind].remedy, "a newer gresgen recorded this fault, so upgrade to learn more")
}
