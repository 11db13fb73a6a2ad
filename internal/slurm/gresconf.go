package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// The limits on what gres.conf gives one node. Slurm itself stops at 1024 devices.
const (
	maxFilesPerLine = 4096
	maxLinesPerNode = 4096
)

// GresConf is a gres.conf with the files that it includes.
type GresConf struct {
	Path   string
	Lines  []*GresLine
	Errors []SyntaxError

	shared []*GresLine
	byNode map[string][]*GresLine
}

// GresLine is one statement of gres.conf. A key that is not given is "".
type GresLine struct {
	Statement
	// Scoped says that the line starts with NodeName=; Nodes are those it names.
	Scoped bool
	Nodes  []string

	AutoDetect, Name, Type, Count, Cores, Links, Flags, UUID string
	// FileList is File= or, if Multiple is set, MultipleFiles=. Files is what it
	// names, unless FilesProblem says why Slurm stops at it.
	FileList     string
	Multiple     bool
	Files        []string
	FilesProblem string

	order int
}

// Global reports whether the line is AutoDetect= alone, for all nodes.
func (l *GresLine) Global() bool { return l.Pairs[0].Is("AutoDetect") }

// ReadGresConf reads the file at path. Relative includes are looked up in dir.
func ReadGresConf(files Files, path, dir string, version Version) (*GresConf, error) {
	return readGresConf(&reader{files: files, dir: dir}, path, version)
}

func readGresConf(r *reader, path string, version Version) (*GresConf, error) {
	conf := &GresConf{Path: path, byNode: map[string][]*GresLine{}}
	r.handle = func(s Statement) error {
		line, err := parseGresLine(r, s, version)
		if line != nil && err == nil {
			err = conf.add(line)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.Pos, err)
		}
		return nil
	}
	err := r.walk(path)
	conf.Errors = r.errors
	return conf, err
}

func (c *GresConf) add(line *GresLine) error {
	line.order = len(c.Lines)
	c.Lines = append(c.Lines, line)
	most := 0
	if !line.Scoped {
		c.shared = append(c.shared, line)
	}
	for _, node := range line.Nodes {
		if own := c.byNode[node]; len(own) == 0 || own[len(own)-1] != line {
			c.byNode[node] = append(own, line)
			most = max(most, len(own)+1)
		}
	}
	if most+len(c.shared) > maxLinesPerNode {
		return fmt.Errorf("a node is past the limit of %d lines", maxLinesPerNode)
	}
	return nil
}

// For returns the lines that apply to a node, in the file's order.
func (c *GresConf) For(node string) []*GresLine {
	lines := slices.Concat(c.shared, c.byNode[node])
	slices.SortFunc(lines, func(a, b *GresLine) int { return a.order - b.order })
	return lines
}

// Nodes returns every node that a NodeName= names.
func (c *GresConf) Nodes() []string {
	nodes := make([]string, 0, len(c.byNode))
	for node := range c.byNode {
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, hostlist.Compare)
	return nodes
}

var gresKeys = []string{"Name", "Type", "File", "MultipleFiles", "Count", "Cores", "Links", "Flags", "AutoDetect", "Files", "Link", "CPUs"}

