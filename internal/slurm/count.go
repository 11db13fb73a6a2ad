package slurm

import (
	"math"
	"strconv"
	"strings"
)

// countSuffixes stand for rising powers of 1024, or of 1000 with a B after them.
const countSuffixes = "KMGTP"

// ParseCount reads a number with one of Slurm's suffixes: 4G and 4GiB count in
// 1024s, 4GB in 1000s.
func ParseCount(s string) (uint64, bool) {
	s = strings.TrimPrefix(s, "+")
	suffix := strings.TrimLeft(s, "0123456789")
	count, err := strconv.ParseUint("0"+s[:len(s)-len(suffix)], 10, 63)
	if err != nil || suffix == "" {
		return count, err == nil
	}
	suffix = strings.ToUpper(suffix)
	power := strings.IndexByte(countSuffixes, suffix[0]) + 1
	base, known := map[string]uint64{"": 1024, "IB": 1024, "B": 1000}[suffix[1:]]
	if power == 0 || !known {
		return 0, false
	}
	for range power {
		if count > math.MaxInt64/base {
			return 0, false
		}
		count *= base
	}
	return count, true
}

// FormatCount writes sizes from 1M on with the largest suffix that is exact.
func FormatCount(count uint64) string {
	for power := len(countSuffixes); power >= 2; power-- {
		unit := uint64(1) << (10 * power)
		if count >= unit && count%unit == 0 {
			return strconv.FormatUint(count/unit, 10) + countSuffixes[power-1:power]
		}
	}
	return strconv.FormatUint(count, 10)
}
