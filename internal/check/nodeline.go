package check

// Rules about the node line's CPUs and memory.

import (
	"fmt"

	"gresgen/internal/slurm"
)

var _ = register(ofRefusals, Rule{
	Name: "node-too-small", Severity: Error, run: nodeTooSmall,
	Summary: "The node line promises more CPUs or memory than the node has.",
})

func nodeTooSmall(j *judge) {
	if j.Inv == nil || j.TrustsNodeLine() {
		return
	}
	const fix = "use the counts from `gresgen --format slurm.conf`"
	def := j.Def
	if j.Layout.Threads < def.CPUs {
		j.refuse(def.Pos, fmt.Sprintf("the node line has %d CPUs, but the node has %d", def.CPUs, j.Layout.Threads),
			nodeInvalid, fix)
	}
	// slurmd compares with all of MemTotal, which on some nodes includes the GPUs' memory.
	memory := j.Inv.MemoryMiB + j.Inv.DeviceMemoryMiB
	if percent := j.LeastMemoryPercent(); float64(memory)/float64(def.RealMemory)*100 < percent {
		problem := fmt.Sprintf("RealMemory=%d, but the node has %d MiB", def.RealMemory, memory)
		if percent != 100 {
			problem += fmt.Sprintf(", which is less than %g%% of that", percent)
		}
		j.refuse(def.Pos, problem, nodeInvalid, fix)
	}
}

var _ = register(ofFiles, Rule{
	Name: "efficiency-cores", Severity: Warning, run: efficiencyCores,
	Summary: "The node line fits only with Intel's efficiency cores, which Slurm may ignore.",
})

func efficiencyCores(j *judge) {
	if j.CountsOnEfficiencyCores {
		const problem = "the node line counts efficiency cores; a Slurm built with hwloc 2.5 or later ignores them, " +
			"and marks the node invalid"
		const fix = "set SlurmdParameters=allow_ecores, or use the counts from `gresgen --format slurm.conf`"
		j.report(j.Def.Pos, problem, fix)
	}
}

var _ = register(ofRefusals, Rule{
	Name: "cpus-are-sockets", Severity: Error, run: cpusAreSockets,
	Summary: "`CPUs=` equals the number of sockets, which stops Slurm 22.05.",
})

func cpusAreSockets(j *judge) {
	countsSockets := j.Def.CPUs == j.Def.Sockets && j.Def.CoresPerSocket > 1
	if countsSockets && !j.Version.Has(slurm.AcceptsSocketsAsCPUs) && j.Site.Conf.Get("SelectType").Has("cons_") {
		j.refuse(j.Def.Pos, "CPUs= counts sockets, where Slurm "+j.Version.String()+" accepts only cores or threads",
			slurmctldStops, "remove CPUs=")
	}
}
