package plan

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"gresgen/internal/text"
)

const (
	scriptTitle = "# Rolls out one change of Slurm's files. gresgen wrote it."
	// A shell runs nothing of a block before it has read its end, so a script that is cut short fails.
	scriptStart = "#!/bin/sh\n{ " + scriptTitle
	scriptEnd   = "}\n"
)

// IsScript reports whether any release of gresgen has written a file's content as a roll-out script.
func IsScript(content []byte) bool {
	return bytes.HasPrefix(content, []byte(scriptStart)) || bytes.HasPrefix(content, []byte("#!/bin/sh\n"+scriptTitle))
}

// Script returns the plan as a POSIX shell script.
func (p *Plan) Script() []byte {
	var script bytes.Buffer
	fmt.Fprintf(&script, "%s Run it with sh on the primary controller.\n#\n# %s\n#\n", scriptStart, text.Line(p.Summary))
	script.WriteString("# If it stops, run it again to go on, or with the argument \"back\" to go back.\n")
	script.WriteString("# `gresgen rollout` says at any time where things stand, and how to stop it.\n")
	script.WriteString("\n# Settings. Edit them here, or give them in the environment.\nset -a\n")
	for _, setting := range Settings {
		if p.Runs() || !setting.IsForCommand {
			fmt.Fprintf(&script, "\n# %s\n%s=${%[2]s:-%s}\n", setting.Comment, setting.Name, setting.Default)
		}
	}
	script.WriteString("\n# Do not edit what follows. To change it, make a new script.\n")
	// Each line of the reviewed text starts with a mark, so none can end the here-document.
	fmt.Fprintf(&script, "exec gresgen rollout - \"$@\" <<'END OF PLAN'\n%s%s\nEND OF PLAN\n%s", p.reviewedText(), p.Stored, scriptEnd)
	return script.Bytes()
}

// reviewedText is the part of a script that shows what the plan will do.
func (p *Plan) reviewedText() string {
	var shown strings.Builder
	for line := range strings.Lines(string(p.Run)) {
		shown.WriteString("$ " + strings.TrimSuffix(line, "\n") + "\n")
	}
	for _, path := range slices.Sorted(maps.Keys(p.New)) {
		shown.WriteString(udiff.Unified(text.Line(path), text.Line(path), string(p.Old[path]), string(p.New[path])))
	}
	return shown.String()
}

// FromScript reads what a script passes to `gresgen rollout`.
func FromScript(input string) (*Plan, error) {
	lastLine := strings.LastIndexByte(strings.TrimSpace(input), '\n') + 1
	input = strings.TrimSpace(input)
	p, err := Parse(input[lastLine:])
	if err != nil {
		return nil, err
	}
	// An editor may change white space, and a shell may drop bytes that are not ASCII.
	isIgnored := func(r rune) bool { return r <= ' ' || r > '~' }
	visible := func(s string) string { return strings.Join(strings.FieldsFunc(s, isIgnored), "") }
	if visible(input[:lastLine]) != visible(p.reviewedText()) {
		return nil, errors.New("its patch or command has been edited, and is not what its plan would do; make a new script")
	}
	return p, nil
}

// Disarmed returns a script that takes the place of an earlier one, and only says why.
func Disarmed(why string, status int) []byte {
	message := text.ShellWord("Nothing is rolled out: " + text.Line(why) + ". `gresgen rollout` lists any unfinished roll-out.")
	const script = "%s\n# A later run wrote no script, so this replaces the earlier one.\nprintf '%%s\\n' %s >&2\nexit %d\n%s"
	return fmt.Appendf(nil, script, scriptStart, message, status, scriptEnd)
}
