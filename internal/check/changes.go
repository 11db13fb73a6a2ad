package check

// Rules about hardware that has changed since the lines were written.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

var _ = register(ofHardware, Rule{
	Name: "lost-gpu", Severity: Error, run: lostGPU, hardwareChanged: true,
	Summary:  "A GPU that does not answer is still offered.",
	Explains: append([]string{"gpu-unavailable", "count-low", "share-mismatch", "minor-moved"}, staleLineRules...),
})

func lostGPU(j *judge) {
	for _, slot := range j.table.Slots {
		if slot.Fault == nil || !devfile.DoesNotAnswer(*slot.Fault) {
			continue
		}
		// AutoDetect has no line to point at. There the sign is that it finds too few GPUs.
		if fault := *slot.Fault; slot.Number >= 0 || j.Detects() && j.reportsTooFew(slurm.GPU) {
			j.report(j.atSlot(slot, j.Def.Gres.Pos), fault.Cause()+"; it is still offered, and jobs that get it will fail",
				fault.Remedy()+j.howToDrain(fault.PCI)+"; or "+j.howToRunWithout(fault))
		}
	}
}

func (j *judge) howToRunWithout(fault inventory.Fault) string {
	flags := "--skip-unavailable"
	if fault.PCI != "" {
		flags = j.Version.FlagsToHide(string(fault.PCI))
	}
	return "take it out of service with `gresgen sync " + flags + "`"
}

var _ = register(ofHardware, Rule{
	Name: "gpu-unavailable", Severity: Warning, run: gpuUnavailable, isToldOtherwise: true,
	Summary: "A GPU does not work and is not offered, or will change its MIG mode.",
})

func gpuUnavailable(j *judge) {
	for _, slot := range j.table.Slots {
		// A container may have been given only some of the host's GPUs.
		if slot.Fault != nil && slot.Number < 0 && !devfile.IsHidden(*slot.Fault) {
			j.report(j.atSlot(slot, j.atGPULines()), slot.Fault.Cause(), slot.Fault.Remedy())
		}
	}
	for _, warning := range j.Inv.Warnings {
		if warning.Kind == inventory.WarningMIGPending {
			j.report(j.atGPULines(), warning.Cause(), warning.Remedy())
		}
	}
}

// atSlot returns where a device's record comes from, or another place if it has none.
func (j *judge) atSlot(slot *devices.Slot, otherwise slurm.Pos) slurm.Pos {
	if slot.Written == nil {
		return otherwise
	}
	return j.at(slot.Written.Record)
}

// linesThatAre returns the slots of the records that have a status.
func (j *judge) linesThatAre(status devices.Status) []*devices.Slot {
	return slices.DeleteFunc(slices.Clone(j.table.Written), func(slot *devices.Slot) bool { return slot.Status != status })
}

var _ = register(ofHardware, Rule{
	Name: "gpu-gone", Severity: Error, run: gpuGone, hardwareChanged: true,
	Summary:  "The lines were written for more GPUs than are on the PCI bus now.",
	Explains: append([]string{"minor-moved", "mig-changed", "stale-link"}, staleLineRules...),
})

// gpuGone speaks only if the lines name more GPUs than there are, since a virtual machine
// can get other addresses at each boot. The lines' comments tell which one it is.
func gpuGone(j *judge) {
	count := j.table.Count()
	isUnbound := func(f inventory.Fault) bool { return f.Kind == inventory.FaultUnbound }
	if count.InLines <= count.Listed || count.Listed == 0 || slices.ContainsFunc(j.Inv.Faults, isUnbound) {
		return
	}
	const fix = "read dmesg and repair the node; to run with the GPUs that it has, " + runSync
	at := j.atGPULines()
	for _, slot := range j.linesThatAre(devices.Gone) {
		at = j.at(slot.Written.Record)
		if pci := slot.Line().Address(); pci != "" {
			const problem = "GPU " + theSubject + " is no longer on the PCI bus, so the node has fewer GPUs than its lines"
			j.report(at, problem, fix).on(string(pci))
		}
	}
	if j.hasReported() {
		return
	}
	var addresses []string
	for _, gpu := range devfile.ListedGPUs(j.Inv) {
		addresses = append(addresses, string(gpu.PCI))
	}
	j.report(at, fmt.Sprintf("the lines name %d GPUs, but the PCI bus has only %d: %s",
		count.InLines, count.Listed, strings.Join(addresses, ", ")), fix)
}

