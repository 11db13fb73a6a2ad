package check

// Rules about gres.conf's lines by themselves.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

var _ = register(ofRefusals, Rule{
	Name: "autodetect-conflict", Severity: Error, run: autodetectConflict,
	Summary: "Two lines give one node different `AutoDetect=` values.",
})

func autodetectConflict(j *judge) {
	var first *slurm.GresLine
	for _, line := range j.Lines {
		switch own := slurm.ParseDetector(line.AutoDetect, j.Version); {
		case !line.Scoped || line.AutoDetect == "":
		case first == nil && own != "":
			first = line
		case first != nil && own != j.Detector:
			j.refuse(line.Pos,
				"AutoDetect="+line.AutoDetect+" contradicts the node's earlier AutoDetect="+first.AutoDetect,
				slurmdStops, "keep one of them")
		}
	}
}

var _ = register(ofRefusals, Rule{
	Name: "bad-files", Severity: Error, run: badFiles,
	Summary:  "`File=` or `MultipleFiles=` is malformed, or a line has both.",
	Explains: []string{"count-low", "gpu-left-open", "gpu-in-no-gres"},
})

func badFiles(j *judge) {
	for _, line := range j.gresLines() {
		if line.FilesProblem != "" {
			j.refuse(line.Pos, line.FilesProblem, slurmdStops,
				"write File=/dev/nvidia[0-3] for GPUs, or MultipleFiles= with a slice's three files")
		}
	}
}

var _ = register(ofRefusals, Rule{
	Name: "bad-count", Severity: Error, run: badCount,
	Summary:  "`Count=` is not a number, or disagrees with `File=`.",
	Explains: []string{"count-low", "count-high", "gpu-left-open", "gpu-in-no-gres"},
})

func badCount(j *judge) {
	for _, line := range j.gresLines() {
		switch count, ok := slurm.ParseCount(line.Count); {
		case line.Count == "":
		case !ok:
			j.refuse(line.Pos, "Count="+text.Quote(line.Count)+" is not a count", slurmdStops,
				"write a whole number, with K, M, G, T or P if you like")
		case line.Devices() > 0 && count != line.Devices() && !slurm.IsShare(line.Name):
			fix := fmt.Sprintf("write Count=%d, or leave it out", line.Devices())
			if count > line.Devices() && j.standsForSlices(line) {
				fix = howToListSlices
			}
			j.refuse(line.Pos, "Count="+line.Count+", but the line has "+text.Count(int(line.Devices()), "device"), slurmdStops, fix)
		}
	}
}

// standsForSlices reports whether a line with a GPU's file is likely to mean the slices of that GPU.
func (j *judge) standsForSlices(line *slurm.GresLine) bool {
	isSliced := func(bound slurm.Bound) bool { return bound.Device.GPU != nil && bound.Device.GPU.MIG }
	namesSlices := gpuname.HasProfile(line.Name) || gpuname.HasProfile(line.Type) || strings.Contains(strings.ToLower(line.Name), "mig")
	return namesSlices || slices.ContainsFunc(j.IdentifyLines([]*slurm.GresLine{line}), isSliced)
}

var _ = register(ofRefusals, Rule{
	Name: "bad-uuid", Severity: Error, run: badUUID,
	Summary: "`UUID=` is empty, repeated, a list, or on a line with several GPUs.",
})

func badUUID(j *judge) {
	const fix = "give each device a line of its own, with its own UUID"
	seen := map[string]bool{}
	for _, line := range j.Lines {
		_, given := line.Find("UUID")
		switch {
		case !given:
		case line.UUID == "" || strings.Contains(line.UUID, ","):
			j.refuse(line.Pos, "UUID="+text.Quote(line.UUID)+" is not one UUID", slurmdStops, fix)
		case line.Devices() > 1:
			j.refuse(line.Pos, "the line has one UUID= for several GPUs", slurmdStops, fix)
		case seen[line.UUID]:
			j.refuse(line.Pos, "UUID="+line.UUID+" is on two lines", slurmdStops, fix)
		default:
			seen[line.UUID] = true
		}
	}
}

var _ = register(ofRefusals, Rule{
	Name: "flags-conflict", Severity: Error, run: flagsConflict,
	Summary: "`Flags=` contradicts itself or the line before.",
})

func flagsConflict(j *judge) {
	for _, line := range j.gresLines() {
		if slurm.ParseFlags(line.Flags).IsContradictory() {
			j.refuse(line.Pos, "no_gpu_env is given with another environment flag", slurmdStops, "keep one of them")
		}
	}
	for _, clash := range j.Clashes {
		line := clash.Line
		j.refuse(line.Pos, "Flags="+line.Flags+" differs from the flags of an earlier "+line.Name+" line", slurmdStops,
			"give every "+line.Name+" line of the node the same Flags=")
	}
}

