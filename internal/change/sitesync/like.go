package sitesync

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/internal/planner"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
	"gresgen/internal/text/hostlist"
)

// addLike gives new nodes the keys, NodeSets and partitions of another.
func (s *syncer) addLike(editor *edit.Editor, lines *edit.NodeLines, added []*change) {
	like := s.Site.Conf.Def(s.Like)
	var names []string
	for _, c := range added {
		names = append(names, c.Name)
		line, features := c.lineLike(like, editor.Text(like.Statement))
		lines.Add(like, c.Name, line)
		if len(features) > 0 {
			s.notices.Hint(c.Name, "the new node gets the features "+strings.Join(features, ",")+" from "+s.Like,
				"correct any that is not true of it, such as a rack's name")
		}
		for _, key := range []string{"NodeAddr", "NodeHostname", "BcastAddr"} {
			if like.Text(key) != "" {
				s.notices.Warn(c.Name, s.Like+" has "+key+"=, and the new node has none",
					"add it, unless the node's name leads to the right address")
			}
		}
	}
	for _, statement := range s.Site.Conf.Statements {
		if statement.IsPartitionLine() || statement.IsNodeSetLine() {
			list := statement.Value("Nodes")
			if longer := hostlist.AddBeside(list, s.Like, names); longer != list {
				editor.Set(statement, "Nodes", longer)
			}
		}
	}
}

// lineLike returns another node's line without what is its alone, and the features that are copied with it.
func (c *change) lineLike(like *slurm.NodeDef, line edit.Text) (edit.Text, []string) {
	for _, key := range []string{"NodeAddr", "NodeHostname", "BcastAddr", "State", "Reason"} {
		line = line.Without(key)
	}
	if len(slurm.ExpandList("Port", like.Value("Port"))) > 1 {
		line = line.Without("Port")
	}
	if state := like.Defaults["state"].Value; state != "" && !strings.EqualFold(state, "UNKNOWN") {
		line = line.With("State", "UNKNOWN")
	}
	if planner.CountsOf(c.planned) != like.Counts {
		for _, key := range []string{"Procs", "Boards", "Sockets", "SocketsPerBoard"} {
			line = line.Without(key)
		}
		for _, pair := range edit.Text(c.countKeys(like.Defaults)).Pairs() {
			line = line.With(pair.Key, pair.Value)
		}
	}
	// A site may keep some memory back from jobs, but not a third of it.
	fitsMemory := like.RealMemory <= c.Inv.MemoryMiB && c.Inv.MemoryMiB < like.RealMemory*3/2
	if like.RealMemory > 0 && !fitsMemory {
		line = line.With("RealMemory", strconv.Itoa(c.planned.RealMemory))
	}
	if !c.getsGresOf(like) {
		line = line.With("Gres", c.gres)
	}

	copied := slices.DeleteFunc(like.Features(), c.isFalseFeature)
	features := slices.Clone(copied)
	for _, feature := range c.planned.Features {
		if !slices.Contains(features, feature) {
			features = append(features, feature)
		}
	}
	if !slices.Equal(features, like.Features()) {
		line = line.With("Features", strings.Join(features, ","))
	}
	return line, copied
}
