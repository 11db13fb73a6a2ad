package main

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/sim"
)

// siteOf writes a case's files, and returns slurm.conf's path.
func siteOf(t *testing.T, c sim.Case) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "gres.conf"), c.GresConf)
	write(t, filepath.Join(dir, "cgroup.conf"), "ConstrainDevices=yes\n")
	for name, content := range c.Files {
		write(t, filepath.Join(dir, name), content)
	}
	base := "SelectType=select/cons_tres\nTaskPlugin=task/cgroup\n"
	return write(t, filepath.Join(dir, "slurm.conf"), base+c.SlurmConf())
}

func findingsOf(t *testing.T, r result) []check.Finding {
	t.Helper()
	var v verdict
	if err := json.Unmarshal([]byte(r.stdout), &v); err != nil {
		t.Fatalf("no JSON: %s", r)
	}
	equal(t, r.status, min(v.Errors, 1))
	for _, f := range v.Findings {
		if f.File == "" || f.Message == "" || f.Fix == "" {
			t.Errorf("an incomplete finding: %+v", f)
		}
	}
	return v.Findings
}

func TestEachCaseGetsItsVerdictForItsReason(t *testing.T) {
	for _, c := range sim.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			flags := []string{"check", "--slurm-conf", siteOf(t, c), "--json", "--example", c.Node, "--node-name", "node1", "--slurm-version", "26.05"}
			findings := slices.DeleteFunc(findingsOf(t, run(t, flags...)), func(f check.Finding) bool { return f.Severity == check.Note })
			if c.Expect == "clean" {
				equal(t, len(findings), 0)
			} else if !slices.ContainsFunc(findings, func(f check.Finding) bool { return f.Rule == c.Rule && f.Severity == findings[0].Severity }) ||
				string(findings[0].Severity) != c.Expect {
				t.Errorf("want a worst finding of %s %s (%s); got %+v", c.Expect, c.Rule, c.Why, findings)
			}
			equal(t, run(t, append(flags, "--strict")...).status == 0, c.Expect == "clean")
		})
	}
}

