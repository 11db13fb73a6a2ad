package remote

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"gresgen/internal/text"
)

// Sum returns the checksum by which a host's copy of a file is known. A missing file counts as empty.
func Sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

const shellFunctions = `input_of() { if [ -e "$1" ]; then printf %s "$1"; else echo /dev/null; fi; }
sum_of() { sha256sum <"$(input_of "$1")" | cut -c 1-64; }
`

// Compare prints a line about a host's copy of each file.
type Compare struct{ Paths []string }

// Script implements Task.
func (c Compare) Script() string {
	script := shellFunctions
	for _, path := range c.Paths {
		const line = `echo "$(sum_of %[1]s) $(grep -aciE '^[^#]*NodeName *=' "$(input_of %[1]s)")"` + "\n"
		script += fmt.Sprintf(line, text.ShellWord(path))
	}
	return script
}

// Copy is a host's copy of a file.
type Copy struct {
	Sum string
	// NamesNodes says that it has a line with NodeName=.
	NamesNodes bool
}

// Read returns a copy for each path, or nil if the host has not answered for all.
func (c Compare) Read(answer Answer) (copies []Copy) {
	for line := range strings.Lines(answer.Output) {
		if words := strings.Fields(line); len(words) == 2 && len(words[0]) == 2*sha256.Size {
			copies = append(copies, Copy{Sum: words[0], NamesNodes: words[1] != "0"})
		}
	}
	if !answer.Succeeded() || len(copies) != len(c.Paths) {
		return nil
	}
	return copies
}

// Replace changes all of some files, or none.
type Replace struct{ Files []File }

// File is one file's new text.
type File struct {
	Path string
	// Old is the text that the host has, so that only the difference has to travel. It is empty if that is not known.
	Old, New string
}

// prepareFile takes a number, a path, the new checksum, and commands that turn the old text into the new.
const prepareFile = `path%[1]d=$(readlink -m %[2]s)
next%[1]d=$path%[1]d.gresgen-$(uname -n)-$$
if [ "$(sum_of "$path%[1]d")" != %[3]s ]; then
	[ ! -e "$path%[1]d" ] || cp -p "$path%[1]d" "$next%[1]d"
	{
%[4]s	} <"$(input_of "$path%[1]d")" >"$next%[1]d"
	[ "$(sum_of "$next%[1]d")" = %[3]s ] || { echo "cannot make the new text of $path%[1]d"; exit 1; }
fi
`

// Script implements Task. Hosts that share a directory may run it at the same time.
func (r Replace) Script() string {
	var temporary, prepare, finish strings.Builder
	for i, file := range r.Files {
		fmt.Fprintf(&temporary, ` "$next%d"`, i)
		fmt.Fprintf(&prepare, prepareFile, i, text.ShellWord(file.Path), Sum(file.New), file.commands())
		fmt.Fprintf(&finish, `[ ! -e "$next%[1]d" ] || mv "$next%[1]d" "$path%[1]d"`+"\n", i)
	}
	start := "set -e\numask 022\ntrap 'rm -f" + temporary.String() + "' EXIT\n"
	return shellFunctions + start + prepare.String() + finish.String()
}

// commands print the new text, with the old one as their input.
func (f File) commands() string {
	printing := func(content string) string { return "printf %s " + text.ShellWord(content) + "\n" }
	if f.Old == "" {
		return printing(f.New)
	}
	// Each edit costs a host two processes.
	const mostEdits = 300
	edits := udiff.Lines(f.Old, f.New)
	if len(edits) > mostEdits {
		return printing(f.New)
	}
	var commands strings.Builder
	read := 0
	for _, edit := range edits {
		fmt.Fprintf(&commands, "head -c %d\nhead -c %d >/dev/null\n%s", edit.Start-read, edit.End-edit.Start, printing(edit.New))
		read = edit.End
	}
	return commands.String() + "cat\n"
}
