package sitesync

import (
	"slices"

	"gresgen/generator"
	"gresgen/internal/check"
	"gresgen/internal/devfile"
	"gresgen/internal/slurm"
)

// lineChanges is what happens to one node's gres.conf lines.
type lineChanges struct {
	drop []*slurm.GresLine
	add  []newLine
	// join are another node's lines, which this one comes to share.
	join []*slurm.GresLine
	// setsDetector says that the node's AutoDetect= must change.
	setsDetector bool
}

// newLine goes before or after a line of the same GRES. With neither, it goes after the node's other lines.
type newLine struct {
	generator.Line
	before, after *slurm.GresLine
}

func (c lineChanges) any() bool { return len(c.drop)+len(c.add)+len(c.join) > 0 || c.setsDetector }

func (c lineChanges) writes(name string) bool {
	return slices.ContainsFunc(c.add, func(line newLine) bool { return line.Name == name })
}

func (c lineChanges) touches(name string) bool {
	isNamed := func(line *slurm.GresLine) bool { return line.Is(name) }
	return c.writes(name) || slices.ContainsFunc(c.drop, isNamed) || slices.ContainsFunc(c.join, isNamed)
}

func (c *lineChanges) include(more lineChanges) {
	c.drop = append(c.drop, more.drop...)
	c.add = append(c.add, more.add...)
}

func hasOwnSpelling(line *slurm.GresLine) bool {
	isOwn := func(file string) bool { return devfile.SpellingOf(file) == devfile.Other }
	return slices.ContainsFunc(line.Files, isOwn)
}

// reconcile returns what has to change in a model's lines for them to say what the
// node's plan says. The model is the node's own, or a neighbor's lines on its hardware.
func (n *node) reconcile(model *slurm.Node) lineChanges {
	r := reconciler{node: n, model: model, untrue: check.UntrueLines(model)}
	changes := r.all()
	// Slurm compares files by their text, so old and new lines must spell them the same way.
	if changes.any() && slices.ContainsFunc(r.managedLines(), r.isSpelledDifferently) {
		r.respells = true
		changes = r.all()
	}
	isDropped := func(line *slurm.GresLine) bool { return slices.Contains(changes.drop, line) }
	changes.setsDetector = !n.hasDetector(slices.DeleteFunc(slices.Clone(model.Lines), isDropped))
	return changes
}

// hasDetector reports whether some lines give the node the AutoDetect= that its plan has.
func (n *node) hasDetector(lines []*slurm.GresLine) bool {
	detector, _ := slurm.DetectorOf(lines, n.model.Version)
	if n.autoDetect == string(slurm.DetectOff) {
		return !detector.On()
	}
	return detector == slurm.DetectNVML
}

type reconciler struct {
	*node
	model  *slurm.Node
	untrue map[slurm.Pos]bool
	// respells says that a line is true only if it is spelled like the new ones.
	respells bool
}

func (r *reconciler) all() lineChanges {
	changes := r.gpus()
	changes.include(r.shares(changes.any()))
	changes.include(r.fences())
	changes.include(r.attrs())
	return changes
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
	for _, line := range n.plan.Groups[0].Lines {
		if isWanted(line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func isGPU(line generator.Line) bool   { return line.Name == slurm.GPU }
func isShare(line generator.Line) bool { return slurm.IsShare(line.Name) }

func isAttr(line generator.Line) bool { return !isShare(line) && line.File+line.MultipleFiles == "" }

func isFence(line generator.Line) bool { return !isGPU(line) && !isShare(line) && !isAttr(line) }

func (r *reconciler) isSpelledDifferently(line *slurm.GresLine) bool {
	return slices.ContainsFunc(line.Files, func(file string) bool { return devfile.SpellingOf(file) != r.spelling() })
}

func (r *reconciler) newGroup(existing []*slurm.GresLine, wanted []generator.Line) group {
	mustMatchSpelling := r.respells || r.settings.Gives("device-names", "keep-nvml")
	return group{
		model:    r.model,
		existing: existing,
		wanted:   wanted,
		isSound: func(line *slurm.GresLine) bool {
			needsRespelling := mustMatchSpelling && r.isSpelledDifferently(line)
			return !r.untrue[line.Pos] && !needsRespelling
		},
	}
}

func (r *reconciler) gpus() lineChanges {
	wanted := r.plannedLines(isGPU)
	for i := range wanted {
		keepsFlags := !r.settings.Gives("gpu-flags") && wanted[i].UUID == "" && !r.model.Detects()
		if keepsFlags {
			wanted[i].Flags = r.chosen.GPUFlagsText()
		}
	}
	g := r.newGroup(r.model.LinesOf(slurm.GPU), wanted)
	g.agrees = r.gpuAgrees
	changes := g.reconcile()

	// The columns of Links= follow the order of Gres=, so they go stale with it.
	planned, _ := slurm.ParseGres(r.planned.Gres)
	renumbers := !slices.Equal(planned.Of(slurm.GPU), r.model.Def.Offers.Of(slurm.GPU)) ||
		r.model.KeepsNVML() != r.settings.KeepNVML
	hasLinks := slices.ContainsFunc(g.existing, func(line *slurm.GresLine) bool { return line.Links != "" })
	needsLinks := slices.ContainsFunc(wanted, func(line generator.Line) bool { return line.Links != "" })
	if hasLinks && renumbers || (hasLinks || needsLinks) && changes.any() {
		return g.rewriteAll()
	}
	return changes
}

// gpuAgrees compares what a line says of a GPU with the plan. What the line leaves
// out counts only where an option asks for it.
func (r *reconciler) gpuAgrees(held slurm.Held, wanted generator.Line) bool {
	line := held.Line
	asks := r.settings.Gives
	// Slurm drops the lines' types under an untyped Gres=, so then they do no harm.
	sameType := line.Type == wanted.Type || wanted.Type == "" && !asks("type-style")
	asksAboutCores := asks("no-cores", "all-cores", "socket-model", "allow-ecores")
	sameCores := !asksAboutCores || sameNumbers(line.Cores, wanted.Cores, r.model.Layout.Cores())
	sameLinks := line.Links == wanted.Links || !asks("no-links")
	sameFlags := !asks("gpu-flags") || r.flagsInForce(line) == slurm.ParseFlags(wanted.Flags)
	sameUUID := line.UUID == wanted.UUID || wanted.UUID == ""
	return line.Name == slurm.GPU && sameType && sameCores && sameLinks && sameFlags && sameUUID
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

func (r *reconciler) fences() lineChanges {
	g := r.newGroup(r.model.FenceLines(), r.plannedLines(isFence))
	g.agrees = func(held slurm.Held, wanted generator.Line) bool {
		if r.settings.Gives("fence") {
			return held.Line.Name == wanted.Name
		}
		return held.Line.Name == r.model.Site.SpellingOf(held.Line.Name)
	}
	return g.reconcile()
}

func (r *reconciler) attrs() (changes lineChanges) {
	for _, wanted := range r.plannedLines(isAttr) {
		existing := r.model.LinesOf(wanted.Name)
		count, _ := slurm.ParseCount(wanted.Count)
		onlyInGres := len(existing) == 0 && r.model.Def.Offers.Of(wanted.Name).Total() == count
		if !onlyInGres && (len(existing) != 1 || !saysTotal(existing[0], wanted)) {
			changes.include(r.newGroup(existing, []generator.Line{wanted}).rewriteAll())
		}
	}
	return changes
}