var _ = register(ofHardware, Rule{
	Name: "mig-changed", Severity: Error, run: migChanged, hardwareChanged: true,
	Summary:  "The node's MIG slices, or their instance ids, are not the ones that the lines were written for.",
	Explains: append([]string{"minor-moved"}, staleLineRules...),
})

// migChanged finds lines that lead to no slice while slices have no line. One
// such line alone is more likely a typing error, which other rules describe better.
func migChanged(j *judge) {
	var stale []slurm.Bound
	for _, slot := range j.linesThatAre(devices.Resliced) {
		stale = append(stale, *slot.Written)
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

func (j *judge) lookLikeMIGChange(stale []slurm.Bound) bool {
	sliceIsGone := func(bound slurm.Bound) bool {
		return bound.Device.Slice == nil && bound.ListsSlice()
	}
	if slices.ContainsFunc(stale, sliceIsGone) {
		return true
	}
	return len(stale) > 1 && len(j.devicesInNoGres()) > 0 && slices.ContainsFunc(stale, slurm.Bound.HasWrongProfile)
}

const syncWithStableNames = runSync + "; with --device-names stable, moved minors need no change"

var _ = register(ofHardware, Rule{
	Name: "minor-moved", Severity: Error, run: minorMoved, hardwareChanged: true,
	Summary:  "A line's file now leads to another GPU than its comment names, and the line is not true of that one.",
	Explains: staleLineRules,
})

func minorMoved(j *judge) {
	const problem = "minors have moved (" + theSubject + "), so the lines describe other GPUs than jobs will get"
	for _, slot := range j.table.Written {
		meant := slot.Device.GPU
		if meant == nil || meant.File == "" || slot.Line().Address() != meant.PCI {
			continue
		}
		// Cap files move with the minor, so a slice's line may also look as if its instances had changed.
		hasOtherFile := slices.ContainsFunc(slot.Written.Real, devfile.IsGPU) && !slices.Contains(slot.Written.Real, meant.File)
		if hasOtherFile && slot.Status != devices.Swapped {
			j.report(slot.Line().Pos, problem, syncWithStableNames).on(fmt.Sprintf("GPU %s is now %s", meant.PCI, meant.File))
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "stale-comment", Severity: Note, run: staleComment,
	Summary: "Identical GPUs have swapped minors, so only the lines' comments are out of date.",
})

func staleComment(j *judge) {
	const problem = "identical GPUs have swapped minors, so the PCI address in the comment is out of date; " +
		"jobs are not affected"
	for _, slot := range j.linesThatAre(devices.Swapped) {
		if slot.Line().Address() != "" {
			j.report(slot.Line().Pos, problem, "nothing is needed; with --device-names stable the comments stay true")
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "memory-overstated", Severity: Warning, run: memoryOverstated,
	Summary: "An attribute for the GPUs' memory is larger than the smallest scheduled device.",
})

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

// staleLineRules find what goes wrong in a line once it leads to another device than it was written for.
var staleLineRules = []string{
	"missing-file", "unknown-device", "wrong-caps", "wrong-profile", "type-mixes-models", "wrong-model",
	"wrong-socket", "wrong-links", "gpu-left-open", "gpu-in-no-gres", "type-names-other-model",
	"slices-as-whole", "stale-comment", "sliced-gpu-whole",
}
