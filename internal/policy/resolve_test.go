package policy_test

import (
	"testing"

	"gresgen/internal/policy"
	"gresgen/internal/testkit/expect"
)

// site has its overrides first, to show that the order of the keys does not matter.
const site = `overrides:
- nodes: gpu[1-4]
  expect: 4
  type-order: rack
- nodes: [gpu2, login]
  expect: 2
  type-order: special
expect: 8
type-order: all
`

func TestLaterValuesReplaceEarlierOnesAndListsAddUp(t *testing.T) {
	for name, c := range map[string]struct {
		host      string
		flags     []string
		expect    int
		typeOrder []string
	}{
		"no override":   {host: "gpu9", expect: 8, typeOrder: []string{"all"}},
		"one override":  {host: "gpu1", expect: 4, typeOrder: []string{"all", "rack"}},
		"two overrides": {host: "gpu2", expect: 2, typeOrder: []string{"all", "rack", "special"}},
		"flags come last": {
			host:      "gpu1",
			flags:     []string{"expect=1", "type-order=flag"},
			expect:    1,
			typeOrder: []string{"all", "rack", "flag"},
		},
		"host and node name match in the file's order": {
			host:      "login",
			flags:     []string{"node-name=gpu1"},
			expect:    2,
			typeOrder: []string{"all", "rack", "special"},
		},
		"an override that matches several names applies once": {
			host:      "gpu3",
			flags:     []string{"node-name=gpu[3-4]"},
			expect:    4,
			typeOrder: []string{"all", "rack"},
		},
	} {
		got, err := resolve(t, site, c.host, c.flags...)
		expect.NoError(t, err)
		expect.Equal(t, name+": expect", got.Expect, c.expect)
		expect.Equal(t, name+": type-order", got.TypeOrder, c.typeOrder)
	}
}

func TestAnOverrideMatchesTheNodeNameFromTheFile(t *testing.T) {
	got, err := resolve(t, site+"node-name: gpu1\n", "other")
	expect.NoError(t, err)
	expect.Equal(t, "expect", got.Expect, 4)
}

func TestAnOverrideForOnlySomeOfTheNodeNamesIsRefused(t *testing.T) {
	_, err := resolve(t, site, "gpu1", "node-name=gpu[1-4]")
	wantError(t, err, "site.yaml:5: ", "only some of gpu[1-4]")
}

func TestResolvingOneHostDoesNotAffectAnother(t *testing.T) {
	file, err := policy.Parse("site.yaml", []byte(site))
	expect.NoError(t, err)
	first, err := file.Resolve(nil, "gpu1")
	expect.NoError(t, err)
	second, err := file.Resolve(nil, "login")
	expect.NoError(t, err)
	expect.Equal(t, "gpu1", first.TypeOrder, []string{"all", "rack"})
	expect.Equal(t, "login", second.TypeOrder, []string{"all", "special"})
}
