package text

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Line makes s safe to print inside one line: every character that could end
// the line or control a terminal becomes a question mark.
func Line(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, s)
}

// Quote quotes s for a message, and shortens it if it is long.
func Quote(s string) string {
	const maxLength = 80
	if len(s) > maxLength {
		return fmt.Sprintf("%q...", s[:maxLength])
	}
	return fmt.Sprintf("%q", s)
}

// Count writes "1 GPU" or "2 GPUs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Distance counts the letters by which two words differ, ignoring case.
func Distance(typed, known string) int {
	// The work grows with the length, and typed can be a whole line of any file.
	const maxLength = 64
	typed = typed[:min(len(typed), maxLength)]
	return levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(known))
}

// Nearest returns the choice that word most resembles.
func Nearest(word string, choices []string) string {
	return slices.MinFunc(choices, func(a, b string) int { return Distance(word, a) - Distance(word, b) })
}

// Cause drops the operation and path from a file error, for messages that name
// the file themselves.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// ShellWord quotes text, so that a shell passes it on as it is.
func ShellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// List writes the first few of some items, which must not be none, as "a, b and c".
func List(items []string) string {
	const most = 4
	if len(items) > most {
		items = append(slices.Clone(items[:most-1]), Count(len(items)-most+1, "other"))
	}
	last := len(items) - 1
	if last == 0 {
		return items[0]
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}
