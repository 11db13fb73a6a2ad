package sitesync

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// change is what has to change for one node. It is kept for a whole fleet, so it
// has neither the node's model nor its plan.
type change struct {
	slurm.Target
	// def is the node's line today. isNew says that it is made up, since slurm.conf has none.
	def   *slurm.NodeDef
	isNew bool
	// similar is the line of the nodes that a new node follows, or nil.
	similar *slurm.NodeDef
	// inGresConf is nil if nothing changes there.
	inGresConf *edit.NodeChange
	// gres and features are the new values of those keys.
	gres, features string
	// planned is the node line that the hardware and the policy give.
	planned generator.Node
	// featurePrefix starts the features that are sync's. It is "" if none was asked for.
	featurePrefix string
}

func (c *change) changesGres() bool     { return c.gres != c.def.Gres.Value }
func (c *change) changesFeatures() bool { return c.features != c.def.Text("Features") }

func (c *change) isEmpty() bool {
	return !c.isNew && c.inGresConf == nil && !c.changesGres() && !c.changesFeatures()
}

func subjectsOf(changes []*change) []impact.Subject {
	subjects := make([]impact.Subject, len(changes))
	for i, c := range changes {
		subjects[i] = impact.Subject{Target: c.Target, Needs: c.planned.Needs, IsFirst: c.isNew}
	}
	return subjects
}

// node is one node while its change is worked out.
type node struct {
	*change
	intent
	model *slurm.Node
	plan  generator.Group
	// notices are the plan's.
	notices []generator.Notice
	lines   edit.Revision
	// hadGPUs is set while a GPU that has no line may come back.
	hadGPUs int
}

// planNode works out one node's change. The plan is not verified by itself: check judges the files that come of it.
func (s *syncer) planNode(model *slurm.Node) (*node, error) {
	n := &node{model: model}
	n.change = &change{Target: model.Target, def: model.Def, isNew: s.Site.Conf.Def(model.Name) == nil}
	var err error
	n.intent, err = s.intentFor(n)
	if err != nil {
		return nil, err
	}
	plan, err := generator.Generate(n.Inv, n.settings.Policy)
	if err != nil {
		return nil, err
	}
	n.plan = plan.Groups[0]
	n.notices = plan.Notices
	n.planned = plan.Nodes[0]
	n.similar = n.chosen.Similar
	if len(n.settings.Features) > 0 {
		n.featurePrefix = cmp.Or(n.settings.FeaturePrefix, slurm.DefaultFeaturePrefix)
	}
	if !n.detects {
		n.awaitMissingGPUs()
		n.keepUUIDs()
		n.setLines(n.reconcile(model))
	}
	n.gres = n.newGres()
	n.features = n.newFeatures()
	return n, nil
}

// keepUUIDs is for a node of whole GPUs, whose lines the generator gives no UUID= by itself.
func (n *node) keepUUIDs() {
	if !n.chosen.HasUUIDs() || n.SharesInventory || slices.ContainsFunc(n.plan.Lines, isSlice) {
		return
	}
	for i := range n.plan.Lines {
		line := &n.plan.Lines[i]
		at := slices.IndexFunc(n.plan.Devices, func(d generator.Device) bool { return d.PCI == line.PCI })
		if !isGPU(*line) || at < 0 {
			continue
		}
		line.UUID = n.plan.Devices[at].UUID
		if n.chosen.GivesUUIDs() {
			line.Flags += ",env_uuid"
		}
	}
}

// setLines records a revision of the node's lines, with the detector and the reminders that go with the plan.
func (n *node) setLines(revision edit.Revision) {
	n.lines = revision
	wanted := edit.NodeChange{
		Node:      n.Name,
		Revision:  revision,
		Detector:  slurm.Detector(n.plan.AutoDetect),
		Reminders: n.reminders(),
	}
	had := n.model.Site.Gres.RemindersOf(n.Name)
	isUnwanted := func(line *slurm.ReminderLine) bool { return !slices.Contains(wanted.Reminders, line.Reminder) }
	sameReminders := len(had) >= len(wanted.Reminders) && !slices.ContainsFunc(had, isUnwanted)
	if !revision.IsEmpty() || !sameReminders || !n.model.Detector.SameAs(wanted.Detector) {
		n.inGresConf = &wanted
	}
}
