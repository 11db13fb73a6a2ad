package output

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gresgen/internal/slurm"
)

// side is the old or the new text of a guarded file.
type side struct {
	conf *slurm.GresConf
	kind kind
	// headers gives what a generated header states, by the number of the
	// AutoDetect line below it.
	headers map[int][]string
}

// kind is what a text holds. It is empty for one that describes no node.
type kind string

const (
	gresLines kind = "gres.conf lines"
	nodeLines kind = "slurm.conf's node lines"
)

var header = regexp.MustCompile(`^# The node line needs (Sockets=\d+ CoresPerSocket=\d+)(?: Gres=(\S+))?`)

// readSide takes what it can from a file with syntax errors. To gres.conf's
// reader, node lines are lines with NodeName= and unknown keys.
func readSide(path string, content []byte) (side, error) {
	conf, err := slurm.ReadGresConf(slurm.Files{path: string(content)}, path, filepath.Dir(path), slurm.V2611)
	s := side{conf: conf, headers: map[int][]string{}}
	if slices.ContainsFunc(conf.Lines, func(l *slurm.GresLine) bool { return l.Name != "" || l.AutoDetect != "" }) {
		s.kind = gresLines
	} else if slices.ContainsFunc(conf.Lines, func(l *slurm.GresLine) bool { return l.Scoped }) {
		s.kind = nodeLines
	}
	var pending []string
	number := 0
	for line := range strings.Lines(string(content)) {
		if number++; !strings.HasPrefix(line, "#") && pending != nil {
			s.headers[number], pending = pending, nil
		} else if m := header.FindStringSubmatch(line); m != nil {
			pending = m
		}
	}
	return s, err
}

// need is what one side asks of slurm.conf for a node.
type need struct {
	detector slurm.Detector
	gres     slurm.Gres
	// shown is Gres= for a message. Counts are the sockets and cores, if stated.
	shown, counts string
}

func (s side) needOf(node string) (n need) {
	lines := s.conf.For(node)
	n.detector, _ = slurm.DetectorOf(lines, slurm.V2611)
	n.gres = slurm.Implied(lines)
	for _, line := range lines {
		if i := slices.IndexFunc(line.Pairs, func(p slurm.Pair) bool { return p.Is("Gres") }); i >= 0 && s.kind == nodeLines {
			n.gres, _ = slurm.ParseGres(line.Pairs[i].Value)
		}
	}
	if n.shown = n.gres.String(); len(lines) > 0 && s.headers[lines[0].Line] != nil {
		stated := s.headers[lines[0].Line]
		// The header also has no_consume, but not lines that were added by hand.
		if n.counts = stated[1]; strings.ReplaceAll(stated[2], ":no_consume", "") == n.shown {
			n.shown = stated[2]
		}
	}
	return n
}
