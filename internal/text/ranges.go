package text

import (
	"iter"
	"strconv"
)

// Ranges writes rising numbers as a list such as "0-15,32".
func Ranges[N ~int](numbers iter.Seq[N]) string {
	var out []byte
	var first, last N
	end := func() {
		if last > first {
			out = strconv.AppendInt(append(out, '-'), int64(last), 10)
		}
	}
	for n := range numbers {
		if len(out) == 0 || n != last+1 {
			if end(); len(out) > 0 {
				out = append(out, ',')
			}
			out, first = strconv.AppendInt(out, int64(n), 10), n
		}
		last = n
	}
	end()
	return string(out)
}
