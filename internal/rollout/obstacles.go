package rollout

import (
	"maps"
	"slices"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
	"gresgen/internal/verify"
)

// What keeps the controller from restarting: anything that the restart would change outside the wave.

// backupIsInControl keeps the backup running, since nothing shows that the primary would start.
const backupIsInControl = "a backup controller is in control; start slurmctld on the primary"

// inspect asks the controller for its settings and its partitions.
func (e *engine) inspect() error {
	err := e.retry(func() error {
		config, partitions, err := e.cluster.Inspect(e.ctx)
		if err == nil {
			e.config, e.partitions = config, partitions
		}
		return err
	})
	if err == nil && !e.config.HasOtherText {
		e.state.ReadSettings = settingsOf(e.site)
	}
	return err
}

// settingsOf returns the settings of slurm.conf that gresgen never edits, and that scontrol is not asked for.
func settingsOf(site *slurm.Site) map[string]string {
	settings := map[string]string{}
	for _, statement := range site.Conf.Statements {
		if statement.Pairs[0].Is("NodeName", "NodeSet", "PartitionName") {
			continue
		}
		for _, pair := range statement.Pairs {
			if !pair.Is("GresTypes", "AccountingStorageTRES", "PriorityWeightTRES") {
				settings[strings.ToLower(pair.Key)] += pair.Value + " "
			}
		}
	}
	return settings
}

// checkRestart gives the wave up if the controller must not restart now, or not without more nodes.
func (w *wave) checkRestart() error {
	if err := inTurn(w.inspect, w.confirmSafe); err != nil {
		return err
	}
	if err := w.findObstacle(w.after, w.nodes); err != nil {
		return err
	}
	if w.obstacle != "" || len(hostlist.Without(slices.Collect(maps.Keys(w.mustJoin)), w.nodes)) > 0 {
		w.isGivenUp = true
	}
	return nil
}

// lookForObstacle finds out whether an admin has settled it. If that cannot be told, it stays.
func (e *engine) lookForObstacle() {
	if e.loadSite() == nil && e.inspect() == nil {
		_ = e.findObstacle(e.site, nil)
	}
}

// findObstacle is for a controller that is to read a site. It also finds the nodes that must join the wave.
func (e *engine) findObstacle(site *slurm.Site, wave []string) error {
	old, err := e.reviewedSite(false)
	if err != nil {
		return err
	}
	isInWave := hostlist.Set(wave)
	canJoin := hostlist.Set(e.in(waiting, taken, ready, changing, tested))
	isTaken := e.takenByAnyRollOut()
	clear(e.mustJoin)
	var obstacles []string
	for hazard, nodes := range verify.RestartHazards(site, e.view.Nodes, e.partitions).All() {
		var harmed hostlist.Group
		for _, node := range nodes {
			switch {
			case !hazard.IsOfLines:
				harmed = append(harmed, node)
			case isInWave[node]:
			case canJoin[node] && !e.needsCommand(node) && !e.isLost(node):
				e.mustJoin[node] = true
			// No job can come to harm there, and it may be another roll-out's that has stopped halfway.
			case e.isEmpty(node) && (isTaken[node] || e.view.Nodes[node].IsOutOfService()):
			default:
				harmed = append(harmed, node)
			}
		}
		if len(nodes) == 0 || len(harmed) > 0 {
			obstacles = append(obstacles, notice.Notice{Nodes: harmed.String(), Message: hazard.What, Fix: hazard.Fix}.String())
		}
	}
	if e.config.IsPrimaryDown {
		obstacles = append(obstacles, backupIsInControl)
	}
	if unread := e.unreadSettings(site); len(unread) > 0 {
		obstacles = append(obstacles, "slurm.conf has an edit of "+text.List(unread)+
			" that the controller has not read; take it out for now, or put it into effect yourself")
	}
	fresh, _ := check.OfSite(site, nil).Since(func() check.Judgement { return check.OfSite(old, nil) })
	for _, finding := range fresh {
		if finding.Refused {
			obstacles = append(obstacles, finding.Pos.String()+": "+finding.String())
		}
	}
	e.obstacle = strings.Join(obstacles, "\n")
	return nil
}

// takenByAnyRollOut returns the nodes that any roll-out has begun to change.
func (e *engine) takenByAnyRollOut() map[string]bool {
	var nodes []string
	for _, reservation := range e.view.Reservations {
		if _, kind := parseReservationName(reservation.Name); slices.Contains([]reservationKind{forWave, forCommand, forAdmin, leaving}, kind) {
			nodes = append(nodes, reservation.Nodes...)
		}
	}
	return hostlist.Set(nodes)
}

func (e *engine) unreadSettings(site *slurm.Site) []string {
	written, read := settingsOf(site), e.state.ReadSettings
	keys := hostlist.Sorted(slices.Concat(slices.Collect(maps.Keys(written)), slices.Collect(maps.Keys(read))))
	return slices.DeleteFunc(keys, func(key string) bool { return written[key] == read[key] })
}
