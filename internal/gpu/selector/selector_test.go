package selector_test

import (
	"testing"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/testkit/expect"
)

var t4 = inventory.Device{GPU: &inventory.GPU{Model: "Tesla T4", PCI: "0000:e3:00.0"}}

func rules(t *testing.T, texts ...string) (all []generator.Selector) {
	t.Helper()
	for _, text := range texts {
		rule, err := generator.ParseSelector(text)
		expect.NoError(t, err)
		all = append(all, rule.WithTypes(func(inventory.Device) string { return "small" }))
	}
	return all
}

func TestIncludeWinsOverExcludeAndThatOverOmit(t *testing.T) {
	picks := rules(t, "all", "PCI:0000:e3:00", "name:A100")
	misses := rules(t, "type:large")
	for want, lists := range map[selector.Use][3][]generator.Selector{
		selector.Offer: {picks, picks, picks},
		selector.Fence: {misses, picks, picks},
		selector.Omit:  {misses, misses, picks},
	} {
		use, by, _ := selector.Decide(lists[0], lists[1], lists[2], t4)
		expect.Equal(t, "the use", use, want)
		expect.Equal(t, "the last match", by.Origin, "PCI:0000:e3:00")
	}
	_, _, isPicked := selector.Decide(misses, misses, misses, t4)
	expect.Equal(t, "it is picked", isPicked, false)
}

func TestASelectorIsUnusedOnlyIfItPicksNothingOnAnyNode(t *testing.T) {
	fleet := selector.Usage{}
	for _, device := range []inventory.Device{t4, {GPU: &inventory.GPU{Model: "NVIDIA L4"}}} {
		node := selector.Usage{}
		for _, rule := range rules(t, "name:T4", "type:SMALL", "name:A100") {
			node.Add(rule.Origin, rule, []inventory.Device{device})
		}
		fleet.Include(node)
	}
	expect.Same(t, fleet.Warnings(), []string{"name:A100 matches no device; `gresgen list` shows what there is"})
}
