package check

// Rules about MPS and shards.

import (
	"fmt"
	"slices"

	"gresgen/internal/slurm"
)

var _ = register(ofSiteRefusals, Rule{
	Name: "shares-unsupported", Severity: Error, run: sharesUnsupported,
	Summary:  "`mps` or `shard` is in `GresTypes=` without `gpu`, or without `select/cons_tres`.",
	Explains: []string{"select-without-gpus"},
})

func sharesUnsupported(j *judge) {
	if !slices.ContainsFunc(j.Site.GresTypes, slurm.IsShare) {
		return
	}
	if !slices.Contains(j.Site.GresTypes, slurm.GPU) {
		const problem = "GresTypes= has shares of GPUs but not gpu"
		j.refuse(j.Site.Conf.Get("GresTypes").Pos, problem, slurmStops, "add gpu to it")
	}
	if !j.usesConsTres() {
		j.refuse(j.Site.Conf.Get("SelectType").Pos, "mps and shard need select/cons_tres", slurmctldStops, useConsTres)
	}
}

// brokenShare returns the share whose jobs get no CUDA_VISIBLE_DEVICES, if the site
// names both. That is the first, after Slurm has moved those before gpu to the end.
func (j *judge) brokenShare() string {
	names := j.Site.GresTypes
	gpu := max(slices.Index(names, slurm.GPU), 0)
	shares := slices.DeleteFunc(slices.Concat(names[gpu:], names[:gpu]), func(name string) bool {
		return !slurm.IsShare(name)
	})
	if len(shares) < 2 {
		return ""
	}
	return shares[0]
}

var _ = register(ofSite, Rule{
	Name: "both-shares-named", Severity: Warning, run: bothSharesNamed,
	Summary: "`GresTypes=` names both `mps` and `shard`, and only one can work.",
})

func bothSharesNamed(j *judge) {
	name := j.brokenShare()
	// For a node that offers the share, mps-and-shards gives an error with the same cause.
	offersIt := func(target slurm.Target) bool {
		def := j.Site.Conf.Def(target.Name)
		return def != nil && def.Offers.Of(name).Total() > 0
	}
	if name != "" && !slices.ContainsFunc(j.targets, offersIt) {
		j.report(j.Site.Conf.Get("GresTypes").Pos,
			"GresTypes= names both mps and shard, so "+name+" can work on no node", "name only one of them")
	}
}

var _ = register(ofFiles, Rule{
	Name: "mps-and-shards", Severity: Error, run: mpsAndShards,
	Summary: "The node offers the one of `mps` and `shard` whose jobs get no `CUDA_VISIBLE_DEVICES`.",
})

func mpsAndShards(j *judge) {
	if name := j.brokenShare(); j.Wanted.Of(name).Total() > 0 {
		j.report(j.Def.Gres.Pos, "the node offers "+name+" while GresTypes= names both mps and shard, "+
			"so those jobs will get no CUDA_VISIBLE_DEVICES", "use only one of them in the cluster")
	}
}

var _ = register(ofRefusals, Rule{
	Name: "share-mismatch", Severity: Error, run: shareMismatch,
	Summary: "`mps` or `shard` lines do not fit the GPUs or `Gres=`.",
})

func shareMismatch(j *judge) {
	for _, name := range j.Wanted.Names() {
		if wanted := j.Wanted.Of(name); slurm.IsShare(name) && wanted.Total() > 0 {
			j.compareShares(name, wanted)
		}
	}
}

