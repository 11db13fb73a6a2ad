package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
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
	siteLock *os.File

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

	// leftOut are the nodes that this run no longer tries.
	leftOut map[string]leftOut
	// mustJoin are nodes that the next restart of the controller changes, so its wave needs them all.
	mustJoin map[string]bool
	// obstacle says why the controller must not restart at the moment.
	obstacle      string
	unreachableAt map[string]time.Time
	lastSaid      string
}

// leftOut says why a node keeps its old lines. That is no failure if it is meant.
type leftOut struct {
	why     string
	isMeant bool
}

var (
	errInterrupted = errors.New("interrupted")
	// errNewWave gives a wave up before it has changed anything, so that another is chosen.
	errNewWave = errors.New("the wave has to be chosen again")
)

// pause is an error that ends a run although nothing is wrong.
type pause string

func (p pause) Error() string { return string(p) }

func (e *engine) work(action Action) error {
	if err := e.begin(action); err != nil {
		return err
	}
	for len(e.pending()) > 0 {
		if e.interrupt.Err() != nil {
			return errInterrupted
		}
		started := e.cluster.Now()
		hasWorked, err := e.tryWave()
		if err != nil {
			return err
		}
		if !hasWorked {
			// A large cluster takes a while to list, and its controller has other things to do.
			e.cluster.Sleep(e.interrupt, min(max(10*e.cluster.Now().Sub(started), 2*time.Second), 30*time.Second))
		}
	}
	return e.finish()
}

// tryWave changes the nodes that can be changed now, and reserves the others.
func (e *engine) tryWave() (hasWorked bool, err error) {
	if err := e.look(); err != nil {
		// The controller may be away for a while in a wait that takes days.
		e.sayOnce("waiting for the controller: " + err.Error())
		return false, e.mayWait()
	}
	nodes := e.choose()
	if len(nodes) == 0 {
		if len(e.pending()) == 0 {
			return true, nil
		}
		return false, e.prepareToWait()
	}
	isLocked, err := e.tryLockSite()
	if err != nil || !isLocked {
		e.sayOnce("waiting for the wave of another roll-out")
		return false, cmp.Or(err, e.hold(nil))
	}
	defer e.unlock()
	err = (&wave{engine: e, scope: scope{nodes: nodes}}).run()
	switch {
	case !errors.Is(err, errNewWave):
		return true, err
	case e.obstacle == "":
		e.cluster.Sleep(e.interrupt, time.Second)
		return true, nil
	}
	return false, e.prepareToWait()
}

func (e *engine) prepareToWait() error {
	e.noteWhatWaits()
	e.sayWhatWaits()
	if err := e.mayWait(); err != nil {
		return err
	}
	return e.hold(nil)
}

func (e *engine) mayWait() error {
	if e.settings.waitsForJobs {
		return nil
	}
	return pause("these nodes cannot be changed now, and WAIT_FOR_JOBS=no leaves them for a later run: " + e.pending().String())
}

// pending returns the nodes that this run has yet to change.
func (e *engine) pending() hostlist.Group {
	return where(e.names, func(node string) bool {
		_, isLeftOut := e.leftOut[node]
		return e.state.Nodes[node].Phase != done && !isLeftOut
	})
}

func where(nodes []string, applies func(node string) bool) hostlist.Group {
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !applies(node) })
}

// needsEmpty reports whether a node's change restarts its slurmd.
func (e *engine) needsEmpty(node string) bool { return e.plan.Nodes[node].Slurmd }

// isUrgent reports whether a node still offers a device that it must not.
func (e *engine) isUrgent(node string) bool {
	return e.plan.Nodes[node].Leaving > 0 && !e.state.GoesBack && e.state.Nodes[node].Phase != done && !e.settings.isSkipped[node]
}

func (e *engine) leaveOut(node string, reason leftOut) {
	e.leftOut[node] = reason
	record := e.state.Nodes[node]
	record.Why = "left out, since " + reason.why
	record.Until = time.Time{}
}

func (e *engine) look() error {
	err := e.retry(func() (err error) {
		view, err := e.cluster.Look(e.ctx)
		if err == nil {
			e.view = view
		}
		return err
	})
	if err != nil {
		return err
	}
	now := e.cluster.Now()
	e.emptyBy = map[string]time.Time{}
	for _, job := range e.view.Jobs {
		end := job.EndsBy
		if end.IsZero() {
			end = noTimeLimit
		}
		for _, node := range job.Nodes {
			e.emptyBy[node] = later(e.emptyBy[node], end)
		}
	}
	for name, node := range e.view.Nodes {
		if _, hasJobs := e.emptyBy[name]; !hasJobs && node.Is("ALLOCATED", "MIXED", "COMPLETING") {
			e.emptyBy[name] = now
		}
	}
	e.noteAdminsReasons()
	return nil
}

// noTimeLimit is the end of a job that has none.
var noTimeLimit = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (e *engine) isEmpty(node string) bool {
	_, hasJobs := e.emptyBy[node]
	return !hasJobs
}

