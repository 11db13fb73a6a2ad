package sitesync

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/change/impact"
	"gresgen/internal/check"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/notice"
	"gresgen/internal/policy"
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
	// similar is the line of the node that a new node follows, or nil.
	similar *slurm.NodeDef
	// newNames are the node's GRES that GresTypes= lacks.
	newNames []string
	// inGresConf is nil if nothing changes there.
	inGresConf *edit.NodeChange
	// gres and features are the new values of those keys.
	gres, features string
	// planned is the node line that the hardware and the policy give.
	planned generator.Node
	// featurePrefix starts the features that are sync's. It is "" if none was asked for.
	featurePrefix string
}

func (c *change) changesGres() bool { return c.gres != c.def.Gres.Value }

func (c *change) changesFeatures() bool { return c.features != c.def.Text("Features") }

func (c *change) isEmpty() bool {
	return !c.isNew && c.inGresConf == nil && !c.changesGres() && !c.changesFeatures() && c.newNames == nil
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
	model *slurm.Node
	table *devices.Table
	asked policy.Asked
	// like is the line of the node that --like names, or nil.
	like *slurm.NodeDef

	// policy is what is asked over what the table has, and plan is the generator's answer to it.
	policy      generator.Policy
	plan        generator.Group
	planNotices []generator.Notice
	// coresDoNotFit says that Cores= is left out only because of the node line.
	coresDoNotFit bool
	// whyExplicit says why the node has to do without AutoDetect, where that was not asked for.
	whyExplicit string
	// hadGPUs is set while a GPU that has no line may come back.
	hadGPUs int
	lines   edit.Revision
	// keepsShares says that the node's shares stay as they are written.
	keepsShares bool

	usage   selector.Usage
	notices []notice.Notice
	// remainingErrors are those of a node that does not change.
	remainingErrors []check.Finding
	err             error
}

// planNode works out one node's change. The plan is not verified by itself: check judges the files that come of it.
func (s *syncer) planNode(target slurm.Target) *node {
	asked, err := s.Asked(target)
	if err != nil {
		return &node{err: err}
	}
	model := s.modeled.Resolve(target)
	n := s.decide(model, asked)
	if why, needsLines := n.needsExplicitLines(); needsLines {
		asked.ExplicitLines = true
		n = s.decide(model, asked)
		n.whyExplicit = why
	}
	n.err = cmp.Or(n.refuseImpossible(), n.err)
	if n.err != nil {
		return n
	}

	n.awaitMissingGPUs()
	n.editLines()
	n.gres = n.newGres()
	n.features = n.newFeatures()
	if n.similar != nil && n.changesGres() && n.getsGresOf(n.similar) {
		// The same spelling lets the two lines join.
		n.gres = n.similar.Gres.Value
	}
	for _, name := range n.plannedGres().Names() {
		if !slices.Contains(s.Site.GresTypes, name) {
			n.newNames = append(n.newNames, name)
		}
	}
	s.tell(n)
	if n.isEmpty() {
		n.remainingErrors = check.OfNode(model).Errors()
	}
	return n
}

// decide settles the use, type and shares of each of a node's devices.
func (s *syncer) decide(model *slurm.Node, asked policy.Asked) *node {
	n := &node{model: model, table: devices.Bind(model), like: s.Site.Conf.Def(s.Like), usage: selector.Usage{}}
	n.change = &change{Target: model.Target, def: model.Def, isNew: s.Site.Conf.Def(model.Name) == nil}
	if s.learned == nil {
		n.asked = asked
		n.table.Freeze()
	} else {
		s.learned.DropUntrueTypes(n.table)
		n.askUses(asked)
		s.learned.Fill(n.table, devices.FillOptions{Like: s.Like, ExplicitLines: asked.ExplicitLines})
	}
	n.err = n.askTheRest()
	if follows := n.table.Follows; follows != nil {
		n.similar = follows.Node.Def
	}
	return n
}

func (n *node) detects() bool { return n.table.Style.Detects }

func (n *node) plannedGres() slurm.Gres {
	gres, _ := slurm.ParseGres(n.planned.Gres)
	return gres
}

// awaitMissingGPUs records how many GPUs the node had. Stable names count GPUs in bus order, so one that
// comes back would shift them. Until then the lines use names that exist only for the GPUs that are here now.
// With minor names, check stops the node when a GPU comes back that has no line.
func (n *node) awaitMissingGPUs() {
	if n.isNew || n.SharesInventory || n.detects() {
		return
	}
	// A lost GPU that has no fence would be open to every job once it answers again.
	isLeftOut := func(slot *devices.Slot) bool {
		return slot.Fault != nil && slot.Fault.Kind == inventory.FaultLost && !n.hasLine(slot)
	}
	if count := n.table.Count(); count.IsShort() || slices.ContainsFunc(n.table.Slots, isLeftOut) {
		n.hadGPUs = count.Most
	}
}

// plannedDevice returns what the generator has made of a slot's device. It is zero for a GPU that is gone.
func (n *node) plannedDevice(slot *devices.Slot) generator.Device {
	for _, d := range n.plan.Devices {
		if d.PCI == slot.Device.GPU.PCI && (slot.Device.Slice == nil || d.UUID == slot.Device.UUID()) {
			return d
		}
	}
	return generator.Device{}
}

// hasLine reports whether a device gets a gpu or fence line.
func (n *node) hasLine(slot *devices.Slot) bool {
	state := n.plannedDevice(slot).State
	return state == generator.Scheduled || state == generator.Fenced
}