func (j *judge) compareShares(name string, wanted slurm.Gres) {
	merged := j.Merged[name]
	reported := gresOf(name, j.Reported[name])
	lacksFiles := func(r slurm.Record) bool { return r.Files == nil && !j.CountsPerGPU(r.Line) }
	refuse := func(problem string, result outcome, fix string) {
		j.refuse(j.Def.Gres.Pos, problem, result, fix).about(name)
	}
	switch {
	case !j.offersGPUs() || j.GPUsKnown() && len(j.gpus) == 0:
		refuse("the node has "+name+" but no GPU to share",
			slurmdStops, "give it GPUs in both files, or remove "+name)
	case slices.ContainsFunc(merged, lacksFiles) && len(merged) > 1:
		refuse(fmt.Sprintf("Gres= has %s, which is neither one total nor all on lines with File=, which give %d",
			wanted, j.givenByLines(name).Total()),
			slurmdStops, "make the counts and types of the two files equal, or keep one untyped total")
	case j.reportsTooFew(name):
		refuse(fmt.Sprintf("Gres= has %s, but only %d of them belong to a configured GPU", wanted, reported.Total()),
			nodeInvalid, "give each "+name+" line a GPU's File=, spelled as on its gpu line, and a Count= that "+
				"divides evenly; slices with MultipleFiles= can have only one total without File=")
	case j.knowsReported(name) && j.typesRefused(name):
		refuse(fmt.Sprintf("Gres= has %s, but shares take their GPUs' types, which makes %s", wanted, reported),
			nodeInvalid, fmt.Sprintf("write %s:%d in Gres=, without a type", name, wanted.Total()))
	}
}

// severalGPUsHaveMPS works from the files alone where AutoDetect's GPUs are not known.
func (j *judge) severalGPUsHaveMPS() bool {
	if j.GPUsKnown() {
		isEmpty := func(r slurm.Record) bool { return r.Count == 0 }
		return len(slices.DeleteFunc(slices.Clone(j.Reported[slurm.MPS]), isEmpty)) > 1
	}
	if files := len(slurm.Split(j.Merged[slurm.MPS])); files > 0 {
		return files > 1
	}
	return j.Wanted.Of(slurm.GPU).Total() > 1
}

var _ = register(ofFiles, Rule{
	Name: "mps-one-gpu", Severity: Warning, run: mpsOneGPU,
	Summary: "Several GPUs have MPS, only one will serve at a time, and no flag says that this is meant.",
})

func mpsOneGPU(j *judge) {
	merged := j.Merged[slurm.MPS]
	if len(merged) == 0 || !j.severalGPUsHaveMPS() {
		return
	}
	isMeant := slices.ContainsFunc(merged, func(r slurm.Record) bool {
		return r.Line != nil && slurm.ParseFlags(r.Line.Flags).Has(slurm.OneSharing)
	})
	notAllSharing := slices.IndexFunc(merged, func(r slurm.Record) bool { return !r.Flags.Has(slurm.AllSharing) })
	gpuLacksLine := slices.ContainsFunc(j.Reported[slurm.MPS], func(r slurm.Record) bool { return r.Line == nil })
	switch {
	case notAllSharing < 0 && gpuLacksLine && j.Version.Has(slurm.InventsShareRecords):
		cause := "has no mps line"
		fix := "put a line with Count=0 and the same Flags= for each such GPU before the others; " +
			"a MIG slice cannot have such a line"
		if j.DropsEmptyLines() {
			cause = "has no MPS shares and AutoDetect is on"
			fix = "give every GPU shares, or turn AutoDetect off for the node and " + fix
		}
		j.report(j.at(merged[0]), "all_sharing does nothing while a device of the node "+cause+
			", so only one GPU at a time will serve MPS jobs", fix)
	case notAllSharing >= 0 && !isMeant:
		j.report(j.at(merged[notAllSharing]),
			"several GPUs have MPS, but only one at a time will serve MPS jobs while the others queue",
			"put Flags=all_sharing on every mps line, with a prolog that runs an MPS server for each GPU; "+
				"or Flags=one_sharing if this is meant")
	}
}

var _ = register(ofFiles, Rule{
	Name: "shares-beside-slices", Severity: Warning, run: sharesBesideSlices,
	Summary: "Slurm 22.05 miscounts MIG slices when `GresTypes=` has `mps` or `shard`.",
})

func sharesBesideSlices(j *judge) {
	i := slices.IndexFunc(j.gpus, func(bound slurm.Bound) bool { return bound.Multiple })
	if i >= 0 && !j.Version.Has(slurm.SharesSlices) && slices.ContainsFunc(j.Site.GresTypes, slurm.IsShare) {
		j.report(j.at(j.gpus[i].Record), "with mps or shard in GresTypes=, Slurm "+j.Version.String()+
			" counts each slice as three GPUs, so slices cannot be shared "+
			"and some jobs for the node's other types fail",
			"do without shares, or upgrade to 23.02.7 or later")
	}
}
