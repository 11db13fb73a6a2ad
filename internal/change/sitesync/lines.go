package sitesync

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// What each of a node's lines must say. A line keeps every value that is true of its device and
// that nobody asks about. The plan has the values for the others, and for new lines.

// editLines works out the node's change in gres.conf.
func (n *node) editLines() {
	own := n.editorFor(n.table)
	n.lines = own.revise()
	n.keepsShares = own.keepsShares
	if shared, canShare := n.linesOfFollowedNode(own); canShare {
		n.lines = shared
	}

	change := edit.NodeChange{Node: n.Name, Revision: n.lines}
	change.Reminders = n.table.Reminders(n.hasLine, cmp.Or(n.policy.Fence, slurm.DefaultFence))
	if n.hadGPUs > 0 {
		change.Reminders = append(change.Reminders, slurm.Reminder{Kind: slurm.HadGPUs, GPUs: n.hadGPUs})
	}
	if !n.detects() {
		change.Detector = slurm.Detector(n.plan.AutoDetect)
	}
	had := n.model.Site.Gres.RemindersOf(n.Name)
	isUnwanted := func(line *slurm.ReminderLine) bool { return !slices.Contains(change.Reminders, line.Reminder) }
	sameReminders := len(had) >= len(change.Reminders) && !slices.ContainsFunc(had, isUnwanted)
	sameDetector := n.detects() || n.model.Detector.SameAs(change.Detector)
	if !n.lines.IsEmpty() || !sameReminders || !sameDetector {
		n.inGresConf = &change
	}
}

// linesOfFollowedNode lets a node that gains a device share the lines of the node that it follows, if
// those need no change for it. So a new node joins its twins, and undoing a change gives back the old text.
func (n *node) linesOfFollowedNode(own *lineEditor) (shared edit.Revision, canShare bool) {
	follows := n.table.Follows
	if !n.table.FollowsLayout || n.lines.IsEmpty() || n.detects() || !n.table.Style.WritesLike(follows) {
		return shared, false
	}
	theirs := n.editorFor(follows)
	ourLines := own.managedLines()
	theirLines := theirs.managedLines()
	// Lines in another paragraph are about another group of nodes, even if they say the same.
	isBesideTheirs := func(line *slurm.GresLine) bool {
		return slices.ContainsFunc(theirLines, func(other *slurm.GresLine) bool { return other.Paragraph == line.Paragraph })
	}
	isApart := n.table.IsConfigured() && len(ourLines) > 0 && !slices.ContainsFunc(ourLines, isBesideTheirs)
	// These are what lines can have without being untrue, and the node would gain or lose with them.
	differs := func(slot *devices.Slot) bool {
		other := theirs.slotFor(slot)
		needsAddress := slot.Use == devices.Fence && (slot.IsDecided || slot.Line().Address() != "")
		return needsAddress && other.Line().Address() == "" || other.Note != slot.Note ||
			other.Shares != uint64(n.plannedDevice(slot).Shares)
	}
	losesComment := func(line *slurm.GresLine) bool {
		hasSame := func(other *slurm.GresLine) bool { return other.Comment == line.Comment }
		return line.HasOwnComment() && !slices.ContainsFunc(theirLines, hasSame)
	}
	theirs.isRewritten = true
	if isApart || slices.ContainsFunc(ourLines, losesComment) || slices.ContainsFunc(n.table.Slots, differs) || !theirs.all().IsEmpty() {
		return shared, false
	}
	if hasOwnDetector(follows.Node) && !hasOwnDetector(n.model) && follows.Node.DetectorLine.Name == "" {
		theirLines = append(theirLines, follows.Node.DetectorLine)
	}
	return edit.Share(n.model.Site.Files, ourLines, theirLines), true
}

func hasOwnDetector(model *slurm.Node) bool {
	return model.DetectorLine != nil && model.DetectorLine.Scoped
}

// lineEditor compares the lines in one table with the node's plan. The table is the
// node's own, or that of the node which it follows.
type lineEditor struct {
	*node
	written *devices.Table
	// isRewritten says that the node's lines change anyway. Their addresses are then
	// made true, and their slices get all three files.
	isRewritten bool
	keepsShares bool

	// names has the name by which the lines know each of the driver's files.
	names map[string]string
	spell func(file string) string
}

