package inventory

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gresgen/internal/text"
)

// PCIAddress is a PCI address as sysfs writes it: "0000:3b:00.0".
type PCIAddress string

// pciFieldBits gives the sizes of the domain, bus, device and function.
var pciFieldBits = [...]int{32, 8, 8, 3}

// ParsePCIAddress accepts an address as NVML, lspci, sysfs or the driver's Xid messages write it.
func ParsePCIAddress(s string) (PCIAddress, error) {
	rest, function, hasFunction := strings.Cut(strings.ToLower(s), ".")
	rest, isFromKernel := strings.CutPrefix(rest, "pci:")
	// An Xid message has PCI:0000:51:00. A GPU is always the first function of its card.
	if !hasFunction && (isFromKernel || strings.Count(rest, ":") == 2) {
		function = "0"
	}
	fields := append(strings.Split(rest, ":"), function)
	if len(fields) == len(pciFieldBits)-1 {
		// lspci leaves out domain 0.
		fields = append([]string{"0"}, fields...)
	}
	if len(fields) != len(pciFieldBits) {
		return "", notPCIAddress(s)
	}
	var numbers [len(pciFieldBits)]uint64
	for i, field := range fields {
		number, err := strconv.ParseUint(field, 16, pciFieldBits[i])
		if err != nil {
			return "", notPCIAddress(s)
		}
		numbers[i] = number
	}
	return PCIAddress(fmt.Sprintf("%04x:%02x:%02x.%x", numbers[0], numbers[1], numbers[2], numbers[3])), nil
}

func notPCIAddress(s string) error {
	return fmt.Errorf("%s is not a PCI address such as 0000:3b:00.0", text.Quote(s))
}

// UnmarshalText accepts every form that ParsePCIAddress accepts.
func (a *PCIAddress) UnmarshalText(data []byte) (err error) {
	*a, err = ParsePCIAddress(string(data))
	return err
}

// Compare orders addresses as the bus does.
func (a PCIAddress) Compare(b PCIAddress) int {
	// Only the domain varies in length, and a longer one is a higher one.
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
