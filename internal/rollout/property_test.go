package rollout_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/change/impact"
	"gresgen/internal/rollout"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm/control"
	"gresgen/internal/testkit/expect"
)

var seeds = flag.Int("seeds", 40, "how many random roll-outs to try")

// trial is one random roll-out on a busy cluster, with all that can go wrong meanwhile.
type trial struct {
	*memory
	r       *rand.Rand
	planned *plan.Plan
	// second is a fence that an admin rolls out while the first roll-out waits, or nil.
	second   *plan.Plan
	settings []string
	// adminsReasons has the nodes that an admin has taken out of service, and stoppedByAdmin those without slurmd.
	adminsReasons  map[string]string
	stoppedByAdmin map[string]bool
	edits          []string
	// isCalm says that nothing more goes wrong. isNested says that the second roll-out is running.
	isCalm, isNested bool
	// waits counts the sleeps, and needlessWait is the last at which a node could have gone on.
	waits, needlessWait int
	// ordered is what another terminal has asked of the run, or nil.
	ordered *rollout.Action
	log     strings.Builder
}

func (tr *trial) oneIn(n int) bool { return tr.r.IntN(n) == 0 }

func (tr *trial) either(a, b string) string { return []string{a, b}[tr.r.IntN(2)] }

func (tr *trial) anyNode() *node { return tr.nodes[tr.names[tr.r.IntN(len(tr.names)-1)]] }

func newTrial(t *testing.T, seed int) *trial {
	tr := &trial{r: rand.New(rand.NewPCG(uint64(seed), 0)), adminsReasons: map[string]string{}, stoppedByAdmin: map[string]bool{}}
	changes := []string{rename, "migrate", fence, "feature=fast", "shards=2", "new", "run=slice", "run=reboot"}
	change := changes[seed%len(changes)]
	gresConf := explicitLines
	if change == "migrate" || tr.oneIn(4) {
		gresConf = autoDetect
	}
	settings := tr.either("", configless) + tr.either("", withBackup) + tr.either("", "ReturnToService=2\n")
	tr.memory = newMemory(t, 3+tr.r.IntN(4), settings, gresConf)
	tr.settings = []string{tr.either("WAVE_SECONDS=0", "WAVE_SECONDS=3600"), tr.either("MAX_NODES=", "MAX_NODES=2"), tr.either("MAX_FAILURES=", "MAX_FAILURES=0")}
	tr.settings = append(tr.settings, "AFTER_WAVE=commit")
	tr.committed = tr.onDisk()
	tr.partitionKeys = control.Fields{"GraceTime": "60"}

	// The last two hosts are outside the change.
	names := tr.names[:len(tr.names)-2]
	if change == "new" {
		tr.planned = tr.plan(tr.names)
	} else {
		tr.planned = tr.plan(names, change)
	}
	tr.actAsAdmin()
	tr.whileWaiting = tr.wait
	fmt.Fprintln(&tr.log, change, settings, tr.settings, tr.adminsReasons, tr.stoppedByAdmin)
	return tr
}

func (tr *trial) actAsAdmin() {
	for range tr.r.IntN(3) {
		n := tr.anyNode()
		n.isDown = n.isDown || tr.oneIn(2)
		n.isDrained = !n.isDown || n.isDrained
		n.reason = tr.either("water leak", "gres/gpu 2 throws Xid 79")
		tr.adminsReasons[n.name] = n.reason
		// A command that reboots a node starts its slurmd.
		if tr.oneIn(3) && !tr.planned.Runs() {
			n.daemon = nil
			tr.stoppedByAdmin[n.name] = true
		}
	}
	if tr.oneIn(5) {
		tr.runTimePartition = "adhoc"
	}
	if tr.oneIn(3) {
		window := control.Reservation{Name: "site", Nodes: tr.names, Start: tr.now, End: tr.now.AddDate(9, 0, 0), IsMaintenance: true}
		tr.reservations = append(tr.reservations, window)
	}
}

