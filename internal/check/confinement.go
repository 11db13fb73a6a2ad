package check

// Rules about which files a job can open, and what it is told about them.

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
)

var _ = register(ofFiles, Rule{
	Name: "mig-cap-only", Severity: Warning, run: migCapOnly,
	Summary: "A slice is listed without its parent GPU or one of its caps, which stay open to every job.",
})

func migCapOnly(j *judge) {
	for _, bound := range j.gpus {
		caps := 0
		for _, file := range bound.Real {
			if devfile.IsSlicePart(file) {
				caps++
			}
		}
		hasParent := caps < len(bound.Real)
		if caps == 0 || caps >= 2 && hasParent {
			continue
		}
		fix := "give each slice a line with MultipleFiles=PARENT,GI-CAP,CI-CAP, as gresgen writes it"
		if bound.Device.Slice != nil && bound.Multiple {
			fix = "write MultipleFiles=" + j.spell(bound, bound.Device.Files())
		}
		j.report(j.at(bound.Record),
			"slices are listed without all three of their files, and the rest stay open to every job", fix)
	}
}

var _ = register(ofFiles, Rule{
	Name: "slice-in-file", Severity: Error, run: sliceInFile,
	Summary:  "`File=` lists the files of one slice, so Slurm makes a device of each.",
	Explains: []string{"count-high", "count-low", "mig-cap-only", "wrong-caps", "duplicate-file", "sliced-gpu-whole", "gpu-in-no-gres", "no-cores"},
})

func sliceInFile(j *judge) {
	for _, line := range j.LinesOf(slurm.GPU) {
		if files := devfile.SliceAmong(line.Files); files != nil && !line.Multiple {
			j.report(line.Pos, "File= makes a device of each of a slice's files, so a job gets only a part of a slice",
				"write MultipleFiles="+strings.Join(files, ",")+" in place of File=, and give every other slice such a line")
			return
		}
	}
}

var _ = register(ofFiles, Rule{
	Name: "fence-open", Severity: Warning, run: fenceOpen,
	Summary: "A GRES that is meant to hide a GPU does not hide it from every job.",
})

const ifMeantForJobs = "if jobs are meant to use it, it needs Name=gpu, since no other name gives them CUDA_VISIBLE_DEVICES"

func fenceOpen(j *judge) {
	isExplicit := func(r slurm.Record) bool { return r.Flags.Has(slurm.Explicit) }
	for _, fence := range j.fences {
		name := fence.Line.Name
		switch at := j.at(fence.Record); {
		case slices.ContainsFunc(j.gpus, func(gpu slurm.Bound) bool { return slices.Equal(gpu.Real, fence.Real) }):
			problem := theSubject + " is under both gpu and " + name + ", so GPU jobs will get it"
			j.report(at, problem, "remove it from one of them").on(nameOf(fence))
		case !j.Version.Enforces(name):
			problem := "Slurm " + j.Version.String() + " does not enforce the GRES " + name + ", so every job can open its files"
			j.report(at, problem, "hide them from all but --exclusive jobs: "+syncWith("--fence nic")+"; "+ifMeantForJobs)
		case j.Version.Has(slurm.EnforcesEveryFile) && !slices.ContainsFunc(j.Reported[name], isExplicit):
			j.report(at, "an --exclusive job will be given "+name+", and can open its files", "add Flags=explicit; "+ifMeantForJobs)
		}
	}
}

// harmIfUnconstrained says why the node's jobs go wrong without constrained devices, if they do.
func (j *judge) harmIfUnconstrained() string {
	if len(j.fences) > 0 {
		return "every job can open the fenced devices"
	}
	numbersDiffer := len(j.Wanted.Of(slurm.GPU)) > 1 || slices.ContainsFunc(j.gpus, slurm.Bound.ListsSlice)
	if j.Inv != nil {
		allKnown := j.GPUsKnown() && len(j.gpus) > 0 && !slices.ContainsFunc(j.gpus, j.IsUnverifiable)
		numbersDiffer = allKnown && !slurm.InCUDAOrder(slurm.DevicesOf(j.gpus), j.Inv)
	}
	if numbersDiffer {
		return "CUDA_VISIBLE_DEVICES holds Slurm's numbers, which are not CUDA's here, " +
			"so jobs will use each other's GPUs"
	}
	return ""
}

func (j *judge) offersGPUs() bool { return j.Wanted.Of(slurm.GPU).Total() > 0 }

func (j *judge) howToConstrain() string {
	return "set ConstrainDevices=yes in " + j.Site.Cgroup.Path + ", and TaskPlugin=task/cgroup"
}

