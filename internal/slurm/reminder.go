package slurm

import (
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/text/hostlist"
)

// Reminder is what an admin has decided about a GPU where no line can record it.
// gresgen keeps it in a comment of gres.conf, which Slurm ignores.
type Reminder struct {
	Decision Decision
	PCI      inventory.PCIAddress
	// Profile limits the decision to the GPU's slices of this profile that have no line. It may be empty.
	Profile string
	// Fence is the GRES that an excluded GPU goes back into, or "" for the default.
	Fence string
	// GPUs is set in place of PCI for HadGPUs.
	GPUs int
}

// Decision is the key under which a reminder has its address.
type Decision string

// The decisions, named after their flags.
const (
	// Exclude is for a fenced GPU that has no file at the moment.
	Exclude Decision = "Exclude"
	Omit    Decision = "Omit"
	// HadGPUs is no decision of an admin's. It stays until all of a node's GPUs are back, and keeps stable names pinned.
	HadGPUs Decision = "HadGPUs"
)

const reminderStart = "# gresgen: "

// ReminderLine is a reminder in a file, with the nodes that it is for.
type ReminderLine struct {
	Statement
	Reminder
	Nodes []string
}

// CommentFor returns the reminder as a line of gres.conf.
func (r Reminder) CommentFor(nodes []string) string {
	comment := reminderStart + "NodeName=" + hostlist.Compress(nodes) + " " + string(r.Decision) + "=" + string(r.PCI)
	if r.Decision == HadGPUs {
		comment += strconv.Itoa(r.GPUs)
	}
	if r.Fence != "" {
		comment += " Fence=" + r.Fence
	}
	if r.Profile != "" {
		comment += " Profile=" + r.Profile
	}
	return comment
}

// addReminder reads a comment that stands alone. One that is not a whole reminder is only a comment.
func (c *GresConf) addReminder(r *reader, statement Statement) {
	code, isOurs := strings.CutPrefix(statement.Comment, reminderStart)
	if !isOurs {
		return
	}
	statement.Pairs, _ = cutPairs(code)
	nodes, _ := r.expand(statement.Value("NodeName"))
	reminder, isWhole := reminderIn(statement)
	if !isWhole || len(nodes) == 0 {
		return
	}
	line := &ReminderLine{Statement: statement, Reminder: reminder, Nodes: nodes}
	c.Reminders = append(c.Reminders, line)
	for _, node := range nodes {
		c.remindersByNode[node] = append(c.remindersByNode[node], line)
	}
}

func reminderIn(statement Statement) (reminder Reminder, isWhole bool) {
	for _, decision := range []Decision{Exclude, Omit} {
		if pci, err := inventory.ParsePCIAddress(statement.Value(string(decision))); err == nil {
			return Reminder{
				Decision: decision,
				PCI:      pci,
				Profile:  statement.Value("Profile"),
				Fence:    statement.Value("Fence"),
			}, true
		}
	}
	count, err := strconv.Atoi(statement.Value(string(HadGPUs)))
	return Reminder{Decision: HadGPUs, GPUs: count}, err == nil
}

// RemindersOf returns the reminders about one node.
func (c *GresConf) RemindersOf(node string) []*ReminderLine { return c.remindersByNode[node] }
