package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// siteOf writes a case's files, and returns slurm.conf's path.
func siteOf(t *testing.T, c sim.Case) string {
	t.Helper()
	path, err := c.WriteSite(t.TempDir())
	expect.NoError(t, err)
	return path
}

func findingsOf(t *testing.T, r result) []check.Finding {
	t.Helper()
	var v report
	if err := json.Unmarshal([]byte(r.stdout), &v); err != nil {
		t.Fatalf("no JSON: %s", r)
	}
	expect.Same(t, r.status, min(v.Errors, 1))
	for _, f := range v.Findings {
		if f.File == "" || f.Message == "" || f.Fix == "" {
			t.Errorf("an incomplete finding: %+v", f)
		}
	}
	return v.Findings
}

func TestCheckDoesNotJudgeHardwareThatItCannotSee(t *testing.T) {
	conf := siteOf(t, sim.Case{Node: "cloud-t4", Gres: "gpu:1", GresConf: "Name=gpu File=/dev/nvidia0"})
	for word, change := range map[string]func(*sim.Node){
		"outside any job": func(n *sim.Node) { n.GPUs[0].State = sim.Hidden },
		"not loaded":      failing("nvmlInit_v2", sim.DriverNotLoaded),
		"no NVIDIA GPU":   func(n *sim.Node) { n.GPUs = nil },
	} {
		node := sim.Load("cloud-t4")
		change(node)
		install(t, node).run(t, "check", "--slurm-conf", conf).refused(t, 3, word)
	}
}

func TestCheckJudgesForTheInstalledSlurm(t *testing.T) {
	conf := siteOf(t, sim.Case{Node: "cloud-t4", Gres: "gpu:1", GresConf: "Name=gpu File=/dev/nvidia0"})
	slurmd := write(t, filepath.Join(t.TempDir(), "slurmd"), "#!/bin/sh\necho slurm-wlm 23.11.4\n")
	expect.NoError(t, os.Chmod(slurmd, 0o755))
	t.Setenv("PATH", filepath.Dir(slurmd)+":"+os.Getenv("PATH"))
	t.Setenv("SLURM_CONF", conf)
	expect.Contains(t, run(t, "check", "--offline").ok(t), "for Slurm 23.11, which is installed")
	expect.Contains(t, run(t, "check", "--offline", "--slurm-version", "25.05").ok(t), "for Slurm 25.05, as asked")
}

func caseNamed(t *testing.T, name string) sim.Case {
	t.Helper()
	cases := sim.Cases()
	return cases[slices.IndexFunc(cases, func(c sim.Case) bool { return c.Name == name })]
}

func installCase(t *testing.T, c sim.Case) machine {
	t.Helper()
	path, err := library()
	expect.NoError(t, err)
	root := t.TempDir()
	expect.NoError(t, c.Install(root, path))
	return machine(root)
}

func TestStrictFailsOnWarningsButNotOnNotes(t *testing.T) {
	for name, want := range map[string][]int{
		"never-constrained": {0, 0},
		"select-linear":     {0, 1},
		"cons-res":          {1, 1},
	} {
		flags := []string{
			"check",
			"--offline",
			"--slurm-version",
			"26.05",
			"--slurm-conf",
			siteOf(t, caseNamed(t, name)),
		}
		expect.Same(t, []int{run(t, flags...).status, run(t, append(flags, "--strict")...).status}, want)
	}
}

var advisedCommand = regexp.MustCompile("`gresgen ((?:sync|link)[^`]*)`")

var advisedKey = regexp.MustCompile(`^add (\S+) to this line`)

func addAdvisedKey(t *testing.T, dir string, f check.Finding) {
	t.Helper()
	match := advisedKey.FindStringSubmatch(f.Fix)
	if match == nil {
		return
	}
	path := filepath.Join(dir, filepath.Base(f.File))
	data, err := os.ReadFile(path)
	expect.Same(t, err, nil)
	lines := strings.SplitAfter(string(data), "\n")
	name := regexp.MustCompile(`(?i)\bName *= *gpu`)
	lines[f.Line-1] = name.ReplaceAllString(lines[f.Line-1], "$0 "+match[1])
	expect.Same(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o644), nil)
}

