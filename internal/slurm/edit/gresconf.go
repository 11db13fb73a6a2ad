package edit

import (
	"slices"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// GresLines changes which gres.conf lines apply to which nodes. Nodes that it is not told
// about keep exactly the lines that they have. Each node is changed by itself, and the result
// is tidied afterwards, so changing the nodes in batches ends in the same text as changing all.
type GresLines struct {
	// NotFor are nodes that do not read the file, and so are not named when a line gets a NodeName=.
	NotFor map[string]bool
	// Heading is a comment for the lines of nodes that have none to stand beside.
	Heading Text

	site    *slurm.Site
	editor  *Editor
	changes []NodeChange
	// users are the nodes that Use has named.
	users []string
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

// Place is where new lines go: beside a line, or if Line is nil, after the node's other lines.
type Place struct {
	Line   *slurm.GresLine
	Before bool
}

// GresLines starts a change to a site's gres.conf. It takes effect with Apply.
func (e *Editor) GresLines(site *slurm.Site) *GresLines { return &GresLines{site: site, editor: e} }

// Change adds the change for one more node.
func (g *GresLines) Change(change NodeChange) { g.changes = append(g.changes, change) }

// Use says that a node relies on the lines without NodeName=, whatever its Gres= was.
// Should one of them get a NodeName=, that has this node.
func (g *GresLines) Use(node string) { g.users = append(g.users, node) }

// Apply passes the changes on to the editor.
func (g *GresLines) Apply() error {
	if len(g.changes) == 0 {
		return nil
	}
	readers := g.readers()
	switchesOff := g.switchGlobalDetectorOff(readers)
	for i := range g.changes {
		g.setDetector(&g.changes[i])
	}
	scoped, err := g.scopeChangedLines()
	if err != nil {
		return err
	}

	l := newLayout(g.editor, g.site.Gres, scoped, readers)
	isShared := g.isWrittenForAllNodes(readers)
	l.findTail(g.Heading, isShared)
	for _, change := range g.changes {
		l.move(change)
	}
	if switchesOff {
		l.rewrite(withoutOverride)
	}
	l.tidy()
	if isShared {
		g.unscopeIfAlike(l, readers)
	}
	l.write()
	return nil
}

// changedNodes returns the nodes that Change or Use has named.
func (g *GresLines) changedNodes() []string {
	nodes := slices.Clone(g.users)
	for _, c := range g.changes {
		nodes = append(nodes, c.Node)
	}
	return nodes
}

// readers returns the nodes that read the file, and may have GPUs of any vendor.
func (g *GresLines) readers() []string {
	nodes := g.changedNodes()
	for _, name := range slices.Concat(g.site.Conf.Nodes, g.site.Gres.Nodes()) {
		def := g.site.Conf.Def(name)
		mayHaveGPUs := def == nil || def.Offers.Of(slurm.GPU).Total() > 0
		if mayHaveGPUs && !g.NotFor[name] {
			nodes = append(nodes, name)
		}
	}
	return hostlist.Sorted(nodes)
}