// isAsleep also knows the cloud nodes that Slurm 22.05 hides.
func (e *engine) isAsleep(node string) bool {
	live, isKnown := e.view.Nodes[node]
	def := e.site.Conf.Def(node)
	return live.IsAsleep() || !isKnown && def != nil && def.IsCloud()
}

func (e *engine) loadSite() (err error) {
	site, err := slurm.Load(slurm.Files{}, e.plan.SlurmConf, e.plan.GresConf, e.version)
	if err == nil {
		e.site = site
	}
	return err
}

// reviewedSite returns the plan's site before or after its change.
func (e *engine) reviewedSite(isChanged bool) (*slurm.Site, error) {
	if site := e.reviewed[isChanged]; site != nil {
		return site, nil
	}
	site, err := slurm.Load(e.plan.Files(isChanged), e.plan.SlurmConf, e.plan.GresConf, e.version)
	if e.reviewed == nil {
		e.reviewed = map[bool]*slurm.Site{}
	}
	e.reviewed[isChanged] = site
	return site, err
}

// tryLockSite takes the lock that lets one wave run at a time. It is beside slurm.conf, whatever STATE_DIR is.
func (e *engine) tryLockSite() (isLocked bool, err error) {
	if e.siteLock == nil {
		e.siteLock, err = tryLock(filepath.Join(filepath.Dir(e.plan.SlurmConf), ".gresgen-rollout-lock"))
	}
	return e.siteLock != nil, err
}

func (e *engine) lockSite() error {
	for e.interrupt.Err() == nil {
		if isLocked, err := e.tryLockSite(); isLocked || err != nil {
			return err
		}
		e.sayOnce("waiting for the wave of another roll-out")
		e.cluster.Sleep(e.interrupt, time.Second)
	}
	return errInterrupted
}

func (e *engine) unlock() {
	if e.siteLock != nil {
		e.siteLock.Close()
		e.siteLock = nil
	}
}

func (e *engine) save() error { return e.store.save(e.state) }

// tries is how often a call is made that fails, since a busy controller or one lost connection must stop nothing.
const tries = 3

func (e *engine) retry(call func() error) (err error) {
	for try := 1; ; try++ {
		if err = call(); err == nil || try == tries {
			return err
		}
		e.cluster.Sleep(e.ctx, time.Second)
	}
}

// waitFor looks at the cluster until none of some nodes is late, or WAIT_SECONDS have passed. It returns those that still are.
func (e *engine) waitFor(nodes hostlist.Group, isLate func(node string) bool) (hostlist.Group, error) {
	for deadline := e.cluster.Now().Add(e.settings.wait); len(nodes) > 0; e.cluster.Sleep(e.ctx, 300*time.Millisecond) {
		err := e.look()
		if err == nil {
			nodes = where(nodes, isLate)
		}
		if len(nodes) == 0 || e.cluster.Now().After(deadline) {
			return nodes, err
		}
	}
	return nil, nil
}

// hostOf returns the name under which pdsh reaches a node. A run that ends before it has read the files still starts the backup controllers.
func (e *engine) hostOf(node string) string {
	if e.site == nil {
		return node
	}
	return e.site.Conf.HostOf(node)
}

// ask does a task on some nodes or other hosts, and returns the answers under their names.
func (e *engine) ask(names []string, task remote.Task) map[string]remote.Answer {
	answers := make(map[string]remote.Answer, len(names))
	if len(names) == 0 {
		return answers
	}
	hosts := make([]string, len(names))
	for i, name := range names {
		hosts[i] = e.hostOf(name)
	}
	byHost := e.cluster.OnHosts(e.ctx, hostlist.Sorted(hosts), task)
	for i, name := range names {
		answers[name] = byHost[hosts[i]]
	}
	return answers
}

// insist is ask with more tries for those that do not answer.
func (e *engine) insist(names []string, task remote.Task) map[string]remote.Answer {
	answers := map[string]remote.Answer{}
	_ = e.retry(func() error {
		maps.Copy(answers, e.ask(names, task))
		names = where(names, func(name string) bool { return !answers[name].IsWhole })
		if len(names) > 0 {
			return errors.New("no answer")
		}
		return nil
	})
	return answers
}

// do is insist for a task that must succeed everywhere. What names it, as in "stop slurmd".
func (e *engine) do(what string, names []string, task remote.Task) error {
	return failureIn(what, names, e.insist(names, task))
}

func failureIn(what string, names []string, answers map[string]remote.Answer) error {
	failed := where(names, func(name string) bool { return !answers[name].Succeeded() })
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("cannot %s on %s: %s", what, failed, answers[failed[0]].Problem())
}

// say prints a message, and logs it.
func (e *engine) say(message string) {
	e.lastSaid = message
	for line := range strings.Lines(message) {
		line = text.Line(strings.TrimSuffix(line, "\n"))
		e.logLine(line)
		fmt.Fprintln(e.out, line)
	}
}

func (e *engine) sayOnce(message string) {
	if message != e.lastSaid {
		e.say(message)
	}
}

func (e *engine) logLine(line string) {
	fmt.Fprintln(e.log, e.cluster.Now().Format(time.DateTime), line)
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
