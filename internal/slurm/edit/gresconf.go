package edit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// GresLines changes which gres.conf lines apply to which nodes. Nodes that it is
// not told about keep exactly the lines that they have.
type GresLines struct {
	// NotFor are nodes that do not read the file, and so are not named when a line gets a NodeName=.
	NotFor map[string]bool
	// Heading is a comment for the lines that are added at the end of a file. It may be empty.
	Heading Text

	site    *slurm.Site
	editor  *Editor
	changes []NodeChange
	// users are the nodes that Use has named.
	users []string
	// forAllNodes says that every node which uses the lines without NodeName= gets
	// the same change, so that the lines can stay without it.
	forAllNodes bool
	leaving     hostlist.Groups[*slurm.GresLine]
	joining     hostlist.Groups[*slurm.GresLine]
	// replaced are the lines whose comments live on in a new line.
	replaced map[*slurm.GresLine]bool
	// needScope names the GRES whose lines without NodeName= must get one.
	needScope map[string]bool
}

// NodeChange is all that changes in gres.conf for one node.
type NodeChange struct {
	Node string
	Revision
	// Detector is the AutoDetect= that the node must end up with, or "" to leave that alone.
	Detector slurm.Detector
	// Reminders are all that the node is to have.
	Reminders []slurm.Reminder
}

// Place is where new lines go: beside a line, or if Line is nil, at the end of gres.conf.
type Place struct {
	Line   *slurm.GresLine
	Before bool
}

// GresLines starts a change to a site's gres.conf. It takes effect with Apply.
func (e *Editor) GresLines(site *slurm.Site) *GresLines {
	return &GresLines{site: site, editor: e, replaced: map[*slurm.GresLine]bool{}, needScope: map[string]bool{}}
}

// Change adds the change for one more node.
func (g *GresLines) Change(change NodeChange) { g.changes = append(g.changes, change) }

// Use says that a node relies on the lines without NodeName=, whatever its Gres= was.
// Should one of them get a NodeName=, that has this node.
func (g *GresLines) Use(node string) {
	g.users = append(g.users, node)
	g.useUnscoped(node, nil)
}

func (g *GresLines) useUnscoped(node string, except []*slurm.GresLine) {
	for _, line := range g.site.Gres.Unscoped() {
		if !slices.Contains(except, line) {
			g.joining.Add(line, node)
		}
	}
}

// Apply passes the changes on to the editor.
func (g *GresLines) Apply() error {
	if len(g.changes) == 0 {
		return nil
	}
	g.forAllNodes = g.isSameForAllNodes()
	g.setDetectors()
	for _, change := range g.changes {
		g.note(change)
	}
	for _, line := range g.site.Gres.Lines {
		isLeft := len(g.leaving.Of(line)) > 0
		switch {
		case line.Scoped && (isLeft || len(g.joining.Of(line)) > 0):
			g.giveTo(line, line.Nodes, g.editor.Text(line.Statement))
		case line.Scoped || line.Name == "":
		case g.forAllNodes && isLeft:
			g.delete(line)
		case !g.forAllNodes && g.needScope[strings.ToLower(line.Name)]:
			if err := g.scope(line); err != nil {
				return err
			}
		}
	}
	g.addLines()
	g.setReminders()
	return nil
}

// isSameForAllNodes reports whether gres.conf can stay without NodeName=: it has none
// now, it names devices or is for a lone node, and every GPU node gets the same change.
func (g *GresLines) isSameForAllNodes() bool {
	site := g.site
	namesDevices := slices.ContainsFunc(slurm.LinesOf(site.Gres.Unscoped(), slurm.GPU),
		func(line *slurm.GresLine) bool { return line.Files != nil })
	first := g.changes[0]
	isLoneNode := slices.Equal(site.Conf.Nodes, []string{first.Node}) && len(site.Gres.Unscoped()) > 0
	if !namesDevices && !isLoneNode || len(site.Gres.Nodes()) > 0 || site.Dynamic() {
		return false
	}
	for _, c := range g.changes {
		if !slices.Equal(c.Drop, first.Drop) || !slices.Equal(c.Add, first.Add) || c.Detector != first.Detector {
			return false
		}
	}
	return len(g.otherGPUNodes()) == 0
}

// otherGPUNodes returns the nodes that read the file, do not change, and may have GPUs of any vendor.
func (g *GresLines) otherGPUNodes() []string {
	others := slices.Clone(g.users)
	isChanged := make(map[string]bool, len(g.changes))
	for _, c := range g.changes {
		isChanged[c.Node] = true
	}
	for _, name := range slices.Concat(g.site.Conf.Nodes, g.site.Gres.Nodes()) {
		def := g.site.Conf.Def(name)
		mayHaveGPUs := def == nil || def.Offers.Of(slurm.GPU).Total() > 0
		if mayHaveGPUs && !isChanged[name] && !g.NotFor[name] {
			others = append(others, name)
		}
	}
	return others
}

// note records which old lines a node leaves and joins.
func (g *GresLines) note(c NodeChange) {
	for _, line := range c.Drop {
		g.leaving.Add(line, c.Node)
		if !line.Scoped {
			g.needScope[strings.ToLower(line.Name)] = true
		}
	}
	for _, line := range c.Join {
		g.joining.Add(line, c.Node)
	}
	g.useUnscoped(c.Node, c.Drop)
	for _, added := range c.Add {
		g.replaced[added.Replaces] = true
		// Slurm reads lines without NodeName= first, which would move the new line behind them.
		if added.Line != nil && !added.Line.Scoped && added.Line.Name != "" {
			g.needScope[strings.ToLower(added.Line.Name)] = true
		}
	}
}

