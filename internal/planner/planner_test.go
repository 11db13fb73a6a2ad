package planner_test

import (
	"fmt"
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/planner"
	"gresgen/internal/policy"
	"gresgen/internal/testkit/expect"
)

func load(t *testing.T, example, host string) *inventory.Inventory {
	t.Helper()
	inv, err := examples.Load(example)
	if err != nil {
		t.Fatal(err)
	}
	inv.Host = host
	return inv
}

func typing(t *testing.T, rule string) generator.Policy {
	t.Helper()
	parsed, err := generator.ParseTypeRule(rule)
	if err != nil {
		t.Fatal(err)
	}
	return generator.Policy{Types: []generator.TypeRule{parsed}}
}

// slicedInto returns a node whose slices all have one profile, under the same files whatever that is.
func slicedInto(t *testing.T, profile, host string) *inventory.Inventory {
	t.Helper()
	inv := load(t, "a100-mig", host)
	for _, d := range inv.Devices() {
		d.Slice.Profile = profile
	}
	return inv
}

func TestANodesVerdictDoesNotDependOnTheNodesBeforeIt(t *testing.T) {
	policy := typing(t, "all=a100_2g.10gb")
	right := slicedInto(t, "2g.10gb", "right")
	wrong := slicedInto(t, "1g.5gb", "wrong")
	for _, order := range [][]*inventory.Inventory{{right, wrong}, {wrong, right}} {
		var plans planner.Planner
		for _, inv := range order {
			err := plans.Add(inv.Host, inv, policy)
			isRefused := err != nil && strings.Contains(err.Error(), "[wrong-profile]")
			if isRefused != (inv == wrong) {
				t.Errorf("with %s first, %s gets %v", order[0].Host, inv.Host, err)
			}
		}
	}
}

func TestASurveyRefusesWhatGeneratingRefuses(t *testing.T) {
	var plans planner.Planner
	_, err := plans.Survey("", slicedInto(t, "1g.5gb", "n1"), policy.Asked{Types: typing(t, "all=2g.10gb").Types})
	if err == nil || check.IsHardwareError(err) || !strings.Contains(err.Error(), "[wrong-profile]") {
		t.Errorf("got %v", err)
	}
}

func TestASurveyShowsBrokenHardwareThatGeneratingRefuses(t *testing.T) {
	inv := load(t, "cloud-t4", "n1")
	inv.Faults = []inventory.Fault{{Kind: inventory.FaultLost, PCI: "0000:3b:00.0", File: "/dev/nvidia1"}}
	var plans planner.Planner
	if err := new(planner.Planner).Add("", inv, generator.Policy{}); !check.IsHardwareError(err) {
		t.Errorf("generating gives %v", err)
	}
	survey, err := plans.Survey("", inv, policy.Asked{})
	if err != nil || len(survey.Broken) != 1 || len(survey.Devices) != 2 {
		t.Errorf("the survey gives %+v, %v", survey, err)
	}
}

func TestOnlyAFleetsLinesHaveNodeNames(t *testing.T) {
	var plans planner.Planner
	if err := plans.Add("", load(t, "cloud-t4", "n1"), generator.Policy{}); err != nil {
		t.Fatal(err)
	}
	for isFleet, want := range map[bool]string{false: "", true: "n1"} {
		plan, err := plans.Result(isFleet)
		if err != nil || plan.Groups[0].NodeName != want {
			t.Errorf("as a fleet: %t: got %+v, %v", isFleet, plan, err)
		}
	}
}

func TestASurveyWarnsOnlyOfSelectorsThatPickNothingInTheFleet(t *testing.T) {
	var asked policy.Asked
	for _, text := range []string{"type:nvidia_l4", "name:V100"} {
		rule, err := generator.ParseSelector(text)
		expect.NoError(t, err)
		asked.Exclude = append(asked.Exclude, rule)
	}
	var plans planner.Planner
	for _, example := range []string{"cloud-t4", "interleaved"} {
		_, err := plans.Survey(example, load(t, example, example), asked)
		expect.NoError(t, err)
	}
	unused := fmt.Sprint(plans.UnusedSelectors())
	expect.Contains(t, unused, "name:V100 matches no device")
	expect.Lacks(t, unused, "nvidia_l4")
}
