package sitesync

import (
	"slices"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// followNeighbors lets a node that has become the same as a neighbor in slurm.conf
// share that one's text. So undoing a hardware change gives back the original files.
func (s *syncer) followNeighbors(changes []*change) error {
	if s.migrates() {
		return nil
	}
	byName := make(map[string]*change, len(changes))
	for _, c := range changes {
		byName[c.Name] = c
	}
	// Each node's neighbors are the nearest ones before and after it that do not change.
	neighbors := map[*change][]string{}
	backward := slices.Clone(s.Site.Conf.Nodes)
	slices.Reverse(backward)
	for _, names := range [][]string{s.Site.Conf.Nodes, backward} {
		lastUnchanged := ""
		for _, name := range names {
			if c := byName[name]; c == nil {
				lastUnchanged = name
			} else if lastUnchanged != "" {
				neighbors[c] = append(neighbors[c], lastUnchanged)
			}
		}
	}
	for _, c := range changes {
		if c.isNew && c.similar != nil {
			if last := c.similar.Names[len(c.similar.Names)-1]; byName[last] == nil {
				neighbors[c] = []string{last}
			}
		}
		if err := s.follow(c, neighbors[c]); err != nil {
			return err
		}
	}
	return nil
}

// follow takes the text of the first neighbor that has the GRES which the node is to have.
func (s *syncer) follow(c *change, neighbors []string) error {
	for _, neighbor := range neighbors {
		def := s.Site.Conf.Def(neighbor)
		if c.changesFeatures() && sameSet(slurm.Items(c.features), def.Features()) {
			c.features = def.Text("Features")
		}
		if !c.getsGresOf(def) {
			continue
		}
		if c.changesGres() {
			c.gres = def.Gres.Value
		}
		sameCores := def.Sockets == c.def.Sockets && def.CoresPerSocket == c.def.CoresPerSocket
		hasOtherLines := !slices.Equal(s.Site.Gres.For(neighbor), s.Site.Gres.For(c.Name))
		if c.inGresConf == nil || c.inGresConf.IsEmpty() || !sameCores || !hasOtherLines {
			continue
		}
		n, err := s.planNode(s.Site.Resolve(c.Target))
		if err != nil {
			return err
		}
		if shared, areTrue := n.linesOf(neighbor); areTrue {
			c.inGresConf.Revision = shared
			return nil
		}
	}
	return nil
}

// getsGresOf reports whether the node's new Gres= means the same as another line's.
func (c *change) getsGresOf(def *slurm.NodeDef) bool {
	gres, _ := slurm.ParseGres(c.gres)
	sameOrder := slices.Equal(gres.Of(slurm.GPU), def.Offers.Of(slurm.GPU))
	return sameOrder && slices.Equal(gres.Sorted(), def.Offers.Sorted())
}

// linesOf returns the change that gives the node a neighbor's lines in place of its own, if they are true of it.
func (n *node) linesOf(neighbor string) (shared edit.Revision, areTrue bool) {
	target := n.Target
	target.Name = neighbor
	borrowed := n.model.Site.Resolve(target)
	theirs := reconciler{node: n, model: borrowed}
	ours := reconciler{node: n, model: n.model}
	lines := theirs.managedLines()
	isUnfit := func(line *slurm.GresLine) bool {
		hasOtherFlags := line.Is(slurm.GPU) && line.Flags != "" && line.Flags != n.chosen.GPUFlagsText()
		return theirs.isSpelledDifferently(line) || theirs.hasStaleComment(line) || hasOtherFlags
	}
	if borrowed.Detects() || borrowed.KeepsNVML() != n.settings.KeepNVML || slices.ContainsFunc(lines, isUnfit) ||
		!n.reconcile(borrowed).IsEmpty() {
		return edit.Revision{}, false
	}

	for _, line := range ours.managedLines() {
		if !slices.Contains(lines, line) {
			shared.Drop = append(shared.Drop, line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(n.model.Lines, line) {
			shared.Join = append(shared.Join, line)
		}
	}
	return shared, true
}
