package migrate

import (
	"slices"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
)

// editor changes the text of a site's gres.conf files, and no more of it than
// the migrated nodes need.
type editor struct {
	site     *slurm.Site
	nodes    []*node
	migrated map[string]bool
	// scoped says that the new lines carry NodeName=.
	scoped bool

	replaced map[slurm.Pos]replacement
	appended map[string][]string // by file
}

type replacement struct {
	lastLine int
	lines    []string
}

func newEditor(site *slurm.Site, nodes []*node) *editor {
	e := &editor{site: site, nodes: nodes, migrated: map[string]bool{}, replaced: map[slurm.Pos]replacement{}, appended: map[string][]string{}}
	for _, n := range nodes {
		e.migrated[n.target.Name] = true
	}
	return e
}

// isReplaced reports whether the explicit lines take a line's place, or a part of it.
func isReplaced(line *slurm.GresLine) bool {
	return strings.EqualFold(line.Name, slurm.GPU) || line.Scoped && line.AutoDetect != ""
}

func (e *editor) rewrite() error {
	if len(e.nodes) == 0 {
		return nil
	}
	main := e.site.Gres.Path
	// A node's new lines go to the included file that has its old ones, so that the
	// main file is right both before and after that one is changed.
	byFile := map[string][]*node{}
	for _, n := range e.nodes {
		file := main
		if i := slices.IndexFunc(n.before.Lines, func(l *slurm.GresLine) bool { return isReplaced(l) && l.File != main }); i >= 0 {
			file = n.before.Lines[i].File
		}
		byFile[file] = append(byFile[file], n)
	}

	others := e.otherGPUNodes()
	globals := slices.DeleteFunc(slices.Clone(e.site.Gres.Lines), func(l *slurm.GresLine) bool { return !l.Global() })
	globalUnused := len(byFile[main]) == len(e.nodes) && !e.site.Dynamic() &&
		!slices.ContainsFunc(globals, func(l *slurm.GresLine) bool { return l.File != main }) &&
		!slices.ContainsFunc(others, func(name string) bool {
			_, from := slurm.DetectorOf(e.site.Gres.For(name), e.site.Version)
			return from != nil && from.Global()
		})
	e.scoped = !globalUnused || len(e.site.Conf.Nodes) > 1 || len(others) > 0

	for _, line := range e.site.Gres.Lines {
		switch {
		case line.Global() && globalUnused && e.scoped:
			e.replace(line, []slurm.Pair{{Key: line.Pairs[0].Key, Value: string(slurm.DetectOff)}})
		case line.Global() && globalUnused:
			e.replace(line)
		case isReplaced(line):
			e.narrow(line, others)
		}
	}
	for file, nodes := range byFile {
		lines, err := render(nodes, e.scoped)
		if err != nil {
			return err
		}
		e.appended[file] = append([]string{"", "# Explicit GPUs, from `gresgen migrate`."}, lines...)
	}
	return nil
}

// otherGPUNodes returns the nodes that are not migrated and may have GPUs.
func (e *editor) otherGPUNodes() []string {
	var others []string
	for _, name := range e.site.Conf.Nodes {
		if gres, _ := slurm.ParseGres(e.site.Conf.Def(name).Gres.Value); !e.migrated[name] && len(gres.Of(slurm.GPU)) > 0 {
			others = append(others, name)
		}
	}
	for _, name := range e.site.Gres.Nodes() {
		if e.site.Conf.Def(name) == nil {
			others = append(others, name)
		}
	}
	return others
}

// narrow takes the migrated nodes out of a line.
func (e *editor) narrow(line *slurm.GresLine, others []string) {
	pairs, staying, leaving := line.Pairs, others, []string(nil)
	if line.Scoped {
		pairs, staying = pairs[1:], nil
		for _, name := range line.Nodes {
			if e.migrated[name] {
				leaving = append(leaving, name)
			} else {
				staying = append(staying, name)
			}
		}
		if leaving == nil {
			return
		}
	} else {
		// Slurm ignores this key without NodeName=, and would obey it with one.
		pairs = withoutAutoDetect(pairs)
	}
	forNodes := func(names []string, pairs []slurm.Pair) []slurm.Pair {
		return append([]slurm.Pair{{Key: "NodeName", Value: hostlist.Compress(names)}}, pairs...)
	}
	var statements [][]slurm.Pair
	if len(staying) > 0 {
		statements = append(statements, forNodes(staying, pairs))
	}
	if line.Name != "" && !strings.EqualFold(line.Name, slurm.GPU) {
		statements = append(statements, forNodes(leaving, withoutAutoDetect(pairs)))
	}
	e.replace(line, statements...)
}

func withoutAutoDetect(pairs []slurm.Pair) []slurm.Pair {
	return slices.DeleteFunc(slices.Clone(pairs), func(p slurm.Pair) bool { return p.Is("AutoDetect") })
}

// replace puts statements in a line's place. Its comment stays, even alone.
func (e *editor) replace(line *slurm.GresLine, statements ...[]slurm.Pair) {
	var lines []string
	comment := line.Comment
	for _, pairs := range statements {
		lines, comment = append(lines, slurm.Statement{Pairs: pairs, Comment: comment}.String()), ""
	}
	if comment != "" {
		lines = append(lines, comment)
	}
	e.replaced[line.Pos] = replacement{line.LastLine, lines}
}

// texts returns the new text of each file that changes.
func (e *editor) texts() slurm.Files {
	texts := slurm.Files{}
	for pos := range e.replaced {
		texts[pos.File] = ""
	}
	for file := range e.appended {
		texts[file] = ""
	}
	for file := range texts {
		texts[file] = e.text(file)
	}
	return texts
}

func (e *editor) text(file string) string {
	old, ending := e.site.Files[file], "\n"
	if strings.Contains(old, "\r\n") {
		ending = "\r\n"
	}
	var out strings.Builder
	write := func(lines []string) {
		for _, line := range lines {
			if line != "" || out.Len() > 0 {
				out.WriteString(line + ending)
			}
		}
	}
	number, skipThrough := 0, 0
	for line := range strings.Lines(old) {
		number++
		if r, ok := e.replaced[slurm.Pos{File: file, Line: number}]; ok {
			write(r.lines)
			skipThrough = r.lastLine
		} else if number > skipThrough {
			if out.WriteString(line); !strings.HasSuffix(line, "\n") {
				out.WriteString(ending)
			}
		}
	}
	write(e.appended[file])
	return out.String()
}
