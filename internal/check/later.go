package check

import (
	"slices"

	"gresgen/internal/slurm"
)

func isRefused(f finding) bool { return f.Refused }

var _ = register(ofLaterSlurm, Rule{
	Name: "later-slurm", Severity: Warning, run: laterSlurm,
	Summary: "This Slurm accepts the files, and a later one will refuse them.",
})

// laterSlurm runs the rules that find refusals again, under each later release in turn.
func laterSlurm(j *judge) {
	if slices.ContainsFunc(j.findings, isRefused) {
		return
	}
	isWholeSite := j.Def == nil
	if isWholeSite {
		movedIncludes(j)
	}
	previous := j.Version
	for _, version := range j.Version.Later() {
		var findings []finding
		switch {
		case isWholeSite:
			findings = newSiteJudge(j.Site, version).run(ofSiteRefusals)
		case !version.BehavesLike(previous):
			findings = newJudge(j.Site.ResolveFor(j.Target, version)).run(ofRefusals)
		}
		previous = version
		refused := slices.DeleteFunc(withoutConsequences(findings), func(f finding) bool { return !f.Refused })
		for _, f := range refused {
			j.report(f.Pos, "on Slurm "+version.String()+": "+f.Message, f.Fix).on(f.subject)
		}
		if len(refused) > 0 {
			return
		}
	}
}

func movedIncludes(j *judge) {
	version := slurm.FirstWith(slurm.IncludesBesideSlurmConf)
	for _, moved := range slices.Concat(j.Site.Conf.MovedIncludes, j.Site.Gres.MovedIncludes) {
		j.report(moved.Pos, "on Slurm "+version.String()+": "+moved.Problem+"; "+string(slurmStops), moved.Fix)
	}
}
