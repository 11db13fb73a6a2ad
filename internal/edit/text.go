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
	return slurm.NodeKeyName(span.Key) == slurm.NodeKeyName(key)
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
	end := spans[len(spans)-1].End
	return t[:end] + " " + Text(key) + "=" + quoted + t[end:]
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

// ForNodes returns a gres.conf statement that has no NodeName= with one.
func (t Text) ForNodes(list string) Text {
	rest := strings.TrimLeft(string(t), " \t")
	indent := t[:len(t)-len(rest)]
	return indent + Text("NodeName="+slurm.QuoteValue(list)+" "+rest)
}
