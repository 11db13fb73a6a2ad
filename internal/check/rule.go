package check

import (
	"slices"

	"gresgen/internal/notice"
)

// Rule is one thing that check looks for. Its name is stable, and its function
// has the same name in Go's spelling.
type Rule struct {
	Name     string
	Severity notice.Severity
	// Summary is the rule's entry in the manual.
	Summary string
	// Explains names the rules whose findings on the same node only follow from
	// this one's. Those are left out.
	Explains []string

	// hardwareChanged puts the finding first, so that it becomes the reason for a drain.
	hardwareChanged bool
	// isToldOtherwise says that a change has its own warning for this, so that Since leaves it out.
	isToldOtherwise bool
	run             func(*judge)
}

// Rules returns every rule.
func Rules() []Rule {
	return slices.Concat(syntaxRules, siteRefusalRules, siteRules, undefinedRules, refusalRules, fileRules,
		hardwareRules, laterRules, []Rule{fileOfOtherNodes, hardwareUnknown})
}

var rulesByName = map[string]*Rule{}

// These are filled here, since some rules refer to the tables.
func init() {
	for _, rule := range Rules() {
		rulesByName[rule.Name] = &rule
	}
}

func ruleNamed(name string) *Rule { return rulesByName[name] }
