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
func (j *judge) knownGPUs() []slurm.Held {
	return slices.DeleteFunc(slices.Clone(j.gpus), func(held slurm.Held) bool { return held.Device.GPU == nil })
}

func slicedGPUWhole(j *judge) {
	for _, held := range j.knownGPUs() {
		d := held.Device
		if d.GPU.MIG && d.Slice == nil && !slices.ContainsFunc(held.Real, devfile.IsSlicePart) {
			j.report(j.at(held.Record),
				theSubject+" is in MIG mode but is offered whole, so a job that gets it can run nothing",
				"turn MIG mode off, or create instances and "+runSync).on(nameOf(held))
		}
	}
}

func wrongCaps(j *judge) {
	for _, held := range j.knownGPUs() {
		d := held.Device
		stray := slices.IndexFunc(held.Real, func(file string) bool {
			return devfile.IsNVIDIA(file) && !slices.Contains(d.Files(), file) && !inSameInstance(d, file)
		})
		switch {
		case stray < 0:
		case d.Slice != nil:
			j.report(j.at(held.Record), theSubject+" does not belong with the other files on its line, "+
				"so a job will get no usable slice, or a part of another's",
				"write MultipleFiles="+j.spell(held, d.Files())+" for that slice").on(held.Files[stray])
		case devfile.IsSlicePart(held.Real[stray]):
			j.report(
				j.at(held.Record),
				theSubject+" is not the cap of an instance on its line's GPU, so a job will get no usable slice",
				runSync,
			).on(held.Files[stray])
		}
	}
}