var _ = register(ofFiles, Rule{
	Name: "needs-constrain-devices", Severity: Warning, run: needsConstrainDevices,
	Summary:  "Devices are not constrained, although Slurm's GPU numbers are not CUDA's or cgroup.conf asks for it.",
	Explains: []string{"devices-open"},
})

func needsConstrainDevices(j *judge) {
	harm := j.harmIfUnconstrained()
	plugin := j.Site.Conf.Get("TaskPlugin")
	switch {
	case !j.Site.ConstrainsDevices() && harm != "":
		j.report(j.atGPULines(), "without ConstrainDevices=yes "+harm, j.howToConstrain())
	case j.Site.ConstrainsDevices() && plugin.Value != "" && !plugin.Has("cgroup") && j.offersGPUs():
		if harm == "" {
			harm = "every job can open every GPU"
		}
		j.report(plugin.Pos, "ConstrainDevices=yes does nothing without task/cgroup; "+harm,
			"add task/cgroup to TaskPlugin=")
	}
}

var _ = register(ofFiles, Rule{
	Name: "task-plugin-unset", Severity: Note, run: taskPluginUnset,
	Summary: "`ConstrainDevices=yes` is set, but no `TaskPlugin=` is there to enforce it.",
})

func taskPluginUnset(j *judge) {
	if j.Site.ConstrainsDevices() && j.Site.Conf.Get("TaskPlugin").Value == "" && j.offersGPUs() {
		j.report(j.Site.Cgroup.Get("ConstrainDevices").Pos,
			"ConstrainDevices=yes does nothing while slurm.conf has no TaskPlugin=", "set TaskPlugin=task/cgroup")
	}
}

var _ = register(ofFiles, Rule{
	Name: "devices-open", Severity: Note, run: devicesOpen,
	Summary: "Without `ConstrainDevices=yes`, every job can open every GPU.",
})

func devicesOpen(j *judge) {
	if !j.Site.ConstrainsDevices() && j.offersGPUs() {
		j.report(j.Site.Cgroup.Get("ConstrainDevices").Pos,
			"without ConstrainDevices=yes every job can open every GPU, whichever it was given", j.howToConstrain())
	}
}

// devicesInNoGres returns the working devices that are neither scheduled nor fenced.
func (j *judge) devicesInNoGres() []inventory.Device {
	listed := slices.Concat(j.gpus, j.fences)
	return slices.DeleteFunc(j.Inv.Devices(), func(d inventory.Device) bool {
		return slices.ContainsFunc(listed, func(bound slurm.Bound) bool {
			if d.Slice == nil {
				return slices.Contains(bound.Real, d.GPU.File)
			}
			// A line with only the GPU instance's cap gives all of its compute instances.
			givesInstance := len(bound.Real) < len(d.Files()) && slices.Contains(bound.Real, d.Slice.GPUInstanceCap)
			return givesInstance || slices.Contains(bound.Real, d.Slice.ComputeInstanceCap)
		})
	})
}

// isSharedUnknowingly reports whether jobs will use a device in no GRES as if it
// were theirs. A confined job counts from 0 among the GPUs that it can open, so it
// cannot tell this one from its own.
func (j *judge) isSharedUnknowingly(d inventory.Device) bool {
	if slot := j.table.SlotOf(d); slot.IsDecided && slot.Use == devices.Omit {
		return false
	}
	schedulesModel := slices.ContainsFunc(j.knownGPUs(), func(bound slurm.Bound) bool {
		return bound.Device.Slice == nil && bound.Device.GPU.Model == d.GPU.Model
	})
	isMeantForJobs := d.Slice == nil && schedulesModel || j.hasComeBack(d.GPU)
	return isMeantForJobs && j.Site.Confines() && !slices.ContainsFunc(j.gpus, j.IsUnverifiable)
}

// hasComeBack goes by sync, which leaves only display cards without a line or a reminder.
func (j *judge) hasComeBack(gpu *inventory.GPU) bool {
	isOn := func(bound slurm.Bound) bool { return bound.Device.GPU == gpu }
	return j.table.Count().IsRemembered && !gpuname.IsForDisplay(gpu) && !slices.ContainsFunc(slices.Concat(j.gpus, j.fences), isOn)
}

// LeftOpenRule is the rule that verify replaces by what a job can open.
const LeftOpenRule = "gpu-left-open"

var _ = register(ofHardware, Rule{
	Name: LeftOpenRule, Severity: Error, run: gpuLeftOpen,
	Summary: "A working GPU is in no GRES after it came back, or while its model is scheduled, so jobs share it.",
})

