package sitesync

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/planner"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// What there is to say about how a node's change came about. What the change does is for package impact to say.

// optionsForLines have no effect on a node whose lines AutoDetect makes.
var optionsForLines = []string{
	"exclude", "include", "omit", "fence", "gpu-flags", "no-cores", "all-cores", "no-links", "mps", "shards",
	"mps-sharing", "untyped-shares", "attr", "device-names", "keep-nvml",
}

func (s *syncer) tellOf(n *node) {
	if n.coresDoNotFit && n.lines.Touches(slurm.GPU) {
		s.notices.Warn(
			n.Name,
			"Cores= is left out, since the node line does not have the sockets that it needs",
			fmt.Sprintf(
				"to keep jobs near their GPUs, first write Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d at %s",
				n.planned.Sockets,
				n.planned.CoresPerSocket,
				n.planned.ThreadsPerCore,
				n.def.Pos,
			),
		)
	}
	if n.SharesInventory && n.lines.Writes(slurm.GPU) && !n.plan.StableNames &&
		slices.ContainsFunc(n.plan.Lines, isSlice) {
		s.notices.Warn(n.Name, "MIG instance ids differ between identical nodes, so these lines may not fit them all",
			"use --device-names stable, or give each node's own inventory")
	}
	if s.migrates() {
		s.tellOfMigration(n)
		return
	}
	// What an admin has chosen before needs no warning again, but a fault does.
	hasFault := len(n.Inv.Faults)+len(n.Inv.Warnings) > 0
	for _, planned := range n.notices {
		// An address can name a GPU that is gone, which only warnOfUnusedSelectors knows.
		isAboutSelector := planner.IsAboutSelector(planned.Text)
		if planned.Level == generator.Warning && !isAboutSelector && (hasFault || !n.isEmpty()) {
			s.notices.Add(planner.NoticeOf(planned), n.Name)
		}
	}
	for _, assumed := range n.chosen.Assumed {
		if !n.asked.Gives("type", "type-style") {
			s.notices.Hint(
				n.Name,
				"the "+assumed.Model+" gets the site's type "+assumed.Type+", since the name fits",
				"no inventory shows what that type is on other nodes; "+
					"if they differ, as in memory, name this one with --type",
			)
		}
	}
	s.tellOfMissingGPUs(n)
	s.tellOfAutoDetect(n)
	s.hintAtWorkingFencedGPUs(n)
	if n.chosen.Guesses && !n.asked.Gives("type", "type-style", "mps", "shards") {
		s.notices.Warn(n.Name, "GPUs of one model have different types or shares here, so those of a GPU that "+
			"comes into service are a guess", "read the patch, and correct it with --type, --mps or --shards")
	}
}

// tellOfMissingGPUs needs no other node's inventory, since it goes by the files.
func (s *syncer) tellOfMissingGPUs(n *node) {
	listed := len(devfile.ListedGPUs(n.Inv))
	expected := n.model.GPUsInLines()
	def := n.def
	if n.isNew {
		def = s.Site.Conf.Def(s.Like)
		expected = 0
	}
	// Gres= counts GPUs only where its types show that none is a slice.
	if def != nil && def.Offers.Of(slurm.GPU).Typed() && !gpuname.HasProfile(def.Gres.Value) && expected == 0 {
		expected = int(def.Offers.Of(slurm.GPU).Total())
	}
	if listed < expected && !n.asked.Gives("exclude", "expect") {
		s.notices.Warn(
			n.Name,
			fmt.Sprintf("the node has only %s, where the files lead to expect %d", text.Count(listed, "GPU"), expected),
			"look at the hardware first; a GPU that is only away is offered again unless you --exclude its address",
		)
	}
	for _, reminder := range s.Site.Gres.RemindersOf(n.Name) {
		isAt := func(gpu *inventory.GPU) bool { return gpu.PCI == reminder.PCI }
		isDropped := n.inGresConf != nil && n.asked.Gives("include") &&
			!slices.Contains(n.inGresConf.Reminders, reminder.Reminder)
		if reminder.Decision == slurm.Exclude && isDropped && !slices.ContainsFunc(devfile.ListedGPUs(n.Inv), isAt) {
			s.notices.Warn(
				n.Name,
				"GPU "+string(reminder.PCI)+" is still not on the bus, and is no longer excluded",
				"",
			)
		}
	}
}

func isSlice(line generator.Line) bool { return line.MultipleFiles != "" }

func (s *syncer) tellOfAutoDetect(n *node) {
	if n.whyExplicit != "" {
		s.notices.Warn(n.Name, n.whyExplicit+", so the node gets explicit lines",
			"to keep GPU accounting and --gpu-freq, add --keep-nvml")
	}
	if !n.detects {
		return
	}
	if n.asked.Gives(optionsForLines...) {
		s.notices.Hint(n.Name, "the node stays on AutoDetect, so options about gres.conf's lines do not apply",
			"`gresgen migrate` writes explicit lines")
	}
	if why := n.model.WhyUndetected(); why != "" {
		s.notices.Warn(n.Name, "Gres= has only the devices that AutoDetect finds"+why, "")
	}
}

// hintAtWorkingFencedGPUs reminds of a GPU that was fenced while it was broken.
func (s *syncer) hintAtWorkingFencedGPUs(n *node) {
	for _, d := range n.plan.Devices {
		hasScheduledTwin := func(other generator.Device) bool {
			return other.State == generator.Scheduled && other.Model == d.Model
		}
		worksWhole := d.UUID != "" && d.Profile == ""
		if d.State == generator.Fenced && worksWhole && !n.asked.Gives("exclude") &&
			slices.ContainsFunc(n.plan.Devices, hasScheduledTwin) {
			s.notices.Hint(n.Name, "GPU "+string(d.PCI)+" works, and stays fenced",
				"to offer it again, run sync for this node with --include "+string(d.PCI))
		}
	}
}

// warnOfUnusedSelectors speaks only of those that no node has a use for, since one list serves a whole fleet.
// A config file may be for nodes that this run does not see.
func (s *syncer) warnOfUnusedSelectors() {
	seesAll := len(s.Site.GPUNodesBesides(s.Targets)) == 0
	for _, origin := range slices.Sorted(maps.Keys(s.isUsed)) {
		if !s.isUsed[origin] && (seesAll || strings.HasPrefix(origin, "--")) {
			s.notices.Warn("", origin+" matches no device", "`gresgen list` shows what there is")
		}
	}
}