func (n *node) editorFor(table *devices.Table) *lineEditor {
	e := &lineEditor{node: n, written: table, names: map[string]string{}}
	isStable := n.policy.DeviceNames == generator.NamesStable
	spelling := devfile.SpellingFor(isStable, n.policy.KeepNVML)
	if isStable && n.hadGPUs > 0 {
		spelling = devfile.Pinned
	}
	e.spell = spelling.Speller(n.Inv)
	if n.asked.AboutFileNames() && !n.detects() || n.model.Detects() && !n.detects() {
		return e
	}
	// Slurm compares files by their text, so a file keeps the name that the lines first give it.
	for _, slot := range slices.Backward(table.Written) {
		for i, name := range slot.Written.Files {
			if devfile.IsPinned(name) == (spelling == devfile.Pinned) {
				e.names[slot.Written.Real[i]] = name
			}
		}
	}
	return e
}

func (e *lineEditor) revise() edit.Revision {
	revision := e.all()
	// An old address alone is no reason to split a line that other nodes share.
	hasOwnOldAddress := func(slot *devices.Slot) bool {
		return slot.Written != nil && hasOldAddress(slot, slot.Written) || slot.Share != nil && hasOldAddress(slot, slot.Share)
	}
	if revision.IsEmpty() && !slices.ContainsFunc(e.written.Slots, hasOwnOldAddress) {
		return revision
	}
	e.isRewritten = true
	return e.all()
}

func hasOldAddress(slot *devices.Slot, record *slurm.Bound) bool {
	address := record.Line.Address()
	return address != "" && address != slot.Device.GPU.PCI && len(record.Line.Nodes) == 1 && !record.Detected
}

func (e *lineEditor) all() edit.Revision {
	revision := e.gpus()
	revision.Include(e.shares(!revision.IsEmpty()))
	revision.Include(e.fences())
	revision.Include(e.attrs())
	return revision
}

// managedLines returns the lines that are about the node's GPUs.
func (e *lineEditor) managedLines() []*slurm.GresLine {
	model := e.written.Node
	lines := slices.Concat(model.LinesOf(slurm.GPU), e.shareLines(), model.FenceLines())
	for _, attr := range e.plannedLines(isAttr) {
		lines = append(lines, model.LinesOf(attr.Name)...)
	}
	return lines
}

func (n *node) plannedLines(isWanted func(generator.Line) bool) []generator.Line {
	return slices.DeleteFunc(slices.Clone(n.plan.Lines), func(line generator.Line) bool { return !isWanted(line) })
}

func isShare(line generator.Line) bool { return slurm.IsShare(line.Name) }
func isAttr(line generator.Line) bool  { return !isShare(line) && line.File+line.MultipleFiles == "" }

// slotFor returns the slot that this editor's table has for one of the node's own devices.
func (e *lineEditor) slotFor(own *devices.Slot) *devices.Slot {
	return cmp.Or(e.written.SlotOf(own.Device), &devices.Slot{Device: own.Device, Number: -1})
}

// recordFor returns what a line says of a device, with the files that lead to it now. Written may be nil.
func (e *lineEditor) recordFor(slot *devices.Slot, written *slurm.Bound) edit.Record {
	record := edit.Record{Multiple: slot.Device.Slice != nil}
	files := slot.Device.Files()
	if written != nil {
		record = edit.AsWritten(written.Record)
		isOthers := func(file string) bool { return !slices.Contains(files, file) }
		hasAll := len(written.Real) == len(files) && written.Multiple == (slot.Device.Slice != nil)
		switch hasMoved := slices.ContainsFunc(written.Real, isOthers); {
		// Slurm discards a share line with MultipleFiles=, so a slice that has one keeps a single cap on both lines.
		case hasMoved && e.hasShareByCap(slot):
			files = []string{slot.Device.Slice.GPUInstanceCap}
		case hasMoved, e.isRewritten && !hasAll && !e.hasShareByCap(slot):
			record.Multiple = slot.Device.Slice != nil
		default:
			files = written.Real
		}
	}
	record.Files = make([]string, len(files))
	for i, file := range files {
		record.Files[i] = cmp.Or(e.names[file], e.spell(file))
	}
	if written == nil || e.isRewritten || record.Address == "" {
		record.Address = slot.Device.GPU.PCI
	}
	return record
}

func (e *lineEditor) hasShareByCap(slot *devices.Slot) bool {
	return slot.Device.Slice != nil && slot.Use == devices.Offer && slot.Share != nil && slot.Share.ListsSlice() && !slot.Share.Multiple
}

