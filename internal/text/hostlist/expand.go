// Package hostlist reads and writes Slurm's host lists, such as
// "gpu[001-128],login". Slurm uses the same form for lists of files.
package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gresgen/internal/text"
)

// The limits on one list.
const (
	MaxNames      = 1 << 18
	MaxNameLength = 255
)

// ErrTooLong marks a list that exceeds a limit, as opposed to malformed.
var ErrTooLong = errors.New("over the limit")

// Expand returns the names in list, in order and with any repeats.
func Expand(list string) ([]string, error) {
	var names []string
	for _, pattern := range split(list) {
		more, err := expandPattern(pattern, MaxNames-len(names))
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", text.Quote(list), err)
		}
		names = append(names, more...)
	}
	return names, nil
}

// split divides a list at the separators that are outside brackets.
func split(list string) []string {
	var patterns []string
	add := func(pattern string) {
		if pattern != "" {
			patterns = append(patterns, pattern)
		}
	}
	start := 0
	inBrackets := false
	for i, c := range list {
		switch c {
		case '[':
			inBrackets = true
		case ']':
			inBrackets = false
		case ',', ' ', '\t', '\n':
			if !inBrackets {
				add(list[start:i])
				start = i + 1
			}
		}
	}
	add(list[start:])
	return patterns
}

var errTooMany = fmt.Errorf("%w of %d names", ErrTooLong, MaxNames)

// bracket is a pair of brackets in a pattern, with the text before it.
type bracket struct {
	literal string
	numbers []string
}

// expandPattern expands a pattern such as "r[1-2]n[1-8]" to at most room names.
func expandPattern(pattern string, room int) ([]string, error) {
	if room < 1 {
		return nil, errTooMany
	}
	var brackets []bracket
	for {
		literal, rest, opens := strings.Cut(pattern, "[")
		if !opens {
			return combine(brackets, literal)
		}
		ranges, after, closes := strings.Cut(rest, "]")
		if !closes {
			return nil, errors.New("a [ has no ]")
		}
		numbers, err := expandRanges(ranges, room)
		if err != nil {
			return nil, err
		}
		if len(brackets) == MaxNameLength {
			return nil, errNameTooLong
		}
		room /= len(numbers)
		brackets = append(brackets, bracket{literal: literal, numbers: numbers})
		pattern = after
	}
}

var errNameTooLong = fmt.Errorf("%w of %d characters in a name", ErrTooLong, MaxNameLength)

// combine returns the names in the order of Slurm's _push_range_list: the last
// bracket counts fastest, and then the others from the left.
func combine(brackets []bracket, suffix string) ([]string, error) {
	if len(brackets) == 0 {
		return []string{suffix}, checkLength(suffix)
	}
	last := brackets[len(brackets)-1]
	prefixes := []string{""}
	for _, b := range brackets[:len(brackets)-1] {
		longer := make([]string, 0, len(prefixes)*len(b.numbers))
		for _, number := range b.numbers {
			for _, prefix := range prefixes {
				longer = append(longer, prefix+b.literal+number)
				if err := checkLength(longer[len(longer)-1]); err != nil {
					return nil, err
				}
			}
		}
		prefixes = longer
	}
	names := make([]string, 0, len(prefixes)*len(last.numbers))
	for _, prefix := range prefixes {
		for _, number := range last.numbers {
			name := prefix + last.literal + number + suffix
			if err := checkLength(name); err != nil {
				return nil, err
			}
			names = append(names, name)
		}
	}
	return names, nil
}

func checkLength(name string) error {
	if len(name) > MaxNameLength {
		return errNameTooLong
	}
	return nil
}

// expandRanges expands "01-03,7". The first number of a range sets its padding.
func expandRanges(ranges string, room int) ([]string, error) {
	var numbers []string
	for one := range strings.SplitSeq(ranges, ",") {
		from, to, _ := strings.Cut(one, "-")
		if to == "" {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 63)
		last, lastErr := strconv.ParseUint(to, 10, 63)
		switch {
		case errors.Is(firstErr, strconv.ErrRange), errors.Is(lastErr, strconv.ErrRange):
			return nil, errTooMany
		case firstErr != nil || lastErr != nil || first > last:
			return nil, fmt.Errorf("%s is not an ascending range of numbers", text.Quote(one))
		case last-first >= uint64(room-len(numbers)), len(from) > MaxNameLength:
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			digits := strconv.FormatUint(n, 10)
			padding := strings.Repeat("0", max(0, len(from)-len(digits)))
			numbers = append(numbers, padding+digits)
		}
	}
	return numbers, nil
}
