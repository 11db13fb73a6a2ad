package check

// Rules about whether slurm.conf and gres.conf agree.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

var _ = register(ofRefusals, Rule{
	Name: "bad-gres", Severity: Error, run: badGres,
	Summary:  "Slurm reads an entry of `Gres=` differently from how it looks.",
	Explains: []string{"count-low", "count-high", "type-mismatch", "links-too-wide", "gpu-left-open", "gpu-in-no-gres"},
})

func badGres(j *judge) {
	_, misread := slurm.ParseGres(j.Def.Gres.Value)
	for _, entry := range slurm.GresTokens(j.Def.Gres.Value) {
		if j.hasWordBeforeGPU(entry) {
			name, rest, _ := strings.Cut(entry, ":")
			meant, _ := slurm.ParseGres(rest)
			if given := j.givenByLines(slurm.GPU); len(given) > 0 {
				meant = given
			}
			j.report(j.Def.Gres.Pos, "Slurm takes "+name+" in "+entry+" for the name of a GRES, so the node has no GPU",
				"write "+meant.String()+" in Gres=")
			continue
		}
		if !slices.Contains(misread, entry) {
			continue
		}
		read, _ := slurm.ParseGres(entry)
		if len(read) == 0 {
			j.report(j.Def.Gres.Pos,
				"Slurm cannot read the count of "+entry+", so it ignores this entry and the later ones of its name",
				"end it in a whole count, such as "+entry+":1")
			continue
		}
		example := strings.NewReplacer("(", "", ")", "").Replace(entry)
		if example == entry {
			example = cmp.Or(j.givenByLines(read[0].Name).String(), "gpu:a100:4")
		}
		j.report(j.Def.Gres.Pos, "Slurm reads "+entry+" as "+read.String()+", so the node will not have what was meant",
			"write NAME:TYPE:COUNT with no bracket in the type, such as "+example)
	}
}

// hasWordBeforeGPU is for an entry such as nvidia:gpu:l4.
func (j *judge) hasWordBeforeGPU(entry string) bool {
	words := strings.Split(entry, ":")
	return len(words) > 1 && words[1] == slurm.GPU && !slices.Contains(j.Site.GresTypes, words[0]) && words[0] != slurm.GPU
}

var _ = register(ofRefusals, Rule{
	Name: "not-in-grestypes", Severity: Error, run: notInGrestypes,
	Summary:  "A name in `Gres=` or gres.conf is not in `GresTypes=`, letter for letter.",
	Explains: []string{"count-low", "share-mismatch", "gpu-left-open", "gpu-in-no-gres"},
})

func notInGrestypes(j *judge) {
	known := j.Site.GresTypes
	reportMissing := func(at slurm.Pos, name string) {
		j.report(at, name+" is not in GresTypes=, so Slurm ignores it, refuses jobs that ask for it, "+
			"and leaves its files open to every job",
			"set GresTypes="+strings.Join(append(slices.Clone(known), name), ",")).under(strings.ToLower(name))
	}
	for _, name := range j.Def.Offers.Names() {
		isMisplaced := func(entry string) bool { return strings.HasPrefix(entry, name+":") && j.hasWordBeforeGPU(entry) }
		if !slices.Contains(known, name) && !slices.ContainsFunc(slurm.GresTokens(j.Def.Gres.Value), isMisplaced) {
			reportMissing(j.Def.Gres.Pos, name)
		}
	}
	for _, line := range j.gresLines() {
		name := j.Site.SpellingOf(line.Name)
		keepsItsName := !j.Detects() || slices.Contains(j.Misnamed, line)
		if !slices.Contains(known, name) {
			reportMissing(line.Pos, name)
		} else if line.Name != name && keepsItsName {
			j.report(line.Pos,
				"Name="+line.Name+" is in another letter case than in GresTypes=, so the controller drops the line",
				"write Name="+name).under(name)
		}
	}
}

// gresIsMisread reports whether Gres= is malformed, in which case the model
// cannot tell what the controller expects.
func (j *judge) gresIsMisread() bool {
	_, misread := slurm.ParseGres(j.Def.Gres.Value)
	return len(misread) > 0
}

