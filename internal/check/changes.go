package check

// Rules about hardware that has changed since the lines were written.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// recordOffering returns the record that offers a faulty GPU, if any does.
func (j *judge) recordOffering(fault inventory.Fault) (slurm.Record, bool) {
	for _, held := range j.Identify(j.Merged[slurm.GPU]) {
		if held.IsFor(fault) {
			return held.Record, true
		}
	}
	return slurm.Record{}, false
}

func lostGPU(j *judge) {
	for _, fault := range j.Inv.Faults {
		if !devfile.DoesNotAnswer(fault) {
			continue
		}
		record, offered := j.recordOffering(fault)
		// Without a line to point at, the sign is that there are too few GPUs.
		tooFew := j.Detects() && j.reportsTooFew(slurm.GPU) || fault.File == "" && j.hasLineWithoutDevice()
		if !offered && !tooFew {
			continue
		}
		j.report(j.at(record), fault.Cause()+"; it is still offered, and jobs that get it will fail",
			fault.Remedy()+j.howToDrain(fault.PCI)+"; or "+j.howToRunWithout(fault))
	}
}

func (j *judge) howToRunWithout(fault inventory.Fault) string {
	flags := "--skip-unavailable"
	if fault.PCI != "" {
		flags = "--exclude " + string(fault.PCI)
	}
	return "take it out of service with `gresgen sync " + flags + "`"
}

func (j *judge) hasLineWithoutDevice() bool {
	return slices.ContainsFunc(j.gpus, func(held slurm.Held) bool {
		return held.Device.GPU == nil && devfile.IsNVIDIA(held.Real[0])
	})
}

func gpuUnavailable(j *judge) {
	for _, fault := range slices.Concat(j.Inv.Faults, j.Inv.Warnings) {
		_, offered := j.recordOffering(fault)
		// A container may have been given only some of the host's GPUs.
		if fault.Unavailable() && !offered && !devfile.IsHidden(fault) || fault.Kind == inventory.WarningMIGPending {
			j.report(j.atFenceOf(fault), fault.Cause(), fault.Remedy())
		}
	}
}

// atFenceOf points at the fence of a faulty GPU, or else at the node's gpu lines.
func (j *judge) atFenceOf(fault inventory.Fault) slurm.Pos {
	for _, held := range j.fences {
		if held.IsFor(fault) {
			return held.Line.Pos
		}
	}
	return j.atGPULines()
}

// gpuAt returns the working GPU with this address, or nil.
func (j *judge) gpuAt(pci inventory.PCIAddress) *inventory.GPU {
	i := slices.IndexFunc(j.Inv.GPUs, func(gpu inventory.GPU) bool { return gpu.PCI == pci })
	if i < 0 {
		return nil
	}
	return &j.Inv.GPUs[i]
}

// gpuGone speaks only if a GPU really is missing, since a virtual machine can get
// other addresses at each boot. The lines' comments tell which one it is.
func gpuGone(j *judge) {
	present := devfile.ListedGPUs(j.Inv)
	named := j.gpuFilesInLines()
	isUnbound := func(f inventory.Fault) bool { return f.Kind == inventory.FaultUnbound }
	if len(named) <= len(present) || len(present) == 0 || slices.ContainsFunc(j.Inv.Faults, isUnbound) {
		return
	}
	const fix = "read dmesg and repair the node; to run with the GPUs that it has, " + runSync
	var addresses []string
	for _, gpu := range present {
		addresses = append(addresses, string(gpu.PCI))
	}
	isNamed := false
	for _, held := range slices.Concat(j.gpus, j.fences) {
		if pci := string(held.Line.CommentedPCI()); pci != "" && !slices.Contains(addresses, pci) {
			isNamed = true
			j.report(
				held.Line.Pos,
				"GPU "+theSubject+" is no longer on the PCI bus, so the node has fewer GPUs than its lines",
				fix,
			).on(pci)
		}
	}
	if !isNamed {
		j.report(j.atLineWithoutDevice(), fmt.Sprintf("the lines name %d GPUs, but the PCI bus has only %d: %s",
			len(named), len(present), strings.Join(addresses, ", ")), fix)
	}
}

// atLineWithoutDevice points at a line that leads to no GPU, so that a true line is not blamed.
func (j *judge) atLineWithoutDevice() slurm.Pos {
	for _, held := range slices.Concat(j.gpus, j.fences) {
		if held.Device.GPU == nil && held.Fault == nil {
			return j.at(held.Record)
		}
	}
	return j.atGPULines()
}

// gpuFilesInLines returns the files of whole or parent GPUs that the node's lines name.
func (j *judge) gpuFilesInLines() map[string]bool {
	files := map[string]bool{}
	for _, held := range slices.Concat(j.gpus, j.fences) {
		for _, file := range held.Real {
			if devfile.IsNVIDIA(file) && !devfile.IsSlicePart(file) {
				files[file] = true
			}
		}
	}
	return files
}

