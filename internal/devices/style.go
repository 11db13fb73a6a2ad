package devices

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// Style is how a node's lines are written, whichever devices it has.
type Style struct {
	// Detects says that the node's GPUs are left to AutoDetect.
	Detects bool
	// FlagsText is Flags= as the gpu lines have it, which may be not at all.
	FlagsText string
	Spelling  devfile.Spelling
	// HasUUIDs says that the devices have UUIDs in Slurm, and GivesUUIDs that jobs get those.
	HasUUIDs, GivesUUIDs bool
	Attrs                []Attr

	isTyped, keepsNVML bool
	// flags are those in force on the gpu lines.
	flags            slurm.Flags
	noCores, noLinks bool
	fence            string
	shares           shareStyle
}

type shareStyle struct {
	// name is mps, shard, or "" for a node without shares.
	name    string
	sharing generator.Sharing
	untyped bool
	// usual is the number of shares that all GPUs have, or 0 if they differ.
	usual uint64
}

// ShareName returns mps or shard, or "" for a node without shares.
func (s Style) ShareName() string { return s.shares.name }

// IsTyped reports whether the node's GPUs have types.
func (s Style) IsTyped() bool { return s.isTyped }

// WritesLike reports whether two nodes' lines name their files, set their flags and load NVML in the same way.
func (s Style) WritesLike(other *Table) bool {
	theirs := styleOf(other)
	return !theirs.Detects && s.FlagsText == theirs.FlagsText && s.keepsNVML == theirs.keepsNVML &&
		(s.Spelling == theirs.Spelling || s.Spelling == devfile.Pinned && theirs.Spelling == devfile.Stable)
}

func styleOf(t *Table) Style {
	n := t.Node
	style := Style{
		Detects:   n.Detects(),
		FlagsText: "nvidia_gpu_env",
		Attrs:     attrsOf(n),
		isTyped:   n.Def.Offers.Of(slurm.GPU).Typed(),
		keepsNVML: n.KeepsNVML(),
		flags:     slurm.NVIDIAEnv,
		shares:    shareStyleOf(n),
	}
	for _, reminder := range n.Site.Gres.RemindersOf(n.Name) {
		style.fence = cmp.Or(reminder.Fence, style.fence)
	}
	if fence := slices.IndexFunc(t.Written, (*Slot).HasFence); fence >= 0 {
		style.fence = n.Site.SpellingOf(t.Written[fence].Line().Name)
	}
	if gpus := n.Reported[slurm.GPU]; len(gpus) > 0 {
		style.flags = 0
		for _, record := range gpus {
			style.flags |= record.Flags & (slurm.AnyEnv | slurm.Explicit)
		}
	}
	if style.Detects {
		givesUUID := func(slot *Slot) bool { return slot.WasOffered() && slot.Written.GivesUUID() }
		style.GivesUUIDs = n.Version.Has(slurm.ReadsUUIDs) && slices.ContainsFunc(t.Written, givesUUID)
		style.HasUUIDs = style.GivesUUIDs
	} else if lines := n.LinesOf(slurm.GPU); len(lines) > 0 && len(lines[0].Files) > 0 {
		style.readLines(t, lines)
	}
	return style
}

func (s *Style) readLines(t *Table, lines []*slurm.GresLine) {
	s.Spelling = devfile.SpellingOf(lines[0].Files[0])
	s.FlagsText = lines[0].Flags
	s.HasUUIDs = lines[0].UUID != ""
	s.GivesUUIDs = slurm.ParseFlags(lines[0].Flags).Has(slurm.EnvUUID)

	// A site does without Cores= or Links= only if it has none where there was something to say.
	offered := slices.DeleteFunc(slices.Clone(t.Slots), func(slot *Slot) bool { return !slot.Works() || !slot.WasOffered() })
	isLocal := func(slot *Slot) bool {
		first, last := t.Node.Layout.SocketOf(slot.Device.GPU.CPUs)
		return int(last-first)+1 < t.Node.Layout.Cores()
	}
	hasCores := slices.ContainsFunc(lines, func(line *slurm.GresLine) bool { return line.Cores != "" })
	hasLinks := slices.ContainsFunc(lines, func(line *slurm.GresLine) bool { return line.Links != "" })
	s.noLinks = !hasLinks && slurm.AnyLinked(In(offered))
	if len(offered) < len(t.Written) {
		// Some lines were for devices that are not here, which may have been local ones.
		offered = t.Slots
	}
	s.noCores = !hasCores && slices.ContainsFunc(offered, isLocal)
}

func shareName(n *slurm.Node) string {
	for _, name := range []string{slurm.MPS, slurm.Shard} {
		if n.Def.Offers.Of(name).Total() > 0 {
			return name
		}
	}
	return ""
}

func shareStyleOf(n *slurm.Node) shareStyle {
	style := shareStyle{name: shareName(n)}
	if style.name == "" {
		return style
	}
	shares := n.Def.Offers.Of(style.name)
	gpus := n.Def.Offers.Of(slurm.GPU)
	style.untyped = gpus.Typed() && !shares.Typed()
	if style.name == slurm.MPS {
		style.sharing = generator.SharingAll
		if slices.ContainsFunc(n.Merged[slurm.MPS], func(r slurm.Record) bool { return !r.Flags.Has(slurm.AllSharing) }) {
			style.sharing = generator.SharingOne
		}
	}
	if lines := n.LinesOf(style.name); len(lines) == 0 || lines[0].Files == nil || !n.GPUsKnown() {
		style.usual = max(shares.Total()/max(gpus.Total(), 1), 1)
		return style
	}
	var counts []uint64
	for _, record := range n.Reported[style.name] {
		// A slice cannot have MPS, so it says nothing about what is usual.
		if !record.Multiple || record.Count > 0 {
			counts = append(counts, record.Count)
		}
	}
	if len(slices.Compact(counts)) == 1 {
		style.usual = counts[0]
	}
	return style
}
