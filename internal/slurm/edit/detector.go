package edit

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

// How nodes get the AutoDetect= that they need, with as few lines for it as can be.

// switchGlobalDetectorOff does so once the last node that relied on it has explicit lines, and reports whether it has.
func (g *GresLines) switchGlobalDetectorOff(readers []string) bool {
	site := g.site
	detector, global := slurm.DetectorOf(site.Gres.Unscoped(), site.Version)
	// Each file must be right whether or not the others have been changed yet.
	isInOtherFile := func(line *slurm.GresLine) bool {
		return line.File != site.Gres.Path && (line.AutoDetect != "" || line.Is(slurm.GPU))
	}
	if !detector.On() || site.Dynamic() || slices.ContainsFunc(site.Gres.Lines, isInOtherFile) {
		return false
	}
	wanted := make(map[string]slurm.Detector, len(g.changes))
	for _, c := range g.changes {
		wanted[c.Node] = c.Detector
	}
	wasUsed := false
	for _, node := range readers {
		own, from := slurm.DetectorOf(site.Gres.For(node), site.Version)
		future := cmp.Or(wanted[node], own)
		keepsOverride := from != global && future.SameAs(own)
		if future.SameAs(detector) && !keepsOverride {
			return false
		}
		wasUsed = wasUsed || from == global
	}
	if wasUsed {
		g.editor.Set(global.Statement, "AutoDetect", string(slurm.DetectOff))
	}
	return wasUsed
}

// withoutOverride removes an AutoDetect=off that no longer overrides anything. It returns "" if nothing is left.
func withoutOverride(line Text) Text {
	statement := slurm.Statement{Pairs: line.Pairs()}
	switch {
	case !strings.EqualFold(statement.Value("AutoDetect"), string(slurm.DetectOff)):
		return line
	case len(statement.Pairs) == 2:
		return ""
	}
	return line.Without("AutoDetect")
}

// setDetector changes the node's own AutoDetect=, removes it where the global one will do, or adds one.
func (g *GresLines) setDetector(c *NodeChange) {
	if c.Detector == "" {
		return
	}
	global, _ := slurm.DetectorOf(g.site.Gres.Unscoped(), g.site.Version)
	globalWillDo := global.SameAs(c.Detector)
	isRight := func(line *slurm.GresLine) bool {
		return slurm.ParseDetector(line.AutoDetect, g.site.Version).SameAs(c.Detector)
	}

	isSet := globalWillDo
	for _, line := range g.site.Gres.For(c.Node) {
		switch {
		case !setsOwnDetector(line), slices.Contains(c.Drop, line):
		case isRight(line):
			isSet = true
		case line.Name == "" && globalWillDo:
			c.Drop = append(c.Drop, line)
		default:
			c.Drop = append(c.Drop, line)
			kept := NewLine{Place: Place{Line: line}, Text: g.editor.Text(line.Statement), Name: line.Name, Replaces: line}
			c.Add = slices.Insert(c.Add, 0, kept)
		}
	}
	for i, added := range c.Add {
		switch {
		case !setsOwnDetector(added.Replaces):
			continue
		case isRight(added.Replaces):
		case globalWillDo:
			c.Add[i].Text = added.Text.Without("AutoDetect")
		default:
			c.Add[i].Text = added.Text.With("AutoDetect", string(c.Detector))
		}
		isSet = true
	}
	if !isSet {
		own := NewLine{Text: Text("AutoDetect=" + string(c.Detector))}
		if len(c.Add) > 0 {
			own.Place = c.Add[0].Place
		}
		c.Add = slices.Insert(c.Add, 0, own)
	}
}

// setsOwnDetector is false for a nil line.
func setsOwnDetector(line *slurm.GresLine) bool {
	return line != nil && line.Scoped && line.AutoDetect != ""
}