func TestTheCommandsThatFixesNameRemoveTheFinding(t *testing.T) {
	for _, c := range sim.Cases() {
		if c.OnlyOffline {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			m := installCase(t, c)
			runOn := func(conf string, args ...string) result {
				return m.run(t, append(args, "--slurm-conf", conf, "--slurm-version", c.SlurmVersion())...)
			}
			findings := findingsOf(t, runOn(siteOf(t, c), "check", "--json"))
			for _, f := range findings {
				// Worse findings come first, and may have to be fixed first.
				if f.Severity != findings[0].Severity {
					break
				}
				for _, match := range advisedCommand.FindAllStringSubmatch(f.Fix, -1) {
					conf := siteOf(t, c)
					addAdvisedKey(t, filepath.Dir(conf), f)
					advice := strings.Fields(match[1])
					if advice[0] == "link" {
						m.run(t, advice...).ok(t)
					} else if r := runOn(conf, append(advice, "--write", "--force")...); r.status != 0 {
						t.Fatalf("%s advises %q, which gives %s", f.Rule, advice, r)
					}
					// This is the first of the steps that sync prints.
					m.run(t, "link")
					for _, left := range findingsOf(t, runOn(conf, "check", "--json")) {
						isNewError := left.Severity == check.Error && !slices.Contains(c.Findings, left.Rule)
						if left.Message == f.Message || isNewError {
							t.Errorf("after %q for %s: %s: %s", advice, f.Rule, left.Rule, left.Message)
						}
					}
				}
			}
		})
	}
}

func TestABrokenDriverStillGetsAVerdict(t *testing.T) {
	conf := siteOf(t, caseNamed(t, "double-slash-in-path"))
	node := sim.Load("cloud-t4")
	failing("nvmlInit_v2", sim.VersionMismatch)(node)
	m := install(t, node)

	r := m.run(t, "check", "--slurm-conf", conf, "--json")
	var v report
	expect.NoError(t, json.Unmarshal([]byte(r.stdout), &v))
	expect.Same(t, []int{r.status, v.Errors, len(v.Findings)}, []int{3, 1, 1})
	expect.Same(t, v.Findings[0].Rule, "hardware-unknown")
	expect.Contains(t, v.Findings[0].Message, "version mismatch")

	r = m.run(t, "check", "--slurm-conf", conf, "--prometheus")
	expect.Same(t, r.status, 3)
	expect.Contains(t, r.stdout, `gresgen_check_node_errors{node="node1"} 1`+"\n", `rule="hardware-unknown"`)
}

func TestANodeIsFoundByItsAliasInEtcHosts(t *testing.T) {
	c := caseNamed(t, "host-not-in-slurm-conf")
	m := installCase(t, c)
	conf := siteOf(t, c)
	write(t, m.path("etc/hosts"), "127.0.0.1 localhost\n10.0.0.8 node1\n10.0.0.7 other.cluster.example other # node1\n")
	expect.Contains(t, m.run(t, "check", "--slurm-conf", conf).stdout, "[node-undefined]")
	write(t, m.path("etc/hosts"), "127.0.0.1 localhost\r\n10.0.0.7\tother.cluster.example other node1\r\n")
	expect.Contains(t, m.run(t, "check", "--slurm-conf", conf).ok(t), "0 errors", "node1 judged")
}

func TestTheFirstLineNamesTheCauseForADrainReason(t *testing.T) {
	for name, cause := range map[string]string{
		"gpu-gone-from-the-bus": "GPU 0000:31:00.0 is no longer on the PCI bus",
		"lost-gpu-is-offered":   "GPU 0000:31:00.0 (NVIDIA A100-PCIE-40GB) is lost",
		"resliced":              "7 x 1g.5gb",
	} {
		c := caseNamed(t, name)
		r := installCase(t, c).run(t, "check", "--slurm-conf", siteOf(t, c))
		firstLine, _, _ := strings.Cut(r.stdout, "\n")
		expect.Contains(t, firstLine, cause)
		expect.Contains(t, r.stdout, "\n1 error, ", "only GRES settings were judged\n")
	}
}

