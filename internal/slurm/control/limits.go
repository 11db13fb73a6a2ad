package control

import (
	"context"
	"iter"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Limit is one limit of an association or a QOS on a TRES.
type Limit struct {
	// Owner says whose it is, as in "account physics" or "QOS normal".
	Owner string
	// Where selects the owner for `sacctmgr modify`, in words for a shell.
	Where string
	// Key is its name for sacctmgr, such as GrpTRES, and TRES is like gres/gpu:a100.
	Key, TRES, Value string
}

// CommandFor returns the command that gives the owner the same limit on another TRES.
func (l Limit) CommandFor(tres string) string {
	return "sacctmgr --immediate modify " + l.Where + " set " + text.ShellWord(l.Key+"="+tres+"="+l.Value)
}

// The keys of the limits on TRES, as sacctmgr both shows and sets them.
var (
	associationLimits = []string{"GrpTRES", "GrpTRESMins", "GrpTRESRunMins", "MaxTRES", "MaxTRESMins", "MaxTRESPerNode"}
	qosLimits         = slices.Concat(associationLimits, []string{"MaxTRESPerUser", "MaxTRESPerAccount", "MinTRES"})
)

func (c Client) showAccounting(ctx context.Context, args ...string) (string, error) {
	return c.run(ctx, "sacctmgr", slices.Concat([]string{"--noheader", "--parsable2", "show"}, args)...)
}

// Limits returns the limits that apply in a cluster, as far as this user may see them.
// Those that an association only inherits are left out.
func (c Client) Limits(ctx context.Context, cluster string) (limits []Limit, err error) {
	format := "Format=Cluster,Account,User,Partition," + strings.Join(associationLimits, ",")
	associations, err := c.showAccounting(ctx, "associations", "Cluster="+cluster, "WOPLimits", format)
	if err != nil {
		return nil, err
	}
	for cells := range rowsOf(associations, 4+len(associationLimits)) {
		where := " where " + text.ShellWord("Cluster="+cells[0]) + " " + text.ShellWord("Account="+cells[1])
		owner := Limit{Owner: "account " + cells[1], Where: "account" + where}
		if cells[2] != "" {
			where += " " + text.ShellWord("Name="+cells[2]) + " " + text.ShellWord("Partition="+cells[3])
			owner = Limit{Owner: "user " + cells[2], Where: "user" + where}
		}
		limits = append(limits, limitsOf(owner, associationLimits, cells[4:])...)
	}
	qos, err := c.showAccounting(ctx, "qos", "Format=Name,"+strings.Join(qosLimits, ","))
	for cells := range rowsOf(qos, 1+len(qosLimits)) {
		owner := Limit{Owner: "QOS " + cells[0], Where: "qos where " + text.ShellWord("Name="+cells[0])}
		limits = append(limits, limitsOf(owner, qosLimits, cells[1:])...)
	}
	return limits, err
}

// limitsOf reads a cell for each key.
func limitsOf(owner Limit, keys, cells []string) (limits []Limit) {
	for i, key := range keys {
		for _, item := range slurm.Items(cells[i]) {
			limit := owner
			limit.Key = key
			limit.TRES, limit.Value, _ = strings.Cut(item, "=")
			limits = append(limits, limit)
		}
	}
	return limits
}

// QOS is a quality of service.
type QOS struct {
	Name string
	// CanPreempt says that its jobs may take the place of others under preempt/qos.
	CanPreempt bool
}

// AllQOS returns each QOS of the accounting database.
func (c Client) AllQOS(ctx context.Context) ([]QOS, error) {
	out, err := c.showAccounting(ctx, "qos", "Format=Name,Preempt,PreemptMode")
	var all []QOS
	for cells := range rowsOf(out, 3) {
		preemptsItself := strings.Contains(strings.ToLower(cells[2]), "within")
		all = append(all, QOS{Name: cells[0], CanPreempt: cells[1] != "" || preemptsItself})
	}
	return all, err
}

// rowsOf yields the lines that have a number of cells, which are separated by bars.
func rowsOf(table string, columns int) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(table) {
			cells := strings.Split(strings.TrimSpace(line), "|")
			if len(cells) == columns && !yield(cells) {
				return
			}
		}
	}
}
