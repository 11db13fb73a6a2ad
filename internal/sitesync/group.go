package sitesync

import (
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/internal/slurm"
)

// group is a node's lines of one kind, such as its gpu lines, and the planned lines of that kind.
type group struct {
	model    *slurm.Node
	existing []*slurm.GresLine
	// wanted has one line for each device.
	wanted []generator.Line
	// isSound says whether a line is free of faults of its own, and agrees
	// whether it says of a device what the plan does.
	isSound func(*slurm.GresLine) bool
	agrees  func(slurm.Held, generator.Line) bool
}

func (g group) isUnsound(line *slurm.GresLine) bool { return !g.isSound(line) }

// reconcile keeps each line that is true, however it is written, and adds lines for the other devices.
func (g group) reconcile() lineChanges {
	coveredBy := g.cover()
	isKept := func(line *slurm.GresLine) bool { return slices.Contains(coveredBy, line) }
	changes := lineChanges{drop: slices.DeleteFunc(slices.Clone(g.existing), isKept)}
	if len(changes.drop) == 0 && !slices.Contains(coveredBy, nil) {
		return changes
	}
	kept := slices.DeleteFunc(slices.Clone(g.existing), func(line *slurm.GresLine) bool { return !isKept(line) })
	if len(kept) == 0 || !g.canMix(coveredBy) {
		return g.rewriteAll()
	}
	// A new line goes after that of the device before it, so that Slurm numbers the devices in order.
	place := newLine{before: kept[0]}
	for i, line := range coveredBy {
		if line != nil {
			place = newLine{after: line}
			continue
		}
		place.Line = g.wanted[i]
		changes.add = append(changes.add, place)
	}
	return changes
}

// cover returns, for each wanted line, the existing line that says the same, or nil.
// A line counts only if it is true of all of its devices.
func (g group) cover() []*slurm.GresLine {
	indexOf := make(map[string]int, len(g.wanted))
	for i, line := range g.wanted {
		indexOf[g.ownFileOf(line)] = i
	}
	coveredBy := make([]*slurm.GresLine, len(g.wanted))
	for _, line := range g.existing {
		devices := g.model.IdentifyLines([]*slurm.GresLine{line})
		var covers []int
		for _, held := range devices {
			i, isWanted := indexOf[ownFile(held)]
			if isWanted && coveredBy[i] == nil && !slices.Contains(covers, i) && g.agrees(held, g.wanted[i]) {
				covers = append(covers, i)
			}
		}
		if len(covers) == len(devices) && g.isSound(line) {
			for _, i := range covers {
				coveredBy[i] = line
			}
		}
	}
	return coveredBy
}

// ownFile returns the one file that only this device has, or "" if the files are not all one device's.
func ownFile(held slurm.Held) string {
	files := held.Real[:1]
	if held.Device.GPU != nil {
		files = held.Device.Files()
	}
	if slices.ContainsFunc(held.Real, func(file string) bool { return !slices.Contains(files, file) }) {
		return ""
	}
	return files[len(files)-1]
}

// canMix reports whether the true lines can stay while others go or come.
func (g group) canMix(coveredBy []*slurm.GresLine) bool {
	adds := slices.Contains(coveredBy, nil)
	for _, line := range g.existing {
		// A line may rely on the flags of the one before it.
		if line.Flags != g.existing[0].Flags {
			return false
		}
	}
	for i, line := range coveredBy {
		wanted := g.wanted[i]
		if line == nil {
			// One line for the devices on both sides leaves no place for this one.
			before, after := coveredBy[:i], coveredBy[i+1:]
			continuesAfter := func(l *slurm.GresLine) bool { return l != nil && slices.Contains(after, l) }
			if slices.ContainsFunc(before, continuesAfter) {
				return false
			}
			continue
		}
		hasStaleComment := line.CommentedPCI() != "" && line.CommentedPCI() != wanted.PCI
		sameForm := line.Name == wanted.Name && line.Type == wanted.Type && line.Flags == wanted.Flags &&
			line.Multiple == (wanted.MultipleFiles != "")
		if hasStaleComment || adds && !sameForm {
			return false
		}
	}
	return true
}

// rewriteAll replaces every line, unless that would give the same lines again.
func (g group) rewriteAll() lineChanges {
	isSame := func(line *slurm.GresLine, wanted generator.Line) bool {
		isStale := line.CommentedPCI() != "" && line.CommentedPCI() != wanted.PCI
		return !isStale && line.Name == wanted.Name && line.Type == wanted.Type && line.Count == wanted.Count &&
			line.FileList == wanted.File+wanted.MultipleFiles && line.Cores == wanted.Cores &&
			line.Links == wanted.Links && line.UUID == wanted.UUID && line.Flags == wanted.Flags
	}
	if slices.EqualFunc(g.existing, g.wanted, isSame) {
		return lineChanges{}
	}
	changes := lineChanges{drop: g.existing, add: make([]newLine, 0, len(g.wanted))}
	if len(g.existing) == 0 {
		for _, line := range g.wanted {
			changes.add = append(changes.add, newLine{Line: line})
		}
		return changes
	}
	// A device's new line takes the place of its old one, and so stays below the admin's
	// comments about it. Where that would change the devices' order, it follows the line before.
	oldLineOf := g.linesByFile()
	place := slices.MinFunc(g.existing, func(a, b *slurm.GresLine) int { return a.Order - b.Order })
	for _, line := range g.wanted {
		if old := oldLineOf[g.ownFileOf(line)]; old != nil && old.Order > place.Order {
			place = old
		}
		changes.add = append(changes.add, newLine{Line: line, after: place})
	}
	return changes
}

// linesByFile returns the existing lines by their devices' own files.
func (g group) linesByFile() map[string]*slurm.GresLine {
	lines := map[string]*slurm.GresLine{}
	for _, held := range g.model.IdentifyLines(g.existing) {
		lines[ownFile(held)] = held.Line
	}
	return lines
}

// ownFileOf is ownFile for a planned line.
func (g group) ownFileOf(line generator.Line) string {
	files := strings.Split(line.File+line.MultipleFiles, ",")
	return g.model.Paths.Resolve(files[len(files)-1])
}