func (e *lineEditor) reviseLines(old []*slurm.GresLine, records []edit.Record, inOrder bool) edit.Revision {
	return edit.Revise(e.model.Site.Files, old, records, inOrder)
}

func (e *lineEditor) fences() edit.Revision {
	var records []edit.Record
	for _, own := range e.table.Slots {
		if e.plannedDevice(own).State != generator.Fenced {
			continue
		}
		name := cmp.Or(e.policy.Fence, slurm.DefaultFence)
		var record edit.Record
		if slot := e.slotFor(own); slot.HasFence() {
			record = e.recordFor(own, slot.Written)
			record.Cores = e.coresIfAccepted(record.Cores)
			name = cmp.Or(e.asked.Fence, e.model.Site.SpellingOf(record.Name))
		} else {
			record = e.recordFor(own, nil)
			record.Flags = "explicit"
		}
		record.Name = name
		record.Note = own.Note
		records = append(records, record)
	}
	e.makeAlike(records, "explicit")
	revision := e.reviseLines(e.written.Node.FenceLines(), records, false)
	// A fence under nic comes after the real network cards, which so keep their numbers.
	for i, added := range revision.Add {
		if others := e.written.Node.LinesOf(added.Name); added.Line == nil && len(others) > 0 {
			revision.Add[i].Line = others[len(others)-1]
		}
	}
	return revision
}

// coresIfAccepted drops a value of Cores= for which Slurm would refuse the node, on a line that needs none.
func (e *lineEditor) coresIfAccepted(cores string) string {
	if cores == "" || e.model.FaultOfCores(cores) != slurm.CoresAccepted {
		return ""
	}
	return cores
}

// makeAlike gives the lines of one GRES what Slurm wants to be the same on all: a type or none, and their flags.
// A line may inherit its flags from the one before it, so they may differ only while no line comes or goes.
func (e *lineEditor) makeAlike(records []edit.Record, flags string) {
	if len(records) == 0 {
		return
	}
	model := e.written.Node
	first := records[0]
	hasNoFlags := func(r edit.Record) bool { return r.Flags == "" }
	hasFlags := func(line *slurm.GresLine) bool { return line.Flags != "" && len(line.Files) > 0 }
	mayInherit := slices.ContainsFunc(records, hasNoFlags) && slices.ContainsFunc(model.LinesOf(first.Name), hasFlags)
	differ := slices.ContainsFunc(records, func(r edit.Record) bool { return r.Flags != first.Flags })
	isRefused := slices.ContainsFunc(model.Clashes, func(clash slurm.Clash) bool { return clash.Line.Is(first.Name) }) ||
		slices.ContainsFunc(records, func(r edit.Record) bool { return slurm.ParseFlags(r.Flags).IsContradictory() })
	isUntyped := slices.ContainsFunc(records, func(r edit.Record) bool { return r.Type == "" })
	for i := range records {
		if isUntyped {
			records[i].Type = ""
		}
		if isRefused || e.isRewritten && (differ || mayInherit) {
			records[i].Flags = flags
		}
	}
}

func (e *lineEditor) attrs() (revision edit.Revision) {
	model := e.written.Node
	for _, wanted := range e.plannedLines(isAttr) {
		old := model.LinesOf(wanted.Name)
		count, _ := slurm.ParseCount(wanted.Count)
		isInGres := len(old) == 0 && model.Def.Offers.Of(wanted.Name).Total() == count
		if !isInGres && (len(old) != 1 || !saysTotal(old[0], wanted)) {
			revision.Include(e.reviseTotal(old, wanted))
		}
	}
	return revision
}

// reviseTotal makes one line without files of some lines.
func (e *lineEditor) reviseTotal(old []*slurm.GresLine, total generator.Line) edit.Revision {
	record := edit.Record{Values: edit.Values{Name: total.Name, Count: total.Count, Flags: total.Flags}, Fact: total.Comment}
	if len(old) > 0 {
		record.Old = old[0]
	}
	return e.reviseLines(old, []edit.Record{record}, false)
}

func saysTotal(line *slurm.GresLine, total generator.Line) bool {
	count, _ := slurm.ParseCount(total.Count)
	return line.Name == total.Name && line.Files == nil && line.Type == "" && line.Amount() == count
}
