package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gresgen/internal/slurm/control"
)

// How a job is run without getting in anyone's way.

// hasOption reports whether the user has given srun an option, in any of its spellings.
func (c *cluster) hasOption(starts ...string) bool {
	return slices.ContainsFunc(c.SrunOptions, func(option string) bool {
		return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(option, start) })
	})
}

// whyNotIdle says why a job must not be tried on a node, or returns "".
func (c *cluster) whyNotIdle(node control.Node) string {
	harmless := []string{"CLOUD", "DYNAMIC", "DYNAMIC_NORM", "DYNAMIC_FUTURE", "PLANNED"}
	if c.hasOption("--reservation") {
		harmless = append(harmless, "RESERVED", "MAINTENANCE")
	}
	isHarmless := func(flag string) bool { return slices.Contains(harmless, flag) }
	states := slices.DeleteFunc(slices.Clone(node.Flags), isHarmless)
	switch node.State {
	case "IDLE":
	case "ALLOCATED", "MIXED":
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

// usablePartitions returns the node's partitions, with those that can preempt least first.
// It is only "" where the user has named one.
func (t *nodeTest) usablePartitions() []string {
	if t.hasOption("--partition", "-p") {
		return []string{""}
	}
	isDown := func(name string) bool { return !t.cluster.partitions[name].IsUp }
	names := slices.DeleteFunc(slices.Clone(t.live.Partitions), isDown)
	byTier := func(a, b string) int { return t.cluster.partitions[a].Tier - t.cluster.partitions[b].Tier }
	slices.SortStableFunc(names, byTier)
	return names
}

// waitUntilFree waits for the epilog of this run's last job, but not for any other job.
func (t *nodeTest) waitUntilFree(ctx context.Context) (whyNot string) {
	const longestEpilog = 30 * time.Second
	t.mayBeEnding = false
	deadline := time.Now().Add(longestEpilog)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		nodes, err := t.Slurm.Nodes(ctx, t.Name)
		if err != nil || len(nodes) == 0 {
			return fmt.Sprint("the controller no longer answers for it: ", err)
		}
		isEnding := nodes[0].State == "IDLE" && slices.Contains(nodes[0].Flags, "COMPLETING")
		if !isEnding || time.Now().After(deadline) {
			return t.whyNotIdle(nodes[0])
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// leaveFree is needed because srun returns before the epilog has ended.
// A verify that follows at once would otherwise find the node busy, and not test it.
func (t *nodeTest) leaveFree(ctx context.Context) {
	if t.mayBeEnding {
		t.waitUntilFree(ctx)
	}
}

// runJob runs look.sh with some of srun's options. If that cannot be done, the node counts as not tested.
func (t *nodeTest) runJob(ctx context.Context, options, args []string) (seen observed, ran bool) {
	job := control.Job{Name: t.jobName, Node: t.Name, Script: lookScript, Args: args}
	var firstErr error
	for i, partition := range t.partitions {
		// A job that came meanwhile must not be preempted.
		if why := t.waitUntilFree(ctx); why != "" {
			t.skip(why, "run this again when it is idle")
			return observed{}, false
		}
		job.Options = slices.Concat(t.SrunOptions, options)
		if partition != "" {
			job.Options = append(job.Options, "--partition="+partition)
		}
		output, err := t.Slurm.Run(ctx, job)
		t.mayBeEnding = true
		if seen, isWhole := parseObserved(output, comparedFiles(t.Site)); isWhole {
			// The partition that has taken this job comes first for the next.
			t.partitions[0], t.partitions[i] = t.partitions[i], t.partitions[0]
			return seen, true
		}
		t.mayHaveJob = true
		firstErr = cmp.Or(firstErr, err, errors.New("it printed nothing"))
	}
	fix := "if the site's policy needs an account, a partition or a reservation, give srun's options after `--`"
	if t.Site.Conf.Get("SchedulerParameters").Has("defer") {
		fix += "; under SchedulerParameters=defer, let the jobs wait with `-- --immediate=50`"
	}
	t.skip(describeJob(options)+" did not run: "+firstErr.Error(), fix)
	return observed{}, false
}

func describeJob(options []string) string {
	if len(options) == 0 {
		return "a job without GRES"
	}
	return "a job with " + options[0]
}
