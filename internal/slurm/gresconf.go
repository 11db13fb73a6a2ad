package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// The limits on what gres.conf gives one node. Slurm itself stops at 1024 devices.
const (
	maxFilesPerLine = 4096
	maxLinesPerNode = 4096
)

// GresConf is a gres.conf with the files that it includes.
type GresConf struct {
	Reading
	Path string
	// Missing says that there is no such file.
	Missing bool
	// HasOtherVendors says that some line is about GPUs that are not NVIDIA's.
	HasOtherVendors bool
	Lines           []*GresLine
	Reminders       []*ReminderLine
	// BadReminders are the comments that are meant as reminders, and cannot be read.
	BadReminders []*ReminderLine
	// Comments are the others that have a line to themselves.
	Comments []Statement

	remindersByNode map[string][]*ReminderLine
	unscoped        []*GresLine
	byNode          map[string][]*GresLine
	// lastEnd is where the paragraph that is being read ends so far.
	lastEnd offset

	misspellingsOnce sync.Once
	misspellings     map[string]*Misspelling
}

type offset struct {
	file  string
	bytes int
}

// GresLine is one statement of gres.conf.
type GresLine struct {
	Statement
	*Meaning
	// Order is the line's place among all of gres.conf's, includes too.
	Order int
	// Paragraph is the same for lines that have no blank line or comment between them.
	Paragraph int
	// Scoped says that the line starts with NodeName=. Nodes are those it names.
	Scoped bool
	Nodes  []string

	address inventory.PCIAddress
	// Note is what an admin has written in the comment beside the address.
	Note string
}

// Meaning is what a line says, whichever nodes it is for. A fleet's lines
// say few different things, so equal ones share this, and it must not be changed.
type Meaning struct {
	Values
	// Files is what FileList names, unless FilesProblem says why Slurm stops at it.
	Files        []string
	FilesProblem string
}

// Values are those of a line's keys. A key that is not given is "".
type Values struct {
	AutoDetect, Name, Type, Count, Cores, Links, Flags, UUID string
	// FileList is File= or, if Multiple is set, MultipleFiles=.
	FileList string
	Multiple bool

	hasBothFileKeys bool
}

// Global reports whether the line is AutoDetect= alone, for all nodes.
func (l *GresLine) Global() bool { return l.Pairs[0].Is("AutoDetect") }

// Is reports whether the line defines the GRES with this name, in any letter case.
func (l *GresLine) Is(name string) bool { return strings.EqualFold(l.Name, name) }

func (l *GresLine) isOtherVendors() bool {
	detector := ParseDetector(l.AutoDetect, LastKnown())
	return detector.On() && !detector.NVIDIA() || l.Is(GPU) && slices.ContainsFunc(l.Files, devfile.IsOtherVendors)
}

// ReadGresConf reads the file at path. Dir is slurm.conf's directory.
func ReadGresConf(files Files, path, dir string, version Version) (*GresConf, error) {
	return readGresConf(&reader{files: files, dir: dir, version: version}, path)
}

func readGresConf(r *reader, path string) (*GresConf, error) {
	conf := &GresConf{Path: path, byNode: map[string][]*GresLine{}, remindersByNode: map[string][]*ReminderLine{}}
	r.meanings = map[Values]*Meaning{}
	r.handleComment = func(statement Statement) { conf.addComment(r, statement) }
	r.handle = func(statement Statement) error {
		if !startsGresLine(r, statement) {
			return nil
		}
		line, err := parseGresLine(r, statement)
		if err == nil {
			err = conf.add(line)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", statement.Pos, err)
		}
		return nil
	}
	err := r.walk(path)
	conf.Reading = r.Reading
	return conf, err
}

func (c *GresConf) add(line *GresLine) error {
	line.Order = len(c.Lines)
	line.Paragraph = line.Order
	if line.Order > 0 && c.lastEnd == (offset{line.File, line.Start}) {
		line.Paragraph = c.Lines[line.Order-1].Paragraph
	}
	c.lastEnd = offset{line.File, line.End}
	c.Lines = append(c.Lines, line)
	c.HasOtherVendors = c.HasOtherVendors || line.isOtherVendors()
	if !line.Scoped {
		c.unscoped = append(c.unscoped, line)
	}
	mostScoped := 0
	for _, node := range line.Nodes {
		own := c.byNode[node]
		namedTwice := len(own) > 0 && own[len(own)-1] == line
		if !namedTwice {
			c.byNode[node] = append(own, line)
			mostScoped = max(mostScoped, len(own)+1)
		}
	}
	if mostScoped+len(c.unscoped) > maxLinesPerNode {
		return fmt.Errorf("a node is past the limit of %d lines", maxLinesPerNode)
	}
	return nil
}

// For returns the lines that apply to a node, in the file's order.
func (c *GresConf) For(node string) []*GresLine {
	lines := slices.Concat(c.unscoped, c.byNode[node])
	slices.SortFunc(lines, func(a, b *GresLine) int { return a.Order - b.Order })
	return lines
}

// Unscoped returns the lines without NodeName=, which apply to every node.
func (c *GresConf) Unscoped() []*GresLine { return c.unscoped }

// Nodes returns every node that a NodeName= names.
func (c *GresConf) Nodes() []string {
	return slices.SortedFunc(maps.Keys(c.byNode), hostlist.Compare)
}

