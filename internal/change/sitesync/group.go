package sitesync

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// group is a node's lines of one kind, such as its gpu lines, and the planned lines of that kind.
type group struct {
	*reconciler
	old []*slurm.GresLine
	// planned has one line for each device.
	planned []generator.Line
	// keep puts what a true line says in the place of the planned values that need not be written.
	keep func(line *slurm.GresLine, wanted *generator.Line)
	// isOrdered says that the lines depend on each other's order, so that all follow the plan if one changes.
	isOrdered bool
}

// revise keeps each line that is true, however it is written, and changes or adds the others.
func (g group) revise() edit.Revision {
	records, allHaveTrueLines := g.records()
	if !allHaveTrueLines {
		return g.asOne(records)
	}
	revision := edit.Revise(g.model.Site.Files, g.old, records, false)
	// A line may rely on the flags of the one before it.
	hasOtherFlags := func(line *slurm.GresLine) bool { return line.Flags != g.old[0].Flags }
	canMix := !g.isOrdered && !slices.ContainsFunc(g.old, hasOtherFlags)
	if revision.IsEmpty() || canMix {
		return revision
	}
	return g.asOne(records)
}

// asOne gives all lines the plan's values for what Slurm wants to be alike on them.
func (g group) asOne(records []edit.Record) edit.Revision {
	keepsTypes := !slices.ContainsFunc(records, func(r edit.Record) bool { return r.Type == "" })
	for i, planned := range g.planned {
		record := &records[i]
		record.Name = planned.Name
		record.Flags = planned.Flags
		record.UUID = planned.UUID
		record.File = planned.File
		record.MultipleFiles = planned.MultipleFiles
		if !keepsTypes {
			record.Type = planned.Type
		}
		if g.isOrdered {
			record.Links = planned.Links
			// On untyped lines Slurm reads Links= only beside Cores=.
			record.Cores = cmp.Or(record.Cores, planned.Cores)
		}
	}
	return edit.Revise(g.model.Site.Files, g.old, records, g.isOrdered)
}

// records returns what each device's line must say, and whether all have a line that is true in itself.
func (g group) records() (records []edit.Record, allHaveTrueLines bool) {
	held := g.model.IdentifyLines(g.old)
	allHaveTrueLines = true
	records = recordsOf(g.planned)
	for i := range records {
		record := &records[i]
		files := slurm.Items(record.File + record.MultipleFiles)
		own := g.model.Paths.Resolve(files[len(files)-1])
		byFile := slices.IndexFunc(held, func(h slurm.Held) bool { return ownFile(h) == own })
		if byFile >= 0 {
			record.Old = held[byFile].Line
		}
		if byFile >= 0 && !g.untrue[record.Old.Pos] {
			g.keep(record.Old, &record.Line)
			g.keepFiles(held[byFile], &record.Line)
			continue
		}
		allHaveTrueLines = false
		// Where minors have moved, the address in a line's comment says which GPU it is about.
		isAbout := func(line *slurm.GresLine) bool { return line.CommentedPCI() == record.PCI && !line.Multiple }
		if byAddress := slices.IndexFunc(g.old, isAbout); byAddress >= 0 && record.File != "" {
			record.Old = g.old[byAddress]
		}
	}
	return records, allHaveTrueLines
}

func recordsOf(planned []generator.Line) []edit.Record {
	records := make([]edit.Record, len(planned))
	for i, line := range planned {
		records[i].Line = line
	}
	return records
}

// keepFiles keeps a true line's own names for a device's files, and its comment.
func (r *reconciler) keepFiles(held slurm.Held, wanted *generator.Line) {
	if !r.tidies {
		wanted.PCI = cmp.Or(held.Line.CommentedPCI(), wanted.PCI)
	}
	files := held.Files
	if (r.tidies || r.asked.Gives("device-names", "keep-nvml")) && r.isSpelledDifferently(held.Line) {
		files = r.spell(held.Real)
	}
	wanted.File = strings.Join(files, ",")
	wanted.MultipleFiles = ""
	if held.Multiple {
		wanted.File, wanted.MultipleFiles = "", wanted.File
	}
}

// spell names the driver's files as the node's new lines do.
func (r *reconciler) spell(files []string) []string {
	speller := r.spelling().Speller(r.Inv)
	spelled := make([]string, len(files))
	for i, file := range files {
		spelled[i] = cmp.Or(speller(file), file)
	}
	return spelled
}

// ownFile returns the one file that only this device has, or "" if the files are not all one device's.
func ownFile(held slurm.Held) string {
	files := held.Real[:1]
	if held.Device.GPU != nil {
		files = held.Device.Files()
	}
	if slices.ContainsFunc(held.Real, func(file string) bool { return !slices.Contains(files, file) }) {
		return ""
	}
	return files[len(files)-1]
}
