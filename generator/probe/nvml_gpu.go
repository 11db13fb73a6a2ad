//go:build cgo

package probe

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

var architectures = map[nvml.DeviceArchitecture]string{
	nvml.DEVICE_ARCH_KEPLER:    "kepler",
	nvml.DEVICE_ARCH_MAXWELL:   "maxwell",
	nvml.DEVICE_ARCH_PASCAL:    "pascal",
	nvml.DEVICE_ARCH_VOLTA:     "volta",
	nvml.DEVICE_ARCH_TURING:    "turing",
	nvml.DEVICE_ARCH_AMPERE:    "ampere",
	nvml.DEVICE_ARCH_ADA:       "ada",
	nvml.DEVICE_ARCH_HOPPER:    "hopper",
	nvml.DEVICE_ARCH_BLACKWELL: "blackwell",
	nvml.DEVICE_ARCH_RUBIN:     "rubin",
}

// describeGPU fills in gpu, starting with the address so that a later failure can
// name the GPU. It reports whether a change of MIG mode is pending.
func (s *session) describeGPU(device nvml.Device, gpu *inventory.GPU) (migPending bool, err error) {
	info, err := get(s, "nvmlDeviceGetPciInfo", device.GetPciInfo)
	if err != nil {
		return false, err
	}
	gpu.PCI, err = address(info)
	if err != nil {
		return false, err
	}
	mode, nextMode, modeErr := s.migMode(device)
	name, nameErr := get(s, "nvmlDeviceGetName", device.GetName)
	uuid, uuidErr := get(s, "nvmlDeviceGetUUID", device.GetUUID)
	minor, minorErr := get(s, "nvmlDeviceGetMinorNumber", device.GetMinorNumber)
	optionalErr := s.addOptionalFacts(device, gpu)
	if err := cmp.Or(nameErr, uuidErr, minorErr, modeErr, optionalErr); err != nil {
		return false, err
	}
	gpu.Model = text.Line(name)
	gpu.UUID = uuid
	gpu.Minor = minor
	gpu.File = inventory.DeviceFile(minor)
	gpu.MIG = mode == nvml.DEVICE_MIG_ENABLE
	if gpu.MIG {
		gpu.Slices, err = s.slices(device)
	} else {
		gpu.NVLinks, err = s.links(device)
	}
	return mode != nextMode, err
}

var recoveryActions = map[nvml.DeviceGpuRecoveryAction]string{
	nvml.GPU_RECOVERY_ACTION_GPU_RESET:           "a reset",
	nvml.GPU_RECOVERY_ACTION_NODE_REBOOT:         "a reboot",
	nvml.GPU_RECOVERY_ACTION_DRAIN_P2P:           "an end to its peer-to-peer traffic",
	nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET:     "a reset once its jobs have ended",
	nvml.GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN: "a recovery of its IMEX domain",
	nvml.GPU_RECOVERY_ACTION_BUS_RESET:           "a reset of its bus",
	nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:       "a reboot of the whole system",
}

// recoveryAction returns what the driver says that the GPU needs, or "". Drivers before R570 do not know the field.
func (s *session) recoveryAction(device nvml.Device) string {
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	err := s.need("nvmlDeviceGetFieldValues", func() nvml.Return { return device.GetFieldValues(fields) })
	if err != nil || nvml.Return(fields[0].NvmlReturn) != nvml.SUCCESS {
		return ""
	}
	return recoveryActions[nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(fields[0].Value[:]))]
}

// migMode returns the MIG mode now, and after the next reset.
func (s *session) migMode(device nvml.Device) (mode, nextMode int, err error) {
	err = s.need("nvmlDeviceGetMigMode", func() (code nvml.Return) {
		mode, nextMode, code = device.GetMigMode()
		return code
	})
	if unsupported(err) {
		return nvml.DEVICE_MIG_DISABLE, nvml.DEVICE_MIG_DISABLE, nil
	}
	return mode, nextMode, err
}

type computeCapability struct{ major, minor int }

func (s *session) addOptionalFacts(device nvml.Device, gpu *inventory.GPU) error {
	getCapability := func() (computeCapability, nvml.Return) {
		major, minor, code := device.GetCudaComputeCapability()
		return computeCapability{major: major, minor: minor}, code
	}
	gpu.CPUs = s.affinity(device)
	return cmp.Or(
		getOptional(s, "nvmlDeviceGetArchitecture", device.GetArchitecture, func(arch nvml.DeviceArchitecture) {
			gpu.Architecture = architectures[arch]
		}),
		getOptional(s, "nvmlDeviceGetCudaComputeCapability", getCapability, func(c computeCapability) {
			gpu.ComputeCapability = fmt.Sprintf("%d.%d", c.major, c.minor)
			gpu.MPS = mpsClass(c.major, c.minor)
		}),
		getOptional(s, "nvmlDeviceGetMemoryInfo", device.GetMemoryInfo, func(memory nvml.Memory) {
			gpu.MemoryMiB = int(memory.Total / text.MiB)
		}),
		getOptional(s, "nvmlDeviceGetNumGpuCores", device.GetNumGpuCores, func(cores int) {
			gpu.CUDACores = cores
		}),
		getOptional(s, "nvmlDeviceGetDisplayActive", device.GetDisplayActive, func(state nvml.EnableState) {
			gpu.DisplayActive = new(state == nvml.FEATURE_ENABLED)
		}),
	)
}

