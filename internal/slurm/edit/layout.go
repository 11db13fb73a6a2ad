package edit

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// layout is the lines of gres.conf that name nodes, while nodes move between them.
type layout struct {
	editor *Editor
	gres   *slurm.GresConf
	// names are all nodes in sorted order. A node is known by its index there.
	names   []string
	indexOf map[string]int

	rows []*row
	// rowAt is keyed by the place of a row's statement.
	rowAt map[slurm.Pos]*row
	runs  []run

	// tail gets the lines of nodes that have none. If it is new, it is written after header, and footer ends the file.
	tail   *stretch
	header []Text
	footer Text
}

// row is a line or a reminder.
type row struct {
	// text has anyNodes for its hostlist, so that it is equal for lines that can be joined.
	text       Text
	isReminder bool
	nodes      []int
	// key is the row's place in the tidy order.
	key [2]int

	// source is the statement that the row is, or is made from, and listed are the nodes which that names.
	source *slurm.Statement
	listed []string
	// stretch and index say where an old row stands. written is its text if that needs no change.
	stretch *stretch
	index   int
	written Text
	// ownComment is what an admin has written at its end.
	ownComment string
}

// anyNodes stands for a hostlist. No file that Slurm can read has this character.
const anyNodes = "\x00"

// run is rows that have nothing between them, not even a blank line.
type run []*stretch

// newLayout takes the lines without NodeName= that get one, with their nodes.
func newLayout(editor *Editor, gres *slurm.GresConf, scoped map[*slurm.GresLine][]string, readers []string) *layout {
	l := &layout{editor: editor, gres: gres, indexOf: map[string]int{}, rowAt: map[slurm.Pos]*row{}}
	names := slices.Concat(readers, gres.Nodes())
	for _, reminder := range gres.Reminders {
		names = append(names, reminder.Nodes...)
	}
	for _, users := range scoped {
		names = append(names, users...)
	}
	l.names = hostlist.Sorted(names)
	for i, name := range l.names {
		l.indexOf[name] = i
	}

	for _, line := range gres.Lines {
		users, getsNames := scoped[line]
		r := &row{source: &line.Statement, listed: line.Nodes}
		if line.HasOwnComment() {
			r.ownComment = line.Comment
		}
		switch {
		case getsNames:
			r.text = withAnyNodes(editor.Text(line.Statement), line)
			l.addRow(r, users)
		case len(line.Nodes) > 0:
			r.written = editor.Text(line.Statement)
			l.addRow(r, line.Nodes)
		}
	}
	for _, line := range gres.Reminders {
		r := &row{source: &line.Statement, listed: line.Nodes, isReminder: true, written: editor.Text(line.Statement)}
		r.text = Text(line.CommentFor(anyNodes))
		l.addRow(r, line.Nodes)
	}
	l.findRuns()
	return l
}

// withAnyNodes prepares the text of a line that is made from another, which may be nil.
func withAnyNodes(text Text, from *slurm.GresLine) Text {
	// Slurm ignores AutoDetect= on a line without NodeName=, and would obey it with one.
	if from != nil && !from.Scoped && from.AutoDetect != "" {
		text = text.Without("AutoDetect")
	}
	return text.ForNodes(anyNodes)
}

// template returns the row's text, which for most old rows is never needed.
func (r *row) template() Text {
	if r.text == "" && r.written != "" {
		r.text = r.written.ForNodes(anyNodes)
	}
	return r.text
}

func (l *layout) addRow(r *row, nodes []string) {
	r.nodes = l.indexesOf(nodes)
	l.rows = append(l.rows, r)
	l.rowAt[r.source.Pos] = r
}

