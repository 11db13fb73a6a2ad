package text

import (
	"iter"
	"strconv"
)

// Ranges writes ascending numbers as a list such as "0-15,32".
func Ranges[N ~int](numbers iter.Seq[N]) string {
	var out []byte
	var first, last N
	inRange := false
	for n := range numbers {
		if inRange && n == last+1 {
			last = n
			continue
		}
		if inRange {
			out = appendRange(out, first, last)
			out = append(out, ',')
		}
		inRange = true
		first = n
		last = n
	}
	if inRange {
		out = appendRange(out, first, last)
	}
	return string(out)
}

func appendRange[N ~int](out []byte, first, last N) []byte {
	out = strconv.AppendInt(out, int64(first), 10)
	if last > first {
		out = append(out, '-')
		out = strconv.AppendInt(out, int64(last), 10)
	}
	return out
}