// schedule fills the cluster, and fails the test if a job would come to harm.
func (tr *trial) schedule() {
	tr.pass(0)
	for _, name := range tr.names {
		n := tr.nodes[name]
		limit := time.Duration(1+tr.r.IntN(48)) * time.Hour
		isKnown := tr.controller != nil && tr.controller.Conf.Def(name) != nil && n.picture != nil
		if !isKnown || n.isDown || n.isDrained || n.isAsleep {
			continue
		}
		// A job in the site's own MAINT reservation gets past gresgen's.
		if tr.isReserved(name, tr.now) {
			if tr.hasOwnReservation() && !n.hasJob() && n.givesRightGPUs() && tr.oneIn(10) {
				tr.startJob(n, time.Hour, time.Hour)
			}
			continue
		}
		switch {
		case tr.adminsReasons[name] != "":
			tr.t.Fatalf("%s is in service, although an admin has taken it out\n%s", name, &tr.log)
		case !n.givesRightGPUs():
			tr.t.Fatalf("%s is in service, and its jobs get wrong GPUs\n%s", name, &tr.log)
		case !impact.SameLines(tr.onDisk(), n.daemon, name):
			tr.t.Fatalf("%s is in service, and the files are not true of it\n%s", name, &tr.log)
		case !n.hasJob() && !tr.isReserved(name, tr.now.Add(limit)) && tr.oneIn(6):
			tr.startJob(n, limit/time.Duration(1+tr.r.IntN(4)), limit)
			n.epilogEnds = n.jobEnds.Add(time.Duration(tr.r.IntN(3)) * time.Hour)
		}
	}
	const mostReservations = 2 * 13
	if len(tr.reservations) > mostReservations {
		tr.t.Fatalf("there are %d reservations", len(tr.reservations))
	}
}

func (tr *trial) hasOwnReservation() bool {
	return slices.ContainsFunc(tr.reservations, isTheSites)
}

func isTheSites(r control.Reservation) bool { return r.Name == "site" }

// wait is what happens while a roll-out sleeps.
func (tr *trial) wait() {
	tr.waits++
	if tr.waits > 3000 {
		tr.t.Fatalf("it waits for ever\n%s%s", &tr.log, tr.status().Text())
	}
	if !tr.isInCommand() {
		tr.expectNoNeedlessWait()
		tr.pass(time.Duration(tr.r.IntN(4*3600)) * time.Second)
	}
	if tr.oneIn(3) {
		tr.runTimePartition = ""
	}
	if tr.isCalm || tr.isNested {
		return
	}
	if tr.oneIn(12) {
		tr.reservations = slices.DeleteFunc(tr.reservations, func(r control.Reservation) bool { return !isTheSites(r) })
	}
	if n := tr.anyNode(); n.command.stage == working && tr.oneIn(10) {
		tr.powerOff(n)
	}
	if tr.oneIn(40) {
		tr.ordered = new([]rollout.Action{rollout.Halt, rollout.Back, rollout.Accept}[tr.r.IntN(3)])
		tr.order(tr.planned, *tr.ordered)
		return
	}
	if tr.oneIn(8) {
		tr.edits = append(tr.edits, fmt.Sprintln("# edit", len(tr.edits)))
		tr.write("slurm.conf", tr.text("slurm.conf")+tr.edits[len(tr.edits)-1])
	}
	if tr.second == nil && !tr.planned.Runs() && tr.oneIn(6) {
		tr.second = tr.plan([]string{tr.anyNode().name}, "exclude=0000:65:00.0")
		tr.isNested = true
		defer func() { tr.isNested = false }()
		_ = tr.run(tr.t.Context(), tr.second, rollout.GoOn, "WAIT_FOR_JOBS=no")
	}
}

// isInCommand reports whether a running roll-out has a node in that phase.
func (tr *trial) isInCommand() bool {
	return slices.ContainsFunc(tr.status().RollOuts, func(report rollout.Report) bool {
		return report.Condition == "running" && slices.ContainsFunc(report.Nodes, func(group rollout.NodeGroup) bool { return group.Phase == "command" })
	})
}

