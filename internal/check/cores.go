package check

// Rules about Cores=.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// recordsWithCores returns each record whose Cores= the controller reads.
func (j *judge) recordsWithCores() (records []slurm.Record) {
	for _, name := range j.Site.GresTypes {
		if !j.readsPlacement(name) {
			continue
		}
		for _, r := range j.Reported[name] {
			// A share has its GPU's cores, unless it brings its own.
			isOwn := !slurm.IsShare(name) || r.Line != nil && r.Line.Cores == r.Cores
			if r.Cores != "" && isOwn {
				records = append(records, r)
			}
		}
	}
	return records
}

// coresAsWritten returns a record's Cores=, under the key that its line uses.
func coresAsWritten(r slurm.Record) string {
	if r.Line == nil || r.Detected {
		return "Cores=" + r.Cores
	}
	pair, _ := r.Line.Find("Cores", "CPUs")
	return pair.Key + "=" + r.Cores
}

// coresFor writes the Cores= that every Slurm accepts for a device on these sockets.
func (j *judge) coresFor(sockets []int) string {
	if len(sockets) != 1 {
		return fmt.Sprintf("Cores=0-%d", j.TotalCores()-1)
	}
	return fmt.Sprintf("Cores=%d-%d", sockets[0]*j.CoresPerSocket, (sockets[0]+1)*j.CoresPerSocket-1)
}

// coresFix gives the right value for a record, as far as it is known.
func (j *judge) coresFix(r slurm.Record) string {
	switch {
	case j.Inv != nil && (j.TotalCores() != j.Layout.Cores() || j.Sockets != j.Layout.Sockets),
		r.Detected && j.ThreadsPerCore != j.Layout.ThreadsPerCore:
		return "write " + j.trueCounts() + " on the node line"
	case j.Inv == nil && j.CoresPerSocket == 1:
		return "give the node line its Sockets=, CoresPerSocket= and ThreadsPerCore=, as `slurmd -C` prints them"
	case r.Detected && j.HasGapInCPUNumbers():
		return "switch to explicit lines with " + j.explicitLinesCommand() + ", since offline CPUs mislead AutoDetect"
	case r.Detected:
		return "switch to explicit lines with " + j.explicitLinesCommand() + ", " +
			"or set SlurmdParameters=numa_node_as_socket and the node line's counts to match"
	}
	var values []string
	for _, bound := range j.Identify([]slurm.Record{r}) {
		if home := j.HomeSockets(bound.Device); home != nil && !slices.Contains(values, j.coresFor(home)) {
			values = append(values, j.coresFor(home))
		}
	}
	if len(values) > 1 {
		return "split the line, since its GPUs need " + strings.Join(values, " and ") + ", or " + runSync
	}
	if sockets := j.socketsMeant(r.Cores); len(values) == 0 && len(sockets) == 1 {
		values = append(values, j.coresFor(sockets))
	}
	if len(values) == 0 {
		return "name one socket in Slurm's core numbers, which are not Linux CPU numbers; " +
			"`gresgen check` on the node says which"
	}
	if key, _, _ := strings.Cut(coresAsWritten(r), "="); !strings.EqualFold(key, "Cores") {
		return "write " + values[0] + " in place of " + key + "="
	}
	return "write " + values[0]
}

// socketsMeant guesses the sockets that a value was meant to name. Numbers past
// the last core are most often second threads, which Linux numbers like the first.
func (j *judge) socketsMeant(value string) []int {
	cpus, _ := slurm.ParseCores(value, j.TotalCores()*j.Def.ThreadsPerCore)
	for i := range cpus {
		cpus[i] %= inventory.Core(j.TotalCores())
	}
	return j.SocketsOf(cpus)
}

func (j *judge) trueCounts() string {
	return fmt.Sprintf("Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d",
		j.Layout.Sockets, j.Layout.CoresPerSocket, j.Layout.ThreadsPerCore)
}

var _ = register(ofRefusals, Rule{
	Name: "cores-out-of-range", Severity: Error, run: coresOutOfRange,
	Summary: "`Cores=` names no core, or one that the node lacks; often these are Linux CPU numbers.",
})

func coresOutOfRange(j *judge) {
	for _, r := range j.recordsWithCores() {
		problem := fmt.Sprintf("%s, but Slurm numbers the node's cores 0-%d", coresAsWritten(r), j.TotalCores()-1)
		switch fault := j.FaultOfCores(r.Cores); {
		case fault == slurm.CoresBackwards:
			j.report(j.at(r), coresAsWritten(r)+" runs backwards and names no core, so no core is near the GPU",
				j.coresFix(r))
		case fault != slurm.CoresOutOfRange:
		case j.Version.Has(slurm.NeedsWholeSockets):
			j.refuse(j.at(r), problem, nodeInvalid, j.coresFix(r))
		default:
			j.report(j.at(r), problem+"; Slurm will ignore it, and place jobs anywhere", j.coresFix(r))
		}
	}
}

var _ = register(ofRefusals, Rule{
	Name: "cores-not-a-socket", Severity: Error, run: coresNotASocket,
	Summary:  "`Cores=` is not whole sockets (from 24.11), or not one socket or all (from 25.11).",
	Explains: []string{"node-line-topology", "wrong-socket"},
})

