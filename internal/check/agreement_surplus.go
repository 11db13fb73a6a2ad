package check

// Rules about what gres.conf gives and Gres= does not offer.

import (
	"fmt"
	"slices"

	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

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
		j.report(r.Line.Pos, problem, fix).about(name)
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
