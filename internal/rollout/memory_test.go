package rollout_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/change/impact"
	"gresgen/internal/notice"
	"gresgen/internal/rollout"
	"gresgen/internal/rollout/remote"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/verify"
)

// memory is a cluster in memory. It does what real Slurm was seen to do, and fails the test at any harm.
// Only the controller's files are on disk.
type memory struct {
	controllerHost
	t     testing.TB
	dir   string
	now   time.Time
	names []string
	nodes map[string]*node
	// controller is the site as slurmctld has read it, or nil while it is down.
	controller   *slurm.Site
	reservations []control.Reservation
	// runTimePartition is one that an admin has made with scontrol, or "".
	runTimePartition string
	backup           *node
	// partitionKeys have been set with scontrol.
	partitionKeys control.Fields
	// warning is one that each test finds, or "".
	warning string
	// isPrimaryDown says that the backup is in control.
	isPrimaryDown bool
	// failsTests makes each test job show a fault.
	failsTests bool
	pending    []control.PendingJob
	limits     []control.Limit

	// beforeCall runs at the start of each call, and its error fails the call. Half of those have their effect first.
	beforeCall func() error
	// whileWaiting runs when the roll-out sleeps without the site's lock.
	whileWaiting                         func()
	calls, pdshCalls, restarts, timeOuts int
	// stopped has the hosts of each call that has stopped a slurmd.
	stopped [][]string
	sites   map[string]*slurm.Site
}

// node is a host, and what the controller has of it.
type node struct {
	name   string
	target slurm.Target
	probed string
	copies slurm.Files
	// A host that isCutOff refuses connections, and one that hangs lets them time out.
	isCutOff, hangs, isAsleep, isStillBooting bool
	// failsTests and doesInstead are faults of this node alone. Its command takes longer by slowness.
	failsTests, isPartlyTestable bool
	doesInstead                  string
	slowness                     time.Duration
	// daemon is the site as its daemon has read it, or nil while that is stopped. Types are those of its GPUs then.
	daemon      *slurm.Site
	types       []string
	isTrue      bool
	startedAt   time.Time
	hasRebooted bool

	// picture is the controller's type for each GPU number. It is nil until the node has registered.
	picture                      []string
	isDown, isDrained, isInvalid bool
	reason                       string
	// jobEnds is zero while it has no job. The job may end before jobLimit.
	jobEnds, jobLimit time.Time
	// epilogEnds is when its last job has left it. Until then only the node's state shows that.
	epilogEnds                          time.Time
	lastBusy                            time.Time
	isSuspended, hasTestJob, isToReboot bool
	// cudaStarts is when CUDA begins to work. The command puts that off by cudaDelay.
	cudaStarts time.Time
	cudaDelay  time.Duration
	command    command
}

func (n *node) hasJob() bool { return !n.jobEnds.IsZero() }

func (m *memory) path(name string) string { return m.dir + "/" + name }

// read returns the site that some files make. Many nodes have the same ones.
func (m *memory) read(files slurm.Files) *slurm.Site {
	key := files[m.path("slurm.conf")] + files[m.path("gres.conf")]
	if m.sites[key] == nil {
		site, err := slurm.Load(maps.Clone(files), m.path("slurm.conf"), "", 2411)
		expect.NoError(m.t, err)
		m.sites[key] = site
	}
	return m.sites[key]
}

func (m *memory) onDisk() *slurm.Site {
	files := slurm.Files{}
	for _, name := range []string{"slurm.conf", "gres.conf", "cgroup.conf"} {
		content, err := os.ReadFile(m.path(name))
		expect.NoError(m.t, err)
		files[m.path(name)] = string(content)
	}
	return m.read(files)
}

// call runs the effect of one call, as far as the test lets it.
func (m *memory) call(effect func() error) error {
	m.calls++
	m.now = m.now.Add(50 * time.Millisecond)
	err := m.beforeCall()
	if err != nil && m.calls%2 == 0 {
		return err
	}
	return errors.Join(effect(), err)
}

func (m *memory) askController(effect func() error) error {
	return m.call(func() error {
		if m.controller == nil {
			return errors.New("unable to contact slurm controller")
		}
		return effect()
	})
}

func (m *memory) Look(context.Context) (view rollout.View, err error) {
	err = m.askController(func() error {
		view = rollout.View{Nodes: map[string]control.Node{}, Reservations: slices.Clone(m.reservations)}
		for _, name := range m.controller.Conf.Nodes {
			n := m.nodes[name]
			m.register(n, false)
			view.Nodes[name] = m.show(n)
			if n.hasJob() || n.hasTestJob {
				job := control.Allocation{ID: "job-" + name, User: "ann", Nodes: []string{name}, EndsBy: n.jobLimit, IsRunning: !n.isSuspended}
				view.Jobs = append(view.Jobs, job)
			}
		}
		return nil
	})
	return view, err
}