// affinity returns the CPUs that are local to the GPU. sysfs has the same fact,
// so a failure only gives an empty set.
func (s *session) affinity(device nvml.Device) inventory.CPUSet {
	// go-nvml sizes the mask in bytes but fills it in words, so this is 8192 CPUs.
	getMask := func() ([]uint, nvml.Return) { return device.GetCpuAffinity(1024) }
	var cpus inventory.CPUSet
	mask, err := get(s, "nvmlDeviceGetCpuAffinity", getMask)
	if err != nil {
		return cpus
	}
	for i, word := range mask {
		for bit := range bits.Len(word) {
			if word&(1<<bit) != 0 {
				cpus.Add(inventory.CPU(i*bits.UintSize + bit))
			}
		}
	}
	return cpus
}

// mpsClass uses the compute capability, because old drivers report no architecture.
func mpsClass(major, minor int) inventory.MPSClass {
	switch {
	case major >= 7:
		return inventory.MPSVolta
	case major > 3, major == 3 && minor >= 5:
		return inventory.MPSPreVolta
	}
	return inventory.MPSNone
}

// links counts the active NVLinks by the address of their far end.
func (s *session) links(device nvml.Device) (map[inventory.PCIAddress]int, error) {
	counts := map[inventory.PCIAddress]int{}
	for link := range nvml.NVLINK_MAX_LINKS {
		peer, err := s.linkPeer(device, link)
		noSuchLink := unsupported(err) || failedWith(err, nvml.ERROR_INVALID_ARGUMENT)
		if noSuchLink {
			continue
		}
		if err != nil {
			return nil, err
		}
		if peer != "" {
			counts[peer]++
		}
	}
	return counts, nil
}

// linkPeer returns the address at the far end of a link, or "" if the link is
// inactive or has no such address.
func (s *session) linkPeer(device nvml.Device, link int) (inventory.PCIAddress, error) {
	state, err := getAt(s, "nvmlDeviceGetNvLinkState", device.GetNvLinkState, link)
	if err != nil || state != nvml.FEATURE_ENABLED {
		return "", err
	}
	info, err := getAt(s, "nvmlDeviceGetNvLinkRemotePciInfo", device.GetNvLinkRemotePciInfo, link)
	if err != nil {
		return "", err
	}
	// A switch that the host cannot see has no address, or a made-up one.
	peer, _ := address(info)
	return peer, nil
}

// slices uses only the slices' own handles, because instance objects need root.
func (s *session) slices(parent nvml.Device) ([]inventory.Slice, error) {
	maxCount, err := get(s, "nvmlDeviceGetMaxMigDeviceCount", parent.GetMaxMigDeviceCount)
	if err != nil {
		return nil, err
	}
	var all []inventory.Slice
	for index := range maxCount {
		device, err := getAt(s, "nvmlDeviceGetMigDeviceHandleByIndex", parent.GetMigDeviceHandleByIndex, index)
		if failedWith(err, nvml.ERROR_NOT_FOUND, nvml.ERROR_INVALID_ARGUMENT) {
			continue
		}
		if err != nil {
			return nil, err
		}
		slice := inventory.Slice{Index: index}
		if err := s.describeSlice(device, &slice); err != nil {
			return nil, err
		}
		all = append(all, slice)
	}
	return all, nil
}

func (s *session) describeSlice(device nvml.Device, slice *inventory.Slice) error {
	uuid, uuidErr := get(s, "nvmlDeviceGetUUID", device.GetUUID)
	gi, giErr := get(s, "nvmlDeviceGetGpuInstanceId", device.GetGpuInstanceId)
	ci, ciErr := get(s, "nvmlDeviceGetComputeInstanceId", device.GetComputeInstanceId)
	nameErr := getOptional(s, "nvmlDeviceGetName", device.GetName, func(name string) {
		_, slice.Profile, _ = strings.Cut(name, " MIG ")
	})
	var sizes nvml.DeviceAttributes
	sizesErr := getOptional(s, "nvmlDeviceGetAttributes", device.GetAttributes, func(answer nvml.DeviceAttributes) {
		sizes = answer
	})
	if err := cmp.Or(uuidErr, giErr, ciErr, nameErr, sizesErr); err != nil {
		return err
	}
	slice.UUID = uuid
	slice.GPUInstance = gi
	slice.ComputeInstance = ci
	slice.MemoryMiB = int(sizes.MemorySizeMB)
	if slice.Profile != "" {
		return nil
	}
	if sizes.GpuInstanceSliceCount == 0 {
		return fmt.Errorf("MIG device %d gives neither a profile nor attributes", slice.Index)
	}
	slice.Profile = profileFromSizes(sizes)
	return nil
}

// profileFromSizes builds a profile as Slurm does for older drivers, which give a
// slice the same name as its parent.
func profileFromSizes(sizes nvml.DeviceAttributes) string {
	gibRoundedUp := (sizes.MemorySizeMB + 1023) / 1024
	profile := fmt.Sprintf("%dg.%dgb", sizes.GpuInstanceSliceCount, gibRoundedUp)
	if sizes.ComputeInstanceSliceCount != sizes.GpuInstanceSliceCount {
		return fmt.Sprintf("%dc.%s", sizes.ComputeInstanceSliceCount, profile)
	}
	return profile
}
