package generator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/generator"
)

func policyWithFeatures(t *testing.T, values ...string) (policy generator.Policy) {
	t.Helper()
	for _, value := range values {
		feature, err := generator.ParseFeature(value)
		if err != nil {
			t.Fatal(err)
		}
		policy.Features = append(policy.Features, feature)
	}
	return policy
}

func TestANodeGetsTheFeaturesThatAreTrueOfEveryDevice(t *testing.T) {
	builtIn := []string{"model", "architecture", "compute", "memory"}
	for _, c := range []struct {
		example       string
		values        []string
		want, warning string
	}{
		{"dgx-a100", builtIn, "gpu_a100,gpu_ampere,gpu_sm80,gpu_40gb", ""},
		{"dgx-station-a100", builtIn, "gpu_a100,gpu_ampere,gpu_sm80,gpu_80gb", ""},
		{"a100-mig-and-whole", builtIn, "gpu_a100,gpu_ampere,gpu_sm80", "gpu_40gb, gpu_5gb"},
		{"v100-and-rtx", []string{"model"}, "", "gpu_v100, gpu_rtx6000"},
		{"dgx-spark", []string{"memory"}, "", "the driver does not report it"},
		{"v100-and-rtx", []string{"{{if ge .MemoryGiB 24}}24plus,any{{end}}", "any"}, "gpu_24plus,gpu_any", ""},
	} {
		inv, err := examples.Load(c.example)
		if err != nil {
			t.Fatal(err)
		}
		plan, err := generator.Generate(inv, policyWithFeatures(t, c.values...))
		if err != nil {
			t.Fatal(err)
		}
		notices := fmt.Sprint(plan.Notices)
		warns := strings.Contains(notices, "left out")
		got := strings.Join(plan.Nodes[0].Features, ",")
		if got != c.want || warns != (c.warning != "") || !strings.Contains(notices, c.warning) {
			t.Errorf("%s %q: got %q and %s", c.example, c.values, got, notices)
		}
	}
}

func TestNodesWithDifferentFeaturesNeverMerge(t *testing.T) {
	var fleet generator.Fleet
	for i, memoryMiB := range []int{16 << 10, 16 << 10, 8 << 10} {
		inv, err := examples.Load("cloud-t4")
		if err != nil {
			t.Fatal(err)
		}
		inv.Host = fmt.Sprint("n", i+1)
		inv.GPUs[0].MemoryMiB = memoryMiB
		if _, err := fleet.Add(inv.Host, inv, policyWithFeatures(t, "memory")); err != nil {
			t.Fatal(err)
		}
	}
	plan, err := fleet.Plan()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, node := range plan.Nodes {
		got = append(got, fmt.Sprint(node.NodeName, node.Features))
	}
	if !slices.Equal(got, []string{"n[1-2][gpu_16gb]", "n3[gpu_8gb]"}) {
		t.Errorf("got %q", got)
	}
}

func TestAFeatureCannotBeATypingErrorOrSlurmSyntax(t *testing.T) {
	for _, value := range []string{"models", "arch", "a b", "a&b", "a|b", "x Weight=1", "{{"} {
		if _, err := generator.ParseFeature(value); err == nil {
			t.Errorf("%q is accepted", value)
		}
	}
	inv, err := examples.Load("cloud-t4")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := generator.Generate(inv, policyWithFeatures(t, "{{.Model}}")); err == nil {
		t.Error("a feature with a space is accepted")
	}
}
