package hostlist

import (
	"iter"
	"slices"
)

// Groups gathers nodes by a key. The zero value is ready to use.
type Groups[Key comparable] struct {
	order []Key
	nodes map[Key]Group
}

// Group is the nodes that have one key, in the order in which they were added.
type Group []string

// String returns the group as a hostlist.
func (g Group) String() string { return Compress(g) }

// Add puts nodes in the group for a key. Without nodes, it only makes sure that the group exists.
func (g *Groups[Key]) Add(key Key, nodes ...string) {
	if g.nodes == nil {
		g.nodes = map[Key]Group{}
	}
	group, known := g.nodes[key]
	if !known {
		g.order = append(g.order, key)
	}
	for _, node := range nodes {
		isRepeat := len(group) > 0 && group[len(group)-1] == node
		if node != "" && !isRepeat {
			group = append(group, node)
		}
	}
	g.nodes[key] = group
}

// Of returns the group for a key, which may be empty.
func (g *Groups[Key]) Of(key Key) Group { return g.nodes[key] }

// Len returns the number of groups.
func (g *Groups[Key]) Len() int { return len(g.order) }

// All yields the groups in the order in which their keys first came.
func (g *Groups[Key]) All() iter.Seq2[Key, Group] {
	return func(yield func(Key, Group) bool) {
		for _, key := range g.order {
			if !yield(key, g.nodes[key]) {
				return
			}
		}
	}
}

// Without returns the names that are not among some others, in their order.
func Without(names, others []string) Group {
	isOther := Set(others)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return isOther[name] })
}
