// Package guard decides whether a generated text may replace a file. It may not
// if a working node would stop working, or if something of the admin's would be lost.
// The guard reads both texts with Slurm's parsers, and asks the model of Slurm.
package guard

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Kept says that the old file stays.
type Kept struct{ Report string }

func (k *Kept) Error() string { return k.Report }

// Replacement is a file, and the text that is to replace it.
type Replacement struct {
	Path     string
	Old, New string
	// OldIsGenerated says that gresgen wrote the old text.
	OldIsGenerated bool
	// Plan is what the new text was made from, and Probed are its nodes, by host name.
	Plan   *generator.Plan
	Probed []slurm.Target
	// SlurmConf is the slurm.conf beside the file, or "". Version is the Slurm that reads it.
	SlurmConf string
	Version   slurm.Version
}

// Verdict is the guard's answer. What passes may come with warnings.
type Verdict struct {
	Kept     *Kept
	Warnings []string
}

// Judge compares the old and the new text. Only nodes that the old one describes
// count, so a file that is neither a gres.conf nor node lines passes.
func Judge(r Replacement) Verdict {
	old, err := read(r.Path, r.Old)
	if err != nil {
		return keep("%s is kept, since it cannot be read: %v\nrun again with --force to replace it", r.Path, err)
	}
	if old.kind == otherText {
		return Verdict{}
	}
	fresh, _ := read(r.Path, r.New)
	const lookAtFormat = "look at --format, --template and the file's name"
	if fresh.kind != old.kind {
		return keep("%s is kept, since it has %s and the new text is something else\n%s", r.Path, old.kind, lookAtFormat)
	}
	if problems := fresh.syntaxErrors(); len(problems) > 0 {
		return keep("%s is kept, since Slurm could not read line %d of the new text: %s\n%s",
			r.Path, problems[0].Line, problems[0].Problem, lookAtFormat)
	}

	c := &comparison{Replacement: r, old: old, fresh: fresh, changes: map[change][]string{}}
	c.loadSite()
	if old.kind == gresLines {
		c.compareGresLines()
	} else {
		c.compareNodeLines()
	}
	// A change to Gres= would only be reported again, in other words.
	if len(c.changes) == 0 {
		c.askModel()
	}
	verdict := Verdict{Warnings: c.warnings}
	if len(c.changes) > 0 {
		verdict.Kept = &Kept{Report: c.report()}
	}
	return verdict
}

func keep(format string, args ...any) Verdict {
	return Verdict{Kept: &Kept{Report: fmt.Sprintf(format, args...)}}
}

// IsWholeSlurmConf reports whether a text is the main file of a cluster, which gresgen never replaces.
func IsWholeSlurmConf(path, content string) bool {
	// Includes are left out, since one that cannot be followed would end the reading early.
	conf, _ := slurm.ReadConf(slurm.Files{path: withoutIncludes(content)}, path, filepath.Dir(path), slurm.LastKnown())
	return slices.ContainsFunc(conf.Statements, func(s slurm.Statement) bool {
		return s.Pairs[0].Is("ClusterName", "SlurmctldHost", "ControlMachine")
	})
}

func withoutIncludes(content string) string {
	var kept strings.Builder
	for line := range strings.Lines(content) {
		if !strings.HasPrefix(strings.ToLower(line), "include") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// kind is what a text holds.
type kind string

const (
	otherText kind = "something else"
	gresLines kind = "gres.conf lines"
	nodeLines kind = "slurm.conf's node lines"
)

// document is the old or the new text, read by the parser for its kind.
type document struct {
	kind  kind
	gres  *slurm.GresConf
	nodes *slurm.Conf
}

func read(path, content string) (document, error) {
	files := slurm.Files{path: content}
	gres, err := slurm.ReadGresConf(files, path, filepath.Dir(path), slurm.LastKnown())
	if slices.ContainsFunc(gres.Lines, func(l *slurm.GresLine) bool { return l.Name != "" || l.AutoDetect != "" }) {
		return document{kind: gresLines, gres: gres}, err
	}
	nodes, err := slurm.ReadConf(files, path, filepath.Dir(path), slurm.LastKnown())
	if len(nodes.Defs) > 0 {
		return document{kind: nodeLines, nodes: nodes}, err
	}
	return document{kind: otherText}, err
}

func (d document) syntaxErrors() []slurm.SyntaxError {
	if d.kind == gresLines {
		return d.gres.Errors
	}
	return d.nodes.Errors
}

// comparison gathers the reasons to keep the old file.
type comparison struct {
	Replacement
	old, fresh document
	// before and after are the site with each text. They are nil if there is no slurm.conf to ask.
	before, after *slurm.Site

	// changes gives the nodes for each change. Those about no node have none.
	changes  map[change][]string
	warnings []string
}

// change is what would differ for some nodes.
type change struct{ what, old, new string }

func (c *comparison) add(node string, found change) {
	c.changes[found] = append(c.changes[found], node)
}

func (c *comparison) report() string {
	var entries []string
	advice := "to change only what is out of date, in slurm.conf too, use `gresgen sync`; to replace the file anyway:\n"
	for found, nodes := range c.changes {
		entry := found.what + "\n"
		if list := hostlist.Compress(nodes); list != "" {
			entry = text.Line(list) + ": " + entry
		}
		if found.old != "" {
			entry += "  old: " + text.Line(found.old) + "\n  new: " + text.Line(cmp.Or(found.new, "nothing")) + "\n"
		}
		entries = append(entries, entry)
		if found.what == replacesAutoDetect {
			advice = "to replace AutoDetect and keep slurm.conf as it is, use `gresgen migrate`; otherwise:\n"
		}
	}
	slices.Sort(entries)
	return c.Path + " is kept, since Slurm would no longer have what it has now\n" + strings.Join(entries, "") + advice +
		"1. make sure that this is meant, and that no GPU or node is missing\n" +
		"2. drain those nodes\n" +
		"3. make slurm.conf match `gresgen --format slurm.conf`\n" +
		"4. run this command again with --force, and restart slurmctld and slurmd"
}
