package choices

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// habits are the choices of one node that do not depend on which devices it has.
type habits struct {
	detects  bool
	keepNVML bool
	spelling devfile.Spelling
	// flagsText is Flags= as the first gpu line has it, and flags are those in force.
	flagsText string
	flags     slurm.Flags
	// hasUUIDs says that the devices have UUIDs in Slurm, and givesUUIDs that jobs get those.
	hasUUIDs, givesUUIDs bool
	fence                string
	shares               shareHabits
	attrs                []attr
}

type shareHabits struct {
	// name is mps, shard, or "" for a node without shares.
	name    string
	sharing generator.Sharing
	untyped bool
	// byType gives the shares of one GPU. usual is that number if it is the same for all, or else 0.
	byType map[string]uint64
	usual  uint64
}

// attr is a no_consume GRES.
type attr struct {
	name  string
	count uint64
	// line is nil if only Gres= has it.
	line *slurm.GresLine
}

func readHabits(n *slurm.Node) habits {
	h := habits{
		detects:   n.Detects(),
		keepNVML:  n.KeepsNVML(),
		flags:     slurm.NVIDIAEnv,
		flagsText: "nvidia_gpu_env",
		shares:    readShareHabits(n),
		attrs:     readAttrs(n),
	}
	for _, reminder := range n.Site.Gres.RemindersOf(n.Name) {
		h.fence = cmp.Or(reminder.Fence, h.fence)
	}
	if fences := n.FenceLines(); len(fences) > 0 {
		h.fence = n.Site.SpellingOf(fences[0].Name)
	}
	if gpus := n.Reported[slurm.GPU]; len(gpus) > 0 {
		h.flags = 0
		for _, record := range gpus {
			h.flags |= record.Flags & (slurm.AnyEnv | slurm.Explicit)
		}
	}
	if lines := n.LinesOf(slurm.GPU); len(lines) > 0 && len(lines[0].Files) > 0 && !h.detects {
		h.spelling = devfile.SpellingOf(lines[0].Files[0])
		h.flagsText = lines[0].Flags
		h.hasUUIDs = lines[0].UUID != ""
		h.givesUUIDs = slurm.ParseFlags(lines[0].Flags).Has(slurm.EnvUUID)
	}
	if h.detects && n.Version.Has(slurm.ReadsUUIDs) {
		h.givesUUIDs = slices.ContainsFunc(n.Held(slurm.GPU), slurm.Held.GivesUUID)
		h.hasUUIDs = h.givesUUIDs
	}
	return h
}

func shareName(n *slurm.Node) string {
	for _, name := range []string{slurm.MPS, slurm.Shard} {
		if n.Def.Offers.Of(name).Total() > 0 {
			return name
		}
	}
	return ""
}

// hasFiles reports whether shares are given GPU by GPU, and not as one total.
func hasFiles(lines []*slurm.GresLine) bool { return len(lines) > 0 && lines[0].Files != nil }

func readShareHabits(n *slurm.Node) shareHabits {
	h := shareHabits{name: shareName(n), byType: map[string]uint64{}}
	if h.name == "" {
		return h
	}
	shares := n.Def.Offers.Of(h.name)
	gpus := n.Def.Offers.Of(slurm.GPU)
	h.untyped = gpus.Typed() && !shares.Typed()
	if h.name == slurm.MPS {
		h.sharing = generator.SharingAll
		if slices.ContainsFunc(n.Merged[h.name], func(r slurm.Record) bool { return !r.Flags.Has(slurm.AllSharing) }) {
			h.sharing = generator.SharingOne
		}
	}
	if !hasFiles(n.LinesOf(h.name)) || !n.GPUsKnown() {
		h.usual = max(shares.Total()/max(gpus.Total(), 1), 1)
		return h
	}
	var counts []uint64
	for _, record := range n.Reported[h.name] {
		// A slice cannot have MPS, so it says nothing about what is usual.
		if record.Multiple && record.Count == 0 {
			continue
		}
		h.byType[record.Type] = cmp.Or(h.byType[record.Type], record.Count)
		counts = append(counts, record.Count)
	}
	if len(slices.Compact(counts)) == 1 {
		h.usual = counts[0]
	}
	return h
}

func (h shareHabits) forType(typ string) uint64 {
	if count, known := h.byType[typ]; known {
		return count
	}
	return h.usual
}

// readAttrs returns those of the node's GRES that --attr could have written.
func readAttrs(n *slurm.Node) (attrs []attr) {
	for _, entry := range n.Def.Offers {
		lines := n.LinesOf(entry.Name)
		isPlain := entry.NoConsume && entry.Type == "" && len(lines) <= 1 && !hasFiles(lines)
		if !isPlain {
			continue
		}
		if _, err := generator.ParseAttr(entry.Name + "=" + slurm.FormatCount(entry.Count)); err != nil {
			continue
		}
		found := attr{name: entry.Name, count: entry.Count}
		if len(lines) == 1 {
			found.line = lines[0]
		}
		attrs = append(attrs, found)
	}
	return attrs
}
