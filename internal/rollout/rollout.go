// Package rollout puts a change of Slurm's files into effect on a running cluster, without ending
// a job. The nodes that are empty form a wave, and are changed and tested while the others run on.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
)

// Action is what a run is to do.
type Action string

// The actions. Their values are the script's argument.
const (
	GoOn   Action = ""
	Back   Action = "back"
	Accept Action = "accept"
	Halt   Action = "stop"
)

// Call is one run of a roll-out.
type Call struct {
	// Plan is the script's. Without it, ID names a roll-out that has been started.
	Plan   *plan.Plan
	ID     string
	Action Action

	Env Environment
	// Out gets the progress. The log gets it too, so an Out that fails stops nothing.
	Out     io.Writer
	Connect func(slurmConf string, settings Settings) Cluster
}

// Stop says why a roll-out has not finished, and how to go on.
type Stop struct {
	Report string
	// IsPause says that nothing is wrong: it waits for an admin, or was told not to wait for jobs.
	IsPause bool
}

func (s *Stop) Error() string { return s.Report }

// Run works until all nodes are changed, or until it must stop. When the context ends, it first finishes
// any restarts that it has begun. An error that is not a Stop has changed nothing.
func Run(ctx context.Context, call Call) error {
	files := &store{dir: call.Env.stateDir(), id: call.ID}
	if call.Plan != nil {
		files.id = call.Plan.ID
	} else if known, err := storesIn(files.dir); err != nil {
		return err
	} else if !slices.ContainsFunc(known, func(other *store) bool { return other.id == call.ID }) {
		return fmt.Errorf("there is no roll-out %s in %s; `gresgen rollout` lists them", text.Quote(call.ID), files.dir)
	}
	// A call that is refused must not disturb a run.
	e := &engine{ctx: context.WithoutCancel(ctx), store: files, out: call.Out, plan: call.Plan}
	if err := e.open(call); err != nil {
		return err
	}
	e.seen = e.state.Shown
	log, err := files.takeLock(ctx, call.Action, e.state.Version == stateVersion)
	if err != nil {
		return err
	}
	defer log.Close()
	e.log = log
	if err := e.open(call); err != nil {
		return err
	}
	interrupt, cancel := files.watchForOrders(ctx)
	defer cancel()
	e.interrupt = interrupt
	if call.Action == Halt {
		return e.halt()
	}
	if err := e.refuseWrongHost(); err != nil {
		return &Stop{Report: "stopped: " + err.Error() + "\nNothing has been changed."}
	}
	return e.conclude(e.work(call.Action))
}

func (e *engine) open(call Call) (err error) {
	if e.state, err = e.store.load(); err != nil {
		return err
	}
	if e.plan == nil {
		if e.plan, err = plan.Parse(e.state.Plan); err != nil {
			return errlist.Prefix(e.store.statePath(), err)
		}
	}
	if e.state == nil && call.Action == Halt {
		return errors.New("this roll-out has not been started")
	}
	if e.state == nil {
		e.state = newState(e.plan)
	}
	e.names = e.plan.Names()
	isMissing := func(name string) bool { return e.state.Nodes[name] == nil }
	if len(e.state.Nodes) != len(e.names) || slices.ContainsFunc(e.names, isMissing) {
		return e.store.damaged()
	}
	if call.Action == Accept && !e.plan.Runs() {
		return errors.New("accept is for a roll-out with --run; to go on, give no argument")
	}
	if e.settings, err = readSettings(call.Env, e.state.Settings); err != nil {
		return err
	}
	if e.policy, err = e.plan.Policy.Read(); err != nil {
		return err
	}
	e.state.Settings = e.settings.typed
	e.env = call.Env
	atBoot, _ := call.Env(atBootVariable)
	e.isAtBoot = atBoot != ""
	e.state.Process = thisProcess()
	maps.Copy(e.state.Renames, e.plan.Renames)
	e.cluster = call.Connect(e.plan.SlurmConf, e.settings)
	e.version = e.plan.SlurmVersion
	e.reviewed = map[bool]*slurm.Site{}
	e.mustJoin = map[string]bool{}
	e.hosts = hostRecords{}
	e.gpusOfJobs = map[string]map[string][]int{}
	e.saidWaits = map[string]bool{}
	e.isRetested = map[string]bool{}
	e.warned = map[string]bool{}
	return nil
}
