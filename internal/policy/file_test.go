package policy_test

import (
	"strings"
	"testing"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/policy"
	"gresgen/internal/testkit/expect"
)

func TestAFileWithoutKeysSetsNothing(t *testing.T) {
	for _, yaml := range []string{"", "# expect: 8\n", "---\n", "{}", "---\n---\n"} {
		expect.Equal(t, yaml, settings(t, yaml), generator.Policy{})
	}
}

func TestAListCanBeWrittenInEachOfYAMLsForms(t *testing.T) {
	for _, yaml := range []string{
		"type-order: a100,t4",
		"type-order: [a100, t4]",
		"type-order:\n- a100\n- t4\n",
		"---\ntype-order: [a100, t4]\n---\n",
		"overrides:\n- {nodes: other, type-order: &order [a100, t4]}\ntype-order: *order\n",
		"overrides:\n- {nodes: other, type-order: &first a100}\ntype-order: [*first, t4]\n",
	} {
		expect.Equal(t, yaml, settings(t, yaml).TypeOrder, []string{"a100", "t4"})
	}
}

func TestAPairMeansNameEqualsValue(t *testing.T) {
	s := settings(t, "attr:\n  vram: memory\n  name: 3\n")
	expect.Equal(t, "the first pair", s.Attrs[0].Origin, "site.yaml:2: attr: vram=memory")
	expect.Equal(t, "the second pair", s.Attrs[1].Origin, "site.yaml:3: attr: name=3")
}

func TestASelectorWithASpaceAfterItsColonStillSelects(t *testing.T) {
	s := settings(t, "exclude:\n- name: T4\n- profile: 1g.5gb\n")
	t4 := inventory.Device{GPU: &inventory.GPU{Model: "Tesla T4"}}
	slice := inventory.Device{GPU: &inventory.GPU{Model: "A100"}, Slice: &inventory.Slice{Profile: "1g.5gb"}}
	expect.Equal(t, "name selects the T4", s.Exclude[0].Matches(t4), true)
	expect.Equal(t, "name selects the slice", s.Exclude[0].Matches(slice), false)
	expect.Equal(t, "profile selects the slice", s.Exclude[1].Matches(slice), true)
}

func TestAMistakeIsReportedWithItsLine(t *testing.T) {
	for _, c := range []struct{ yaml, line, words string }{
		{yaml: "AutoDetect=nvml", line: "1", words: "not a gresgen config"},
		{yaml: `{"version": 1, "gpus": []}`, line: "1", words: "pass it with --inventory"},
		{yaml: "expect: 8\nexlude: all", line: "2", words: "did you mean exclude?"},
		{yaml: "expect: 8\n\nexpect: 4", line: "3", words: "already set on line 1"},
		{yaml: "expect: 8\nfence:", line: "2", words: "fence has no value"},
		{yaml: "\nexpect: many", line: "2", words: "expect: many: write a number"},
		{yaml: "expect: [4, 8]", line: "1", words: "must be a single value"},
		{yaml: "exclude:\n- all\n- [display]", line: "3", words: "must be a flat list of SELECTOR"},
		{yaml: "type:\n  all: {{.Minor}}", line: "2", words: "needs quotes"},
		{yaml: "expect: 8\n---\nexpect: 4", line: "3", words: "second YAML document"},
		{yaml: "overrides: gpu1", line: "1", words: "overrides must be a list"},
		{yaml: "overrides:\n- expect: 8", line: "2", words: "has no `nodes:`"},
		{yaml: "overrides:\n- hostname: gpu1", line: "2", words: "did you mean nodes?"},
		{yaml: "overrides:\n- nodes: gpu*", line: "2", words: "without wildcards"},
		{yaml: "overrides:\n- nodes: gpu[1-4", line: "2", words: "a [ has no ]"},
		{yaml: "overrides:\n- nodes: gpu1\n  overrides: []", line: "3", words: `unknown key "overrides"`},
	} {
		_, err := policy.Parse("site.yaml", []byte(c.yaml))
		wantError(t, err, "site.yaml:"+c.line+": ", c.words)
	}
}

func TestInvalidYAMLGetsAHintAtTheLikelyCause(t *testing.T) {
	for yaml, hint := range map[string]string{
		"exclude:\n\t- all\n":              "spaces, not tabs",
		"expect: 8\nfence:\u00a0off\na: b": "non-breaking spaces",
		"exclude: name: T4":                "needs quotes",
	} {
		_, err := policy.Parse("site.yaml", []byte(yaml))
		wantError(t, err, "site.yaml is not valid YAML", hint)
	}
}

func TestEachUseOfAnAliasCountsTowardsTheLimitOnValues(t *testing.T) {
	// The list has 1000 values, and is used 101 times.
	yaml := "type-order: &order [" + strings.Repeat("t,", 999) + "t]\n" +
		"overrides:\n" + strings.Repeat("- {nodes: gpu1, type-order: *order}\n", 100)
	_, err := policy.Parse("site.yaml", []byte(yaml))
	wantError(t, err, "site.yaml:", "limit of 100000 values")
}

func TestAllOverridesCountTowardsTheLimitOnNames(t *testing.T) {
	// The first 1024 overrides reach the limit, and the one on line 1026 exceeds it.
	yaml := "overrides:\n" + strings.Repeat("- nodes: gpu[1-1024]\n", 1025)
	_, err := policy.Parse("site.yaml", []byte(yaml))
	wantError(t, err, "site.yaml:1026: ", "limit of 1048576 node names")
}
