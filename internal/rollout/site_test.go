package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/change/sitesync"
	"gresgen/internal/policy"
	"gresgen/internal/rollout"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

// How tests set the cluster in memory up, and run roll-outs on it.

const (
	explicitLines = `NodeName=n[1-%[1]d] Name=gpu Type=a40 File=/dev/nvidia[0,2] Flags=nvidia_gpu_env
NodeName=n[1-%[1]d] Name=gpu Type=l4 File=/dev/nvidia[1,3] Flags=nvidia_gpu_env
`
	autoDetect = "AutoDetect=nvml # for %d nodes\n"
	configless = "SlurmctldParameters=enable_configless\n"
	withBackup = "SlurmctldHost=backup\n"
	rename     = "type=name:A40=big"
	atBoot     = "GRESGEN_AT_BOOT=yes"
	fence      = "exclude=0000:e3:00.0"
)

// newMemory returns a running cluster of n1 and so on. One more host is ready to join it.
func newMemory(t testing.TB, count int, settings, gresConf string) *memory {
	m := &memory{t: t, dir: t.TempDir(), now: time.Unix(1_800_000_000, 0), nodes: map[string]*node{}, sites: map[string]*slurm.Site{}}
	m.controllerHost = controllerHost{hostname: "head.example.org", bootScripts: map[string]string{}}
	m.beforeCall = func() error { return nil }
	m.whileWaiting = func() { t.Fatal("the roll-out waits") }
	nodeLine := sitetest.NodeLine(hardwareOf(fmt.Sprintf("n[1-%d]", count)), "gpu:a40:2,gpu:l4:2")
	m.write("slurm.conf", "SlurmctldHost=head\n"+sitetest.Settings+settings+nodeLine+"PartitionName=all Nodes=ALL\n")
	m.write("gres.conf", fmt.Sprintf(gresConf, count))
	m.write("cgroup.conf", "ConstrainDevices=yes\n")
	m.controller = m.onDisk()
	for number := 1; number <= count+1; number++ {
		n := &node{name: fmt.Sprint("n", number)}
		if !m.controller.IsConfigless() {
			n.copies = maps.Clone(m.controller.Files)
		}
		m.install(n, hardwareOf(n.name))
		m.nodes[n.name] = n
		m.names = append(m.names, n.name)
		if number <= count {
			m.startDaemon(n)
		}
	}
	if strings.Contains(settings, withBackup) {
		m.backup = &node{name: "backup", copies: maps.Clone(m.controller.Files), daemon: m.controller}
	}
	return m
}

func (m *memory) write(name, content string) {
	expect.NoError(m.t, os.WriteFile(m.path(name), []byte(content), 0o644))
}

func (m *memory) text(name string) string { return m.onDisk().Files[m.path(name)] }

// plan is `gresgen sync --script` with flags such as "type=all=big". The flag "migrate" makes it that command.
func (m *memory) plan(names []string, flags ...string) *plan.Plan {
	var request plan.Request
	for _, flag := range flags {
		switch name, value, _ := strings.Cut(flag, "="); name {
		case "migrate":
			request.IsMigration = true
		case "run":
			request.Run = []byte(value)
			planned, err := plan.ForCommand(request, m.onDisk(), names)
			expect.NoError(m.t, err)
			return planned
		default:
			request.Policy.Flags = append(request.Policy.Flags, policy.Flag{Name: name, Value: value})
		}
	}
	planned, err := plan.For(request, m.sync(names, request), m.targetsOf(names))
	expect.NoError(m.t, err)
	return planned
}

func (m *memory) targetsOf(names []string) (targets []slurm.Target) {
	for _, name := range names {
		targets = append(targets, m.nodes[name].target)
	}
	return targets
}

func (m *memory) sync(names []string, request plan.Request) *sitesync.Result {
	change := sitesync.Sync
	if request.IsMigration {
		change = sitesync.Migrate
	}
	asked, err := request.Policy.Read()
	expect.NoError(m.t, err)
	askedFor := func(slurm.Target) (policy.Asked, error) { return asked.For() }
	result, err := change(sitesync.Request{Site: m.onDisk(), Targets: m.targetsOf(names), Asked: askedFor, NodesAreChosen: true})
	expect.NoError(m.t, err)
	return result
}

func (m *memory) environment(settings ...string) rollout.Environment {
	return func(name string) (string, bool) {
		for _, setting := range append(settings, "STATE_DIR="+m.path("state")) {
			if value, isSet := strings.CutPrefix(setting, name+"="); isSet {
				return value, true
			}
		}
		// A script passes every setting, so that none is left from an earlier run.
		return "", !slices.Contains(settings, atBoot)
	}
}

// killed ends a run as SIGKILL does.
type killed struct{}

var errKilled = errors.New("killed")

// progress is a run's output. A test can kill the run at each of its lines too.
type progress struct {
	strings.Builder
	m *memory
}

