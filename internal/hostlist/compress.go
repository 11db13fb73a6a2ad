package hostlist

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// maxRange is the most names that Slurm takes in one range.
const maxRange = 1 << 16

// numbered is a name cut before its final digits. Digits is empty if it has
// none, or too many to count with.
type numbered struct {
	prefix, digits string
	number         uint64
}

func cut(name string) numbered {
	prefix := strings.TrimRight(name, "0123456789")
	number, err := strconv.ParseUint(name[len(prefix):], 10, 31)
	if err != nil {
		return numbered{prefix: name}
	}
	return numbered{prefix, name[len(prefix):], number}
}

func (a numbered) compare(b numbered) int {
	return cmp.Or(strings.Compare(a.prefix, b.prefix), cmp.Compare(len(a.digits), len(b.digits)), cmp.Compare(a.number, b.number))
}

// Compare orders names as people do: gpu2 comes before gpu10.
func Compare(a, b string) int { return cut(a).compare(cut(b)) }

// Compress writes the set of names as a list, in the order of Compare.
func Compress(names []string) string {
	all := make([]numbered, len(names))
	for i, name := range names {
		all[i] = cut(name)
	}
	slices.SortFunc(all, numbered.compare)
	all = slices.Compact(all)

	var patterns []string
	for len(all) > 0 {
		n := 1
		for all[0].digits != "" && n < len(all) && all[n].prefix == all[0].prefix {
			n++
		}
		if n == 1 {
			patterns = append(patterns, all[0].prefix+all[0].digits)
		} else {
			patterns = append(patterns, all[0].prefix+"["+ranges(all[:n])+"]")
		}
		all = all[n:]
	}
	return strings.Join(patterns, ",")
}

func ranges(all []numbered) string {
	var out []string
	for len(all) > 0 {
		n := 1
		for n < min(len(all), maxRange) && all[n].number == all[n-1].number+1 &&
			(len(all[n].digits) == len(all[0].digits) || all[n].digits[0] != '0') {
			n++
		}
		if n == 1 {
			out = append(out, all[0].digits)
		} else {
			out = append(out, all[0].digits+"-"+all[n-1].digits)
		}
		all = all[n:]
	}
	return strings.Join(out, ",")
}

// ValidName reports whether name can stand in a list as one host.
func ValidName(name string) bool {
	plain := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("-_.", r)
	}
	reserved := strings.EqualFold(name, "DEFAULT") || strings.EqualFold(name, "ALL")
	return name != "" && name[0] != '-' && len(name) <= MaxNameLength && !reserved &&
		!strings.ContainsFunc(name, func(r rune) bool { return !plain(r) })
}
