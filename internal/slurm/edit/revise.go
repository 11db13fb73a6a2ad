package edit

import (
	"slices"

	"gresgen/generator"
	"gresgen/internal/slurm"
)

// Record is what gres.conf must say of one device, or of one total without files.
// Its Count is that of the one device.
type Record struct {
	generator.Line
	// Old is the line that is about the device today, or nil.
	Old *slurm.GresLine
}

// Revision is what happens to one node's gres.conf lines.
type Revision struct {
	Drop []*slurm.GresLine
	Add  []NewLine
	// Join are another node's lines, which this one comes to share.
	Join []*slurm.GresLine
}

// NewLine is a line that a node gets.
type NewLine struct {
	// Place is zero for a line that goes after the node's other lines.
	Place
	Text Text
	// Name is that of its GRES.
	Name string
	// Replaces is the dropped line that it was made from, or nil.
	Replaces *slurm.GresLine
}

// IsEmpty reports whether the lines stay as they are.
func (r Revision) IsEmpty() bool { return len(r.Drop) == 0 && len(r.Add) == 0 && len(r.Join) == 0 }

// Writes reports whether the node gets a new or changed line of a GRES.
func (r Revision) Writes(name string) bool {
	return slices.ContainsFunc(r.Add, func(line NewLine) bool { return line.Name == name })
}

// Touches reports whether any line of a GRES comes, goes or changes.
func (r Revision) Touches(name string) bool {
	isNamed := func(line *slurm.GresLine) bool { return line.Is(name) }
	return r.Writes(name) || slices.ContainsFunc(r.Drop, isNamed) || slices.ContainsFunc(r.Join, isNamed)
}

// Include adds another revision of the same node.
func (r *Revision) Include(more Revision) {
	r.Drop = append(r.Drop, more.Drop...)
	r.Add = append(r.Add, more.Add...)
}

// draft is one line of the result.
type draft struct {
	// base is the old line that it is made from, or nil.
	base    *slurm.GresLine
	records []Record
}

// Revise returns the smallest change that makes a node's old lines of one kind say what
// the wanted records do. A line that must change keeps its place and its other keys.
// With inOrder, the lines also come to stand in the order of the records.
func Revise(files slurm.Files, old []*slurm.GresLine, wanted []Record, inOrder bool) Revision {
	var revision Revision
	drafts := draftLines(old, wanted)
	var place Place
	if len(old) > 0 {
		first := old[0]
		place = Place{Line: first, Before: slices.ContainsFunc(drafts, func(d *draft) bool { return d.base == first })}
	}
	var stay, used []*slurm.GresLine
	for _, d := range drafts {
		if d.base == nil {
			revision.Add = append(revision.Add, NewLine{Place: place, Text: d.freshText(old), Name: d.records[0].Name})
			continue
		}
		isFirstUse := !slices.Contains(used, d.base)
		used = append(used, d.base)
		mustMove := inOrder && !place.Before && d.base.Order < place.Line.Order
		if !mustMove {
			place = Place{Line: d.base}
		}
		written := textOf(files, d.base.Statement)
		text := d.revised(written, isFirstUse)
		if text == written && isFirstUse && !mustMove {
			stay = append(stay, d.base)
			continue
		}
		revision.Add = append(
			revision.Add,
			NewLine{Place: place, Text: text, Name: d.records[0].Name, Replaces: d.base},
		)
	}
	for _, line := range old {
		if !slices.Contains(stay, line) {
			revision.Drop = append(revision.Drop, line)
		}
	}
	return revision
}

// draftLines decides which records share a line, and which old line that is made from.
func draftLines(old []*slurm.GresLine, wanted []Record) (drafts []*draft) {
	usesLists := slices.ContainsFunc(old, func(line *slurm.GresLine) bool { return line.Devices() > 1 })
	for _, record := range wanted {
		base := record.Old
		if usesLists && record.canBeListed() && (base == nil || !record.isSaidBy(base)) {
			hasRoom := func(line *slurm.GresLine) bool { return canList(line) && record.isSaidBy(line) }
			if i := slices.IndexFunc(old, hasRoom); i >= 0 {
				base = old[i]
			}
		}
		i := slices.IndexFunc(drafts, func(d *draft) bool {
			return d.base == base && canList(base) && record.canBeListed() && record.keys() == d.records[0].keys()
		})
		if i < 0 {
			drafts = append(drafts, &draft{base: base, records: []Record{record}})
		} else {
			drafts[i].records = append(drafts[i].records, record)
		}
	}
	return drafts
}

// canList reports whether a line may name several devices. It may be nil.
func canList(line *slurm.GresLine) bool {
	return line != nil && line.Files != nil && !line.Multiple && line.CommentedPCI() == ""
}

func (r Record) canBeListed() bool { return r.File != "" && r.Links == "" && r.UUID == "" }

// keys returns the record without what names its device.
func (r Record) keys() generator.Line {
	return generator.Line{
		Name: r.Name, Type: r.Type, Count: r.Count, Cores: r.Cores, Links: r.Links, UUID: r.UUID, Flags: r.Flags,
	}
}

// isSaidBy reports whether a line has the record's values for each of its devices.
func (r Record) isSaidBy(line *slurm.GresLine) bool {
	each, _ := slurm.ParseCount(r.Count)
	sameCount := r.Count == "" || line.Amount() == each*line.Devices()
	said := generator.Line{
		Name: line.Name, Type: line.Type, Count: r.Count, Cores: line.Cores, Links: line.Links, UUID: line.UUID,
		Flags: line.Flags,
	}
	return sameCount && said == r.keys()
}
