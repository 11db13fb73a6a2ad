//go:build system

package system_test

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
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

// outcomes counts how check's verdicts compare with what Slurm did.
type outcomes struct {
	Refused, Missed, AcceptedWithError, AcceptedClean, FalseAlarms int
}

// add returns whether check was right.
func (o *outcomes) add(state cluster.State, said opinion) bool {
	refused := state != cluster.Idle
	switch {
	case refused && !said.hasError:
		o.Missed++
		return false
	case refused:
		o.Refused++
	case said.willRefuse:
		o.FalseAlarms++
		return false
	case said.hasError:
		o.AcceptedWithError++
	default:
		o.AcceptedClean++
	}
	return true
}

// withOneMistake damages gres.conf most often, since it has the most to get wrong.
func (f siteFiles) withOneMistake(r *rand.Rand) siteFiles {
	switch r.IntN(8) {
	case 0:
		f.Cgroup = damage(r, f.Cgroup)
	case 1:
		f.Settings = damage(r, f.Settings)
	case 2, 3:
		f.NodeLines = damage(r, f.NodeLines)
	default:
		f.GresConf = damage(r, f.GresConf)
	}
	return f
}

func TestCheckAgreesWithSlurmOnDamagedFiles(t *testing.T) {
	t.Parallel()
	var lock sync.Mutex
	byVersion := map[string]*outcomes{}
	for _, slurm := range slurms {
		byVersion[slurm.Version] = &outcomes{}
	}
	t.Cleanup(func() {
		for _, slurm := range slurms {
			t.Logf("Slurm %s: %+v", slurm.Version, *byVersion[slurm.Version])
		}
	})

	nodes := (*damagedFiles + len(styles) - 1) / len(styles) // rounded up
	onRandomNodes(t, nodes, func(t *testing.T, m *cluster.Machine, policy sim.Policy, r *rand.Rand) {
		m.Run("gresgen", "link")
		generated := generatedFiles(m, policy)
		for _, style := range styles {
			whole := style(r, m, generated)
			damaged := whole.withOneMistake(r)
			damaged.deploy(m)
			state := m.Start()
			said := checkOn(t, m)

			lock.Lock()
			isRight := byVersion[m.Version].add(state, said)
			lock.Unlock()
			if !isRight {
				expect.Equal(t, "the damage", damaged, whole)
				t.Errorf("the state is %q, but check says %s\n%s\n%+v", state, said.report, m.Logs(), damaged)
			}
		}
	})
}

const (
	accountingSettings = `AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/shard
PriorityWeightTRES=CPU=10,GRES/gpu=100,GRES/gpu:a100=50
`
	billingWeights = `TRESBillingWeights="CPU=1,Mem=0.25G,GRES/gpu:a100=40,GRES/shard=5"`
)

// accountingWithOneMistake leaves the partition's name and nodes whole, since check does not judge those.
func accountingWithOneMistake(r *rand.Rand) string {
	const partition = "\nPartitionName=gpu Nodes=node1 "
	if r.IntN(3) == 0 {
		return accountingSettings + partition + damage(r, billingWeights)
	}
	return damage(r, accountingSettings) + partition + billingWeights
}

func TestCheckAgreesWithSlurmOnDamagedAccountingSettings(t *testing.T) {
	t.Parallel()
	m := cluster.Boot(t, withAccounting(t), sim.Load("quad"))
	m.StartAccounting()
	nodeLines, gresConf := generate(m, "--type", "all=a100", "--shards", "2")
	var counted outcomes
	for i := range uint64(*damagedFiles) {
		damaged := accountingWithOneMistake(rand.New(rand.NewPCG(*firstSeed+i, 0)))
		m.Configure(nodeLines+damaged, gresConf)
		state := m.Start()
		if said := checkOn(t, m); !counted.add(state, said) {
			t.Errorf("the state is %q, but check says %s\n%s\n%s", state, said.report, m.Logs(), damaged)
		}
	}
	t.Logf("Slurm %s: %+v", m.Version, counted)
}
