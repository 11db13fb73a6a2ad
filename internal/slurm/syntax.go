package slurm

import (
	"fmt"
	"iter"
	"strings"
)

// Pos is a place in a file. Line 0 stands for the whole file.
type Pos struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Pair is one Key=Value, with the key as the file spells it.
type Pair struct{ Key, Value string }

// Is reports whether the pair has one of the keys, in any letter case.
func (p Pair) Is(keys ...string) bool {
	for _, key := range keys {
		if strings.EqualFold(p.Key, key) {
			return true
		}
	}
	return false
}

// Statement is a logical line: one or more lines of a file joined by "\".
type Statement struct {
	Pos
	LastLine int
	Pairs    []Pair
	// Comment holds the statement's comments, each with its "#".
	Comment string
}

// SyntaxError is something in a file that stops Slurm from reading it.
type SyntaxError struct {
	Pos
	Problem, Fix string
}

const space = " \t\r\n\v\f"

// logicalLines yields each statement without its pairs, and its text with
// comments and escapes removed. Slurm works on bytes, so this does too.
func logicalLines(file, content string) iter.Seq2[Statement, string] {
	return func(yield func(Statement, string) bool) {
		var code, comments []string
		number, first := 0, 1
		flush := func() bool {
			s := Statement{Pos: Pos{file, first}, LastLine: number, Comment: strings.Join(comments, " ")}
			joined := unescape(strings.Join(code, ""))
			code, comments, first = code[:0], comments[:0], number+1
			return strings.Trim(joined, space) == "" || yield(s, joined)
		}
		for line := range strings.Lines(content) {
			number++
			line, comment := cutComment(line)
			if comment != "" {
				comments = append(comments, strings.TrimRight(comment, space))
			}
			trimmed := strings.TrimRight(line, space)
			if (len(trimmed)-len(strings.TrimRight(trimmed, `\`)))%2 == 1 {
				code = append(code, trimmed[:len(trimmed)-1])
				continue
			}
			if code = append(code, line); !flush() {
				return
			}
		}
		flush()
	}
}

func cutComment(line string) (code, comment string) {
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
		case '#':
			return line[:i], line[i:]
		}
	}
	return line, ""
}

func unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	var out []byte
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' {
			i++
		}
		if i < len(s) {
			out = append(out, s[i])
		}
	}
	return string(out)
}

// cutPairs reads Key=Value pairs from the start of s, and returns what is left.
func cutPairs(s string) (pairs []Pair, rest string) {
	const keyCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
	pairs = make([]Pair, 0, min(strings.Count(s, "="), 16))
	for {
		s = strings.TrimLeft(s, space)
		after := strings.TrimLeft(s, keyCharacters)
		key := s[:len(s)-len(after)]
		after = strings.TrimLeft(after, space)
		if len(after) > 1 && strings.IndexByte("-*+/", after[0]) >= 0 {
			after = after[1:]
		}
		after, assigns := strings.CutPrefix(after, "=")
		// The value may stand apart from "=", so an empty one takes the next word.
		if after = strings.TrimLeft(after, space); key == "" || !assigns || after == "" {
			return pairs, strings.TrimRight(s, space)
		}
		var value string
		value, s = cutValue(after)
		pairs = append(pairs, Pair{key, value})
	}
}

func cutValue(s string) (value, rest string) {
	if s[0] == '"' {
		if value, rest, closed := strings.Cut(s[1:], `"`); closed && (rest == "" || strings.IndexByte(space, rest[0]) >= 0) {
			return value, rest
		}
	}
	if end := strings.IndexAny(s, space); end >= 0 {
		return s[:end], s[end:]
	}
	return s, ""
}

// String writes the statement as one line that Slurm reads the same way.
func (s Statement) String() string {
	var words []string
	for _, p := range s.Pairs {
		value := strings.NewReplacer(`\`, `\\`, "#", `\#`).Replace(p.Value)
		if value == "" || strings.ContainsAny(value, space) {
			value = `"` + value + `"`
		}
		words = append(words, p.Key+"="+value)
	}
	if s.Comment != "" {
		words = append(words, s.Comment)
	}
	return strings.Join(words, " ")
}
