package guard

import (
	"cmp"
	"slices"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// change is what would differ for some nodes. Instead is a way to avoid it, if there is one.
type change struct{ what, old, new, instead string }

// What can change in both kinds of file.
const (
	dropsNode   = "the node would be dropped"
	changesGres = "the GRES, their types, counts or order would change"
)

// The ways to avoid a change.
const (
	useMigrate = "to replace AutoDetect and keep slurm.conf as it is, use `gresgen migrate`"
	useSync    = "to change only what is out of date, in slurm.conf too, use `gresgen sync`"
	useNoCores = "to keep the node line as it is, choose the --socket-model that it has, or pass --no-cores"
)

const forceSteps = `to replace the file anyway:
1. make sure that this is meant, and that no GPU or node is missing
2. drain those nodes
3. make Slurm's other files agree with the new one; ` + "`gresgen --format slurm.conf`" + ` prints the node lines
4. run this command again with --force, and restart slurmctld and slurmd`

func (c *comparison) add(node string, found change) {
	c.changes[found] = append(c.changes[found], node)
}

func (c *comparison) report() string {
	var entries, alternatives []string
	for found, nodes := range c.changes {
		entries = append(entries, found.describe(nodes))
		alternatives = append(alternatives, cmp.Or(found.instead, useSync))
	}
	slices.Sort(entries)
	slices.Sort(alternatives)
	heading := c.Path + " is kept, since the new text would break or lose something"
	lines := slices.Concat([]string{heading}, entries, slices.Compact(alternatives), []string{forceSteps})
	return strings.Join(lines, "\n")
}

func (c change) describe(nodes []string) string {
	entry := text.Line(c.what)
	if list := hostlist.Compress(nodes); list != "" {
		entry = text.Line(list) + ": " + entry
	}
	if c.old != "" {
		entry += "\n  old: " + text.Line(c.old) + "\n  new: " + text.Line(cmp.Or(c.new, "nothing"))
	}
	return entry
}
