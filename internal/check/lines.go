package check

// Rules about gres.conf's lines by themselves.

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

func autodetectConflict(j *judge) {
	var first *slurm.GresLine
	for _, line := range j.Lines {
		switch own := slurm.ParseDetector(line.AutoDetect, j.Version); {
		case !line.Scoped || line.AutoDetect == "":
		case first == nil && own != "":
			first = line
		case first != nil && own != j.Detector:
			j.refuse(line.Pos, "AutoDetect="+line.AutoDetect+" contradicts the node's earlier AutoDetect="+first.AutoDetect, slurmdStops, "keep one of them")
		}
	}
}

func badFiles(j *judge) {
	for _, line := range j.named() {
		if line.FilesProblem != "" {
			j.refuse(line.Pos, line.FilesProblem, slurmdStops, "write File=/dev/nvidia[0-3] for GPUs, or MultipleFiles= with a slice's three files")
		}
	}
}

func badCount(j *judge) {
	for _, line := range j.named() {
		switch count, ok := slurm.ParseCount(line.Count); {
		case line.Count == "":
		case !ok:
			j.refuse(line.Pos, "Count="+text.Quote(line.Count)+" is no count", slurmdStops, "write a whole number, with K, M, G, T or P if you like")
		case line.Devices() > 0 && count != line.Devices() && !slurm.IsShare(line.Name):
			j.refuse(line.Pos, fmt.Sprintf("Count=%s, but the line has %s", line.Count, text.Count(int(line.Devices()), "device")), slurmdStops,
				fmt.Sprintf("write Count=%d, or leave it out", line.Devices()))
		}
	}
}

func flagsConflict(j *judge) {
	for _, line := range j.named() {
		if flags := slurm.ParseFlags(line.Flags); flags.Has(slurm.NoGPUEnv) && flags.Has(slurm.AnyEnv) {
			j.refuse(line.Pos, "no_gpu_env stands beside another environment flag", slurmdStops, "keep one of them")
		}
	}
	for _, clash := range j.Clashes {
		j.refuse(clash[0].Pos, "Flags="+clash[0].Flags+" differs from the flags of an earlier "+clash[0].Name+" line", slurmdStops,
			"give every "+clash[0].Name+" line of the node the same Flags=")
	}
}

func mixedLines(j *judge) {
	for _, name := range j.Site.GresTypes() {
		wanted := j.Wanted.Of(name)
		if wanted.Typed() && slices.ContainsFunc(wanted, func(e slurm.GresEntry) bool { return e.Type == "" && e.Count > 0 }) {
			j.refuse(j.Def.Gres.Pos, "Gres= has "+name+" both with and without a type", slurmdStops, "give every entry a type, or none")
		}
		lines := j.LinesOf(name)
		for _, line := range lines[min(1, len(lines)):] {
			switch first := lines[0]; {
			case (line.FileList == "") != (first.FileList == ""):
				j.refuse(line.Pos, "only some "+name+" lines have a file", slurmdStops, "give all of them File=, or none")
			case (line.Type == "") != (first.Type == ""):
				j.refuse(line.Pos, "only some "+name+" lines have a type", slurmdStops, "give all of them Type=, or none")
			case line.FileList == "" && line.Type == "":
				j.refuse(line.Pos, name+" has a second line with neither a type nor a file", slurmdStops, "keep one, with the whole count")
			}
		}
	}
}

func duplicateFile(j *judge) {
	for _, name := range j.Site.GresTypes() {
		records := slurm.Split(j.Reported[name])
		if name == slurm.GPU && !j.GPUsKnown() {
			records = slurm.Split(j.Merged[name])
		}
		// Slurm looks only at single files, and 22.05 only under names with a plugin.
		looks := j.Version >= slurm.V2302 || name == slurm.GPU || name == "nic"
		seen := make(map[string]bool, len(records))
		for _, r := range records {
			key := strings.Join(slices.Sorted(slices.Values(r.Files)), ",")
			switch problem := files(r) + " is listed twice under " + name; {
			case !seen[key] || slurm.IsShare(name):
			case looks && !r.Multiple:
				j.refuse(j.at(r), problem, slurmdStops, "list each device once")
			default:
				j.report(j.at(r), problem+", so two jobs can be given the same device", "list each device once")
			}
			seen[key] = true
		}
	}
}

func missingFile(j *judge) {
	if j.Inv == nil {
		return
	}
	const waits = "slurmd will wait 20 seconds for it and exit"
	for _, line := range j.named() {
		for _, file := range line.Files {
			switch belongs, absent := j.lookUp(file); {
			case j.target.Exists != nil && j.target.Exists(file):
			case belongs && (absent || j.target.Exists != nil):
				j.refuse(line.Pos, file+" does not exist", waits, "create it with `gresgen probe --create-devices`")
			case j.target.Exists != nil:
				j.refuse(line.Pos, file+" does not exist", waits, regenerate)
			case !belongs && isNVIDIA(file):
				// An inventory cannot tell whether a stale file is lying there.
				j.report(line.Pos, "the node has no GPU or MIG instance behind "+file+"; "+waits+", or if a stale file is there, jobs will get no device", regenerate)
			}
		}
	}
}

// lookUp says whether a file belongs to one of the node's devices, and whether
// the probe found it missing.
func (j *judge) lookUp(file string) (belongs, absent bool) {
	for _, fault := range j.Inv.Faults {
		if fault.File == file {
			belongs, absent = true, absent || fault.Kind == inventory.FaultMissingFile
		}
	}
	for _, gpu := range j.Inv.GPUs {
		belongs = belongs || gpu.File == file ||
			slices.ContainsFunc(gpu.Slices, func(s inventory.Slice) bool { return s.GPUInstanceCap == file || s.ComputeInstanceCap == file })
	}
	return belongs, absent
}

func valueIgnored(j *judge) {
	for _, line := range j.Lines {
		switch {
		case line.AutoDetect == "":
		case !line.Scoped && !line.Global():
			j.report(line.Pos, "Slurm ignores AutoDetect= after Name= without NodeName=", "put it on a line of its own")
		case slurm.ParseDetector(line.AutoDetect, j.Version) == "":
			j.report(line.Pos, "Slurm "+j.Version.String()+" does not know AutoDetect="+line.AutoDetect+", and ignores it", "write nvml or off")
		}
		for flag := range strings.SplitSeq(line.Flags, ",") {
			if flag != "" && slurm.ParseFlags(flag) == 0 {
				j.report(line.Pos, "Slurm does not know the flag "+text.Quote(flag)+", and ignores it", "did you mean "+text.Nearest(flag, slurm.FlagNames)+"?")
			}
		}
		if line.Links != "" && slurm.ParseLinks(line.Links) == nil {
			j.report(line.Pos, "Slurm ignores Links="+line.Links+", so jobs will not get linked GPUs", "write a number for each GPU, with -1 for the line's own")
		}
	}
}

func cloudAutodetect(j *judge) {
	if j.Detector.On() && strings.EqualFold(j.Def.State, "cloud") && j.Version <= slurm.V2605 && len(j.Wanted.Of(slurm.GPU)) > 0 {
		j.report(j.DetectorLine.Pos, "the controller cannot use AutoDetect for a cloud node, so it will not know the node's GPUs while it is off",
			"write explicit lines with `gresgen migrate`")
	}
}
