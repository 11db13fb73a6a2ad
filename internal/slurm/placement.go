package slurm

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
)

// ParseCores reads Cores= as Slurm does, skipping any character that is not a
// digit, "-" or ",". It reports false if a number is not below total.
func ParseCores(value string, total int) ([]inventory.Core, bool) {
	// Nearly every value is one range.
	if first, last := parseCoreRange(value); !strings.Contains(value, ",") && first <= last && last < total {
		cores := make([]inventory.Core, last-first+1)
		for i := range cores {
			cores[i] = inventory.Core(first + i)
		}
		return cores, true
	}
	chosen := make([]bool, total)
	for one := range strings.SplitSeq(value, ",") {
		first, last := parseCoreRange(one)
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

func parseCoreRange(s string) (first, last int) {
	const tooLarge = 1 << 30
	isRange := false
	for _, c := range []byte(s) {
		if c == '-' {
			isRange = true
			first = last
			last = 0
		} else if isDigit(c) {
			last = min(last*10+int(c-'0'), tooLarge)
		}
	}
	if !isRange {
		return last, last
	}
	return first, last
}

// ParseLinks reads Links=. It returns nil for one that Slurm ignores: a row
// needs numbers from -2 to 1023, with exactly one -1.
func ParseLinks(value string) []int {
	if value == "" {
		return nil
	}
	var row []int
	for field := range strings.SplitSeq(value, ",") {
		n, err := strconv.Atoi(field)
		malformed := err != nil && field != ""
		secondSelf := n == -1 && slices.Contains(row, -1)
		if malformed || secondSelf || n < -2 || n > 1023 {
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

// AnyLinked reports whether any two of the devices are linked directly.
func AnyLinked(devices []inventory.Device) bool {
	for i, d := range devices {
		if d.GPU != nil && len(d.GPU.NVLinks) > 0 && slices.Max(LinksRow(devices, i)) > 0 {
			return true
		}
	}
	return false
}

// FormatLinks writes a row as the value of Links=.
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
