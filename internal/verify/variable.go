package verify

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// judgeVariable asks whether CUDA_VISIBLE_DEVICES means the devices that a job was given.
// A number counts the GPUs that the job can open, so it can stand only for a whole GPU.
func (t *nodeTest) judgeVariable(job string, given []device, seen observed, needsUUIDs bool) {
	setsVariable := func(d device) bool { return d.Flags.Has(slurm.NVIDIAEnv) }
	if !slices.ContainsFunc(given, setsVariable) {
		return
	}
	at := slurm.Pos{File: t.site.Gres.Path}
	message := fmt.Sprintf("%s got %s, but CUDA_VISIBLE_DEVICES=%s", job, describe(given), seen.cuda)
	unnamed, isValid := t.devicesWithoutUUID(given, slurm.Items(seen.cuda))
	prolog := t.site.Conf.Get("TaskProlog")
	switch {
	case !isValid && prolog.Value != "":
		t.report(wrongVariable, prolog.Pos, message,
			"look at what the TaskProlog sets; if that is `gresgen task-prolog`, run `gresgen link` on the node")
	case !isValid:
		t.report(wrongVariable, at, message, "look for a plugin that sets it; if there is none, "+restartInOrder)
	case !needsUUIDs || !slices.ContainsFunc(unnamed, device.isSlice):
	case t.first.prologRunsGresgen && t.site.Confines():
		t.report(wrongVariable, prolog.Pos, message+", which CUDA reads as whole GPUs",
			"install gresgen on the node, and run `gresgen link` there; a job's output says why the TaskProlog failed")
	case unnamed[0].Detected:
		t.report(wrongVariable, at, message+", although AutoDetect gives UUIDs", restartInOrder)
	default:
		t.report(impliedLimit, at, "MIG jobs get numbers in CUDA_VISIBLE_DEVICES, so jobs with several slices break",
			"run `gresgen task-prolog` from TaskProlog=")
	}
}

// devicesWithoutUUID returns the devices for which the items have only a number, and whether each item stands for a
// device.
func (t *nodeTest) devicesWithoutUUID(given []device, items []string) (unnamed []device, isValid bool) {
	unnamed = slices.Clone(given)
	for _, item := range items {
		number, err := strconv.Atoi(item)
		if err == nil && t.canBeNumberOf(given, number) {
			continue
		}
		i := slices.IndexFunc(unnamed, func(d device) bool { return t.canBeUUIDOf(d, item) })
		if i < 0 {
			return nil, false
		}
		unnamed = slices.Delete(unnamed, i, i+1)
	}
	return unnamed, len(items) == len(given) && len(hostlist.Set(items)) == len(items)
}

func (t *nodeTest) canBeNumberOf(given []device, number int) bool {
	if t.site.Confines() {
		return 0 <= number && number < len(given)
	}
	return slices.Contains(numbersOf(given), number)
}

func (t *nodeTest) canBeUUIDOf(d device, item string) bool {
	if d.Device.GPU != nil && !t.SharesInventory {
		return strings.EqualFold(item, d.Device.UUID())
	}
	return d.isSlice() && strings.HasPrefix(item, "MIG-") || !d.isSlice() && strings.HasPrefix(item, "GPU-")
}
