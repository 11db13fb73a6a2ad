package check

// Rules about the site as a whole.

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

func syntax(j *judge) {
	for _, e := range slices.Concat(j.Site.Conf.Errors, j.Site.Gres.Errors, j.Site.Cgroup.Errors) {
		j.refuse(e.Pos, e.Problem, "Slurm cannot read the file, and will stop", e.Fix)
	}
}

func lineEnds(j *judge) {
	for _, path := range slices.Sorted(maps.Keys(j.Site.Files)) {
		if content := strings.TrimSpace(j.Site.Files[path]); strings.Contains(content, "\r") && !strings.Contains(content, "\n") {
			j.report(slurm.Pos{File: path, Line: 1}, "the file's lines end in a bare carriage return, so Slurm reads them all as one", "save it with Unix line ends")
		}
	}
}

func sharesUnsupported(j *judge) {
	names := j.Site.GresTypes()
	if !slices.ContainsFunc(names, slurm.IsShare) {
		return
	}
	if !slices.Contains(names, slurm.GPU) {
		j.refuse(j.Site.Conf.Get("GresTypes").Pos, "GresTypes= has shares of GPUs but not gpu", "Slurm will stop", "add gpu to it")
	}
	// cons_tres became the default in 23.11.
	if selector := j.Site.Conf.Get("SelectType"); !selector.Has("cons_tres") && !selector.Has("cray") && (selector.Value != "" || j.Version < slurm.V2311) {
		j.refuse(selector.Pos, "mps and shard need select/cons_tres", "slurmctld will stop", "set SelectType=select/cons_tres")
	}
}

// losingShare returns the share whose jobs get no CUDA_VISIBLE_DEVICES, if the site
// names both. That is the first, after Slurm has moved those before gpu to the end.
func (j *judge) losingShare() string {
	names := j.Site.GresTypes()
	gpu := max(slices.Index(names, slurm.GPU), 0)
	if shares := slices.DeleteFunc(slices.Concat(names[gpu:], names[:gpu]), func(name string) bool { return !slurm.IsShare(name) }); len(shares) > 1 {
		return shares[0]
	}
	return ""
}

func bothSharesNamed(j *judge) {
	if name := j.losingShare(); name != "" {
		j.report(j.Site.Conf.Get("GresTypes").Pos, "GresTypes= names both mps and shard, so "+name+" can work on no node", "name only one of them")
	}
}

func mpsAndShards(j *judge) {
	if name := j.losingShare(); j.Wanted.Of(name).Total() > 0 {
		j.report(j.Def.Gres.Pos, "the node offers "+name+" while GresTypes= names both mps and shard, so those jobs will get no CUDA_VISIBLE_DEVICES", "use only one of them in the cluster")
	}
}

func lineIgnored(j *judge) {
	for _, line := range j.Site.Gres.Lines {
		switch list := line.Pairs[0].Value; {
		case !line.Scoped:
		case line.Nodes == nil:
			j.report(line.Pos, "NodeName="+text.Quote(list)+" is no hostlist, so Slurm skips the line", "write it like gpu[01-16]")
		case strings.EqualFold(list, "DEFAULT"):
			j.report(line.Pos, "NodeName=DEFAULT matches no node in gres.conf, so Slurm skips the line", "remove NodeName= to make the line apply to all")
		case line.Name == "" && (line.AutoDetect == "" || len(line.Pairs) > 2):
			j.report(line.Pos, "the line has no Name=, so Slurm takes no GRES from it", "add Name=gpu")
		}
	}
}

func unknownNodes(j *judge) {
	for _, line := range j.Site.Gres.Lines {
		defined := func(node string) bool { return j.Site.Conf.Def(node) != nil }
		if len(line.Nodes) > 0 && !j.Site.Dynamic() && !slices.ContainsFunc(line.Nodes, defined) {
			j.report(line.Pos, "the line is only for nodes that slurm.conf does not define, so Slurm skips it", "remove it, or use the names of slurm.conf's NodeName=")
		}
	}
}

func nodeUndefined(j *judge) {
	if !j.Site.Dynamic() {
		j.refuse(slurm.Pos{File: j.Site.Conf.Path, Line: 1}, "no node has this name or host name", slurmdStops,
			"add the line from `gresgen --format slurm.conf`, or say which node this is with --node-name")
	}
}

func dynamicNode(j *judge) {
	if j.Site.Dynamic() {
		j.report(j.Site.Conf.Get("MaxNodeCount").Pos, "slurm.conf does not define the node, so it is judged as a dynamic one",
			"start it with slurmd -Z --conf Gres="+cmp.Or(slurm.Implied(j.Site.Gres.For(j.Name)).String(), "..."))
	}
}

// laterSlurm runs the refusals again for each release that added some.
func laterSlurm(j *judge) {
	if slices.ContainsFunc(j.findings, func(f Finding) bool { return f.Refused }) {
		return
	}
	for _, version := range []slurm.Version{slurm.V2302, slurm.V2311, slurm.V2411, slurm.V2511} {
		if version <= j.Version {
			continue
		}
		refused := slices.DeleteFunc(newJudge(j.Site, j.target, version).run(refusalRules), func(f Finding) bool { return !f.Refused })
		for _, f := range refused {
			j.report(f.Pos, "on Slurm "+version.String()+": "+f.Message, f.Fix)
		}
		if len(refused) > 0 {
			return
		}
	}
}
