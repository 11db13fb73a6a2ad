package sitesync

import (
	"slices"
	"strings"

	"gresgen/internal/edit"
	"gresgen/internal/guard"
	"gresgen/internal/slurm"
)

// edit returns the new text of each file that changes.
func (s *syncer) edit(changes []*change) (slurm.Files, error) {
	editor := edit.New(s.Site.Files)
	gresLines := editor.GresLines(s.Site)
	gresLines.Heading = []edit.Text{""}
	gresLines.ForAllNodes = s.isSameForAllNodes(changes)
	gresLines.NotFor = s.withOwnFiles
	nodeLines := editor.NodeLines(s.Site.Conf)
	for _, c := range changes {
		c.editGresLines(editor, gresLines, s.Site.Gres.Path)
		if c.isNew {
			continue
		}
		if c.changesGres() {
			nodeLines.Set(c.Name, "Gres", c.gres)
		}
		if c.changesFeatures() {
			nodeLines.Set(c.Name, "Features", c.features)
		}
	}
	if err := gresLines.Apply(); err != nil {
		return nil, err
	}
	nodeLines.Apply()
	s.addGresTypes(editor, s.missingGresTypes(changes))
	s.addNodeLines(editor, changes)

	files := editor.Changed()
	for path, content := range files {
		if !guard.HasGeneratedHeader(content) {
			continue
		}
		s.notices.Hint("", path+" was written by `gresgen --output`; if that still runs, as it does in "+
			"gresgen.service, put the same options in its config file")
		if slices.ContainsFunc(changes, (*change).changesGres) {
			files[path] = withoutNodeLineComments(content)
		}
	}
	return files, nil
}

// withoutNodeLineComments removes what a generated header says about slurm.conf, which is no longer true.
func withoutNodeLineComments(content string) string {
	var kept strings.Builder
	for line := range strings.Lines(content) {
		if !strings.HasPrefix(line, "# The node line needs ") && !strings.HasPrefix(line, "# slurm.conf needs ") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// isSameForAllNodes reports whether gres.conf can stay without NodeName=: it has
// none now, and every GPU node gets the same change.
func (s *syncer) isSameForAllNodes(changes []*change) bool {
	hasUnscopedGPUs := len(slurm.LinesOf(s.Site.Gres.Unscoped(), slurm.GPU)) > 0
	if !hasUnscopedGPUs || len(s.Site.Gres.Nodes()) > 0 || s.Site.Dynamic() {
		return false
	}
	first := changes[0]
	isChanged := map[string]bool{}
	for _, c := range changes {
		isChanged[c.Name] = true
		sameLines := slices.Equal(c.lines.drop, first.lines.drop) && slices.Equal(c.lines.add, first.lines.add)
		if !sameLines || c.lines.setsDetector != first.lines.setsDetector {
			return false
		}
	}
	return !slices.ContainsFunc(s.Site.Conf.Nodes, func(name string) bool {
		return !isChanged[name] && !s.withOwnFiles[name] && s.Site.Conf.Def(name).Offers.Of(slurm.GPU).Total() > 0
	})
}

func (c *change) editGresLines(editor *edit.Editor, lines *edit.GresLines, gresConf string) {
	name := c.Name
	for _, line := range c.lines.drop {
		lines.Remove(name, line)
	}
	for _, line := range c.lines.join {
		lines.Join(name, line)
	}
	end := edit.Place{File: gresConf}
	for _, line := range c.linesAfter(lineChanges{}) {
		if line.Scoped {
			end = edit.Place{Line: line}
		} else if line.Name != "" && !slices.Contains(c.lines.drop, line) {
			// Should the line get a NodeName=, that must have this node, whatever its Gres= was.
			lines.Join(name, line)
		}
	}
	placeOf := func(line newLine) edit.Place {
		switch {
		case line.before != nil:
			return edit.Place{Line: line.before, Before: true}
		case line.after != nil:
			return edit.Place{Line: line.after}
		}
		return end
	}
	if c.lines.setsDetector {
		place := end
		if len(c.lines.add) > 0 {
			place = placeOf(c.lines.add[0])
		}
		c.setDetector(editor, lines, place)
	}
	for _, line := range c.lines.add {
		lines.Add(name, placeOf(line), edit.Text(line.String()))
	}
}

// setDetector replaces the node's own AutoDetect=, or the global one if the change is for all nodes.
func (c *change) setDetector(editor *edit.Editor, lines *edit.GresLines, place edit.Place) {
	name := c.Name
	value := c.autoDetect
	isSet := false
	for _, line := range c.linesAfter(c.lines) {
		text := editor.Text(line.Statement)
		switch {
		case line.Global() && lines.ForAllNodes:
			editor.Replace(line.Statement, text.With("AutoDetect", value))
			isSet = true
		case line.Scoped && line.AutoDetect != "":
			lines.Remove(name, line)
			lines.Add(name, edit.Place{Line: line}, text.With("AutoDetect", value).Without("NodeName"))
			isSet = true
		}
	}
	if !isSet {
		lines.Add(name, place, edit.Text("AutoDetect="+value))
	}
}

func (s *syncer) missingGresTypes(changes []*change) (missing []string) {
	for _, c := range changes {
		gres, _ := slurm.ParseGres(c.gres)
		planned, _ := slurm.ParseGres(c.planned.Gres)
		for _, name := range planned.Names() {
			isKnown := slices.Contains(s.Site.GresTypes, name) || slices.Contains(missing, name)
			if !isKnown && len(gres.Of(name)) > 0 {
				missing = append(missing, name)
			}
		}
	}
	return missing
}

func (s *syncer) addGresTypes(editor *edit.Editor, missing []string) {
	if len(missing) == 0 {
		return
	}
	conf := s.Site.Conf
	value := strings.Join(slices.Concat(s.Site.GresTypes, missing), ",")
	for _, statement := range slices.Backward(conf.Statements) {
		if _, found := statement.Find("GresTypes"); found {
			editor.Replace(statement, editor.Text(statement).With("GresTypes", value))
			return
		}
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
