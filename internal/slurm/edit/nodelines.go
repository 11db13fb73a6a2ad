package edit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// NodeLines changes keys of single nodes in slurm.conf. It splits a line where its
// nodes come to differ, and merges lines that become equal, keeping the order of nodes.
type NodeLines struct {
	conf   *slurm.Conf
	editor *Editor
	byNode map[string][]slurm.Pair
	// added are the new nodes that follow each line.
	added map[*slurm.NodeDef][]*piece
	// end stands for the end of a slurm.conf that has no node line.
	end *slurm.NodeDef
}

// NodeLines starts a change to a site's node lines. It takes effect with Apply.
func (e *Editor) NodeLines(conf *slurm.Conf) *NodeLines {
	size := len(e.files[conf.Path])
	return &NodeLines{
		conf:   conf,
		editor: e,
		byNode: map[string][]slurm.Pair{},
		added:  map[*slurm.NodeDef][]*piece{},
		end:    &slurm.NodeDef{Statement: slurm.Statement{Pos: slurm.Pos{File: conf.Path}, Start: size, End: size}},
	}
}

// Set gives one node's key a value. An empty value removes the key.
func (n *NodeLines) Set(node, key, value string) {
	n.byNode[node] = append(n.byNode[node], slurm.Pair{Key: key, Value: value})
}

// removal is the change of a node that is to go.
var removal = []slurm.Pair{{Key: "NodeName"}}

// Remove takes a node off its line.
func (n *NodeLines) Remove(node string) { n.byNode[node] = removal }

// Add gives a new node the keys in a text, whose own NodeName= is replaced. The node joins a line that has
// those keys. If there is none, it goes after another line, or if that is nil, at the end of slurm.conf.
func (n *NodeLines) Add(after *slurm.NodeDef, node string, text Text) {
	after = cmp.Or(after, n.end)
	text = text.With("NodeName", node)
	lists := listsOf(slurm.Statement{Pairs: text.Pairs()}, 1)
	added := &piece{def: after, longest: after, text: text, lists: lists, changed: true, isNew: true}
	_, added.comment = slurm.CutComment(string(text[strings.LastIndexByte(string(text), '\n')+1:]))
	keys := added.sharedKeys()
	// Lines of earlier new nodes stand right after the one that they follow.
	for _, def := range n.conf.Defs[max(slices.Index(n.conf.Defs, after), 0):] {
		old := &piece{def: def, text: n.editor.Text(def.Statement), lists: listsOf(def.Statement, len(def.Names))}
		if def != added.def && !areAdjacent(after, def) {
			break
		}
		after = def
		if def.Comment == added.comment && maps.Equal(old.sharedKeys(), keys) {
			added.def = def
			break
		}
	}
	n.added[added.def] = append(n.added[added.def], added)
}

// piece is a run of nodes that will share a line.
type piece struct {
	// def is the line in whose place the piece will stand.
	def *slurm.NodeDef
	// text has the right keys, except that its lists are not yet those in lists.
	text  Text
	lists map[string][]string
	// longest is the line with the most nodes that went into the piece. It shows best how lists are written.
	longest *slurm.NodeDef
	// changed says that text is not as the admin wrote it.
	changed bool
	// endChanged says that the last of the nodes has changed. Lines that were equal
	// all along are apart on purpose, so only such a piece merges with the next.
	endChanged bool
	isNew      bool
	// comment is the one at the end of the text.
	comment string
}

// Apply passes the changes on to the editor.
func (n *NodeLines) Apply() {
	defs := n.conf.Defs
	if len(n.added[n.end]) > 0 {
		defs = []*slurm.NodeDef{n.end}
	}
	hasChange := make([]bool, len(defs))
	for i, def := range defs {
		isSet := func(name string) bool { return n.byNode[name] != nil }
		hasChange[i] = slices.ContainsFunc(def.Names, isSet) || n.added[def] != nil
	}
	var pieces []*piece
	touched := map[*slurm.NodeDef][]Text{}
	for i, def := range defs {
		besideChange := i > 0 && hasChange[i-1] || i+1 < len(defs) && hasChange[i+1]
		if !hasChange[i] && !besideChange {
			continue
		}
		touched[def] = nil
		for k, next := range append(n.split(def), n.added[def]...) {
			follows := k > 0 || i > 0 && isTouched(touched, defs[i-1]) && areAdjacent(defs[i-1], def)
			if !follows || len(pieces) == 0 || !pieces[len(pieces)-1].absorb(next) {
				pieces = append(pieces, next)
			}
		}
	}
	for _, p := range pieces {
		touched[p.def] = append(touched[p.def], p.finish())
	}
	for def, lines := range touched {
		if def == n.end {
			n.editor.Append(def.File, lines...)
		} else {
			n.editor.Replace(def.Statement, lines...)
		}
	}
}

