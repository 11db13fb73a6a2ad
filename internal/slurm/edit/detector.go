package edit

import (
	"slices"

	"gresgen/internal/slurm"
)

// How nodes get the AutoDetect= that they need, with as few lines for it as can be.

// setDetectors adds what the detectors need to each node's revision.
func (g *GresLines) setDetectors() {
	detector, global := slurm.DetectorOf(g.site.Gres.Unscoped(), g.site.Version)
	if wanted := g.changes[0].Detector; global != nil && g.mayChange(global) && !detector.SameAs(wanted) {
		g.editor.Set(global.Statement, "AutoDetect", string(wanted))
		detector = wanted
	}
	for i := range g.changes {
		if c := &g.changes[i]; c.Detector != "" {
			g.setDetector(c, detector)
		}
	}
}

// mayChange reports whether the global AutoDetect= can get the value that all changed nodes need.
func (g *GresLines) mayChange(global *slurm.GresLine) bool {
	reliesOnGlobal := func(node string) bool {
		_, from := slurm.DetectorOf(g.site.Gres.For(node), g.site.Version)
		return from == global
	}
	// Each file must be right whether or not the others have been changed yet.
	isInOtherFile := func(line *slurm.GresLine) bool { return line.File != g.site.Gres.Path }
	for _, c := range g.changes {
		if c.Detector == "" || c.Detector != g.changes[0].Detector ||
			slices.ContainsFunc(g.site.Gres.For(c.Node), isInOtherFile) {
			return false
		}
	}
	// Turned on, it would also reach the nodes without GPUs.
	if g.changes[0].Detector.On() && !g.forAllNodes {
		return false
	}
	isUsed := slices.ContainsFunc(g.changes, func(c NodeChange) bool { return reliesOnGlobal(c.Node) })
	return isUsed && !g.site.Dynamic() && !slices.ContainsFunc(g.otherGPUNodes(), reliesOnGlobal)
}

// setDetector changes the node's own AutoDetect=, removes it where the global one will do, or adds one.
func (g *GresLines) setDetector(c *NodeChange, global slurm.Detector) {
	globalWillDo := global.SameAs(c.Detector)
	isSet := globalWillDo
	for _, line := range slices.Concat(g.site.Gres.For(c.Node), c.Join) {
		if !line.Scoped || line.AutoDetect == "" {
			continue
		}
		made := func(added NewLine) bool { return added.Replaces == line }
		isDropped := slices.Contains(c.Drop, line)
		switch {
		case isDropped && !slices.ContainsFunc(c.Add, made):
			continue
		case slurm.ParseDetector(line.AutoDetect, g.site.Version).SameAs(c.Detector):
			isSet = true
			continue
		case !isDropped:
			c.Join = slices.DeleteFunc(c.Join, func(joined *slurm.GresLine) bool { return joined == line })
			c.Drop = append(c.Drop, line)
			if line.Name == "" && globalWillDo {
				continue
			}
			kept := NewLine{
				Place:    Place{Line: line},
				Text:     g.editor.Text(line.Statement),
				Name:     line.Name,
				Replaces: line,
			}
			c.Add = slices.Insert(c.Add, 0, kept)
		}
		for i, added := range c.Add {
			if made(added) && globalWillDo {
				c.Add[i].Text = added.Text.Without("AutoDetect")
			} else if made(added) {
				c.Add[i].Text = added.Text.With("AutoDetect", string(c.Detector))
			}
		}
		isSet = true
	}
	if isSet {
		return
	}
	own := NewLine{Text: Text("AutoDetect=" + string(c.Detector))}
	if len(c.Add) > 0 {
		own.Place = c.Add[0].Place
	}
	c.Add = slices.Insert(c.Add, 0, own)
}
