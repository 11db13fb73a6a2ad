//go:build system

package system_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// siteFiles are the parts of a site's files that check judges.
type siteFiles struct {
	Settings, NodeLines, GresConf, Cgroup string
}

var (
	comments     = regexp.MustCompile(`(?m)^#.*\n| #.*`)
	baseSettings = regexp.MustCompile(`(?m)^(TaskPlugin|SelectType|SelectTypeParameters)=.*\n`)
)

func generatedFiles(m *cluster.Machine, policy sim.Policy) siteFiles {
	lines, gresConf := generate(m, policy.Flags...)
	return siteFiles{
		Settings:  "SelectType=select/cons_tres\nSelectTypeParameters=CR_Core,CR_LLN\nTaskPlugin=task/cgroup\n",
		NodeLines: comments.ReplaceAllString(lines, ""),
		GresConf:  comments.ReplaceAllString(gresConf, ""),
		Cgroup:    "CgroupAutomount=yes\nConstrainDevices=yes\nConstrainRAMSpace=no\nAllowedRAMSpace=100\nMinRAMSpace=30\n",
	}
}

func (f siteFiles) deploy(m *cluster.Machine) {
	m.Configure(f.NodeLines, f.GresConf)
	m.Write("slurm.conf", f.Settings+"\n"+baseSettings.ReplaceAllString(m.Read("etc/slurm.conf"), ""))
	m.Write("cgroup.conf", f.Cgroup+"\n"+cgroupOfHost(m))
}

// cgroupOfHost returns what Configure has put into cgroup.conf for this host's kind of cgroups.
func cgroupOfHost(m *cluster.Machine) string {
	return strings.TrimPrefix(m.Read("etc/cgroup.conf"), "ConstrainDevices=yes\n")
}

// A style rewrites generated files in a way that sites write theirs.
type style func(*rand.Rand, *cluster.Machine, siteFiles) siteFiles

var styles = []style{asGenerated, asGenerated, byHand, onAutoDetect, autoDetectWithLines}

func asGenerated(_ *rand.Rand, _ *cluster.Machine, files siteFiles) siteFiles { return files }

var (
	placementAndFlags = regexp.MustCompile(` (Links=\S+|Flags=nvidia_gpu_env)`)
	numberedFile      = regexp.MustCompile(`^(.*Name=gpu .*File=\S*?)(\d+)( .*|)$`)
	detectorSetting   = regexp.MustCompile(`(?m)^.*AutoDetect=\w+\n`)
)

// byHand joins GPUs into ranges, drops what people leave out, and respells some keys.
func byHand(r *rand.Rand, m *cluster.Machine, files siteFiles) siteFiles {
	type shape struct{ before, after string }
	var order []shape
	numbers := map[shape][]string{}
	for line := range strings.Lines(placementAndFlags.ReplaceAllString(files.GresConf, "")) {
		line = strings.TrimSuffix(strings.TrimPrefix(line, "NodeName="+m.Node.Host+" "), "\n")
		key := shape{before: line}
		if match := numberedFile.FindStringSubmatch(line); match != nil {
			key = shape{before: match[1], after: match[3]}
			numbers[key] = append(numbers[key], match[2])
		}
		if !slices.Contains(order, key) {
			order = append(order, key)
		}
	}
	scope := oneOf(r, "", "NodeName=node[1-4] ", "nodename=node1\t")
	var out strings.Builder
	for _, key := range order {
		list := ""
		if count := len(numbers[key]); count > 0 {
			list = "[" + strings.Join(numbers[key], ",") + "]" + oneOf(r, "", fmt.Sprint(" Count=", count))
		}
		out.WriteString(scope + key.before + list + key.after + "\n")
	}
	respell := strings.NewReplacer(
		"Cores=", oneOf(r, "Cores=", "CPUs=", "COREs="),
		" File=", oneOf(r, " File=", " \\\n  File=", "  file = "),
	)
	files.GresConf = respell.Replace(out.String())
	return files
}

var gresSettings = regexp.MustCompile(`(?m)^GresTypes=.*\n| Gres=\S*`)

// onAutoDetect leaves all to AutoDetect, with no types or with one word of each model's name.
func onAutoDetect(r *rand.Rand, m *cluster.Machine, files siteFiles) siteFiles {
	isTyped := r.IntN(3) > 0
	var kinds []string
	counts := map[string]int{}
	for _, d := range m.Node.Devices() {
		kind := "gpu"
		if isTyped {
			kind += ":" + partOfDetectedName(d)
		}
		if counts[kind] == 0 {
			kinds = append(kinds, kind)
		}
		counts[kind]++
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprint(kind, ":", counts[kind])
	}
	gres := strings.Join(kinds, ",")
	names := "gpu"
	if r.IntN(4) == 0 {
		gres += fmt.Sprint(",shard:", 4*len(m.Node.Devices()))
		names += ",shard"
	}
	nodeLine := strings.TrimSpace(gresSettings.ReplaceAllString(files.NodeLines, ""))
	files.NodeLines = "GresTypes=" + names + "\n" + nodeLine + " Gres=" + gres + "\n"
	files.GresConf = oneOf(r, "AutoDetect=nvml\n", "NodeName=node[1-4] AutoDetect=nvml\n")
	return files
}

func partOfDetectedName(d sim.Device) string {
	if d.Profile != "" {
		return d.Profile
	}
	model, _, _ := strings.Cut(strings.Fields(d.GPU.Name)[1], "-")
	return strings.ToLower(model)
}

// autoDetectWithLines has AutoDetect check hand-written lines, as Slurm's manual suggests.
func autoDetectWithLines(r *rand.Rand, m *cluster.Machine, files siteFiles) siteFiles {
	files.GresConf = detectorSetting.ReplaceAllString(files.GresConf, "")
	if r.IntN(3) > 0 {
		files.GresConf = regexp.MustCompile(` Cores=\S+`).ReplaceAllString(files.GresConf, "")
	}
	files = byHand(r, m, files)
	files.GresConf = "AutoDetect=nvml\n" + files.GresConf
	return files
}

func oneOf(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }
