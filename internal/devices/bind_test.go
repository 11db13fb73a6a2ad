package devices_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/devices"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

var (
	statusNames = []string{"ok", "new", "moved", "swapped", "resliced", "lost", "gone"}
	useNames    = []string{"offer", "fence", "omit"}
)

// slotsOf writes each slot as its bus number, its status, its use and its note.
func slotsOf(table *devices.Table) (slots []string) {
	for _, slot := range table.Slots {
		bus := strings.Split(string(slot.Device.GPU.PCI), ":")[1]
		words := fmt.Sprint(bus, " ", statusNames[slot.Status], " ", useNames[slot.Use], " ", slot.Note)
		slots = append(slots, strings.TrimSpace(words))
	}
	return slots
}

// The node quad has four equal GPUs, on the buses 17, 31, b1 and ca. These lines fence the second.
const (
	fencedGres  = "gpu:a100:3,excluded:1"
	fencedLines = `Name=gpu Type=a100 File=/dev/nvidia0 # 0000:17:00.0
Name=gpu Type=a100 File=/dev/nvidia2 # 0000:b1:00.0
Name=gpu Type=a100 File=/dev/nvidia3 # 0000:ca:00.0
Name=excluded File=/dev/nvidia1 Flags=explicit # 0000:31:00.0 ECC errors
`
	allOffered = "Name=gpu Type=a100 File=/dev/nvidia[0-3]\n"
)

func quad(changes ...func(*sim.Node)) *sim.Node {
	node := sitetest.Named("quad", "n1")
	for _, change := range changes {
		change(node)
	}
	return node
}

func withMinors(minors ...int) func(*sim.Node) {
	return func(node *sim.Node) {
		for i, minor := range minors {
			node.GPUs[i].Minor = minor
		}
	}
}

func withoutSecondGPU(node *sim.Node) { node.GPUs = slices.Delete(node.GPUs, 1, 2) }

func bind(t *testing.T, node *sim.Node, gres, lines string) *devices.Table {
	t.Helper()
	return devices.Bind(sitetest.Model(t, 2411, node, gres, lines))
}

func TestEachLineIsBoundToTheGPUThatItWasWrittenFor(t *testing.T) {
	for name, c := range map[string]struct {
		node        *sim.Node
		gres, lines string
		want        []string
	}{
		"nothing has changed": {
			quad(), fencedGres, fencedLines, []string{"17 ok offer", "31 ok fence ECC errors", "b1 ok offer", "ca ok offer"},
		},
		"the fenced GPU has traded minors": {
			quad(withMinors(1, 0)), fencedGres, fencedLines,
			[]string{"17 moved offer", "31 moved fence ECC errors", "b1 ok offer", "ca ok offer"},
		},
		"a line without an address follows from the others": {
			quad(withMinors(1, 0)), fencedGres,
			"Name=gpu Type=a100 File=/dev/nvidia[0,2-3]\nName=excluded File=/dev/nvidia1 # 0000:31:00.0\n",
			[]string{"17 moved offer", "31 moved fence", "b1 ok offer", "ca ok offer"},
		},
		"equal GPUs have traded minors": {
			quad(withMinors(0, 1, 3, 2)), fencedGres, fencedLines,
			[]string{"17 ok offer", "31 ok fence ECC errors", "b1 swapped offer", "ca swapped offer"},
		},
		"the fenced GPU has left the bus": {
			quad(withoutSecondGPU, withMinors(0, 1, 2)), fencedGres, fencedLines,
			[]string{"17 ok offer", "b1 moved offer", "ca moved offer", "31 gone fence ECC errors"},
		},
		"a GPU does not answer": {
			sitetest.WithLostGPU(quad(), 0), "gpu:a100:4", allOffered,
			[]string{"31 ok offer", "b1 ok offer", "ca ok offer", "17 lost offer"},
		},
		"a GPU is sliced now": {
			sitetest.Resliced(quad()), "gpu:a100:4", allOffered,
			[]string{"17 new offer", "17 new offer", "31 ok offer", "b1 ok offer", "ca ok offer"},
		},
		"a reminder wins over a line": {
			quad(), "gpu:a100:4", allOffered + "# gresgen: NodeName=n1 Exclude=0000:b1:00.0 # hot\n",
			[]string{"17 ok offer", "31 ok offer", "b1 ok fence hot", "ca ok offer"},
		},
		"a fence wins over a gpu line": {
			quad(), "gpu:a100:4,excluded:1", allOffered + "Name=excluded File=/dev/nvidia3\n",
			[]string{"17 ok offer", "31 ok offer", "b1 ok offer", "ca ok fence"},
		},
		"a display GPU is not offered unasked": {
			sitetest.Named("workstation-display", "n1"), "gpu:1", "Name=gpu File=/dev/nvidia1\n",
			[]string{"01 new omit", "02 ok offer"},
		},
	} {
		expect.Equal(t, name, slotsOf(bind(t, c.node, c.gres, c.lines)), c.want)
	}
}

