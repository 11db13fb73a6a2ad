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

// damage makes one slip in text, which has no comments.
func damage(r *rand.Rand, text string) string {
	for {
		found := units[r.IntN(len(units))].FindAllStringIndex(text, -1)
		if len(found) == 0 {
			continue
		}
		i, k := r.IntN(len(found)), r.IntN(len(found))
		a, b := found[min(i, k)], found[max(i, k)]
		before, unit, after := text[:found[i][0]], text[found[i][0]:found[i][1]], text[found[i][1]:]
		damaged := text
		switch _, notDigit := strconv.Atoi(unit); r.IntN(4) {
		case 0:
			damaged = before + after
		case 1:
			damaged = before + unit + unit + after
		case 2:
			if i != k {
				damaged = text[:a[0]] + text[b[0]:b[1]] + text[a[1]:b[0]] + text[a[0]:a[1]] + text[b[1]:]
			}
		default:
			if damaged = before + strings.ToUpper(unit) + after; notDigit == nil {
				damaged = before + strconv.Itoa(r.IntN(10)) + after
			}
		}
		if damaged != text {
			return damaged
		}
	}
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

	onRandomNodes(t, (*damagedFiles+perNode-1)/perNode, func(t *testing.T, m *cluster.Machine, policy sim.Policy, r *rand.Rand) {
		lines, gresConf := generate(m, policy.Flags...)
		for range perNode {
			files := []string{comments.ReplaceAllString(lines, ""), comments.ReplaceAllString(gresConf, "")}
			whole, which := slices.Clone(files), min(r.IntN(3), 1)
			files[which] = damage(r, files[which])
			m.Configure(files[0], files[1])
			state, said := m.Start(), checkOn(t, m)

			lock.Lock()
			count, refused := tallies[m.Version], state != cluster.Idle
			switch {
			case refused && said.hasError:
				count.Refused++
			case refused:
				count.Missed++
			case said.willRefuse:
				count.FalseAlarms++
			case said.hasError:
				count.TakenWithError++
			default:
				count.TakenClean++
			}
			tallies[m.Version] = count
			lock.Unlock()
			if refused && !said.hasError || !refused && said.willRefuse {
				equal(t, "the damage", files, whole)
				t.Errorf("the state is %q, but check says %s\n%s", state, said.report, m.Logs())
			}
		}
	})
}