// delete removes a line. A comment that an admin wrote stays, on a line of its own.
func (g *GresLines) delete(line *slurm.GresLine) {
	if line.Comment == "" || line.HasGeneratedComment() || g.replaced[line] {
		g.editor.Replace(line.Statement)
	} else {
		g.editor.Replace(line.Statement, Text(line.Comment))
	}
}

// giveTo writes a line for those of its users that do not leave it, and for the nodes that join it.
func (g *GresLines) giveTo(line *slurm.GresLine, users []string, text Text) {
	isLeaving := hostlist.Set(g.leaving.Of(line))
	nodes := slices.DeleteFunc(slices.Clone(users), func(node string) bool { return isLeaving[node] })
	nodes = append(nodes, g.joining.Of(line)...)
	if len(nodes) == 0 {
		g.delete(line)
	} else {
		g.editor.Replace(line.Statement, text.ForNodes(hostlist.Compress(nodes)))
	}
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
	// Slurm ignores AutoDetect= on a line without NodeName=, and would obey it with one.
	g.giveTo(line, users, g.editor.Text(line.Statement).Without("AutoDetect"))
	return nil
}

// block is new lines that some nodes get in one place.
type block struct {
	place Place
	// lines are joined by a NUL, which no line can contain.
	lines string
	// sameNodes is the old line whose NodeName= the lines all have, or nil.
	sameNodes *slurm.GresLine
}

// blocksOf divides a node's new lines by their places.
func (g *GresLines) blocksOf(c NodeChange) (blocks []block) {
	var end Place
	for _, line := range g.site.Gres.For(c.Node) {
		if line.Scoped {
			end = Place{Line: line}
		}
	}
	for _, added := range c.Add {
		place := cmp.Or(added.Place, end)
		text := added.Text
		if old := added.Replaces; old != nil && !old.Scoped && old.AutoDetect != "" {
			text = text.Without("AutoDetect")
		}
		i := slices.IndexFunc(blocks, func(b block) bool { return b.place == place })
		if i < 0 {
			blocks = append(blocks, block{place: place, lines: string(text), sameNodes: added.Replaces})
			continue
		}
		blocks[i].lines += "\x00" + string(text)
		if blocks[i].sameNodes != added.Replaces {
			blocks[i].sameNodes = nil
		}
	}
	return blocks
}

// addLines writes the new lines. Nodes that get the same ones in the same place share them.
func (g *GresLines) addLines() {
	var blocks hostlist.Groups[block]
	for _, c := range g.changes {
		for _, b := range g.blocksOf(c) {
			blocks.Add(b, c.Node)
		}
	}
	heading := g.heading()
	for b, nodes := range blocks.All() {
		keepsNames := g.forAllNodes ||
			b.sameNodes != nil && slices.Equal(hostlist.Sorted(b.sameNodes.Nodes), hostlist.Sorted(nodes))
		list := nodes.String()
		var lines []Text
		for line := range strings.SplitSeq(b.lines, "\x00") {
			if keepsNames {
				lines = append(lines, Text(line))
			} else {
				lines = append(lines, Text(line).ForNodes(list))
			}
		}
		switch place := b.place; {
		case place.Line == nil:
			g.editor.Append(g.site.Gres.Path, slices.Concat(heading, lines)...)
			heading = nil
		case place.Before:
			g.editor.InsertBefore(place.Line.Statement, lines...)
		default:
			g.editor.InsertAfter(place.Line.Statement, lines...)
		}
	}
}

// heading sets the lines at the end of the file apart from other nodes'.
func (g *GresLines) heading() (lines []Text) {
	if !g.forAllNodes {
		lines = append(lines, "")
	}
	if g.Heading != "" {
		lines = append(lines, g.Heading)
	}
	return lines
}

// setReminders rewrites the comments that gain or lose a node, and adds the new ones at the end of the file.
func (g *GresLines) setReminders() {
	var leaving hostlist.Groups[*slurm.ReminderLine]
	var joining hostlist.Groups[slurm.Reminder]
	for _, c := range g.changes {
		var had []slurm.Reminder
		for _, line := range g.site.Gres.RemindersOf(c.Node) {
			had = append(had, line.Reminder)
			if !slices.Contains(c.Reminders, line.Reminder) {
				leaving.Add(line, c.Node)
			}
		}
		for _, reminder := range c.Reminders {
			if !slices.Contains(had, reminder) {
				joining.Add(reminder, c.Node)
			}
		}
	}
	isWritten := map[slurm.Reminder]bool{}
	for _, line := range g.site.Gres.Reminders {
		isLeaving := hostlist.Set(leaving.Of(line))
		nodes := slices.DeleteFunc(slices.Clone(line.Nodes), func(node string) bool { return isLeaving[node] })
		if !isWritten[line.Reminder] {
			nodes = append(nodes, joining.Of(line.Reminder)...)
		}
		isWritten[line.Reminder] = true
		if len(nodes) == 0 {
			g.editor.Replace(line.Statement)
		} else if !slices.Equal(nodes, line.Nodes) {
			g.editor.Replace(line.Statement, Text(line.CommentFor(nodes)))
		}
	}
	for reminder, nodes := range joining.All() {
		if !isWritten[reminder] {
			g.editor.Append(g.site.Gres.Path, Text(reminder.CommentFor(nodes)))
		}
	}
}
