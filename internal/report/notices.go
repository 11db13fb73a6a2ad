// Package report words what migrate and sync tell the admin: notices about many
// nodes, and the steps that roll a change out.
package report

import (
	"slices"

	"gresgen/generator"
	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// Notices gathers notices, each once, with the nodes that it is about. The zero value is ready to use.
type Notices struct {
	order []generator.Notice
	nodes map[generator.Notice][]string
}

// Warn adds a warning about a node. Node is "" for one about the whole site, and may be a hostlist.
func (n *Notices) Warn(node, message string) {
	n.Add(node, generator.Notice{Level: generator.Warning, Text: message})
}

// Hint is Warn for something that needs no action.
func (n *Notices) Hint(node, message string) {
	n.Add(node, generator.Notice{Level: generator.Hint, Text: message})
}

// Add adds a notice of either level.
func (n *Notices) Add(node string, notice generator.Notice) {
	if n.nodes == nil {
		n.nodes = map[generator.Notice][]string{}
	}
	if n.nodes[notice] == nil {
		n.order = append(n.order, notice)
	}
	n.nodes[notice] = append(n.nodes[notice], node)
}

// All returns the notices in the order in which they came. For a single node, its name would be only noise.
func (n *Notices) All(withNodes bool) []generator.Notice {
	notices := slices.Clone(n.order)
	for i, notice := range notices {
		if nodes := hostlist.Compress(n.nodes[notice]); withNodes && nodes != "" {
			notice.Text = nodes + ": " + notice.Text
		}
		notices[i].Text = text.Line(notice.Text)
	}
	return notices
}

// WarnOfMissingInventories names the GPU nodes that a run with a whole fleet left alone.
func (n *Notices) WarnOfMissingInventories(nodes []string) {
	if len(nodes) > 0 {
		n.Warn("", "these GPU nodes have no inventory, and are left as they are: "+hostlist.Compress(nodes))
	}
}
