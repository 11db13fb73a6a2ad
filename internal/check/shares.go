package check

// Rules about MPS and shards.

import (
	"fmt"
	"slices"

	"gresgen/internal/slurm"
)

func shareMismatch(j *judge) {
	for _, name := range j.Wanted.Names() {
		wanted, merged := j.Wanted.Of(name), j.Merged[name]
		if !slurm.IsShare(name) || wanted.Total() == 0 {
			continue
		}
		var got slurm.Gres
		for _, r := range j.Reported[name] {
			got.Add(slurm.GresEntry{Name: name, Type: r.Type, Count: r.Count})
		}
		fileless := slices.ContainsFunc(merged, func(r slurm.Record) bool { return r.Files == nil })
		switch at := j.Def.Gres.Pos; {
		case j.Wanted.Of(slurm.GPU).Total() == 0 || j.GPUsKnown() && len(j.gpus) == 0:
			j.refuse(at, "the node has "+name+" but no GPU to share", slurmdStops, "give it GPUs in both files, or remove "+name)
		case fileless && len(merged) > 1:
			j.refuse(at, fmt.Sprintf("Gres= has %s, which is neither all on lines with File= (they give [%s]) nor one total", wanted, slurm.Implied(j.LinesOf(name))),
				slurmdStops, "make the counts and types of the two files equal, or keep one untyped total")
		case j.short(name):
			j.refuse(at, fmt.Sprintf("Gres= has %s, but only %d of them belong to a configured GPU", wanted, got.Total()), nodeInvalid,
				"give each "+name+" line a GPU's File= and a Count= that divides evenly; slices take only one total without File=")
		case j.known(name) && j.typesRefused(name):
			j.refuse(at, fmt.Sprintf("Gres= has %s, but shares take their GPUs' types, which makes %s", wanted, got), nodeInvalid,
				fmt.Sprintf("write %s:%d in Gres=, without a type", name, wanted.Total()))
		}
	}
}

func mpsOneGPU(j *judge) {
	serving := 0
	for _, r := range j.Reported[slurm.MPS] {
		serving += int(min(r.Count, 1))
	}
	merged := j.Merged[slurm.MPS]
	if !j.GPUsKnown() && len(merged) > 0 {
		if serving = len(slurm.Split(merged)); serving == 0 {
			serving = int(min(j.Wanted.Of(slurm.GPU).Total(), 2))
		}
	}
	said := func(r slurm.Record) bool {
		return r.Line != nil && slurm.ParseFlags(r.Line.Flags).Has(slurm.OneSharing)
	}
	i := slices.IndexFunc(merged, func(r slurm.Record) bool { return !r.Flags.Has(slurm.AllSharing) })
	// For a GPU without a line Slurm makes up a record, with the default flag.
	madeUp := slices.IndexFunc(j.Reported[slurm.MPS], func(r slurm.Record) bool { return r.Line == nil })
	if serving > 1 && i < 0 && madeUp >= 0 && j.Version >= slurm.V2302 {
		j.report(j.at(merged[0]), "all_sharing does nothing while a device of the node has no mps line, so only one GPU at a time will serve MPS jobs",
			"put a line with Count=0 and the same Flags= for each such GPU before the others; for a MIG slice there is no such line")
	} else if serving > 1 && i >= 0 && !slices.ContainsFunc(merged, said) {
		j.report(j.at(merged[i]), "several GPUs have MPS, but only one at a time will serve MPS jobs while the others queue",
			"put Flags=all_sharing on every mps line, with a prolog that runs an MPS server for each GPU; or Flags=one_sharing if this is meant")
	}
}

func sharesBesideSlices(j *judge) {
	if i := slices.IndexFunc(j.gpus, func(r slurm.Record) bool { return r.Multiple && !r.Detected }); i >= 0 && j.Version < slurm.V2302 && slices.ContainsFunc(j.Site.GresTypes(), slurm.IsShare) {
		j.report(j.at(j.gpus[i]), "with mps or shard in GresTypes=, Slurm 22.05 counts each slice as three GPUs, so slices cannot be shared and jobs for all but the first slice type fail",
			"do without shares, or upgrade to 23.02.7 or later")
	}
}