func coresNotASocket(j *judge) {
	for _, r := range j.recordsWithCores() {
		var problem string
		value := coresAsWritten(r)
		switch j.FaultOfCores(r.Cores) {
		case slurm.CoresPartOfSocket:
			problem = fmt.Sprintf("covers only a part of a socket of %d cores", j.CoresPerSocket)
		case slurm.CoresOfSeveralSockets:
			cores, _ := slurm.ParseCores(r.Cores, j.TotalCores())
			sockets := j.SocketsOf(cores)
			// The cause is mostly the node line, so all lines should make one finding.
			value = "Cores="
			problem = fmt.Sprintf("spans %d of the node line's %d sockets, not one or all", len(sockets), j.Sockets)
		default:
			continue
		}
		if r.Detected {
			j.refuse(j.at(r), "what AutoDetect finds ("+theSubject+") "+problem, nodeInvalid, j.coresFix(r)).
				on(coresAsWritten(r))
		} else {
			j.refuse(j.at(r), value+" "+problem, nodeInvalid, j.coresFix(r))
		}
	}
}

var _ = register(ofRefusals, Rule{
	Name: "restricted-cores", Severity: Error, run: restrictedCores,
	Summary: "`RestrictedCoresPerGPU=` has no GPU, no `Cores=`, or too few cores to work with.",
})

func restrictedCores(j *judge) {
	perGPU := j.Def.RestrictedCoresPerGPU
	if perGPU == 0 || !j.GPUsKnown() {
		return
	}
	fix := "remove the key, or give every gpu line Cores=: " + syncWith("--all-cores")
	if !j.readsPlacement(slurm.GPU) {
		j.refuse(j.Def.Pos, "RestrictedCoresPerGPU= is set, but no GPU has Cores=", nodeInvalid, fix)
		return
	}
	taken := map[inventory.Core]bool{}
	for _, bound := range j.gpus {
		if bound.Cores == "" {
			const problem = "the line has no Cores=, so RestrictedCoresPerGPU= keeps no core for its GPU"
			j.report(j.at(bound.Record), problem, fix)
			continue
		}
		cores, _ := slurm.ParseCores(bound.Cores, j.TotalCores())
		free := slices.DeleteFunc(cores, func(core inventory.Core) bool { return taken[core] })
		if len(free) < perGPU {
			problem := fmt.Sprintf("Cores=%s has too few cores to keep %d for each of its GPUs", bound.Cores, perGPU)
			j.refuse(j.Def.Pos, problem, nodeInvalid, "lower RestrictedCoresPerGPU=")
			return
		}
		for _, core := range free[:perGPU] {
			taken[core] = true
		}
	}
}

var _ = register(ofHardware, Rule{
	Name: "wrong-socket", Severity: Error, run: wrongSocket,
	Summary: "`Cores=` is not where the GPU is.",
})

func wrongSocket(j *judge) {
	for _, bound := range j.gpus {
		if !j.IsFarFrom(bound.Cores, bound.Device) {
			continue
		}
		home := j.HomeSockets(bound.Device)
		local := text.Ranges(slices.Values(j.Layout.CoresOf(bound.Device.GPU.CPUs)))
		if len(home) == 1 {
			local = strings.TrimPrefix(j.coresFor(home), "Cores=")
		}
		j.report(j.at(bound.Record), coresAsWritten(bound.Record)+", but "+theSubject+" is local to cores "+local+
			", so jobs will run far from their GPU", "write "+j.coresFor(home)+" for it, or "+runSync).on(bound.Files[0])
	}
}

var _ = register(ofHardware, Rule{
	Name: "node-line-topology", Severity: Warning, run: nodeLineTopology,
	Summary: "`Cores=` is used, but the node line's sockets and cores are not the hardware's.",
})

func nodeLineTopology(j *judge) {
	usesCores := slices.ContainsFunc(j.gpus, func(bound slurm.Bound) bool { return bound.Cores != "" })
	if usesCores && !j.NodeLineHasRealSockets() {
		j.report(j.Def.Pos, fmt.Sprintf(
			"the node line means Sockets=%d CoresPerSocket=%d, but the hardware has %d and %d, "+
				"so Cores= may name the wrong cores",
			j.Def.Sockets, j.Def.CoresPerSocket, j.Layout.Sockets, j.Layout.CoresPerSocket),
			"write "+j.trueCounts()+" on the node line")
	}
}

var _ = register(ofHardware, Rule{
	Name: "no-cores", Severity: Note, run: noCores,
	Summary: "A GPU is local to one socket, and `Cores=` does not say so.",
})

func noCores(j *judge) {
	var first slurm.Pos
	var filesByCores hostlist.Groups[string]
	for _, bound := range j.gpus {
		if bound.Cores != "" || j.Sockets == 1 {
			continue
		}
		if home := j.HomeSockets(bound.Device); len(home) == 1 {
			first = cmp.Or(first, j.at(bound.Record))
			filesByCores.Add(j.coresFor(home), nameOf(bound))
		}
	}
	var wanted []string
	for cores, files := range filesByCores.All() {
		wanted = append(wanted, cores+" for "+hostlist.Compress(files))
	}
	if len(wanted) > 0 {
		j.report(first, "without Cores=, jobs may run far from their GPU", "write "+text.List(wanted))
	}
}
