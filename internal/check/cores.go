package check

// Rules about Cores=.

import (
	"fmt"
	"iter"
	"slices"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

func (j *judge) totalCores() int { return j.Sockets * j.CoresPerSocket }

// withCores yields each record whose Cores= the controller reads.
func (j *judge) withCores() iter.Seq[slurm.Record] {
	return func(yield func(slurm.Record) bool) {
		for _, name := range j.Site.GresTypes() {
			for _, r := range j.Reported[name] {
				// A share has its GPU's cores, unless it brings its own.
				own := !slurm.IsShare(name) || r.Line != nil && r.Line.Cores == r.Cores
				if r.Cores != "" && own && j.placed(name) && !yield(r) {
					return
				}
			}
		}
	}
}

// socketsOf returns the registered sockets that hold any of the cores.
func (j *judge) socketsOf(cores []inventory.Core) []int {
	var sockets []int
	for _, core := range cores {
		sockets = append(sockets, int(core)/j.CoresPerSocket)
	}
	return slices.Compact(sockets)
}

// homeSockets returns where a device is, if Slurm's core numbers are the hardware's.
func (j *judge) homeSockets(d inventory.Device) []int {
	if d.GPU == nil || j.totalCores() != j.Layout.Cores() {
		return nil
	}
	return j.socketsOf(j.Layout.CoresOf(d.GPU.CPUs))
}

// coresKey writes the Cores= that every Slurm takes for a device on these sockets.
func (j *judge) coresKey(sockets []int) string {
	if len(sockets) != 1 {
		return fmt.Sprintf("Cores=0-%d", j.totalCores()-1)
	}
	return fmt.Sprintf("Cores=%d-%d", sockets[0]*j.CoresPerSocket, (sockets[0]+1)*j.CoresPerSocket-1)
}

// coresFix gives the right value for a record, as far as it is known.
func (j *judge) coresFix(r slurm.Record, named []inventory.Core) string {
	switch {
	case j.Inv != nil && j.totalCores() != j.Layout.Cores():
		return "write " + j.trueCounts() + " on the node line"
	case j.Inv == nil && j.CoresPerSocket == 1:
		return "give the node line its Sockets=, CoresPerSocket= and ThreadsPerCore=, as `slurmd -C` prints them"
	case r.Detected:
		return "switch to explicit lines with `gresgen migrate`, or set SlurmdParameters=numa_node_as_socket and the node line's counts to match"
	}
	var keys []string
	for _, d := range j.Identify(slurm.Split([]slurm.Record{r})) {
		if home := j.homeSockets(d); home != nil && !slices.Contains(keys, j.coresKey(home)) {
			keys = append(keys, j.coresKey(home))
		}
	}
	switch sockets := j.socketsOf(named); {
	case len(keys) == 1:
		return "write " + keys[0]
	case len(keys) > 1:
		return fmt.Sprintf("split the line, since its GPUs need %v", keys)
	case len(sockets) == 1:
		return "write " + j.coresKey(sockets)
	}
	return "name one socket in Slurm's core numbers, such as " + j.coresKey([]int{0}) + "; these are not Linux CPU numbers"
}

func (j *judge) trueCounts() string {
	return fmt.Sprintf("Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d", j.Layout.Sockets, j.Layout.CoresPerSocket, j.Layout.ThreadsPerCore)
}

func coresOutOfRange(j *judge) {
	for r := range j.withCores() {
		if cores, ok := slurm.ParseCores(r.Cores, j.totalCores()); ok {
			if len(cores) == 0 {
				j.report(j.at(r), "Cores="+r.Cores+" runs backwards and names no core, so no core is near the GPU", j.coresFix(r, nil))
			}
			continue
		}
		problem := fmt.Sprintf("Cores=%s, but Slurm numbers the node's cores 0-%d", r.Cores, j.totalCores()-1)
		if j.Version >= slurm.V2411 {
			j.refuse(j.at(r), problem, nodeInvalid, j.coresFix(r, nil))
		} else {
			j.report(j.at(r), problem+"; Slurm will ignore it, and place jobs anywhere", j.coresFix(r, nil))
		}
	}
}

func coresNotASocket(j *judge) {
	for r := range j.withCores() {
		cores, _ := slurm.ParseCores(r.Cores, j.totalCores())
		sockets := j.socketsOf(cores)
		key := "Cores=" + r.Cores
		if r.Detected {
			key = "AutoDetect's " + key
		}
		switch {
		case j.Version >= slurm.V2411 && len(cores) != len(sockets)*j.CoresPerSocket:
			j.refuse(j.at(r), fmt.Sprintf("%s covers only a part of a socket of %d cores", key, j.CoresPerSocket), nodeInvalid, j.coresFix(r, cores))
		case j.Version >= slurm.V2511 && len(sockets) > 1 && len(sockets) < j.Sockets:
			j.refuse(j.at(r), fmt.Sprintf("%s spans %d of the node line's %d sockets, not one or all", key, len(sockets), j.Sockets), nodeInvalid, j.coresFix(r, cores))
		}
	}
}

func restrictedCores(j *judge) {
	each := j.Def.RestrictedCoresPerGPU
	if each == 0 || !j.GPUsKnown() {
		return
	}
	const fix = "give every gpu line Cores=, as `gresgen --all-cores` does, or remove the key"
	if !j.placed(slurm.GPU) {
		j.refuse(j.Def.Pos, "RestrictedCoresPerGPU= is set, but no GPU has Cores=", nodeInvalid, fix)
		return
	}
	taken := map[inventory.Core]bool{}
	for _, r := range j.gpus {
		if r.Cores == "" {
			j.report(j.at(r), "the line has no Cores=, so RestrictedCoresPerGPU= keeps no core for its GPU", fix)
			continue
		}
		cores, _ := slurm.ParseCores(r.Cores, j.totalCores())
		if cores = slices.DeleteFunc(cores, func(core inventory.Core) bool { return taken[core] }); len(cores) < each {
			j.refuse(j.Def.Pos, fmt.Sprintf("Cores=%s has too few cores to keep %d for each of its GPUs", r.Cores, each), nodeInvalid, "lower RestrictedCoresPerGPU=")
			return
		}
		for _, core := range cores[:each] {
			taken[core] = true
		}
	}
}

func wrongSocket(j *judge) {
	for i, r := range j.gpus {
		home := j.homeSockets(j.devices[i])
		cores, _ := slurm.ParseCores(r.Cores, j.totalCores())
		away := slices.ContainsFunc(j.socketsOf(cores), func(socket int) bool { return !slices.Contains(home, socket) })
		if r.Cores != "" && home != nil && away && len(cores) < j.totalCores() {
			local := text.Ranges(slices.Values(j.Layout.CoresOf(j.devices[i].GPU.CPUs)))
			j.report(j.at(r), fmt.Sprintf("Cores=%s, but %s is local to cores %s, so jobs will run far from their GPU", r.Cores, j.devices[i].GPU.File, local),
				"write "+j.coresKey(home)+" for it")
		}
	}
}

func nodeLineTopology(j *judge) {
	used := slices.ContainsFunc(j.gpus, func(r slurm.Record) bool { return r.Cores != "" })
	if used && !j.found("cores-not-a-socket") && (j.Def.Sockets != j.Layout.Sockets || j.Def.CoresPerSocket != j.Layout.CoresPerSocket) {
		j.report(j.Def.Pos, fmt.Sprintf("the node line makes %d sockets of %d cores, but the hardware has %d of %d, so Cores= may name other cores than meant",
			j.Def.Sockets, j.Def.CoresPerSocket, j.Layout.Sockets, j.Layout.CoresPerSocket), "write "+j.trueCounts()+" on the node line")
	}
}

func noCores(j *judge) {
	for i, r := range j.gpus {
		if home := j.homeSockets(j.devices[i]); r.Cores == "" && len(home) == 1 && j.Sockets > 1 {
			j.report(j.at(r), "without Cores=, jobs may run far from their GPU", "write "+j.coresKey(home)+" for the GPUs of socket "+fmt.Sprint(home[0]))
		}
	}
}
