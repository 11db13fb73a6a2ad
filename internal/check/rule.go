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

// stage is the rules that run together.
type stage int

// The stages, in the order in which they run.
const (
	ofSyntax stage = iota
	// ofSiteRefusals can find something in the site's settings that Slurm refuses.
	ofSiteRefusals
	ofSite
	ofUndefinedNodes
	// ofRefusals can find something in a node's lines that Slurm refuses.
	ofRefusals
	ofFiles
	ofHardware
	ofLaterSlurm
	// ofUnjudgedNodes replace all other findings on a node, and have no function to run.
	ofUnjudgedNodes
	stages
)

var (
	rulesOf     [stages][]*Rule
	rulesByName = map[string]*Rule{}
)

// register adds a rule. Each stands beside its function, and has its cases in
// the file of the same name in the directory cases.
func register(s stage, rule Rule) *Rule {
	rulesOf[s] = append(rulesOf[s], &rule)
	rulesByName[rule.Name] = &rule
	return &rule
}

// Rules returns every rule, stage by stage.
func Rules() (rules []Rule) {
	for _, rule := range slices.Concat(rulesOf[:]...) {
		rules = append(rules, *rule)
	}
	return rules
}

func ruleNamed(name string) *Rule { return rulesByName[name] }
