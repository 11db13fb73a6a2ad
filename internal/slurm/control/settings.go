package control

import (
	"context"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// What an admin can set with scontrol, and a restart of the controller forgets.

// Settings has the values of each owner, which is "PartitionName=NAME", "NodeName=NAME", or "" for the cluster.
type Settings map[string]Fields

// followFromNodes are the keys of a partition that only sum its nodes up.
var followFromNodes = []string{"PartitionName", "Nodes", "NodeSets", "TotalCPUs", "TotalNodes", "TRES"}

// ownCommands are the settings of the cluster that `scontrol update` does not take.
var ownCommands = map[string]string{
	"SlurmctldDebug":           "setdebug",
	"DebugFlags":               "setdebugflags",
	"SlurmSchedLogLevel":       "schedloglevel",
	"FairShareDampeningFactor": "fsdampeningfactor",
}

// SettingsOf has every key of the partitions and of power saving, whichever a release has.
func SettingsOf(config Config, partitions []Partition, nodes map[string]Node) Settings {
	settings := Settings{"": {}}
	for key, value := range config.Fields {
		if strings.HasPrefix(key, "SuspendExc") || ownCommands[key] != "" {
			settings[""][key] = value
		}
	}
	for _, partition := range partitions {
		fields := maps.Clone(partition.Fields)
		maps.DeleteFunc(fields, func(key, _ string) bool { return slices.Contains(followFromNodes, key) })
		settings["PartitionName="+partition.Name] = fields
	}
	for name, node := range nodes {
		if node.CPUBind != "" {
			settings["NodeName="+name] = Fields{"CpuBind": node.CPUBind}
		}
	}
	return settings
}

// Update gives one setting an earlier value.
type Update struct{ Owner, Key, Value string }

// UpdatesFrom returns what turns the current settings into these. scontrol shows only one of some pairs of keys,
// such as DefMemPerCPU and DefMemPerNode, so those that were not shown are cleared first.
func (s Settings) UpdatesFrom(current Settings) (updates []Update) {
	for _, owner := range slices.Sorted(maps.Keys(s)) {
		if current[owner] == nil && strings.HasPrefix(owner, "PartitionName=") {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(current[owner])) {
			if _, wasShown := s[owner][key]; !wasShown && current[owner][key] != "" {
				updates = append(updates, Update{Owner: owner, Key: key})
			}
		}
		for _, key := range slices.Sorted(maps.Keys(s[owner])) {
			if key == "DebugFlags" {
				updates = append(updates, flagUpdates(slurm.Items(current[owner][key]), slurm.Items(s[owner][key]))...)
			} else if s[owner][key] != current[owner][key] {
				updates = append(updates, Update{Owner: owner, Key: key, Value: s[owner][key]})
			}
		}
	}
	return updates
}

// flagUpdates has one for each flag, since scontrol takes no more at a time.
func flagUpdates(current, wanted []string) (updates []Update) {
	for _, flag := range hostlist.Without(current, wanted) {
		updates = append(updates, Update{Key: "DebugFlags", Value: "-" + flag})
	}
	for _, flag := range hostlist.Without(wanted, current) {
		updates = append(updates, Update{Key: "DebugFlags", Value: "+" + flag})
	}
	return updates
}

func (u Update) args() []string {
	value := u.Value
	switch {
	case ownCommands[u.Key] != "":
		return []string{ownCommands[u.Key], value}
	// scontrol shows these otherwise than it takes them.
	case strings.Contains(u.Key, "MemPer") && (value == "" || value == "UNLIMITED"):
		value = "0"
	case value == "N/A":
		value = ""
	}
	return slices.DeleteFunc([]string{"update", u.Owner, u.Key + "=" + value}, func(word string) bool { return word == "" })
}

// String returns the command for an admin.
func (u Update) String() string {
	words := []string{"scontrol", "--"}
	for _, arg := range u.args() {
		words = append(words, text.ShellWord(arg))
	}
	return strings.Join(words, " ")
}

// Update runs one.
func (c Client) Update(ctx context.Context, update Update) error {
	// What follows "--" is not taken for an option.
	_, err := c.run(ctx, "scontrol", append([]string{"--"}, update.args()...)...)
	return err
}
