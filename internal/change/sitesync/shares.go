package sitesync

import (
	"cmp"
	"slices"
	"strconv"

	"gresgen/generator"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

func (r *reconciler) asksAboutShares() bool {
	return r.asked.Gives("mps", "shards", "mps-sharing", "untyped-shares")
}

func (r *reconciler) shares(gpusChange bool) edit.Revision {
	old := r.shareLines()
	planned := r.plannedLines(isShare)
	if r.keepsAllElse && !r.sharesWouldMove(old, planned) {
		return r.respell(old)
	}
	isUntrue := func(line *slurm.GresLine) bool { return r.untrue[line.Pos] }
	// Slurm accepts forms that gresgen would not write, such as a total that does not divide evenly.
	if !gpusChange && !r.asksAboutShares() && r.sharesAddUp() && !slices.ContainsFunc(old, isUntrue) {
		return r.respell(old)
	}
	for i := range planned {
		sameKind := len(old) > 0 && old[0].Name == planned[i].Name
		if sameKind && !r.asked.Gives("mps-sharing") {
			planned[i].Flags = old[0].Flags
		}
	}
	if total, isTotal := r.asOneTotal(old, planned); isTotal {
		return r.reconcileTotal(old, total)
	}
	// Slurm reads only until it has the total, so lines without shares must come first.
	isEmpty := func(line generator.Line) bool { return line.Count == "0" }
	g := group{reconciler: r, old: old, planned: planned, keep: keepOfShare}
	g.isOrdered = slices.ContainsFunc(planned, isEmpty)
	return g.revise()
}

func keepOfShare(line *slurm.GresLine, wanted *generator.Line) {
	wanted.Type = cmp.Or(wanted.Type, line.Type)
	wanted.Cores = line.Cores
	if line.Name == wanted.Name && sharesAllGPUs(line.Flags) == sharesAllGPUs(wanted.Flags) {
		wanted.Flags = line.Flags
	}
}

func sharesAllGPUs(flags string) bool { return slurm.ParseFlags(flags).Has(slurm.AllSharing) }

// respell changes nothing in some lines but how they name their files, and their comments.
func (r *reconciler) respell(lines []*slurm.GresLine) (revision edit.Revision) {
	for _, line := range lines {
		own := []*slurm.GresLine{line}
		var records []edit.Record
		for _, held := range r.model.IdentifyLines(own) {
			record := edit.Record{Old: line, Line: generator.Line{
				Name: line.Name, Type: line.Type, Cores: line.Cores, Links: line.Links, Flags: line.Flags,
				Count: strconv.FormatUint(held.Count, 10),
			}}
			if held.Device.GPU != nil {
				record.PCI = held.Device.GPU.PCI
			}
			r.keepFiles(held, &record.Line)
			records = append(records, record)
		}
		if len(records) > 0 && (r.isSpelledDifferently(line) || r.hasStaleComment(line)) {
			revision.Include(edit.Revise(r.model.Site.Files, own, records, false))
		}
	}
	return revision
}

// sharesAddUp reports whether Slurm has all the shares that Gres= and the lines give.
func (r *reconciler) sharesAddUp() bool {
	for _, name := range []string{slurm.MPS, slurm.Shard} {
		offered := r.model.Def.Offers.Of(name).Total()
		lines := r.model.LinesOf(name)
		if slurm.Total(r.model.Reported[name]) != offered || len(lines) > 0 && r.model.TotalOf(lines) != offered {
			return false
		}
	}
	return !r.isNew
}

// usesTotal reports whether the node's shares are one total, on a line or only in Gres=.
func (r *reconciler) usesTotal(old []*slurm.GresLine, name string) bool {
	return len(old) == 1 && old[0].Files == nil || len(old) == 0 && !r.isNew && r.model.Def.Offers.Of(name).Total() > 0
}

// plannedTotal returns the plan's number of shares, and whether Slurm would spread that number as the plan does.
func (r *reconciler) plannedTotal() (total uint64, spreadsAsPlanned bool) {
	counts := make([]uint64, len(r.plannedLines(isGPU)))
	for _, d := range r.plan.Devices {
		if d.Index >= 0 {
			counts[d.Index] = uint64(d.Shares)
			total += uint64(d.Shares)
		}
	}
	return total, slices.Equal(counts, slurm.Spread(total, len(counts)))
}

// asOneTotal returns the shares as one line without files, if the plan or the site writes them that way.
func (r *reconciler) asOneTotal(old []*slurm.GresLine, planned []generator.Line) (generator.Line, bool) {
	if len(planned) == 0 {
		return generator.Line{}, false
	}
	first := planned[0]
	if first.File == "" {
		return first, true
	}
	total, spreadsAsPlanned := r.plannedTotal()
	line := generator.Line{Name: first.Name, Count: slurm.FormatCount(total), Flags: first.Flags}
	return line, r.usesTotal(old, first.Name) && spreadsAsPlanned && first.Type == ""
}

func (r *reconciler) reconcileTotal(old []*slurm.GresLine, total generator.Line) edit.Revision {
	allSharing := sharesAllGPUs(total.Flags)
	// Gres= alone gives a total, unless there is a flag to set.
	isInGres := len(old) == 0 && !allSharing && r.usesTotal(old, total.Name)
	isOnLine := len(old) == 1 && saysTotal(old[0], total) && sharesAllGPUs(old[0].Flags) == allSharing
	if isInGres || isOnLine {
		return edit.Revision{}
	}
	return r.reviseTotal(old, total)
}
