package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"gresgen/internal/policy"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// engine is one run of a roll-out.
type engine struct {
	// interrupt ends at a signal. ctx does not, so that a signal breaks no call off.
	interrupt, ctx context.Context
	cluster        Cluster
	settings       Settings
	plan           *plan.Plan
	policy         *policy.Policy
	// names are the plan's nodes, sorted.
	names    []string
	state    *state
	store    *store
	out, log io.Writer
	hosts    hostRecords
	env      Environment
	// isAtBoot says that gresgen-rollout.service has started this run.
	isAtBoot bool
	// patience is how long a node that falls silent keeps its turn.
	patience time.Duration
	// seen is what waited for accept when the admin started this run.
	seen map[string]string

	// version is that of the running Slurm, and site is its files as they were last read.
	version slurm.Version
	site    *slurm.Site
	// reviewed has the plan's old and new site, once they are needed.
	reviewed   map[bool]*slurm.Site
	config     control.Config
	partitions []control.Partition
	view       View
	// emptyBy has the nodes with jobs, and when the last of those reaches its time limit.
	emptyBy map[string]time.Time
	// savedBy is when the controller will have saved this run's drains and reservations.
	savedBy time.Time

	// mustJoin are nodes that the next restart of the controller changes, so its wave needs them all.
	mustJoin map[string]bool
	// obstacle says why the controller must not restart at the moment.
	obstacle string
	// watchedFiles is the checksum of the files in which no node's lines were found put back.
	watchedFiles string
	// gpusOfJobs has the numbers of some jobs' GPUs on each of their nodes.
	gpusOfJobs map[string]map[string][]int
	// warned and saidWaits have the warnings of the tests and the waits that have been printed.
	warned, saidWaits map[string]bool
	// isRetested has the nodes whose test has been incomplete once.
	isRetested   map[string]bool
	saidStranded []string
	lastSaid     string
}

var errInterrupted = errors.New("interrupted")

// pause is an error that ends a run although nothing is wrong.
type pause string

func (p pause) Error() string { return string(p) }

func (e *engine) work(action Action) error {
	if err := inTurn(func() error { return e.begin(action) }, e.moveNodes); err != nil {
		return err
	}
	// The nodes that have been silent get one last chance, for which nothing else has to wait.
	if silent := where(e.in(waiting), e.hosts.isSilent); len(silent) > 0 {
		e.patience = 0
		e.hosts.trust(silent)
		e.ask(silent, remote.FindGresgen{})
		if err := e.moveNodes(); err != nil {
			return err
		}
	}
	return e.finish()
}

// moveNodes goes on until each node is done, or needs something that waiting will not bring.
func (e *engine) moveNodes() error {
	for {
		if e.interrupt.Err() != nil {
			return errInterrupted
		}
		started := e.cluster.Now()
		hasWorked, err := e.round()
		switch {
		case err != nil:
			return err
		case hasWorked:
			continue
		case len(e.worthWaitingFor()) == 0:
			return nil
		case !e.settings.waitsForJobs && len(e.in(inCommand)) == 0:
			return pause("these nodes cannot be changed now, and WAIT_FOR_JOBS=no leaves them for a later run: " + e.pending().String())
		}
		// A large cluster takes a while to list, and its controller has other things to do.
		length := max(10*e.cluster.Now().Sub(started), 2*time.Second)
		e.cluster.Sleep(e.interrupt, min(length, e.longestSleep()))
	}
}

func (e *engine) worthWaitingFor() hostlist.Group {
	return where(e.pending(), func(node string) bool {
		record := e.state.Nodes[node]
		return record.Phase != shown && !record.Wait.rule().letsRunEnd
	})
}

// round moves each node as far as it can go now, and reserves the others.
func (e *engine) round() (hasWorked bool, err error) {
	e.state.BlockedBy = ""
	if err := inTurn(e.look, e.loadSite); err != nil {
		// The controller may be away for a while in a wait that takes days.
		return false, e.noteNoController(err)
	}
	e.askSilentHosts()
	if err := inTurn(e.watchFiles, e.followCommands); err != nil {
		return false, err
	}
	if e.obstacle != "" || slices.ContainsFunc(slices.Collect(maps.Keys(e.mustJoin)), e.isLost) {
		e.lookForObstacle()
	}
	if len(e.choose()) > 0 || e.isHookDue() {
		if hasWorked, err = e.takeAndChange(); hasWorked || err != nil {
			return hasWorked, err
		}
	}
	// A node that has been taken in vain must not idle.
	e.move(waiting, where(e.in(taken, ready), func(node string) bool { return !e.state.Nodes[node].IsAltered })...)
	e.choose()
	if err := e.keepJobsOff(); err != nil {
		return false, err
	}
	// What is sure about a wait depends on the reservations.
	e.choose()
	e.noteJobs()
	e.sayWhatWaits()
	return false, e.save()
}

