package edit

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// Record is what gres.conf must say of one device, or of one total without files.
type Record struct {
	// Old is the line that is about the device today, or nil.
	Old *slurm.GresLine
	Values
	// Files are a GPU's one file, or with Multiple, a slice's three.
	Files    []string
	Multiple bool

	// Address and Note go in the line's comment, if the line is new or has an address.
	Address inventory.PCIAddress
	Note    string
	// Fact is the comment of an attribute that is made from the hardware.
	Fact string
}

// Values are those of a line's keys. Count is that of the one device.
type Values struct{ Name, Type, Count, Cores, Links, UUID, Flags string }

// AsWritten returns the record that leaves one device's part of a line as it is.
func AsWritten(written slurm.Record) Record {
	line := written.Line
	record := Record{
		Old:      line,
		Values:   valuesOf(line),
		Files:    written.Files,
		Multiple: written.Multiple,
		Address:  line.Address(),
		Note:     line.Note,
	}
	if slurm.IsShare(strings.ToLower(line.Name)) {
		record.Count = strconv.FormatUint(written.Count, 10)
	}
	return record
}

func valuesOf(line *slurm.GresLine) Values {
	return Values{Name: line.Name, Type: line.Type, Cores: line.Cores, Links: line.Links, UUID: line.UUID, Flags: line.Flags}
}

// Revision is what happens to one node's gres.conf lines.
type Revision struct {
	Drop []*slurm.GresLine
	Add  []NewLine
}

// NewLine is a line that a node gets.
type NewLine struct {
	// Place is zero for a line that goes after the node's other lines.
	Place
	Text Text
	// Name is that of its GRES.
	Name string
	// Replaces is the line that it was made from, or nil.
	Replaces *slurm.GresLine
}

// IsEmpty reports whether the lines stay as they are.
func (r Revision) IsEmpty() bool { return len(r.Drop) == 0 && len(r.Add) == 0 }

// Writes reports whether the node gets a new or changed line of a GRES.
func (r Revision) Writes(name string) bool {
	return slices.ContainsFunc(r.Add, func(line NewLine) bool { return line.Name == name })
}

// Touches reports whether any line of a GRES comes, goes or changes.
func (r Revision) Touches(name string) bool {
	isNamed := func(line *slurm.GresLine) bool { return line.Is(name) }
	return r.Writes(name) || slices.ContainsFunc(r.Drop, isNamed)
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
		text := d.revised(written, isFirstUse, inOrder)
		if text == written && isFirstUse && !mustMove {
			stay = append(stay, d.base)
			continue
		}
		changed := NewLine{Place: place, Text: text, Name: d.records[0].Name, Replaces: d.base}
		revision.Add = append(revision.Add, changed)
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
		// Where equal GPUs trade files, their lines can stay as they are.
		if record.canBeListed() && canList(base) && !record.isListedBy(base) {
			if i := slices.IndexFunc(old, record.isListedBy); i >= 0 {
				base = old[i]
			}
		}
		if usesLists && record.canBeListed() && (base == nil || !record.isSaidBy(base)) {
			hasRoom := func(line *slurm.GresLine) bool { return canList(line) && record.isSaidBy(line) }
			if i := slices.IndexFunc(old, hasRoom); i >= 0 {
				base = old[i]
			}
		}
		i := slices.IndexFunc(drafts, func(d *draft) bool {
			return d.base == base && canList(base) && record.canBeListed() && record.Values == d.records[0].Values &&
				d.records[0].canBeListed()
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
	return line != nil && line.Files != nil && !line.Multiple && line.Address() == ""
}

// canBeListed reports whether the device may share a line. A new fence may not, since its
// address is what keeps it on its GPU.
func (r Record) canBeListed() bool {
	isNewFence := r.Old == nil && r.Name != slurm.GPU && !slurm.IsShare(r.Name)
	return len(r.Files) == 1 && r.Links == "" && r.UUID == "" && r.Note == "" && !isNewFence
}

// isSaidBy reports whether a line has the record's values for each of its devices.
func (r Record) isSaidBy(line *slurm.GresLine) bool {
	each, _ := slurm.ParseCount(r.Count)
	said := valuesOf(line)
	said.Count = r.Count
	return said == r.Values && (r.Count == "" || line.Amount() == each*line.Devices())
}

// Share returns the change that gives a node another node's lines in place of its own.
func Share(files slurm.Files, own, theirs []*slurm.GresLine) (revision Revision) {
	for _, line := range own {
		if !slices.Contains(theirs, line) {
			revision.Drop = append(revision.Drop, line)
		}
	}
	for _, line := range theirs {
		if !slices.Contains(own, line) {
			shared := NewLine{Place: Place{Line: line}, Text: textOf(files, line.Statement), Name: line.Name, Replaces: line}
			revision.Add = append(revision.Add, shared)
		}
	}
	return revision
}

// isListedBy reports whether a line without an address has both the record's values and its file.
func (r Record) isListedBy(line *slurm.GresLine) bool {
	return canList(line) && slices.Contains(line.Files, r.Files[0]) && r.isSaidBy(line)
}
