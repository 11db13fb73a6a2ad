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

// ErrTooLong marks a list that is past a limit, as opposed to malformed.
var ErrTooLong = errors.New("past the limit")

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

// split cuts a list at the separators that stand outside brackets.
func split(list string) []string {
	var patterns []string
	start, inside := 0, false
	for i := 0; i <= len(list); i++ {
		switch {
		case i == len(list) || !inside && strings.IndexByte(", \t\n", list[i]) >= 0:
			if i > start {
				patterns = append(patterns, list[start:i])
			}
			start = i + 1
		case list[i] == '[':
			inside = true
		case list[i] == ']':
			inside = false
		}
	}
	return patterns
}

var errTooMany = fmt.Errorf("%w of %d names", ErrTooLong, MaxNames)

func expandPattern(pattern string, room int) ([]string, error) {
	if room < 1 {
		return nil, errTooMany
	}
	names := []string{""}
	for pattern != "" {
		literal, rest, opens := strings.Cut(pattern, "[")
		numbers := []string{""}
		if pattern = ""; opens {
			ranges, after, closes := strings.Cut(rest, "]")
			if !closes {
				return nil, errors.New("a [ has no ]")
			}
			var err error
			if numbers, err = expandRanges(ranges, room/len(names)); err != nil {
				return nil, err
			}
			pattern = after
		}
		product := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				if len(name)+len(literal)+len(number) > MaxNameLength {
					return nil, fmt.Errorf("%w of %d characters in a name", ErrTooLong, MaxNameLength)
				}
				product = append(product, name+literal+number)
			}
		}
		names = product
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
		first, err1 := strconv.ParseUint(from, 10, 63)
		last, err2 := strconv.ParseUint(to, 10, 63)
		switch {
		case errors.Is(err1, strconv.ErrRange), errors.Is(err2, strconv.ErrRange):
			return nil, errTooMany
		case err1 != nil || err2 != nil || first > last:
			return nil, fmt.Errorf("%s is no rising range of numbers", text.Quote(one))
		case last-first >= uint64(room-len(numbers)), len(from) > MaxNameLength:
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			digits := strconv.FormatUint(n, 10)
			numbers = append(numbers, strings.Repeat("0", max(0, len(from)-len(digits)))+digits)
		}
	}
	return numbers, nil
}
