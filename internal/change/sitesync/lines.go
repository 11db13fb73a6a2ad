package sitesync

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/internal/check"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// What each of a node's lines must say. A line that is true keeps its own words, and the plan gives the rest.

// reconcile returns what has to change in a model's lines for them to say what the
// node's plan says. The model is the node's own, or a neighbor's lines on its hardware.
func (n *node) reconcile(model *slurm.Node) edit.Revision {
	r := reconciler{node: n, model: model}
	if !model.Detects() {
		r.untrue = check.UntrueLines(model)
	}
	lines := r.managedLines()
	isUntidy := func(line *slurm.GresLine) bool { return r.isSpelledDifferently(line) || r.hasStaleComment(line) }
	// A comment alone is no reason to split a line that other nodes share.
	isOwnStale := func(line *slurm.GresLine) bool { return len(line.Nodes) == 1 && r.hasStaleComment(line) }
	// Nor may a name be left that would mean another GPU once a missing one is back.
	changesPin := func(line *slurm.GresLine) bool {
		return slices.ContainsFunc(line.Files, func(file string) bool { return devfile.IsPinned(file) != r.isPinned() })
	}
	r.tidies = slices.ContainsFunc(lines, isOwnStale) || slices.ContainsFunc(lines, changesPin)
	revision := r.all()
	if r.tidies || revision.IsEmpty() || !slices.ContainsFunc(lines, isUntidy) || hasOnlyOwnNames(lines, revision) {
		return revision
	}
	r.tidies = true
	return r.all()
}

// hasOnlyOwnNames reports whether the site's own file names, such as links from udev, serve the changed lines too.
func hasOnlyOwnNames(lines []*slurm.GresLine, revision edit.Revision) bool {
	var files []string
	for _, line := range lines {
		files = append(files, line.Files...)
	}
	for _, line := range revision.Add {
		for _, pair := range line.Text.Pairs() {
			if pair.Is("File", "Files", "MultipleFiles") {
				files = append(files, slurm.ExpandList(pair.Key, pair.Value)...)
			}
		}
	}
	return !slices.ContainsFunc(files, func(file string) bool { return devfile.SpellingOf(file) != devfile.Other })
}

type reconciler struct {
	*node
	model  *slurm.Node
	untrue map[slurm.Pos]bool
	// tidies says that the node changes anyway. Its comments are then made true, and its
	// files get one spelling, since Slurm compares them by their text.
	tidies bool
}

func (r *reconciler) all() edit.Revision {
	revision := r.gpus()
	revision.Include(r.shares(!revision.IsEmpty()))
	revision.Include(r.fences())
	revision.Include(r.attrs())
	return revision
}

func (r *reconciler) shareLines() []*slurm.GresLine {
	return slices.Concat(r.model.LinesOf(slurm.MPS), r.model.LinesOf(slurm.Shard))
}

// managedLines returns the lines that are about the node's GPUs.
func (r *reconciler) managedLines() []*slurm.GresLine {
	lines := slices.Concat(r.model.LinesOf(slurm.GPU), r.shareLines(), r.model.FenceLines())
	for _, attr := range r.plannedLines(isAttr) {
		lines = append(lines, r.model.LinesOf(attr.Name)...)
	}
	return lines
}

