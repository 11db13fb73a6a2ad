package rollout

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text/errlist"
)

// What names a type outside Slurm's files: pending jobs, and the limits of sacctmgr.

func (e *engine) typeUsers() (jobs []control.PendingJob, limits []control.Limit, err error) {
	cluster := ""
	if e.site.HasSlurmdbd() {
		cluster = e.site.Conf.Get("ClusterName").Value
	}
	err = e.retry(func() (err error) {
		jobs, limits, err = e.cluster.TypeUsers(e.ctx, cluster)
		return err
	})
	return jobs, limits, errlist.Prefix("cannot list the pending jobs and the limits", err)
}

// checkLimits keeps a renamed type from jobs until it has its old limits. They can be
// set only now, since slurmdbd learns a name when the controller starts with it.
func (w *wave) checkLimits() error {
	_, limits, err := w.typeUsers()
	if err != nil {
		return err
	}
	offered := w.after.Conf.TypesOn(w.nodes)
	var commands []string
	for _, old := range slices.Sorted(maps.Keys(w.state.Renames)) {
		if fresh := w.state.Renames[old]; slices.Contains(offered, fresh) {
			commands = append(commands, commandsToFollow(limits, old, fresh)...)
		}
	}
	if len(commands) == 0 {
		return nil
	}
	w.say(strings.Join(commands, "\n"))
	return errors.New("some limits name an old type, and do not apply to its new name; run the commands above")
}

func commandsToFollow(limits []control.Limit, old, fresh string) (commands []string) {
	for _, name := range slurm.TypedNames {
		heir := slurm.TRESOf(name, fresh)
		for _, limit := range limits {
			isHeir := func(other control.Limit) bool {
				return other.Where == limit.Where && other.Key == limit.Key && strings.EqualFold(other.TRES, heir)
			}
			if strings.EqualFold(limit.TRES, slurm.TRESOf(name, old)) && !slices.ContainsFunc(limits, isHeir) {
				commands = append(commands, limit.CommandFor(heir))
			}
		}
	}
	return commands
}
