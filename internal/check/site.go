package check

// Rules about the site as a whole.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

var _ = register(ofSyntax, Rule{
	Name: "syntax", Severity: Error, run: syntax,
	Summary: "Slurm cannot parse a file. No other rule runs until this is fixed.",
})

func syntax(j *judge) {
	for _, e := range j.Site.SyntaxErrors() {
		j.refuse(e.Pos, e.Problem, "Slurm cannot read the file, and will stop", e.Fix)
	}
}

var _ = register(ofSyntax, Rule{
	Name: "line-ends", Severity: Error, run: lineEnds,
	Summary: "A file's lines end in a bare carriage return, so Slurm reads them as one.",
})

func lineEnds(j *judge) {
	for _, path := range slices.Sorted(maps.Keys(j.Site.Files)) {
		content := strings.TrimSpace(j.Site.Files[path])
		if !strings.Contains(content, "\n") && strings.Contains(content, "\r") {
			j.report(slurm.Pos{File: path, Line: 1},
				"the file's lines end in a bare carriage return, so Slurm reads them all as one",
				"save it with Unix line ends")
		}
	}
}

var _ = register(ofSite, Rule{
	Name: "line-ignored", Severity: Warning, run: lineIgnored,
	Summary: "A line has no `Name=`, or a `NodeName=` that can match nothing.",
})

func lineIgnored(j *judge) {
	for _, line := range j.Site.Gres.Lines {
		list := line.Pairs[0].Value
		onlySetsAutoDetect := line.AutoDetect != "" && len(line.Pairs) == 2
		switch {
		case !line.Scoped:
		case line.Nodes == nil:
			j.report(line.Pos, "NodeName="+text.Quote(list)+" is not a hostlist, so Slurm skips the line",
				"write it like gpu[01-16]")
		case strings.EqualFold(list, "DEFAULT"):
			j.report(line.Pos, "NodeName=DEFAULT matches no node in gres.conf, so Slurm skips the line",
				"remove NodeName= to make the line apply to all nodes")
		case line.Name == "" && !onlySetsAutoDetect:
			j.report(line.Pos, "the line has no Name=, so it defines no GRES", "add Name=gpu")
		}
	}
}

var _ = register(ofSite, Rule{
	Name: "unknown-nodes", Severity: Note, run: unknownNodes,
	Summary: "A line is only for nodes that slurm.conf does not define.",
})

func unknownNodes(j *judge) {
	isDefined := func(node string) bool { return j.Site.Conf.Def(node) != nil }
	if j.Site.Dynamic() {
		return
	}
	for _, line := range j.Site.Gres.Lines {
		isDefault := strings.EqualFold(line.Pairs[0].Value, "DEFAULT")
		if len(line.Nodes) > 0 && !isDefault && !slices.ContainsFunc(line.Nodes, isDefined) {
			j.report(line.Pos, "the line is only for nodes that slurm.conf does not define, so Slurm skips it",
				"remove it, or use the names of slurm.conf's NodeName=, in the same letter case and without a domain")
		}
	}
}

var _ = register(ofSite, Rule{
	Name: "no-inventory", Severity: Note, run: noInventory,
	Summary: "A GPU node in slurm.conf is not among the inventories, so it was not judged.",
})

func noInventory(j *judge) {
	missing := j.options.WithoutInventory
	if len(missing) == 0 {
		return
	}
	at := slurm.Pos{File: j.Site.Conf.Path}
	if def := j.Site.Conf.Def(missing[0]); def != nil {
		at = def.Pos
	}
	j.report(at, "these GPU nodes have no inventory, and were not judged: "+hostlist.Compress(missing),
		"add the output of `gresgen probe` from each of them")
}

var _ = register(ofSite, Rule{
	Name: "sync-interrupted", Severity: Warning, run: syncInterrupted,
	Summary: "`gresgen sync --write` was stopped between two files.",
})

func syncInterrupted(j *judge) {
	if journal := j.options.InterruptedSync; journal != "" {
		j.report(slurm.Pos{File: journal},
			"`gresgen sync --write` was interrupted, so slurm.conf and gres.conf may disagree",
			"run the same command again; it first puts the old files back")
	}
}

var _ = register(ofUndefinedNodes, Rule{
	Name: "node-undefined", Severity: Error, run: nodeUndefined,
	Summary: "slurm.conf has no node of this name or host name.",
})

