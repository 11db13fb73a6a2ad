package sitesync

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
	"gresgen/internal/slurm/generated"
	"gresgen/internal/text"
)

// edit returns the new text of each file that changes.
func (s *syncer) edit(changes []*change, hasOwnGresConf map[string]bool) (slurm.Files, error) {
	editor := edit.New(s.Site.Files)
	gresLines := editor.GresLines(s.Site)
	gresLines.NotFor = hasOwnGresConf
	gresLines.Heading = s.heading
	nodeLines := editor.NodeLines(s.Site.Conf)
	var newNames []string
	for _, c := range changes {
		newNames = append(newNames, c.newNames...)
		if c.inGresConf != nil {
			gresLines.Change(*c.inGresConf)
		} else if c.isNew || c.changesGres() {
			gresLines.Use(c.Name)
		}
		if !c.isNew && c.changesGres() {
			nodeLines.Set(c.Name, "Gres", c.gres)
		}
		if !c.isNew && c.changesFeatures() {
			nodeLines.Set(c.Name, "Features", c.features)
		}
	}
	if err := gresLines.Apply(); err != nil {
		return nil, err
	}
	isOld := func(c *change) bool { return !c.isNew }
	added := slices.DeleteFunc(slices.Clone(changes), isOld)
	if s.Like != "" {
		s.addLike(editor, nodeLines, added)
	} else {
		s.addNodeLines(nodeLines, added)
	}
	nodeLines.Apply()
	addGresTypes(editor, s.Site, newNames)
	s.tellOfNewNodes(added)
	files := editor.Changed()
	for _, path := range slices.Sorted(maps.Keys(s.Site.Files)) {
		content, isChanged := files[path]
		if mark, isForeign := generated.ForeignMark(s.Site.Files[path], content); isChanged && isForeign {
			s.notices.Warn("", path+": another tool seems to have generated the lines that change, since they follow "+text.Quote(mark),
				"make the same change there, or it will undo this one")
		}
		if !isChanged || !generated.HasHeader(content) {
			continue
		}
		files[path] = generated.WithoutRemarks(content)
		s.notices.Hint("", path+" was written by `gresgen --output`",
			"if that still runs, as it does in gresgen.service, put the same options in its config file")
	}
	return files, nil
}

func addGresTypes(editor *edit.Editor, site *slurm.Site, needed []string) {
	names := slices.Clone(site.GresTypes)
	for _, name := range needed {
		if !slices.Contains(names, name) {
			names = insertFromEnd(names, name, func(other string) bool { return compareGresNames(name, other) < 0 })
		}
	}
	if len(names) == len(site.GresTypes) {
		return
	}
	conf := site.Conf
	value := strings.Join(names, ",")
	if statement, found := conf.StatementWith("GresTypes"); found {
		editor.Set(statement, "GresTypes", value)
		return
	}
	line := edit.Text("GresTypes=" + value)
	for _, statement := range conf.Statements {
		if statement.File == conf.Path && statement.Pairs[0].Is("NodeName", "PartitionName") {
			editor.InsertBefore(statement, line)
			return
		}
	}
	editor.Append(conf.Path, line)
}

// compareGresNames puts GPUs first, then their shares, and then the other names in alphabetical order.
func compareGresNames(a, b string) int {
	rank := func(name string) int {
		return slices.Index([]string{slurm.Shard, slurm.MPS, slurm.GPU}, name)
	}
	return cmp.Or(rank(b)-rank(a), strings.Compare(a, b))
}

// insertFromEnd adds an item before those at the end of a list that it should precede. So
// the list comes out the same in whichever order nodes bring new items.
func insertFromEnd(list []string, item string, precedes func(other string) bool) []string {
	at := len(list)
	for at > 0 && precedes(list[at-1]) {
		at--
	}
	return slices.Insert(list, at, item)
}
