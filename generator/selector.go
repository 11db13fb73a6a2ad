package generator

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

// Selector picks devices. One that picks a GPU picks all of its slices.
type Selector struct {
	// Origin names the selector in messages: a flag, or a file and line.
	Origin string
	picks  func(inventory.Device) bool
}

var (
	numberForm  = regexp.MustCompile(`^\d+([-,]\d+)*$`)
	fileForm    = regexp.MustCompile(`^/dev/nvidia\d+$`)
	uuidForm    = regexp.MustCompile(`^(?i)(GPU|MIG|MIG-GPU)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(/\d+/\d+)?$`)
	profileForm = regexp.MustCompile(`^(\d+c\.)?\d+g\.\d+gb[a-z.+-]*$`)
)

// ParseSelector reads all, display, a device file, a UUID, a PCI address,
// name:WORDS or profile:PROFILE.
func ParseSelector(s string) (Selector, error) {
	s = strings.TrimSpace(s)
	lower := strings.ToLower(s)
	kind, argument, _ := strings.Cut(lower, ":")
	argument = strings.TrimSpace(argument)
	pci, notPCI := inventory.ParsePCIAddress(s)

	selector := Selector{Origin: s}
	switch wanted := words(argument); {
	case lower == "all":
		selector.picks = func(inventory.Device) bool { return true }
	case lower == "display":
		selector.picks = func(d inventory.Device) bool { return drivesDisplay(d.GPU) }
	case fileForm.MatchString(s):
		selector.picks = func(d inventory.Device) bool { return d.GPU.File == s }
	case uuidForm.MatchString(s):
		selector.picks = func(d inventory.Device) bool {
			return strings.EqualFold(d.GPU.UUID, s) || strings.EqualFold(d.UUID(), s)
		}
	case notPCI == nil:
		selector.picks = func(d inventory.Device) bool { return d.GPU.PCI == pci }
	case kind == "name" && len(wanted) > 0:
		selector.picks = func(d inventory.Device) bool {
			have := words(d.GPU.Model)
			return !slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(have, word) })
		}
	case kind == "profile" && profileForm.MatchString(argument):
		selector.picks = func(d inventory.Device) bool { return strings.EqualFold(d.Profile(), argument) }
	case numberForm.MatchString(s):
		return Selector{}, fmt.Errorf("a bare number such as %s could be an index or a minor; give the GPU's PCI address or name:WORDS, which `gresgen list` shows", text.Quote(s))
	default:
		return Selector{}, fmt.Errorf("%s is no selector; use all, display, name:WORDS, profile:1g.5gb, a PCI address, a whole UUID or /dev/nvidiaN", text.Quote(s))
	}
	return selector, nil
}

// Matches reports whether the selector picks the device.
func (s Selector) Matches(d inventory.Device) bool { return s.picks != nil && s.picks(d) }

// words cuts a name into its runs of letters and digits, in lower case.
func words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func drivesDisplay(gpu *inventory.GPU) bool { return gpu.DisplayActive != nil && *gpu.DisplayActive }

// lastMatch returns the index of the last rule that picks d, or -1.
func lastMatch[Rule interface{ Matches(inventory.Device) bool }](rules []Rule, d inventory.Device) int {
	for i, rule := range slices.Backward(rules) {
		if rule.Matches(d) {
			return i
		}
	}
	return -1
}
