package impact

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// What a change does to the names that job scripts, prices, limits and partitions rely on.

// isRename reports whether a device gets another name for what it was already. A type
// that was not true of it, as after a change of hardware, says nothing about the new one.
func isRename(old slurm.Bound, newType string) bool {
	return old.Type != "" && !strings.EqualFold(old.Type, newType) && old.Device.GPU != nil && check.IsTypeTrue(old)
}

func renamed(old, fresh string) Effect {
	const others = "gresgen cannot change the `sacctmgr` limits, job_submit.lua or users' scripts that name it"
	if fresh == "" {
		return Effect{Kind: TypeRemoved, What: "the type " + old + " is removed", Old: old, Fix: others}
	}
	return Effect{Kind: TypeRenamed, What: "the type " + old + " becomes " + fresh, Old: old, New: fresh, Fix: others}
}

func (i *Impact) comparePrices() {
	before := i.Before.WeightLists()
	var unpriced, free hostlist.Groups[string]
	for _, list := range i.After.WeightLists() {
		at := slices.IndexFunc(before, func(old slurm.WeightList) bool { return old.Partition == list.Partition })
		if at < 0 {
			continue
		}
		i.compareWeights(before[at], list)
		wasUnpriced := i.Before.Unpriced(before[at])
		isKnown := func(typ string) bool { return slices.Contains(wasUnpriced, typ) }
		if types := slices.DeleteFunc(i.After.Unpriced(list), isKnown); len(types) > 0 {
			unpriced.Add(strings.Join(types, ", "), list.Partition)
		}
		for _, share := range hostlist.Without(i.After.Conf.SharesOn(list.Nodes), i.Before.Conf.SharesOn(before[at].Nodes)) {
			if list.Partition != "" && list.Has("gres/gpu") && !list.Has("gres/"+share) {
				free.Add(share, list.Partition)
			}
		}
	}
	for share, partitions := range free.All() {
		i.Add(Effect{
			Kind: TypeUnpriced,
			What: "TRESBillingWeights= has no price for " + share + " in these partitions: " + strings.Join(partitions, ", "),
			Fix:  "add a weight for gres/" + share + ", or jobs get a part of a GPU for nothing",
		})
	}
	for types, partitions := range unpriced.All() {
		i.Add(Effect{
			Kind: TypeUnpriced,
			What: "TRESBillingWeights= has no price for " + types + " in these partitions: " +
				strings.Join(partitions, ", "),
			Fix: "add one, or jobs get it for no more than the weight of gres/gpu",
		})
	}
}

// compareWeights makes sure that a GPU keeps its weight, whether or not its type is renamed.
func (i *Impact) compareWeights(old, fresh slurm.WeightList) {
	compare := func(oldType, newType string) {
		for _, name := range slurm.TypedNames {
			was := old.WeightOf(slurm.TRESOf(name, oldType))
			becomes := fresh.WeightOf(slurm.TRESOf(name, newType))
			if newType == "" {
				becomes = "0"
			}
			if was != becomes {
				i.Add(Effect{
					Kind: PriceChanged,
					What: fmt.Sprintf("%s: what is %s:%s today would have the weight %s in %s=, not %s",
						old.Pos, name, oldType, becomes, old.Key, was),
					Fix: "first give the same weight to the types that are to be merged",
				})
			}
		}
	}
	isMember := hostlist.Set(old.Nodes)
	for _, effect := range slices.Concat(i.Of(TypeRenamed), i.Of(TypeRemoved)) {
		if slices.ContainsFunc(i.effects.Of(effect), func(node string) bool { return isMember[node] }) {
			compare(effect.Old, effect.New)
		}
	}
	remaining := i.After.Conf.TypesOn(fresh.Nodes)
	for _, typ := range i.Before.Conf.TypesOn(old.Nodes) {
		if slices.Contains(remaining, typ) {
			compare(typ, typ)
		}
	}
}

// comparePartitions is for nodes that a NodeSet selects by a feature.
func (i *Impact) comparePartitions() {
	hasNodeSets := slices.ContainsFunc(i.Before.Conf.Statements, slurm.Statement.IsNodeSetLine)
	if !hasNodeSets || !i.Has(FeaturesChanged) {
		return
	}
	before := partitionsByNode(i.Before.Conf)
	after := partitionsByNode(i.After.Conf)
	for _, node := range i.Nodes(FeaturesChanged) {
		if left := lostItems(before[node], after[node]); len(left) > 0 {
			i.Add(Effect{
				Kind: PartitionLeft,
				What: "the partition " + text.List(left) +
					" loses the node, since a NodeSet selects a feature that it loses",
			}, node)
		}
		if joined := lostItems(after[node], before[node]); len(joined) > 0 {
			effect := Effect{
				Kind: PartitionJoined,
				What: "by its new features, the node joins the partition " + text.List(joined),
			}
			i.Add(effect, node)
		}
	}
}

// partitionsByNode gives each node's partitions as a list with commas.
func partitionsByNode(conf *slurm.Conf) map[string]string {
	lists := map[string]string{}
	for _, partition := range conf.Partitions() {
		for _, node := range partition.Nodes {
			lists[node] += "," + partition.Name
		}
	}
	return lists
}