// noteNoController tells a monitor too, since the controller may never come back by itself.
func (e *engine) noteNoController(cause error) error {
	e.state.BlockedBy = "waiting for the controller: " + cause.Error()
	e.sayOnce(e.state.BlockedBy)
	return e.save()
}

// takeAndChange has the site's lock, so that one roll-out at a time takes nodes and changes files.
func (e *engine) takeAndChange() (hasWorked bool, err error) {
	unlock, err := e.cluster.TryLock()
	if unlock == nil {
		e.sayOnce(waitingForLock)
		return false, err
	}
	defer unlock()
	if err := inTurn(e.loadSite, e.inspect, e.look, e.watchFiles, e.runHook); err != nil {
		return false, err
	}
	hasBegunCommands, err := e.take()
	if err != nil {
		return false, err
	}
	isForWave := hostlist.Set(e.in(ready, changing, tested))
	nodes := where(e.choose(), func(node string) bool { return isForWave[node] })
	if len(nodes) == 0 {
		return hasBegunCommands, nil
	}
	end, err := (&wave{engine: e, scope: scope{nodes: nodes}}).run()
	if end == waveDone {
		return true, e.runHook()
	}
	return hasBegunCommands, err
}

const waitingForLock = "waiting for the wave of another roll-out"

// withLock waits for the site's lock.
func (e *engine) withLock(act func() error) error {
	for e.interrupt.Err() == nil {
		unlock, err := e.cluster.TryLock()
		if err != nil {
			return err
		}
		if unlock != nil {
			defer unlock()
			return act()
		}
		e.sayOnce(waitingForLock)
		e.cluster.Sleep(e.interrupt, time.Second)
	}
	return errInterrupted
}

func where(nodes []string, applies func(node string) bool) (found hostlist.Group) {
	for _, node := range nodes {
		if applies(node) {
			found = append(found, node)
		}
	}
	return found
}

func (e *engine) save() error { return e.store.save(e.state) }

// tries is how often a call is made that fails, since a busy controller or one lost connection must stop nothing.
const tries = 3

func (e *engine) retry(call func() error) (err error) {
	for try := 1; ; try++ {
		// Each call to a controller that has stopped takes its whole time-out, and systemd waits for this run.
		if e.isEndedByShutdown() {
			return errInterrupted
		}
		if err = call(); err == nil || try == tries {
			return err
		}
		e.cluster.Sleep(e.ctx, time.Second)
	}
}

// say prints a message, and logs it.
func (e *engine) say(message string) {
	e.lastSaid = message
	e.note(message)
	for line := range strings.Lines(message) {
		fmt.Fprintln(e.out, text.Line(strings.TrimSuffix(line, "\n")))
	}
}

func (e *engine) sayOnce(message string) {
	if message != e.lastSaid {
		e.say(message)
	}
}

// note only logs a message.
func (e *engine) note(message string) {
	for line := range strings.Lines(message) {
		fmt.Fprintln(e.log, e.cluster.Now().Format(time.DateTime), text.Line(strings.TrimSuffix(line, "\n")))
	}
}

// sayWhatWaits is quiet until there is a new reason. `gresgen rollout` has each node's at any time.
func (e *engine) sayWhatWaits() {
	nodes := where(e.pending(), func(node string) bool {
		return !slices.Contains([]waitKind{"", forTurn, forNextRun}, e.state.Nodes[node].Wait.Kind)
	})
	reasons := make([]string, len(nodes))
	for i, node := range nodes {
		reasons[i] = e.state.Nodes[node].words()
	}
	// A reason that comes and goes with the waves is said once.
	if fresh := where(hostlist.Sorted(reasons), func(reason string) bool { return !e.saidWaits[reason] }); len(fresh) > 0 {
		e.say(strings.Join(e.state.describe(nodes), "\n"))
	}
	maps.Copy(e.saidWaits, hostlist.Set(reasons))
}

// inTurn makes some calls until one fails.
func inTurn(calls ...func() error) error {
	for _, call := range calls {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}
