package sitesync

// Warnings about what a node's change takes away, or has to guess.

import (
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

func (s *syncer) warnOfLosses(n *node) {
	s.warnOfDroppedFences(n)
	s.warnOfDroppedLinks(n)
	s.warnOfDroppedFeatures(n)
	s.warnOfOldFeatures(n)
	if n.chosen.Guesses && !n.settings.Gives("type", "type-style", "mps", "shards") {
		s.notices.Warn(n.Name, "GPUs of one model have different types or shares here, so those of a GPU that "+
			"comes into service are a guess; read the patch, and correct it with --type, --mps or --shards")
	}
}

// warnOfDroppedFences is for a fenced GPU that has left the bus. slurmd would wait for its file.
func (s *syncer) warnOfDroppedFences(n *node) {
	old := n.model.Fences()
	if len(n.plannedLines(isFence)) >= len(old) {
		return
	}
	for _, held := range old {
		if held.Device.GPU == nil && held.Fault == nil && slices.Contains(n.lines.drop, held.Line) {
			s.notices.Warn(n.Name, "a fenced device is gone, so its fence is removed; if it comes back, "+
				"every job can open it until you run sync again, with --exclude if it is still faulty")
		}
	}
}

// warnOfDroppedLinks is for links that an admin wrote, and that the same GPUs do not report.
func (s *syncer) warnOfDroppedLinks(n *node) {
	if n.changesGres() || n.settings.Gives("no-links") || slurm.AnyLinked(n.Inv.Devices()) {
		return
	}
	for _, line := range n.lines.drop {
		if slices.ContainsFunc(slurm.ParseLinks(line.Links), func(links int) bool { return links > 0 }) {
			s.notices.Warn(n.Name, "Links= is dropped, since the hardware reports no direct links; "+
				"put it back by hand if you meant it")
		}
	}
}

func (s *syncer) warnOfDroppedFeatures(n *node) {
	stays := func(feature string) bool { return slices.Contains(splitList(n.features), feature) }
	dropped := slices.DeleteFunc(splitList(n.def.Text("Features")), stays)
	if len(dropped) > 0 {
		s.notices.Warn(n.Name, "Features= loses "+strings.Join(dropped, ",")+"; if features of your own start with "+
			n.featurePrefix+", choose another --feature-prefix")
	}
}

// warnOfOldFeatures is for a node that gets another kind of GPU while no --feature is given.
func (s *syncer) warnOfOldFeatures(n *node) {
	if n.isNew || n.featurePrefix != "" || !n.changesGres() {
		return
	}
	gres, _ := slurm.ParseGres(n.gres)
	isNewType := func(entry slurm.GresEntry) bool { return !slices.ContainsFunc(n.def.Offers, entry.SameKey) }
	looksOurs := func(feature string) bool { return strings.HasPrefix(feature, slurm.DefaultFeaturePrefix) }
	if slices.ContainsFunc(gres.Of(slurm.GPU), isNewType) && slices.ContainsFunc(splitList(n.features), looksOurs) {
		s.notices.Warn(n.Name, "the GPU types change, but Features="+n.features+" stays; to update it, pass --feature")
	}
}
