package control

import (
	"context"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

// Limit is one limit of an association or a QOS on a TRES.
type Limit struct {
	// Owner says whose it is, as in "account physics" or "QOS normal".
	Owner string
	// Key is its name for sacctmgr, such as GrpTRES, and TRES is like gres/gpu:a100.
	Key, TRES string
}

// The keys of the limits on TRES, as sacctmgr both shows and sets them.
var (
	AssociationLimits = []string{"GrpTRES", "GrpTRESMins", "GrpTRESRunMins", "MaxTRES", "MaxTRESMins", "MaxTRESPerNode"}
	QOSLimits         = slices.Concat(AssociationLimits, []string{"MaxTRESPerUser", "MaxTRESPerAccount", "MinTRES"})
)

// Limits returns the limits that apply in a cluster, as far as this user may see them.
// Those that an association only inherits are left out.
func (c Client) Limits(ctx context.Context, cluster string) ([]Limit, error) {
	show := []string{"--noheader", "--parsable2", "show"}
	associations, err := c.run(ctx, "sacctmgr", append(show, "associations", "Cluster="+cluster, "WOPLimits",
		"Format=Account,User,"+strings.Join(AssociationLimits, ","))...)
	if err != nil {
		return nil, err
	}
	qos, err := c.run(ctx, "sacctmgr", append(show, "qos", "Format=Name,"+strings.Join(QOSLimits, ","))...)
	return append(parseLimits(associations, AssociationLimits), parseLimits(qos, QOSLimits)...), err
}

// parseLimits reads rows that end in a column for each key.
func parseLimits(table string, keys []string) (limits []Limit) {
	for row := range strings.Lines(table) {
		cells := strings.Split(strings.TrimSpace(row), "|")
		start := len(cells) - len(keys)
		var owner string
		switch {
		case start == 1:
			owner = "QOS " + cells[0]
		case start == 2 && cells[1] == "":
			owner = "account " + cells[0]
		case start == 2:
			owner = "user " + cells[1]
		default:
			continue
		}
		for i, key := range keys {
			for _, item := range slurm.Items(cells[start+i]) {
				tres, _, _ := strings.Cut(item, "=")
				limits = append(limits, Limit{Owner: owner, Key: key, TRES: tres})
			}
		}
	}
	return limits
}
