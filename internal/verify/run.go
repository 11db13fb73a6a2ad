package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
)

// How a job is run without getting in anyone's way.

// whyNoJob says why a job must not be tried on a node, or returns "".
func (c *cluster) whyNoJob(node control.Node) string {
	harmless := []string{"CLOUD", "DYNAMIC", "DYNAMIC_NORM", "DYNAMIC_FUTURE", "PLANNED", "COMPLETING", "DEGRADED"}
	if _, hasReservation := c.option("--reservation", ""); hasReservation {
		harmless = append(harmless, "RESERVED", "MAINTENANCE")
	}
	isHarmless := func(flag string) bool { return slices.Contains(harmless, flag) }
	states := slices.DeleteFunc(slices.Clone(node.Flags), isHarmless)
	switch node.State {
	case "IDLE", "MIXED":
	case "ALLOCATED":
		return "it is busy"
	case "UNKNOWN":
		return "its slurmd has not registered"
	default:
		states = append([]string{node.State}, states...)
	}
	if len(states) == 0 {
		return ""
	}
	why := "its state is " + strings.Join(states, "+")
	if node.Reason != "" {
		why += " (" + node.Reason + ")"
	}
	return why
}

// waitForEpilog is needed because srun returns while its job still has its devices.
// It waits only a little for other people's jobs, since some may always be ending.
func (t *nodeTest) waitForEpilog(ctx context.Context) error {
	const forOthers, forOwn = 30 * time.Second, 30 * time.Minute
	t.mayBeEnding = false
	started := time.Now()
	for length := 10 * time.Millisecond; ; length = min(2*length, time.Second) {
		node, err := t.Slurm.Node(ctx, t.Name)
		if err != nil {
			return fmt.Errorf("the controller no longer answers for it: %w", err)
		}
		// The node may have been powered down meanwhile, and a job would power it up.
		if why := t.whyNoJob(node); why != "" && !node.Is("ALLOCATED") {
			return errors.New(why)
		}
		if !node.Is("COMPLETING") {
			return nil
		}
		if time.Since(started) > forOthers {
			if isOwn, err := t.Slurm.IsEnding(ctx, t.jobName, t.Name); !isOwn {
				return err
			}
		}
		if time.Since(started) > forOwn {
			return fmt.Errorf("the epilog of a test job has not ended in %s", forOwn)
		}
		pause(ctx, length)
	}
}

// releaseJobs ends the jobs that hold devices, from some number on.
func (t *nodeTest) releaseJobs(from int) {
	var ending sync.WaitGroup
	for _, release := range t.releases[from:] {
		ending.Go(release)
		t.mayBeEnding = true
	}
	ending.Wait()
	t.releases = t.releases[:from]
}

// leaveFree makes sure that a verify which follows at once does not find the node busy.
func (t *nodeTest) leaveFree(ctx context.Context) {
	t.releaseJobs(0)
	if t.mayBeEnding {
		_ = t.waitForEpilog(ctx)
	}
}

// testJob is one run of look.sh.
type testJob struct {
	// options are srun's, and questions are look.sh's arguments.
	options, questions []string
	// keepsDevices says that the job runs on until releaseJobs is called.
	keepsDevices bool
}

func jobWith(gres slurm.GresEntry) testJob {
	return testJob{options: []string{"--gres=" + slurm.Gres{gres}.String()}}
}

func (j testJob) String() string {
	if len(j.options) == 0 {
		return "a job without GRES"
	}
	return "a job with " + j.options[0]
}

