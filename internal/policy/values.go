package policy

import (
	"errors"
	"strconv"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// parseFunc reads an option's value. Origin says where the value was given.
type parseFunc[T any] func(value, origin string) (T, error)

// toggle makes an option that is on or off.
func toggle(name, usage string, field func(*Asked) *Switch) Option {
	parse := func(value, _ string) (Change, error) {
		state, err := parseSwitch(value)
		if err != nil {
			return nil, err
		}
		return func(a *Asked) { *field(a) = state }, nil
	}
	return Option{Name: name, Usage: usage, parse: parse}
}

// word makes an option that holds one string.
func word[S ~string](name, arg, usage string, field func(*Asked) *S) Option {
	parse := func(value, _ string) (Change, error) {
		if value == "" {
			return nil, errors.New("the value is empty")
		}
		return func(a *Asked) { *field(a) = S(value) }, nil
	}
	return Option{Name: name, Arg: arg, Usage: usage, parse: parse}
}

// choice makes an option that holds a word from a fixed set, ignoring case.
func choice[S ~string](name, arg, usage string, field func(*Asked) *S) Option {
	option := word(name, arg, usage, field)
	parseWord := option.parse
	option.parse = func(value, origin string) (Change, error) { return parseWord(strings.ToLower(value), origin) }
	return option
}

// list makes an option whose values are added to the earlier ones.
func list[T any](name, arg, usage string, parseItems parseFunc[[]T], field func(*Asked) *[]T) Option {
	parse := func(value, origin string) (Change, error) {
		items, err := parseItems(value, origin)
		if err != nil {
			return nil, err
		}
		return func(a *Asked) { *field(a) = append(*field(a), items...) }, nil
	}
	return Option{Name: name, Arg: arg, Usage: usage, List: true, parse: parse}
}

// commaList applies parseItem to each part of a value such as "a,b".
func commaList[T any](parseItem parseFunc[T]) parseFunc[[]T] {
	return func(value, origin string) ([]T, error) {
		var items []T
		for part := range strings.SplitSeq(value, ",") {
			partOrigin := origin
			if part != value {
				partOrigin += " (" + quoteIfNeeded(strings.TrimSpace(part)) + ")"
			}
			item, err := parseItem(strings.Trim(part, " "), partOrigin)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
}

func parseSwitch(value string) (Switch, error) {
	switch strings.ToLower(value) {
	case "true", "yes", "on":
		return On, nil
	case "false", "no", "off":
		return Off, nil
	}
	return Unset, errors.New("write true or false")
}

func parseString(value, _ string) (string, error) { return value, nil }

func parseSelector(value, origin string) (generator.Selector, error) {
	s, err := generator.ParseSelector(value)
	s.Origin = origin
	return s, err
}

func parseTypeRule(value, origin string) ([]generator.TypeRule, error) {
	rule, err := generator.ParseTypeRule(value)
	rule.Origin = origin
	return []generator.TypeRule{rule}, err
}

func parseShareRule(value, origin string) ([]generator.ShareRule, error) {
	rule, err := generator.ParseShareRule(value)
	rule.Origin = origin
	return []generator.ShareRule{rule}, err
}

func parseAttr(value, origin string) ([]generator.Attr, error) {
	a, err := generator.ParseAttr(value)
	a.Origin = origin
	return []generator.Attr{a}, err
}

func parseExpect(value, _ string) (Change, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 || n > 256 {
		return nil, errors.New("write a number of GPUs from 1 to 256; for a node with none, use allow-empty")
	}
	return func(a *Asked) { a.Expect = n }, nil
}

func parseSlurmVersion(value, _ string) (Change, error) {
	version, err := slurm.ParseVersion(value)
	return func(a *Asked) { a.SlurmVersion = int(version) }, err
}

// parseFeature accepts a list of names, or one template, which may have commas of its own.
func parseFeature(value, origin string) ([]generator.Feature, error) {
	parseOne := func(value, origin string) (generator.Feature, error) {
		feature, err := generator.ParseFeature(value)
		feature.Origin = origin
		return feature, err
	}
	if !strings.Contains(value, "{{") {
		return commaList(parseOne)(value, origin)
	}
	feature, err := parseOne(value, origin)
	return []generator.Feature{feature}, err
}

func parseExclude(value, origin string) (Change, error) {
	selectors, err := commaList(parseSelector)(value, origin)
	var addresses []inventory.PCIAddress
	for part := range strings.SplitSeq(value, ",") {
		if pci, err := inventory.ParsePCIAddress(strings.TrimSpace(part)); err == nil {
			addresses = append(addresses, pci)
		}
	}
	return func(a *Asked) {
		a.Exclude = append(a.Exclude, selectors...)
		a.ExcludedAddresses = append(a.ExcludedAddresses, addresses...)
		a.Places = append(a.Places, placesIn(value, origin)...)
	}, err
}

func parseOmit(value, origin string) (Change, error) {
	selectors, err := commaList(parseSelector)(value, origin)
	return func(a *Asked) {
		a.Omit = append(a.Omit, selectors...)
		a.Places = append(a.Places, placesIn(value, origin)...)
	}, err
}

// placesIn returns a list's origin if the list has a PCI address or a device file.
func placesIn(list, origin string) []string {
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if _, err := inventory.ParsePCIAddress(item); err == nil || devfile.IsGPU(item) {
			return []string{origin}
		}
	}
	return nil
}
