package rollout

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"gresgen/internal/rollout/remote"
	"gresgen/internal/text/hostlist"
)

// Hook is one run of AFTER_WAVE.
type Hook struct {
	Command, Dir string
	Variables    []string
}

// isHookDue reports whether the files have changes that AFTER_WAVE has not seen, and no wave is in the middle of them.
func (e *engine) isHookDue() bool {
	isChanging := func(node string) bool { return e.state.Nodes[node].Phase == changing }
	return len(e.state.AwaitHook) > 0 && !slices.ContainsFunc(e.state.AwaitHook, isChanging)
}

// runHook needs the site's lock. A hook that has failed, or that a kill has cut off, runs again in the next run.
func (e *engine) runHook() error {
	if !e.isHookDue() {
		return nil
	}
	if e.settings.afterWave != "" {
		variables := []string{"GRESGEN_ROLLOUT=" + e.plan.ID, "GRESGEN_NODES=" + hostlist.Compress(e.state.AwaitHook)}
		output, err := e.cluster.RunHook(e.ctx, Hook{Command: e.settings.afterWave, Dir: filepath.Dir(e.plan.SlurmConf), Variables: variables})
		e.note(output)
		if err != nil {
			return fmt.Errorf("AFTER_WAVE has failed (%w): %s", err, remote.Answer{Output: output}.Problem())
		}
	}
	e.state.AwaitHook = nil
	return e.save()
}

func (c realCluster) RunHook(ctx context.Context, hook Hook) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.settings.wait)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", hook.Command)
	cmd.Dir = hook.Dir
	cmd.Env = append(os.Environ(), hook.Variables...)
	// Without a terminal, it cannot wait for a password, and Ctrl-C does not reach it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 3 * time.Second
	output, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		err = fmt.Errorf("it has not ended in WAIT_SECONDS: %w", err)
	}
	return string(output), err
}