func (p *progress) Write(line []byte) (int, error) {
	_ = p.m.call(func() error { return nil })
	return p.Builder.Write(line)
}

// roll runs a script, and returns all that it prints.
func (m *memory) roll(ctx context.Context, planned *plan.Plan, action rollout.Action, settings ...string) (output string, err error) {
	out := &progress{m: m}
	defer func() {
		if cause := recover(); cause == (killed{}) {
			err = errKilled
		} else if cause != nil {
			panic(cause)
		}
		output = out.String()
		if err != nil {
			output += err.Error()
		}
	}()
	connect := func(string, rollout.Settings) rollout.Cluster { return m }
	return "", rollout.Run(ctx, rollout.Call{Plan: planned, Action: action, Env: m.environment(settings...), Out: out, Connect: connect})
}

// mustRoll is roll for a run that must finish.
func (m *memory) mustRoll(planned *plan.Plan, action rollout.Action, settings ...string) string {
	m.t.Helper()
	output, err := m.roll(m.t.Context(), planned, action, settings...)
	if err != nil {
		m.t.Fatal(output)
	}
	return output
}

// startJob gives a node a job that ends some time before its limit.
func (m *memory) startJob(n *node, length, limit time.Duration) {
	n.jobEnds = m.now.Add(length)
	n.jobLimit = m.now.Add(limit)
}

// pass lets time go by, and the jobs and commands end that are due.
func (m *memory) pass(length time.Duration) {
	m.now = m.now.Add(length)
	for _, name := range m.names {
		n := m.nodes[name]
		if !n.jobEnds.After(m.now) {
			n.jobEnds = time.Time{}
		}
		m.advanceCommand(n)
	}
}

// reservedNow returns the nodes that can take no job at all.
func (m *memory) reservedNow() []string {
	return slices.DeleteFunc(slices.Clone(m.names), func(name string) bool { return !m.isReserved(name, m.now) })
}

// mustStop is roll for a run that must stop or pause, and say some things.
func (m *memory) mustStop(planned *plan.Plan, action rollout.Action, settings []string, texts ...string) rollout.Stop {
	m.t.Helper()
	output, err := m.roll(m.t.Context(), planned, action, settings...)
	stop, isStop := errors.AsType[*rollout.Stop](err)
	if !isStop {
		m.t.Fatal("it has not stopped:\n" + output)
	}
	expect.Contains(m.t, output, texts...)
	return *stop
}

func (m *memory) status() rollout.Status {
	status, err := rollout.ReadStatus(m.t.Context(), m.environment(), func(context.Context) ([]control.Reservation, error) { return m.reservations, nil })
	expect.NoError(m.t, err)
	return status
}

// letTimePass has a roll-out wait, but not for ever.
func (m *memory) letTimePass(step time.Duration) {
	waits := 0
	m.whileWaiting = func() {
		m.pass(step)
		waits++
		if waits > 5000 {
			m.t.Fatal("it waits for ever\n" + m.status().Text())
		}
	}
}

// when does something once, at the first call at which a condition holds.
func (m *memory) when(holds func() bool, act func()) {
	m.beforeCall = func() error {
		if holds() {
			m.beforeCall = func() error { return nil }
			act()
		}
		return nil
	}
}

func (m *memory) killWhen(holds func() bool, planned *plan.Plan, action rollout.Action) {
	m.t.Helper()
	m.when(holds, func() { panic(killed{}) })
	if output, err := m.roll(m.t.Context(), planned, action); !errors.Is(err, errKilled) {
		m.t.Fatal("it was not killed:\n" + output)
	}
}

func (m *memory) killWhileWaiting(planned *plan.Plan) {
	m.t.Helper()
	m.whileWaiting = func() { panic(killed{}) }
	_, err := m.roll(m.t.Context(), planned, rollout.GoOn)
	expect.Equal(m.t, "whether it was killed", errors.Is(err, errKilled), true)
}

// withKilledRollOut has one that has changed n1, and was killed while it waited for a job on n2.
func withKilledRollOut(t *testing.T) (*memory, *plan.Plan) {
	t.Helper()
	m := newMemory(t, 2, "", explicitLines)
	m.startJob(m.nodes["n2"], time.Hour, time.Hour)
	planned := m.plan(m.names[:2], rename)
	m.killWhileWaiting(planned)
	return m, planned
}

// order is what another terminal does to a run that is waiting. It returns once the run has noticed.
func (m *memory) order(planned *plan.Plan, action rollout.Action) {
	m.write("state/rollout-"+planned.ID+".order", string(action))
	<-m.interrupt.Done()
}

// reasons has those of the nodes that are out of service.
func (m *memory) reasons() map[string]string {
	reasons := map[string]string{}
	for name, n := range m.nodes {
		if n.isDrained || n.isDown {
			reasons[name] = n.reason
		}
	}
	return reasons
}
