//go:build cgo

package probe

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gresgen/generator/inventory"
)

// session is one use of NVML, from Init to Shutdown.
type session struct {
	library *dl.DynamicLibrary
	// known caches has.
	known map[string]bool
}

// has reports whether the library has a function in a version that go-nvml
// calls. Calling one that it lacks would kill the process.
func (s *session) has(function string) bool {
	found, known := s.known[function]
	if !known {
		found = slices.ContainsFunc(append(laterVersions[function], ""), func(suffix string) bool { return s.library.Lookup(function+suffix) == nil })
		s.known[function] = found
	}
	return found
}

// laterVersions lists the suffixes that go-nvml prefers to a plain name.
var laterVersions = map[string][]string{
	"nvmlInit": {"_v2"}, "nvmlDeviceGetCount": {"_v2"}, "nvmlDeviceGetHandleByIndex": {"_v2"}, "nvmlDeviceGetPciInfo": {"_v3", "_v2"},
	"nvmlDeviceGetNvLinkRemotePciInfo": {"_v2"}, "nvmlDeviceGetAttributes": {"_v2"},
}

// callError is an NVML call that failed.
type callError struct {
	function string
	code     nvml.Return
	text     string
}

func (e *callError) Error() string { return e.function + ": " + e.text }

// need makes a call without which a device cannot be described.
func (s *session) need(function string, call func() nvml.Return) error {
	code := nvml.ERROR_FUNCTION_NOT_FOUND
	if s.has(function) {
		code = call()
	}
	if code == nvml.SUCCESS {
		return nil
	}
	// The words come from the library, so they are fetched while it is open.
	return &callError{function, code, code.Error()}
}

// failedWith reports whether err is a call that gave one of the codes.
func failedWith(err error, codes ...nvml.Return) bool {
	call, ok := errors.AsType[*callError](err)
	return ok && slices.Contains(codes, call.code)
}

func unsupported(err error) bool {
	return failedWith(err, nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_FUNCTION_NOT_FOUND)
}

func askNVML(path string) nvmlView {
	fail := func(kind inventory.FaultKind, detail string) nvmlView {
		return nvmlView{faults: []inventory.Fault{{Kind: kind, Detail: detail}}}
	}
	// go-nvml would drop the loader's reason, and die on a library that is not NVML.
	s := &session{dl.New(path, dl.RTLD_LAZY|dl.RTLD_GLOBAL), map[string]bool{}}
	if err := s.library.Open(); err != nil {
		return fail(inventory.FaultNoLibrary, err.Error())
	}
	defer s.library.Close()
	for _, function := range []string{"nvmlInit", "nvmlShutdown", "nvmlErrorString"} {
		if !s.has(function) {
			return fail(inventory.FaultNoLibrary, path+" has no "+function)
		}
	}

	lib := nvml.New(nvml.WithLibraryPath(path))
	switch err := s.need("nvmlInit", lib.Init); {
	case failedWith(err, nvml.ERROR_DRIVER_NOT_LOADED):
		return fail(inventory.FaultDriverNotLoaded, "")
	case failedWith(err, nvml.ERROR_LIB_RM_VERSION_MISMATCH):
		return fail(inventory.FaultVersionMismatch, "")
	case failedWith(err, nvml.ERROR_NO_PERMISSION):
		return fail(inventory.FaultNVML, err.Error()+"; this user must be able to open /dev/nvidiactl")
	case err != nil:
		return fail(inventory.FaultNVML, err.Error())
	}
	defer func() { _ = lib.Shutdown() }()

	var view nvmlView
	var count int
	_ = s.need("nvmlSystemGetDriverVersion", func() (r nvml.Return) { view.driver, r = lib.SystemGetDriverVersion(); return r })
	if err := s.need("nvmlDeviceGetCount", func() (r nvml.Return) { count, r = lib.DeviceGetCount(); return r }); err != nil {
		return fail(inventory.FaultNVML, err.Error())
	}
	for index := range count {
		var device nvml.Device
		var gpu inventory.GPU
		var pending bool
		err := s.need("nvmlDeviceGetHandleByIndex", func() (r nvml.Return) { device, r = lib.DeviceGetHandleByIndex(index); return r })
		if err == nil {
			pending, err = s.describe(device, &gpu)
		}
		switch {
		case failedWith(err, nvml.ERROR_FUNCTION_NOT_FOUND):
			return fail(inventory.FaultNVML, err.Error()+"; the driver is too old")
		case failedWith(err, nvml.ERROR_NO_PERMISSION):
			view.faults = append(view.faults, inventory.Fault{Kind: inventory.FaultHidden, PCI: gpu.PCI, Detail: err.Error()})
		case err != nil:
			view.faults = append(view.faults, inventory.Fault{Kind: inventory.FaultLost, PCI: gpu.PCI, Detail: err.Error()})
		default:
			view.gpus = append(view.gpus, gpu)
			if pending {
				view.warnings = append(view.warnings, inventory.Fault{Kind: inventory.WarningMIGPending, PCI: gpu.PCI, Model: gpu.Model})
			}
		}
	}
	return view
}

// address returns the PCI address in NVML's answer. Only its text has the function.
func address(info nvml.PciInfo) (inventory.PCIAddress, error) {
	var id strings.Builder
	for _, c := range info.BusId {
		if c == 0 {
			break
		}
		id.WriteByte(byte(c))
	}
	if id.Len() == 0 {
		// The first versions of the calls fill in only the numbers.
		fmt.Fprintf(&id, "%x:%x:%x.0", info.Domain, info.Bus, info.Device)
	}
	return inventory.ParsePCIAddress(id.String())
}
