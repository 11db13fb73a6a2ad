package impact

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// What a change does to a node's lines in gres.conf, as far as the text alone shows.

func (c *comparison) compareGresLines() {
	old := c.before
	fresh := c.after
	if SameLines(c.Before, c.After, c.Name) {
		if old.def == nil && fresh.def != nil {
			c.findNeeds()
		}
		return
	}
	c.add(Effect{Kind: LinesChanged, What: "the lines in gres.conf change"})
	c.findNeeds()
	switch {
	case c.IsFirst:
	case old.detects() && !fresh.detects():
		c.add(Effect{
			Kind: DetectorReplaced,
			What: "AutoDetect would be replaced",
			Old:  Describe(old.lines),
			New:  "Gres=" + c.Needs.Gres,
			Fix:  "to replace AutoDetect and keep slurm.conf as it is, use `gresgen migrate`",
		})
	case !giveSameGres(old.lines, fresh.lines):
		c.add(Effect{Kind: LinesGiveOtherGres, What: otherGres, Old: Describe(old.lines), New: "Gres=" + c.Needs.Gres})
	default:
		c.compareSockets()
	}
	if old.def != nil && old.detector.NVIDIA() && old.detector != slurm.DetectNVIDIA && !fresh.detector.On() {
		c.findUsesOfPlugin()
	}
}

// findNeeds looks for what the new lines rely on outside gres.conf.
func (c *comparison) findNeeds() {
	if HasStableNames(c.after.lines) {
		c.add(Effect{Kind: NeedsLinks, What: "the lines need the links of `gresgen link`"})
	}
	parameters := c.Needs.SlurmdParameters
	if c.after.model != nil && c.after.def != nil && !c.after.model.HasParameters(parameters) {
		c.add(Effect{
			Kind: NeedsParameters,
			What: "these sockets and Cores= need SlurmdParameters=" + parameters + ", which slurm.conf lacks",
			Fix: "add it, and correct the counts of the other nodes, since it holds for all; " +
				"from Slurm 25.11 it can go in this node's Parameters= instead",
		})
	}
}

// HasStableNames reports whether some lines need the links of `gresgen link`.
func HasStableNames(lines []*slurm.GresLine) bool {
	return slices.ContainsFunc(lines, func(line *slurm.GresLine) bool {
		return slices.ContainsFunc(line.Files, devfile.IsStable)
	})
}

// Describe returns what a node's lines give it.
func Describe(lines []*slurm.GresLine) string {
	detector, _ := slurm.DetectorOf(lines, slurm.LastKnown())
	if (state{lines: lines, detector: detector}).detects() {
		return "AutoDetect=" + string(detector)
	}
	gres := slurm.Implied(lines)
	for i, entry := range gres {
		gres[i].NoConsume = slices.ContainsFunc(lines, func(line *slurm.GresLine) bool {
			return line.Name == entry.Name && slurm.ParseFlags(line.Flags).Has(slurm.CountOnly)
		})
	}
	return "Gres=" + gres.String()
}

// giveSameGres reports whether one Gres= is true of both sets of lines.
func giveSameGres(old, fresh []*slurm.GresLine) bool {
	// Stable names sort each GPU's slices. No Links= depends on their order, so the old Gres= stays true.
	sortsSlices := HasStableNames(old) || HasStableNames(fresh)
	order := func(lines []*slurm.GresLine) slurm.Gres {
		return slurm.Implied(slices.DeleteFunc(slices.Clone(lines), func(line *slurm.GresLine) bool {
			return !line.Is(slurm.GPU) || line.Multiple && sortsSlices
		}))
	}
	return slices.Equal(slurm.Implied(old).Sorted(), slurm.Implied(fresh).Sorted()) &&
		slices.Equal(order(old), order(fresh))
}

// findUsesOfPlugin names the features that the site uses and that need Slurm's NVML plugin.
func (c *comparison) findUsesOfPlugin() {
	conf := c.Before.Conf
	lose := func(at slurm.Pos, what string) {
		effect := Effect{
			Kind: PluginLost,
			What: at.String() + ": " + what + " will be lost",
			Fix:  "to keep it, pass --keep-nvml",
		}
		c.add(effect)
	}
	tres := conf.Get("AccountingStorageTRES")
	accountsForUse := tres.Has("gpumem") || tres.Has("gpuutil") ||
		tres.Has("gres/gpu") && c.Before.Version.Has(slurm.AccountsForGPUUse)
	if accountsForUse && !conf.Get("JobAcctGatherParams").Has("DisableGPUAcct") {
		lose(tres.Pos, "GPU accounting of gres/gpumem and gres/gpuutil")
	}
	if frequency := conf.Get("GpuFreqDef"); frequency.Value != "" {
		lose(frequency.Pos, "GPU frequency control (GpuFreqDef and --gpu-freq)")
	}
}

// SameLines reports whether two sets of files give a node the same lines and the same detector.
func SameLines(a, b *slurm.Site, node string) bool {
	return a.DetectorOf(node).SameAs(b.DetectorOf(node)) && meaningOf(a.Gres.For(node)) == meaningOf(b.Gres.For(node))
}

// Digest stands for all that a site's files say of a node's GRES and features, with the notes and reminders.
func Digest(site *slurm.Site, node string) string {
	def := site.Conf.Def(node)
	if def == nil {
		return "none"
	}
	digest := sha256.New()
	fmt.Fprintln(digest, def.Offers, def.Features(), site.DetectorOf(node).OrOff())
	lines := site.Gres.For(node)
	for _, name := range def.Offers.Sorted().Names() {
		for _, line := range slurm.LinesOf(lines, name) {
			fmt.Fprintln(digest, meaningOf([]*slurm.GresLine{line}), line.Address(), line.Note)
		}
	}
	var reminders []string
	for _, line := range site.Gres.RemindersOf(node) {
		reminders = append(reminders, line.CommentFor(node))
	}
	slices.Sort(reminders)
	fmt.Fprintln(digest, reminders)
	return hex.EncodeToString(digest.Sum(nil)[:8])
}
