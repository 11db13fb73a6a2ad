package check

// Rules about whether slurm.conf and gres.conf agree.

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

func badGres(j *judge) {
	_, misread := slurm.ParseGres(j.Def.Gres.Value)
	for _, entry := range misread {
		read, _ := slurm.ParseGres(entry)
		if len(read) == 0 {
			j.report(j.Def.Gres.Pos, "Slurm cannot read the count of "+entry+", so it ignores this entry and the later ones of its name",
				"end it in a whole count, such as "+entry+":1")
		} else {
			j.report(j.Def.Gres.Pos, "Slurm reads "+entry+" as "+read.String()+", so the node will not have what was meant",
				"write NAME:TYPE:COUNT with no bracket in the type, such as "+strings.NewReplacer("(", "", ")", "").Replace(entry))
		}
	}
}

func notInGrestypes(j *judge) {
	known := j.Site.GresTypes()
	promised, _ := slurm.ParseGres(j.Def.Gres.Value)
	missing := func(at slurm.Pos, name string) {
		j.report(at, name+" is not in GresTypes=, so Slurm ignores it, refuses jobs that ask for it, and leaves its files open to every job",
			"set GresTypes="+strings.Join(append(slices.Clone(known), name), ","))
	}
	for _, name := range promised.Names() {
		if !slices.Contains(known, name) {
			missing(j.Def.Gres.Pos, name)
		}
	}
	for _, line := range j.named() {
		i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, line.Name) })
		if i < 0 {
			missing(line.Pos, line.Name)
		} else if !slices.Contains(known, line.Name) && !j.Detector.On() {
			j.report(line.Pos, "Name="+line.Name+" is in another letter case than in GresTypes=, so the controller drops the line", "write Name="+known[i])
		}
	}
}

// short reports whether slurmd reports less under a name than Gres= promises. If
// Gres= is misread, that is the finding, and what it promises is not told.
func (j *judge) short(name string) bool {
	return j.known(name) && !j.found("bad-gres") && slurm.Total(j.Counted[name]) < j.Wanted.Of(name).Total()
}

func noLines(j *judge) {
	if !j.short(slurm.GPU) || j.Detector.On() || len(j.LinesOf(slurm.GPU)) > 0 {
		return
	}
	at, fix := j.Def.Gres.Pos, "write the node's lines with gresgen"
	for _, line := range j.Site.Gres.Lines {
		// With hardware there are few nodes to judge, so the search stays cheap.
		if j.Inv != nil && slices.ContainsFunc(line.Nodes, func(node string) bool { return strings.HasPrefix(node, j.Name+".") || strings.EqualFold(node, j.Name) }) && line.Name != "" && !slices.Contains(j.Lines, line) {
			at, fix = line.Pos, "write NodeName="+j.Name+", exactly as slurm.conf names the node"
			break
		}
	}
	j.refuse(at, "Gres= has "+j.Wanted.Of(slurm.GPU).String()+", but no gpu line or AutoDetect in gres.conf applies to the node", nodeInvalid, fix)
}

func gpuWithoutFile(j *judge) {
	for _, r := range j.Merged[slurm.GPU] {
		if r.Line != nil && r.Line.FileList == "" && r.Count > 0 && !j.Detector.On() {
			j.refuse(r.Line.Pos, "a gpu line without a file counts for nothing", nodeInvalid, "add File=/dev/nvidiaN, or write the lines with gresgen")
		}
	}
}

func autodetectMismatch(j *judge) {
	for _, r := range j.Rejected {
		j.refuse(j.at(r), fmt.Sprintf("AutoDetect finds Cores=%s Links=%s for %s, and drops a GPU whose line says otherwise", r.Cores, slurm.FormatLinks(r.Links), files(r)),
			nodeInvalid, "remove those keys, or turn AutoDetect off for the node")
	}
}

func typeMismatch(j *judge) {
	for _, name := range j.Wanted.Names() {
		wanted := j.Wanted.Of(name)
		unwanted := func(typ string) bool {
			return !slices.ContainsFunc(wanted, func(e slurm.GresEntry) bool { return slurm.ID(e.Type) == slurm.ID(typ) })
		}
		uncovered := slices.ContainsFunc(j.Merged[name], func(r slurm.Record) bool { return r.Line == nil })
		for _, line := range j.LinesOf(name) {
			merged := slices.ContainsFunc(j.Merged[name], func(r slurm.Record) bool { return r.Line == line })
			if !wanted.Typed() || !unwanted(line.Type) || !merged && !uncovered {
				continue
			}
			has := "Type=" + line.Type
			if line.Type == "" {
				has = "no Type="
			}
			problem := fmt.Sprintf("the line has %s, but Gres= has %s, and the two must be equal, case included", has, wanted)
			fix := "make them equal, such as with Gres=" + slurm.Implied(j.LinesOf(name)).String()
			// Before 23.11 the controller compares types only when it gets several records.
			if j.short(name) || merged && j.known(name) && j.typesRefused(name) {
				j.refuse(line.Pos, problem, nodeInvalid, fix)
			} else {
				j.report(line.Pos, problem+"; Slurm will ignore the line, or jobs that ask for the type will not run", fix)
			}
		}
	}
}