// givenByLines returns the Gres= that offers the node's lines for one of GresTypes=.
// It has that name whatever the lines say, because Slurm ignores an entry in another letter case.
func (j *judge) givenByLines(name string) slurm.Gres {
	var given slurm.Gres
	for _, entry := range slurm.Implied(j.LinesOf(name)) {
		entry.Name = name
		given.Add(entry)
	}
	return given
}

// reportsTooFew reports whether slurmd reports less under a name than Gres= promises.
func (j *judge) reportsTooFew(name string) bool {
	return j.knowsReported(name) && slurm.Total(j.Counted[name]) < j.Wanted.Of(name).Total() && !j.gresIsMisread()
}

// hasUncovered reports whether Gres= has something under a name that no line gives.
func (j *judge) hasUncovered(name string) bool {
	return slices.ContainsFunc(j.Merged[name], func(r slurm.Record) bool { return r.Line == nil })
}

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
	if line := j.lineForMisspelledName(); line != nil {
		at = line.Pos
		fix = "write NodeName=" + j.Name + ", exactly as slurm.conf names the node"
	}
	j.refuse(at, "Gres= has "+j.Wanted.Of(slurm.GPU).String()+", but "+cause, nodeInvalid, fix).under(slurm.GPU)
}

// lineForMisspelledName finds a line that names this node with a domain, or in another letter case.
func (j *judge) lineForMisspelledName() *slurm.GresLine {
	// With hardware there are few nodes to judge, so the search stays cheap.
	if j.Inv == nil {
		return nil
	}
	isMisspelled := func(node string) bool {
		return node != j.Name && (strings.HasPrefix(node, j.Name+".") || strings.EqualFold(node, j.Name))
	}
	for _, line := range j.Site.Gres.Lines {
		if line.Name != "" && slices.ContainsFunc(line.Nodes, isMisspelled) {
			return line
		}
	}
	return nil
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
				"add File=/dev/nvidiaN, or "+runSync).under(slurm.GPU)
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
		j.refuse(line.Pos, problem, nodeInvalid, fix).under(name)
	} else {
		j.report(line.Pos, problem+"; Slurm will ignore the line, or jobs that ask for the type will not run", fix).
			under(name)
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
	j.refuse(j.Def.Gres.Pos, problem, nodeInvalid, fix).under(slurm.GPU)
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
		j.refuse(j.Def.Gres.Pos, problem, nodeInvalid, fix).under(name)
	} else if len(given) > 0 {
		j.report(j.Def.Gres.Pos, problem+"; Slurm will make up the rest, with nothing behind it", fix).under(name)
	}
}

// mayNotRead reports whether a line for all nodes reaches one that has no GRES, and
// that may well have a gres.conf of its own.
func (j *judge) mayNotRead(line *slurm.GresLine) bool {
	return j.Inv == nil && !line.Scoped && j.Def.Gres.Value == ""
}

var _ = register(ofFiles, Rule{
	Name: "count-high", Severity: Error, run: countHigh,
	Summary:  "gres.conf gives more than `Gres=` has, and Slurm ignores the rest.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
})

func countHigh(j *judge) {
	for _, r := range j.Surplus {
		name := j.Site.SpellingOf(r.Line.Name)
		wanted := j.Wanted.Of(name)
		isDetected := name == slurm.GPU && r.Type == "" && wanted.Typed() && j.Detects()
		// On a node without GPUs, the harm is that the file is missing.
		isMissing := j.hasNoGPUs() && slices.ContainsFunc(r.Files, devfile.IsNVIDIA)
		if r.Count == 0 || isDetected || isMissing || j.mayNotRead(r.Line) || j.isHarmlessForOthers(r) {
			continue
		}
		given := j.givenByLines(name)
		has := "Gres= has only " + wanted.String()
		if j.Def.Gres.Value == "" {
			has = "the node line has no Gres="
		} else if len(wanted) == 0 {
			has = "Gres= has no " + name
		}
		problem := fmt.Sprintf("gres.conf gives %s, but %s, so Slurm ignores the rest", given, has)
		if r.Files != nil && !slurm.IsShare(name) {
			problem += " and leaves those files open to every job"
		}
		fix := "write " + given.String() + " in Gres=, or remove what is too much"
		if j.isForOthers(r.Line) {
			fix = nameTheNodes
		}
		j.report(r.Line.Pos, problem, fix).under(name)
	}
}

