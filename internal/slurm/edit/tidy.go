package edit

import (
	"cmp"
	"maps"
	"slices"
)

// The tidy pass. Equal lines join their hostlists, and the lines of a stretch come to stand in one order
// that depends only on which nodes have which lines. So it does not matter in what order nodes were changed.

// stretch is neighboring rows that are in the tidy order already. Only those are ever sorted, so an admin's
// own order is left alone.
type stretch struct {
	old []*row
	// isOpen says that the stretch changes. Only then are the other fields set.
	isOpen bool
	// rowsOf has each node's rows, and added are those that are new.
	rowsOf map[int][]placedRow
	added  []*row
	// tidied are the rows in their final order.
	tidied []*row
}

// placedRow is one of a node's rows. Their order is that in which Slurm numbers the node's devices.
type placedRow struct {
	*row
	position
}

// position is the index of an old row, and a side of it.
type position struct{ index, side int }

const (
	beforeLine = -1
	afterLine  = 1
)

// all returns the rows that the stretch has at the moment.
func (s *stretch) all() []*row {
	if s.tidied != nil {
		return s.tidied
	}
	return slices.Concat(s.old, s.added)
}

func stretchesOf(rows []*row) (stretches run) {
	setKeys(rows)
	for i, r := range rows {
		isOutOfOrder := i > 0 && compareKeys(r, rows[i-1]) < 0 && !sharesANode(r, rows[i-1])
		if i == 0 || isOutOfOrder {
			stretches = append(stretches, &stretch{})
		}
		r.stretch = stretches[len(stretches)-1]
		r.stretch.old = append(r.stretch.old, r)
	}
	return stretches
}

func compareKeys(a, b *row) int { return slices.Compare(a.key[:], b.key[:]) }

func sharesANode(a, b *row) bool {
	return slices.ContainsFunc(a.nodes, func(node int) bool {
		_, isThere := slices.BinarySearch(b.nodes, node)
		return isThere
	})
}

// setKeys orders rows by their first node, except that those which are linked by common nodes stay together.
func setKeys(rows []*row) {
	lower := map[int]int{}
	var lowest func(node int) int
	lowest = func(node int) int {
		if next, isLinked := lower[node]; isLinked {
			lower[node] = lowest(next)
			return lower[node]
		}
		return node
	}
	for _, r := range rows {
		for _, node := range r.nodes {
			if a, b := lowest(r.nodes[0]), lowest(node); a != b {
				lower[max(a, b)] = min(a, b)
			}
		}
	}
	for _, r := range rows {
		if len(r.nodes) > 0 {
			r.key = [2]int{lowest(r.nodes[0]), r.nodes[0]}
		}
	}
}

func (s *stretch) open() {
	if s.isOpen {
		return
	}
	s.isOpen = true
	s.rowsOf = map[int][]placedRow{}
	for _, r := range s.old {
		for _, node := range r.nodes {
			s.rowsOf[node] = append(s.rowsOf[node], placedRow{row: r, position: position{index: r.index}})
		}
	}
}

func (r *row) leave(node int) {
	r.stretch.open()
	r.stretch.rowsOf[node] = slices.DeleteFunc(r.stretch.rowsOf[node], func(p placedRow) bool { return p.row == r })
}

func (s *stretch) add(node int, r *row, at position) {
	s.open()
	s.added = append(s.added, r)
	s.rowsOf[node] = append(s.rowsOf[node], placedRow{row: r, position: at})
}

func (l *layout) tidy() {
	for _, r := range l.runs {
		open := slices.DeleteFunc(slices.Clone(r), func(s *stretch) bool { return !s.isOpen })
		for _, s := range open {
			s.join()
		}
		// A row that has to be split changes the keys, so its stretch is sorted once more.
		for len(open) > 0 {
			var rows []*row
			for _, s := range r {
				rows = append(rows, s.all()...)
			}
			setKeys(rows)
			open = slices.DeleteFunc(open, func(s *stretch) bool { return !s.sort() })
		}
	}
}

// join puts each node on a row that has its new text already, and gives every row its nodes.
func (s *stretch) join() {
	withText := map[Text][]*row{}
	for _, r := range s.old {
		withText[r.template()] = append(withText[r.template()], r)
	}
	keepsApart := s.isWrittenNodeByNode(len(withText))
	isAdded := map[Text]bool{}
	for _, r := range s.added {
		isAdded[r.text] = true
	}
	for _, r := range s.old {
		r.nodes = nil
	}
	s.added = nil
	for _, node := range slices.Sorted(maps.Keys(s.rowsOf)) {
		own := slices.DeleteFunc(s.rowsOf[node], func(p placedRow) bool { return p.text == "" })
		slices.SortStableFunc(own, func(a, b placedRow) int {
			return cmp.Or(cmp.Compare(a.position.index, b.position.index), a.side-b.side)
		})
		for i, placed := range own {
			if placed.stretch == nil && !keepsApart {
				own[i].row = cmp.Or(nearest(withText[placed.text], placed.row, own, node), placed.row)
			}
			if isAdded[placed.text] && own[i].stretch != nil && !keepsApart {
				own[i].row = firstLinked(withText[placed.text], own[i].row)
			}
			if own[i].row == placed.row && placed.stretch == nil {
				withText[placed.text] = append(withText[placed.text], placed.row)
				s.added = append(s.added, placed.row)
			}
			own[i].nodes = append(own[i].nodes, node)
		}
		s.rowsOf[node] = own
	}
}