func (m *memory) show(n *node) control.Node {
	def := m.controller.Conf.Def(n.name)
	shown := control.Node{Name: n.name, Gres: def.Gres.Value, Features: def.Features(), Partitions: []string{"all"}, State: "IDLE", Reason: n.reason}
	if n.picture != nil {
		shown.StartedAt = n.startedAt.Truncate(time.Second)
	}
	shown.LastBusy = n.lastBusy
	flags := map[string]bool{
		"REBOOT_REQUESTED": n.isToReboot,
		"DOWN":             n.isDown, "DRAIN": n.isDrained, "INVALID_REG": n.isInvalid, "POWERED_DOWN": n.isAsleep, "COMPLETING": n.epilogEnds.After(m.now),
	}
	for flag, isSet := range flags {
		if isSet {
			shown.Flags = append(shown.Flags, flag)
		}
	}
	return shown
}

// register takes a node's types from its first registration only.
func (m *memory) register(n *node, hasStarted bool) {
	if m.controller == nil || m.controller.Conf.Def(n.name) == nil || n.daemon == nil || n.picture != nil && !hasStarted {
		return
	}
	if n.picture == nil {
		n.picture = n.types
	}
	var wanted []string
	for _, entry := range m.controller.Conf.Def(n.name).Offers.Of(slurm.GPU) {
		wanted = append(wanted, slices.Repeat([]string{entry.Type}, int(entry.Count))...)
	}
	n.isInvalid = !slices.Equal(slices.Sorted(slices.Values(wanted)), slices.Sorted(slices.Values(n.types)))
	switch {
	case n.isInvalid:
		n.isDrained = true
		n.reason = "gres/gpu count reported lower than configured (3 < 4)"
	case m.returnsDownNodes():
		n.isDown = false
	case n.hasRebooted && !n.isDown && !n.isDrained && !m.isReserved(n.name, m.now):
		n.isDown = true
		n.reason = "Node unexpectedly rebooted"
	}
	n.hasRebooted = false
}

func (m *memory) returnsDownNodes() bool {
	return m.controller.Conf.Get("ReturnToService").Value == "2"
}

func (m *memory) Inspect(context.Context) (config control.Config, partitions []control.Partition, err error) {
	err = m.askController(func() error {
		config = control.Config{SlurmConf: m.path("slurm.conf"), Version: 2411, ReturnsDownNodes: m.returnsDownNodes()}
		config.Fields = control.Fields{"SuspendExcStates": m.controller.Conf.Get("SuspendExcStates").Value}
		config.IsPrimaryDown = m.isPrimaryDown
		config.HasOtherText = m.onDisk().Files[config.SlurmConf] != m.controller.Files[config.SlurmConf]
		if m.backup != nil && m.backup.daemon != nil {
			config.RunningBackups = []string{m.backup.name}
		}
		partitions = []control.Partition{{Name: "all", IsUp: true, Fields: maps.Clone(m.partitionKeys)}}
		if m.runTimePartition != "" {
			partitions = append(partitions, control.Partition{Name: m.runTimePartition})
		}
		return nil
	})
	return config, partitions, err
}

func (m *memory) TypeUsers(context.Context, string) ([]control.PendingJob, []control.Limit, error) {
	return m.pending, m.limits, m.askController(func() error { return nil })
}

// GPUsOf gives each job the last GPU of its node.
func (m *memory) GPUsOf(_ context.Context, job string) (map[string][]int, error) {
	return map[string][]int{strings.TrimPrefix(job, "job-"): {3}}, m.askController(func() error { return nil })
}

func (m *memory) CancelIn(_ context.Context, reservation, _ string) error {
	return m.askController(func() error {
		for _, r := range m.reservations {
			for _, name := range r.Nodes {
				m.nodes[name].hasTestJob = m.nodes[name].hasTestJob && r.Name != reservation
			}
		}
		return nil
	})
}

func (m *memory) Update(_ context.Context, update control.Update) error {
	return m.askController(func() error {
		if update.Key != "Unknown" {
			m.partitionKeys[update.Key] = update.Value
		}
		return nil
	})
}

