package output

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Kept says that the old file stays, since slurm.conf would have to follow the new.
type Kept struct{ report string }

func (k *Kept) Error() string { return k.report }

// change is what differs for some nodes.
type change struct{ what, old, new string }

const replacesAutoDetect = "AutoDetect would be replaced"

// everyOtherNode stands for the nodes that no line names.
const everyOtherNode = ""

// Guard compares what the file and the new content, which is plan's, need from
// slurm.conf. Only nodes that the old file describes count, so a file that is
// neither a gres.conf nor node lines passes. What passes may come with a warning.
func (f *File) Guard(content []byte, plan *generator.Plan) (kept *Kept, warning string) {
	old, err := readSide(f.target, f.Old)
	if err != nil {
		return &Kept{fmt.Sprintf("%s is kept, since what it describes cannot be told: %v\nrun again with --force to replace it", f.path, err)}, ""
	}
	if old.kind == "" {
		return nil, ""
	}
	fresh, _ := readSide(f.target, content)
	if typo := fresh.kind == gresLines && len(fresh.conf.Errors) > 0; typo || fresh.kind != old.kind {
		why := "the new text is something else"
		if typo {
			why = fmt.Sprintf("Slurm could not read line %d of the new text: %s", fresh.conf.Errors[0].Line, fresh.conf.Errors[0].Problem)
		}
		return &Kept{fmt.Sprintf("%s is kept, since it holds %s and %s\nlook at --format, --template and the file's name", f.path, old.kind, why)}, ""
	}

	needs := map[string]string{}
	for _, group := range plan.Groups {
		for _, host := range group.Hosts {
			needs[host] = group.Gres
		}
	}
	changes := map[change][]string{}
	for _, node := range f.described(old, fresh, needs) {
		if c, differs := compare(old, fresh, node, needs); differs {
			changes[c] = append(changes[c], cmp.Or(node, "every other node"))
		}
	}
	if len(changes) > 0 {
		return &Kept{report(f.path, changes)}, ""
	}
	if len(old.conf.Nodes()) > 0 && len(fresh.conf.Nodes()) == 0 {
		warning = "the lines lose their NodeName=, and will apply to every node that reads " + f.path + "; if it is shared, pass --node-name"
	}
	return nil, warning
}

// described returns the nodes that the old file describes. Lines without
// NodeName= describe the planned nodes, and others too if the file looks shared.
func (f *File) described(old, fresh side, planned map[string]string) []string {
	nodes, shared := old.conf.Nodes(), old.conf.For(everyOtherNode)
	detector, _ := slurm.DetectorOf(shared, slurm.V2611)
	describes := detector.On() || len(slurm.Implied(shared)) > 0
	if describes && len(fresh.conf.Nodes()) > 0 && (detector.On() || len(nodes) > 0) {
		nodes = append(nodes, everyOtherNode)
	}
	if describes || len(shared) > 0 && f.Generated() {
		nodes = slices.AppendSeq(nodes, maps.Keys(planned))
	}
	return nodes
}

func compare(old, fresh side, node string, needs map[string]string) (change, bool) {
	before, after := old.needOf(node), fresh.needOf(node)
	gres, planned := needs[node]
	c := change{old: "Gres=" + before.shown, new: "Gres=" + gres}
	if before.detector.On() {
		c.old = "AutoDetect=" + string(before.detector)
	}
	differs := func(name string) bool { return !slices.Equal(before.gres.Of(name), after.gres.Of(name)) }
	switch {
	case !planned:
		c.what, c.new = "the node would be dropped", "nothing"
	case before.detector.On():
		c.what = replacesAutoDetect
	case slices.ContainsFunc(slices.Concat(before.gres, after.gres).Names(), differs):
		c.what = "the GRES, their types, counts or order would change"
	case before.counts != "" && after.counts != "" && before.counts != after.counts:
		c = change{"the sockets and cores would change", before.counts + " " + c.old, after.counts + " " + c.new}
	}
	return c, c.what != ""
}

func report(path string, changes map[change][]string) string {
	var entries []string
	migrate := ""
	for c, nodes := range changes {
		entries = append(entries, fmt.Sprintf("%s: %s\n  old: %s\n  new: %s\n", text.Line(hostlist.Compress(nodes)), c.what, text.Line(c.old), c.new))
		if c.what == replacesAutoDetect {
			migrate = "to leave AutoDetect and keep slurm.conf as it is, use `gresgen migrate`; otherwise:\n"
		}
	}
	slices.Sort(entries)
	return path + " is kept, since what Slurm must be told would change\n" + strings.Join(entries, "") + migrate +
		"1. make sure that this is meant, and no GPU or node is missing\n" +
		"2. drain those nodes\n" +
		"3. edit slurm.conf to match `gresgen --format slurm.conf`\n" +
		"4. run this command again with --force, and restart slurmctld and slurmd"
}
