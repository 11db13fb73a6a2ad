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
	// known caches the results of has.
	known map[string]bool
}

// has reports whether the library has a function in a version that go-nvml
// calls. Calling a missing function would kill the process.
func (s *session) has(function string) bool {
	found, known := s.known[function]
	if !known {
		suffixes := slices.Concat(laterVersions[function], []string{""})
		found = slices.ContainsFunc(suffixes, func(suffix string) bool {
			return s.library.Lookup(function+suffix) == nil
		})
		s.known[function] = found
	}
	return found
}

// laterVersions lists the suffixes that go-nvml prefers to a plain name.
var laterVersions = map[string][]string{
	"nvmlInit":                         {"_v2"},
	"nvmlDeviceGetCount":               {"_v2"},
	"nvmlDeviceGetHandleByIndex":       {"_v2"},
	"nvmlDeviceGetPciInfo":             {"_v3", "_v2"},
	"nvmlDeviceGetNvLinkRemotePciInfo": {"_v2"},
	"nvmlDeviceGetAttributes":          {"_v2"},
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
	// The text comes from the library, so it is fetched while it is open.
	return &callError{function: function, code: code, text: code.Error()}
}

// get is need for a call that returns one value.
func get[T any](s *session, function string, call func() (T, nvml.Return)) (T, error) {
	var value T
	err := s.need(function, func() (code nvml.Return) {
		value, code = call()
		return code
	})
	return value, err
}

// getAt is get for a call about one device, link or slice, given by its index.
func getAt[T any](s *session, function string, call func(int) (T, nvml.Return), index int) (T, error) {
	return get(s, function, func() (T, nvml.Return) { return call(index) })
}

// getOptional is get for a fact that may be absent. It calls keep if there is an
// answer. Any other failure means that the GPU is faulty.
func getOptional[T any](s *session, function string, call func() (T, nvml.Return), keep func(T)) error {
	value, err := get(s, function, call)
	if unsupported(err) || failedWith(err, nvml.ERROR_NO_PERMISSION) {
		return nil
	}
	if err != nil {
		return err
	}
	keep(value)
	return nil
}

// failedWith reports whether err is a call that gave one of the codes.
func failedWith(err error, codes ...nvml.Return) bool {
	call, ok := errors.AsType[*callError](err)
	return ok && slices.Contains(codes, call.code)
}

func unsupported(err error) bool {
	return failedWith(err, nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_FUNCTION_NOT_FOUND)
}

// failedView is the view of a node on which NVML fails as a whole.
func failedView(kind inventory.FaultKind, detail string) nvmlView {
	return nvmlView{faults: []inventory.Fault{{Kind: kind, Detail: detail}}}
}

func askNVML(path string) nvmlView {
	// The library is opened here first, because go-nvml would drop the loader's
	// error message, and would crash on a library that is not NVML.
	s := &session{library: dl.New(path, dl.RTLD_LAZY|dl.RTLD_GLOBAL), known: map[string]bool{}}
	if err := s.library.Open(); err != nil {
		return failedView(inventory.FaultNoLibrary, err.Error())
	}
	defer s.library.Close()
	for _, function := range []string{"nvmlInit", "nvmlShutdown", "nvmlErrorString"} {
		if !s.has(function) {
			return failedView(inventory.FaultNoLibrary, path+" has no "+function)
		}
	}

	lib := nvml.New(nvml.WithLibraryPath(path))
	err := s.need("nvmlInit", lib.Init)
	switch {
	case failedWith(err, nvml.ERROR_DRIVER_NOT_LOADED):
		return failedView(inventory.FaultDriverNotLoaded, "")
	case failedWith(err, nvml.ERROR_LIB_RM_VERSION_MISMATCH):
		return failedView(inventory.FaultVersionMismatch, "")
	case failedWith(err, nvml.ERROR_NO_PERMISSION):
		return failedView(inventory.FaultNVML, err.Error()+"; this user must be able to open /dev/nvidiactl")
	case err != nil:
		return failedView(inventory.FaultNVML, err.Error())
	}
	defer func() { _ = lib.Shutdown() }()
	return s.describeNode(lib)
}

func (s *session) describeNode(lib nvml.Interface) nvmlView {
	var view nvmlView
	view.driver, _ = get(s, "nvmlSystemGetDriverVersion", lib.SystemGetDriverVersion)
	count, err := get(s, "nvmlDeviceGetCount", lib.DeviceGetCount)
	if err != nil {
		return failedView(inventory.FaultNVML, err.Error())
	}
	for index := range count {
		var gpu inventory.GPU
		var migPending bool
		device, err := getAt(s, "nvmlDeviceGetHandleByIndex", lib.DeviceGetHandleByIndex, index)
		if err == nil {
			migPending, err = s.describeGPU(device, &gpu)
		}
		if failedWith(err, nvml.ERROR_FUNCTION_NOT_FOUND) {
			return failedView(inventory.FaultNVML, err.Error()+"; the driver is too old")
		}
		if err != nil {
			view.faults = append(view.faults, gpuFault(gpu.PCI, err))
			continue
		}
		view.gpus = append(view.gpus, gpu)
		if migPending {
			warning := inventory.Fault{Kind: inventory.WarningMIGPending, PCI: gpu.PCI, Model: gpu.Model}
			view.warnings = append(view.warnings, warning)
		}
		if action := s.recoveryAction(device); action != "" {
			warning := inventory.Fault{
				Kind:   inventory.WarningNeedsRecovery,
				PCI:    gpu.PCI,
				Model:  gpu.Model,
				Detail: action,
			}
			view.warnings = append(view.warnings, warning)
		}
	}
	return view
}

// gpuFault is the fault of a GPU that could not be described.
func gpuFault(pci inventory.PCIAddress, err error) inventory.Fault {
	kind := inventory.FaultLost
	if failedWith(err, nvml.ERROR_NO_PERMISSION) {
		kind = inventory.FaultHidden
	}
	return inventory.Fault{Kind: kind, PCI: pci, Detail: err.Error()}
}

// address returns the PCI address in NVML's answer. Only the text form has the
// PCI function number.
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
