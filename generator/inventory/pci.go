package inventory

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gresgen/internal/text"
)

// PCIAddress is a PCI address as sysfs spells it: "0000:3b:00.0".
type PCIAddress string

// ParsePCIAddress takes an address as NVML, lspci or sysfs spell it.
func ParsePCIAddress(s string) (PCIAddress, error) {
	rest, function, _ := strings.Cut(s, ".")
	fields := append(strings.Split(rest, ":"), function)
	if len(fields) == 3 {
		fields = append([]string{"0"}, fields...)
	}
	var numbers [4]uint64
	for i, bits := range []int{32, 8, 8, 3} {
		var err error
		if len(fields) == len(numbers) {
			numbers[i], err = strconv.ParseUint(fields[i], 16, bits)
		}
		if err != nil || len(fields) != len(numbers) {
			return "", fmt.Errorf("%s is no PCI address such as 0000:3b:00.0", text.Quote(s))
		}
	}
	return PCIAddress(fmt.Sprintf("%04x:%02x:%02x.%x", numbers[0], numbers[1], numbers[2], numbers[3])), nil
}

// UnmarshalText takes any spelling that ParsePCIAddress does.
func (a *PCIAddress) UnmarshalText(data []byte) (err error) {
	*a, err = ParsePCIAddress(string(data))
	return err
}

// Compare orders addresses as the bus does.
func (a PCIAddress) Compare(b PCIAddress) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
