package check

// Rules about Links=.

import (
	"fmt"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

func linksTooWide(j *judge) {
	if !j.GPUsKnown() || !j.readsPlacement(slurm.GPU) {
		return
	}
	wanted := j.Wanted.Of(slurm.GPU).Total()
	for i, held := range j.gpus {
		if uint64(len(held.Links)) <= max(uint64(len(j.gpus)), wanted) {
			continue
		}
		problem := fmt.Sprintf("Links= has %d columns, but Gres= has only %s",
			len(held.Links), text.Count(int(wanted), "GPU"))
		fix := "keep one column for each GPU in Gres="
		if held.Detected {
			problem = "AutoDetect's " + problem
			fix = "switch to explicit lines with `gresgen migrate`, or offer every GPU in Gres="
			if lost := slices.IndexFunc(j.Inv.Faults, devfile.DoesNotAnswer); lost >= 0 {
				fix = j.howToRunWithout(j.Inv.Faults[lost])
			}
		} else if held.Device.GPU != nil {
			fix = "write Links=" + slurm.FormatLinks(slurm.LinksRow(slurm.DevicesOf(j.gpus), i))
		}
		j.refuse(j.at(held.Record), "for "+theSubject+", "+problem, nodeInvalid, fix).on(nameOf(held))
	}
}

func linksUnused(j *judge) {
	for _, held := range j.gpus {
		if held.Links != nil && !j.readsPlacement(slurm.GPU) {
			j.report(j.at(held.Record), "Slurm ignores Links= where no line has Cores= and the files have no types, "+
				"so jobs will not get linked GPUs", "add Cores=, or types in both files")
		}
	}
}

// trueLinks returns a GPU's true row, and whether its record's differs.
func (j *judge) trueLinks(i int) (row []int, wrong bool) {
	given := j.gpus[i].Links
	anyUnknown := slices.ContainsFunc(j.gpus, func(held slurm.Held) bool { return held.Device.GPU == nil })
	if given == nil || len(given) > len(j.gpus) || anyUnknown {
		return nil, false
	}
	row = slurm.LinksRow(slurm.DevicesOf(j.gpus), i)
	given = append(slices.Clone(given), make([]int, len(row)-len(given))...)
	if slices.Equal(given, row) {
		return row, false
	}
	// Behind a switch every pair is the same, whatever number the admin gives them.
	others := slices.Delete(slices.Clone(given), i, i+1)
	describesSwitch := !j.hasDirectLinks() && given[i] == -1 && len(slices.Compact(others)) <= 1
	return row, !describesSwitch
}

// hasDirectLinks reports whether any two of the configured GPUs are linked directly.
func (j *judge) hasDirectLinks() bool { return slurm.AnyLinked(slurm.DevicesOf(j.gpus)) }

func wrongLinks(j *judge) {
	order := "by the types in Gres= and then by line"
	if j.Detector.On() {
		order = "by the place of -1 and then by file name"
	}
	for i, held := range j.gpus {
		if row, wrong := j.trueLinks(i); wrong && !held.Detected {
			if suspects := LostLinks(j.Node, func(*inventory.GPU) bool { return true }); len(suspects) > 0 {
				j.reportLostLinks(held, suspects)
				continue
			}
			j.report(j.at(held.Record), "Links= is not true of "+theSubject+", since Slurm numbers GPUs "+order+
				"; jobs will get GPUs that are not linked", "write Links="+slurm.FormatLinks(row)).on(nameOf(held))
		}
	}
}

func (j *judge) reportLostLinks(held slurm.Held, suspects []string) {
	problem, fix := DescribeLostLinks(suspects)
	if len(suspects) == 1 {
		fix += j.howToDrain(inventory.PCIAddress(suspects[0]))
	}
	j.report(
		j.at(held.Record),
		problem+", so jobs will get GPUs that are not linked",
		fix+"; to accept the loss, "+runSync,
	)
}

func autodetectLinks(j *judge) {
	for i, held := range j.gpus {
		if _, wrong := j.trueLinks(i); wrong && held.Detected && j.hasDirectLinks() {
			j.report(
				j.at(held.Record),
				"AutoDetect's Links= columns are in bus order, which is not Slurm's order here, "+
					"so jobs may get GPUs that are not linked",
				"switch to explicit lines with `gresgen migrate`",
			)
		}
	}
}

func noLinks(j *judge) {
	if slices.ContainsFunc(j.Lines, func(line *slurm.GresLine) bool { return line.Value("ChunkSizes") != "" }) {
		return
	}
	if slices.ContainsFunc(j.gpus, func(held slurm.Held) bool { return held.Links != nil }) || !j.hasDirectLinks() {
		return
	}
	// sync follows a site that has no Links= at all, and corrects any that is there.
	fix := "add Links=0 to this line, and `gresgen sync` works out the true values for all"
	if j.Detects() {
		fix = "switch to explicit lines with `gresgen migrate`"
	}
	j.report(j.atGPULines(), "the GPUs are linked directly, but without Links= a job may get two that are not", fix)
}
