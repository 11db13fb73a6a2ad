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

// expandPattern expands a pattern such as "r[1-2]n[1-8]" to at most room names.
func expandPattern(pattern string, room int) ([]string, error) {
	if room < 1 {
		return nil, errTooMany
	}
	names := []string{""}
	for pattern != "" {
		literal, rest, opens := strings.Cut(pattern, "[")
		if !opens {
			return combine(names, literal, []string{""})
		}
		ranges, after, closes := strings.Cut(rest, "]")
		if !closes {
			return nil, errors.New("a [ has no ]")
		}
		numbers, err := expandRanges(ranges, room/len(names))
		if err != nil {
			return nil, err
		}
		names, err = combine(names, literal, numbers)
		if err != nil {
			return nil, err
		}
		pattern = after
	}
	return names, nil
}

// combine returns prefix+literal+number for every prefix and every number.
func combine(prefixes []string, literal string, numbers []string) ([]string, error) {
	names := make([]string, 0, len(prefixes)*len(numbers))
	for _, prefix := range prefixes {
		for _, number := range numbers {
			if len(prefix)+len(literal)+len(number) > MaxNameLength {
				return nil, fmt.Errorf("%w of %d characters in a name", ErrTooLong, MaxNameLength)
			}
			names = append(names, prefix+literal+number)
		}
	}
	return names, nil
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
