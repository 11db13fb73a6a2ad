package sitesync

import (
	"slices"
	"strings"

	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
	"gresgen/internal/text/hostlist"
)

// Restore gives some nodes the lines that they have in another version of a site's files, and removes those
// that it lacks. All else stays. It needs no inventories, but only those show that a type's price must follow.
func Restore(site, from *slurm.Site, targets []slurm.Target) (*Result, error) {
	editor := edit.New(site.Files)
	gresLines := editor.GresLines(site)
	gresLines.Heading = syncHeading
	nodeLines := editor.NodeLines(site.Conf)
	var subjects []impact.Subject
	var removed, names []string
	for _, target := range targets {
		name := target.Name
		def, wanted := site.Conf.Def(name), from.Conf.Def(name)
		if def == nil || impact.Digest(site, name) == impact.Digest(from, name) {
			continue
		}
		subjects = append(subjects, impact.Subject{Target: target})
		gresLines.Change(linesFrom(site, from, name))
		if wanted == nil {
			nodeLines.Remove(name)
			removed = append(removed, name)
			continue
		}
		names = append(names, wanted.Offers.Names()...)
		for _, key := range []string{"Gres", "Features"} {
			if def.Text(key) != wanted.Text(key) {
				nodeLines.Set(name, key, wanted.Text(key))
			}
		}
	}
	if err := gresLines.Apply(); err != nil {
		return nil, err
	}
	nodeLines.Apply()
	removeFromPartitions(editor, site.Conf, removed)
	isUnlisted := func(name string) bool { return !slices.Contains(from.GresTypes, name) }
	addGresTypes(editor, site, slices.DeleteFunc(names, isUnlisted))

	result := &Result{}
	return result, result.compare(impact.Change{Before: site, Subjects: subjects}, editor.Changed())
}

// linesFrom replaces all of a node's lines of each GRES in which they differ.
func linesFrom(site, from *slurm.Site, node string) edit.NodeChange {
	change := edit.NodeChange{Node: node}
	own := site.Gres.For(node)
	if from.Conf.Def(node) == nil {
		change.Drop = slices.DeleteFunc(slices.Clone(own), func(line *slurm.GresLine) bool { return !line.Scoped })
		return change
	}
	change.Detector = from.DetectorOf(node).OrOff()
	for _, line := range from.Gres.RemindersOf(node) {
		change.Reminders = append(change.Reminders, line.Reminder)
	}
	textIn := func(site *slurm.Site, line *slurm.GresLine) edit.Text {
		return edit.New(site.Files).Text(line.Statement).Without("AutoDetect").ForNodes(node)
	}
	isSame := func(a, b *slurm.GresLine) bool { return textIn(site, a) == textIn(from, b) }
	theirs := from.Gres.For(node)
	isDone := map[string]bool{"": true}
	for _, line := range slices.Concat(theirs, own) {
		name := strings.ToLower(line.Name)
		old, fresh := slurm.LinesOf(own, name), slurm.LinesOf(theirs, name)
		if isDone[name] || slices.EqualFunc(old, fresh, isSame) {
			continue
		}
		isDone[name] = true
		change.Drop = append(change.Drop, old...)
		for _, line := range fresh {
			added := edit.NewLine{Text: textIn(from, line), Name: line.Name}
			if len(old) > 0 {
				added.Line = old[0]
			}
			change.Add = append(change.Add, added)
		}
	}
	return change
}

func removeFromPartitions(editor *edit.Editor, conf *slurm.Conf, nodes []string) {
	isRemoved := hostlist.Set(nodes)
	for _, statement := range conf.Statements {
		if len(nodes) == 0 || !statement.IsPartitionLine() && !statement.IsNodeSetLine() {
			continue
		}
		listed := slurm.ExpandList("Nodes", statement.Value("Nodes"))
		staying := slices.DeleteFunc(slices.Clone(listed), func(node string) bool { return isRemoved[node] })
		if len(staying) < len(listed) {
			editor.Set(statement, "Nodes", hostlist.Join(staying, false))
		}
	}
}
