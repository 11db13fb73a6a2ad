package generator

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/text"
)

// Selector picks devices. One that picks a GPU picks all of its slices.
type Selector struct {
	// Origin names the selector in messages: a flag, or a file and line.
	Origin string
	picks  func(inventory.Device) bool
	// typ is set for type:NAME, until WithTypes says which devices have that type.
	typ string
}

var (
	numberForm  = text.LazyRegexp(`^\d+([-,]\d+)*$`)
	uuidForm    = text.LazyRegexp(`^(?i)(GPU|MIG|MIG-GPU)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(/\d+/\d+)?$`)
	profileForm = text.LazyRegexp(`^(\d+c\.)?\d+g\.\d+gb[a-z.+-]*$`)
)

// ParseSelector reads all, display, a device file, a UUID, a PCI address,
// name:WORDS, profile:PROFILE or type:TYPE.
func ParseSelector(s string) (Selector, error) {
	s = strings.TrimSpace(s)
	if kind, typ, _ := strings.Cut(s, ":"); strings.EqualFold(kind, "type") && strings.TrimSpace(typ) != "" {
		return Selector{Origin: s, typ: strings.TrimSpace(typ)}, nil
	}
	if picks := pickerFor(s); picks != nil {
		return Selector{Origin: s, picks: picks}, nil
	}
	if numberForm().MatchString(s) {
		return Selector{}, fmt.Errorf("a bare number such as %s could be an index or a minor; "+
			"give the GPU's PCI address or name:WORDS, which `gresgen list` shows", text.Quote(s))
	}
	return Selector{}, fmt.Errorf("%s is not a selector; "+
		"use all, display, name:WORDS, profile:1g.5gb, type:TYPE, a PCI address, a whole UUID or /dev/nvidiaN", text.Quote(s))
}

// pickerFor returns nil if s is not a selector.
func pickerFor(s string) func(inventory.Device) bool {
	kind, argument, _ := strings.Cut(strings.ToLower(s), ":")
	argument = strings.TrimSpace(argument)
	switch {
	case strings.EqualFold(s, "all"):
		return func(inventory.Device) bool { return true }
	case strings.EqualFold(s, "display"):
		return func(d inventory.Device) bool { return gpuname.HasActiveDisplay(d.GPU) }
	case devfile.IsGPU(s):
		return func(d inventory.Device) bool { return d.GPU.File == s }
	case kind == "name":
		return modelPicker(gpuname.Words(argument))
	case kind == "profile" && profileForm().MatchString(argument):
		return func(d inventory.Device) bool { return strings.EqualFold(d.Profile(), argument) }
	case uuidForm().MatchString(s):
		return func(d inventory.Device) bool {
			return strings.EqualFold(d.GPU.UUID, s) || strings.EqualFold(d.UUID(), s)
		}
	}
	if pci, err := inventory.ParsePCIAddress(s); err == nil {
		return func(d inventory.Device) bool { return d.GPU.PCI == pci }
	}
	return nil
}

func modelPicker(wanted []string) func(inventory.Device) bool {
	if len(wanted) == 0 {
		return nil
	}
	return func(d inventory.Device) bool {
		words := gpuname.Words(d.GPU.Model)
		return !slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(words, word) })
	}
}

// WithTypes tells a selector of the form type:TYPE which type each device has. Without that it
// picks nothing. Generate does this itself, with the types from before the policy's type rules.
func (s Selector) WithTypes(typeOf func(inventory.Device) string) Selector {
	if s.typ == "" {
		return s
	}
	hasType := func(d inventory.Device) bool { return strings.EqualFold(typeOf(d), s.typ) }
	return Selector{Origin: s.Origin, picks: hasType}
}

// Matches reports whether the selector picks the device.
func (s Selector) Matches(d inventory.Device) bool { return s.picks != nil && s.picks(d) }
