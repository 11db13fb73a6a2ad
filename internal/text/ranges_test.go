package text_test

import (
	"slices"
	"testing"

	"gresgen/internal/text"
)

func TestRangesJoinsConsecutiveNumbers(t *testing.T) {
	for want, numbers := range map[string][]int{
		"":           nil,
		"0":          {0},
		"1":          {1},
		"0-1":        {0, 1},
		"0,2,4":      {0, 2, 4},
		"1-3,7,9-10": {1, 2, 3, 7, 9, 10},
	} {
		if got := text.Ranges(slices.Values(numbers)); got != want {
			t.Errorf("%v: got %q, want %q", numbers, got, want)
		}
	}
}
