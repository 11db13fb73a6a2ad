package plan

// Setting is a variable at the top of a script.
type Setting struct {
	Name, Default, Comment string
	// IsForCommand says that it matters only under --run.
	IsForCommand bool
}

// DefaultStateDir holds the state and the log of each roll-out.
const DefaultStateDir = "/var/lib/gresgen"

// Settings lists them all. Their names are part of the compatibility promise.
var Settings = []Setting{
	// The limit must outlast the 90 seconds after which systemd kills a slurmd that does not stop.
	{Name: "PDSH", Default: "pdsh -K -u 120", Comment: "It must print each line after the whole name of its host, and give a hung host up."},
	{Name: "SLURMD_UNIT", Default: "slurmd", Comment: "The systemd unit of slurmd."},
	{Name: "SLURMCTLD_UNIT", Default: "slurmctld", Comment: "The systemd unit of slurmctld."},
	{Name: "SRUN_OPTIONS", Comment: "More options for the test jobs, such as --account=admin."},
	{Name: "TEST_USER", Comment: "The user who runs the test jobs, if root may not."},
	{Name: "SKIP_NODES", Comment: "Nodes to leave out. They keep their old lines."},
	{Name: "OTHER_HOSTS", Comment: "Other hosts that keep a copy of the files, such as login nodes."},
	{Name: "WAIT_SECONDS", Default: "120", Comment: "How long a daemon may take to come back."},
	{Name: "WAVE_SECONDS", Default: "3600", Comment: "The least time between restarts of the controller, except the first two and the last."},
	{Name: "MAX_NODES", Comment: "The most nodes that change at once. By default there is no limit."},
	{Name: "MAX_FAILURES", Comment: "It stops when more nodes than this have failed. By default that is 5% of them, and at least 1."},
	{Name: "AFTER_WAVE", Comment: "A command to run beside slurm.conf after each wave that changes the files. It gets $GRESGEN_ROLLOUT and $GRESGEN_NODES."},
	{Name: "WAIT_FOR_JOBS", Default: "yes", Comment: "With no, change the nodes that are empty now, and leave the others for a later run."},
	{Name: "STATE_DIR", Default: DefaultStateDir, Comment: "Where the roll-out keeps its state and its log."},
	{Name: "RUN_SECONDS", Default: "3600", Comment: "How long the command may take, with any reboot.", IsForCommand: true},
	{Name: "ACCEPT", Default: "no", Comment: "With yes, accept the first node's result unseen.", IsForCommand: true},
}
