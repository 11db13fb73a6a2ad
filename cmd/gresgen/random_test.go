package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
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
			gresConf := run(t, flags...).ok(t)
			slurmConf := run(t, append(flags, "--format", "slurm.conf")...).ok(t)

			checkEachDeviceOnce(t, node, policy, gresConf)
			checkGresAgrees(t, gresConf, slurmConf)
			checkLinksAndCores(t, node, policy, gresConf)
			checkParsesBack(t, gresConf, run(t, append(flags, "--format", "json")...).ok(t))

			write(t, m.path("etc/gres.conf"), gresConf)
			withParameters := strings.ReplaceAll(slurmConf, "# These sockets need ", "")
			path := write(t, m.path("etc/slurm.conf"), withParameters+"SelectType=select/cons_tres\n")
			version := []string{"22.05", "24.11", "26.05"}[seed%3]
			m.run(t, "check", "--slurm-conf", path, "--slurm-version", version).ok(t)
			checkFormsPassTheGuard(t, r, append(flags, "--output", m.path("etc/gres.conf")))

			write(t, m.path("node.json"), shuffled(t, r, probed))
			expect.Same(t, run(t, flags...).ok(t), gresConf)
		})
	}
}

// checkFormsPassTheGuard switches stable names and the NVML plugin on and off, in a random order.
func checkFormsPassTheGuard(t *testing.T, r *rand.Rand, flags []string) {
	forms := [][]string{nil, {"--keep-nvml"}, {"--device-names=stable"}, {"--keep-nvml", "--device-names=stable"}}
	shuffle(r, forms)
	for _, form := range forms {
		run(t, slices.Concat(flags, form)...).ok(t)
	}
}

func checkEachDeviceOnce(t *testing.T, node *sim.Node, policy sim.Policy, gresConf string) {
	want := map[string][]string{}
	for _, d := range node.Devices() {
		files := strings.Join(d.Files, ",")
		if !slices.Contains(policy.Excluded, d.UUID) {
			want[files] = []string{"gpu"}
		} else if policy.Fence != "off" {
			want[files] = []string{policy.Fence}
		}
	}
	got := map[string][]string{}
	for _, line := range slices.Concat(keysOf(gresConf, "gpu"), keysOf(gresConf, policy.Fence)) {
		files := line["File"] + line["MultipleFiles"]
		got[files] = append(got[files], line["Name"])
	}
	expect.Same(t, got, want)
}

func checkGresAgrees(t *testing.T, gresConf, slurmConf string) {
	var order []string
	counts := map[string]int{}
	for _, line := range keysOf(gresConf, "") {
		kind := strings.TrimSuffix(line["Name"]+":"+line["Type"], ":")
		count := 1
		if line["Flags"] == "CountOnly" {
			kind += ":no_consume:" + line["Count"]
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
	expect.Contains(t, slurmConf, " Gres="+strings.Join(order, ",")+"\n")
}

func checkLinksAndCores(t *testing.T, node *sim.Node, policy sim.Policy, gresConf string) {
	lines := keysOf(gresConf, "gpu")
	var gpus []*sim.GPU
	for _, line := range lines {
		first, _, _ := strings.Cut(line["File"]+line["MultipleFiles"], ",")
		position := slices.IndexFunc(node.GPUs, func(g sim.GPU) bool { return g.File() == first })
		gpus = append(gpus, &node.GPUs[position])
	}
	namesPackages := slices.Contains(policy.Flags, "package") && !slices.Contains(policy.Flags, "--no-cores")
	for i, line := range lines {
		row := strings.Split(line["Links"], ",")
		for k, peer := range gpus {
			want := gpus[i].NVLinks[peer.PCI]
			if k == i {
				want = -1
			}
			if line["Links"] != "" {
				expect.Same(t, row[k], strconv.Itoa(want))
			} else if want > 0 && !slices.Contains(policy.Flags, "--no-links") {
				t.Errorf("%s has links but no Links=", line["File"])
			}
		}
		cpu := node.CPU
		socket := cpu.SocketOf(gpus[i].CPUs)
		if namesPackages && socket >= 0 && cpu.Sockets > 1 {
			expect.Same(t, line["Cores"], fmt.Sprintf("%d-%d", socket*cpu.CoresPerSocket, (socket+1)*cpu.CoresPerSocket-1))
		}
	}
}

func checkParsesBack(t *testing.T, gresConf, planJSON string) {
	var plan generator.Plan
	expect.NoError(t, json.Unmarshal([]byte(planJSON), &plan))
	conf, err := slurm.ReadGresConf(slurm.Files{"gres.conf": gresConf}, "gres.conf", ".", slurm.Oldest())
	expect.NoError(t, err)
	expect.Same(t, len(conf.Errors), 0)
	var back []generator.Line
	for _, l := range conf.For("node1")[1:] {
		line := generator.Line{
			Name: l.Name, Type: l.Type, Count: l.Count, Cores: l.Cores, Links: l.Links, Flags: l.Flags,
			PCI: l.Address(),
		}
		if line.PCI == "" {
			line.Comment = strings.TrimPrefix(l.Comment, "# ")
		}
		if l.Multiple {
			line.MultipleFiles = l.FileList
		} else {
			line.File = l.FileList
		}
		back = append(back, line)
	}
	expect.Same(t, back, plan.Groups[0].Lines)
}

func shuffle[T any](r *rand.Rand, list []T) {
	r.Shuffle(len(list), func(i, k int) { list[i], list[k] = list[k], list[i] })
}

// shuffled returns an inventory with every list in another order.
func shuffled(t *testing.T, r *rand.Rand, probed string) string {
	var inv inventory.Inventory
	expect.NoError(t, json.Unmarshal([]byte(probed), &inv))
	shuffle(r, inv.GPUs)
	for _, gpu := range inv.GPUs {
		shuffle(r, gpu.Slices)
	}
	shuffle(r, inv.CPU.Packages)
	shuffle(r, inv.CPU.NUMANodes)
	shuffle(r, inv.CPU.L3Groups)
	data, err := json.Marshal(inv)
	expect.NoError(t, err)
	return string(data)
}
