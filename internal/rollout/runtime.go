package rollout

import (
	"errors"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
)

// What admins have set with scontrol is noted before each restart of the controller, and put back at once.
// The settings that decide whether a job may start cannot wait even that long, and are obstacles.

// noteRunTimeSettings leaves out the prices that the wave itself changes.
func (w *wave) noteRunTimeSettings() {
	// An earlier restart has been cut off before it could put them back.
	if w.state.RunTimeSettings != nil {
		return
	}
	w.state.RunTimeSettings = control.SettingsOf(w.config, w.partitions, w.view.Nodes)
	for _, fresh := range w.after.Conf.Partitions() {
		isSame := func(old slurm.Partition) bool {
			return old.Name == fresh.Name && old.Prices.Value == fresh.Prices.Value
		}
		if !slices.ContainsFunc(w.before.Conf.Partitions(), isSame) {
			w.state.RepricedPartitions = append(w.state.RepricedPartitions, "PartitionName="+fresh.Name)
		}
	}
}

// lostSettings returns the updates that would put them back.
func (e *engine) lostSettings() ([]control.Update, error) {
	if err := inTurn(e.inspect, e.look); err != nil {
		return nil, err
	}
	updates := e.state.RunTimeSettings.UpdatesFrom(control.SettingsOf(e.config, e.partitions, e.view.Nodes))
	return slices.DeleteFunc(updates, func(update control.Update) bool {
		return update.Key == "TRESBillingWeights" && slices.Contains(e.state.RepricedPartitions, update.Owner)
	}), nil
}

// errSettingsLost ends the roll-out once, so that an admin hears of it.
var errSettingsLost = errors.New("the restart of the controller has changed settings, and the commands above could not put them back")

func (e *engine) putSettingsBack() error {
	if e.state.RunTimeSettings == nil {
		return nil
	}
	updates, err := e.lostSettings()
	for try := 0; try < tries && len(updates) > 0 && err == nil; try++ {
		for _, update := range updates {
			e.note("  " + update.String())
			// Only the result counts, since one update can settle another.
			_ = e.cluster.Update(e.ctx, update)
		}
		updates, err = e.lostSettings()
	}
	if err != nil {
		return err
	}
	e.state.RunTimeSettings = nil
	e.state.RepricedPartitions = nil
	if len(updates) == 0 {
		return nil
	}
	var commands []string
	for _, update := range updates {
		commands = append(commands, update.String())
	}
	e.say(strings.Join(commands, "\n"))
	return errSettingsLost
}
