//go:build cgo

package probe

import (
	"cmp"
	"fmt"
	"math/bits"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

var architectures = map[nvml.DeviceArchitecture]string{
	nvml.DEVICE_ARCH_KEPLER: "kepler", nvml.DEVICE_ARCH_MAXWELL: "maxwell", nvml.DEVICE_ARCH_PASCAL: "pascal",
	nvml.DEVICE_ARCH_VOLTA: "volta", nvml.DEVICE_ARCH_TURING: "turing", nvml.DEVICE_ARCH_AMPERE: "ampere",
	nvml.DEVICE_ARCH_ADA: "ada", nvml.DEVICE_ARCH_HOPPER: "hopper", nvml.DEVICE_ARCH_BLACKWELL: "blackwell",
	nvml.DEVICE_ARCH_RUBIN: "rubin",
}

// describe fills in gpu, the address first so that a later failure can name it.
// It reports whether a change of MIG mode is pending.
func (s *session) describe(device nvml.Device, gpu *inventory.GPU) (pending bool, err error) {
	var info nvml.PciInfo
	if err := s.need("nvmlDeviceGetPciInfo", func() (r nvml.Return) { info, r = device.GetPciInfo(); return r }); err != nil {
		return false, err
	}
	if gpu.PCI, err = address(info); err != nil {
		return false, err
	}
	var mode, nextMode int
	modeErr := s.need("nvmlDeviceGetMigMode", func() (r nvml.Return) { mode, nextMode, r = device.GetMigMode(); return r })
	if unsupported(modeErr) {
		mode, nextMode, modeErr = 0, 0, nil
	}
	if err := cmp.Or(
		s.need("nvmlDeviceGetName", func() (r nvml.Return) { gpu.Model, r = device.GetName(); return r }),
		s.need("nvmlDeviceGetUUID", func() (r nvml.Return) { gpu.UUID, r = device.GetUUID(); return r }),
		s.need("nvmlDeviceGetMinorNumber", func() (r nvml.Return) { gpu.Minor, r = device.GetMinorNumber(); return r }),
		modeErr,
		s.addOptionalFacts(device, gpu),
	); err != nil {
		return false, err
	}
	gpu.Model, gpu.File, gpu.MIG = text.Line(gpu.Model), inventory.DeviceFile(gpu.Minor), mode == nvml.DEVICE_MIG_ENABLE
	if gpu.MIG {
		gpu.Slices, err = s.slices(device)
	} else {
		gpu.NVLinks, err = s.links(device)
	}
	return mode != nextMode, err
}

// optional makes a call for a fact that may be absent, and keeps the answer if
// there is one. Any other failure means that the GPU is unwell.
func optional[T any](s *session, function string, call func() (T, nvml.Return), keep func(T)) error {
	var answer T
	err := s.need(function, func() (r nvml.Return) { answer, r = call(); return r })
	if err == nil {
		keep(answer)
	} else if !unsupported(err) && !failedWith(err, nvml.ERROR_NO_PERMISSION) {
		return err
	}
	return nil
}

func (s *session) addOptionalFacts(device nvml.Device, gpu *inventory.GPU) error {
	capability := func() ([2]int, nvml.Return) {
		major, minor, r := device.GetCudaComputeCapability()
		return [2]int{major, minor}, r
	}
	// go-nvml sizes the mask in bytes but fills it in words, so this is 8192 CPUs.
	affinity := func() ([]uint, nvml.Return) { return device.GetCpuAffinity(1024) }
	// sysfs has the same fact, so NVML's failing to give it costs nothing.
	_ = optional(s, "nvmlDeviceGetCpuAffinity", affinity, func(mask []uint) {
		for i, word := range mask {
			for ; word != 0; word &= word - 1 {
				gpu.CPUs.Add(inventory.CPU(i*bits.UintSize + bits.TrailingZeros(word)))
			}
		}
	})
	return cmp.Or(
		optional(s, "nvmlDeviceGetArchitecture", device.GetArchitecture, func(a nvml.DeviceArchitecture) { gpu.Architecture = architectures[a] }),
		optional(s, "nvmlDeviceGetCudaComputeCapability", capability, func(c [2]int) {
			gpu.ComputeCapability, gpu.MPS = fmt.Sprintf("%d.%d", c[0], c[1]), mpsClass(c[0], c[1])
		}),
		optional(s, "nvmlDeviceGetMemoryInfo", device.GetMemoryInfo, func(m nvml.Memory) { gpu.MemoryMiB = int(m.Total >> 20) }),
		optional(s, "nvmlDeviceGetNumGpuCores", device.GetNumGpuCores, func(n int) { gpu.CUDACores = n }),
		optional(s, "nvmlDeviceGetDisplayActive", device.GetDisplayActive, func(e nvml.EnableState) { gpu.DisplayActive = new(e == nvml.FEATURE_ENABLED) }),
	)
}

// mpsClass goes by compute capability, since old drivers give no architecture.
func mpsClass(major, minor int) inventory.MPSClass {
	switch {
	case major >= 7:
		return inventory.MPSVolta
	case major > 3 || major == 3 && minor >= 5:
		return inventory.MPSPreVolta
	}
	return inventory.MPSNone
}

// links counts the active NVLinks by the address of their far end.
func (s *session) links(device nvml.Device) (map[inventory.PCIAddress]int, error) {
	counts := map[inventory.PCIAddress]int{}
	for link := range nvml.NVLINK_MAX_LINKS {
		var state nvml.EnableState
		var far nvml.PciInfo
		err := s.need("nvmlDeviceGetNvLinkState", func() (r nvml.Return) { state, r = device.GetNvLinkState(link); return r })
		if err == nil && state == nvml.FEATURE_ENABLED {
			err = s.need("nvmlDeviceGetNvLinkRemotePciInfo", func() (r nvml.Return) { far, r = device.GetNvLinkRemotePciInfo(link); return r })
			// A switch that the host cannot see has no address, or a made-up one.
			if peer, badAddress := address(far); err == nil && badAddress == nil {
				counts[peer]++
			}
		}
		if err != nil && !unsupported(err) && !failedWith(err, nvml.ERROR_INVALID_ARGUMENT) {
			return nil, err
		}
	}
	return counts, nil
}

// slices uses only the slices' own handles, since instance objects need root.
func (s *session) slices(parent nvml.Device) ([]inventory.Slice, error) {
	var most int
	if err := s.need("nvmlDeviceGetMaxMigDeviceCount", func() (r nvml.Return) { most, r = parent.GetMaxMigDeviceCount(); return r }); err != nil {
		return nil, err
	}
	var all []inventory.Slice
	for index := range most {
		var device nvml.Device
		err := s.need("nvmlDeviceGetMigDeviceHandleByIndex", func() (r nvml.Return) { device, r = parent.GetMigDeviceHandleByIndex(index); return r })
		if failedWith(err, nvml.ERROR_NOT_FOUND, nvml.ERROR_INVALID_ARGUMENT) {
			continue
		}
		slice := inventory.Slice{Index: index}
		if err == nil {
			err = s.describeSlice(device, &slice)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, slice)
	}
	return all, nil
}

func (s *session) describeSlice(device nvml.Device, slice *inventory.Slice) error {
	var sizes nvml.DeviceAttributes
	err := cmp.Or(
		s.need("nvmlDeviceGetUUID", func() (r nvml.Return) { slice.UUID, r = device.GetUUID(); return r }),
		s.need("nvmlDeviceGetGpuInstanceId", func() (r nvml.Return) { slice.GPUInstance, r = device.GetGpuInstanceId(); return r }),
		s.need("nvmlDeviceGetComputeInstanceId", func() (r nvml.Return) { slice.ComputeInstance, r = device.GetComputeInstanceId(); return r }),
		optional(s, "nvmlDeviceGetName", device.GetName, func(name string) { _, slice.Profile, _ = strings.Cut(name, " MIG ") }),
		optional(s, "nvmlDeviceGetAttributes", device.GetAttributes, func(a nvml.DeviceAttributes) { sizes = a }),
	)
	slice.MemoryMiB = int(sizes.MemorySizeMB)
	if err != nil || slice.Profile != "" {
		return err
	}
	if sizes.GpuInstanceSliceCount == 0 {
		return fmt.Errorf("MIG device %d gives neither a profile nor attributes", slice.Index)
	}
	// Older drivers name a slice like its parent. This is how Slurm then names it.
	slice.Profile = fmt.Sprintf("%dg.%dgb", sizes.GpuInstanceSliceCount, (sizes.MemorySizeMB+1023)/1024)
	if sizes.ComputeInstanceSliceCount != sizes.GpuInstanceSliceCount {
		slice.Profile = fmt.Sprintf("%dc.%s", sizes.ComputeInstanceSliceCount, slice.Profile)
	}
	return nil
}
