package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/sim"
	"gresgen/internal/slurm"
)

// keysOf reads gres.conf's lines of one name, without the product's parser.
func keysOf(gresConf, name string) (lines []map[string]string) {
	for line := range strings.Lines(gresConf) {
		code, _, _ := strings.Cut(line, "#")
		keys := map[string]string{}
		for _, word := range strings.Fields(code) {
			key, value, _ := strings.Cut(word, "=")
			keys[key] = value
		}
		if keys["Name"] != "" && (name == "" || keys["Name"] == name) {
			lines = append(lines, keys)
		}
	}
	return lines
}

func TestRandomNodesGetTrueFiles(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 1))
			node := sim.Random(r)
			policy := sim.RandomPolicy(r, node)
			m := install(t, node)
			probed := m.run(t, "probe").ok(t)
			flags := slices.Concat(policy.Flags, []string{"--inventory", write(t, m.path("node.json"), probed)})
			gresConf, slurmConf := run(t, flags...).ok(t), run(t, append(flags, "--format", "slurm.conf")...).ok(t)

			checkEachDeviceOnce(t, node, policy, gresConf)
			checkGresAgrees(t, gresConf, slurmConf)
			checkLinksAndCores(t, node, policy, gresConf)
			checkParsesBack(t, gresConf, run(t, append(flags, "--format", "json")...).ok(t))

			write(t, m.path("etc/gres.conf"), gresConf)
			write(t, m.path("etc/slurm.conf"), regexp.MustCompile(`# These sockets need `).ReplaceAllString(slurmConf, "")+"SelectType=select/cons_tres\n")
			m.run(t, "check", "--slurm-conf", m.path("etc/slurm.conf"), "--slurm-version", []string{"22.05", "24.11", "26.05"}[seed%3]).ok(t)

			write(t, m.path("node.json"), shuffled(t, r, probed))
			equal(t, run(t, flags...).ok(t), gresConf)
		})
	}
}

func checkEachDeviceOnce(t *testing.T, node *sim.Node, policy sim.Policy, gresConf string) {
	want, got := map[string][]string{}, map[string][]string{}
	for _, d := range node.Devices() {
		if files := strings.Join(d.Files, ","); !slices.Contains(policy.Excluded, d.UUID) {
			want[files] = []string{"gpu"}
		} else if policy.Fence != "off" {
			want[files] = []string{policy.Fence}
		}
	}
	for _, line := range slices.Concat(keysOf(gresConf, "gpu"), keysOf(gresConf, policy.Fence)) {
		files := line["File"] + line["MultipleFiles"]
		got[files] = append(got[files], line["Name"])
	}
	equal(t, got, want)
}

func checkGresAgrees(t *testing.T, gresConf, slurmConf string) {
	var order []string
	counts := map[string]int{}
	for _, line := range keysOf(gresConf, "") {
		kind, count := strings.TrimSuffix(line["Name"]+":"+line["Type"], ":"), 1
		if line["Flags"] == "CountOnly" {
			kind, count = kind+":no_consume:"+line["Count"], 0
		} else if line["Count"] != "" {
			count, _ = strconv.Atoi(line["Count"])
		}
		if !slices.Contains(order, kind) {
			order = append(order, kind)
		} else if line["Name"] == "gpu" && order[len(order)-1] != kind {
			t.Errorf("the lines of %s are not together, so Slurm would number them otherwise", kind)
		}
		counts[kind] += count
	}
	for i, kind := range order {
		if !strings.Contains(kind, "no_consume") {
			order[i] += ":" + strconv.Itoa(counts[kind])
		}
	}
	contains(t, slurmConf, " Gres="+strings.Join(order, ",")+"\n")
}

func checkLinksAndCores(t *testing.T, node *sim.Node, policy sim.Policy, gresConf string) {
	lines := keysOf(gresConf, "gpu")
	var gpus []*sim.GPU
	for _, line := range lines {
		first, _, _ := strings.Cut(line["File"]+line["MultipleFiles"], ",")
		gpus = append(gpus, &node.GPUs[slices.IndexFunc(node.GPUs, func(g sim.GPU) bool { return g.File() == first })])
	}
	for i, line := range lines {
		row := strings.Split(line["Links"], ",")
		for k, peer := range gpus {
			want := gpus[i].NVLinks[peer.PCI]
			if k == i {
				want = -1
			}
			if line["Links"] != "" {
				equal(t, row[k], strconv.Itoa(want))
			} else if want > 0 && !slices.Contains(policy.Flags, "--no-links") {
				t.Errorf("%s has links but no Links=", line["File"])
			}
		}
		cpu := node.CPU
		if socket := cpu.SocketOf(gpus[i].CPUs); socket >= 0 && cpu.Sockets > 1 && slices.Contains(policy.Flags, "package") && !slices.Contains(policy.Flags, "--no-cores") {
			equal(t, line["Cores"], fmt.Sprintf("%d-%d", socket*cpu.CoresPerSocket, (socket+1)*cpu.CoresPerSocket-1))
		}
	}
}

func checkParsesBack(t *testing.T, gresConf, planJSON string) {
	var plan generator.Plan
	must(t, json.Unmarshal([]byte(planJSON), &plan))
	conf, err := slurm.ReadGresConf(slurm.Files{"gres.conf": gresConf}, "gres.conf", ".", slurm.Oldest())
	must(t, err)
	equal(t, len(conf.Errors), 0)
	var back []generator.Line
	for _, l := range conf.For("node1")[1:] {
		line := generator.Line{Name: l.Name, Type: l.Type, File: l.FileList, Count: l.Count, Cores: l.Cores, Links: l.Links, Flags: l.Flags, PCI: l.CommentedPCI()}
		if line.PCI == "" {
			line.Comment = strings.TrimPrefix(l.Comment, "# ")
		}
		if l.Multiple {
			line.File, line.MultipleFiles = "", l.FileList
		}
		back = append(back, line)
	}
	equal(t, back, plan.Groups[0].Lines)
}

func shuffle[T any](r *rand.Rand, list []T) {
	r.Shuffle(len(list), func(i, k int) { list[i], list[k] = list[k], list[i] })
}

// shuffled returns an inventory with every list in another order.
func shuffled(t *testing.T, r *rand.Rand, probed string) string {
	var inv inventory.Inventory
	must(t, json.Unmarshal([]byte(probed), &inv))
	shuffle(r, inv.GPUs)
	for _, gpu := range inv.GPUs {
		shuffle(r, gpu.Slices)
	}
	shuffle(r, inv.CPU.Packages)
	shuffle(r, inv.CPU.NUMANodes)
	shuffle(r, inv.CPU.L3Groups)
	data, err := json.Marshal(inv)
	must(t, err)
	return string(data)
}