// parseGresLine returns nil for a line that is no gres.conf line at all.
func parseGresLine(r *reader, s Statement, version Version) (*GresLine, error) {
	line, pairs := &GresLine{Statement: s}, s.Pairs
	switch first := pairs[0]; {
	case first.Is("NodeName"):
		var err error
		// Slurm takes a malformed list to name no node.
		if line.Nodes, err = r.expand(first.Value); errors.Is(err, hostlist.ErrTooLong) {
			return nil, err
		}
		line.Scoped, pairs = true, pairs[1:]
	case first.Is("AutoDetect") && len(pairs) > 1:
		r.fail(s.Pos, "AutoDetect= is followed by other keys", "put it on a line of its own, or start the line with NodeName=")
		return nil, nil
	case first.Is("GresTypes", "Gres"):
		r.fail(s.Pos, first.Key+"= belongs in slurm.conf", "move it there")
		return nil, nil
	case !first.Is("Name", "AutoDetect"):
		r.fail(s.Pos, "the line starts with "+first.Key+"=", "start it with Name= or NodeName=")
		return nil, nil
	}

	last := func(keys ...string) string {
		for _, key := range keys {
			for _, p := range slices.Backward(pairs) {
				if p.Is(key) {
					return p.Value
				}
			}
		}
		return ""
	}
	for _, p := range pairs {
		switch {
		case p.Is(gresKeys...), p.Is("UUID") && version >= V2611:
		case p.Is("NodeName"):
			r.fail(s.Pos, "NodeName= is not the line's first key", "move it to the front")
		case p.Is("UUID"):
			r.fail(s.Pos, "UUID= is unknown before Slurm "+V2611.String(), "remove it, and use `gresgen task-prolog` for MIG UUIDs")
		default:
			r.fail(s.Pos, p.Key+"= is no gres.conf key", "did you mean "+text.Nearest(p.Key, gresKeys)+"=?")
		}
	}
	line.AutoDetect, line.Name, line.Type, line.Count = last("AutoDetect"), last("Name"), last("Type"), last("Count")
	line.Cores, line.Links, line.Flags, line.UUID = last("Cores", "CPUs"), last("Link", "Links"), last("Flags"), last("UUID")
	if s.Pairs[0].Is("Name") {
		line.Name = s.Pairs[0].Value
	}
	return line, line.setFiles(r, last("File", "Files"), last("MultipleFiles"))
}

func (l *GresLine) setFiles(r *reader, single, multiple string) error {
	if l.FileList, l.Multiple = single, multiple != ""; l.Multiple {
		l.FileList = multiple
	}
	files, err := r.expand(l.FileList)
	switch {
	case errors.Is(err, hostlist.ErrTooLong):
		return err
	case len(files) > maxFilesPerLine:
		return fmt.Errorf("%s is past the limit of %d files on a line", text.Quote(l.FileList), maxFilesPerLine)
	case err != nil:
		l.FilesProblem = err.Error()
	case single != "" && l.Multiple:
		l.FilesProblem = "the line has both File= and MultipleFiles="
	case l.Multiple && len(files) < 2:
		l.FilesProblem = "MultipleFiles= names only one file"
	}
	l.Files = files
	return nil
}

// Devices returns the number of devices that the line's files stand for.
func (l *GresLine) Devices() uint64 {
	if l.Multiple {
		return 1
	}
	return uint64(len(l.Files))
}

// amount returns how much of its GRES the line gives.
func (l *GresLine) amount() uint64 {
	if n, ok := ParseCount(l.Count); ok && l.Count != "" {
		return n
	}
	return max(l.Devices(), 1)
}

// Detector is a value of AutoDetect=. The zero value is an absent or unknown one.
type Detector string

// The detectors that matter here. Other vendors' keep their own names.
const (
	DetectOff    Detector = "off"
	DetectNVML   Detector = "nvml"
	DetectNVIDIA Detector = "nvidia"
	DetectFull   Detector = "full"
)

// ParseDetector reads AutoDetect='s value, in which Slurm only looks for a word.
func ParseDetector(value string, version Version) Detector {
	value = strings.ToLower(value)
	for _, known := range []struct {
		Detector
		since Version
	}{{DetectFull, V2605}, {DetectNVML, 0}, {"rsmi", 0}, {"oneapi", 0}, {"nrt", V2311}, {DetectNVIDIA, V2411}} {
		if version >= known.since && strings.Contains(value, string(known.Detector)) {
			return known.Detector
		}
	}
	if value == string(DetectOff) {
		return DetectOff
	}
	return ""
}

// On reports whether the detector looks for GPUs.
func (d Detector) On() bool { return d != "" && d != DetectOff }

// NVIDIA reports whether the detector finds NVIDIA's GPUs.
func (d Detector) NVIDIA() bool { return d == DetectNVML || d == DetectNVIDIA || d == DetectFull }

// DetectorOf returns the detector in force under a node's lines, and the line
// that sets it. The node's own setting beats the global one.
func DetectorOf(lines []*GresLine, version Version) (detector Detector, from *GresLine) {
	for _, line := range lines {
		if line.Global() {
			detector, from = ParseDetector(line.AutoDetect, version), line
		} else if own := ParseDetector(line.AutoDetect, version); line.Scoped && own != "" {
			return own, line
		}
	}
	return detector, from
}
