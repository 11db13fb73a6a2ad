package policy

import (
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
)

// Selectors returns the selectors of all rules.
func (s *Settings) Selectors() []generator.Selector {
	selectors := slices.Concat(s.Exclude, s.Include, s.Omit)
	for _, rule := range s.Types {
		selectors = append(selectors, rule.Selector)
	}
	for _, rule := range slices.Concat(s.MPS, s.Shards) {
		selectors = append(selectors, rule.Selector)
	}
	return selectors
}

// KeepRulesFor drops the rules that pick none of the devices. An option that
// is left without rules no longer counts as given, so it changes nothing else either.
func (s *Settings) KeepRulesFor(devices []inventory.Device) {
	s.Exclude = rulesFor(s, "exclude", s.Exclude, devices)
	s.Include = rulesFor(s, "include", s.Include, devices)
	s.Omit = rulesFor(s, "omit", s.Omit, devices)
	s.Types = rulesFor(s, "type", s.Types, devices)
	s.MPS = rulesFor(s, "mps", s.MPS, devices)
	s.Shards = rulesFor(s, "shards", s.Shards, devices)
}

type rule interface{ Matches(inventory.Device) bool }

func rulesFor[Rule rule](s *Settings, option string, rules []Rule, devices []inventory.Device) []Rule {
	rules = slices.DeleteFunc(rules, func(r Rule) bool { return !slices.ContainsFunc(devices, r.Matches) })
	if len(rules) == 0 {
		s.given = slices.DeleteFunc(s.given, func(name string) bool { return name == option })
	}
	return rules
}