// expectNoNeedlessWait is for a roll-out that sleeps while no command runs: some node waits for more than its turn.
func (tr *trial) expectNoNeedlessWait() {
	if !tr.isCalm || tr.second != nil {
		return
	}
	status := tr.status()
	hasCause := func(group rollout.NodeGroup) bool { return group.Wait.Kind != "" && group.Wait.Kind != "turn" }
	isIdle := func(group rollout.NodeGroup) bool {
		return group.Phase != "done" && group.Phase != "shown" && group.Wait.Kind == ""
	}
	nodes := status.RollOuts[0].Nodes
	isNeedless := !slices.ContainsFunc(nodes, hasCause) || slices.ContainsFunc(nodes, isIdle)
	// A node may have emptied just before this sleep.
	if isNeedless && tr.needlessWait > 0 && tr.needlessWait == tr.waits-1 {
		tr.t.Fatalf("a node waits for nothing\n%s%s", &tr.log, status.Text())
	}
	if isNeedless {
		tr.needlessWait = tr.waits
	}
}

func (tr *trial) run(ctx context.Context, planned *plan.Plan, action rollout.Action, settings ...string) error {
	output, err := tr.roll(ctx, planned, action, slices.Concat(settings, tr.settings)...)
	fmt.Fprintf(&tr.log, "--- %s %s\n%s\n", planned.ID, action, output)
	return err
}

// runWithTrouble has one call fail, and may kill or interrupt the run at another.
func (tr *trial) runWithTrouble(action rollout.Action) {
	ctx, interrupt := context.WithCancel(tr.t.Context())
	defer interrupt()
	failAt, endAt := tr.calls+tr.r.IntN(120), tr.calls+tr.r.IntN(200)
	failures := 1 + 3*tr.r.IntN(2)
	tr.beforeCall = func() error {
		tr.schedule()
		if tr.oneIn(60) {
			tr.troubleNode(tr.anyNode())
		}
		if tr.oneIn(100) && !tr.hasLock {
			tr.lockedUntil = tr.now.Add(time.Minute)
		}
		switch {
		case tr.calls == endAt && tr.oneIn(2):
			tr.isGoingDown = tr.oneIn(2)
			interrupt()
		case tr.calls == endAt:
			panic(killed{})
		case failAt <= tr.calls && tr.calls < failAt+failures:
			return errors.New("connection timed out")
		case tr.calls > endAt+400:
			// It may wait for a controller that this trouble has left down.
			interrupt()
		}
		return nil
	}
	var settings []string
	if tr.bootScripts[tr.planned.ID] != "" && tr.oneIn(2) {
		settings = []string{atBoot}
	}
	tr.failsHook = tr.oneIn(8)
	err := tr.run(ctx, tr.planned, action, settings...)
	tr.isGoingDown = false
	if ordered := tr.ordered; ordered != nil {
		tr.ordered = nil
		stop, isStop := errors.AsType[*rollout.Stop](err)
		if isTakenOver := *ordered != rollout.Halt; isStop && (stop.IsPause != isTakenOver || (tr.bootScripts[tr.planned.ID] != "") != isTakenOver) && ctx.Err() == nil {
			tr.t.Errorf("it has not obeyed %s\n%s", *ordered, &tr.log)
		}
		tr.runWithTrouble(*ordered)
	}
}

func (tr *trial) troubleNode(n *node) {
	switch tr.r.IntN(6) {
	case 0:
		n.hangs = !n.hangs
	case 1:
		n.failsTests = !n.failsTests
	case 2:
		n.doesInstead = tr.either("", "fail")
	// Power saving leaves the nodes alone that are taken. One that is DOWN would end that state by itself as it wakes up.
	case 3:
		n.isAsleep = !n.isAsleep && !n.hasJob() && !n.isDrained && !n.isDown && !tr.isReserved(n.name, tr.now) && n.copies != nil
	default:
		n.isCutOff = !n.isCutOff
	}
}

func (tr *trial) calmDown() {
	tr.isCalm = true
	for _, n := range tr.nodes {
		n.isCutOff, n.hangs, n.isAsleep, n.failsTests = false, false, false, false
		n.doesInstead = ""
	}
	tr.failsHook = false
	tr.lockedUntil = time.Time{}
	tr.beforeCall = func() error {
		tr.schedule()
		return nil
	}
}

