package edit

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// Lines without NodeName= get one while the nodes differ, and lose it again once they are alike.

// whileNodesDiffer marks a file that had no NodeName= until gresgen changed it for only some nodes.
const whileNodesDiffer = "# gresgen: these lines name their nodes only while the nodes differ"

// scopeChangedLines returns the lines without NodeName= that need one, with the nodes that use them.
// All lines of one GRES get it together, since Slurm reads those without it first.
func (g *GresLines) scopeChangedLines() (map[*slurm.GresLine][]string, error) {
	names := map[string]bool{}
	for _, c := range g.changes {
		lines := slices.Clone(c.Drop)
		for _, added := range c.Add {
			lines = append(lines, added.Line)
		}
		for _, line := range lines {
			if line != nil && !line.Scoped {
				names[strings.ToLower(line.Name)] = true
			}
		}
	}
	scoped := map[*slurm.GresLine][]string{}
	for _, line := range g.site.Gres.Unscoped() {
		if line.Name == "" || !names[strings.ToLower(line.Name)] {
			continue
		}
		if g.site.Dynamic() {
			return nil, fmt.Errorf("%s: this line has no NodeName=, so dynamic nodes may rely on it, "+
				"and it cannot be changed for only some nodes; "+
				"start it with a NodeName= that also lists the dynamic nodes, and run this again", line.Pos)
		}
		scoped[line] = g.usersOf(line)
	}
	return scoped, nil
}

func (g *GresLines) usersOf(line *slurm.GresLine) []string {
	users := g.changedNodes()
	for _, def := range g.site.Conf.Defs {
		if slices.ContainsFunc(def.Offers, func(entry slurm.GresEntry) bool { return line.Is(entry.Name) }) {
			users = append(users, def.Names...)
		}
	}
	return hostlist.Sorted(slices.DeleteFunc(users, func(node string) bool { return g.NotFor[node] }))
}

// isWrittenForAllNodes reports whether the admin keeps the file without NodeName=, and can go on doing so.
// A node without GPUs may come to read a file that names its nodes, and would stop if that lost them again.
func (g *GresLines) isWrittenForAllNodes(readers []string) bool {
	site := g.site
	if site.Dynamic() || len(readers) > 1 && len(readers) < len(site.Conf.Nodes) {
		return false
	}
	if _, isMarked := findComment(site.Gres, whileNodesDiffer); isMarked {
		return len(readers) >= len(site.Conf.Nodes)
	}
	isLoneNode := slices.Equal(site.Conf.Nodes, readers[:1]) && len(site.Gres.Unscoped()) > 0
	return len(site.Gres.Nodes()) == 0 && (namesDevicesForAll(site.Gres) || isLoneNode)
}

func namesDevicesForAll(gres *slurm.GresConf) bool {
	hasFiles := func(line *slurm.GresLine) bool { return line.Files != nil }
	return slices.ContainsFunc(slurm.LinesOf(gres.Unscoped(), slurm.GPU), hasFiles)
}

func findComment(gres *slurm.GresConf, comment Text) (slurm.Statement, bool) {
	for _, statement := range gres.Comments {
		if statement.Comment == string(comment) && statement.File == gres.Path {
			return statement, true
		}
	}
	return slurm.Statement{}, false
}

// unscopeIfAlike takes NodeName= off all lines if each is for every node, and otherwise marks the file.
func (g *GresLines) unscopeIfAlike(l *layout, readers []string) {
	if marker, isMarked := findComment(g.site.Gres, whileNodesDiffer); isMarked {
		g.editor.Replace(marker)
	}
	if !l.isAlikeFor(readers) {
		l.footer = whileNodesDiffer
		return
	}
	_, global := slurm.DetectorOf(g.site.Gres.Unscoped(), g.site.Version)
	l.rewrite(func(line Text) Text {
		line = line.Without("NodeName")
		if pairs := line.Pairs(); global != nil && len(pairs) == 1 && pairs[0].Is("AutoDetect") {
			g.editor.Set(global.Statement, "AutoDetect", pairs[0].Value)
			return ""
		}
		return line
	})
}
