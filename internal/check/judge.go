package check

import (
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// judge is one node under one Slurm version, while rules look at it.
type judge struct {
	*slurm.Node
	target Target
	// gpus has a record for each device in Slurm's order, and devices has what
	// each really is. A device that is not known has a nil GPU.
	gpus    []slurm.Record
	devices []inventory.Device

	rule     Rule
	findings []Finding
}

func newJudge(site *slurm.Site, target Target, version slurm.Version) *judge {
	j := &judge{Node: site.Resolve(target.Name, target.Def, target.Inv, version), target: target}
	j.gpus = slurm.Split(j.Reported[slurm.GPU])
	j.devices = j.Identify(j.gpus)
	return j
}

func (j *judge) run(rules []Rule) []Finding {
	for _, j.rule = range rules {
		j.rule.run(j)
	}
	return j.findings
}

func (j *judge) report(at slurm.Pos, message, fix string) {
	j.findings = append(j.findings, Finding{Pos: at, Severity: j.rule.Severity, Rule: j.rule.Name, Message: message, Fix: fix})
}

// The ways in which Slurm refuses.
const (
	slurmdStops = "slurmd will stop"
	nodeInvalid = "the controller will mark the node invalid"
)

// refuse reports a problem at which Slurm gives up, in the way that outcome says.
func (j *judge) refuse(at slurm.Pos, problem, outcome, fix string) {
	j.report(at, problem+"; "+outcome, fix)
	j.findings[len(j.findings)-1].Refused = true
}

// at returns where a record comes from.
func (j *judge) at(r slurm.Record) slurm.Pos {
	switch {
	case r.Line != nil:
		return r.Line.Pos
	case r.Detected:
		return j.DetectorLine.Pos
	}
	return j.Def.Gres.Pos
}

// gresFile returns the place for a finding about no line in particular.
func (j *judge) gresFile() slurm.Pos {
	if len(j.gpus) > 0 {
		return j.at(j.gpus[0])
	}
	return slurm.Pos{File: j.Site.Gres.Path, Line: 1}
}

// named returns the node's lines that define a GRES.
func (j *judge) named() []*slurm.GresLine {
	return slices.DeleteFunc(slices.Clone(j.Lines), func(l *slurm.GresLine) bool { return l.Name == "" })
}

// found reports whether one of these rules has a finding already.
func (j *judge) found(rules ...string) bool {
	return slices.ContainsFunc(j.findings, func(f Finding) bool { return slices.Contains(rules, f.Rule) })
}

// known reports whether the model can tell what slurmd reports under a name.
func (j *judge) known(name string) bool {
	return j.GPUsKnown() || name != slurm.GPU && !slurm.IsShare(name)
}

// placed reports whether the controller reads Cores= and Links= for a name. It
// does so only for devices, and only if something tells them apart.
func (j *judge) placed(name string) bool {
	records := j.Reported[name]
	shared := name == slurm.GPU && j.Version >= slurm.V2311 && slices.ContainsFunc(j.Wanted, func(e slurm.GresEntry) bool { return slurm.IsShare(e.Name) && e.Count > 0 })
	return slices.ContainsFunc(records, func(r slurm.Record) bool { return r.Files != nil }) &&
		(shared || slices.ContainsFunc(records, func(r slurm.Record) bool { return r.Cores != "" || r.Type != "" }))
}

// fences returns the records that hold NVIDIA's files under a name of their own.
func (j *judge) fences() []slurm.Record {
	var fences []slurm.Record
	for _, name := range j.Site.GresTypes() {
		for _, r := range slurm.Split(j.Reported[name]) {
			if name != slurm.GPU && !slurm.IsShare(name) && slices.ContainsFunc(r.Files, isNVIDIA) {
				fences = append(fences, r)
			}
		}
	}
	return fences
}

func isNVIDIA(file string) bool { return isCap(file) || isGPUFile(file) }

func isCap(file string) bool { return strings.HasPrefix(file, "/dev/nvidia-caps/nvidia-cap") }

func isGPUFile(file string) bool {
	minor, ok := strings.CutPrefix(file, "/dev/nvidia")
	return ok && minor != "" && strings.Trim(minor, "0123456789") == ""
}

func files(r slurm.Record) string { return strings.Join(r.Files, ",") }

// regenerate is the fix where the whole file is out of date.
const regenerate = "write the file again with `gresgen --output`"
