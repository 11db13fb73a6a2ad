package check

// Rules about how Slurm reads the names in Gres= and GresTypes=, and what the two files are compared by.

import (
	"cmp"
	"slices"
	"strings"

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
			"set GresTypes="+strings.Join(append(slices.Clone(known), name), ",")).about(strings.ToLower(name))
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
				"write Name="+name).about(name)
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