// runJob tries each route in turn. Its error is that of the first.
func (t *nodeTest) runJob(ctx context.Context, job testJob) (observed, error) {
	if t.mayBeEnding || t.live.Is("COMPLETING") {
		if err := t.waitForEpilog(ctx); err != nil {
			return observed{}, err
		}
	}
	var firstErr error
	for i, route := range t.routes {
		seen, err := t.submitPastQueue(ctx, job, slices.Concat(t.commonOptions(), job.options, route.options()))
		if err == nil {
			// The route that has taken this job comes first for the next.
			t.routes[0], t.routes[i] = t.routes[i], t.routes[0]
			return seen, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return observed{}, fmt.Errorf("%s did not run: %w", job, firstErr)
}

// waitForScheduler lets a job that cannot start at once wait for the next round of the backfill scheduler.
const waitForScheduler = "--immediate=50"

// submitPastQueue takes only what is free, and only for a moment.
func (t *nodeTest) submitPastQueue(ctx context.Context, job testJob, options []string) (observed, error) {
	waiting := append([]string{waitForScheduler}, options...)
	// Such a controller starts no job at once.
	if t.Site.Conf.Get("SchedulerParameters").Has("defer") {
		return t.submit(ctx, job, waiting)
	}
	seen, err := t.submit(ctx, job, options)
	if !isBehindQueue(err) {
		return seen, err
	}
	// An admin may put a job first, but only within its PriorityTier.
	for _, others := range [][]string{append(slices.Clip(options), "--priority=TOP"), waiting} {
		if seen, err := t.submit(ctx, job, others); err == nil {
			return seen, nil
		}
	}
	return seen, err
}

func (t *nodeTest) submit(ctx context.Context, job testJob, options []string) (seen observed, err error) {
	submitted := control.Job{Name: t.jobName, Node: t.Name, Options: options, Script: lookScript, Args: job.questions}
	var output string
	if job.keepsDevices {
		var release func()
		output, release, err = t.Slurm.Hold(ctx, submitted)
		if err == nil {
			t.releases = append(t.releases, release)
		}
	} else {
		output, err = t.Slurm.Run(ctx, submitted)
		t.mayBeEnding = true
	}
	if seen, isWhole := parseObserved(output, comparedFiles(t.Site)); isWhole {
		return seen, nil
	}
	t.mayHaveJob = true
	return observed{}, cmp.Or(err, errors.New("it printed nothing"))
}

// commonOptions returns the user's options, without those that would contradict a job's own GPUs.
func (t *nodeTest) commonOptions() []string {
	asksForGPUs := func(option string) bool { return strings.HasPrefix(option, "--gpus") && strings.Contains(option, "=") }
	options := slices.DeleteFunc(slices.Clone(t.SrunOptions), asksForGPUs)
	// Without a default, a job takes all of a node's memory, and cannot start beside another.
	asksForMemory := func(option string) bool { return strings.HasPrefix(option, "--mem") }
	if t.live.RealMemory >= 4096 && !slices.ContainsFunc(options, asksForMemory) {
		options = append(options, "--mem=256M")
	}
	return options
}

func isBehindQueue(err error) bool {
	return err != nil && strings.Contains(err.Error(), "insufficient priority")
}

// isUnavailable reports whether Slurm has refused a job for want of nodes, and not by a policy.
func isUnavailable(err error) bool {
	return strings.Contains(err.Error(), "not available") || strings.Contains(err.Error(), "busy")
}

// howToGetJobRun returns the fix for a job that did not run.
func (t *nodeTest) howToGetJobRun(err error) string {
	switch {
	case isBehindQueue(err):
		return "jobs of a higher priority are waiting in the queue, and the backfill scheduler has found no room; " +
			"reserve the node, and add `-- --reservation=NAME`"
	case t.hasJobs[t.Name] && isUnavailable(err):
		return "run this again when the node has fewer jobs"
	}
	return "if the site's policy needs an account, a partition or a reservation, give srun's options after `--`"
}

// Rehearse asks the controller whether it would accept test jobs for the nodes at all. It starts none.
func Rehearse(ctx context.Context, request Request) error {
	c, err := askController(ctx, request)
	if err != nil {
		return err
	}
	var refusal error
	isTried := map[string]bool{}
	for _, target := range c.Targets {
		for _, partition := range c.openPartitions(c.nodes[target.Name]) {
			if isTried[partition] {
				continue
			}
			isTried[partition] = true
			options := slices.Concat(c.SrunOptions, []string{"--test-only", "--partition=" + partition})
			if c.Site.Conf.Def(target.Name) != nil && c.Site.ExpectsNVIDIA(target.Name) {
				options = append(options, "--gres=gpu:1")
			}
			_, err := c.Slurm.Run(ctx, control.Job{Name: c.jobName, Options: options, Script: "true"})
			if err == nil || isUnavailable(err) {
				return nil
			}
			refusal = cmp.Or(refusal, err)
		}
	}
	return refusal
}
