package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// The pending jobs that fit the cluster before a roll-out and not after it, and the limits that lose their type.

// offers has the Gres= of each node.
type offers map[string]slurm.Gres

func offersOf(site *slurm.Site) offers {
	all := offers{}
	for _, node := range site.Conf.Nodes {
		all[node] = site.Conf.Def(node).Offers
	}
	return all
}

// countOf returns how much of some GRES meets a request.
func countOf(offered slurm.Gres, wanted slurm.GresEntry) (count uint64) {
	for _, entry := range offered {
		if entry.Name == wanted.Name && (wanted.Type == "" || entry.Type == wanted.Type) {
			count += entry.Count
		}
	}
	return count
}

func (o offers) total(nodes []string, wanted slurm.GresEntry) (total uint64) {
	for _, node := range nodes {
		total += countOf(o[node], wanted)
	}
	return total
}

// shortage returns a request of a job that some nodes cannot meet, even when they are all empty.
func (o offers) shortage(job control.PendingJob, nodes []string) (wanted slurm.GresEntry, isShort bool) {
	for _, wanted := range slices.Concat(job.OnEachNode, job.InAll) {
		// A job needs at least one of its GPUs on each of its nodes.
		least := max(countOf(job.OnEachNode, wanted), 1)
		nodes = where(nodes, func(node string) bool { return countOf(o[node], wanted) >= least })
		if len(nodes) < job.Nodes || o.total(nodes, wanted) < countOf(job.InAll, wanted) {
			return wanted, true
		}
	}
	return slurm.GresEntry{}, false
}

// whatIsStranded starts with the counts of each type, if the change has any effect on those.
func (e *engine) whatIsStranded(before *slurm.Site, after offers) (lines []string, err error) {
	earlier := offersOf(before)
	types := plan.TypesOf(before)
	nodes := before.Conf.Nodes
	isSame := len(after) == len(earlier)
	for node, offered := range after {
		isSame = isSame && offered.SameAs(earlier[node])
		types = append(types, offered.GPUTypes()...)
		if earlier[node] == nil {
			nodes = append(slices.Clip(nodes), node)
		}
	}
	if isSame {
		return nil, nil
	}
	var counts, gone []string
	for _, typ := range hostlist.Sorted(types) {
		wanted := slurm.GresEntry{Name: slurm.GPU, Type: typ}
		from, to := earlier.total(nodes, wanted), after.total(nodes, wanted)
		if from != to {
			counts = append(counts, fmt.Sprintf("%s from %d to %d", typ, from, to))
		}
		if to == 0 {
			gone = append(gone, typ)
		}
	}
	if len(counts) > 0 {
		lines = append(lines, "the whole roll-out takes "+strings.Join(counts, ", "))
	}
	jobs, limits, err := e.typeUsers()
	lines = append(lines, e.strandedJobs(jobs, before, after)...)
	for _, limit := range limits {
		_, limited, _ := strings.Cut(limit.TRES, ":")
		isGone := func(typ string) bool { return strings.EqualFold(limited, typ) && e.state.Renames[typ] == "" }
		if slices.ContainsFunc(gone, isGone) {
			lines = append(lines, fmt.Sprintf("%s of %s limits %s, which no node will have", limit.Key, limit.Owner, limit.TRES))
		}
	}
	return lines, err
}

func (e *engine) strandedJobs(jobs []control.PendingJob, before *slurm.Site, after offers) (lines []string) {
	earlier := offersOf(before)
	members := map[string][]string{}
	for name, node := range e.view.Nodes {
		for _, partition := range node.Partitions {
			members[partition] = append(members[partition], name)
		}
	}
	// A queue has many jobs that ask for the same.
	fates := map[string]string{}
	for _, job := range jobs {
		request := fmt.Sprint(job.Partitions, job.Nodes, job.OnEachNode, job.InAll)
		if _, isKnown := fates[request]; !isKnown {
			fates[request] = e.fateOf(job, members, earlier, after)
		}
		if fates[request] != "" {
			lines = append(lines, fmt.Sprintf("job %s of %s is pending and asks for %s", job.ID, job.User, fates[request]))
		}
	}
	return lines
}

// fateOf returns "" for a job that will still fit one of its partitions, or that has never fitted any.
func (e *engine) fateOf(job control.PendingJob, members map[string][]string, before, after offers) (fate string) {
	for _, partition := range job.Partitions {
		nodes := members[partition]
		wanted, isShort := after.shortage(job, nodes)
		_, wasShort := before.shortage(job, nodes)
		name := cmp.Or(wanted.Type, wanted.Name)
		switch left := after.total(nodes, wanted); {
		case !isShort:
			return ""
		case wasShort:
		case e.state.Renames[wanted.Type] != "" && !e.state.GoesBack:
			fate = name + ", which becomes " + e.state.Renames[wanted.Type]
		case left == 0:
			fate = name + ", which no node will have"
		default:
			having := where(nodes, func(node string) bool { return countOf(after[node], wanted) > 0 })
			fate = fmt.Sprintf("more %s than the %d that will be left on %s", name, left, text.Count(len(having), "node"))
		}
	}
	return fate
}

// sayWhatIsStranded compares the start of the way with a site.
func (e *engine) sayWhatIsStranded(site *slurm.Site) error {
	origin, err := e.origin()
	if err != nil {
		return err
	}
	lines, err := e.whatIsStranded(origin, offersOf(site))
	// The end of a run repeats only what is new since its start.
	e.say(strings.Join(hostlist.Without(lines, e.saidStranded), "\n"))
	e.saidStranded = lines
	return err
}