// startsGresLine reports whether a statement's first key can start a line, and
// records a syntax error if not.
func startsGresLine(r *reader, statement Statement) bool {
	switch first := statement.Pairs[0]; {
	case first.Is("AutoDetect") && len(statement.Pairs) > 1:
		r.fail(statement.Pos, "AutoDetect= is followed by other keys",
			"put it on a line of its own, or start the line with NodeName=")
	case first.Is("NodeName", "Name", "AutoDetect"):
		return true
	case first.Is("GresTypes", "Gres"):
		r.fail(statement.Pos, first.Key+"= belongs in slurm.conf", "move it there")
	default:
		r.fail(statement.Pos, "the line starts with "+first.Key+"=", "start it with Name= or NodeName=")
	}
	return false
}

func parseGresLine(r *reader, statement Statement) (*GresLine, error) {
	line := &GresLine{Statement: statement}
	single := statement.Value("File", "Files")
	multiple := statement.Value("MultipleFiles")
	values := Values{
		AutoDetect: statement.Value("AutoDetect"),
		Name:       statement.Value("Name"),
		Type:       statement.Value("Type"),
		Count:      statement.Value("Count"),
		Cores:      statement.Value("Cores", "CPUs"),
		Links:      statement.Value("Link", "Links"),
		Flags:      statement.Value("Flags"),
		UUID:       statement.Value("UUID"),
		FileList:   cmp.Or(multiple, single),
		Multiple:   multiple != "",

		hasBothFileKeys: single != "" && multiple != "",
	}
	switch first := statement.Pairs[0]; {
	case first.Is("Name"):
		values.Name = first.Value
	case first.Is("NodeName"):
		// To Slurm, a malformed list names no node.
		nodes, err := r.expand(first.Value)
		if errors.Is(err, hostlist.ErrTooLong) {
			return nil, err
		}
		line.Scoped = true
		line.Nodes = nodes
	}
	for _, pair := range statement.Pairs[1:] {
		checkGresKey(r, statement.Pos, pair)
	}
	var err error
	line.Meaning, err = r.meaningOf(values)
	if err == nil {
		line.readComment()
	}
	return line, err
}

func checkGresKey(r *reader, at Pos, pair Pair) {
	word, exists := GresKey.Find(pair.Key)
	switch {
	case pair.Is("NodeName"):
		r.fail(at, "NodeName= is not the line's first key", "move it to the front")
	case !exists:
		r.fail(at, pair.Key+"= is not a gres.conf key", howToFixKey(pair.Key, GresKey.Names(r.version)))
	case word.TooNewFor(r.version):
		fix := "remove it"
		if pair.Is("UUID") {
			fix += ", and use `gresgen task-prolog` for MIG UUIDs"
		}
		r.fail(at, word.Name+"= is unknown before Slurm "+word.Added.String(), fix)
	}
}

const howToWriteNoConsume = "write it in the node line's Gres=, as in Gres=scratch:no_consume:100"

// HowToFixFlag is for a word in Flags= that Slurm does not know.
func HowToFixFlag(flag string) string {
	if strings.EqualFold(flag, "no_consume") {
		return howToWriteNoConsume
	}
	return "did you mean " + text.Nearest(flag, FlagNames) + "?"
}

// howToFixKey suggests a known key only if it is near, since an admin may have meant a word that belongs elsewhere.
func howToFixKey(key string, known []string) string {
	nearest := text.Nearest(key, known)
	switch {
	case strings.EqualFold(key, "no_consume"):
		return howToWriteNoConsume
	case text.Distance(key, nearest) <= max(len(key), len(nearest))/2:
		return "did you mean " + nearest + "=?"
	case ParseFlags(key) != 0:
		return "write Flags=" + key + " in gres.conf"
	}
	return "remove it; the keys are " + text.List(known)
}

func (r *reader) meaningOf(values Values) (*Meaning, error) {
	// Each line counts toward the limit on names, whether its meaning is known or not.
	files, err := r.expand(values.FileList)
	switch {
	case errors.Is(err, hostlist.ErrTooLong):
		return nil, err
	case len(files) > maxFilesPerLine:
		const problem = "%s is past the limit of %d files on a line"
		return nil, fmt.Errorf(problem, text.Quote(values.FileList), maxFilesPerLine)
	case r.meanings[values] != nil:
		return r.meanings[values], nil
	}
	meaning := &Meaning{Values: values, Files: files}
	switch {
	case err != nil:
		meaning.FilesProblem = err.Error()
	case values.hasBothFileKeys:
		meaning.FilesProblem = "the line has both File= and MultipleFiles="
	case values.Multiple && len(files) < 2:
		meaning.FilesProblem = "MultipleFiles= names only one file"
	}
	r.meanings[values] = meaning
	return meaning, nil
}

// Devices returns the number of devices that the line's files stand for.
func (l *GresLine) Devices() uint64 {
	if l.Multiple {
		return 1
	}
	return uint64(len(l.Files))
}

// Amount returns how much of its GRES the line gives.
func (l *GresLine) Amount() uint64 {
	if count, ok := ParseCount(l.Count); ok && l.Count != "" {
		return count
	}
	return max(l.Devices(), 1)
}
