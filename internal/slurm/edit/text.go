package edit

import (
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

// Text is one statement as a file has it, with its spacing, continuation lines
// and comments, but without its last line end.
type Text string

// Pairs returns the statement's keys and values.
func (t Text) Pairs() []slurm.Pair {
	var pairs []slurm.Pair
	for _, span := range slurm.Spans(string(t)) {
		pairs = append(pairs, span.Pair)
	}
	return pairs
}

func hasKey(span slurm.Span, key string) bool {
	return span.Is(key) || key == "Features" && span.Is("Feature")
}

// With returns the statement with a key set to a value. A new key goes after the last one.
func (t Text) With(key, value string) Text {
	spans := slurm.Spans(string(t))
	quoted := Text(slurm.QuoteValue(value))
	for _, span := range slices.Backward(spans) {
		if !hasKey(span, key) {
			continue
		}
		if span.Value == value {
			return t
		}
		if t[span.ValueStart] == '"' && quoted[0] != '"' {
			quoted = `"` + quoted + `"`
		}
		return t[:span.ValueStart] + quoted + t[span.End:]
	}
	return t.withAfter(spans[len(spans)-1].Key, key, value)
}

// withAfter adds a key after the last place of one that the statement has.
func (t Text) withAfter(earlier, key, value string) Text {
	end := 0
	for _, span := range slurm.Spans(string(t)) {
		if span.Is(earlier) {
			end = span.End
		}
	}
	return t[:end] + Text(" "+key+"="+slurm.QuoteValue(value)) + t[end:]
}

// Without returns the statement without a key.
func (t Text) Without(key string) Text {
	spans := slurm.Spans(string(t))
	for i, span := range slices.Backward(spans) {
		if !hasKey(span, key) {
			continue
		}
		start := span.Start
		end := span.End
		// The space on one side goes too, unless it holds a line break or a comment.
		if i > 0 && isBlank(t[spans[i-1].End:start]) {
			start = spans[i-1].End
		} else if rest := strings.TrimLeft(string(t[end:]), " \t"); !strings.HasPrefix(rest, "#") {
			end = len(t) - len(rest)
		}
		t = t[:start] + t[end:]
	}
	return t
}

func isBlank(t Text) bool { return strings.Trim(string(t), " \t") == "" }

// ForNodes returns a gres.conf statement with this value for NodeName=.
func (t Text) ForNodes(list string) Text {
	rest := strings.TrimLeft(string(t), " \t")
	if strings.HasPrefix(strings.ToLower(rest), "nodename") {
		return t.With("NodeName", list)
	}
	indent := t[:len(t)-len(rest)]
	return indent + Text("NodeName="+slurm.QuoteValue(list)+" "+rest)
}

// withComment returns the statement with another comment at its end, or with none.
func (t Text) withComment(comment string) Text {
	lastLine := strings.LastIndexByte(string(t), '\n') + 1
	code, old := slurm.CutComment(string(t[lastLine:]))
	switch {
	case comment == "":
		code = strings.TrimRight(code, " \t")
	case old == "":
		code += " "
	}
	return t[:lastLine] + Text(code+comment)
}
