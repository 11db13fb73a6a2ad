package slurm

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
)

// Flags is a set of gres.conf flags.
type Flags uint16

// The flags, in the order of flagNames.
const (
	NVIDIAEnv Flags = 1 << iota
	AMDEnv
	IntelEnv
	OpenCLEnv
	NoGPUEnv
	EnvUUID
	Explicit
	CountOnly
	OneSharing
	AllSharing
	// DefaultEnv marks the environment flags of a gpu line that names none.
	DefaultEnv

	AnyEnv = NVIDIAEnv | AMDEnv | IntelEnv | OpenCLEnv
)

// FlagNames lists the flags as the manual spells them.
var FlagNames = []string{"nvidia_gpu_env", "amd_gpu_env", "intel_gpu_env", "opencl_env", "no_gpu_env", "env_uuid", "explicit", "CountOnly", "one_sharing", "all_sharing"}

// ParseFlags reads Flags='s value, in which Slurm only looks for words.
func ParseFlags(value string) Flags {
	var flags Flags
	value = strings.ToLower(value)
	for i, name := range FlagNames {
		if strings.Contains(value, strings.ToLower(name)) {
			flags |= 1 << i
		}
	}
	return flags
}

// Has reports whether any of the wanted flags is set.
func (f Flags) Has(wanted Flags) bool { return f&wanted != 0 }

// Names returns the flags as the manual spells them.
func (f Flags) Names() []string {
	var names []string
	for i, name := range FlagNames {
		if f.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

// ParseCores reads Cores= as Slurm does, skipping any character that is no
// digit, "-" or ",". It reports false if a number is not below total.
func ParseCores(value string, total int) ([]inventory.Core, bool) {
	chosen := make([]bool, total)
	for one := range strings.SplitSeq(value, ",") {
		first, last := -1, 0
		for _, c := range []byte(one) {
			if c == '-' {
				first, last = last, 0
			} else if '0' <= c && c <= '9' {
				last = min(last*10+int(c-'0'), 1<<30)
			}
		}
		if first < 0 {
			first = last
		}
		if first >= total || last >= total {
			return nil, false
		}
		for core := first; core <= last; core++ {
			chosen[core] = true
		}
	}
	cores := make([]inventory.Core, 0, total)
	for core, is := range chosen {
		if is {
			cores = append(cores, inventory.Core(core))
		}
	}
	return cores, true
}

// ParseLinks reads Links=. It returns nil for one that Slurm ignores: a row
// needs numbers from -2 to 1023, with exactly one -1.
func ParseLinks(value string) []int {
	var row []int
	for field := range strings.SplitSeq(value, ",") {
		n, err := strconv.Atoi(field)
		if err != nil && field != "" || n < -2 || n > 1023 || n == -1 && slices.Contains(row, -1) {
			return nil
		}
		row = append(row, n)
	}
	if !slices.Contains(row, -1) {
		return nil
	}
	return row
}

// LinksRow returns the true Links= row of devices[self], with a column for each
// device. A device that is not known has a nil GPU.
func LinksRow(devices []inventory.Device, self int) []int {
	row := make([]int, len(devices))
	for i, peer := range devices {
		if peer.GPU != nil && peer.Slice == nil && devices[self].Slice == nil {
			row[i] = devices[self].GPU.NVLinks[peer.GPU.PCI]
		}
	}
	row[self] = -1
	return row
}

// FormatLinks writes a row as Links= takes it.
func FormatLinks(row []int) string {
	var out []byte
	for i, n := range row {
		if i > 0 {
			out = append(out, ',')
		}
		out = strconv.AppendInt(out, int64(n), 10)
	}
	return string(out)
}

// InCUDAOrder reports whether Slurm's numbers for these devices are CUDA's, so
// that jobs get the right GPU even without ConstrainDevices. CUDA counts every
// GPU of the node, the fastest model first and then along the bus.
func InCUDAOrder(devices []inventory.Device, inv *inventory.Inventory) bool {
	if len(devices) != len(inv.GPUs) || slices.ContainsFunc(inv.Faults, inventory.Fault.Unavailable) {
		return false
	}
	for i, d := range devices {
		if d.GPU != &inv.GPUs[i] || d.Slice != nil || d.GPU.Model != inv.GPUs[0].Model {
			return false
		}
	}
	return true
}
