package sitesync

import (
	"slices"
	"strings"

	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
	"gresgen/internal/text/hostlist"
)

// followTypes edits the weights and the tracked TRES to go with the types of a change. It invents no price.
func followTypes(found *impact.Impact) slurm.Files {
	conf := found.After.Conf
	t := typeChange{renames: found.Of(impact.TypeRenamed), offered: conf.TypesOn(conf.Nodes)}
	before := found.Before.Conf.TypesOn(found.Before.Conf.Nodes)
	t.added = slices.DeleteFunc(slices.Clone(t.offered), func(typ string) bool { return slices.Contains(before, typ) })
	t.newShares = hostlist.Without(conf.SharesOn(conf.Nodes), found.Before.Conf.SharesOn(found.Before.Conf.Nodes))

	editor := edit.New(found.After.Files)
	for _, statement := range conf.Statements {
		for key, follow := range map[string]func([]string) []string{
			"TRESBillingWeights":    t.weights,
			"PriorityWeightTRES":    t.weights,
			"AccountingStorageTRES": t.tracked,
		} {
			items := slurm.Items(statement.Value(key))
			if followed := follow(slices.Clone(items)); !slices.Equal(followed, items) {
				editor.Set(statement, key, strings.Join(followed, ","))
			}
		}
	}
	return editor.Changed()
}

// typeChange is what a change does to a site's types.
type typeChange struct {
	renames []impact.Effect
	// offered are all types afterwards, and added are those that are new.
	offered, added []string
	// newShares has mps or shard, if no node has had it before.
	newShares []string
}

func indexOf(items []string, name, typ string) int {
	return slices.IndexFunc(items, func(item string) bool { return slurm.NameIn(item) == slurm.TRESOf(name, typ) })
}

// withType returns an item such as GRES/gpu:a100=40 for another type, spelled as it was.
func withType(item, typ string) string {
	name, _, _ := strings.Cut(item, ":")
	_, weight, hasWeight := strings.Cut(item, "=")
	if hasWeight {
		return name + ":" + typ + "=" + weight
	}
	return name + ":" + typ
}

// weights gives each new name its old one's weight. A new name that has a weight keeps it.
func (t typeChange) weights(old []string) (items []string) {
	for _, item := range old {
		var heirs []string
		isGone := false
		for _, rename := range t.renames {
			for _, name := range slurm.TypedNames {
				if slurm.NameIn(item) != slurm.TRESOf(name, rename.Old) {
					continue
				}
				isOldName := func(typ string) bool { return strings.EqualFold(typ, rename.Old) }
				isGone = !slices.ContainsFunc(t.offered, isOldName)
				if indexOf(slices.Concat(old, items, heirs), name, rename.New) < 0 {
					heirs = append(heirs, withType(item, rename.New))
				}
			}
		}
		if !isGone {
			items = append(items, item)
		}
		items = append(items, heirs...)
	}
	return items
}

// tracked keeps the old names, since past jobs have them.
func (t typeChange) tracked(items []string) []string {
	isOfShare := func(item string) bool { return slurm.IsShare(strings.TrimPrefix(slurm.NameIn(item), "gres/")) }
	tracksGPUs := slices.ContainsFunc(items, func(item string) bool { return strings.HasPrefix(slurm.NameIn(item), "gres/gpu") })
	for _, share := range t.newShares {
		if tracksGPUs && indexOf(items, share, "") < 0 {
			isLater := func(item string) bool { return isOfShare(item) && slurm.NameIn(item) > "gres/"+share }
			items = insertFromEnd(items, "gres/"+share, isLater)
		}
	}
	for _, name := range slurm.TypedNames {
		isTyped := func(item string) bool { return strings.HasPrefix(slurm.NameIn(item), "gres/"+name+":") }
		example := slices.IndexFunc(items, isTyped)
		var wanted []string
		for _, rename := range t.renames {
			if indexOf(items, name, rename.Old) >= 0 {
				wanted = append(wanted, rename.New)
			}
		}
		if name == slurm.GPU && example >= 0 {
			wanted = append(wanted, t.added...)
		}
		for _, typ := range wanted {
			if indexOf(items, name, typ) < 0 {
				isLater := func(item string) bool {
					return (isTyped(item) || isOfShare(item)) && slurm.NameIn(item) > slurm.TRESOf(name, typ)
				}
				items = insertFromEnd(items, withType(items[example], typ), isLater)
			}
		}
	}
	return items
}