// migChanged finds lines that lead to no slice while slices have no line. One
// such line alone is more likely a typing error, which other rules describe better.
func migChanged(j *judge) {
	var stale []slurm.Held
	for _, held := range slices.Concat(j.gpus, j.fences) {
		gpu := held.Device.GPU
		listsSlice := slices.ContainsFunc(held.Real, devfile.IsSlicePart)
		sliceIsGone := listsSlice && held.Device.Slice == nil && held.Fault == nil
		nowSliced := !listsSlice && gpu != nil && gpu.MIG && !held.Detected
		if sliceIsGone || nowSliced && len(gpu.Slices) > 0 || listsSlice && hasWrongProfile(held) {
			stale = append(stale, held)
		}
	}
	if !j.lookLikeMIGChange(stale) {
		return
	}
	var actual slurm.Gres
	for _, d := range j.Inv.Devices() {
		actual.Add(slurm.GresEntry{Name: slurm.GPU, Type: cmp.Or(d.Profile(), "whole"), Count: 1})
	}
	var counts []string
	for _, entry := range actual {
		counts = append(counts, fmt.Sprintf("%d x %s", entry.Count, entry.Type))
	}
	j.report(j.at(stale[0].Record), fmt.Sprintf(
		"the MIG instances have changed: the lines are for %s, and the node now has %s under other files",
		j.Wanted.Of(slurm.GPU), cmp.Or(strings.Join(counts, ", "), "no device")),
		"create the old instances again, or "+runSync+"; with --device-names stable, new instance ids need no change")
}

func (j *judge) lookLikeMIGChange(stale []slurm.Held) bool {
	sliceIsGone := func(held slurm.Held) bool {
		return held.Device.Slice == nil && slices.ContainsFunc(held.Real, devfile.IsSlicePart)
	}
	if slices.ContainsFunc(stale, sliceIsGone) {
		return true
	}
	return len(stale) > 1 && len(j.devicesInNoGres()) > 0 && slices.ContainsFunc(stale, hasWrongProfile)
}

// movedLines returns the records whose file now leads to another GPU than their comment names.
func (j *judge) movedLines() (moved []slurm.Held) {
	for _, held := range slices.Concat(j.gpus, j.fences) {
		meant := j.gpuAt(held.Line.CommentedPCI())
		if meant != nil && slices.ContainsFunc(held.Real, devfile.IsGPU) && !slices.Contains(held.Real, meant.File) {
			moved = append(moved, held)
		}
	}
	return moved
}

// movesDoHarm reports whether any moved line is untrue of the GPU that it now leads to.
func (j *judge) movesDoHarm(moved []slurm.Held) bool {
	for i := range j.gpus {
		if _, wrong := j.trueLinks(i); wrong || j.isFarFromItsCores(j.gpus[i]) {
			return true
		}
	}
	all := slices.Concat(j.gpus, j.fences)
	return slices.ContainsFunc(moved, func(held slurm.Held) bool {
		actual := held.Device.GPU
		if actual == nil || actual.Model != j.gpuAt(held.Line.CommentedPCI()).Model {
			return true
		}
		if actual.MIG != (held.Device.Slice != nil) || hasWrongProfile(held) {
			return true
		}
		// The GPU that jobs now get must have been meant for the same use.
		return !slices.ContainsFunc(all, func(other slurm.Held) bool {
			return other.Line.CommentedPCI() == actual.PCI && other.Line.Name == held.Line.Name &&
				other.Type == held.Type
		})
	})
}

const syncWithStableNames = runSync + "; with --device-names stable, moved minors need no change"

func minorMoved(j *judge) {
	moved := j.movedLines()
	if len(moved) == 0 || !j.movesDoHarm(moved) {
		return
	}
	for _, held := range moved {
		meant := j.gpuAt(held.Line.CommentedPCI())
		j.report(
			j.at(held.Record),
			"minors have moved ("+theSubject+"), so the lines describe other GPUs than jobs will get",
			syncWithStableNames,
		).on(fmt.Sprintf("GPU %s is now %s", meant.PCI, meant.File))
	}
}

func staleComment(j *judge) {
	for _, held := range j.movedLines() {
		j.report(
			j.at(held.Record),
			"identical GPUs have swapped minors, so the PCI address in the comment is out of date; "+
				"jobs are not affected",
			"nothing is needed; with --device-names stable the comments stay true",
		)
	}
}

func memoryOverstated(j *judge) {
	var smallest inventory.Device
	for _, d := range slurm.DevicesOf(j.gpus) {
		size := gpuname.NominalMemoryGB(d)
		if size > 0 && (smallest.GPU == nil || size < gpuname.NominalMemoryGB(smallest)) {
			smallest = d
		}
	}
	size := gpuname.NominalMemoryGB(smallest)
	judgeAmount := func(at slurm.Pos, name string, amount uint64, fix string) {
		// An amount that jobs use up may be the total of all GPUs.
		isUsedUp := slices.ContainsFunc(j.Wanted.Of(name), func(e slurm.GresEntry) bool { return !e.NoConsume })
		if size > 0 && amount > uint64(size)<<30 && !isUsedUp {
			j.report(at, fmt.Sprintf("%s is %s, but the %s has %dG, so jobs will get less memory than they ask for",
				name, slurm.FormatCount(amount), kindOf(smallest), size), fix)
		}
	}
	for _, line := range j.Lines {
		if line.StatesGPUMemory() {
			judgeAmount(line.Pos, line.Name, line.Amount(), runSync)
		}
	}
	// Slurm needs no line for such an attribute, but without one sync does not know that it is its to change.
	for _, entry := range j.Wanted {
		hasLine := slices.ContainsFunc(j.LinesOf(entry.Name), (*slurm.GresLine).StatesGPUMemory)
		if !hasLine && entry.Type == "" && slurm.NamesGPUMemory(entry.Name) {
			attr := text.ShellWord(entry.Name + "=nominal-memory")
			judgeAmount(j.Def.Gres.Pos, entry.Name, entry.Count, "run `gresgen sync --attr "+attr+"`")
		}
	}
}
