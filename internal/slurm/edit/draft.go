package edit

import (
	"cmp"
	"path"
	"slices"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// How the text of one revised line is made.

// ownKeys are those that a Record decides, in all of their spellings, and those that say where a line applies.
var ownKeys = []string{
	"NodeName",
	"AutoDetect",
	"Name",
	"Type",
	"File",
	"Files",
	"MultipleFiles",
	"Count",
	"Cores",
	"CPUs",
	"Links",
	"Link",
	"UUID",
	"Flags",
}

// freshText writes a line for a device that has none. It gets the other keys of an old line of its type.
func (d *draft) freshText(old []*slurm.GresLine) Text {
	record := d.records[0]
	text := Text(record.String())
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

// revised changes those keys in the base's text that differ from the records'.
func (d *draft) revised(text Text, keepsComment bool) Text {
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
	single, multiple := d.fileLists()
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
	record := d.records[0]
	own := cmp.Or(string(record.PCI), record.Comment)
	switch {
	case !d.base.HasGeneratedComment() && keepsComment:
		return d.base.Comment
	case len(d.records) > 1 && slices.Equal(d.files(), d.base.Files):
		return d.base.Comment
	case !d.base.HasGeneratedComment() || len(d.records) > 1 || own == "":
		return ""
	case record.PCI != "" && record.PCI == d.base.CommentedPCI():
		return d.base.Comment
	}
	return "# " + own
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
func (d *draft) fileLists() (single, multiple string) {
	files := d.files()
	isSlice := d.records[0].MultipleFiles != ""
	list := d.base.FileList
	switch {
	case slices.Equal(files, d.base.Files):
	case isSlice:
		list = d.records[0].MultipleFiles
	default:
		list = hostlist.Join(files, false)
	}
	if isSlice {
		return "", list
	}
	return list, ""
}

// files returns the line's files. Their order is that of Slurm's numbers, so those that stay keep it.
func (d *draft) files() []string {
	var files []string
	for _, record := range d.records {
		files = append(files, slurm.Items(record.File+record.MultipleFiles)...)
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
	case slices.IsSortedFunc(staying, byOldPlace):
	case slices.IsSortedFunc(d.base.Files, hostlist.Compare):
		slices.SortFunc(files, hostlist.Compare)
	default:
		slices.SortStableFunc(files, byOldPlace)
	}
	return files
}
