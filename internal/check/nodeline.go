package check

// Rules about the node line's CPUs and memory.

import (
	"fmt"

	"gresgen/internal/slurm"
)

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
	allowsLess := def.IsCloud() || j.Site.Conf.Get("SlurmctldParameters").Has("node_reg_mem_percent")
	if memory < def.RealMemory && !allowsLess {
		j.refuse(
			def.Pos,
			fmt.Sprintf("RealMemory=%d, but the node has %d MiB", def.RealMemory, memory),
			nodeInvalid,
			fix,
		)
	}
}

func efficiencyCores(j *judge) {
	if j.CountsOnEfficiencyCores {
		j.report(
			j.Def.Pos,
			"the node line counts efficiency cores; a Slurm built with hwloc 2.5 or later ignores them, "+
				"and marks the node invalid",
			"set SlurmdParameters=allow_ecores, or use the counts from `gresgen --format slurm.conf`",
		)
	}
}

func cpusAreSockets(j *judge) {
	countsSockets := j.Def.CPUs == j.Def.Sockets && j.Def.CoresPerSocket > 1
	if countsSockets && !j.Version.Has(slurm.AcceptsSocketsAsCPUs) && j.Site.Conf.Get("SelectType").Has("cons_") {
		j.refuse(j.Def.Pos, "CPUs= counts sockets, where Slurm "+j.Version.String()+" accepts only cores or threads",
			slurmctldStops, "remove CPUs=")
	}
}
