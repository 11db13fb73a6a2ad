package check

import (
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/slurm"
)

// judge is one node, or the site as a whole, under one Slurm version, while rules look at it.
type judge struct {
	*slurm.Node
	// gpus has each device in Slurm's order, and fences those that are hidden from jobs.
	gpus, fences []slurm.Bound

	// table is set for the rules about hardware.
	table *devices.Table
	// targets and options are set when the site as a whole is judged.
	targets []slurm.Target
	options Options

	rule     *Rule
	findings []finding
}

func newJudge(node *slurm.Node) *judge {
	return &judge{Node: node, gpus: node.Bound(slurm.GPU), fences: node.Fences()}
}

func newSiteJudge(site *slurm.Site, version slurm.Version) *judge {
	return &judge{Node: &slurm.Node{Site: site, Version: version}}
}

func (j *judge) run(s stage) []finding {
	for _, rule := range rulesOf[s] {
		j.runRule(rule)
	}
	return j.findings
}

func (j *judge) runRule(rule *Rule) {
	j.rule = rule
	rule.run(j)
}

// report records a finding of the running rule. The result is valid until the next report.
func (j *judge) report(at slurm.Pos, message, fix string) *finding {
	j.findings = append(j.findings, finding{
		Finding: Finding{Pos: at, Severity: j.rule.Severity, Rule: j.rule.Name, Message: message, Fix: fix},
	})
	return &j.findings[len(j.findings)-1]
}

// hasReported reports whether the running rule has found anything.
func (j *judge) hasReported() bool {
	return len(j.findings) > 0 && j.findings[len(j.findings)-1].Rule == j.rule.Name
}

// outcome is a way in which Slurm refuses.
type outcome string

const (
	slurmdStops    outcome = "slurmd will stop"
	slurmdWaits    outcome = "slurmd will wait 20 seconds and exit"
	slurmctldStops outcome = "slurmctld will stop"
	slurmStops     outcome = "Slurm will stop"
	nodeInvalid    outcome = "the controller will mark the node invalid"
)

// refuse reports a problem at which Slurm gives up.
func (j *judge) refuse(at slurm.Pos, problem string, result outcome, fix string) *finding {
	f := j.report(at, problem+"; "+string(result), fix)
	f.Refused = true
	f.sparesThisNode = result == slurmctldStops
	return f
}

// on fills in theSubject of the message.
func (f *finding) on(subject string) { f.subject = subject }

// about says that the finding is about one GRES, so it explains nothing about others.
func (f *finding) about(gres string) { f.gres = gres }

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

// atGPULines returns the place for a finding about no line in particular.
func (j *judge) atGPULines() slurm.Pos {
	if len(j.gpus) > 0 {
		return j.at(j.gpus[0].Record)
	}
	return slurm.Pos{File: j.Site.Gres.Path, Line: 1}
}

// gresLines returns the node's lines that define a GRES.
func (j *judge) gresLines() []*slurm.GresLine {
	return slices.DeleteFunc(slices.Clone(j.Lines), func(l *slurm.GresLine) bool { return l.Name == "" })
}

// knowsReported reports whether the model can tell what slurmd reports under a name.
func (j *judge) knowsReported(name string) bool {
	return j.GPUsKnown() || name != slurm.GPU && !slurm.IsShare(name)
}

// readsPlacement reports whether the controller reads Cores= and Links= for a name.
// It does so only for devices, and only if something tells them apart.
func (j *judge) readsPlacement(name string) bool {
	records := j.Reported[name]
	if !slices.ContainsFunc(records, func(r slurm.Record) bool { return r.Files != nil }) {
		return false
	}
	hasShares := slices.ContainsFunc(j.Wanted, func(e slurm.GresEntry) bool {
		return slurm.IsShare(e.Name) && e.Count > 0
	})
	if name == slurm.GPU && hasShares && j.Version.Has(slurm.SharesPlaceGPUs) {
		return true
	}
	return slices.ContainsFunc(records, func(r slurm.Record) bool { return r.Cores != "" || r.Type != "" })
}

// explicitLinesCommand returns what replaces AutoDetect. migrate goes by a node line, which a dynamic node lacks.
func (j *judge) explicitLinesCommand() string {
	if j.Site.Conf.Def(j.Name) == nil {
		return "`" + j.Site.CommandForOwnLines() + "`"
	}
	return "`gresgen migrate`"
}

func filesOf(r slurm.Record) string { return strings.Join(r.Files, ",") }

// nameOf names a device by the one of its files that is its own.
func nameOf(bound slurm.Bound) string { return bound.Files[len(bound.Files)-1] }

func kindOf(d inventory.Device) string { return strings.TrimSpace(d.GPU.Model + " " + d.Profile()) }

// runSync is the fix where the files no longer describe the hardware.
const runSync = "run `gresgen sync`, which shows the change and how to apply it"

// syncWith is the fix where sync needs a flag.
func syncWith(flags string) string {
	return "run `gresgen sync " + flags + "`, which shows the change and how to apply it"
}
