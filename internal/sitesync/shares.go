package sitesync

import (
	"slices"

	"gresgen/generator"
	"gresgen/internal/slurm"
)

func (r *reconciler) asksAboutShares() bool {
	return r.settings.Gives("mps", "shards", "mps-sharing", "untyped-shares")
}

func (r *reconciler) shares(gpusChange bool) lineChanges {
	existing := r.shareLines()
	wanted := r.plannedLines(isShare)
	g := r.newGroup(existing, wanted)
	// Slurm accepts forms that gresgen would not write, such as a total that does not divide evenly.
	if !gpusChange && !r.asksAboutShares() && r.sharesAddUp() && !slices.ContainsFunc(existing, g.isUnsound) {
		return lineChanges{}
	}
	if len(wanted) > 0 && !r.asksAboutShares() && len(existing) > 0 {
		for i := range wanted {
			wanted[i].Flags = existing[0].Flags
		}
	}
	if total, isTotal := r.asOneTotal(existing, wanted); isTotal {
		return r.reconcileTotal(existing, total)
	}
	g.agrees = func(held slurm.Held, want generator.Line) bool {
		count, _ := slurm.ParseCount(want.Count)
		sameType := held.Line.Type == want.Type || want.Type == ""
		sameSharing := sharesAllGPUs(held.Line.Flags) == sharesAllGPUs(want.Flags)
		return held.Line.Name == want.Name && held.Count == count && sameType && sameSharing
	}
	return g.reconcile()
}

func sharesAllGPUs(flags string) bool { return slurm.ParseFlags(flags).Has(slurm.AllSharing) }

// sharesAddUp reports whether Slurm has all the shares that Gres= and the lines give.
func (r *reconciler) sharesAddUp() bool {
	for _, name := range []string{slurm.MPS, slurm.Shard} {
		offered := r.model.Def.Offers.Of(name).Total()
		lines := r.model.LinesOf(name)
		if slurm.Total(r.model.Reported[name]) != offered || len(lines) > 0 && slurm.Implied(lines).Total() != offered {
			return false
		}
	}
	return !r.isNew
}

// asOneTotal returns the shares as one line without files, if the plan or the site writes them that way.
func (r *reconciler) asOneTotal(existing []*slurm.GresLine, wanted []generator.Line) (generator.Line, bool) {
	if len(wanted) == 0 {
		return generator.Line{}, false
	}
	first := wanted[0]
	if first.File == "" {
		return first, true
	}
	siteUsesTotal := len(existing) == 1 && existing[0].Files == nil ||
		len(existing) == 0 && !r.isNew && r.model.Def.Offers.Of(first.Name).Total() > 0
	isEven := len(wanted) == len(r.plannedLines(isGPU)) &&
		!slices.ContainsFunc(wanted, func(line generator.Line) bool { return line.Count != first.Count })
	if !siteUsesTotal || !isEven || first.Type != "" {
		return generator.Line{}, false
	}
	each, _ := slurm.ParseCount(first.Count)
	total := slurm.FormatCount(each * uint64(len(wanted)))
	return generator.Line{Name: first.Name, Count: total, Flags: first.Flags}, true
}

func (r *reconciler) reconcileTotal(existing []*slurm.GresLine, total generator.Line) lineChanges {
	allSharing := sharesAllGPUs(total.Flags)
	// Gres= alone gives a total, unless there is a flag to set.
	if len(existing) == 0 && !allSharing && !r.isNew && r.model.Def.Offers.Of(total.Name).Total() > 0 {
		return lineChanges{}
	}
	if len(existing) == 1 && saysTotal(existing[0], total) && sharesAllGPUs(existing[0].Flags) == allSharing {
		return lineChanges{}
	}
	return r.newGroup(existing, []generator.Line{total}).rewriteAll()
}

func saysTotal(line *slurm.GresLine, total generator.Line) bool {
	count, _ := slurm.ParseCount(total.Count)
	return line.Name == total.Name && line.Files == nil && line.Type == "" && line.Amount() == count
}