func gpuLeftOpen(j *judge) {
	for _, d := range j.devicesInNoGres() {
		if j.isSharedUnknowingly(d) {
			j.report(j.atGPULines(), "the working "+d.GPU.Model+" at "+theSubject+" is in no GRES, "+
				"so every job can open it, and jobs will share it without knowing",
				j.howToOfferOrHide(d)).on(string(d.GPU.PCI))
		}
	}
}

// howToOfferOrHide allows for an admin who has taken the N of /dev/nvidiaN for the index of nvidia-smi.
func (j *judge) howToOfferOrHide(d inventory.Device) string {
	listed := devfile.ListedGPUs(j.Inv)
	if minor := d.GPU.Minor; minor < len(listed) && listed[minor].PCI != d.GPU.PCI {
		meant := listed[minor]
		flags := j.Version.FlagsToHide(string(meant.PCI)) + " --include " + d.ID()
		return fmt.Sprintf("offer it with `gresgen sync`; if you meant to keep GPU %d of nvidia-smi from jobs, "+
			"that is %s, so run `gresgen sync %s`", minor, meant.File, flags)
	}
	return "offer it with `gresgen sync`, or " + j.howToHide(d.ID())
}

var _ = register(ofHardware, Rule{
	Name: "gpu-in-no-gres", Severity: Warning, run: gpuInNoGres,
	Summary: "Any other GPU or slice is in no GRES, so every job can open it.",
})

func gpuInNoGres(j *judge) {
	if detected := j.Detected(); j.Detects() && !j.offersGPUs() && len(detected) > 0 && len(j.fences) == 0 {
		const problem = "AutoDetect finds GPUs, but Gres= is missing from the node line, or has none of them, " +
			"so no job can ask for one, and every job can open them"
		j.report(j.Def.Pos, problem, "write "+gresOf(slurm.GPU, detected).String()+" in Gres=, or "+runSync)
		return
	}
	for _, d := range j.devicesInNoGres() {
		if j.isSharedUnknowingly(d) {
			continue
		}
		selector := d.ID()
		if d.Slice != nil {
			selector = "profile:" + d.Slice.Profile
		}
		fix := "offer it with `gresgen sync --include " + selector + "`, or " + j.howToHide(selector)
		if gpuname.IsForDisplay(d.GPU) {
			fix = j.howToHide(selector)
		}
		files := d.Files()
		j.report(j.atGPULines(), theSubject+" ("+kindOf(d)+") is in no GRES, so every job can open it", fix).
			on(files[len(files)-1])
	}
}

var _ = register(ofFiles, Rule{
	Name: "all-vendors-env", Severity: Note, run: allVendorsEnv,
	Summary: "In a cluster that also has other vendors' GPUs, jobs on NVIDIA's get those vendors' variables too.",
})

// allVendorsEnv is quiet in a cluster with only NVIDIA's GPUs, where no job reads those variables.
func allVendorsEnv(j *judge) {
	i := slices.IndexFunc(j.gpus, func(bound slurm.Bound) bool {
		return bound.Flags.Has(slurm.DefaultEnv) && devfile.IsNVIDIA(bound.Real[0])
	})
	if i >= 0 && !j.Detects() && j.Site.Gres.HasOtherVendors {
		const problem = "jobs also get ROCR_VISIBLE_DEVICES, ZE_AFFINITY_MASK and GPU_DEVICE_ORDINAL, " +
			"so a script cannot tell from them which vendor's GPU it has"
		j.report(j.at(j.gpus[i].Record), problem, "put Flags=nvidia_gpu_env on the gpu lines")
	}
}

var _ = register(ofFiles, Rule{
	Name: "mig-without-uuids", Severity: Note, run: migWithoutUUIDs,
	Summary: "Slices are listed, and nothing gives jobs their UUIDs.",
})

func migWithoutUUIDs(j *judge) {
	i := slices.IndexFunc(j.gpus, func(bound slurm.Bound) bool {
		return !bound.Detected && bound.ListsSlice() && (bound.Line.UUID == "" || !bound.Flags.Has(slurm.EnvUUID))
	})
	if i < 0 || j.Detects() || j.Site.Conf.Get("TaskProlog").Value != "" {
		return
	}
	fix := "run `gresgen task-prolog` from TaskProlog=; " +
		"that script must exist on every node and in pyxis containers, " +
		"or their tasks are killed, so keep it on a shared file system that the containers mount"
	if j.gpus[i].Line.UUID != "" {
		fix = "add env_uuid to Flags= on every gpu line"
	}
	const problem = "MIG jobs get numbers in CUDA_VISIBLE_DEVICES, which CUDA reads as GPUs, so jobs with several slices break"
	j.report(j.at(j.gpus[i].Record), problem, fix)
}