func TestASiteMayKeepAProfileThatTheDriverRoundsDifferently(t *testing.T) {
	m := install(t, sim.Load("sliced-80gb"))
	expect.Same(t, m.run(t, "--type", "all=a100_3g.40gb", "--format", "gres").ok(t), "gpu:a100_3g.40gb:2\n")
	m.run(t, "--type", "all=a100_3g.20gb").refused(t, 2, "3g.39gb")
}

func TestAGPUThatNeedsAResetIsAWarningAndChangesNoFile(t *testing.T) {
	conf := siteOf(t, sim.Case{Node: "cloud-t4", Gres: "gpu:1", GresConf: "Name=gpu File=/dev/nvidia0"})
	node := sim.Load("cloud-t4")
	node.Driver = "570.148.08"
	healthy := install(t, node).run(t).ok(t)
	node.GPUs[0].Recovery = 2
	m := install(t, node)
	expect.Same(t, m.run(t).ok(t), healthy)
	expect.Same(t, m.run(t, "sync", "--slurm-conf", conf).ok(t), "")
	expect.Contains(t, m.run(t, "probe").ok(t), "gpu-needs-recovery")
	expect.Contains(t, m.run(t, "list").ok(t), "asks for a recovery: a reboot")
	expect.Contains(t, m.run(t, "check", "--slurm-conf", conf).ok(t), "warning: GPU ", "[gpu-needs-recovery]")
	expect.Contains(t, m.run(t, "check", "--slurm-conf", conf, "--slurm-version", "26.11").ok(t), "Index=0 Action=Drain")

	node.Driver = "550.90.07"
	expect.Same(t, strings.Contains(install(t, node).run(t, "probe").ok(t), "recovery"), false)
}

func TestWhatOnlyStopsTheControllerDrainsNoOtherNode(t *testing.T) {
	m := install(t, sim.Load("cloud-t4"))
	for controller, status := range map[string]int{"head": 0, "node1.example.org(10.0.0.1)": 1} {
		conf := siteOf(t, sim.Case{
			Node:     "cloud-t4",
			Gres:     "gpu:1",
			GresConf: "Name=gpu File=/dev/nvidia0",
			Extra:    "AccountingStorageTRES=gres/gpu\nSlurmctldHost=" + controller,
			Settings: map[string]string{"ClusterName": "c"},
		})
		live := m.run(t, "check", "--slurm-conf", conf)
		expect.Contains(t, live.stdout, "[tres-without-slurmdbd]")
		expect.Same(t, live.status, status)
		expect.Same(t, run(t, "check", "--slurm-conf", conf, "--offline").status, 1)
	}
}

func TestCheckHonorsSlurmdsOwnOptions(t *testing.T) {
	dir := t.TempDir()
	conf := write(t, filepath.Join(dir, "slurm.conf"), "TaskPlugin=task/cgroup\nGresTypes=gpu\nMaxNodeCount=9\n")
	write(t, filepath.Join(dir, "gres.conf"), "AutoDetect=nvml\n")
	write(t, filepath.Join(dir, "cgroup.conf"), "ConstrainDevices=yes\n")
	m := install(t, sim.Load("dgx-a100"))
	const numa = " --parameters=numa_node_as_socket"
	for options, rule := range map[string]string{
		"-Z":                                     "cores-not-a-socket",
		"-Z" + numa:                              "dynamic-node",
		`-Z --conf "Gres=gpu:8 Weight=1"` + numa: "dynamic-node",
		`-Z --conf "Weight=1 Gres=gpu:9"` + numa: "count-low",
	} {
		t.Setenv("SLURMD_OPTIONS", options+" -f "+conf)
		expect.Same(t, findingsOf(t, m.run(t, "check", "--fetch", "--json", "--slurm-version", "26.05"))[0].Rule, rule)
	}
}
