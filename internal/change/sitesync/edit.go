package sitesync

import (
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
	"gresgen/internal/slurm/generated"
)

// edit returns the new text of each file that changes. Elsewhere are the nodes that read another gres.conf.
func (s *syncer) edit(changes []*change, elsewhere map[string]bool) (slurm.Files, error) {
	editor := edit.New(s.Site.Files)
	gresLines := editor.GresLines(s.Site)
	gresLines.NotFor = elsewhere
	if s.migrates() {
		gresLines.Heading = "# Explicit GPUs, from `gresgen migrate`."
	}
	nodeLines := editor.NodeLines(s.Site.Conf)
	for _, c := range changes {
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
		s.addNodeLines(editor, added)
	}
	nodeLines.Apply()
	s.addGresTypes(editor, changes)
	s.tellOfNewNodes(added)
	files := editor.Changed()
	for _, path := range slices.Sorted(maps.Keys(s.Site.Files)) {
		content, isChanged := files[path]
		if !isChanged || !generated.HasHeader(content) {
			continue
		}
		files[path] = generated.WithoutRemarks(content)
		s.notices.Hint("", path+" was written by `gresgen --output`",
			"if that still runs, as it does in gresgen.service, put the same options in its config file")
	}
	return files, nil
}

func (s *syncer) addGresTypes(editor *edit.Editor, changes []*change) {
	names := slices.Clone(s.Site.GresTypes)
	for _, c := range changes {
		gres, _ := slurm.ParseGres(c.gres)
		planned, _ := slurm.ParseGres(c.planned.Gres)
		for _, name := range planned.Names() {
			if !slices.Contains(names, name) && len(gres.Of(name)) > 0 && !s.migrates() {
				names = append(names, name)
			}
		}
	}
	if len(names) == len(s.Site.GresTypes) {
		return
	}
	conf := s.Site.Conf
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
