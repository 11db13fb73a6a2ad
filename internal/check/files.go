package check

// Rules about whether a line's files exist, and lead to one device each.

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

const howToListSlices = "jobs get a slice only from a line with Name=gpu and MultipleFiles=, as `gresgen` prints it"

const runLink = "run `gresgen link`, and enable gresgen-link.service so that it runs before slurmd"

var _ = register(ofRefusals, Rule{
	Name: "duplicate-file", Severity: Error, run: duplicateFile,
	Summary:  "One device is listed twice, or under two names.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres", "minor-moved", "fence-open"},
})

func duplicateFile(j *judge) {
	for _, name := range j.Site.GresTypes {
		if !slurm.IsShare(name) {
			j.findRepeatedDevices(name)
		}
	}
	j.findSecondNames()
}

func (j *judge) findRepeatedDevices(name string) {
	records := j.Reported[name]
	if name == slurm.GPU && !j.GPUsKnown() {
		records = j.Merged[name]
	}
	seen := map[string]bool{}
	for _, r := range slurm.Split(records) {
		fix := "list each device once"
		// No fence needs a GPU twice, so these lines stand for its slices or shares.
		if name != slurm.GPU && devfile.IsNVIDIA(r.Files[0]) {
			fix += "; " + howToListSlices
		}
		key := r.Files[0]
		if r.Multiple {
			key = strings.Join(slices.Sorted(slices.Values(r.Files)), ",")
		}
		switch {
		case !seen[key]:
			seen[key] = true
		// Slurm looks only at single files, under the names that it enforces.
		case j.Version.Enforces(name) && !r.Multiple:
			j.refuse(j.at(r), theSubject+" is listed twice under "+name, slurmdStops, fix).
				on(filesOf(r))
		default:
			j.report(j.at(r), theSubject+" is listed twice under "+name+", so two jobs can be given the same device",
				fix).on(filesOf(r))
		}
	}
}

// findSecondNames finds one file under two names. Slurm compares the text, so it
// allows the device under one name and then denies it under the other.
func (j *judge) findSecondNames() {
	firstName := map[string]string{}
	for _, bound := range slices.Concat(j.gpus, j.fences) {
		for i, file := range bound.Files {
			first := cmp.Or(firstName[bound.Real[i]], file)
			firstName[bound.Real[i]] = first
			if first == file {
				continue
			}
			fix := "use one name for each file in all of the node's lines, or " + runSync
			if j.Lookup != nil && (devfile.IsStable(first) || devfile.IsStable(file)) {
				fix += "; then run `gresgen link`"
			}
			j.report(j.at(bound.Record), "one device has two names ("+theSubject+
				"), so a job that is given one is denied the device through the other", fix).on(first + " = " + file)
		}
	}
}

// eachFile visits the files of the node's lines, with the driver's name for each.
func (j *judge) eachFile(visit func(line *slurm.GresLine, file, actual string)) {
	for _, line := range j.Lines {
		for _, file := range line.Files {
			if line.Name != "" {
				visit(line, file, j.Paths.Resolve(file))
			}
		}
	}
}

var _ = register(ofRefusals, Rule{
	Name: "stale-link", Severity: Error, run: staleLink, hardwareChanged: true,
	Summary: "A link in /dev/gresgen is missing, or points to another device than its name says.",
})

func staleLink(j *judge) {
	if j.Lookup == nil {
		return
	}
	j.eachFile(func(line *slurm.GresLine, file, wanted string) {
		// A name that no hardware has is a finding of other rules, which link cannot fix.
		if !devfile.IsStable(path.Clean(file)) || devfile.IsStable(wanted) {
			return
		}
		target, exists := j.Lookup(file)
		if !exists {
			j.refuse(line.Pos, theSubject+" does not exist", slurmdWaits, runLink).on(file)
		} else if target != wanted {
			const problem = theSubject + " points to another device than its name says, so jobs will get the wrong one"
			j.report(line.Pos, problem, runLink).on(file)
		}
	})
}

var _ = register(ofRefusals, Rule{
	Name: "not-a-slice", Severity: Error, run: notASlice,
	Summary:  "A line names cap file 1 or 2, which are the driver's own.",
	Explains: []string{"unknown-device", "wrong-caps", "slice-in-file", "gpu-left-open", "gpu-in-no-gres", "mig-cap-only", "mig-without-uuids"},
})

