// Package edit changes slurm.conf, gres.conf and the files that they include. It
// keeps every byte that it was not asked to change, and it writes nothing to disk.
package edit

import (
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

// Editor collects changes to the statements of a site's files.
type Editor struct {
	files slurm.Files
	edits map[string]*fileEdits
}

type fileEdits struct {
	// byStart is keyed by a statement's offset.
	byStart  map[int]*statementEdit
	appended []Text
}

// statementEdit is what stands in one statement's place.
type statementEdit struct {
	end         int
	before      []Text
	replaced    bool
	replacement []Text
}

// New returns an editor for the files that a site was read from.
func New(files slurm.Files) *Editor { return &Editor{files: files, edits: map[string]*fileEdits{}} }

// Text returns a statement as its file has it.
func (e *Editor) Text(s slurm.Statement) Text { return textOf(e.files, s) }

func textOf(files slurm.Files, s slurm.Statement) Text {
	text, _ := cutLineEnd(files[s.File][s.Start:s.End])
	return Text(text)
}

// Set gives a key of one statement a value. Several keys of one statement can be set in turn.
func (e *Editor) Set(s slurm.Statement, key, value string) {
	text := e.Text(s)
	if edit := e.editOf(s); edit.replaced {
		text = edit.replacement[0]
	}
	e.Replace(s, text.With(key, value))
}

// Replace puts other lines, or none, in a statement's place.
func (e *Editor) Replace(s slurm.Statement, lines ...Text) {
	edit := e.editOf(s)
	edit.replaced = true
	edit.replacement = lines
}

// InsertBefore adds lines before a statement, after any that were added there earlier.
func (e *Editor) InsertBefore(s slurm.Statement, lines ...Text) {
	edit := e.editOf(s)
	edit.before = append(edit.before, lines...)
}

// Append adds lines at the end of a file, which need not exist yet.
func (e *Editor) Append(file string, lines ...Text) {
	edits := e.editsOf(file)
	edits.appended = append(edits.appended, lines...)
}

func (e *Editor) editsOf(file string) *fileEdits {
	if e.edits[file] == nil {
		e.edits[file] = &fileEdits{byStart: map[int]*statementEdit{}}
	}
	return e.edits[file]
}

func (e *Editor) editOf(s slurm.Statement) *statementEdit {
	edits := e.editsOf(s.File)
	if edits.byStart[s.Start] == nil {
		edits.byStart[s.Start] = &statementEdit{end: s.End}
	}
	return edits.byStart[s.Start]
}

// Changed returns the new text of each file that differs from the old.
func (e *Editor) Changed() slurm.Files {
	changed := slurm.Files{}
	for file := range e.edits {
		if content := e.Content(file); content != e.files[file] {
			changed[file] = content
		}
	}
	return changed
}

// Content returns a file with all of its changes.
func (e *Editor) Content(file string) string {
	old := e.files[file]
	edits := e.editsOf(file)
	out := lineWriter{lineEnd: "\n"}
	if strings.Contains(old, "\r\n") {
		out.lineEnd = "\r\n"
	}
	copied := 0
	for _, start := range slices.Sorted(maps.Keys(edits.byStart)) {
		edit := edits.byStart[start]
		out.copy(old[copied:start])
		out.add(edit.before)
		if edit.replaced {
			out.replace(old[start:edit.end], edit.replacement)
		} else {
			out.copy(old[start:edit.end])
		}
		copied = edit.end
	}
	out.copy(old[copied:])
	out.add(edits.appended)
	// A file that ends without a line end goes on doing so, whichever line is now its last.
	if old != "" && !strings.HasSuffix(old, "\n") {
		content, _ := cutLineEnd(out.text.String())
		return content
	}
	return out.text.String()
}

func cutLineEnd(line string) (text, lineEnd string) {
	for _, lineEnd := range []string{"\r\n", "\n"} {
		if text, found := strings.CutSuffix(line, lineEnd); found {
			return text, lineEnd
		}
	}
	return line, ""
}

// lineWriter mixes a file's old text with new lines.
type lineWriter struct {
	text    strings.Builder
	lineEnd string
}

func (w *lineWriter) copy(old string) { w.text.WriteString(old) }

func (w *lineWriter) add(lines []Text) {
	for _, line := range lines {
		// A blank line sets a block apart, which the start of a file does not need.
		if line != "" || w.text.Len() > 0 {
			w.endStatement()
			w.text.WriteString(string(line) + w.lineEnd)
		}
	}
}

// replace ends its last line as the old statement did, which may be not at all.
func (w *lineWriter) replace(old string, lines []Text) {
	if len(lines) == 0 {
		return
	}
	last := len(lines) - 1
	w.add(lines[:last])
	w.endStatement()
	_, lineEnd := cutLineEnd(old)
	w.text.WriteString(string(lines[last]) + lineEnd)
}

// endStatement makes sure that what comes next is not read as a part of the last line.
func (w *lineWriter) endStatement() {
	written := w.text.String()
	if written == "" {
		return
	}
	text, lineEnd := cutLineEnd(written)
	if lineEnd == "" {
		w.text.WriteString(w.lineEnd)
	}
	if slurm.Continues(text[strings.LastIndexByte(text, '\n')+1:]) {
		w.text.WriteString(w.lineEnd)
	}
}