// finish runs a roll-out once more. Under --run, an admin has to accept a result, or to have a command that has failed run again.
func (tr *trial) finish(planned *plan.Plan, action rollout.Action) {
	err := tr.run(tr.t.Context(), planned, action)
	for try := 0; err != nil && planned.Runs() && try < 3; try++ {
		err = tr.run(tr.t.Context(), planned, rollout.Accept)
	}
	if err != nil {
		tr.t.Fatalf("it does not finish\n%s", &tr.log)
	}
}

func TestRandomRollOutsKeepTheirPromises(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, seed)
			for range 1 + tr.r.IntN(3) {
				action := rollout.GoOn
				if tr.oneIn(4) {
					action = rollout.Back
				} else if tr.planned.Runs() {
					action = rollout.Accept
				}
				tr.runWithTrouble(action)
			}
			tr.calmDown()
			// The way back would lose a later fence on the same node, and refuses to.
			goesBack := !tr.planned.Runs() && tr.second == nil && tr.oneIn(3)
			switch {
			case tr.second != nil:
				tr.finishBoth()
			case goesBack:
				tr.finish(tr.planned, rollout.Back)
			default:
				tr.finish(tr.planned, rollout.GoOn)
			}
			tr.expectFinished(goesBack)
			if t.Failed() {
				t.Log(&tr.log)
			}
		})
	}
}

// finishBoth starts with the roll-out that a kill may have cut off in a restart.
func (tr *trial) finishBoth() {
	_ = tr.run(tr.t.Context(), tr.second, rollout.GoOn, "WAIT_FOR_JOBS=no")
	tr.finish(tr.planned, rollout.GoOn)
	tr.finish(tr.second, rollout.GoOn)
}

func (tr *trial) expectFinished(goesBack bool) {
	t := tr.t
	tr.schedule()
	expect.Equal(t, "the reservations", len(slices.DeleteFunc(tr.reservations, isTheSites)), 0)
	expect.Equal(t, "what goes on at boot", len(tr.bootScripts), 0)
	tr.reservations = nil
	expect.Equal(t, "what was set with scontrol", tr.partitionKeys, control.Fields{"GraceTime": "60"})
	site := tr.onDisk()
	expect.Contains(t, tr.text("slurm.conf"), tr.edits...)
	if tr.edits == nil && tr.second == nil && !tr.planned.Runs() {
		expect.Equal(t, "the files", site.Files, tr.planned.Files(!goesBack))
	}
	for _, name := range site.Conf.Nodes {
		n := tr.nodes[name]
		expect.Equal(t, "whether "+name+" is out of service", n.isDown || n.isDrained, tr.adminsReasons[name] != "")
		expect.Equal(t, "the reason of "+name, n.reason, tr.adminsReasons[name])
		expect.Equal(t, "whether slurmd is stopped on "+name, n.daemon == nil, tr.stoppedByAdmin[name])
		expect.Equal(t, "whether the controller has read "+name, hasSameGres(site, tr.controller, name), true)
		expect.Equal(t, "whether AFTER_WAVE has seen the lines of "+name, impact.SameLines(tr.committed, site, name), true)
		if tr.planned.Runs() {
			expect.Equal(t, "whether the command has succeeded on "+name, n.command.hasSucceeded, tr.planned.Nodes[name] != nil)
			expect.Equal(t, "whether "+name+" has slices", strings.Contains(site.Conf.Def(name).Gres.Value, "3g.20gb"), tr.planned.Nodes[name] != nil)
		}
	}
	if tr.backup != nil {
		expect.Equal(t, "whether the backup runs", tr.backup.daemon != nil, true)
		expect.Equal(t, "the backup's gres.conf", tr.backup.copies[tr.path("gres.conf")], tr.text("gres.conf"))
	}
	expect.Equal(t, "the status", tr.status().Text(), "No roll-out is unfinished.\n")
}
