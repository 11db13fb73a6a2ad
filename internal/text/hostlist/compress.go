package hostlist

import (
	"cmp"
	"strconv"
	"strings"
)

// maxRange is the largest number of names that Slurm accepts in one range.
const maxRange = 1 << 16

// numbered is a name split before its final digits. Digits is empty if the name
// has none, or if their number is too large for a range.
type numbered struct {
	text, prefix, digits string
	number               uint64
}

func splitNumber(name string) numbered {
	prefix := strings.TrimRight(name, "0123456789")
	digits := name[len(prefix):]
	number, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return numbered{text: name, prefix: name}
	}
	return numbered{text: name, prefix: prefix, digits: digits, number: number}
}

func (a numbered) compare(b numbered) int {
	return cmp.Or(
		strings.Compare(a.prefix, b.prefix),
		cmp.Compare(len(a.digits), len(b.digits)),
		cmp.Compare(a.number, b.number),
	)
}

// Compare orders names as people do: gpu2 comes before gpu10.
func Compare(a, b string) int { return splitNumber(a).compare(splitNumber(b)) }

// Compress writes the set of names as a list, in the order of Compare.
func Compress(names []string) string { return Join(Sorted(names), false) }

// rangeLength counts the names at the start of all that fit in one range.
func rangeLength(all []numbered) int {
	limit := min(len(all), maxRange)
	for n := 1; n < limit; n++ {
		consecutive := all[n].number == all[n-1].number+1
		// The first number sets the padding, so 9-10 is a range, but neither 9 and 010 nor 08 and 9 are.
		outgrowsPadding := len(all[n].digits) > len(all[0].digits) && all[n].digits[0] != '0'
		samePadding := len(all[n].digits) == len(all[0].digits) || outgrowsPadding
		if !consecutive || !samePadding {
			return n
		}
	}
	return limit
}

// ranges writes the numbers of names that have the same prefix, such as "1-3,7".
func ranges(all []numbered) string {
	var out []string
	for len(all) > 0 {
		n := rangeLength(all)
		if n == 1 {
			out = append(out, all[0].digits)
		} else {
			out = append(out, all[0].digits+"-"+all[n-1].digits)
		}
		all = all[n:]
	}
	return strings.Join(out, ",")
}
