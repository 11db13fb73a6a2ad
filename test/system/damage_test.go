//go:build system

package system_test

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gresgen/internal/sim"
	"gresgen/test/cluster"
)

var damagedFiles = flag.Int("damaged", 60, "damaged configurations to try under each Slurm")

// units are what people drop, repeat, swap and mistype: lines, keys with their
// values, entries of a list, digits, types, and single letters.
var units = []*regexp.Regexp{
	regexp.MustCompile(`(?m)^.+\n`),
	regexp.MustCompile(`\w+=\S+ ?`),
	regexp.MustCompile(`,[^, \n]+`),
	regexp.MustCompile(`\d`),
	regexp.MustCompile(`\d`),
	regexp.MustCompile(`Type=\S+ |gpu:[^:,\n]+:`),
	regexp.MustCompile(`[A-Za-z=:]`),
}

// span is a part of a text, given by its offsets.
type span struct{ start, end int }

func (s span) in(text string) string { return text[s.start:s.end] }

// damage makes one mistake in text, which has no comments.
func damage(r *rand.Rand, text string) string {
	for {
		found := units[r.IntN(len(units))].FindAllStringIndex(text, -1)
		if len(found) == 0 {
			continue
		}
		pick := func() span {
			match := found[r.IntN(len(found))]
			return span{start: match[0], end: match[1]}
		}
		target := pick()
		other := pick()
		unit := target.in(text)
		replaceWith := func(replacement string) string { return text[:target.start] + replacement + text[target.end:] }

		var damaged string
		switch r.IntN(4) {
		case 0:
			damaged = replaceWith("")
		case 1:
			damaged = replaceWith(unit + unit)
		case 2:
			damaged = swapped(text, target, other)
		default:
			damaged = replaceWith(mistyped(r, unit))
		}
		if damaged != text {
			return damaged
		}
	}
}

// swapped returns text with the two parts exchanged.
func swapped(text string, a, b span) string {
	if a == b {
		return text
	}
	if a.start > b.start {
		a, b = b, a
	}
	return text[:a.start] + b.in(text) + text[a.end:b.start] + a.in(text) + text[b.end:]
}

// mistyped returns a random digit for a number, and upper case for anything else.
func mistyped(r *rand.Rand, unit string) string {
	if _, err := strconv.Atoi(unit); err == nil {
		return strconv.Itoa(r.IntN(10))
	}
	return strings.ToUpper(unit)
}

var comments = regexp.MustCompile(`(?m)^#.*\n| #.*`)

func TestCheckAgreesWithSlurmOnDamagedFiles(t *testing.T) {
	const perNode = 5
	type tally struct{ Refused, Missed, TakenWithError, TakenClean, FalseAlarms int }
	var lock sync.Mutex
	tallies := map[string]tally{}
	t.Cleanup(func() {
		for _, slurm := range slurms {
			t.Logf("Slurm %s: %+v", slurm.Version, tallies[slurm.Version])
		}
	})

	nodes := (*damagedFiles + perNode - 1) / perNode // rounded up
	onRandomNodes(t, nodes, func(t *testing.T, m *cluster.Machine, policy sim.Policy, r *rand.Rand) {
		lines, gresConf := generate(m, policy.Flags...)
		for range perNode {
			files := []string{comments.ReplaceAllString(lines, ""), comments.ReplaceAllString(gresConf, "")}
			whole := slices.Clone(files)
			// One mistake in three is in slurm.conf, and the others are in gres.conf.
			if r.IntN(3) == 0 {
				files[0] = damage(r, files[0])
			} else {
				files[1] = damage(r, files[1])
			}
			m.Configure(files[0], files[1])
			state := m.Start()
			said := checkOn(t, m)
			refused := state != cluster.Idle
			missed := refused && !said.hasError
			falseAlarm := !refused && said.willRefuse

			lock.Lock()
			count := tallies[m.Version]
			switch {
			case missed:
				count.Missed++
			case refused:
				count.Refused++
			case falseAlarm:
				count.FalseAlarms++
			case said.hasError:
				count.TakenWithError++
			default:
				count.TakenClean++
			}
			tallies[m.Version] = count
			lock.Unlock()
			if missed || falseAlarm {
				equal(t, "the damage", files, whole)
				t.Errorf("the state is %q, but check says %s\n%s", state, said.report, m.Logs())
			}
		}
	})
}
