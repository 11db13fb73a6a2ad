package verdict

import (
	"slices"

	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
)

// outcome is what a command does about an effect.
type outcome int

const (
	pass outcome = iota + 1
	hint
	warn
	// force keeps the old files, unless --force is given.
	force
	// forceOrScript is force, except in a script, which reserves the nodes while it changes them.
	forceOrScript
	// warnAndForce is force that also warns where nothing is written.
	warnAndForce
	refuse
)

// Command is a way in which Slurm's files are changed. The three below are the only place that
// says whether a change is acceptable.
type Command struct {
	outcomes map[outcome][]impact.Kind
	// otherwise is the outcome of every kind of effect that is not listed.
	otherwise outcome
	// heading and endings frame the report on a change that needs --force.
	heading string
	endings []string
}

// Sync edits the files, or prints the patch for that. It refuses whatever it is not meant to do,
// such as to change another node, a node's CPUs or a price, or to bring a new error.
var Sync = Command{
	outcomes: map[outcome][]impact.Kind{
		pass: {
			impact.NodeAdded, impact.FeaturesChanged, impact.LinesChanged, impact.LinesGiveOtherGres,
			impact.DetectorReplaced, impact.NeedsLinks, impact.NeedsOtherSockets, impact.SocketsUnconfirmed,
			impact.DevicesChanged, impact.TypeMapChanged, impact.Renumbered, impact.PlacementGained,
			impact.PlacementChanged, impact.SharesMoved, impact.GresTypesChanged, impact.StatementLost,
			impact.OldWarning,
		},
		hint: {impact.TypeRenamed, impact.PartitionJoined},
		warn: {
			impact.FeaturesLost, impact.FeaturesStale, impact.PluginLost, impact.NeedsParameters, impact.TypeRemoved,
			impact.LinksDropped, impact.UUIDsLost, impact.FenceDropped, impact.TypeUnpriced, impact.PartitionLeft,
			impact.NewWarning, impact.OldError,
		},
		force:         {impact.LinksLost},
		warnAndForce:  {impact.PlaceOnManyNodes},
		forceOrScript: {impact.GresChanged},
	},
	otherwise: refuse,
	heading:   "nothing is written, since the change needs your decision",
	endings:   []string{"make sure that this is meant and that no GPU is missing, and run this again with --force"},
}

// Migrate edits gres.conf, and must leave Slurm with the devices and the slurm.conf that it has.
var Migrate = Command{
	outcomes: map[outcome][]impact.Kind{
		pass: {
			impact.LinesChanged, impact.LinesGiveOtherGres, impact.DetectorReplaced, impact.NeedsLinks,
			impact.NeedsOtherSockets, impact.SocketsUnconfirmed, impact.TypeMapChanged,
		},
		hint: {impact.PlacementGained},
		warn: {
			impact.PluginLost, impact.Renumbered, impact.PlacementChanged, impact.LinksDropped, impact.LinksLost,
			impact.SharesMoved, impact.UUIDsLost, impact.NewWarning, impact.OldError, impact.OldWarning,
		},
	},
	otherwise: refuse,
}

// Output replaces one file. It cannot make the others follow, so it keeps the file wherever they would have to.
var Output = Command{
	outcomes: map[outcome][]impact.Kind{
		pass: {
			impact.NodeAdded, impact.FeaturesChanged, impact.FeaturesStale, impact.LinesChanged, impact.PluginLost,
			impact.NeedsLinks, impact.NeedsParameters, impact.DevicesChanged, impact.TypeMapChanged,
			impact.TypeRenamed, impact.TypeRemoved, impact.PlacementGained, impact.PlacementChanged,
			impact.LinksDropped, impact.SharesMoved, impact.UUIDsLost, impact.FenceDropped, impact.OtherNodeChanged,
			impact.GresTypesChanged, impact.PartitionJoined, impact.NewWarning, impact.OldError, impact.OldWarning,
		},
		warn: {
			impact.SocketsUnconfirmed, impact.Renumbered, impact.LinksLost, impact.PriceChanged, impact.TypeUnpriced,
			impact.PartitionLeft, impact.FileWarning,
		},
	},
	otherwise: force,
	heading:   "the old file is kept, since the new text would break or lose something",
	endings: []string{
		"to change only what is out of date, in slurm.conf too, and get the steps that roll it out, use `gresgen sync`",
		"to replace the file anyway, make sure that no GPU or node is missing, make Slurm's other files " +
			"agree with it, and run this again with --force; then, on idle nodes: " + slurm.RestartOrder,
	},
}

func (c Command) outcomeOf(kind impact.Kind) outcome {
	for outcome, kinds := range c.outcomes {
		if slices.Contains(kinds, kind) {
			return outcome
		}
	}
	return c.otherwise
}
