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

var _ = register(ofRefusals, Rule{
	Name: "links-too-wide", Severity: Error, run: linksTooWide,
	Summary: "`Links=` has more columns than the node has configured GPUs.",
})

func linksTooWide(j *judge) {
	if !j.GPUsKnown() || !j.readsPlacement(slurm.GPU) {
		return
	}
	wanted := j.Wanted.Of(slurm.GPU).Total()
	for i, bound := range j.gpus {
		if uint64(len(bound.Links)) <= max(uint64(len(j.gpus)), wanted) {
			continue
		}
		problem := fmt.Sprintf("Links= has %d columns, but Gres= has only %s",
			len(bound.Links), text.Count(int(wanted), "GPU"))
		fix := "keep one column for each GPU in Gres="
		if bound.Detected {
			problem = "AutoDetect's " + problem
			fix = "switch to explicit lines with " + j.explicitLinesCommand() + ", or offer every GPU in Gres="
			if lost := slices.IndexFunc(j.Inv.Faults, devfile.DoesNotAnswer); lost >= 0 {
				fix = j.howToRunWithout(j.Inv.Faults[lost])
			}
		} else if bound.Device.GPU != nil {
			fix = "write Links=" + slurm.FormatLinks(slurm.LinksRow(slurm.DevicesOf(j.gpus), i))
		}
		j.refuse(j.at(bound.Record), "for "+theSubject+", "+problem, nodeInvalid, fix).on(nameOf(bound))
	}
}

var _ = register(ofFiles, Rule{
	Name: "links-unused", Severity: Warning, run: linksUnused,
	Summary: "`Links=` is on lines with neither `Type=` nor `Cores=`, where it does not count.",
})

func linksUnused(j *judge) {
	for _, bound := range j.gpus {
		if bound.Links != nil && !j.readsPlacement(slurm.GPU) {
			j.report(j.at(bound.Record), "Slurm ignores Links= where no line has Cores= and the files have no types, "+
				"so jobs will not get linked GPUs", "add Cores=, or types in both files")
		}
	}
}

// hasDirectLinks reports whether any two of the configured GPUs are linked directly.
func (j *judge) hasDirectLinks() bool { return slurm.AnyLinked(slurm.DevicesOf(j.gpus)) }

var _ = register(ofHardware, Rule{
	Name: "wrong-links", Severity: Error, run: wrongLinks,
	Summary: "`Links=` is not the GPU's links in Slurm's order, or links have gone down.",
})

func wrongLinks(j *judge) {
	order := "by the types in Gres= and then by line"
	if j.Detector.On() {
		order = "by the place of -1 and then by file name"
	}
	gpus := slurm.DevicesOf(j.gpus)
	for i, bound := range j.gpus {
		if !bound.Detected && slurm.HasWrongLinks(bound.Links, gpus, i) {
			row := slurm.LinksRow(gpus, i)
			if suspects := LostLinks(j.Node, func(*inventory.GPU) bool { return true }); len(suspects) > 0 {
				j.reportLostLinks(bound, suspects)
				continue
			}
			j.report(j.at(bound.Record), "Links= is not true of "+theSubject+", since Slurm numbers GPUs "+order+
				"; jobs will get GPUs that are not linked", "write Links="+slurm.FormatLinks(row)).on(nameOf(bound))
		}
	}
}

func (j *judge) reportLostLinks(bound slurm.Bound, suspects []string) {
	problem, fix := DescribeLostLinks(suspects)
	if len(suspects) == 1 {
		fix += j.howToDrain(inventory.PCIAddress(suspects[0]))
	}
	j.report(
		j.at(bound.Record),
		problem+", so jobs will get GPUs that are not linked",
		fix+"; to accept the loss, "+runSync,
	)
}

var _ = register(ofHardware, Rule{
	Name: "autodetect-links", Severity: Warning, run: autodetectLinks,
	Summary: "AutoDetect's links point at the wrong devices.",
})

func autodetectLinks(j *judge) {
	gpus := slurm.DevicesOf(j.gpus)
	for i, bound := range j.gpus {
		if bound.Detected && slurm.HasWrongLinks(bound.Links, gpus, i) && j.hasDirectLinks() {
			const problem = "AutoDetect's Links= columns are in bus order, which is not Slurm's order here, " +
				"so jobs may get GPUs that are not linked"
			j.report(j.at(bound.Record), problem, "switch to explicit lines with "+j.explicitLinesCommand())
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "no-links", Severity: Note, run: noLinks,
	Summary: "GPUs are linked directly, and `Links=` does not say so.",
})

func noLinks(j *judge) {
	if slices.ContainsFunc(j.Lines, func(line *slurm.GresLine) bool { return line.Value("ChunkSizes") != "" }) {
		return
	}
	if slices.ContainsFunc(j.gpus, func(bound slurm.Bound) bool { return bound.Links != nil }) || !j.hasDirectLinks() {
		return
	}
	// sync follows a site that has no Links= at all, and corrects any that is there.
	fix := "add Links=0 to this line, and `gresgen sync` works out the true values for all"
	if j.Detects() {
		fix = "switch to explicit lines with " + j.explicitLinesCommand()
	}
	j.report(j.atGPULines(), "the GPUs are linked directly, but without Links= a job may get two that are not", fix)
}
