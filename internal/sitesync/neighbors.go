package sitesync

import (
	"slices"

	"gresgen/internal/slurm"
)

// followNeighbors lets a node that has become the same as a neighbor in slurm.conf
// share that one's text. So undoing a hardware change gives back the original files.
func (s *syncer) followNeighbors(changed []*node) {
	byName := make(map[string]*node, len(changed))
	for _, n := range changed {
		byName[n.model.Name] = n
	}
	followed := map[*node]bool{}
	backward := slices.Clone(s.Site.Conf.Nodes)
	slices.Reverse(backward)
	for _, names := range [][]string{s.Site.Conf.Nodes, backward} {
		lastUnchanged := ""
		for _, name := range names {
			switch n := byName[name]; {
			case n == nil:
				lastUnchanged = name
			case lastUnchanged != "" && !followed[n]:
				followed[n] = n.follow(lastUnchanged)
			}
		}
	}
	for _, n := range changed {
		if similar := n.chosen.Similar; n.isNew && similar != nil {
			if neighbor := similar.Names[len(similar.Names)-1]; byName[neighbor] == nil {
				n.follow(neighbor)
			}
		}
	}
}

// follow reports whether the neighbor has the GRES that the node is to have.
func (n *node) follow(neighbor string) bool {
	def := n.model.Site.Conf.Def(neighbor)
	featuresChange := n.features != n.model.Def.Text("Features")
	if featuresChange && !n.isNew && sameSet(splitList(n.features), splitList(def.Text("Features"))) {
		n.features = def.Text("Features")
	}
	gres, _ := slurm.ParseGres(n.gres)
	if !slices.Equal(gres.Sorted(), def.Offers.Sorted()) || !slices.Equal(gres.Of(slurm.GPU), def.Offers.Of(slurm.GPU)) {
		return false
	}
	if n.gres != n.model.Def.Gres.Value {
		n.gres = def.Gres.Value
	}
	sameCores := def.Sockets == n.model.Def.Sockets && def.CoresPerSocket == n.model.Def.CoresPerSocket
	if len(n.lines.drop)+len(n.lines.add) > 0 && sameCores {
		return n.shareLinesOf(neighbor)
	}
	return true
}

// shareLinesOf gives the node a neighbor's lines in place of its own, if they are true of it.
func (n *node) shareLinesOf(neighbor string) bool {
	target := n.model.Target
	target.Name = neighbor
	borrowed := n.model.Site.Resolve(target)
	theirs := reconciler{node: n, model: borrowed}
	ours := reconciler{node: n, model: n.model}
	lines := theirs.managedLines()
	isUnfit := func(line *slurm.GresLine) bool {
		hasOtherAddress := line.CommentedPCI() != "" && !n.hasLineFor(line)
		hasOtherFlags := line.Is(slurm.GPU) && line.Flags != "" && line.Flags != n.chosen.GPUFlagsText()
		return theirs.isSpelledDifferently(line) || hasOtherAddress || hasOtherFlags
	}
	if borrowed.Detects() || slices.ContainsFunc(lines, isUnfit) || n.reconcile(borrowed).any() {
		return false
	}

	var shared lineChanges
	for _, line := range ours.managedLines() {
		if !slices.Contains(lines, line) {
			shared.drop = append(shared.drop, line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(n.model.Lines, line) {
			shared.join = append(shared.join, line)
		}
	}
	shared.setsDetector = !n.hasDetector(n.linesAfter(shared))
	n.lines = shared
	return true
}

// hasLineFor reports whether the plan has a line with the same file and PCI address.
func (n *node) hasLineFor(line *slurm.GresLine) bool {
	for _, planned := range n.plan.Groups[0].Lines {
		if planned.PCI == line.CommentedPCI() && planned.File+planned.MultipleFiles == line.FileList {
			return true
		}
	}
	return false
}

// linesAfter returns the existing lines that apply to the node after a change, in the file's order.
func (n *node) linesAfter(changes lineChanges) []*slurm.GresLine {
	lines := slices.DeleteFunc(slices.Concat(n.model.Lines, changes.join), func(line *slurm.GresLine) bool {
		return slices.Contains(changes.drop, line)
	})
	slices.SortFunc(lines, func(a, b *slurm.GresLine) int { return a.Order - b.Order })
	return lines
}
