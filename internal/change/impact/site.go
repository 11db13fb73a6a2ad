package impact

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/slurm"
)

// What a change does to the settings that are not about one node.

func (change Change) compareSite(targets []slurm.Target) (effects []Effect) {
	if !slices.Equal(change.Before.GresTypes, change.After.GresTypes) {
		effects = append(effects, Effect{Kind: GresTypesChanged, What: "GresTypes= changes"})
	}
	effects = append(effects, change.lostStatements()...)
	if change.IsPartial {
		return effects
	}
	before := func() check.Judgement { return check.OfSite(change.Before, targets) }
	return append(effects, effectsOf(check.OfSite(change.After, targets).Since(before))...)
}

// lostStatements looks for what is not a node line, such as a PartitionName= line.
func (change Change) lostStatements() (effects []Effect) {
	after := change.After.Conf
	remains := map[string]bool{}
	for _, statement := range after.Statements {
		if !statement.Pairs[0].Is("NodeName") {
			remains[wordsOf(statement)] = true
		}
	}
	for _, old := range change.Before.Conf.Statements {
		first := old.Pairs[0]
		onlyGrows := first.Is("GresTypes") && len(lostItems(first.Value, after.Get("GresTypes").Value)) == 0
		if !first.Is("NodeName") && !onlyGrows && !remains[wordsOf(old)] {
			effects = append(effects,
				Effect{Kind: StatementLost, What: fmt.Sprint(old.Pos, ": this line would be lost"), Old: wordsOf(old)})
		}
	}
	return effects
}

func wordsOf(statement slurm.Statement) string {
	words := make([]string, len(statement.Pairs))
	for i, pair := range statement.Pairs {
		words[i] = pair.Key + "=" + pair.Value
	}
	return strings.Join(words, " ")
}

// lostItems returns the items of one list with commas that another lacks.
func lostItems(old, fresh string) []string {
	remaining := slurm.Items(fresh)
	return slices.DeleteFunc(slurm.Items(old), func(item string) bool { return slices.Contains(remaining, item) })
}
