// Package control talks to a running Slurm through its own commands. Each call has
// a time limit, and returns plain data. It judges nothing.
package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"gresgen/internal/text"
)

// Client runs Slurm's commands.
type Client struct {
	// SlurmConf says which cluster is meant. It must be an absolute path, or "" for the one that the commands find.
	SlurmConf string
	// Timeout limits each call.
	Timeout time.Duration
	// JobUser runs the jobs. It is nil for the user who runs gresgen.
	JobUser *syscall.Credential
}

// inherited are the variables by which a job, or a user's shell, would change what the commands do or print.
var inherited = []string{"SLURM_", "SRUN_", "SCONTROL_", "SCANCEL_", "SQUEUE_", "CUDA_VISIBLE_DEVICES="}

func (c Client) environment() []string {
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		startsWith := func(start string) bool { return strings.HasPrefix(variable, start) }
		return slices.ContainsFunc(inherited, startsWith) && !strings.HasPrefix(variable, "SLURM_JWT=")
	})
	if slurmConf := cmp.Or(c.SlurmConf, os.Getenv("SLURM_CONF")); slurmConf != "" {
		variables = append(variables, "SLURM_CONF="+slurmConf)
	}
	// Even "now+60" passes through local time, which is ambiguous for two hours in a year.
	return append(variables, "SLURM_TIME_FORMAT=%s", "LC_ALL=C", "TZ=UTC")
}

// ErrNoAnswer marks a call that has reached its time limit.
var ErrNoAnswer = errors.New("no answer")

// call is one of Slurm's commands while it runs.
type call struct {
	*exec.Cmd
	ctx    context.Context
	cancel context.CancelFunc
	stderr strings.Builder
}

func (c Client) prepare(ctx context.Context, program string, args ...string) *call {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("%w in %s", ErrNoAnswer, c.Timeout))
	prepared := &call{Cmd: exec.CommandContext(ctx, program, args...), ctx: ctx, cancel: cancel}
	prepared.Env = c.environment()
	// srun takes one Ctrl-C as a question about its job, and SIGTERM as the order to give it up.
	prepared.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	prepared.Cancel = func() error { return prepared.Process.Signal(syscall.SIGTERM) }
	prepared.WaitDelay = 3 * time.Second
	prepared.Stderr = &prepared.stderr
	return prepared
}

// finish takes the error with which the command has ended, and returns one that has the command's own words.
func (c *call) finish(err error) error {
	defer c.cancel()
	switch {
	case err == nil:
		return nil
	case c.ctx.Err() != nil:
		err = context.Cause(c.ctx)
	case c.stderr.Len() > 0:
		err = errors.New(messageIn(c.stderr.String(), c.Args[0]))
	}
	return fmt.Errorf("%s: %w", c.Args[0], err)
}

// output returns what the command prints, even beside an error.
func (c *call) output() (string, error) {
	out, err := c.Output()
	return string(out), c.finish(err)
}

func (c Client) run(ctx context.Context, program string, args ...string) (string, error) {
	return c.prepare(ctx, program, args...).output()
}

// messageIn returns the first few lines of a command's errors as one.
func messageIn(stderr, program string) string {
	const most = 3
	var lines []string
	for line := range strings.Lines(stderr) {
		line = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(line), program+": "), "error: ")
		if line != "" && len(lines) < most && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return text.Line(strings.Join(lines, "; "))
}
