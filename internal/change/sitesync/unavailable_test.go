package sitesync_test

import (
	"testing"

	"gresgen/generator/inventory"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/check"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

func TestALostGPUNeedsADecisionOnlyWhileTheSiteOffersIt(t *testing.T) {
	const firstThree = "Name=gpu Type=a100 File=/dev/nvidia[0-2]\n"
	for name, c := range map[string]struct {
		gres, lines   string
		needsDecision bool
	}{
		"the site does without it": {"gpu:a100:3", firstThree, false},
		"only Gres= counts it":     {"gpu:a100:4", firstThree, true},
		"only a line has it":       {"gpu:a100:3", "Name=gpu Type=a100 File=/dev/nvidia[1-3]\n", true},
	} {
		s := newSite(t, "GresTypes=gpu\nNodeName=g1"+quadCPUs+"Gres="+c.gres+"\n", c.lines)
		_, err := s.try("", sitetest.WithLostGPU(quad("g1"), 3))
		expect.Equal(t, name, check.IsHardwareError(err), c.needsDecision)
	}
}

func TestSlicesThatAJobCannotSeeAreNotTakenToBeGone(t *testing.T) {
	s := newSite(t, "GresTypes=gpu\nNodeName=g1"+quadCPUs+"Gres=gpu:a100:3\n", "Name=gpu Type=a100 File=/dev/nvidia[0-2]\n")
	node := quad("g1")
	node.GPUs = node.GPUs[:3]
	loaded := s.load()
	targets := s.targets(loaded, only(node))
	targets[0].Inv.Faults = []inventory.Fault{{Kind: inventory.FaultSlicesHidden, PCI: "0000:ca:00.0"}}
	_, err := sitesync.Sync(sitesync.Request{Site: loaded, Targets: targets, Asked: asking(t, "")})
	expect.Equal(t, "whether it is a hardware error", check.IsHardwareError(err), true)
}
