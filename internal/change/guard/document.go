package guard

import (
	"path/filepath"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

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

// IsWholeSlurmConf reports whether a text is the main file of a cluster, which gresgen never replaces.
func IsWholeSlurmConf(path, content string) bool {
	// Includes are left out, since one that cannot be followed would end the reading early.
	files := slurm.Files{path: withoutIncludes(content)}
	conf, _ := slurm.ReadConf(files, path, filepath.Dir(path), slurm.LastKnown())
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
