package check

// Rules about whether a line is the device that it says it is.

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

// knownGPUs returns the scheduled devices that are working parts of the node.
func (j *judge) knownGPUs() []slurm.Bound {
	return slices.DeleteFunc(slices.Clone(j.gpus), func(bound slurm.Bound) bool { return bound.Device.GPU == nil })
}

var _ = register(ofHardware, Rule{
	Name: "sliced-gpu-whole", Severity: Error, run: slicedGPUWhole,
	Summary:  "A GPU in MIG mode is offered whole.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
})

func slicedGPUWhole(j *judge) {
	for _, bound := range j.knownGPUs() {
		d := bound.Device
		if d.GPU.MIG && d.Slice == nil && !bound.ListsSlice() {
			j.report(j.at(bound.Record),
				theSubject+" is in MIG mode but is offered whole, so a job that gets it can run nothing",
				"turn MIG mode off, or create instances and "+runSync).on(nameOf(bound))
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "wrong-caps", Severity: Error, run: wrongCaps,
	Summary:  "A slice's files do not belong together.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
})

func wrongCaps(j *judge) {
	for _, bound := range j.knownGPUs() {
		d := bound.Device
		stray := slices.IndexFunc(bound.Real, func(file string) bool {
			return devfile.IsNVIDIA(file) && !slices.Contains(d.Files(), file) && !inSameInstance(d, file)
		})
		switch {
		case stray < 0:
		case d.Slice != nil:
			j.report(j.at(bound.Record), theSubject+" does not belong with the other files on its line, "+
				"so a job will get no usable slice, or a part of another's",
				"write MultipleFiles="+j.spell(bound, d.Files())+" for that slice").on(bound.Files[stray])
		case devfile.IsSlicePart(bound.Real[stray]):
			const problem = theSubject + " is not the cap of an instance on its line's GPU, so a job will get no usable slice"
			j.report(j.at(bound.Record), problem, runSync).on(bound.Files[stray])
		}
	}
}

// spell writes the driver's files in the way that a record names its own.
func (j *judge) spell(like slurm.Bound, files []string) string {
	speller := devfile.SpellingOf(like.Files[0]).Speller(j.Inv)
	spelled := make([]string, len(files))
	for i, file := range files {
		spelled[i] = speller(file)
	}
	return strings.Join(spelled, ",")
}

// inSameInstance reports whether a cap is of a sibling in the slice's GPU instance.
func inSameInstance(d inventory.Device, file string) bool {
	return d.Slice != nil && slices.ContainsFunc(d.GPU.Slices, func(s inventory.Slice) bool {
		return s.GPUInstance == d.Slice.GPUInstance && s.ComputeInstanceCap == file
	})
}

var _ = register(ofHardware, Rule{
	Name: "wrong-uuid", Severity: Error, run: wrongUUID,
	Summary: "`UUID=` is not that of the line's device.",
})

func wrongUUID(j *judge) {
	if j.SharesInventory {
		return
	}
	for _, bound := range j.knownGPUs() {
		if bound.Line != nil && bound.Line.UUID != "" && !strings.EqualFold(bound.Line.UUID, bound.Device.UUID()) {
			const problem = "UUID= is not that of " + theSubject + ", so a job will be told of a device that it cannot use"
			j.report(bound.Line.Pos, problem, "write UUID="+bound.Device.UUID()).on(nameOf(bound))
		}
	}
}

// IsTypeTrue reports whether a device's type claims nothing false of it.
func IsTypeTrue(bound slurm.Bound) bool {
	isWholeAsSlice := bound.Device.Slice == nil && gpuname.HasProfile(bound.Type) &&
		!slurm.Describes(bound.Type, bound.Device)
	return !isWholeAsSlice && !bound.HasWrongProfile() && !gpuname.Contradicts(bound.Type, bound.Device.GPU.Model)
}

var _ = register(ofHardware, Rule{
	Name: "wrong-profile", Severity: Error, run: wrongProfile,
	Summary:  "A type names a MIG profile that is not the device's.",
	Explains: []string{"type-mixes-models"},
})

func wrongProfile(j *judge) {
	for _, bound := range j.knownGPUs() {
		_, spelled := gpuname.FindProfile(bound.Type)
		d := bound.Device
		switch {
		case spelled == "":
		// Some models have what looks like a profile in their own name.
		case !d.GPU.MIG && !slurm.Describes(spelled, d):
			j.report(j.at(bound.Record), "the type "+bound.Type+" names a MIG profile, but "+theSubject+" is a whole GPU",
				runSync).on(nameOf(bound))
		case bound.HasWrongProfile():
			problem := "the type " + bound.Type + " is on a " + d.Slice.Profile + " slice, " +
				"so jobs will get another size than they ask for"
			j.report(j.at(bound.Record), problem, runSync)
		}
	}
}

// eachMixedType calls found for each device whose type an earlier device of another kind has too.
func (j *judge) eachMixedType(found func(bound slurm.Bound, earlier inventory.Device)) {
	first := map[string]inventory.Device{}
	for _, bound := range j.knownGPUs() {
		switch earlier, seen := first[bound.Type]; {
		case bound.Type == "":
		case !seen:
			first[bound.Type] = bound.Device
		case !slurm.SameKind(earlier, bound.Device):
			found(bound, earlier)
		}
	}
}

func coversBoth(bound slurm.Bound, earlier inventory.Device) string {
	return fmt.Sprintf("the type %s covers both %s and %s (%s), so a job that asks for it may get either",
		bound.Type, kindOf(earlier), kindOf(bound.Device), theSubject)
}

var _ = register(ofHardware, Rule{
	Name: "type-mixes-models", Severity: Error, run: typeMixesModels,
	Summary:  "One type covers different models, and is not a part of all their names.",
	Explains: []string{"wrong-model", "type-names-other-model", "slices-as-whole"},
})

func typeMixesModels(j *judge) {
	j.eachMixedType(func(bound slurm.Bound, earlier inventory.Device) {
		if slurm.Misleads(bound.Type, earlier, bound.Device) {
			j.report(j.at(bound.Record), coversBoth(bound, earlier), runSync).on(nameOf(bound))
		}
	})
}

var _ = register(ofHardware, Rule{
	Name: "type-covers-family", Severity: Warning, run: typeCoversFamily,
	Summary: "One type, such as `rtx`, truly names different models, so a job may get either.",
})

func typeCoversFamily(j *judge) {
	j.eachMixedType(func(bound slurm.Bound, earlier inventory.Device) {
		if !slurm.Misleads(bound.Type, earlier, bound.Device) {
			j.report(j.at(bound.Record), coversBoth(bound, earlier), "give each its own type").on(nameOf(bound))
		}
	})
}

func namesOtherModel(bound slurm.Bound) string {
	return fmt.Sprintf("the type %s names another model than the %s (%s), so jobs will not get what they ask for",
		bound.Type, bound.Device.GPU.Model, theSubject)
}

// eachTypeOnAModel visits each device whose type is wrong for its model. It asks
// isWrong once for each pair of type and model.
func (j *judge) eachTypeOnAModel(isWrong func(bound slurm.Bound) bool, visit func(bound slurm.Bound)) {
	type pair struct{ typ, model string }
	verdicts := map[pair]bool{}
	for _, bound := range j.knownGPUs() {
		key := pair{typ: bound.Type, model: bound.Device.GPU.Model}
		wrong, known := verdicts[key]
		if !known {
			wrong = bound.Type != "" && isWrong(bound)
			verdicts[key] = wrong
		}
		if wrong {
			visit(bound)
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "wrong-model", Severity: Error, run: wrongModel,
	Summary:  "A type is the full name of another model, or names another of the node's own models.",
	Explains: []string{"type-names-other-model"},
})

func wrongModel(j *judge) {
	isWrong := func(bound slurm.Bound) bool {
		isFullName := gpuname.IsFull(bound.Type) && gpuname.Contradicts(bound.Type, bound.Device.GPU.Model)
		return isFullName || j.namesNeighbor(bound)
	}
	j.eachTypeOnAModel(isWrong, func(bound slurm.Bound) {
		j.report(j.at(bound.Record), namesOtherModel(bound), runSync).on(nameOf(bound))
	})
}

// namesNeighbor reports whether a device's type describes another of the node's models, and not its own.
func (j *judge) namesNeighbor(bound slurm.Bound) bool {
	// A number or a single letter is in too many names to mean a model.
	isVague := len(bound.Type) < 2 || strings.Trim(bound.Type, "0123456789_.-+") == ""
	whole := inventory.Device{GPU: bound.Device.GPU}
	if isVague || slurm.Describes(bound.Type, bound.Device) || slurm.Describes(bound.Type, whole) {
		return false
	}
	if gpuname.HasProfile(bound.Type) && !gpuname.NamesAModel(bound.Type) {
		return false
	}
	return slices.ContainsFunc(j.Inv.Devices(), func(other inventory.Device) bool {
		return other.GPU.Model != whole.GPU.Model && slurm.Describes(bound.Type, other)
	})
}

var _ = register(ofHardware, Rule{
	Name: "type-names-other-model", Severity: Warning, run: typeNamesOtherModel,
	Summary: "A type is the short name of another model, such as `a100` on A10 cards.",
})

func typeNamesOtherModel(j *judge) {
	isWrong := func(bound slurm.Bound) bool { return gpuname.Contradicts(bound.Type, bound.Device.GPU.Model) }
	j.eachTypeOnAModel(isWrong, func(bound slurm.Bound) {
		j.report(j.at(bound.Record), namesOtherModel(bound), runSync).on(nameOf(bound))
	})
	// Jobs may rely on such a name, so sync keeps it unless it is asked.
	isPlain := func(bound slurm.Bound) bool {
		return gpuname.NamesPlainModel(bound.Type, bound.Device.GPU.Model) && !isWrong(bound)
	}
	j.eachTypeOnAModel(isPlain, func(bound slurm.Bound) {
		j.report(j.at(bound.Record), namesOtherModel(bound), syncWith("--type-style short")).on(nameOf(bound))
	})
}

var _ = register(ofHardware, Rule{
	Name: "slices-as-whole", Severity: Warning, run: slicesAsWhole,
	Summary: "Slices have the name of the whole GPU as their type.",
})

func slicesAsWhole(j *judge) {
	for _, bound := range j.knownGPUs() {
		d := bound.Device
		if d.Slice != nil && !gpuname.HasProfile(bound.Type) && gpuname.Fits(bound.Type, d.GPU.Model) {
			problem := "the type " + bound.Type + " is the whole GPU's name, but a job that asks for it gets a " +
				theSubject + " slice"
			fix := "put the profile in the type: " + syncWith("--type-style short")
			j.report(j.at(bound.Record), problem, fix).on(d.Slice.Profile)
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "display-scheduled", Severity: Warning, run: displayScheduled,
	Summary: "A GPU that drives a display is offered to jobs beside GPUs of another model.",
})

func displayScheduled(j *judge) {
	known := j.knownGPUs()
	for _, bound := range known {
		gpu := bound.Device.GPU
		// A workstation whose cards are all the same has no other card for its screen.
		isOtherModel := func(other slurm.Bound) bool { return other.Device.GPU.Model != gpu.Model }
		if gpuname.IsForDisplay(gpu) && slices.ContainsFunc(known, isOtherModel) {
			problem := inventory.Device{GPU: gpu}.String() + " drives a display, and jobs will get it too"
			j.report(j.at(bound.Record), problem, j.howToHide(string(gpu.PCI)))
		}
	}
}

func (j *judge) howToHide(selector string) string {
	return "hide it with `gresgen sync " + j.Version.FlagsToHide(selector) + "`"
}

var _ = register(ofRefusals, Rule{
	Name: "mig-stops-autodetect", Severity: Error, run: migStopsAutodetect, hardwareChanged: true,
	Summary:  "Before 24.11, `AutoDetect=nvml` stops slurmd if a GPU is in MIG mode and has no slice with index 0.",
	Explains: []string{"count-low", "share-mismatch", "sliced-gpu-whole", "gpu-unavailable", "gpu-in-no-gres"},
})

func migStopsAutodetect(j *judge) {
	usesNVML := j.Detector == slurm.DetectNVML && !j.LacksNVMLPlugin
	if j.Inv == nil || !usesNVML || j.Version.Has(slurm.SurvivesEmptyMIG) {
		return
	}
	for _, gpu := range j.Inv.GPUs {
		if gpu.MIG && (len(gpu.Slices) == 0 || gpu.Slices[0].Index != 0) {
			const problem = "GPU " + theSubject + " is in MIG mode, and AutoDetect finds no slice on it"
			const fix = "create its instances again, turn MIG mode off, or use explicit lines without --keep-nvml"
			j.refuse(j.DetectorLine.Pos, problem, slurmdStops, fix).on(string(gpu.PCI))
		}
	}
}
