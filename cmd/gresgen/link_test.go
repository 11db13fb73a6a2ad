package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// links returns where each link in /dev/gresgen leads.
func (m machine) links(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(m.path("dev/gresgen/gpu*"))
	expect.NoError(t, err)
	targets := map[string]string{}
	for _, path := range paths {
		target, err := os.Readlink(path)
		expect.NoError(t, err)
		targets[filepath.Base(path)] = filepath.Join("/dev/gresgen", target)
	}
	return targets
}

// installWithLinksOf returns a node whose /dev/gresgen is left from other hardware.
func installWithLinksOf(t *testing.T, before, now *sim.Node) machine {
	t.Helper()
	old := install(t, before)
	old.run(t, "link").ok(t)
	m := install(t, now)
	expect.NoError(t, os.Rename(old.path("dev/gresgen"), m.path("dev/gresgen")))
	return m
}

func TestLinkNamesGPUsByBusOrderAndSaysWhetherItChangedAny(t *testing.T) {
	node := sim.Load("dgx-a100")
	m := install(t, node)
	expect.Same(t, m.run(t, "link").ok(t), "changed "+m.path("dev/gresgen")+"\n")
	want := map[string]string{}
	for position, gpu := range node.GPUs {
		want[fmt.Sprint("gpu", position)] = gpu.File()
	}
	expect.Same(t, m.links(t), want)
	expect.Same(t, m.run(t, "link").ok(t), "unchanged "+m.path("dev/gresgen")+"\n")
}

func TestLinkKeepsEveryNameBesideABrokenGPU(t *testing.T) {
	for name, breakIt := range map[string]func(*sim.Node){
		"lost": func(n *sim.Node) { n.GPUs[1].State = sim.Lost },
		"one call fails": func(n *sim.Node) {
			n.Failures = []sim.Failure{{Function: "nvmlDeviceGetUUID", GPU: 1, Code: sim.Unknown}}
		},
		"MIG mode without instances": func(n *sim.Node) { n.GPUs[1].MIG = []sim.Slice{} },
	} {
		t.Run(name, func(t *testing.T) {
			node := sim.Load("dgx-a100")
			healthy := install(t, node)
			healthy.run(t, "link").ok(t)
			breakIt(node)
			m := install(t, node)
			r := m.run(t, "link")
			r.ok(t)
			expect.Contains(t, r.stderr, "warning: GPU "+node.GPUs[1].PCI)
			expect.Same(t, m.links(t), healthy.links(t))
		})
	}
}

func TestLinkChangesNothingUnlessItSeesEveryGPU(t *testing.T) {
	for cause, change := range map[string]func(*sim.Node){
		"not loaded":     failing("nvmlInit_v2", sim.DriverNotLoaded),
		"no answer":      failing("nvmlInit_v2", sim.Hang),
		"hidden by NVML": func(n *sim.Node) { n.GPUs[0].State = sim.Hidden },
		"NVML hides":     func(n *sim.Node) { n.GPUs[0].MIG[0].Hidden = true },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			node := sim.Load("a100-mig").Reshuffled(rand.New(rand.NewPCG(1, 0)))
			change(node)
			m := installWithLinksOf(t, sim.Load("a100-mig"), node)
			links, record := m.links(t), read(t, m.path("dev/gresgen/.devices.json"))
			m.run(t, "link", "--timeout", "2s").refused(t, exitHardware, cause)
			expect.Same(t, m.links(t), links)
			expect.Same(t, read(t, m.path("dev/gresgen/.devices.json")), record)
		})
	}
}

func TestLinkLeavesNothingOnANodeWithoutGPUs(t *testing.T) {
	empty := sim.Load("cloud-t4")
	empty.GPUs = nil
	m := installWithLinksOf(t, sim.Load("cloud-t4"), empty)
	r := m.run(t, "link", "--create-devices", "--nvml-library", m.path("lib/missing.so"))
	r.ok(t)
	expect.Same(t, r.stderr, "")
	left, err := os.ReadDir(m.path("dev/gresgen"))
	expect.NoError(t, err)
	expect.Same(t, len(left), 0)
}

