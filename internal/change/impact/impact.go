// Package impact compares a site before and after a change of its files. It says what
// the change does, and leaves it to package verdict whether that is acceptable.
package impact

import (
	"iter"
	"slices"

	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// Kind is one way in which a change can affect a node or the site.
type Kind int

// The kinds. Package verdict says what each command does about them.
const (
	// Of the node lines.
	NodeAdded Kind = iota
	NodeDropped
	GresChanged
	CountsChanged
	KeysLost
	FeaturesChanged
	FeaturesLost
	FeaturesStale
	// Of a node's lines in gres.conf.
	LinesChanged
	LinesGiveOtherGres
	DetectorReplaced
	PluginLost
	NeedsLinks
	NeedsParameters
	NeedsOtherSockets
	SocketsUnconfirmed
	// Of the devices that Slurm has.
	DevicesChanged
	TypeMapChanged
	TypeRenamed
	TypeRemoved
	Renumbered
	PlacementGained
	PlacementChanged
	LinksDropped
	LinksLost
	SharesMoved
	UUIDsLost
	FenceDropped
	PlaceOnManyNodes
	// Of the rest of the site.
	OtherNodeChanged
	GresTypesChanged
	StatementLost
	PriceChanged
	TypeUnpriced
	PartitionLeft
	PartitionJoined
	// Of what check finds.
	NewRefusal
	NewError
	NewWarning
	OldError
	OldWarning
	// Of a file that is replaced as a whole.
	FileUnfit
	FileWarning
)

// Effect is one thing that a change does. Nodes with the same effect share it.
type Effect struct {
	Kind Kind
	// What says it in words. Old and New are the values, where those help.
	What, Old, New string
	// Fix is what the admin can do about it, if anything.
	Fix string
}

// Impact is all that a change does.
type Impact struct {
	// Before and After are nil where the text is not a part of any site.
	Before, After *slurm.Site
	// HasOwnGresConf marks the nodes that read another gres.conf than this one.
	HasOwnGresConf map[string]bool
	// Restarts has each node that the change is meant for.
	Restarts map[string]Restart
	effects  hostlist.Groups[Effect]
}

// Add records an effect on some nodes, or with none, on the site.
func (i *Impact) Add(effect Effect, nodes ...string) { i.effects.Add(effect, nodes...) }

// Effects yields each effect with its nodes.
func (i *Impact) Effects() iter.Seq2[Effect, hostlist.Group] { return i.effects.All() }

// Has reports whether there is an effect of any of these kinds.
func (i *Impact) Has(kinds ...Kind) bool {
	for effect := range i.Effects() {
		if slices.Contains(kinds, effect.Kind) {
			return true
		}
	}
	return false
}

// Of returns the effects of one kind.
func (i *Impact) Of(kind Kind) (effects []Effect) {
	for effect := range i.Effects() {
		if effect.Kind == kind {
			effects = append(effects, effect)
		}
	}
	return effects
}

// Nodes returns the nodes that have an effect of any of these kinds.
func (i *Impact) Nodes(kinds ...Kind) hostlist.Group {
	var all []string
	for effect, nodes := range i.Effects() {
		if slices.Contains(kinds, effect.Kind) {
			all = append(all, nodes...)
		}
	}
	return hostlist.Sorted(all)
}