func nodeUndefined(j *judge) {
	if !j.Site.Dynamic() {
		j.refuse(slurm.Pos{File: j.Site.Conf.Path, Line: 1}, "no node has this name or host name", slurmdStops,
			"add the node with `gresgen sync --write`, or say which node this is with --node-name")
	}
}

var _ = register(ofUndefinedNodes, Rule{
	Name: "dynamic-node", Severity: Note, run: dynamicNode,
	Summary: "The node is judged as one that joins with `slurmd -Z` and the `Gres=` that its lines imply.",
})

func dynamicNode(j *judge) {
	if j.Site.Dynamic() {
		j.report(j.Site.Conf.Get("MaxNodeCount").Pos,
			"slurm.conf does not define the node, so it is judged as a dynamic one",
			"start it with slurmd -Z --conf Gres="+cmp.Or(j.Def.Gres.Value, "..."))
	}
}

var _ = register(ofSiteRefusals, Rule{
	Name: "cloud-lines", Severity: Error, run: cloudLines,
	Summary: "The controller reads lines for a cloud node itself, and stops at their `Cores=` or `AutoDetect=`.",
})

// cloudLines is about the controller, so it runs whichever nodes are judged.
func cloudLines(j *judge) {
	type problem struct {
		line      *slurm.GresLine
		text, fix string
	}
	var problems hostlist.Groups[problem]
	for _, name := range j.Site.Conf.Nodes {
		def := j.Site.Conf.Def(name)
		if !def.IsCloud() || len(j.Site.GresTypes) == 0 {
			continue
		}
		lines := j.Site.Gres.For(name)
		detector, from := slurm.DetectorOf(lines, j.Version)
		if detector.On() && !j.Version.Has(slurm.SurvivesCloudAutoDetect) {
			problems.Add(problem{from, "cannot use AutoDetect", "give those nodes AutoDetect=off and explicit lines, " +
				"as `gresgen migrate` writes them without --keep-nvml"}, name)
		}
		for _, line := range lines {
			if _, fits := slurm.ParseCores(line.Cores, def.CPUs); line.Cores != "" && !fits {
				problems.Add(problem{line, fmt.Sprintf("finds Cores=%s past the node's %d CPUs", line.Cores, def.CPUs),
					"start the line with a NodeName= that leaves those nodes out, or correct their node line"}, name)
				break
			}
		}
	}
	for p, nodes := range problems.All() {
		j.refuse(p.line.Pos, "the controller applies the line to the cloud node "+nodes.String()+
			", and "+p.text, slurmctldStops, p.fix)
	}
}

var _ = register(ofSite, Rule{
	Name: "autodetect-without-gres", Severity: Warning, run: autodetectWithoutGres,
	Summary: "AutoDetect is on, and no node line has a GPU.",
})

func autodetectWithoutGres(j *judge) {
	conf := j.Site.Conf
	hasGPUs := func(def *slurm.NodeDef) bool { return def.Offers.Of(slurm.GPU).Total() > 0 }
	// With hardware, the node's own rules name each GPU.
	knowsHardware := len(j.targets) > 0 && j.targets[0].Inv != nil
	if knowsHardware || j.Site.Dynamic() || slices.ContainsFunc(conf.Defs, hasGPUs) {
		return
	}
	for _, node := range conf.Nodes {
		if detector, line := slurm.DetectorOf(j.Site.Gres.For(node), j.Version); detector.On() {
			const problem = "AutoDetect is on, but no node line has a GPU in Gres=, so no job can ask for one"
			j.report(line.Pos, problem, runSync)
			return
		}
	}
}

var _ = register(ofSite, Rule{
	Name: "type-starts-with-digit", Severity: Note, run: typeStartsWithDigit,
	Summary: "Jobs can ask for such a type only with a count.",
})

func typeStartsWithDigit(j *judge) {
	conf := j.Site.Conf
	startsWithLetter := func(typ string) bool { return !slurm.StartsWithDigit(typ) }
	types := slices.DeleteFunc(conf.TypesOn(slurm.NamesOf(j.targets)), startsWithLetter)
	for _, target := range j.targets {
		if len(types) > 0 && slices.Contains(conf.TypesOn([]string{target.Name}), types[0]) {
			j.report(conf.Def(target.Name).Gres.Pos,
				"a job that gives no count is refused for a type that starts with a digit: "+text.List(types),
				"ask with --gres=gpu:"+types[0]+":1, or rename the type")
			return
		}
	}
}
