package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

func judgeOffline(site *slurm.Site) []check.Finding {
	var targets []slurm.Target
	for _, name := range site.Conf.Nodes {
		targets = append(targets, slurm.Target{Name: name})
	}
	return check.Run(site, targets, check.Options{})
}

func judge(site *slurm.Site, target slurm.Target) []check.Finding {
	return check.Run(site, []slurm.Target{target}, check.Options{})
}

// worstOf returns "error", "warning", or "clean" if there are only notes.
func worstOf(findings []check.Finding) string {
	if len(findings) == 0 || findings[0].Severity == check.Note {
		return "clean"
	}
	return string(findings[0].Severity)
}

func describe(findings []check.Finding) string {
	var out strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&out, "%s %s: %s\n  fix: %s\n", f.Severity, f.Rule, f.Message, f.Fix)
	}
	return out.String()
}

func TestEachCaseGetsExactlyItsFindings(t *testing.T) {
	for _, c := range sim.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			site := siteOf(t, c)
			if c.OnlyOffline {
				compareWithCase(t, c, judgeOffline(site))
				return
			}
			target := liveTarget(t, c)
			compareWithCase(t, c, judge(site, target))
			if !c.OnlyLive {
				target.Lookup = nil
				expect.Equal(t, "the verdict from an inventory", worstOf(judge(site, target)), c.Expect)
			}
			offline := judgeOffline(site)
			if c.Offline {
				expect.Equal(t, "the verdict from the files", worstOf(offline), c.Expect)
			} else if worstOf(offline) == "error" && c.Expect != "error" && len(site.Conf.Nodes) == 1 {
				t.Errorf("the files alone give a false error:\n%s", describe(offline))
			}
		})
	}
}

func compareWithCase(t *testing.T, c sim.Case, findings []check.Finding) {
	t.Helper()
	t.Logf("%s\n%s", c.Why, describe(findings))
	expect.Equal(t, "the rules", rulesOf(findings), c.Findings)
	expect.Equal(t, "the verdict", worstOf(findings), c.Expect)
	saysIt := func(f check.Finding) bool {
		return f.Severity == findings[0].Severity && strings.Contains(f.Message+f.Fix+f.Nodes, c.Says)
	}
	if c.Says != "" && !slices.ContainsFunc(findings, saysIt) {
		t.Errorf("none of the worst findings says %q", c.Says)
	}
	for _, f := range findings {
		if f.File == "" || f.Message == "" || f.Fix == "" {
			t.Errorf("an incomplete finding: %+v", f)
		}
	}
}

func TestEveryRuleHasACase(t *testing.T) {
	// These depend on more than files and hardware, and have tests of their own.
	tested := []string{
		"sync-interrupted", "no-inventory", "no-nvml-plugin", "nvml-not-kept", "device-unverified", "hardware-unknown",
		"odd-node", "no-partition", "gpu-needs-recovery",
	}
	for _, c := range sim.Cases() {
		tested = append(tested, c.Findings...)
	}
	for _, rule := range check.Rules() {
		if !slices.Contains(tested, rule.Name) {
			t.Errorf("no case has a finding of %s", rule.Name)
		}
	}
}

func TestRulesExplainOnlyOtherRulesAndNeverEachOther(t *testing.T) {
	explains := map[string][]string{}
	for _, rule := range check.Rules() {
		explains[rule.Name] = rule.Explains
	}
	// In a circle of rules every finding would be dropped.
	var follow func(path []string)
	follow = func(path []string) {
		effects, exists := explains[path[len(path)-1]]
		if !exists {
			t.Fatalf("%v ends in a name that is not a rule", path)
		}
		for _, effect := range effects {
			if slices.Contains(path, effect) {
				t.Fatalf("%v leads back to %s", path, effect)
			}
			follow(append(slices.Clone(path), effect))
		}
	}
	for name := range explains {
		follow([]string{name})
	}
}

func TestAnInventoryDoesNotShowASitesOwnLinks(t *testing.T) {
	c := caseNamed(t, "symlinked-device-files")
	target := liveTarget(t, c)
	target.Lookup = nil
	expect.Equal(t, "the rules", rulesOf(judge(siteOf(t, c), target)), []string{"device-unverified"})
}

func TestAMissingNVMLPluginIsAnErrorOnlyWhereGPUsDependOnIt(t *testing.T) {
	for name, want := range map[string]string{
		"autodetect-with-substrings":    "no-nvml-plugin",
		"dot-in-path-beside-autodetect": "nvml-not-kept",
	} {
		c := caseNamed(t, name)
		target := liveTarget(t, c)
		target.LacksNVMLPlugin = true
		expect.Equal(t, name, rulesOf(judge(siteOf(t, c), target)), []string{want})
	}
}

func TestAFleetsMissingInventoriesAndAnInterruptedSyncAreNamed(t *testing.T) {
	c := sim.Case{
		Node:     "cloud-t4",
		Gres:     "gpu:1",
		GresConf: "NodeName=node[1-4] Name=gpu File=/dev/nvidia0\n",
		Extra:    "NodeName=node[2-4] Gres=gpu:1\nNodeName=cpu1",
	}
	options := check.Options{WithoutInventory: []string{"node2", "node3", "node4"}, InterruptedSync: "journal"}
	findings := check.Run(siteOf(t, c), []slurm.Target{liveTarget(t, c)}, options)
	expect.Equal(t, "the rules", rulesOf(findings), []string{"sync-interrupted", "no-inventory"})
	if !strings.HasSuffix(findings[1].Message, ": node[2-4]") {
		t.Errorf("got %s", describe(findings))
	}
}