// typesRefused reports whether the controller finds a name's types wanting.
func (j *judge) typesRefused(name string) bool {
	wanted, records := j.Wanted.Of(name), j.Counted[name]
	if !wanted.Typed() || !j.placed(name) || j.found("bad-gres") {
		return false
	}
	var got slurm.Gres
	for _, r := range records {
		got.Add(slurm.GresEntry{Name: name, Type: r.Type, Count: r.Count})
	}
	covers := func(all slurm.Gres, entry slurm.GresEntry) bool {
		return slices.ContainsFunc(all, func(e slurm.GresEntry) bool {
			return slurm.ID(e.Type) == slurm.ID(entry.Type) && e.Count >= entry.Count
		})
	}
	tooFew := slices.ContainsFunc(wanted, func(e slurm.GresEntry) bool { return e.Count > 0 && !covers(got, e) })
	unknown := slices.ContainsFunc(got, func(e slurm.GresEntry) bool { return !covers(wanted, slurm.GresEntry{Type: e.Type, Count: 1}) })
	return tooFew && len(records) > 1 || unknown && j.Version >= slurm.V2311
}

func countLow(j *judge) {
	for _, name := range j.Wanted.Names() {
		wanted, lines := j.Wanted.Of(name), j.LinesOf(name)
		uncovered := slices.ContainsFunc(j.Merged[name], func(r slurm.Record) bool { return r.Line == nil })
		explained := slices.ContainsFunc(j.findings, func(f Finding) bool {
			return f.Refused && slices.Contains([]string{"no-lines", "gpu-without-file", "autodetect-mismatch", "type-mismatch"}, f.Rule)
		})
		problem := fmt.Sprintf("Gres= has %s, but gres.conf gives %s", wanted, slurm.Implied(lines))
		fix := "list the missing devices, or write " + slurm.Implied(lines).String() + " in Gres="
		switch {
		case slurm.IsShare(name) || explained:
		case name == slurm.GPU && j.Detector.On():
			if j.short(name) {
				var found slurm.Gres
				for _, r := range j.Detected() {
					found.Add(slurm.GresEntry{Name: name, Type: slurm.Carriable(r.Type), Count: 1})
				}
				j.refuse(j.Def.Gres.Pos, fmt.Sprintf("Gres= has %s, but AutoDetect finds [%s]%s", wanted, found, j.Overlooked()), nodeInvalid,
					"mend the hardware, or write in Gres= what is found; a type need only be a part of the detected name")
			}
		case j.short(name) || uncovered && name == slurm.GPU && j.typesRefused(name):
			j.refuse(j.Def.Gres.Pos, fmt.Sprintf("%s, of which %d will count", problem, slurm.Total(j.Reported[name])), nodeInvalid, fix)
		case uncovered && len(lines) > 0:
			j.report(j.Def.Gres.Pos, problem+"; Slurm will make up the rest, with nothing behind it", fix)
		}
	}
}

// cpuNode reports whether a line for all nodes reaches one that has no GRES, and
// that may well have a gres.conf of its own.
func (j *judge) cpuNode(line *slurm.GresLine) bool {
	return j.Inv == nil && !line.Scoped && j.Def.Gres.Value == ""
}

func countHigh(j *judge) {
	for _, r := range j.Surplus {
		mismatched := slices.ContainsFunc(j.findings, func(f Finding) bool { return f.Rule == "type-mismatch" && f.Pos == r.Line.Pos })
		if r.Count == 0 || mismatched || j.cpuNode(r.Line) {
			continue
		}
		name := r.Line.Name
		problem := fmt.Sprintf("gres.conf gives %s, but Gres= takes only [%s], so Slurm ignores the rest", slurm.Implied(j.LinesOf(name)), j.Wanted.Of(name))
		if r.Files != nil && !slurm.IsShare(name) {
			problem += " and leaves those files open to every job"
		}
		j.report(r.Line.Pos, problem, "write "+slurm.Implied(j.LinesOf(name)).String()+" in Gres=, or remove what is too much")
	}
}

func linesReachCPUNode(j *judge) {
	for _, line := range j.named() {
		if j.cpuNode(line) && line.FileList != "" {
			j.report(line.Pos, "the line has no NodeName=, so it also applies to nodes without Gres=; if they read this file, slurmd will exit for want of the device",
				"start the line with NodeName=, unless each node has a gres.conf of its own")
		}
	}
}

func typesDropped(j *judge) {
	for _, name := range j.Wanted.Names() {
		for _, r := range j.Merged[name] {
			if r.Line != nil && r.Line.Type != "" && r.Type == "" {
				j.report(r.Line.Pos, "Gres= gives "+name+" no type, so Slurm drops gres.conf's, and no job can ask for one",
					"write "+slurm.Implied(j.LinesOf(name)).String()+" in Gres=")
			}
		}
	}
}

func typeStartsWithDigit(j *judge) {
	for _, e := range j.Wanted.Of(slurm.GPU) {
		if e.Type != "" && '0' <= e.Type[0] && e.Type[0] <= '9' {
			j.report(j.Def.Gres.Pos, "the type "+e.Type+" starts with a digit, so a job that gives no count is refused", "ask with --gres=gpu:"+e.Type+":1, or rename the type")
		}
	}
}
