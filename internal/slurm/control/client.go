// Package control talks to a running Slurm through its own commands. Each call has
// a time limit, and returns plain data. It judges nothing.
package control

import (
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
	// SlurmConf says which cluster is meant. It must be an absolute path.
	SlurmConf string
	// Timeout limits each call.
	Timeout time.Duration
}

// inherited are the variables by which a job, or a user's shell, would change what the commands do or print.
var inherited = []string{"SLURM_", "SRUN_", "SCONTROL_", "SCANCEL_", "CUDA_VISIBLE_DEVICES="}

func (c Client) environment() []string {
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		startsWith := func(start string) bool { return strings.HasPrefix(variable, start) }
		return slices.ContainsFunc(inherited, startsWith) && !strings.HasPrefix(variable, "SLURM_JWT=")
	})
	return append(variables, "SLURM_CONF="+c.SlurmConf, "SLURM_TIME_FORMAT=%s", "LC_ALL=C")
}

// run returns a command's output, even beside an error. The error has what the command said.
func (c Client) run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("no answer in %s", c.Timeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = c.environment()
	// srun takes one Ctrl-C as a question about its job, and SIGTERM as the order to give it up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 3 * time.Second
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	switch {
	case err == nil:
		return stdout.String(), nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case stderr.Len() > 0:
		err = errors.New(messageIn(stderr.String(), program))
	}
	return stdout.String(), fmt.Errorf("%s: %w", program, err)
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
