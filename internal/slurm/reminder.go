package slurm

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

// Reminder is something about a node's GPUs that no line can record. gresgen keeps it
// in a comment of gres.conf, which Slurm ignores.
type Reminder struct {
	Kind ReminderKind
	PCI  inventory.PCIAddress
	// Profile limits the reminder to the GPU's slices of this profile that have no line. It may be empty.
	Profile string
	// Fence is the GRES that an excluded GPU goes back into, or "" for the default.
	Fence string
	// GPUs is set in place of PCI for HadGPUs.
	GPUs int
	// Note is what an admin has written about the GPU.
	Note string
}

// ReminderKind is the key under which a reminder has its value.
type ReminderKind string

// The kinds.
const (
	// Exclude is for a fenced GPU that has no file at the moment.
	Exclude ReminderKind = "Exclude"
	// Omit is for a GPU that is in no GRES on purpose.
	Omit ReminderKind = "Omit"
	// Absent only keeps the note of a GPU that is offered again when it comes back.
	Absent ReminderKind = "Absent"
	// HadGPUs stays until all of a node's GPUs are back, and keeps stable names pinned.
	HadGPUs ReminderKind = "HadGPUs"
)

// ReminderLine is a reminder in a file, with the nodes that it is for.
type ReminderLine struct {
	Statement
	Reminder
	Nodes []string
}

// CommentFor returns the reminder as a line of gres.conf, for the nodes in a hostlist.
func (r Reminder) CommentFor(nodes string) string {
	comment := "# gresgen: NodeName=" + nodes + " " + string(r.Kind) + "=" + string(r.PCI)
	if r.Kind == HadGPUs {
		comment += strconv.Itoa(r.GPUs)
	}
	if r.Fence != "" {
		comment += " Fence=" + r.Fence
	}
	if r.Profile != "" {
		comment += " Profile=" + r.Profile
	}
	if r.Note != "" {
		comment += " # " + r.Note
	}
	return comment
}

// reminderForm matches a comment that is meant as a reminder, however it is spaced. The colon
// may be missing only where NodeName= follows at once.
var reminderForm = text.LazyRegexp(`(?i)^[#\s]*gresgen(?:\s*:(.*nodename\s*=.*)|\s+(nodename\s*=.*))$`)

// addComment reads a comment that has a line to itself.
func (c *GresConf) addComment(r *reader, statement Statement) {
	// Text that was copied from a web page may have non-breaking spaces.
	comment := strings.ReplaceAll(statement.Comment, "\u00a0", " ")
	match := reminderForm().FindStringSubmatch(comment)
	if match == nil {
		c.Comments = append(c.Comments, statement)
		return
	}
	line := &ReminderLine{Statement: statement}
	isWhole := line.read(r, match[1]+match[2])
	if !isWhole || len(line.Nodes) == 0 {
		c.BadReminders = append(c.BadReminders, line)
		return
	}
	if c.lastEnd == (offset{line.File, line.Start}) {
		c.lastEnd.bytes = line.End
	}
	c.Reminders = append(c.Reminders, line)
	for _, node := range line.Nodes {
		c.remindersByNode[node] = append(c.remindersByNode[node], line)
	}
}

// read takes a reminder's keys from the start of code. What follows them is a note.
func (l *ReminderLine) read(r *reader, code string) (isWhole bool) {
	kinds := 0
	end := 0
	for _, span := range spansIn(code) {
		value := strings.TrimRight(span.Value, aroundNote)
		kind, isKind := reminderKindOf(span.Pair)
		var err error
		switch {
		case span.Is("NodeName"):
			l.Nodes, err = r.expand(value)
		case span.Is("Profile"):
			l.Profile = value
		case span.Is("Fence"):
			l.Fence = value
		case kind == HadGPUs:
			l.GPUs, err = strconv.Atoi(value)
		case isKind:
			l.PCI, err = inventory.ParsePCIAddress(value)
		default:
			return l.readNote(code[end:]) && kinds == 1
		}
		if err != nil {
			return false
		}
		if isKind {
			l.Kind = kind
			kinds++
		}
		end = span.End
	}
	return l.readNote(code[end:]) && kinds == 1
}

// readNote refuses a note that hides one of the keys, since that key would be ignored in silence.
func (l *ReminderLine) readNote(rest string) (isNote bool) {
	l.Note = strings.TrimRight(strings.TrimLeft(rest, aroundNote), space)
	if strings.HasPrefix(strings.TrimLeft(rest, space), "#") {
		return true
	}
	return !slices.ContainsFunc(strings.Fields(l.Note), func(word string) bool {
		key, _, isPair := strings.Cut(word, "=")
		_, isKind := reminderKindOf(Pair{Key: key})
		return isPair && (isKind || Pair{Key: key}.Is("NodeName", "Profile", "Fence"))
	})
}

func reminderKindOf(pair Pair) (ReminderKind, bool) {
	for _, kind := range []ReminderKind{Exclude, Omit, Absent, HadGPUs} {
		if pair.Is(string(kind)) {
			return kind, true
		}
	}
	return "", false
}

// RemindersOf returns the reminders about one node.
func (c *GresConf) RemindersOf(node string) []*ReminderLine { return c.remindersByNode[node] }