func (n *node) plannedLines(isWanted func(generator.Line) bool) []generator.Line {
	var lines []generator.Line
	for _, line := range n.plan.Lines {
		if isWanted(line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func isGPU(line generator.Line) bool   { return line.Name == slurm.GPU }
func isShare(line generator.Line) bool { return slurm.IsShare(line.Name) }
func isAttr(line generator.Line) bool  { return !isShare(line) && line.File+line.MultipleFiles == "" }
func isFence(line generator.Line) bool { return !isGPU(line) && !isShare(line) && !isAttr(line) }

func (r *reconciler) isSpelledDifferently(line *slurm.GresLine) bool {
	return slices.ContainsFunc(line.Files, func(file string) bool { return devfile.SpellingOf(file) != r.spelling() })
}

// hasStaleComment reports whether a line's comment names another GPU than its file leads to.
func (r *reconciler) hasStaleComment(line *slurm.GresLine) bool {
	if line.CommentedPCI() == "" {
		return false
	}
	held := r.model.IdentifyLines([]*slurm.GresLine{line})[0]
	if held.Fault != nil {
		return held.Fault.PCI != "" && held.Fault.PCI != line.CommentedPCI()
	}
	return held.Device.GPU != nil && held.Device.GPU.PCI != line.CommentedPCI()
}

func (r *reconciler) gpus() edit.Revision {
	g := group{reconciler: r, old: r.model.LinesOf(slurm.GPU), planned: r.plannedLines(isGPU), keep: r.keepOfGPU}
	if r.model.Detects() {
		// Beside AutoDetect a line only picks devices, so none of it is kept but its other keys.
		return edit.Revise(r.model.Site.Files, g.old, recordsOf(r.withWholeSockets(g.planned)), true)
	}
	for i := range g.planned {
		if !r.asked.Gives("gpu-flags") && g.planned[i].UUID == "" && !r.chosen.HasUUIDs() {
			g.planned[i].Flags = r.chosen.GPUFlagsText()
		}
	}
	hasLinks := slices.ContainsFunc(g.old, func(line *slurm.GresLine) bool { return line.Links != "" })
	needsLinks := slices.ContainsFunc(g.planned, func(line generator.Line) bool { return line.Links != "" })
	// Jobs that are not confined get the right GPUs only while Slurm numbers them as CUDA does.
	g.isOrdered = hasLinks || needsLinks || !r.model.Site.ConstrainsDevices()
	// The columns of Links= follow the order of Gres=, so they go stale with it.
	planned, _ := slurm.ParseGres(r.planned.Gres)
	renumbers := !slices.Equal(planned.Of(slurm.GPU), r.model.Def.Offers.Of(slurm.GPU)) ||
		r.model.KeepsNVML() != r.settings.KeepNVML
	if hasLinks && renumbers {
		records, _ := g.records()
		return g.asOne(records)
	}
	return g.revise()
}

// keepOfGPU keeps what a true line says, or leaves out, unless an option asks for something else.
func (r *reconciler) keepOfGPU(line *slurm.GresLine, wanted *generator.Line) {
	asks := r.asked.Gives
	// Slurm drops the lines' types under an untyped Gres=, so then they do no harm.
	if wanted.Type == "" && !asks("type-style") {
		wanted.Type = line.Type
	}
	asksAboutCores := asks("no-cores", "all-cores", "socket-model", "allow-ecores")
	if !asksAboutCores || sameNumbers(line.Cores, wanted.Cores, r.model.Layout.Cores()) {
		wanted.Cores = line.Cores
	}
	if !asks("no-links") {
		wanted.Links = line.Links
	}
	gainsUUID := wanted.UUID != "" && line.UUID == ""
	if !gainsUUID && (!asks("gpu-flags") || r.flagsInForce(line) == slurm.ParseFlags(wanted.Flags)) {
		wanted.Flags = line.Flags
	}
	wanted.UUID = cmp.Or(wanted.UUID, line.UUID)
}

func (r *reconciler) flagsInForce(line *slurm.GresLine) slurm.Flags {
	for _, record := range r.model.Merged[line.Name] {
		if record.Line == line && line.Flags == "" {
			return record.Flags &^ slurm.DefaultEnv
		}
	}
	return slurm.ParseFlags(line.Flags)
}

func sameNumbers(a, b string, cores int) bool {
	if a == b || a == "" || b == "" {
		return a == b
	}
	first, _ := slurm.ParseCores(a, cores)
	second, _ := slurm.ParseCores(b, cores)
	return slices.Equal(first, second)
}

func (r *reconciler) fences() edit.Revision {
	keep := func(line *slurm.GresLine, wanted *generator.Line) {
		if !r.asked.Gives("fence") {
			wanted.Name = r.model.Site.SpellingOf(line.Name)
		}
		wanted.Type = line.Type
		wanted.Cores = line.Cores
		wanted.Flags = line.Flags
	}
	return group{reconciler: r, old: r.model.FenceLines(), planned: r.plannedLines(isFence), keep: keep}.revise()
}

func (r *reconciler) attrs() (revision edit.Revision) {
	for _, wanted := range r.plannedLines(isAttr) {
		old := r.model.LinesOf(wanted.Name)
		count, _ := slurm.ParseCount(wanted.Count)
		isTrue := len(old) == 0 && r.model.Def.Offers.Of(wanted.Name).Total() == count ||
			len(old) == 1 && saysTotal(old[0], wanted)
		if !isTrue && !r.keepsAllElse {
			revision.Include(r.reviseTotal(old, wanted))
		}
	}
	return revision
}

// reviseTotal makes one line without files of some lines.
func (r *reconciler) reviseTotal(old []*slurm.GresLine, total generator.Line) edit.Revision {
	record := edit.Record{Line: total}
	if len(old) > 0 {
		record.Old = old[0]
	}
	return edit.Revise(r.model.Site.Files, old, []edit.Record{record}, false)
}

func saysTotal(line *slurm.GresLine, total generator.Line) bool {
	count, _ := slurm.ParseCount(total.Count)
	return line.Name == total.Name && line.Files == nil && line.Type == "" && line.Amount() == count
}
