package slurm

import (
	"iter"
	"slices"
	"strings"

	"gresgen/internal/text"
)

// Pos is a place in a file.
type Pos = text.Pos

// Pair is one Key=Value, with the key as the file spells it.
type Pair struct{ Key, Value string }

// Is reports whether the pair has one of the keys, in any letter case.
func (p Pair) Is(keys ...string) bool {
	for _, key := range keys {
		if len(key) == len(p.Key) && strings.EqualFold(p.Key, key) {
			return true
		}
	}
	return false
}

// Statement is a logical line: one or more lines of a file joined by "\".
type Statement struct {
	Pos
	// Start and End are the offsets of its text in the file, with the last line end.
	Start, End int
	Pairs      []Pair
	// Comment holds the statement's comments, each with its "#".
	Comment string
}

// Find returns the pair that sets the first of the keys that the statement has.
// If a key is given twice, Slurm uses the last.
func (s Statement) Find(keys ...string) (Pair, bool) {
	for _, key := range keys {
		for _, pair := range slices.Backward(s.Pairs) {
			if pair.Is(key) {
				return pair, true
			}
		}
	}
	return Pair{}, false
}

// Value is Find's value, or "".
func (s Statement) Value(keys ...string) string {
	pair, _ := s.Find(keys...)
	return pair.Value
}

// SyntaxError is something in a file that stops Slurm from reading it.
type SyntaxError struct {
	Pos
	Problem, Fix string
}

const space = " \t\r\n\v\f"

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

// logicalLines yields each statement without its pairs, and its text with
// comments and escapes removed. Slurm works on bytes, so this does too.
func logicalLines(file, content string) iter.Seq2[Statement, string] {
	return func(yield func(Statement, string) bool) {
		statement := Statement{Pos: Pos{File: file, Line: 1}}
		var parts, comments []string
		number := 0
		for line := range strings.Lines(content) {
			number++
			statement.End += len(line)
			code, comment, continues := splitLine(line)
			parts = append(parts, code)
			if comment != "" {
				comments = append(comments, comment)
			}
			if continues && statement.End < len(content) {
				continue
			}
			statement.Comment = strings.Join(comments, " ")
			joined := unescape(strings.Join(parts, ""))
			isBlank := strings.Trim(joined, space) == "" && statement.Comment == ""
			if !isBlank && !yield(statement, joined) {
				return
			}
			statement.Line = number + 1
			statement.Start = statement.End
			parts = parts[:0]
			comments = comments[:0]
		}
	}
}

// splitLine cuts one line of a file into its code and its comment. A line
// continues on the next if its code ends in a backslash that is not escaped.
func splitLine(line string) (code, comment string, continues bool) {
	code = line
	for i := 0; i < len(code); i++ {
		switch code[i] {
		case '\\':
			i++
		case '#':
			code = line[:i]
			comment = strings.TrimRight(line[i:], space)
		}
	}
	trimmed := strings.TrimRight(code, space)
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 {
		return trimmed[:len(trimmed)-1], comment, true
	}
	return code, comment, false
}

// CutComment divides one line of a file into what stands before its comment, and that comment.
func CutComment(line string) (before, comment string) {
	_, comment, _ = splitLine(line)
	if comment == "" {
		return line, ""
	}
	return strings.TrimSuffix(strings.TrimRight(line, space), comment), comment
}

// Continues reports whether Slurm joins the next line to this one.
func Continues(line string) bool {
	_, _, continues := splitLine(line)
	return continues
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

// Span is a pair, and where it stands in a text. The value's place includes its quotes.
type Span struct {
	Pair
	Start, ValueStart, End int
}

// cutPairs reads Key=Value pairs from the start of code, and returns what is left.
func cutPairs(code string) (pairs []Pair, rest string) {
	pairs = make([]Pair, 0, min(strings.Count(code, "="), 16))
	offset := 0
	for {
		span, found := nextPair(code, offset)
		if !found {
			return pairs, strings.Trim(code[offset:], space)
		}
		pairs = append(pairs, span.Pair)
		offset = span.End
	}
}

func nextPair(code string, offset int) (span Span, found bool) {
	skip := func(from int, wanted func(byte) bool) int {
		for from < len(code) && wanted(code[from]) {
			from++
		}
		return from
	}
	span.Start = skip(offset, isSpace)
	keyEnd := skip(span.Start, isKeyCharacter)
	span.Key = code[span.Start:keyEnd]
	equals := skip(keyEnd, isSpace)
	// Slurm also reads operators, as in Key+=Value.
	if equals < len(code) && strings.IndexByte("-*+/", code[equals]) >= 0 {
		equals++
	}
	if span.Key == "" || !strings.HasPrefix(code[equals:], "=") {
		return Span{}, false
	}
	// The value may stand apart from "=", so an empty one takes the next word.
	span.ValueStart = skip(equals+1, isSpace)
	if span.ValueStart == len(code) {
		return Span{}, false
	}
	var length int
	span.Value, length = cutValue(code[span.ValueStart:])
	span.End = span.ValueStart + length
	return span, true
}

func isKeyCharacter(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || isDigit(c) || c == '_' || c == '.'
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// cutValue returns the value that s starts with, and how many bytes it takes up.
func cutValue(s string) (value string, length int) {
	if s[0] == '"' {
		quoted, rest, closed := strings.Cut(s[1:], `"`)
		if closed && (rest == "" || isSpace(rest[0])) {
			return quoted, len(s) - len(rest)
		}
	}
	if end := strings.IndexAny(s, space); end >= 0 {
		return s[:end], end
	}
	return s, len(s)
}

// Spans returns the pairs in the text of one statement, with their places in it.
func Spans(statement string) []Span {
	// Without escapes and further lines, each byte of the code stands where it is written.
	if !strings.ContainsAny(statement, "\\\n") {
		code, _, _ := strings.Cut(statement, "#")
		return spansIn(code)
	}
	// code is the statement as the parser sees it. Each of its bytes comes from
	// statement[from[i]:to[i]], which is longer than one byte for an escape.
	var code []byte
	var from, to []int
	lineStart := 0
	for line := range strings.Lines(statement) {
		part, _, _ := splitLine(line)
		for i := 0; i < len(part); i++ {
			from = append(from, lineStart+i)
			if part[i] == '\\' && i+1 < len(part) {
				i++
			}
			code = append(code, part[i])
			to = append(to, lineStart+i+1)
		}
		lineStart += len(line)
	}

	spans := spansIn(string(code))
	for i, span := range spans {
		spans[i] = Span{
			Pair:       span.Pair,
			Start:      from[span.Start],
			ValueStart: from[span.ValueStart],
			End:        to[span.End-1],
		}
	}
	return spans
}

func spansIn(code string) []Span {
	spans := make([]Span, 0, min(strings.Count(code, "="), 16))
	for span, found := nextPair(code, 0); found; span, found = nextPair(code, span.End) {
		spans = append(spans, span)
	}
	return spans
}

var escaper = strings.NewReplacer(`\`, `\\`, "#", `\#`)

// QuoteValue writes a value so that Slurm reads it back unchanged.
func QuoteValue(value string) string {
	escaped := escaper.Replace(value)
	if escaped == "" || strings.ContainsAny(escaped, space) {
		return `"` + escaped + `"`
	}
	return escaped
}
