package check

// Rules about which files a job can open, and what it is told about them.

import (
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

func migCapOnly(j *judge) {
	for i, r := range j.gpus {
		caps := len(slices.DeleteFunc(slices.Clone(r.Files), func(file string) bool { return !isCap(file) }))
		if caps == 0 || caps >= 2 && slices.ContainsFunc(r.Files, isGPUFile) {
			continue
		}
		fix := "give each slice a line with MultipleFiles=PARENT,GI-CAP,CI-CAP, as gresgen writes it"
		if d := j.devices[i]; d.Slice != nil && r.Multiple {
			fix = "write MultipleFiles=" + strings.Join(d.Files(), ",")
		}
		j.report(j.at(r), "slices are listed without all three of their files, and the rest stay open to every job", fix)
	}
}

func fenceOpen(j *judge) {
	for _, r := range j.fences() {
		name := r.Line.Name
		switch {
		case slices.ContainsFunc(j.gpus, func(gpu slurm.Record) bool { return slices.Equal(gpu.Files, r.Files) }):
			j.report(j.at(r), files(r)+" is under both gpu and "+name+", so GPU jobs will get it", "remove it from one of them")
		case j.Version < slurm.V2302 && name != "nic":
			j.report(j.at(r), "Slurm 22.05 does not enforce the GRES "+name+", so every job can open its files",
				"use `gresgen --fence nic`, which hides them from all but --exclusive jobs")
		case j.Version >= slurm.V2302 && !slices.ContainsFunc(j.Reported[name], func(r slurm.Record) bool { return r.Flags.Has(slurm.Explicit) }):
			j.report(j.at(r), "an --exclusive job will be given "+name+", and can open its files", "add Flags=explicit")
		}
	}
}

// needsConstraint says why the node's jobs are wrong without constrained devices.
func (j *judge) needsConstraint() string {
	types := j.Wanted.Of(slurm.GPU)
	switch {
	case len(j.fences()) > 0:
		return "every job can open the fenced devices"
	case j.Inv != nil && j.GPUsKnown() && len(j.gpus) > 0 && !slurm.InCUDAOrder(j.devices, j.Inv),
		j.Inv == nil && (len(types) > 1 || slices.ContainsFunc(j.gpus, func(r slurm.Record) bool { return slices.ContainsFunc(r.Files, isCap) })):
		return "CUDA_VISIBLE_DEVICES holds Slurm's numbers, which are not CUDA's here, so jobs will use each other's GPUs"
	}
	return ""
}

func (j *judge) constrained() bool {
	yes, _ := j.Site.Cgroup.Get("ConstrainDevices").Bool()
	return yes
}

func needsConstrainDevices(j *judge) {
	switch effect, plugin := j.needsConstraint(), j.Site.Conf.Get("TaskPlugin"); {
	case effect == "":
	case !j.constrained():
		j.report(j.gresFile(), "without ConstrainDevices=yes "+effect, "set ConstrainDevices=yes in "+j.Site.Cgroup.Path+", and TaskPlugin=task/cgroup")
	case plugin.Value != "" && !plugin.Has("cgroup"):
		j.report(plugin.Pos, "ConstrainDevices=yes does nothing without task/cgroup; "+effect, "add task/cgroup to TaskPlugin=")
	}
}

func taskPluginUnset(j *judge) {
	if j.constrained() && j.Site.Conf.Get("TaskPlugin").Value == "" && j.needsConstraint() != "" {
		j.report(j.Site.Cgroup.Get("ConstrainDevices").Pos, "this node relies on ConstrainDevices=yes, which does nothing while slurm.conf has no TaskPlugin=", "set TaskPlugin=task/cgroup")
	}
}

func gpuInNoGres(j *judge) {
	if j.found("unknown-device", "missing-file") {
		return // The line that was meant for it has been named.
	}
	listed := slices.Concat(j.gpus, j.fences())
	for _, d := range j.Inv.Devices() {
		own := d.Files()
		if d.Slice != nil {
			own = own[1:]
		}
		holds := func(r slurm.Record) bool {
			return slices.Contains(r.Files, own[len(own)-1]) || len(r.Files) < 3 && slices.Contains(r.Files, own[0])
		}
		if !slices.ContainsFunc(listed, holds) {
			j.report(j.gresFile(), strings.Join(own, ",")+" ("+d.String()+") is in no GRES, so every job can open it",
				"offer it, or hide it with `gresgen --exclude "+d.ID()+"`")
		}
	}
}

func allVendorsEnv(j *judge) {
	if i := slices.IndexFunc(j.gpus, func(r slurm.Record) bool { return r.Flags.Has(slurm.DefaultEnv) && isNVIDIA(r.Files[0]) }); i >= 0 && !j.Detector.On() {
		j.report(j.at(j.gpus[i]), "jobs also get ROCR_VISIBLE_DEVICES, ZE_AFFINITY_MASK and GPU_DEVICE_ORDINAL", "put Flags=nvidia_gpu_env on the gpu lines")
	}
}

func migWithoutUUIDs(j *judge) {
	i := slices.IndexFunc(j.gpus, func(r slurm.Record) bool {
		return !r.Detected && r.Line.UUID == "" && slices.ContainsFunc(r.Files, isCap)
	})
	if i >= 0 && !j.Detector.On() && j.Site.Conf.Get("TaskProlog").Value == "" {
		j.report(j.at(j.gpus[i]), "MIG jobs get numbers in CUDA_VISIBLE_DEVICES, which CUDA reads as GPUs, so jobs with several slices break",
			"run `gresgen task-prolog` from TaskProlog=")
	}
}
