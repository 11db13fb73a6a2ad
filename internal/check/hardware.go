package check

// Rules about whether a line is the device that it says it is.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// offered returns the record that offers a faulty GPU whole, if any does.
func (j *judge) offered(fault inventory.Fault) (slurm.Record, bool) {
	records := slurm.Split(j.Merged[slurm.GPU])
	i := slices.IndexFunc(records, func(r slurm.Record) bool {
		return slices.Contains(r.Files, fault.File) || commentedPCI(r) == fault.PCI && fault.PCI != ""
	})
	if i < 0 {
		return slurm.Record{}, false
	}
	return records[i], true
}

func silent(fault inventory.Fault) bool {
	return fault.Kind == inventory.FaultLost || fault.Kind == inventory.FaultHidden || fault.Kind == inventory.FaultUnbound
}

func lostGPU(j *judge) {
	for _, fault := range j.Inv.Faults {
		r, is := j.offered(fault)
		// AutoDetect has no line to point at, but comes up short.
		if silent(fault) && (is || j.Detector.On() && j.short(slurm.GPU)) {
			j.report(j.at(r), fault.Cause()+"; it is still offered, and jobs that get it will fail", fault.Remedy()+"; or leave it out with `gresgen --skip-unavailable`")
		}
	}
}

func gpuUnavailable(j *judge) {
	for _, fault := range slices.Concat(j.Inv.Faults, j.Inv.Warnings) {
		if _, is := j.offered(fault); fault.Unavailable() && !is && !j.found("lost-gpu") || fault.Kind == inventory.WarningMIGPending {
			j.report(j.gresFile(), fault.Cause(), fault.Remedy())
		}
	}
}

var otherVendors = regexp.MustCompile(`^/dev/(dri/|accel|neuron|kfd)`)

func unknownDevice(j *judge) {
	for i, r := range j.gpus {
		faulty := slices.ContainsFunc(j.Inv.Faults, func(f inventory.Fault) bool { return slices.Contains(r.Files, f.File) })
		missing := slices.ContainsFunc(j.findings, func(f Finding) bool { return f.Rule == "missing-file" && f.Pos == j.at(r) })
		if j.devices[i].GPU == nil && !faulty && !missing && !otherVendors.MatchString(r.Files[0]) {
			j.report(j.at(r), files(r)+" is no GPU or slice of this node, so a job that gets it has no device", regenerate)
		}
	}
}

var pciComment = regexp.MustCompile(`^#\s*([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-7])$`)

// commentedPCI returns the address in the comment that gresgen ends a line with.
func commentedPCI(r slurm.Record) inventory.PCIAddress {
	if r.Line == nil || r.Line.Devices() != 1 {
		return ""
	}
	m := pciComment.FindStringSubmatch(r.Line.Comment)
	if m == nil {
		return ""
	}
	pci, _ := inventory.ParsePCIAddress(m[1])
	return pci
}

func minorMoved(j *judge) {
	for _, r := range slices.Concat(j.gpus, j.fences()) {
		pci := commentedPCI(r)
		i := slices.IndexFunc(j.Inv.GPUs, func(gpu inventory.GPU) bool { return gpu.PCI == pci })
		if i >= 0 && slices.ContainsFunc(r.Files, isGPUFile) && !slices.Contains(r.Files, j.Inv.GPUs[i].File) {
			j.report(j.at(r), fmt.Sprintf("the line was written for GPU %s, which is now %s, so it describes another GPU than jobs will get", pci, j.Inv.GPUs[i].File),
				regenerate+", and at each boot with gresgen.service")
		}
	}
}

func slicedGPUWhole(j *judge) {
	for i, r := range j.gpus {
		if d := j.devices[i]; d.GPU != nil && d.GPU.MIG && d.Slice == nil && !slices.ContainsFunc(r.Files, isCap) {
			j.report(j.at(r), d.String()+" is in MIG mode but is offered whole, so a job that gets it can run nothing", "offer its slices, as gresgen writes them, or turn MIG mode off")
		}
	}
}