// ruleCases has a configuration for each rule that sim.Cases lacks. Words must
// be in the finding's message or fix.
var ruleCases = []struct {
	rule, node, gres, gresConf, extra, words string
	adjust                                   func(*sim.Case)
	version                                  string
	change                                   func(*sim.Node)
}{
	{rule: "syntax", gresConf: "Name=gpu Fiel=/dev/nvidia0", words: "did you mean File="},
	{rule: "syntax", gresConf: "Name=gpu NodeName=node1 File=/dev/nvidia0", words: "move it to the front"},
	{rule: "syntax", gresConf: "Name=gpu File=/dev/nvidia0 UUID=GPU-1", words: "26.11"},
	{rule: "syntax", extra: "NodeName=node[0-1]", words: "already defined"},
	{rule: "syntax", extra: "NodeName=other Parameters=l3cache_as_socket", version: "24.11", words: "25.11"},
	{rule: "syntax", extra: "SlurmdParmeters=l3cache_as_socket", words: "did you mean SlurmdParameters="},
	{rule: "line-ends", gresConf: "# ours\rName=gpu File=/dev/nvidia0\r", words: "Unix line ends"},
	{rule: "shares-unsupported", gres: "gpu:1,mps:100", extra: "SelectType=select/linear", words: "cons_tres"},
	{rule: "both-shares-named", adjust: func(c *sim.Case) { c.GresTypes = "mps,gpu,shard" }, words: "so shard can work on no node"},
	{rule: "efficiency-cores", change: func(n *sim.Node) { n.CPU.Efficiency = "1,3" }, words: "allow_ecores"},
	{rule: "line-ignored", gresConf: "Name=gpu File=/dev/nvidia0\nNodeName=DEFAULT Name=gpu Type=t4", words: "DEFAULT"},
	{rule: "unknown-nodes", gresConf: "Name=gpu File=/dev/nvidia0\nNodeName=old[1-2] Name=gpu File=/dev/nvidia0", words: "does not define"},
	{rule: "node-undefined", change: func(n *sim.Node) { n.Host = "other" }, words: "--node-name"},
	{rule: "dynamic-node", change: func(n *sim.Node) { n.Host = "other" }, extra: "MaxNodeCount=9", words: "Gres=gpu:1"},
	{rule: "autodetect-conflict", gresConf: "NodeName=node1 AutoDetect=nvml\nNodeName=node1 AutoDetect=off", words: "contradicts"},
	{rule: "bad-files", gresConf: "Name=gpu MultipleFiles=/dev/nvidia0", words: "only one file"},
	{rule: "flags-conflict", node: "v100-and-rtx", gres: "gpu:3", gresConf: "Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia[1-2] Flags=nvidia_gpu_env", words: "same Flags="},
	{rule: "node-too-small", adjust: func(c *sim.Case) { c.Topology = "CPUs=8" }, words: "the node has 4"},
	{rule: "autodetect-mismatch", node: "dgx-a100", gres: "gpu:8", gresConf: "AutoDetect=nvml\nName=gpu File=/dev/nvidia2 Cores=0-63", words: "Cores=48-63"},
	{rule: "type-mismatch", gres: "gpu:T4:1", gresConf: "Name=gpu Type=t4 File=/dev/nvidia0", words: "case included"},
	{rule: "count-low", gres: "gpu:a100:1", gresConf: "AutoDetect=nvml", words: "finds [gpu:tesla_t4:1]"},
	{rule: "cores-out-of-range", node: "dgx-a100", gresConf: "Name=gpu File=/dev/nvidia7 Cores=112-127,240-255", words: "write Cores=64-127"},
	{rule: "cores-out-of-range", node: "gtx-1050-ti", gresConf: "Name=gpu File=/dev/nvidia0 Cores=15-8", words: "write Cores=8-15"},
	{rule: "syntax", adjust: func(c *sim.Case) { c.Files = map[string]string{"cgroup.conf": "ConstrainDevices=ye"} }, words: "neither yes nor no"},
	{rule: "cpus-are-sockets", adjust: func(c *sim.Case) { c.Topology = "CPUs=1 Sockets=1 CoresPerSocket=2" }, version: "22.05", words: "remove CPUs="},
	{rule: "count-high", node: "v100-and-rtx", gres: "gpu:2", gresConf: "Name=gpu File=/dev/nvidia[0-2]", words: "write gpu:3"},
	{rule: "cloud-autodetect", gresConf: "AutoDetect=nvml", extra: "NodeName=DEFAULT State=CLOUD", words: "cloud node"},
	{rule: "lines-reach-cpu-node", extra: "NodeName=cpu[1-9]", words: "NodeName="},
	{rule: "value-ignored", gresConf: "Name=gpu File=/dev/nvidia0 Flags=nvidia_env", words: "nvidia_gpu_env?"},
	{rule: "value-ignored", gresConf: "AutoDetect=nvidia\nName=gpu File=/dev/nvidia0", version: "23.11", words: "does not know"},
	{rule: "links-unused", gresConf: "Name=gpu File=/dev/nvidia0 Links=-1", words: "add Cores="},
	{rule: "mps-one-gpu", node: "v100-and-rtx", gres: "gpu:3,mps:200", words: "Count=0",
		gresConf: "Name=gpu File=/dev/nvidia[0-2]\nName=mps File=/dev/nvidia[1-2] Count=200 Flags=all_sharing"},
	{rule: "shares-beside-slices", node: "a100-mig", gres: "gpu:1,shard:2", gresConf: aSlice, version: "22.05", words: "23.02.7"},
	{rule: "fence-open", node: "workstation-display", gres: "gpu:1,excluded:1", gresConf: "Name=gpu File=/dev/nvidia1\nName=excluded File=/dev/nvidia0", words: "Flags=explicit"},
	{rule: "fence-open", node: "workstation-display", gres: "gpu:1,excluded:1", gresConf: "Name=gpu File=/dev/nvidia1\nName=excluded File=/dev/nvidia0 Flags=explicit", version: "22.05", words: "--fence nic"},
	{rule: "needs-constrain-devices", node: "a100-mig", gresConf: aSlice, adjust: func(c *sim.Case) { c.Files = map[string]string{"cgroup.conf": ""} }, words: "ConstrainDevices=yes"},
	{rule: "needs-constrain-devices", node: "a100-mig", gresConf: aSlice, extra: "TaskPlugin=task/affinity", words: "task/cgroup"},
	{rule: "task-plugin-unset", node: "a100-mig", gresConf: aSlice, extra: `TaskPlugin=""`, words: "task/cgroup"},
	{rule: "type-starts-with-digit", gres: "gpu:4t:1", gresConf: "Name=gpu Type=4t File=/dev/nvidia0", words: "gpu:4t:1"},
	{rule: "all-vendors-env", words: "nvidia_gpu_env"},
	{rule: "mig-without-uuids", node: "a100-mig", gresConf: aSlice, words: "task-prolog"},
	{rule: "lost-gpu", change: func(n *sim.Node) { n.GPUs[0].State = sim.Lost }, words: "0000:00:1e.0"},
	{rule: "lost-gpu", gresConf: "AutoDetect=nvml", change: func(n *sim.Node) { n.GPUs[0].State = sim.Lost }, words: "0000:00:1e.0"},
	{rule: "unknown-device", gresConf: "Name=gpu File=/proc/meminfo", words: "no GPU or slice"},
	{rule: "minor-moved", node: "dgx-1", gresConf: "Name=gpu File=/dev/nvidia0 # 0000:07:00.0", words: "now /dev/nvidia1"},
	{rule: "sliced-gpu-whole", node: "a100-mig", words: "MIG mode"},
	{rule: "wrong-model", node: "v100-and-rtx", gres: "gpu:v100:1", gresConf: "Name=gpu Type=v100 File=/dev/nvidia1", words: "Quadro RTX 6000"},
	{rule: "gpu-unavailable", node: "v100-and-rtx", change: func(n *sim.Node) { n.GPUs[2].State = sim.Lost }, words: "0000:86:00.0"},
	{rule: "type-covers-family", node: "interleaved", gres: "gpu:nvidia:4", gresConf: "AutoDetect=nvml", words: "NVIDIA L4"},
	{rule: "autodetect-links", node: "a100-mig-and-whole", gres: "gpu:16", gresConf: "AutoDetect=nvml", words: "migrate"},
	{rule: "node-line-topology", node: "dgx-1", gresConf: "Name=gpu File=/dev/nvidia0 Cores=0-19", adjust: func(c *sim.Case) { c.Topology = "CPUs=80" }, version: "24.11", words: "Sockets=2 CoresPerSocket=20"},
	{rule: "no-cores", node: "gtx-1050-ti", words: "Cores=8-15"},
	{rule: "no-links", node: "dgx-1", gres: "gpu:8", gresConf: "Name=gpu File=/dev/nvidia[0-7]", words: "Links="},
	{rule: "later-slurm", node: "dgx-a100", gres: "gpu:8", gresConf: "AutoDetect=nvml", version: "22.05", words: "on Slurm 24.11"},
}

