package control

import (
	"context"
	"os"
	"slices"
	"strconv"
)

// Job is one task on one node.
type Job struct {
	// Name is the same for all jobs that Cancel is to end.
	Name, Node string
	// Options are more of srun's. A later one wins.
	Options []string
	// Script is run by sh, with Args.
	Script string
	Args   []string
}

// Run runs a job at once or not at all, and returns what it printed.
func (c Client) Run(ctx context.Context, job Job) (string, error) {
	args := slices.Concat(
		[]string{"--immediate", "--time=1", "--cpu-bind=none", "--mpi=none", "--chdir=/", "--input=none"},
		job.Options,
		[]string{"--job-name=" + job.Name, "--nodelist=" + job.Node, "--nodes=1", "--ntasks=1"},
		[]string{"/bin/sh", "-c", job.Script, "sh"},
		job.Args,
	)
	return c.run(ctx, "srun", args...)
}

// Cancel ends this user's jobs that have a name.
func (c Client) Cancel(ctx context.Context, name string) error {
	_, err := c.run(ctx, "scancel", "--name="+name, "--user="+strconv.Itoa(os.Getuid()))
	return err
}
