package rollout

import (
	"context"
	"errors"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm/control"
	"gresgen/internal/verify"
)

// Cluster is all that a roll-out does outside the controller's own files.
type Cluster interface {
	// Look returns what changes from moment to moment, and Inspect what the controller is set to.
	Look(context.Context) (View, error)
	Inspect(context.Context) (control.Config, []control.Partition, error)
	// TypeUsers returns what may name a type outside Slurm's files. Limits are those of the named cluster, if any.
	TypeUsers(ctx context.Context, cluster string) ([]control.PendingJob, []control.Limit, error)

	// GPUsOf returns the numbers of a job's GPUs on each of its nodes.
	GPUsOf(ctx context.Context, job string) (map[string][]int, error)

	Reserve(ctx context.Context, reservation control.Reservation, exists bool) error
	SetState(ctx context.Context, nodes []string, state control.NodeState, reason string) error
	Update(context.Context, control.Update) error
	CancelIn(ctx context.Context, reservation, namePrefix string) error
	// StartController starts or restarts the primary, and waits until it answers.
	StartController(context.Context, remote.Action) error
	OnHosts(ctx context.Context, hosts []string, task remote.Task) map[string]remote.Answer
	// OnHostsLater does not wait. Its result says whether the answers are there yet.
	OnHostsLater(ctx context.Context, hosts []string, task remote.Task) func() (map[string]remote.Answer, bool)
	// Verify and Rehearse are those of package verify.
	Verify(context.Context, verify.Request) (*verify.Result, error)
	Rehearse(context.Context, verify.Request) error

	// The rest is about the host that gresgen runs on.
	Hostname() (string, error)
	// TryLock takes the lock that all roll-outs share. It returns nil if another has it.
	TryLock() (unlock func(), err error)
	// RunAtBoot has a script run at each boot, in place of any earlier one. The script may be "".
	RunAtBoot(id, script string) error
	IsShuttingDown() bool
	RunHook(context.Context, Hook) (output string, err error)
	Now() time.Time
	// Sleep returns early if the context ends.
	Sleep(context.Context, time.Duration)
}

// View is the cluster at one moment.
type View struct {
	Nodes        map[string]control.Node
	Jobs         []control.Allocation
	Reservations []control.Reservation
}

// realCluster runs Slurm's commands, pdsh and systemctl.
type realCluster struct {
	control.Client
	settings Settings
}

// Connect returns the cluster whose controller reads a slurm.conf.
func Connect(slurmConf string, settings Settings) Cluster {
	client := control.Client{SlurmConf: slurmConf, Timeout: time.Minute, JobUser: settings.testCredential}
	return realCluster{Client: client, settings: settings}
}

func (c realCluster) Look(ctx context.Context) (view View, err error) {
	if view.Reservations, err = c.Reservations(ctx); err != nil {
		return View{}, err
	}
	if view.Nodes, err = c.Nodes(ctx); err != nil {
		return View{}, err
	}
	view.Jobs, err = c.Allocations(ctx)
	return view, err
}

func (c realCluster) Inspect(ctx context.Context) (control.Config, []control.Partition, error) {
	config, err := c.Config(ctx)
	if err != nil {
		return config, nil, err
	}
	partitions, err := c.Partitions(ctx)
	return config, partitions, err
}

func (c realCluster) TypeUsers(ctx context.Context, cluster string) ([]control.PendingJob, []control.Limit, error) {
	jobs, err := c.Pending(ctx)
	if err != nil || cluster == "" {
		return jobs, nil, err
	}
	limits, err := c.Limits(ctx, cluster)
	return jobs, limits, err
}

func (c realCluster) StartController(ctx context.Context, action remote.Action) error {
	// systemd waits 90 seconds for a daemon to stop.
	ctx, cancel := context.WithTimeout(ctx, c.settings.wait+2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "systemctl", string(action), c.settings.slurmctldUnit)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = 3 * time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return systemctlError(out, err)
	}
	for deadline := time.Now().Add(c.settings.wait); !c.PrimaryAnswers(ctx); c.Sleep(ctx, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("it does not answer")
		}
	}
	return nil
}

func (c realCluster) OnHosts(ctx context.Context, hosts []string, task remote.Task) map[string]remote.Answer {
	return c.settings.pdsh.Run(ctx, hosts, task)
}

func (c realCluster) OnHostsLater(ctx context.Context, hosts []string, task remote.Task) func() (map[string]remote.Answer, bool) {
	var answers atomic.Pointer[map[string]remote.Answer]
	go func() { answers.Store(new(c.OnHosts(ctx, hosts, task))) }()
	return func() (map[string]remote.Answer, bool) {
		if there := answers.Load(); there != nil {
			return *there, true
		}
		return nil, false
	}
}

// lockPath is the same whatever STATE_DIR is, and is not among the files that a site keeps in git.
const lockPath = "/run/gresgen-rollout.lock"

func (realCluster) TryLock() (unlock func(), err error) {
	file, err := tryLock(lockPath)
	if file == nil {
		return nil, err
	}
	return func() { file.Close() }, nil
}

func (c realCluster) Verify(ctx context.Context, request verify.Request) (*verify.Result, error) {
	request.Slurm = c.Client
	return verify.Run(ctx, request)
}

func (c realCluster) Rehearse(ctx context.Context, request verify.Request) error {
	request.Slurm = c.Client
	return verify.Rehearse(ctx, request)
}

func (realCluster) Now() time.Time { return time.Now() }

func (realCluster) Sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}