const nameTheNodes = "start each gpu line with the NodeName= of the nodes that it is for"

// isForOthers reports whether a line for all nodes has a type that only other nodes offer.
func (j *judge) isForOthers(line *slurm.GresLine) bool {
	conf := j.Site.Conf
	return !line.Scoped && line.Is(slurm.GPU) && j.Wanted.Of(slurm.GPU).Typed() &&
		!slices.Contains(conf.TypesOn([]string{j.Name}), line.Type) && slices.Contains(conf.TypesOn(conf.Nodes), line.Type)
}

// isHarmlessForOthers is for such a line whose files the node's own lines have too.
func (j *judge) isHarmlessForOthers(surplus slurm.Record) bool {
	isOpen := func(file string) bool {
		return !slices.ContainsFunc(j.gpus, func(bound slurm.Bound) bool { return slices.Contains(bound.Files, file) })
	}
	return j.isForOthers(surplus.Line) && !slices.ContainsFunc(surplus.Files, isOpen)
}

var _ = register(ofFiles, Rule{
	Name: "line-for-other-nodes", Severity: Warning, run: lineForOtherNodes,
	Summary: "A gpu line without `NodeName=` has a type that only other nodes offer.",
})

func lineForOtherNodes(j *judge) {
	for _, r := range j.Surplus {
		if j.isHarmlessForOthers(r) {
			j.report(r.Line.Pos, "the line for "+r.Line.Type+" has no NodeName=, so it also applies to nodes without that type; "+
				"Slurm ignores it there, but only while its files exist on them", nameTheNodes)
		}
	}
}

const narrowNodeName = "the node has no GPU, so give the line a NodeName= that leaves the node out"

func (j *judge) hasNoGPUs() bool {
	return j.Inv != nil && len(j.Inv.GPUs) == 0 && j.Wanted.Of(slurm.GPU).Total() == 0
}

var _ = register(ofFiles, Rule{
	Name: "lines-reach-cpu-node", Severity: Warning, run: linesReachCPUNode,
	Summary: "Lines without `NodeName=` also apply to nodes without GRES, if those read this file.",
})

func linesReachCPUNode(j *judge) {
	for _, line := range j.gresLines() {
		if j.mayNotRead(line) && line.FileList != "" {
			j.report(line.Pos, "the line has no NodeName=, so it also applies to nodes without Gres=; "+
				"if they read this file, slurmd will exit because the device is missing",
				"start the line with NodeName=; if each node has its own gres.conf, check one with --node-name")
		}
	}
}

var _ = register(ofFiles, Rule{
	Name: "types-dropped", Severity: Warning, run: typesDropped,
	Summary: "gres.conf has types and `Gres=` has none, so no job can ask for one.",
})

func typesDropped(j *judge) {
	for _, name := range j.Wanted.Names() {
		for _, r := range j.Merged[name] {
			if r.Line != nil && r.Line.Type != "" && r.Type == "" {
				j.report(r.Line.Pos,
					"Gres= gives "+name+" no type, so Slurm drops gres.conf's, and no job can ask for one",
					"write "+j.givenByLines(name).String()+" in Gres=")
			}
		}
	}
}

var _ = register(ofFiles, Rule{
	Name: "no-consume-gpu", Severity: Error, run: noConsumeGPU,
	Summary: "`gpu` has `no_consume`, so jobs get no GPU.",
})

func noConsumeGPU(j *judge) {
	if slices.ContainsFunc(j.Def.Offers.Of(slurm.GPU), func(entry slurm.GresEntry) bool { return entry.NoConsume }) {
		j.report(j.Def.Gres.Pos, "with no_consume on gpu, a job that asks for a GPU gets none", "remove no_consume")
	}
}
