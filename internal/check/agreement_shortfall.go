package check

// Rules about what Gres= promises and gres.conf does not give.

import (
	"fmt"
	"slices"

	"gresgen/internal/slurm"
)

var _ = register(ofRefusals, Rule{
	Name: "no-lines", Severity: Error, run: noLines,
	Summary:  "`Gres=` has GPUs, but gres.conf has neither a line nor AutoDetect for the node.",
	Explains: []string{"count-low", "gpu-in-no-gres"},
})

func noLines(j *judge) {
	if !j.reportsTooFew(slurm.GPU) || j.Detector.On() || len(j.LinesOf(slurm.GPU)) > 0 {
		return
	}
	at := j.Def.Gres.Pos
	fix := runSync
	cause := "no gpu line or AutoDetect in gres.conf applies to the node"
	if j.Site.Gres.Missing {
		cause = j.Site.Gres.Path + " does not exist"
	}
	if misspelling := j.Site.MisspellingOf(j.Name); misspelling != nil {
		at = misspelling.Line.Pos
		fix = "write NodeName=" + misspelling.Nodes.String() + ", exactly as in slurm.conf"
	}
	j.refuse(at, "Gres= has "+j.Wanted.Of(slurm.GPU).String()+", but "+cause, nodeInvalid, fix).about(slurm.GPU)
}

var _ = register(ofRefusals, Rule{
	Name: "gpu-without-file", Severity: Error, run: gpuWithoutFile,
	Summary:  "A gpu line has no file, and AutoDetect is off.",
	Explains: []string{"type-mismatch", "count-low", "gpu-left-open", "gpu-in-no-gres"},
})

func gpuWithoutFile(j *judge) {
	for _, line := range j.LinesOf(slurm.GPU) {
		isMerged := slices.ContainsFunc(j.Merged[slurm.GPU], func(r slurm.Record) bool { return r.Line == line })
		if line.FileList == "" && line.Amount() > 0 && !j.Detector.On() && (isMerged || j.hasUncovered(slurm.GPU)) {
			j.refuse(line.Pos, "Slurm ignores a gpu line without a file", nodeInvalid,
				"add File=/dev/nvidiaN, or "+runSync).about(slurm.GPU)
		}
	}
}

var _ = register(ofRefusals, Rule{
	Name: "autodetect-mismatch", Severity: Error, run: autodetectMismatch,
	Summary:  "A line's `Cores=` or `Links=` differs from AutoDetect's, which then drops the GPU.",
	Explains: []string{"count-low", "gpu-left-open", "gpu-in-no-gres"},
})

func autodetectMismatch(j *judge) {
	for _, r := range j.Rejected {
		j.refuse(j.at(r), "AutoDetect finds "+theSubject+", and drops a GPU whose line says otherwise", nodeInvalid,
			"remove Cores= and Links= from the line, or turn AutoDetect off for the node").
			on(fmt.Sprintf("Cores=%s Links=%s for %s", r.Cores, slurm.FormatLinks(r.Links), filesOf(r)))
	}
}

var _ = register(ofRefusals, Rule{
	Name: "type-mismatch", Severity: Error, run: typeMismatch,
	Summary:  "The two files' types differ.",
	Explains: []string{"count-low", "count-high", "gpu-left-open", "gpu-in-no-gres"},
})

func typeMismatch(j *judge) {
	for _, name := range j.Wanted.Names() {
		wanted := j.Wanted.Of(name)
		if !wanted.Typed() {
			continue
		}
		for _, line := range j.LinesOf(name) {
			isMerged := slices.ContainsFunc(j.Merged[name], func(r slurm.Record) bool { return r.Line == line })
			isWanted := slices.ContainsFunc(wanted, slurm.GresEntry{Name: name, Type: line.Type}.SameKey)
			// Slurm drops an untyped line here, and AutoDetect then supplies the GPU with its type.
			isDetected := name == slurm.GPU && line.Type == "" && j.Detects()
			if !isWanted && !isDetected && !j.CountsPerGPU(line) && (isMerged || j.hasUncovered(name)) {
				j.reportTypeMismatch(name, line, isMerged)
			}
		}
	}
}