func isTouched(touched map[*slurm.NodeDef][]Text, def *slurm.NodeDef) bool {
	_, is := touched[def]
	return is
}

// areAdjacent reports whether nothing, not even a blank line, stands between two lines.
func areAdjacent(a, b *slurm.NodeDef) bool { return a.File == b.File && a.End == b.Start }

// split cuts a line into runs of nodes that get the same change.
func (n *NodeLines) split(def *slurm.NodeDef) []*piece {
	text := n.editor.Text(def.Statement)
	lists := listsOf(def.Statement, len(def.Names))
	var pieces []*piece
	for start := 0; start < len(def.Names); {
		change := n.byNode[def.Names[start]]
		end := start + 1
		for end < len(def.Names) && slices.Equal(n.byNode[def.Names[end]], change) {
			end++
		}
		if slices.Equal(change, removal) {
			start = end
			continue
		}
		p := &piece{def: def, longest: def, text: withKeys(text, def, change), lists: map[string][]string{}}
		p.comment = def.Comment
		p.changed = p.text != text
		p.endChanged = p.changed
		for key, values := range lists {
			p.lists[key] = slices.Clone(values[start:end])
		}
		pieces = append(pieces, p)
		start = end
	}
	return pieces
}

// listsOf returns each node's value for the line's keys that can be lists.
func listsOf(statement slurm.Statement, nodes int) map[string][]string {
	lists := map[string][]string{}
	for _, key := range slurm.ListKeys {
		pair, given := statement.Find(key)
		if !given {
			continue
		}
		values := slurm.ExpandList(key, pair.Value)
		// A single value applies to every node.
		for len(values) > 0 && len(values) < nodes {
			values = append(values, values[len(values)-1])
		}
		if len(values) > 0 {
			lists[key] = values[:nodes]
		}
	}
	return lists
}

// withKeys sets keys on a line. One whose value NodeName=DEFAULT gives is left to that.
func withKeys(text Text, def *slurm.NodeDef, change []slurm.Pair) Text {
	for _, pair := range change {
		if pair.Value == def.Defaults[slurm.NodeKeyName(pair.Key)].Value {
			text = text.Without(pair.Key)
		} else {
			text = text.With(pair.Key, pair.Value)
		}
	}
	return text
}

// absorb adds the next piece's nodes to this one, if they now have the same line.
func (p *piece) absorb(next *piece) bool {
	mayMerge := p.endChanged || next.changed
	if !mayMerge || p.comment != next.comment || !maps.Equal(p.sharedKeys(), next.sharedKeys()) {
		return false
	}
	if p.changed && !next.changed {
		p.text = next.text
		p.changed = false
	}
	// The piece takes the later line's place, and so its line end, which the last line of a file may lack.
	p.def = next.def
	if len(next.longest.Names) > len(p.longest.Names) {
		p.longest = next.longest
	}
	p.endChanged = next.endChanged
	// New nodes may come in any order. A line with addresses pairs them with its names, and so keeps its order.
	staysSorted := next.isNew && len(p.lists) == 1 && slices.IsSortedFunc(p.lists["NodeName"], hostlist.Compare)
	for key := range p.lists {
		p.lists[key] = append(p.lists[key], next.lists[key]...)
	}
	if staysSorted {
		slices.SortFunc(p.lists["NodeName"], hostlist.Compare)
	}
	return true
}

// sharedKeys returns the values that apply to all of the piece's nodes. For a list
// it only says that there is one.
func (p *piece) sharedKeys() map[string]string {
	keys := map[string]string{}
	for key, setting := range p.def.Defaults {
		keys[key] = setting.Value
	}
	for _, pair := range p.text.Pairs() {
		keys[slurm.NodeKeyName(pair.Key)] = pair.Value
	}
	for key := range p.lists {
		keys[slurm.NodeKeyName(key)] = "a list"
	}
	return keys
}

// finish writes the lists into the text, except those that it already has.
func (p *piece) finish() Text {
	text := p.text
	written := slurm.Statement{Pairs: text.Pairs()}
	sameNodes := slices.Equal(slurm.ExpandList("NodeName", written.Value("NodeName")), p.lists["NodeName"])
	for key, values := range p.lists {
		if !sameNodes {
			text = text.With(key, joinList(key, values, p.longest.Value(key)))
		}
	}
	return text
}

// joinList writes values in the style of an old value of the same key.
func joinList(key string, values []string, old string) string {
	if !slices.ContainsFunc(values, func(value string) bool { return value != values[0] }) {
		return values[0]
	}
	list := hostlist.Join(values, hostlist.HasSuffixes(old))
	rangeWithoutBrackets := key == "Port" && !strings.Contains(old, "[") && strings.ContainsAny(old, "-,")
	if rangeWithoutBrackets {
		return strings.Trim(list, "[]")
	}
	return list
}
