package check

// Rules about what jobs pay for GPUs, and about the partitions through which they reach them.

import (
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// gresIn returns the GRES in a list of TRES.
func gresIn(list slurm.Setting) (names []string) {
	for _, item := range slurm.Items(list.Value) {
		if name := slurm.NameIn(item); strings.HasPrefix(name, "gres/") {
			names = append(names, name)
		}
	}
	return names
}

var _ = register(ofSiteRefusals, Rule{
	Name: "tres-without-slurmdbd", Severity: Error, run: tresWithoutSlurmdbd,
	Summary: "`AccountingStorageTRES=` has a GRES, and there is no slurmdbd.",
})

func tresWithoutSlurmdbd(j *judge) {
	tracked := j.Site.Conf.Get("AccountingStorageTRES")
	if names := gresIn(tracked); len(names) > 0 && !j.Site.HasSlurmdbd() {
		j.refuse(tracked.Pos, "only slurmdbd can track "+text.List(names), slurmctldStops,
			"set AccountingStorageType=accounting_storage/slurmdbd, or track no GRES")
	}
}

// weightForm is what Slurm takes for a weight: whatever strtod reads, and then anything that starts with a unit.
var weightForm = text.LazyRegexp(`^\s*[-+]?((0x|inf|nan).*|\d*\.?\d*(e[-+]?\d+)?([kmgtp].*|\s*))$`)

var _ = register(ofSiteRefusals, Rule{
	Name: "weight-untracked", Severity: Error, run: weightUntracked,
	Summary: "A billing or priority weight is not of the form `TRES=NUMBER`, or `AccountingStorageTRES=` lacks its TRES.",
})

func weightUntracked(j *judge) {
	for _, list := range j.Site.WeightLists() {
		var untracked []string
		for _, item := range slurm.Items(list.Value) {
			name, weight, _ := strings.Cut(strings.ToLower(item), "=")
			switch {
			case strings.HasPrefix(name, " "):
				j.refuse(list.Pos, list.Key+"= has a space after a comma", slurmctldStops, "remove the space")
			case weight == "" || !weightForm().MatchString(weight):
				j.refuse(list.Pos, list.Key+"= has no weight for "+text.Quote(name), slurmctldStops, "write TRES=NUMBER")
			case !j.Site.Tracks(name):
				untracked = append(untracked, name)
			}
		}
		if len(untracked) > 0 {
			problem := list.Key + "= has a weight for " + text.List(untracked) + ", which AccountingStorageTRES= lacks"
			j.refuse(list.Pos, problem, slurmctldStops, "add it there, which needs slurmdbd, or remove the weight")
		}
	}
}

var _ = register(ofSite, Rule{
	Name: "type-unpriced", Severity: Warning, run: typeUnpriced, isToldOtherwise: true,
	Summary: "A type is free in a partition that prices others.",
})

func typeUnpriced(j *judge) {
	judged := j.Site.Conf.TypesOn(slurm.NamesOf(j.targets))
	type gap struct {
		at    slurm.Pos
		types string
	}
	var partitions hostlist.Groups[gap]
	for _, list := range j.Site.WeightLists() {
		isOnOtherNodes := func(typ string) bool { return !slices.Contains(judged, typ) }
		types := slices.DeleteFunc(j.Site.Unpriced(list), isOnOtherNodes)
		// Beside a price for every GPU, those of types are surcharges.
		if len(types) > 0 && list.WeightOf("gres/gpu") == "0" {
			partitions.Add(gap{list.Pos, strings.Join(types, ", ")}, list.Partition)
		}
	}
	for gap, names := range partitions.All() {
		problem := "in the partition " + text.List(names) + ", other types have a price and these are free: " + gap.types
		j.report(gap.at, problem, "give each a weight in TRESBillingWeights=, which may be 0")
	}
}

var _ = register(ofSite, Rule{
	Name: "no-partition", Severity: Warning, run: noPartition,
	Summary: "A GPU node is in no partition.",
})

func noPartition(j *judge) {
	conf := j.Site.Conf
	var members []string
	for _, partition := range conf.Partitions() {
		members = append(members, partition.Nodes...)
	}
	isMember := hostlist.Set(members)
	outside := slices.DeleteFunc(slurm.NamesOf(j.targets), func(name string) bool {
		def := conf.Def(name)
		return isMember[name] || def == nil || def.Offers.Of(slurm.GPU).Total() == 0 ||
			strings.EqualFold(def.State, "future")
	})
	// Files without any partition are a part of a site's, or its partitions are made with scontrol.
	if len(outside) > 0 && len(conf.Partitions()) > 0 {
		j.report(conf.Def(outside[0]).Pos,
			"no job can reach the GPUs of "+hostlist.Compress(outside)+", since no partition has them",
			"add them to a partition's Nodes=")
	}
}
