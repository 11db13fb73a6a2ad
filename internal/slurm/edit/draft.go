package edit

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// How the text of one revised line is made.

// ownKeys are those that a Record decides, in all of their spellings, and those that say where a line applies.
var ownKeys = strings.Fields("NodeName AutoDetect Name Type File Files MultipleFiles Count Cores CPUs Links Link UUID Flags")

// freshText writes a line for a device that has none. It gets the other keys of an old line of its type.
func (d *draft) freshText(old []*slurm.GresLine) Text {
	record := d.records[0]
	text := record.text()
	i := slices.IndexFunc(old, func(line *slurm.GresLine) bool {
		return line.Is(record.Name) && (line.Type == record.Type || line.Type == "")
	})
	if i < 0 {
		return text
	}
	for _, pair := range old[i].Pairs {
		if !pair.Is(ownKeys...) {
			text = text.With(pair.Key, pair.Value)
		}
	}
	return text
}

// text writes a record as gresgen writes its own lines.
func (r Record) text() Text {
	filesKey := "File"
	if r.Multiple {
		filesKey = "MultipleFiles"
	}
	words := []string{"Name=" + r.Name}
	for _, pair := range []slurm.Pair{
		{Key: "Type", Value: r.Type},
		{Key: filesKey, Value: strings.Join(r.Files, ",")},
		{Key: "Count", Value: r.Count},
		{Key: "Cores", Value: r.Cores},
		{Key: "Links", Value: r.Links},
		{Key: "UUID", Value: r.UUID},
		{Key: "Flags", Value: r.Flags},
	} {
		if pair.Value != "" {
			words = append(words, pair.Key+"="+slurm.QuoteValue(pair.Value))
		}
	}
	return Text(strings.TrimSpace(strings.Join(words, " ") + " " + r.comment()))
}

// comment returns the comment that gresgen writes for a record, or "".
func (r Record) comment() string {
	if words := strings.TrimSpace(cmp.Or(string(r.Address), r.Fact) + " " + r.Note); words != "" {
		return "# " + words
	}
	return ""
}

// revised changes those keys in the base's text that differ from the records'.
func (d *draft) revised(text Text, keepsComment, inOrder bool) Text {
	base := d.base
	record := d.records[0]
	set := func(value string, spellings ...string) {
		pair, isWritten := base.Find(spellings...)
		switch {
		case value == "" && isWritten:
			for _, key := range spellings {
				text = text.Without(key)
			}
		case value != pair.Value:
			text = text.With(cmp.Or(pair.Key, spellings[0]), value)
		}
	}
	single, multiple := d.fileLists(inOrder)
	set(record.Name, "Name")
	if base.Type == "" && record.Type != "" {
		text = text.withAfter("Name", "Type", record.Type)
	}
	set(record.Type, "Type")
	set(single, "File", "Files")
	set(multiple, "MultipleFiles")
	set(d.count(), "Count")
	set(record.Cores, "Cores", "CPUs")
	set(record.Links, "Links", "Link")
	set(record.UUID, "UUID")
	set(record.Flags, "Flags")
	if comment := d.comment(keepsComment); comment != base.Comment {
		text = text.withComment(comment)
	}
	return text
}

// comment keeps an admin's comment on one of the lines that are made from theirs, and makes gresgen's own true.
func (d *draft) comment(keepsComment bool) string {
	base := d.base
	record := d.records[0]
	switch {
	case base.Address() != "" && base.Address() == record.Address && base.Note == record.Note:
		return base.Comment
	case base.HasOwnComment() && keepsComment && record.Note != "":
		return record.comment() + " " + base.Comment
	case base.HasOwnComment() && keepsComment:
		return base.Comment
	case record.Note != "", base.Comment != "" && !base.HasOwnComment():
		return record.comment()
	}
	return ""
}

// count returns Count=. On a line with several files, that is their total.
func (d *draft) count() string {
	each, _ := slurm.ParseCount(cmp.Or(d.records[0].Count, "1"))
	total := each * uint64(len(d.records))
	written, isValid := slurm.ParseCount(d.base.Count)
	switch {
	case d.base.Count == "" && total == uint64(len(d.records)):
		return ""
	case d.base.Count != "" && isValid && written == total:
		return d.base.Count
	}
	return slurm.FormatCount(total)
}

// fileLists returns File= and MultipleFiles=, spelled as before if they name the same files.
func (d *draft) fileLists(inOrder bool) (single, multiple string) {
	files := d.files(inOrder)
	isSlice := d.records[0].Multiple
	list := d.base.FileList
	switch {
	case slices.Equal(files, d.base.Files):
	case isSlice:
		list = strings.Join(files, ",")
	default:
		list = hostlist.Join(files, false)
	}
	if isSlice {
		return "", list
	}
	return list, ""
}

// files returns the line's files. Their order is that of Slurm's numbers, so those that stay keep it.
func (d *draft) files(inOrder bool) []string {
	var files []string
	for _, record := range d.records {
		files = append(files, record.Files...)
	}
	if len(d.records) == 1 {
		return files
	}
	oldPlace := func(file string) int {
		return slices.IndexFunc(d.base.Files, func(old string) bool { return path.Clean(old) == path.Clean(file) })
	}
	byOldPlace := func(a, b string) int { return oldPlace(a) - oldPlace(b) }
	staying := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return oldPlace(file) < 0 })
	switch {
	case inOrder, slices.IsSortedFunc(staying, byOldPlace):
	case slices.IsSortedFunc(d.base.Files, hostlist.Compare):
		slices.SortFunc(files, hostlist.Compare)
	default:
		slices.SortStableFunc(files, byOldPlace)
	}
	return files
}
