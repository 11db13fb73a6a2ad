package verify

import (
	"slices"
	"strings"

	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// device is a GPU or slice, with the driver's names for its files.
type device struct {
	slurm.Bound
	// number is Slurm's.
	number int
	files  []string
}

func (d device) isSlice() bool { return slices.ContainsFunc(d.files, devfile.IsCap) }

// expected is what the files say that jobs can open on a node.
type expected struct {
	// gpus is nil where AutoDetect finds them, and there is no inventory.
	gpus []device
	// scheduled are the files of those. fenced are the files that only a fence has.
	scheduled, fenced []string
	// unlisted are the node's other GPUs and slices, which every job can open.
	unlisted []string
	// fence is a line of the fence, or nil.
	fence *slurm.GresLine
}

func (t *nodeTest) expectation() expected {
	var want expected
	if t.model.GPUsKnown() {
		for number, bound := range t.model.Bound(slurm.GPU) {
			want.gpus = append(want.gpus, device{Bound: bound, number: number, files: t.filesOf(bound)})
		}
	}
	want.scheduled = filesOf(want.gpus)
	for _, bound := range t.model.Fences() {
		want.fence = bound.Line
		want.fenced = append(want.fenced, without(t.filesOf(bound), want.scheduled)...)
	}
	var present []string
	for file := range t.first.isOpen {
		if devfile.IsGPU(file) {
			present = append(present, file)
		}
	}
	if t.Inv != nil {
		present = nil
		for _, d := range t.Inv.Devices() {
			present = append(present, d.Files()...)
		}
	}
	want.unlisted = without(without(hostlist.Sorted(present), want.scheduled), want.fenced)
	return want
}

// filesOf goes by the inventory where there is one, and else by where the node's links lead.
func (t *nodeTest) filesOf(bound slurm.Bound) []string {
	files := slices.Clone(bound.Real)
	for i, file := range files {
		files[i], _ = t.first.lookup(file)
	}
	return files
}

func filesOf(devices []device) []string {
	var files []string
	for _, d := range devices {
		files = append(files, d.files...)
	}
	return hostlist.Sorted(files)
}

func without(files, others []string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return slices.Contains(others, file) })
}

// ofType returns the devices that a job gets when it asks for all of a type, which may be "".
func (want expected) ofType(typ string) []device {
	hasOtherType := func(d device) bool { return typ != "" && !strings.EqualFold(d.Type, typ) }
	return slices.DeleteFunc(slices.Clone(want.gpus), hasOtherType)
}

// openTo returns the devices of which a job can open every file.
func (want expected) openTo(seen observed) []device {
	return slices.DeleteFunc(slices.Clone(want.gpus), func(d device) bool { return len(seen.opens(d.files)) < len(d.files) })
}

// describe names devices by their own files, with their types.
func describe(devices []device) string {
	var byType hostlist.Groups[string]
	for _, d := range devices {
		byType.Add(d.Type, d.files[len(d.files)-1])
	}
	var parts []string
	for typ, files := range byType.All() {
		parts = append(parts, strings.TrimSuffix(files.String()+" ("+typ+")", " ()"))
	}
	if len(parts) == 0 {
		return "no device"
	}
	return text.List(parts)
}