func (j *judge) reportTypeMismatch(name string, line *slurm.GresLine, isMerged bool) {
	has := "Type=" + line.Type
	if line.Type == "" {
		has = "no Type="
	}
	problem := fmt.Sprintf("the line has %s, but Gres= has %s, and the two must be equal, case included",
		has, j.Wanted.Of(name))
	fix := "make them equal, for example with Gres=" + j.givenByLines(name).String()
	if j.Inv != nil && name == slurm.GPU {
		fix += ", or " + runSync
	}
	if j.reportsTooFew(name) || isMerged && j.knowsReported(name) && j.typesRefused(name) {
		j.refuse(line.Pos, problem, nodeInvalid, fix).about(name)
	} else {
		j.report(line.Pos, problem+"; Slurm will ignore the line, or jobs that ask for the type will not run", fix).
			about(name)
	}
}

// typesRefused reports whether the controller rejects the types that slurmd reports under a name.
func (j *judge) typesRefused(name string) bool {
	wanted := j.Wanted.Of(name)
	if !wanted.Typed() || !j.readsPlacement(name) {
		return false
	}
	reported := gresOf(name, j.Counted[name])
	tooFew := slices.ContainsFunc(wanted, func(entry slurm.GresEntry) bool {
		i := slices.IndexFunc(reported, entry.SameKey)
		return entry.Count > 0 && (i < 0 || reported[i].Count < entry.Count)
	})
	unlisted := slices.ContainsFunc(reported, func(entry slurm.GresEntry) bool {
		i := slices.IndexFunc(wanted, entry.SameKey)
		return i < 0 || wanted[i].Count == 0
	})
	// The controller compares the counts of types only when it gets several records.
	refused := tooFew && len(j.Counted[name]) > 1 || unlisted && j.Version.Has(slurm.RefusesUnlistedTypes)
	return refused && !j.gresIsMisread()
}

func gresOf(name string, records []slurm.Record) slurm.Gres {
	var gres slurm.Gres
	for _, r := range records {
		gres.Add(slurm.GresEntry{Name: name, Type: slurm.CleanType(r.Type), Count: r.Count})
	}
	return gres
}

var _ = register(ofRefusals, Rule{
	Name: "count-low", Severity: Error, run: countLow,
	Summary:  "`Gres=` promises more than gres.conf or AutoDetect gives.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
})

func countLow(j *judge) {
	for _, name := range j.Wanted.Names() {
		switch {
		case slurm.IsShare(name):
		case name == slurm.GPU && j.Detects():
			j.compareDetectedCount()
		default:
			j.compareCount(name)
		}
	}
}

func (j *judge) compareDetectedCount() {
	// Where each file of a slice counts as a GPU, the total hides a type that is missing.
	lacksSome := j.GPUsKnown() && slurm.Total(j.Reported[slurm.GPU]) < j.Wanted.Of(slurm.GPU).Total()
	if !j.reportsTooFew(slurm.GPU) && (!lacksSome || !j.typesRefused(slurm.GPU)) {
		return
	}
	found := "no GPU"
	if detected := j.Detected(); len(detected) > 0 {
		found = gresOf(slurm.GPU, detected).String()
	}
	why := j.WhyUndetected()
	fix := "repair the hardware, or " + runSync
	if why != "" {
		fix = "give the node the lines and the Gres= from `gresgen --node-name " + j.Name + "`"
	}
	problem := fmt.Sprintf("Gres= has %s, but AutoDetect finds %s%s", j.Wanted.Of(slurm.GPU), found, why)
	j.refuse(j.Def.Gres.Pos, problem, nodeInvalid, fix).about(slurm.GPU)
}

func (j *judge) compareCount(name string) {
	uncovered := j.hasUncovered(name)
	refused := j.reportsTooFew(name) || uncovered && name == slurm.GPU && j.typesRefused(name)
	if !refused && !uncovered {
		return
	}
	given := j.givenByLines(name)
	problem := fmt.Sprintf("Gres= has %s, but gres.conf gives %s", j.Wanted.Of(name), given)
	fix := "list the missing devices, or write " + given.String() + " in Gres="
	if refused {
		if counted := slurm.Total(j.Reported[name]); counted != given.Total() {
			problem += fmt.Sprintf(", of which %d will count", counted)
		}
		j.refuse(j.Def.Gres.Pos, problem, nodeInvalid, fix).about(name)
	} else if len(given) > 0 {
		j.report(j.Def.Gres.Pos, problem+"; Slurm will make up the rest, with nothing behind it", fix).about(name)
	}
}