func TestAFencedDisplayCardIsFoundAgainWithoutAnAddress(t *testing.T) {
	node := sitetest.Named("workstation-display", "n1")
	withMinors(1, 0)(node)
	table := bind(t, node, "gpu:2080ti:1,excluded:1", "Name=gpu Type=2080ti File=/dev/nvidia1\nName=excluded File=/dev/nvidia0\n")
	expect.Same(t, slotsOf(table), []string{"01 moved fence", "02 moved offer"})
}

// sliceLines returns a line for each of the first GPU's slices. Starts are their first keys.
func sliceLines(node *sim.Node, starts ...string) (lines string) {
	for i, start := range starts {
		lines += start + " MultipleFiles=" + strings.Join(node.Devices()[i].Files, ",") + "\n"
	}
	return lines
}

func TestASliceKeepsItsLineUnderNewInstanceIDs(t *testing.T) {
	sliced := func(large, small int) *sim.Node {
		node := quad()
		node.GPUs = node.GPUs[:1]
		node.GPUs[0].MIG = []sim.Slice{{Profile: "4g.20gb", GI: large}, {Profile: "2g.10gb", GI: small}}
		return node
	}
	const typ = "a100_4g.20gb"
	lines := sliceLines(sliced(1, 5), "Name=gpu Type="+typ, "Name=excluded")
	table := bind(t, sliced(2, 6), "gpu:"+typ+":1,excluded:1", lines)
	expect.Same(t, slotsOf(table), []string{"17 resliced offer", "17 resliced fence"})
	expect.Equal(t, "the large slice's type", table.Slots[0].Type, typ)
}

func TestASitesOwnNameMeansTheOnlyProfileWithAsManySlices(t *testing.T) {
	sliced := func(firstID int) *sim.Node {
		node := quad()
		node.GPUs = node.GPUs[:1]
		for i, profile := range []string{"3g.20gb", "1g.5gb", "1g.5gb"} {
			node.GPUs[0].MIG = append(node.GPUs[0].MIG, sim.Slice{Profile: profile, GI: firstID + i})
		}
		return node
	}
	lines := sliceLines(sliced(1), "Name=gpu Type=large", "Name=gpu Type=small", "Name=gpu Type=small")
	expect.Same(t, typesOf(bind(t, sliced(7), "gpu:large:1,gpu:small:2", lines)), []string{"large", "small", "small"})
}

func TestAMissingGPUIsCountedAndRemembered(t *testing.T) {
	table := bind(t, quad(withoutSecondGPU, withMinors(0, 1, 2)), fencedGres, fencedLines)
	expect.Same(t, table.Count(), devices.Count{Listed: 3, InLines: 4, Expected: 4, Most: 4})
	reminders := table.Reminders((*devices.Slot).Works, "nic")
	expect.Same(t, reminders, []slurm.Reminder{{Kind: slurm.Exclude, PCI: "0000:31:00.0", Fence: "nic", Note: "ECC errors"}})
	expect.Equal(t, "a whole node is short", bind(t, quad(), fencedGres, fencedLines).Count().IsShort(), false)
}
