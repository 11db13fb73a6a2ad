// Package list lays out the tables of `gresgen list`.
package list

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Nodes gathers tables. Nodes with the same table share it.
type Nodes struct {
	IsExample bool

	tables hostlist.Groups[table]
	// footnote says what the index in the tables means.
	footnote string
	// leftOut are the headings of columns that are not shown.
	leftOut []string
}

type table struct {
	// text starts after the hosts' names.
	text     string
	isBroken bool
}

func (n *Nodes) add(host string, inv *inventory.Inventory, rows [][]string, broken []error) {
	var out strings.Builder
	if n.IsExample {
		out.WriteString(" (built-in example)")
	}
	out.WriteString(": " + text.Count(len(inv.GPUs), "GPU"))
	if inv.Driver != "" {
		out.WriteString(", driver " + text.Line(inv.Driver))
	}
	out.WriteString("\n")
	// The first row is the heading.
	if len(rows) > 1 {
		n.writeColumns(&out, rows)
	}
	for _, problem := range broken {
		fmt.Fprintln(&out, "broken:", text.Line(problem.Error()))
	}

	for _, warning := range inv.Warnings {
		if warning.Kind == inventory.WarningNeedsRecovery {
			fmt.Fprintln(&out, "warning:", text.Line(warning.Cause()+"; "+warning.Remedy()))
		}
	}

	n.tables.Add(table{text: out.String(), isBroken: len(broken) > 0}, host)
}

// IsEmpty reports whether no node was added.
func (n *Nodes) IsEmpty() bool { return n.tables.Len() == 0 }

func (n *Nodes) writeColumns(out *strings.Builder, rows [][]string) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		var cells []string
		for i, cell := range row {
			if !slices.Contains(n.leftOut, rows[0][i]) {
				cells = append(cells, text.Line(cmp.Or(cell, "-")))
			}
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	// A strings.Builder never fails.
	_ = columns.Flush()
}

// Text returns the tables, with those of broken nodes first.
func (n *Nodes) Text() []byte {
	var broken, working []table
	firstHost := map[table]string{}
	for t, hosts := range n.tables.All() {
		firstHost[t] = slices.MinFunc(hosts, hostlist.Compare)
		if t.isBroken {
			broken = append(broken, t)
		} else {
			working = append(working, t)
		}
	}
	byFirstHost := func(a, b table) int { return hostlist.Compare(firstHost[a], firstHost[b]) }
	slices.SortFunc(broken, byFirstHost)
	slices.SortFunc(working, byFirstHost)
	var out bytes.Buffer
	for i, t := range slices.Concat(broken, working) {
		if i > 0 {
			out.WriteString("\n")
		}
		out.WriteString(text.Line(n.tables.Of(t).String()) + t.text)
	}
	out.WriteString(n.footnote + "\n")
	return out.Bytes()
}

// shortFiles leaves the directory off all files but the first.
func shortFiles(files []string) string {
	short := slices.Clone(files)
	for i := 1; i < len(short); i++ {
		short[i] = path.Base(short[i])
	}
	return strings.Join(short, ",")
}
