package check

// Rules about Links=.

import (
	"fmt"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

func linksTooWide(j *judge) {
	for i, r := range j.gpus {
		if !j.GPUsKnown() || !j.placed(slurm.GPU) || uint64(len(r.Links)) <= max(uint64(len(j.gpus)), j.Wanted.Of(slurm.GPU).Total()) {
			continue
		}
		problem, fix := fmt.Sprintf("Links= has %d columns", len(r.Links)), "keep one column for each GPU in Gres="
		if r.Detected {
			problem, fix = "AutoDetect's "+problem+", one for each GPU that it sees", "switch to explicit lines with `gresgen migrate`, or take every GPU in Gres="
		} else if j.devices[i].GPU != nil {
			fix = "write Links=" + slurm.FormatLinks(slurm.LinksRow(j.devices, i))
		}
		j.refuse(j.at(r), fmt.Sprintf("%s, but Gres= has only %d", problem, j.Wanted.Of(slurm.GPU).Total()), nodeInvalid, fix)
	}
}

func linksUnused(j *judge) {
	for _, r := range j.gpus {
		if r.Links != nil && !j.placed(slurm.GPU) {
			j.report(j.at(r), "Slurm ignores Links= where no line has Cores= and the files have no types, so jobs will not get linked GPUs", "add Cores=, or types in both files")
		}
	}
}

// misdirected returns a GPU's true row, and whether its record's differs.
func (j *judge) misdirected(i int) (row []int, wrong bool) {
	given := j.gpus[i].Links
	if given == nil || len(given) > len(j.gpus) || slices.ContainsFunc(j.devices, func(d inventory.Device) bool { return d.GPU == nil }) {
		return nil, false
	}
	row = slurm.LinksRow(j.devices, i)
	given = append(slices.Clone(given), make([]int, len(row)-len(given))...)
	// Behind a switch every pair is alike, whatever number the admin gives them.
	others := slices.Delete(slices.Clone(given), i, i+1)
	switched := !j.linked() && given[i] == -1 && len(slices.Compact(others)) <= 1
	return row, !switched && !slices.Equal(given, row)
}

// linked reports whether any two of the configured GPUs are linked directly.
func (j *judge) linked() bool {
	for i, d := range j.devices {
		if d.GPU != nil && len(d.GPU.NVLinks) > 0 && slices.Max(slurm.LinksRow(j.devices, i)) > 0 {
			return true
		}
	}
	return false
}

func wrongLinks(j *judge) {
	for i, r := range j.gpus {
		if row, wrong := j.misdirected(i); wrong && !r.Detected {
			j.report(j.at(r), fmt.Sprintf("Links=%s is untrue for %s, which is GPU %d since Slurm numbers by Gres='s types and then by line; jobs will get GPUs that are not linked",
				slurm.FormatLinks(r.Links), files(r), i), "write Links="+slurm.FormatLinks(row))
		}
	}
}

func autodetectLinks(j *judge) {
	for i, r := range j.gpus {
		if _, wrong := j.misdirected(i); wrong && r.Detected && j.linked() {
			j.report(j.at(r), "AutoDetect's Links= columns are in bus order, which is not Slurm's order here, so jobs may get GPUs that are not linked",
				"switch to explicit lines with `gresgen migrate`")
		}
	}
}

func noLinks(j *judge) {
	if j.linked() && !slices.ContainsFunc(j.gpus, func(r slurm.Record) bool { return r.Links != nil }) {
		j.report(j.gresFile(), "the GPUs are linked directly, but without Links= a job may get two that are not", "write the lines with gresgen, which adds it")
	}
}
