package migrate

import (
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/devfile"
	"gresgen/internal/edit"
	"gresgen/internal/slurm"
)

// rewrite returns the new text of each file that changes.
func (m *migration) rewrite() (slurm.Files, error) {
	if len(m.nodes) == 0 {
		return slurm.Files{}, nil
	}
	changed, err := m.edit()
	if err != nil {
		return nil, err
	}
	// Slurm spreads a total of shares in the order of the GPUs, which may have changed.
	migrated, err := m.site.With(changed)
	if err != nil {
		return nil, err
	}
	anyMoved := false
	for _, n := range m.nodes {
		if sharesMove(n.before, migrated.Resolve(n.before.Target)) && n.canKeepShares() {
			n.rewritesShares = true
			anyMoved = true
		}
	}
	if !anyMoved {
		return changed, nil
	}
	return m.edit()
}

func (m *migration) edit() (slurm.Files, error) {
	editor := edit.New(m.site.Files)
	lines := editor.GresLines(m.site)
	lines.Heading = []edit.Text{"", "# Explicit GPUs, from `gresgen migrate`."}
	globalIsUnused := m.globalIsUnused()
	lines.ForAllNodes = globalIsUnused && len(m.site.Conf.Nodes) == 1 && len(m.otherGPUNodes()) == 0

	for _, line := range m.site.Gres.Unscoped() {
		switch {
		case !line.Global() || !globalIsUnused:
		case lines.ForAllNodes:
			editor.Delete(line)
		default:
			editor.Replace(line.Statement, editor.Text(line.Statement).With("AutoDetect", string(slurm.DetectOff)))
		}
	}
	for _, n := range m.nodes {
		n.edit(editor, lines)
	}
	if err := lines.Apply(); err != nil {
		return nil, err
	}
	return editor.Changed(), nil
}

// globalIsUnused reports whether no node will rely on the global AutoDetect= any more.
func (m *migration) globalIsUnused() bool {
	main := m.site.Gres.Path
	isIncludedGlobal := func(line *slurm.GresLine) bool { return line.Global() && line.File != main }
	inIncludedFile := slices.ContainsFunc(m.nodes, func(n *node) bool { return n.file() != main }) ||
		slices.ContainsFunc(m.site.Gres.Unscoped(), isIncludedGlobal)
	reliesOnGlobal := func(name string) bool {
		_, from := slurm.DetectorOf(m.site.Gres.For(name), m.site.Version)
		return from != nil && from.Global()
	}
	return !inIncludedFile && !m.site.Dynamic() && !slices.ContainsFunc(m.otherGPUNodes(), reliesOnGlobal)
}

// otherGPUNodes returns the nodes that are not migrated and may have GPUs of any vendor.
func (m *migration) otherGPUNodes() []string {
	migrated := map[string]bool{}
	for _, n := range m.nodes {
		migrated[n.before.Name] = true
	}
	var others []string
	for _, name := range m.site.Conf.Nodes {
		if !migrated[name] && len(m.site.Conf.Def(name).Offers.Of(slurm.GPU)) > 0 {
			others = append(others, name)
		}
	}
	for _, name := range m.site.Gres.Nodes() {
		if m.site.Conf.Def(name) == nil {
			others = append(others, name)
		}
	}
	return others
}

func setsOwnDetector(line *slurm.GresLine) bool { return line.Scoped && line.AutoDetect != "" }

// file returns where the node's new lines go. That is the included file that has its
// old ones, if any, so that the main file is right both before and after that one is changed.
func (n *node) file() string {
	main := n.before.Site.Gres.Path
	for _, line := range n.before.Lines {
		if (line.Is(slurm.GPU) || setsOwnDetector(line)) && line.File != main {
			return line.File
		}
	}
	return main
}

func (n *node) edit(editor *edit.Editor, lines *edit.GresLines) {
	name := n.before.Name
	end := edit.Place{File: n.file()}
	lines.Add(name, end, edit.Text("AutoDetect="+n.plan.Groups[0].AutoDetect))
	for _, line := range n.gpuLines() {
		lines.Add(name, end, edit.Text(line.String()))
	}
	for _, line := range n.plan.Groups[0].Lines {
		if n.rewritesShares && slurm.IsShare(line.Name) {
			lines.Add(name, end, edit.Text(line.String()))
		}
	}

	for _, line := range n.before.Lines {
		isShare := slurm.IsShare(strings.ToLower(line.Name))
		files := n.respelled(line)
		switch {
		case line.Is(slurm.GPU), isShare && n.rewritesShares, line.Name == "" && setsOwnDetector(line):
			lines.Remove(name, line)
		case setsOwnDetector(line) || files != line.FileList:
			// The node keeps the rest of the line, in the same place.
			text := editor.Text(line.Statement).Without("AutoDetect").Without("NodeName")
			if key, hasFiles := line.Find("MultipleFiles", "File", "Files"); hasFiles {
				text = text.With(key.Key, files)
			}
			lines.Remove(name, line)
			lines.Add(name, edit.Place{Line: line}, text)
		}
	}
}

// respelled returns a line's files as the new gpu lines spell them, since Slurm compares files by their text.
func (n *node) respelled(line *slurm.GresLine) string {
	spelling := devfile.SpellingFor(n.policy.DeviceNames == generator.NamesStable, n.policy.KeepNVML)
	spell := spelling.Speller(n.before.Inv)
	files := slices.Clone(line.Files)
	for i, file := range files {
		if actual := n.before.Paths.Resolve(file); devfile.IsNVIDIA(actual) && spell(actual) != "" {
			files[i] = spell(actual)
		}
	}
	if slices.Equal(files, line.Files) {
		return line.FileList
	}
	return strings.Join(files, ",")
}

// gpuLines returns the planned lines, with any Cores= that gresgen would not write but this Slurm accepts today.
func (n *node) gpuLines() (lines []generator.Line) {
	keptCores := map[inventory.PCIAddress]string{}
	for _, held := range n.before.Held(slurm.GPU) {
		if n.spansWholeSockets(held.Cores) {
			keptCores[held.Device.GPU.PCI] = held.Cores
		}
	}
	for _, line := range n.plan.Groups[0].Lines {
		if line.Name != slurm.GPU {
			continue
		}
		if cores := keptCores[line.PCI]; cores != "" {
			line.Cores = cores
		}
		lines = append(lines, line)
	}
	return lines
}

// spansWholeSockets reports whether Cores= is several whole sockets but not all,
// as for a NUMA node under l3cache_as_socket.
func (n *node) spansWholeSockets(value string) bool {
	layout := n.before.Layout
	if value == "" || n.policy.NoCores || n.before.Version.Has(slurm.NeedsOneSocket) {
		return false
	}
	cores, _ := slurm.ParseCores(value, layout.Cores())
	sockets := map[int]bool{}
	for _, core := range cores {
		sockets[int(core)/layout.CoresPerSocket] = true
	}
	return 1 < len(sockets) && len(sockets) < layout.Sockets && len(cores) == len(sockets)*layout.CoresPerSocket
}

// canKeepShares reports whether the planned share lines give each GPU the count that it has today.
func (n *node) canKeepShares() bool {
	today := sharesByUUID(n.before)
	for _, d := range n.plan.Groups[0].Devices {
		if uint64(d.Shares) != today[d.UUID] {
			return false
		}
	}
	// A line without NodeName= cannot be taken from one node while dynamic nodes may use it.
	return !n.before.Site.Dynamic() || !slices.ContainsFunc(n.before.Lines, func(line *slurm.GresLine) bool {
		return !line.Scoped && slurm.IsShare(line.Name)
	})
}