func wrongCaps(j *judge) {
	for i, r := range j.gpus {
		d := j.devices[i]
		if d.GPU == nil {
			continue
		}
		stray := slices.IndexFunc(r.Files, func(file string) bool {
			return isNVIDIA(file) && !slices.Contains(d.Files(), file) && !sameInstance(d, file)
		})
		switch {
		case stray < 0:
		case d.Slice != nil:
			j.report(j.at(r), fmt.Sprintf("%s does not belong to the %s, so a job will get no usable slice, or a part of another's", r.Files[stray], d),
				"write MultipleFiles="+strings.Join(d.Files(), ",")+" for that slice")
		case isCap(r.Files[stray]) && !j.found("missing-file"):
			j.report(j.at(r), fmt.Sprintf("%s is the cap of no instance on %s, so a job will get no usable slice", r.Files[stray], d), regenerate)
		}
	}
}

// sameInstance reports whether a cap is of a sibling in the slice's GPU instance.
func sameInstance(d inventory.Device, file string) bool {
	return d.Slice != nil && slices.ContainsFunc(d.GPU.Slices, func(s inventory.Slice) bool {
		return s.GPUInstance == d.Slice.GPUInstance && s.ComputeInstanceCap == file
	})
}

// profileInType also finds profiles written with "_" or without a dot.
var profileInType = regexp.MustCompile(`(?i)(\d+c[._]?)?\d+g[._]?\d+gb([+-](me|gfx))?`)

func wrongProfile(j *judge) {
	for i, r := range j.gpus {
		d, claimed := j.devices[i], profileInType.FindString(r.Type)
		switch {
		case d.GPU == nil || claimed == "" || d.Slice == nil && d.GPU.MIG || slurm.Describes(claimed, d):
		case d.Slice == nil:
			j.report(j.at(r), fmt.Sprintf("the type %s names a MIG profile, but %s is a whole GPU", r.Type, files(r)), regenerate)
		default:
			j.report(j.at(r), fmt.Sprintf("the type %s is on the %s, so jobs will get another size than they ask for", r.Type, d),
				"write Type="+strings.Replace(r.Type, claimed, d.Slice.Profile, 1)+", and mend Gres= to match")
		}
	}
}

// unlikePairs calls found with two devices for each type that covers unlike ones.
func (j *judge) unlikePairs(misleading bool, found func(r slurm.Record, a, b inventory.Device)) {
	first := map[string]inventory.Device{}
	for i, r := range j.gpus {
		d := j.devices[i]
		switch other, seen := first[r.Type]; {
		case r.Type == "" || d.GPU == nil:
		case !seen:
			first[r.Type] = d
		case !slurm.SameKind(other, d) && slurm.Misleads(r.Type, other, d) == misleading:
			found(r, other, d)
		}
	}
}

func kind(d inventory.Device) string { return strings.TrimSpace(d.GPU.Model + " " + d.Profile()) }

func typeMixesModels(j *judge) {
	j.unlikePairs(true, func(r slurm.Record, a, b inventory.Device) {
		j.report(j.at(r), fmt.Sprintf("the type %s covers both %s and %s (%s), so a job that asks for it may get either", r.Type, kind(a), kind(b), files(r)),
			"give each model its own type, or hide one with `gresgen --exclude`")
	})
}

func typeCoversFamily(j *judge) {
	j.unlikePairs(false, func(r slurm.Record, a, b inventory.Device) {
		j.report(j.at(r), fmt.Sprintf("the type %s covers both %s and %s, so a job that asks for it may get either", r.Type, kind(a), kind(b)), "give each its own type")
	})
}

func wrongModel(j *judge) {
	for i, r := range j.gpus {
		d := j.devices[i]
		// A number or a single letter is in too many names to mean a model.
		vague := len(r.Type) < 2 || strings.Trim(r.Type, "0123456789_.-+") == ""
		if d.GPU == nil || vague || slurm.Describes(r.Type, d) || slurm.Describes(r.Type, inventory.Device{GPU: d.GPU}) || j.found("type-mixes-models") {
			continue
		}
		for _, other := range j.Inv.Devices() {
			if other.GPU.Model != d.GPU.Model && slurm.Describes(r.Type, other) {
				j.report(j.at(r), fmt.Sprintf("the type %s names the %s, but %s is the %s, so jobs will get another model than they ask for", r.Type, other.GPU.Model, files(r), d),
					"minors can move between boots; "+regenerate)
				break
			}
		}
	}
}