func notASlice(j *judge) {
	j.eachFile(func(line *slurm.GresLine, file, actual string) {
		if line.Is(slurm.GPU) && devfile.IsDriversCap(actual) {
			j.report(line.Pos, "caps 1 and 2 are the driver's config and monitor capabilities on every node, and never a slice, "+
				"so a job that is given "+theSubject+" gets no device of its own", runSync).on(file)
		}
	})
}

var _ = register(ofRefusals, Rule{
	Name: "missing-file", Severity: Error, run: missingFile,
	Summary:  "A file does not exist on the node.",
	Explains: []string{"unknown-device", "wrong-caps", "gpu-left-open", "gpu-in-no-gres"},
})

func missingFile(j *judge) {
	if j.Inv == nil {
		return
	}
	fix := runSync
	if j.hasNoGPUs() {
		fix = narrowNodeName
	}
	j.eachFile(func(line *slurm.GresLine, file, actual string) {
		isOwn := j.ownsFile(actual)
		// A missing link to a device that is there is stale-link's finding.
		if isOwn && devfile.IsStable(path.Clean(file)) && j.Lookup != nil {
			return
		}
		absent := j.foundMissing(actual)
		if j.Lookup != nil {
			_, exists := j.Lookup(file)
			absent = !exists
		}
		switch {
		case absent && isOwn:
			j.refuse(line.Pos, theSubject+" does not exist", slurmdWaits,
				"create it with `gresgen probe --create-devices`").on(file)
		case absent:
			j.refuse(line.Pos, theSubject+" does not exist", slurmdWaits, fix).on(file)
		case j.Lookup == nil && !isOwn && devfile.IsNVIDIA(actual) && !devfile.IsDriversCap(actual):
			// An inventory cannot tell whether an old file is still there.
			j.report(line.Pos, "the node has no GPU or MIG instance behind "+theSubject+"; "+string(slurmdWaits)+
				", or if an old file is still there, jobs will get no device", fix).on(file)
		}
	})
}

// ownsFile reports whether a file belongs to one of the node's devices, working or not.
func (j *judge) ownsFile(file string) bool {
	hasCap := func(s inventory.Slice) bool { return s.GPUInstanceCap == file || s.ComputeInstanceCap == file }
	for i := range j.Inv.GPUs {
		if gpu := &j.Inv.GPUs[i]; gpu.File == file || slices.ContainsFunc(gpu.Slices, hasCap) {
			return true
		}
	}
	return slices.ContainsFunc(j.Inv.Faults, func(f inventory.Fault) bool { return f.File == file })
}

// foundMissing reports whether the probe saw that a device's file does not exist.
func (j *judge) foundMissing(file string) bool {
	return slices.ContainsFunc(j.Inv.Faults, func(f inventory.Fault) bool {
		return f.Kind == inventory.FaultMissingFile && f.File == file
	})
}

var _ = register(ofHardware, Rule{
	Name: "unknown-device", Severity: Error, run: unknownDevice,
	Summary:  "A gpu line's file is not a GPU or slice of this node.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
})

func unknownDevice(j *judge) {
	for _, bound := range j.gpus {
		isKnown := bound.Device.GPU != nil || bound.Fault != nil || devfile.IsOtherVendors(bound.Real[0]) || devfile.IsOtherVendors(bound.Files[0])
		if !isKnown && !j.IsUnverifiable(bound) {
			j.report(j.at(bound.Record),
				theSubject+" is not a GPU or slice of this node, so a job that gets it has no device", runSync).
				on(nameOf(bound))
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "device-unverified", Severity: Note, run: deviceUnverified,
	Summary:  "A file may be a link of the site's own, which an inventory does not show.",
	Explains: []string{"gpu-in-no-gres"},
})

func deviceUnverified(j *judge) {
	for _, bound := range j.gpus {
		if j.IsUnverifiable(bound) {
			j.report(j.at(bound.Record), "an inventory does not show which device "+theSubject+" leads to",
				"run `gresgen check` on the node itself").on(nameOf(bound))
		}
	}
}