// nearest returns which of some equal rows a node joins: the one that its new row is a copy of, or else the
// last that starts before the node, or else the first. It leaves out those that the node has, and may return nil.
func nearest(equal []*row, fresh *row, own []placedRow, node int) (best *row) {
	for _, r := range equal {
		switch {
		case slices.ContainsFunc(own, func(p placedRow) bool { return p.row == r }):
		case r.stretch != nil && r.source == fresh.source:
			return r
		case best == nil || r.key[1] <= node:
			best = r
		}
	}
	return best
}

// firstLinked returns the first of some equal rows that common nodes link with one of them. Such rows
// were split because their nodes needed different orders, which is decided anew.
func firstLinked(equal []*row, r *row) *row {
	return equal[slices.IndexFunc(equal, func(other *row) bool { return other.stretch != nil && other.key[0] == r.key[0] })]
}

// isWrittenNodeByNode recognizes an admin who gives each node lines of its own, even where they are equal.
func (s *stretch) isWrittenNodeByNode(texts int) bool {
	nodes := map[int]bool{}
	for _, r := range s.old {
		if len(r.nodes) > 1 {
			return false
		}
		nodes[r.nodes[0]] = true
	}
	// Once the first of two nodes is changed, their lines look like one that was split.
	return len(nodes) > 2 && texts < len(s.old)
}

// sort keeps each node's rows in their order, and otherwise takes the row with the lowest key.
// It reports whether it had to split a row for that.
func (s *stretch) sort() (isSplit bool) {
	s.tidied = []*row{}
	sorted := make(map[int][]placedRow, len(s.rowsOf))
	// ready has the rows that can come next, with the lowest key last.
	var ready []*row
	// waiting has, for each row, the nodes that have it next.
	waiting := map[*row][]int{}
	advance := func(node int) {
		if len(s.rowsOf[node]) == 0 {
			return
		}
		next := s.rowsOf[node][0].row
		s.rowsOf[node] = s.rowsOf[node][1:]
		waiting[next] = append(waiting[next], node)
		if len(waiting[next]) == len(next.nodes) {
			at, _ := slices.BinarySearchFunc(ready, next, func(a, b *row) int { return compareKeys(b, a) })
			ready = slices.Insert(ready, at, next)
		}
	}
	for _, node := range slices.Backward(slices.Sorted(maps.Keys(s.rowsOf))) {
		advance(node)
	}
	for len(waiting) > 0 {
		if len(ready) == 0 {
			ready = append(ready, splitFirst(waiting))
			isSplit = true
		}
		next := ready[len(ready)-1]
		ready = ready[:len(ready)-1]
		s.tidied = append(s.tidied, next)
		delete(waiting, next)
		for _, node := range next.nodes {
			sorted[node] = append(sorted[node], placedRow{row: next})
			advance(node)
		}
	}
	s.rowsOf = sorted
	return isSplit
}

// splitFirst is for nodes that need the same lines in different orders. It gives
// the nodes that are waiting for one of those lines a row of their own.
func splitFirst(waiting map[*row][]int) *row {
	waitsFor := map[int]*row{}
	for r, nodes := range waiting {
		for _, node := range nodes {
			waitsFor[node] = r
		}
	}
	// Each row waits for a node that waits for another row, and that leads into a circle.
	blocked := waitsFor[slices.Min(slices.Collect(maps.Keys(waitsFor)))]
	var path []*row
	for !slices.Contains(path, blocked) {
		path = append(path, blocked)
		late := slices.IndexFunc(blocked.nodes, func(node int) bool { return waitsFor[node] != blocked })
		blocked = waitsFor[blocked.nodes[late]]
	}
	// The way in depends on nodes outside the circle, which may be changed earlier or later.
	circle := path[slices.Index(path, blocked):]
	blocked = slices.MinFunc(circle, func(a, b *row) int { return slices.Min(waiting[a]) - slices.Min(waiting[b]) })
	part := *blocked
	part.nodes = slices.Sorted(slices.Values(waiting[blocked]))
	blocked.nodes = slices.DeleteFunc(slices.Clone(blocked.nodes), func(node int) bool {
		_, isInPart := slices.BinarySearch(part.nodes, node)
		return isInPart
	})
	blocked.key[1] = blocked.nodes[0]
	delete(waiting, blocked)
	return &part
}