func (m *memory) Reserve(_ context.Context, r control.Reservation, exists bool) error {
	return m.askController(func() error {
		i := slices.IndexFunc(m.reservations, func(old control.Reservation) bool { return old.Name == r.Name })
		switch {
		case exists != (i >= 0):
			return errors.New("invalid reservation name")
		case exists && !strings.HasPrefix(r.Name, "gresgen-"):
			m.t.Errorf("the reservation %s is someone else's", r.Name)
		case len(r.Nodes) == 0:
			m.reservations = slices.Delete(m.reservations, i, i+1)
		case exists:
			m.reservations[i].Nodes = r.Nodes
		default:
			m.reservations = append(m.reservations, r)
		}
		return nil
	})
}

// isReserved reports whether a job that lasts until some time must stay off a node.
func (m *memory) isReserved(name string, until time.Time) bool {
	return slices.ContainsFunc(m.reservations, func(r control.Reservation) bool {
		return strings.HasPrefix(r.Name, "gresgen-") && !r.Start.After(until) && slices.Contains(r.Nodes, name)
	})
}

func (m *memory) SetState(_ context.Context, names []string, state control.NodeState, reason string) error {
	return m.askController(func() error {
		for _, name := range names {
			n := m.nodes[name]
			switch {
			case state == control.Drain:
				n.isDrained = true
			case n.isInvalid || state == control.Resume && !n.isDown && !n.isDrained:
				return errors.New("invalid node state specified")
			case state == control.Undrain && n.isDown:
				n.isDrained = false
				continue
			default:
				n.isDown, n.isDrained = false, false
			}
			n.reason = reason
		}
		return nil
	})
}

func (m *memory) mustBeEmpty(n *node, what string) {
	if n.hasJob() || n.epilogEnds.After(m.now) {
		m.t.Errorf("%s is %s under a job", n.name, what)
	}
}

func (m *memory) StartController(_ context.Context, action remote.Action) error {
	if action == remote.Start && m.controller != nil {
		return m.call(func() error { return nil })
	}
	m.mustHaveLock("the controller starts")
	var fresh *slurm.Site
	err := m.call(func() error {
		fresh = m.onDisk()
		return nil
	})
	if m.runTimePartition != "" || m.backup != nil && m.backup.daemon != nil && m.controller != nil {
		m.t.Error("the controller restarts beside a run-time partition or a running backup")
	}
	for _, n := range m.nodes {
		if n.hasJob() && (fresh != nil && !hasSameGres(fresh, n.daemon, n.name)) {
			m.t.Errorf("the restart requeues the job on %s", n.name)
		}
		n.picture = nil
	}
	m.controller = fresh
	m.partitionKeys = control.Fields{}
	m.restarts++
	m.reservations = slices.DeleteFunc(m.reservations, func(r control.Reservation) bool {
		return fresh != nil && slices.ContainsFunc(r.Nodes, func(name string) bool { return fresh.Conf.Def(name) == nil })
	})
	return err
}

func hasSameGres(a, b *slurm.Site, name string) bool {
	return a.Conf.Def(name) != nil && a.Conf.Def(name).Offers.SameAs(b.Conf.Def(name).Offers)
}

// givesRightGPUs reports whether a job on a node would get what it asks for.
func (n *node) givesRightGPUs() bool {
	return n.daemon != nil && n.isTrue && slices.Equal(n.picture, n.types)
}

func (m *memory) Verify(_ context.Context, request verify.Request) (*verify.Result, error) {
	result := &verify.Result{}
	// A kill leaves the jobs behind.
	for _, target := range request.Targets {
		m.nodes[target.Name].hasTestJob = true
	}
	err := m.askController(func() error {
		for _, target := range request.Targets {
			n := m.nodes[target.Name]
			if m.warning != "" {
				result.Findings = append(result.Findings, notice.Notice{Severity: notice.Warning, Nodes: n.name, Message: m.warning})
			}
			switch {
			case n.isInvalid || m.failsTests || n.failsTests || !n.givesRightGPUs() || !impact.SameLines(n.daemon, request.Site, n.name):
				result.Findings = append(result.Findings, notice.Notice{Severity: notice.Error, Nodes: n.name, Message: "wrong GPUs"})
			case n.isDown || n.isDrained || n.hasJob():
				result.Untested = append(result.Untested, n.name)
			default:
				result.Tested = append(result.Tested, n.name)
				if n.isPartlyTestable {
					result.PartlyTested = append(result.PartlyTested, n.name)
				}
			}
		}
		return nil
	})
	for _, target := range request.Targets {
		m.nodes[target.Name].hasTestJob = false
	}
	return result, err
}

func (m *memory) Rehearse(context.Context, verify.Request) error {
	return m.askController(func() error { return nil })
}
