package output

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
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
// slurm.conf. Only nodes that the old file describes count, so a file that is no
// gres.conf passes.
func (f *File) Guard(content []byte, plan *generator.Plan) *Kept {
	old, err := readSide(f.target, f.Old)
	if err != nil {
		return &Kept{fmt.Sprintf("%s is kept, since what it describes cannot be told: %v\nrun again with --force to replace it", f.path, err)}
	}
	// A user's template may give something else than a gres.conf. That then drops every node.
	fresh, _ := readSide(f.target, content)
	needs := map[string]string{}
	for _, group := range plan.Groups {
		for _, host := range group.Hosts {
			needs[host] = group.Gres
		}
	}

	// A slurm.conf's node lines also start with NodeName=, but describe no device.
	nodes := slices.DeleteFunc(old.conf.Nodes(), func(node string) bool {
		return !slices.ContainsFunc(old.conf.For(node), func(l *slurm.GresLine) bool { return l.Name != "" || l.AutoDetect != "" })
	})
	named := fresh.conf.Nodes()
	if shared := old.conf.For(everyOtherNode); len(shared) > 0 {
		detector, _ := slurm.DetectorOf(shared, slurm.V2611)
		describes := detector.On() || len(slurm.Implied(shared)) > 0
		if describes || f.Generated() {
			nodes = slices.AppendSeq(nodes, maps.Keys(needs))
		}
		if describes && len(named) > 0 && (detector.On() || len(old.conf.Nodes()) > 0) {
			nodes = append(nodes, everyOtherNode)
		}
	}
	changes := map[change][]string{}
	for _, node := range nodes {
		if c, differs := compare(old, fresh, node, needs); differs {
			changes[c] = append(changes[c], cmp.Or(node, "every other node"))
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return &Kept{report(f.path, changes)}
}

func compare(old, fresh side, node string, needs map[string]string) (change, bool) {
	oldLines, newLines := old.conf.For(node), fresh.conf.For(node)
	before, after := slurm.Implied(oldLines), slurm.Implied(newLines)
	gres, planned := needs[node]
	c := change{old: "Gres=" + before.String(), new: "Gres=" + gres}
	differs := func(name string) bool { return !slices.Equal(before.Of(name), after.Of(name)) }
	detector, _ := slurm.DetectorOf(oldLines, slurm.V2611)
	oldCounts, newCounts := old.counts(oldLines), fresh.counts(newLines)
	switch {
	case !planned:
		c.what, c.new = "the node would be dropped", "nothing"
		if detector.On() {
			c.old = "AutoDetect=" + string(detector)
		}
	case detector.On():
		c.what, c.old = replacesAutoDetect, "AutoDetect="+string(detector)
	case slices.ContainsFunc(slices.Concat(before, after).Names(), differs):
		c.what = "the GRES, their types, counts or order would change"
	case oldCounts != "" && newCounts != oldCounts && slices.ContainsFunc(newLines, func(l *slurm.GresLine) bool { return l.Cores != "" }):
		c = change{"the sockets that Cores= assumes would change", oldCounts + " " + c.old, newCounts + " " + c.new}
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
	return path + " is kept, since slurm.conf would have to change with it\n" + strings.Join(entries, "") + migrate +
		"1. make sure that this is meant, and no GPU or node is missing\n" +
		"2. drain those nodes\n" +
		"3. edit slurm.conf to match `gresgen --format slurm.conf`\n" +
		"4. run this command again with --force, and restart slurmctld and slurmd"
}

// side is the old or the new file.
type side struct {
	conf *slurm.GresConf
	// countsAt gives the sockets that a generated header states, by the number of
	// the AutoDetect line below it.
	countsAt map[int]string
}

var headerCounts = regexp.MustCompile(`^# The node line needs (Sockets=\d+ CoresPerSocket=\d+)`)

// readSide takes what it can from a file with syntax errors.
func readSide(path string, content []byte) (side, error) {
	conf, err := slurm.ReadGresConf(slurm.Files{path: string(content)}, path, filepath.Dir(path), slurm.V2611)
	s := side{conf, map[int]string{}}
	number, counts := 0, ""
	for line := range strings.Lines(string(content)) {
		if number++; !strings.HasPrefix(line, "#") {
			if counts != "" {
				s.countsAt[number], counts = counts, ""
			}
		} else if m := headerCounts.FindStringSubmatch(line); m != nil {
			counts = m[1]
		}
	}
	return s, err
}

func (s side) counts(lines []*slurm.GresLine) string {
	if len(lines) == 0 {
		return ""
	}
	return s.countsAt[lines[0].Line]
}