// spell writes the driver's files in the way that a record names its own.
func (j *judge) spell(like slurm.Held, files []string) string {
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

func wrongUUID(j *judge) {
	if j.SharesInventory {
		return
	}
	for _, held := range j.knownGPUs() {
		if held.Line != nil && held.Line.UUID != "" && !strings.EqualFold(held.Line.UUID, held.Device.UUID()) {
			j.report(
				held.Line.Pos,
				"UUID= is not that of "+theSubject+", so a job will be told of a device that it cannot use",
				"write UUID="+held.Device.UUID(),
			).on(nameOf(held))
		}
	}
}

func hasWrongProfile(held slurm.Held) bool {
	claimed, spelled := gpuname.FindProfile(held.Type)
	return spelled != "" && held.Device.Slice != nil && !slurm.HasProfile(held.Device.Slice, claimed)
}

// IsTypeTrue reports whether a device's type claims nothing false of it.
func IsTypeTrue(held slurm.Held) bool {
	isWholeAsSlice := held.Device.Slice == nil && gpuname.HasProfile(held.Type) &&
		!slurm.Describes(held.Type, held.Device)
	return !isWholeAsSlice && !hasWrongProfile(held) && !gpuname.Contradicts(held.Type, held.Device.GPU.Model)
}

func wrongProfile(j *judge) {
	for _, held := range j.knownGPUs() {
		_, spelled := gpuname.FindProfile(held.Type)
		d := held.Device
		switch {
		case spelled == "":
		// Some models have what looks like a profile in their own name.
		case !d.GPU.MIG && !slurm.Describes(spelled, d):
			j.report(j.at(held.Record), "the type "+held.Type+" names a MIG profile, but "+theSubject+" is a whole GPU",
				runSync).on(nameOf(held))
		case hasWrongProfile(held):
			j.report(
				j.at(held.Record),
				"the type "+held.Type+" is on a "+d.Slice.Profile+" slice, "+
					"so jobs will get another size than they ask for",
				runSync,
			)
		}
	}
}

// eachMixedType calls found for each device whose type an earlier device of another kind has too.
func (j *judge) eachMixedType(found func(held slurm.Held, earlier inventory.Device)) {
	first := map[string]inventory.Device{}
	for _, held := range j.knownGPUs() {
		switch earlier, seen := first[held.Type]; {
		case held.Type == "":
		case !seen:
			first[held.Type] = held.Device
		case !slurm.SameKind(earlier, held.Device):
			found(held, earlier)
		}
	}
}

func coversBoth(held slurm.Held, earlier inventory.Device) string {
	return fmt.Sprintf("the type %s covers both %s and %s (%s), so a job that asks for it may get either",
		held.Type, kindOf(earlier), kindOf(held.Device), theSubject)
}

func typeMixesModels(j *judge) {
	j.eachMixedType(func(held slurm.Held, earlier inventory.Device) {
		if slurm.Misleads(held.Type, earlier, held.Device) {
			j.report(j.at(held.Record), coversBoth(held, earlier), runSync).on(nameOf(held))
		}
	})
}

func typeCoversFamily(j *judge) {
	j.eachMixedType(func(held slurm.Held, earlier inventory.Device) {
		if !slurm.Misleads(held.Type, earlier, held.Device) {
			j.report(j.at(held.Record), coversBoth(held, earlier), "give each its own type").on(nameOf(held))
		}
	})
}

func namesOtherModel(held slurm.Held) string {
	return fmt.Sprintf("the type %s names another model than the %s (%s), so jobs will not get what they ask for",
		held.Type, held.Device.GPU.Model, theSubject)
}

// eachTypeOnAModel visits each device whose type is wrong for its model. It asks
// isWrong once for each pair of type and model.
func (j *judge) eachTypeOnAModel(isWrong func(held slurm.Held) bool, visit func(held slurm.Held)) {
	type pair struct{ typ, model string }
	verdicts := map[pair]bool{}
	for _, held := range j.knownGPUs() {
		key := pair{typ: held.Type, model: held.Device.GPU.Model}
		wrong, known := verdicts[key]
		if !known {
			wrong = held.Type != "" && isWrong(held)
			verdicts[key] = wrong
		}
		if wrong {
			visit(held)
		}
	}
}

func wrongModel(j *judge) {
	isWrong := func(held slurm.Held) bool {
		isFullName := gpuname.IsFull(held.Type) && gpuname.Contradicts(held.Type, held.Device.GPU.Model)
		return isFullName || j.namesNeighbor(held)
	}
	j.eachTypeOnAModel(isWrong, func(held slurm.Held) {
		j.report(j.at(held.Record), namesOtherModel(held), runSync).on(nameOf(held))
	})
}

// namesNeighbor reports whether a device's type describes another of the node's models, and not its own.
func (j *judge) namesNeighbor(held slurm.Held) bool {
	// A number or a single letter is in too many names to mean a model.
	isVague := len(held.Type) < 2 || strings.Trim(held.Type, "0123456789_.-+") == ""
	whole := inventory.Device{GPU: held.Device.GPU}
	if isVague || slurm.Describes(held.Type, held.Device) || slurm.Describes(held.Type, whole) {
		return false
	}
	if gpuname.HasProfile(held.Type) && !gpuname.NamesAModel(held.Type) {
		return false
	}
	return slices.ContainsFunc(j.Inv.Devices(), func(other inventory.Device) bool {
		return other.GPU.Model != whole.GPU.Model && slurm.Describes(held.Type, other)
	})
}

func typeNamesOtherModel(j *judge) {
	isWrong := func(held slurm.Held) bool { return gpuname.Contradicts(held.Type, held.Device.GPU.Model) }
	j.eachTypeOnAModel(isWrong, func(held slurm.Held) {
		j.report(j.at(held.Record), namesOtherModel(held), runSync).on(nameOf(held))
	})
	// Jobs may rely on such a name, so sync keeps it unless it is asked.
	isPlain := func(held slurm.Held) bool {
		return gpuname.NamesPlainModel(held.Type, held.Device.GPU.Model) && !isWrong(held)
	}
	j.eachTypeOnAModel(isPlain, func(held slurm.Held) {
		j.report(j.at(held.Record), namesOtherModel(held), syncWith("--type-style short")).on(nameOf(held))
	})
}

func slicesAsWhole(j *judge) {
	for _, held := range j.knownGPUs() {
		d := held.Device
		if d.Slice != nil && !gpuname.HasProfile(held.Type) && gpuname.Fits(held.Type, d.GPU.Model) {
			j.report(
				j.at(held.Record),
				"the type "+held.Type+" is the whole GPU's name, but a job that asks for it gets a "+
					theSubject+" slice",
				"put the profile in the type: "+syncWith("--type-style short"),
			).on(d.Slice.Profile)
		}
	}
}

func displayScheduled(j *judge) {
	known := j.knownGPUs()
	for _, held := range known {
		gpu := held.Device.GPU
		// A workstation whose cards are all the same has no other card for its screen.
		hasOtherModel := slices.ContainsFunc(
			known,
			func(other slurm.Held) bool { return other.Device.GPU.Model != gpu.Model },
		)
		if gpuname.IsForDisplay(gpu) && hasOtherModel {
			j.report(
				j.at(held.Record),
				inventory.Device{GPU: gpu}.String()+" drives a display, and jobs will get it too",
				j.howToHide(string(gpu.PCI)),
			)
		}
	}
}

func (j *judge) howToHide(selector string) string {
	if j.Detects() {
		return "switch to explicit lines with `gresgen migrate`, and then hide it with `gresgen sync --exclude " +
			selector + "`"
	}
	return "hide it with `gresgen sync --exclude " + selector + "`"
}

func migStopsAutodetect(j *judge) {
	usesNVML := j.Detector == slurm.DetectNVML && !j.LacksNVMLPlugin
	if j.Inv == nil || !usesNVML || j.Version.Has(slurm.SurvivesEmptyMIG) {
		return
	}
	for _, gpu := range j.Inv.GPUs {
		if gpu.MIG && (len(gpu.Slices) == 0 || gpu.Slices[0].Index != 0) {
			j.refuse(
				j.DetectorLine.Pos,
				"GPU "+theSubject+" is in MIG mode, and AutoDetect finds no slice on it",
				slurmdStops,
				"create its instances again, turn MIG mode off, or use explicit lines without --keep-nvml",
			).on(string(gpu.PCI))
		}
	}
}
