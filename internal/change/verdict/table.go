package verdict

import "gresgen/internal/change/impact"

// Command is a way in which Slurm's files are changed.
type Command int

// The commands, in the order of the table's columns.
const (
	// Sync edits the files, or prints the patch for that.
	Sync Command = iota
	// Script is sync's patch in a script that holds the nodes while it changes them.
	Script
	// Migrate edits gres.conf, and must leave Slurm with the devices that it has.
	Migrate
	// Output replaces one file, and cannot make the others follow.
	Output
	commands
)

// outcome is what a command does about an effect.
type outcome int

const (
	pass outcome = iota + 1
	hint
	warn
	// force keeps the old files, unless --force is given.
	force
	refuse
)

// table is the only place that says whether a change is acceptable.
var table = [impact.Kinds][commands]outcome{
	// Sync, Script, Migrate, Output
	impact.NodeAdded:       {pass, pass, refuse, pass},
	impact.NodeDropped:     {refuse, refuse, refuse, force},
	impact.GresChanged:     {force, pass, refuse, force},
	impact.CountsChanged:   {refuse, refuse, refuse, force},
	impact.KeysLost:        {refuse, refuse, refuse, force},
	impact.FeaturesChanged: {pass, pass, refuse, pass},
	impact.FeaturesLost:    {warn, warn, refuse, force},
	impact.FeaturesStale:   {warn, warn, pass, pass},

	impact.LinesChanged:       {pass, pass, pass, pass},
	impact.LinesGiveOtherGres: {pass, pass, pass, force},
	impact.DetectorReplaced:   {pass, pass, pass, force},
	impact.PluginLost:         {warn, warn, warn, pass},
	impact.NeedsLinks:         {pass, pass, pass, pass},
	impact.NeedsParameters:    {warn, warn, warn, pass},
	impact.NeedsOtherSockets:  {pass, pass, pass, force},
	impact.SocketsUnconfirmed: {pass, pass, pass, warn},

	impact.DevicesChanged:   {pass, pass, refuse, pass},
	impact.TypeMapChanged:   {pass, pass, pass, pass},
	impact.TypeRenamed:      {hint, hint, refuse, pass},
	impact.TypeRemoved:      {warn, warn, refuse, pass},
	impact.Renumbered:       {pass, pass, warn, warn},
	impact.PlacementGained:  {pass, pass, hint, pass},
	impact.PlacementChanged: {pass, pass, warn, pass},
	impact.LinksDropped:     {warn, warn, warn, pass},
	impact.LinksLost:        {force, force, warn, warn},
	impact.SharesMoved:      {pass, pass, warn, pass},
	impact.UUIDsLost:        {warn, warn, warn, pass},
	impact.FenceDropped:     {warn, warn, warn, pass},

	impact.OtherNodeChanged: {refuse, refuse, refuse, pass},
	impact.GresTypesChanged: {pass, pass, refuse, pass},
	impact.StatementLost:    {pass, pass, refuse, force},

	impact.PriceChanged:    {refuse, refuse, refuse, warn},
	impact.TypeUnpriced:    {warn, warn, warn, warn},
	impact.PartitionLeft:   {warn, warn, refuse, warn},
	impact.PartitionJoined: {hint, hint, refuse, pass},

	impact.NewRefusal: {refuse, refuse, refuse, force},
	impact.NewError:   {refuse, refuse, warn, force},
	impact.NewWarning: {warn, warn, warn, pass},
	impact.OldError:   {warn, warn, warn, pass},
	impact.OldFinding: {pass, pass, warn, pass},

	impact.FileUnfit:   {refuse, refuse, refuse, force},
	impact.FileWarning: {warn, warn, warn, warn},
}
