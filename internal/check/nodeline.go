package check

// Rules about the node line's CPUs and memory.

import (
	"fmt"
	"strings"

	"gresgen/internal/slurm"
)

func nodeTooSmall(j *judge) {
	if j.Inv == nil || j.TrustsNodeLine() {
		return
	}
	const fix = "use the line from `gresgen --format slurm.conf`"
	def := j.Def
	if j.Layout.Threads < def.CPUs {
		j.refuse(def.Pos, fmt.Sprintf("the node line has %d CPUs, but the node has %d", def.CPUs, j.Layout.Threads), nodeInvalid, fix)
	}
	lenient := strings.EqualFold(def.State, "cloud") || j.Site.Conf.Get("SlurmctldParameters").Has("node_reg_mem_percent")
	if j.Inv.MemoryMiB < def.RealMemory && !lenient {
		j.refuse(def.Pos, fmt.Sprintf("RealMemory=%d, but the node has %d MiB", def.RealMemory, j.Inv.MemoryMiB), nodeInvalid, fix)
	}
}

func efficiencyCores(j *judge) {
	if j.CountsOnEfficiencyCores {
		j.report(j.Def.Pos, "the node line counts efficiency cores; a Slurm built with hwloc 2.5 or later ignores them, and marks the node invalid",
			"set SlurmdParameters=allow_ecores, or use the line from `gresgen --format slurm.conf`")
	}
}

func cpusAreSockets(j *judge) {
	if def := j.Def; j.Version < slurm.V2302 && def.CPUs == def.Sockets && def.CoresPerSocket > 1 && j.Site.Conf.Get("SelectType").Has("cons_") {
		j.refuse(def.Pos, "CPUs= counts sockets, where Slurm 22.05 takes only cores or threads", "slurmctld will stop", "remove CPUs=")
	}
}