const aSlice = "Name=gpu MultipleFiles=/dev/nvidia1,/dev/nvidia-caps/nvidia-cap156,/dev/nvidia-caps/nvidia-cap157"

func TestEachRuleFindsItsFault(t *testing.T) {
	untested := map[string]bool{}
	for _, rule := range check.Rules() {
		untested[rule.Name] = true
	}
	for _, c := range sim.Cases() {
		delete(untested, c.Rule)
	}
	for _, rc := range ruleCases {
		delete(untested, rc.rule)
		t.Run(rc.rule, func(t *testing.T) {
			t.Parallel()
			c := sim.Case{Node: cmp.Or(rc.node, "cloud-t4"), Gres: cmp.Or(rc.gres, "gpu:1"), GresConf: cmp.Or(rc.gresConf, "Name=gpu File=/dev/nvidia0"), Extra: rc.extra}
			node := sim.Load(c.Node)
			if rc.adjust != nil {
				rc.adjust(&c)
			} else if rc.change != nil {
				rc.change(node)
			}
			flags := []string{"check", "--json", "--slurm-conf", siteOf(t, c), "--slurm-version", cmp.Or(rc.version, "26.05")}
			r := run(t, append(flags, "--offline")...)
			if rc.rule != "lines-reach-cpu-node" {
				r = install(t, node).run(t, flags...)
			}
			if !slices.ContainsFunc(findingsOf(t, r), func(f check.Finding) bool { return f.Rule == rc.rule && strings.Contains(f.Message+f.Fix, rc.words) }) {
				t.Errorf("no finding with %q: %s", rc.words, r)
			}
		})
	}
	equal(t, untested, map[string]bool{})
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
	must(t, os.Chmod(slurmd, 0o755))
	t.Setenv("PATH", filepath.Dir(slurmd)+":"+os.Getenv("PATH"))
	t.Setenv("SLURM_CONF", conf)
	contains(t, run(t, "check", "--offline").ok(t), "for Slurm 23.11, which is installed")
	contains(t, run(t, "check", "--offline", "--slurm-version", "25.05").ok(t), "for Slurm 25.05, as asked")
}
