package text_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"gresgen/internal/text"
)

func TestLineReplacesWhatCouldEndALineOrControlATerminal(t *testing.T) {
	for input, want := range map[string]string{
		"Tesla T4":    "Tesla T4",
		"réglages":    "réglages",
		"a\r\nb\tc":   "a??b?c",
		"\x1b[2J\x00": "?[2J?",
		"a\u2028b":    "a?b",
		"a\u202eb":    "a?b",
	} {
		if got := text.Line(input); got != want {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
}

func TestQuoteEscapesAndKeepsAtMost80Bytes(t *testing.T) {
	longest := strings.Repeat("x", 80)
	for input, want := range map[string]string{
		"":            `""`,
		"a\n\"b\"":    `"a\n\"b\""`,
		longest:       `"` + longest + `"`,
		longest + "y": `"` + longest + `"...`,
	} {
		if got := text.Quote(input); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCountUsesTheSingularOnlyForOne(t *testing.T) {
	for n, want := range map[int]string{0: "0 GPUs", 1: "1 GPU", 2: "2 GPUs", 21: "21 GPUs"} {
		if got := text.Count(n, "GPU"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDistanceCountsEditsAndIgnoresCase(t *testing.T) {
	for typed, want := range map[string]int{"cORES": 0, "Core": 1, "Corres": 1, "Coers": 2, "": 5} {
		if got := text.Distance(typed, "Cores"); got != want {
			t.Errorf("%q: got %d, want %d", typed, got, want)
		}
	}
}

func TestDistanceReadsOnly64BytesOfWhatWasTyped(t *testing.T) {
	if got := text.Distance(strings.Repeat("x", 1000), "Cores"); got != 64 {
		t.Errorf("got %d, want 64", got)
	}
}

func TestNearestPicksTheClosestChoiceAndTheFirstInATie(t *testing.T) {
	choices := []string{"include", "exclude", "expect"}
	for typed, want := range map[string]string{"exlude": "exclude", "EXPECTS": "expect", "clude": "include"} {
		if got := text.Nearest(typed, choices); got != want {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}

func TestCauseDropsOnlyAFileErrorsOperationAndPath(t *testing.T) {
	fileErr := &fs.PathError{Op: "open", Path: "gres.conf", Err: errors.New("disk failed")}
	for err, want := range map[error]string{
		fileErr:                            "disk failed",
		fmt.Errorf("reading: %w", fileErr): "disk failed",
		errors.New("line 3: bad key"):      "line 3: bad key",
	} {
		if got := text.Cause(err).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
