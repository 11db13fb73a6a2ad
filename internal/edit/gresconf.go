package edit

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
)

// GresLines changes which gres.conf lines apply to which nodes. Nodes that it is
// not told about keep exactly the lines that they have.
type GresLines struct {
	// ForAllNodes says that every node which uses the lines without NodeName= gets
	// the same change, so that the lines can stay without it.
	ForAllNodes bool
	// NotFor are nodes that do not read the file, and so are not named when a line gets a NodeName=.
	NotFor map[string]bool
	// Heading is put before lines that are added at the end of a file.
	Heading []Text

	site    *slurm.Site
	editor  *Editor
	leaving map[*slurm.GresLine]map[string]bool
	joining map[*slurm.GresLine][]string
	// needScope names the GRES whose lines without NodeName= must get one.
	needScope map[string]bool
	added     map[addition][]Text
	additions []addition
}

// Place is where new lines go: beside a line, or if Line is nil, at the end of File.
type Place struct {
	Line   *slurm.GresLine
	Before bool
	File   string
}

type addition struct {
	Place
	node string
}

// GresLines starts a change to a site's gres.conf. It takes effect with Apply.
func (e *Editor) GresLines(site *slurm.Site) *GresLines {
	return &GresLines{
		site:      site,
		editor:    e,
		leaving:   map[*slurm.GresLine]map[string]bool{},
		joining:   map[*slurm.GresLine][]string{},
		needScope: map[string]bool{},
		added:     map[addition][]Text{},
	}
}

// Remove makes a line no longer apply to a node.
func (g *GresLines) Remove(node string, line *slurm.GresLine) {
	if g.leaving[line] == nil {
		g.leaving[line] = map[string]bool{}
	}
	g.leaving[line][node] = true
	if !line.Scoped {
		g.needScope[strings.ToLower(line.Name)] = true
	}
}

// Join makes a line apply to one more node. For a line without NodeName=, that matters only if it gets one.
func (g *GresLines) Join(node string, line *slurm.GresLine) {
	g.joining[line] = append(g.joining[line], node)
}

// Add gives a node a new line, whose text has no NodeName=. Nodes that get the
// same lines in the same place share them.
func (g *GresLines) Add(node string, place Place, line Text) {
	key := addition{Place: place, node: node}
	if g.added[key] == nil {
		g.additions = append(g.additions, key)
	}
	g.added[key] = append(g.added[key], line)
	// Slurm reads lines without NodeName= first, which would move the new line behind them.
	if place.Line != nil && !place.Line.Scoped && place.Line.Name != "" {
		g.needScope[strings.ToLower(place.Line.Name)] = true
	}
}

// Apply passes the changes on to the editor.
func (g *GresLines) Apply() error {
	for _, line := range g.site.Gres.Lines {
		switch {
		case line.Scoped && (g.leaving[line] != nil || g.joining[line] != nil):
			g.changeNodes(line)
		case line.Scoped || line.Name == "":
		case g.ForAllNodes && g.leaving[line] != nil:
			g.editor.Delete(line)
		case !g.ForAllNodes && g.needScope[strings.ToLower(line.Name)]:
			if err := g.scope(line); err != nil {
				return err
			}
		}
	}
	g.addLines()
	return nil
}

func (g *GresLines) staying(line *slurm.GresLine, nodes []string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return g.leaving[line][node] })
}

func (g *GresLines) changeNodes(line *slurm.GresLine) {
	nodes := append(g.staying(line, line.Nodes), g.joining[line]...)
	if len(nodes) == 0 {
		g.editor.Delete(line)
		return
	}
	g.editor.Replace(line.Statement, g.editor.Text(line.Statement).With("NodeName", hostlist.Compress(nodes)))
}

// scope gives a line without NodeName= the names of the nodes that go on using it.
func (g *GresLines) scope(line *slurm.GresLine) error {
	if g.site.Dynamic() {
		return fmt.Errorf("%s: this line has no NodeName=, so dynamic nodes may rely on it, "+
			"and it cannot be changed for only some nodes; "+
			"start it with a NodeName= that also lists the dynamic nodes, and run this again", line.Pos)
	}
	var users []string
	for _, def := range g.site.Conf.Defs {
		if slices.ContainsFunc(def.Offers, func(entry slurm.GresEntry) bool { return line.Is(entry.Name) }) {
			users = append(users, def.Names...)
		}
	}
	users = slices.DeleteFunc(users, func(node string) bool { return g.NotFor[node] })
	users = append(g.staying(line, users), g.joining[line]...)
	if len(users) == 0 {
		g.editor.Delete(line)
		return nil
	}
	// Slurm ignores AutoDetect= on a line without NodeName=, and would obey it with one.
	text := g.editor.Text(line.Statement).Without("AutoDetect")
	g.editor.Replace(line.Statement, text.ForNodes(hostlist.Compress(users)))
	return nil
}

// block is new lines for one or more nodes.
type block struct {
	place Place
	lines []Text
	nodes []string
}

func (g *GresLines) addLines() {
	type blockKey struct {
		place Place
		text  string
	}
	var blocks []*block
	byKey := map[blockKey]*block{}
	for _, added := range g.additions {
		key := blockKey{place: added.Place, text: fmt.Sprintf("%q", g.added[added])}
		if byKey[key] == nil {
			byKey[key] = &block{place: added.Place, lines: g.added[added]}
			blocks = append(blocks, byKey[key])
		}
		byKey[key].nodes = append(byKey[key].nodes, added.node)
	}

	hasHeading := map[string]bool{}
	for _, b := range blocks {
		lines := slices.Clone(b.lines)
		if !g.ForAllNodes {
			nodes := hostlist.Compress(b.nodes)
			for i := range lines {
				lines[i] = lines[i].ForNodes(nodes)
			}
		}
		switch place := b.place; {
		case place.Line != nil && place.Before:
			g.editor.InsertBefore(place.Line.Statement, lines...)
		case place.Line != nil:
			g.editor.InsertAfter(place.Line.Statement, lines...)
		case hasHeading[place.File]:
			g.editor.Append(place.File, lines...)
		default:
			hasHeading[place.File] = true
			g.editor.Append(place.File, slices.Concat(g.Heading, lines)...)
		}
	}
}