func TestGeneratingWithStableNamesWarnsUntilTheLinksAreRight(t *testing.T) {
	node := sim.Load("a100-mig")
	for name, m := range map[string]machine{
		"missing": install(t, node),
		"stale":   installWithLinksOf(t, node.Reshuffled(rand.New(rand.NewPCG(1, 0))), node),
	} {
		t.Run(name, func(t *testing.T) {
			const advice = "run `gresgen link`"
			before := m.run(t, "--device-names", "stable")
			expect.Contains(t, before.stderr, "warning: ", advice)
			expect.Same(t, strings.Contains(m.run(t).stderr, advice), false)
			m.run(t, "link").ok(t)
			after := m.run(t, "--device-names", "stable")
			expect.Same(t, strings.Contains(after.stderr, advice), false)
			expect.Same(t, after.ok(t), before.ok(t))
		})
	}
}

// withoutMinorsOrUUIDs drops the flags whose own values change in a reshuffle. Each has one value.
func withoutMinorsOrUUIDs(flags []string) (kept []string) {
	for _, word := range flags {
		changes := strings.Contains(word, ".Minor") || strings.Contains(word, "MIG-") ||
			strings.HasPrefix(word, "/dev/") || word == "special"
		if changes {
			kept = kept[:len(kept)-1]
		} else {
			kept = append(kept, word)
		}
	}
	return kept
}

// excludingOneProfile fences the slices that are like the node's last one, and shards the rest.
func excludingOneProfile(node *sim.Node) []string {
	for _, d := range slices.Backward(node.Devices()) {
		if d.Profile != "" {
			return []string{"--shards=2", "--exclude=profile:" + d.Profile}
		}
	}
	return []string{"--shards=2"}
}

func TestStableNamesGiveTheSameBytesAfterAnyReshuffle(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 2))
			node := sim.Random(r)
			flags := withoutMinorsOrUUIDs(sim.RandomPolicy(r, node).Flags)
			if names := sim.Names(); seed < uint64(len(names)) {
				node = sim.Load(names[seed])
				flags = excludingOneProfile(node)
			}
			flags = append(flags, "--device-names=stable", fmt.Sprint("--keep-nvml=", r.IntN(2) == 0))
			first := install(t, node).run(t, flags...)

			reshuffled := node.Reshuffled(r)
			m := install(t, reshuffled)
			expect.Same(t, m.run(t, flags...).ok(t), first.ok(t))
			m.run(t, "link").ok(t)
			checkLinksLeadToWholeDevices(t, reshuffled, m.links(t), first.stdout)
		})
	}
}

// checkLinksLeadToWholeDevices wants one name for each file, and each line's names
// to lead to the files of one device, with the profile that they have in them.
func checkLinksLeadToWholeDevices(t *testing.T, node *sim.Node, links map[string]string, gresConf string) {
	t.Helper()
	var targets []string
	for _, target := range links {
		targets = append(targets, target)
	}
	slices.Sort(targets)
	expect.Same(t, targets, node.DeviceFiles())

	devices := node.Devices()
	for _, line := range keysOf(gresConf, "gpu") {
		names := line["File"] + line["MultipleFiles"]
		var files []string
		for name := range strings.SplitSeq(names, ",") {
			files = append(files, links[filepath.Base(name)])
		}
		i := slices.IndexFunc(devices, func(d sim.Device) bool { return slices.Equal(d.Files, files) })
		if i < 0 {
			t.Fatalf("%s leads to %v, which is not a device", names, files)
		}
		instanceProfile := devices[i].Profile
		if _, rest, isPart := strings.Cut(instanceProfile, "c."); isPart {
			instanceProfile = rest
		}
		expect.Contains(t, names, instanceProfile)
	}
}

// With AutoDetect on, Slurm sorts GPUs without Links= by file name. This node's minors are not in bus order.
func TestKeepNVMLNumbersGPUsByFileNameAndSaysWhatThatNeeds(t *testing.T) {
	gpus := sim.Load("dgx-a100").GPUs
	for flags, byMinor := range map[string]bool{
		"":                                  false,
		"--keep-nvml":                       true,
		"--keep-nvml --device-names=stable": false,
	} {
		args := append(strings.Fields(flags), "--example=dgx-a100")
		expect.Same(t, strings.Contains(run(t, args...).ok(t), "needs ConstrainDevices=yes"), byMinor)
		listing := run(t, append([]string{"list"}, args...)...).ok(t)
		for index, gpu := range gpus {
			if byMinor {
				index = gpu.Minor
			}
			if !regexp.MustCompile(fmt.Sprintf(`(?m)^%d .*%s`, index, gpu.PCI)).MatchString(listing) {
				t.Errorf("with %q, GPU %s does not have the index %d:\n%s", flags, gpu.PCI, index, listing)
			}
		}
	}
}