func (l *layout) indexesOf(nodes []string) []int {
	indexes := make([]int, len(nodes))
	for i, node := range nodes {
		indexes[i] = l.indexOf[node]
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

func (l *layout) findRuns() {
	slices.SortFunc(l.rows, func(a, b *row) int {
		return cmp.Or(strings.Compare(a.source.File, b.source.File), a.source.Start-b.source.Start)
	})
	start := 0
	for i, r := range l.rows {
		r.index = i
		if i+1 == len(l.rows) || !isRightBefore(*r.source, *l.rows[i+1].source) {
			l.runs = append(l.runs, stretchesOf(l.rows[start:i+1]))
			start = i + 1
		}
	}
	for _, r := range l.rows {
		if r.written == "" {
			r.stretch.open()
		}
	}
}

func isRightBefore(a, b slurm.Statement) bool { return a.File == b.File && a.End == b.Start }

// findTail chooses the place for nodes without lines: below the heading, or in a file
// that is written for all nodes, at its end.
func (l *layout) findTail(heading Text, isShared bool) {
	title, hasTitle := findComment(l.gres, heading)
	marker, isMarked := findComment(l.gres, whileNodesDiffer)
	for _, r := range l.runs {
		last := r[len(r)-1]
		end := *last.old[len(last.old)-1].source
		isLast := end.File == l.gres.Path && end.End == len(l.editor.files[end.File])
		if hasTitle && isRightBefore(title, *r[0].old[0].source) || isShared && (isLast || isRightBefore(end, marker)) {
			l.tail = last
			return
		}
	}
	l.tail = &stretch{}
	l.runs = append(l.runs, run{l.tail})
	if !isShared {
		l.header = []Text{"", heading}
	} else if !isMarked && !namesDevicesForAll(l.gres) {
		l.header = []Text{heading}
	}
}

// move takes a node off its dropped rows, and puts it on its new ones.
func (l *layout) move(c NodeChange) {
	node := l.indexOf[c.Node]
	var last *row
	for _, line := range l.gres.For(c.Node) {
		last = cmp.Or(l.rowAt[line.Pos], last)
	}
	for _, line := range c.Drop {
		l.rowAt[line.Pos].leave(node)
	}

	// atEnd is where lines go that have no place of their own.
	atEnd := func(side int) (*stretch, position) {
		if last == nil {
			return l.tail, position{index: len(l.rows), side: side}
		}
		return last.stretch, position{index: last.index, side: side}
	}
	for _, added := range c.Add {
		fresh := &row{text: withAnyNodes(added.Text, added.Replaces)}
		if added.Replaces != nil {
			fresh.source = &added.Replaces.Statement
			fresh.listed = added.Replaces.Nodes
		}
		s, at := atEnd(afterLine)
		if added.Line != nil {
			beside := l.rowAt[added.Line.Pos]
			s, at = beside.stretch, position{index: beside.index, side: afterLine}
			last = cmp.Or(last, beside)
		}
		if added.Before {
			at.side = beforeLine
		}
		s.add(node, fresh, at)
	}

	var had []slurm.Reminder
	for _, line := range l.gres.RemindersOf(c.Node) {
		had = append(had, line.Reminder)
		if !slices.Contains(c.Reminders, line.Reminder) {
			l.rowAt[line.Pos].leave(node)
		}
	}
	for _, reminder := range c.Reminders {
		if !slices.Contains(had, reminder) {
			s, _ := atEnd(afterLine)
			s.add(node, &row{text: Text(reminder.CommentFor(anyNodes)), isReminder: true}, position{index: math.MaxInt})
		}
	}
}

// rewrite changes the text of every line. One that becomes empty goes.
func (l *layout) rewrite(change func(Text) Text) {
	for s := range l.stretches {
		for _, r := range s.all() {
			if r.isReminder {
				continue
			}
			if text := change(r.template()); text != r.text {
				s.open()
				r.text = text
				r.written = ""
			}
		}
	}
}

func (l *layout) stretches(yield func(*stretch) bool) {
	for _, r := range l.runs {
		for _, s := range r {
			if !yield(s) {
				return
			}
		}
	}
}

// isAlikeFor reports whether every line is for all of some nodes.
func (l *layout) isAlikeFor(nodes []string) bool {
	for s := range l.stretches {
		if slices.ContainsFunc(s.all(), func(r *row) bool { return !r.isReminder && len(r.nodes) < len(nodes) }) {
			return false
		}
	}
	return true
}

// write passes the stretches that have changed on to the editor.
func (l *layout) write() {
	for s := range l.stretches {
		if !s.isOpen {
			continue
		}
		lines := l.textOf(s)
		if len(s.old) == 0 {
			l.editor.Append(l.gres.Path, slices.Concat(l.header, lines)...)
			continue
		}
		// Lines that stay keep their own line ends, which in some files differ.
		old := s.old
		for len(old) > 1 && len(lines) > 0 && lines[0] == l.editor.Text(*old[0].source) {
			old, lines = old[1:], lines[1:]
		}
		for len(old) > 1 && len(lines) > 0 && lines[len(lines)-1] == l.editor.Text(*old[len(old)-1].source) {
			old, lines = old[:len(old)-1], lines[:len(lines)-1]
		}
		all := *old[0].source
		all.End = old[len(old)-1].source.End
		l.editor.Replace(all, lines...)
	}
	if l.footer != "" {
		l.editor.Append(l.gres.Path, l.footer)
	}
}

func (l *layout) textOf(s *stretch) (lines []Text) {
	for _, r := range s.all() {
		keepsNodes := len(r.listed) >= len(r.nodes) && slices.Equal(r.nodes, l.indexesOf(r.listed))
		var list string
		switch {
		case r.template() == "":
			continue
		case keepsNodes && r.written != "":
			lines = append(lines, r.written)
			continue
		case keepsNodes && !r.isReminder:
			list = r.source.Pairs[0].Value
		default:
			names := make([]string, len(r.nodes))
			for i, node := range r.nodes {
				names[i] = l.names[node]
			}
			list = hostlist.Compress(names)
		}
		lines = append(lines, Text(strings.Replace(string(r.text), anyNodes, list, 1)))
	}
	// What an admin wrote at the end of a line outlives the line.
	for _, r := range s.old {
		hasComment := func(line Text) bool { return strings.Contains(string(line), r.ownComment) }
		if len(r.nodes) == 0 && r.ownComment != "" && !slices.ContainsFunc(lines, hasComment) {
			lines = append(lines, Text(r.ownComment))
		}
	}
	return lines
}