var _ = register(ofRefusals, Rule{
	Name: "mixed-lines", Severity: Error, run: mixedLines,
	Summary:  "Only some lines or `Gres=` entries of one name have a type or a file, or a plain count is given twice.",
	Explains: []string{"type-mismatch", "types-dropped"},
})

func mixedLines(j *judge) {
	isUntyped := func(e slurm.GresEntry) bool { return e.Type == "" && e.Count > 0 }
	for _, name := range j.Site.GresTypes {
		refuse := func(at slurm.Pos, problem, fix string) { j.refuse(at, problem, slurmdStops, fix).about(name) }
		if wanted := j.Wanted.Of(name); wanted.Typed() && slices.ContainsFunc(wanted, isUntyped) {
			problem := "Gres= has " + name + " both with and without a type"
			refuse(j.Def.Gres.Pos, problem, "give every entry a type, or none")
		}
		lines := j.LinesOf(name)
		for i, line := range lines {
			switch first := lines[0]; {
			case i == 0:
			case (line.FileList == "") != (first.FileList == ""):
				refuse(line.Pos, "only some "+name+" lines have a file", "give all of them File=, or none")
			case (line.Type == "") != (first.Type == ""):
				refuse(line.Pos, "only some "+name+" lines have a type", "give all of them Type=, or none")
			case line.FileList == "" && line.Type == "":
				problem := name + " has a second line with neither a type nor a file"
				refuse(line.Pos, problem, "keep one, with the whole count")
			}
		}
	}
}

var _ = register(ofFiles, Rule{
	Name: "value-ignored", Severity: Warning, run: valueIgnored,
	Summary: "Slurm ignores an unknown `AutoDetect=` or flag, a misplaced `AutoDetect=`, or a malformed `Links=`.",
})

func valueIgnored(j *judge) {
	for _, line := range j.Lines {
		switch {
		case line.AutoDetect == "":
		case !line.Scoped && !line.Global():
			j.report(line.Pos, "Slurm ignores AutoDetect= after Name= without NodeName=", "put it on a line of its own")
		case slurm.ParseDetector(line.AutoDetect, j.Version) == "":
			j.report(line.Pos,
				"Slurm "+j.Version.String()+" does not know AutoDetect="+line.AutoDetect+", and ignores it",
				"write nvml for NVIDIA's GPUs, rsmi for AMD's, oneapi for Intel's, or off")
		}
		for flag := range strings.SplitSeq(line.Flags, ",") {
			if flag != "" && slurm.ParseFlags(flag) == 0 {
				j.report(line.Pos, "Slurm does not know the flag "+text.Quote(flag)+", and ignores it", slurm.HowToFixFlag(flag))
			}
		}
		if line.Links != "" && slurm.ParseLinks(line.Links) == nil {
			j.report(line.Pos, "Slurm ignores Links="+line.Links+", so jobs will not get linked GPUs",
				"write a number for each GPU, with -1 for the line's own")
		}
	}
}

var _ = register(ofFiles, Rule{
	Name: "cloud-autodetect", Severity: Warning, run: cloudAutodetect,
	Summary: "A cloud node has AutoDetect on, so up to 26.05 the controller does not read its lines.",
})

func cloudAutodetect(j *judge) {
	// Where the controller stops, cloud-lines says so.
	onlyLogs := j.Version.Has(slurm.SurvivesCloudAutoDetect) && !j.Version.Has(slurm.DetectsOnCloudNodes)
	if !onlyLogs || !j.Detector.On() || !j.Def.IsCloud() || len(j.Wanted.Of(slurm.GPU)) == 0 {
		return
	}
	fix := "write explicit lines with " + j.explicitLinesCommand()
	if j.KeepsNVML() {
		fix = syncWith("--keep-nvml=false")
	}
	j.report(j.DetectorLine.Pos, "the controller reads no lines for a cloud node with AutoDetect on, "+
		"so it will not know where the node's GPUs are while the node is off", fix)
}

var _ = register(ofFiles, Rule{
	Name: "bad-chunks", Severity: Warning, run: badChunks,
	Summary: "`ChunkSizes=` does not divide the line's GPUs, or is beside shares.",
})

// badChunks goes by the manual of Slurm 26.11, and so is no error.
func badChunks(j *judge) {
	for _, line := range j.LinesOf(slurm.GPU) {
		largest := uint64(0)
		for _, item := range slurm.Items(line.Value("ChunkSizes")) {
			size, _ := strconv.ParseUint(item, 10, 16)
			largest = max(largest, size)
		}
		switch {
		case largest == 0:
		case slices.ContainsFunc(j.Wanted.Names(), slurm.IsShare):
			j.report(line.Pos, "ChunkSizes= cannot be combined with mps or shard", "remove one or the other")
		case line.Amount()%largest != 0:
			problem := fmt.Sprintf("the line's count, %d, is no multiple of the largest of its ChunkSizes=", line.Amount())
			j.report(line.Pos, problem, "leave out the sizes that do not divide it")
		}
	}
}
