package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gresgen/internal/gpu/devfile"
	"gresgen/internal/rollout"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// The jobs that a node runs, and what each must see.

func (t *nodeTest) testJobs(ctx context.Context) {
	want := t.expectation()
	isConfined := t.judgePlainJob(want)
	if t.site.Confines() && !isConfined {
		return
	}
	if t.miscountsSlices() {
		t.report(impliedLimit, t.model.Def.Gres.Pos, "beside mps or shard, Slurm "+t.site.Version.String()+
			" miscounts MIG slices, so jobs with GPUs are not tried", "do without shares, or upgrade to 23.02.7 or later")
		return
	}
	for _, entry := range t.model.Wanted.Of(slurm.GPU).Sorted() {
		options := []string{"--gres=" + slurm.Gres{{Name: entry.Name, Type: entry.Type, Count: entry.Count}}.String()}
		seen, ran := t.runJob(ctx, options, nil)
		if !ran {
			return
		}
		t.judgeTypeJob(want, describeJob(options), entry, seen)
	}
	for _, name := range []string{slurm.MPS, slurm.Shard} {
		if t.model.Wanted.Of(name).Total() == 0 {
			continue
		}
		options := []string{"--gres=" + name + ":1"}
		seen, ran := t.runJob(ctx, options, nil)
		if !ran {
			return
		}
		t.judgeShareJob(want, describeJob(options), name, seen)
	}
	// An interactive step gets all GRES of its job, as a batch script does. Any other gets only those that were asked
	// for.
	if seen, ran := t.runJob(ctx, []string{"--exclusive", "--interactive"}, nil); ran && t.site.Confines() {
		t.judgeExclusiveJob(want, seen)
	}
	if !t.hasError() {
		t.findUnreadChange()
	}
}

// judgePlainJob reports whether the job without GRES was kept from the GPUs.
func (t *nodeTest) judgePlainJob(want expected) bool {
	at := t.site.Cgroup.Get("ConstrainDevices").Pos
	if !t.site.Confines() {
		t.report(impliedLimit, at, "jobs are not confined, so every job can open every GPU",
			"set ConstrainDevices=yes, and TaskPlugin=task/cgroup")
		return false
	}
	open := t.first.opens(want.scheduled)
	unlisted := t.first.opens(want.unlisted)
	// Without an inventory it is not known which GPUs AutoDetect offers, but some of them must be shut.
	if !t.model.GPUsKnown() && len(unlisted) == len(want.unlisted) {
		open = unlisted
	}
	if len(open) > 0 {
		t.report(notConfined, at, "a job without GRES can open "+hostlist.Compress(open), t.howToConfine())
		return false
	}
	if len(unlisted) > 0 {
		problem := hostlist.Compress(unlisted) + " is in no GRES, so every job can open it"
		t.report(impliedLimit, slurm.Pos{File: t.site.Gres.Path}, problem, "hide it with `gresgen sync --exclude`")
	}
	t.judgeFence(want, describeJob(nil), t.first.opens(want.fenced), false)
	return true
}

func (t *nodeTest) howToConfine() string {
	switch cgroupConf := t.site.Cgroup.Path; {
	case t.first.copies[cgroupConf].isOther() && !t.first.isConfigless:
		return "the node has another cgroup.conf; copy " + cgroupConf + " to it, and restart its slurmd"
	case t.hasOldCopy:
		return t.howToRenewCopy(t.site.Gres.Path)
	}
	return "make sure that the node has this slurm.conf, and then, " + restartInOrder
}

func (t *nodeTest) judgeExclusiveJob(want expected, seen observed) {
	// What every job can open has been reported.
	t.judgeFence(want, "an exclusive job", without(seen.opens(want.fenced), t.first.opens(want.fenced)), true)
}

// judgeFence is for the fenced files that a job can open.
func (t *nodeTest) judgeFence(want expected, job string, open []string, isExclusive bool) {
	if len(open) == 0 {
		return
	}
	message := job + " can open the fenced " + hostlist.Compress(open)
	version := t.site.Version
	isExplicit := func(bound slurm.Bound) bool { return bound.Flags.Has(slurm.Explicit) }
	switch {
	case !version.Enforces(want.fence.Name):
		t.report(impliedLimit, want.fence.Pos, message+", since Slurm "+version.String()+" does not enforce that GRES",
			"run `gresgen sync --fence nic`")
	case isExclusive && !version.Has(slurm.EnforcesEveryFile):
		fix := "Slurm " + slurm.FirstWith(slurm.EnforcesEveryFile).String() + " can prevent that"
		t.report(impliedLimit, want.fence.Pos, message, fix)
	case isExclusive && !slices.ContainsFunc(t.model.Fences(), isExplicit):
		t.report(impliedLimit, want.fence.Pos, message, "add Flags=explicit")
	default:
		t.report(notConfined, want.fence.Pos, message, t.howToConfine())
	}
}

// judgeTypeJob is for a job that has asked for all devices of one type.
func (t *nodeTest) judgeTypeJob(want expected, job string, entry slurm.GresEntry, seen observed) {
	if !t.model.GPUsKnown() {
		t.judgeDetectedJob(job, int(entry.Count), seen)
		return
	}
	wanted := want.ofType(entry.Type)
	got := want.openTo(seen)
	isRight := slices.Equal(seen.opens(want.scheduled), filesOf(wanted))
	if !t.site.Confines() {
		// Nothing is shut, so Slurm's numbers are all that a job gets.
		got = want.numbered(seen.numbers)
		isRight = slices.Equal(seen.numbers, numbersOf(wanted))
	}
	maybeChanged, _ := t.changedSinceSlurmdStarted()
	switch {
	case !isRight:
		t.reportWrongDevices(want, job, seen, got, describe(wanted))
	case !slices.Equal(seen.numbers, numbersOf(wanted)) && seen.numbers != nil && maybeChanged && !t.hasOldCopy:
		t.report(notRestarted, slurm.Pos{File: t.site.Gres.Path},
			"slurmd numbers its GPUs by an earlier gres.conf, so jobs will get wrong types when it alone is restarted",
			restartInOrder)
	default:
		t.judgeVariable(job, wanted, seen, true)
	}
	if t.site.Confines() {
		t.judgeFence(want, job, without(seen.opens(want.fenced), t.first.opens(want.fenced)), false)
	}
}

func (want expected) numbered(numbers []int) []device {
	return slices.DeleteFunc(slices.Clone(want.gpus), func(d device) bool { return !slices.Contains(numbers, d.number) })
}

func numbersOf(devices []device) (numbers []int) {
	for _, d := range devices {
		numbers = append(numbers, d.number)
	}
	return numbers
}

// reportWrongDevices tells the causes apart. If the job got the devices that the files have
// under its numbers, then slurmd has read the files, and the controller chose the wrong numbers.
func (t *nodeTest) reportWrongDevices(want expected, job string, seen observed, got []device, wanted string) {
	at := slurm.Pos{File: t.site.Gres.Path}
	message := job + " got " + describe(got) + ", and should have got " + wanted
	if open := seen.opens(want.scheduled); t.site.Confines() && !slices.Equal(open, filesOf(got)) {
		message = job + " can open " + hostlist.Compress(open) + ", and should have got " + wanted
	}
	_, hasChanged := t.changedSinceSlurmdStarted()
	switch {
	case t.hasOldCopy:
		t.report(wrongDevices, at, message, t.howToRenewCopy(at.File))
	case !hasChanged && seen.numbers != nil && slices.Equal(numbersOf(got), seen.numbers):
		problem := message + ", since the controller has the types from before a change"
		t.report(oldTypeMap, at, problem, t.howToRenewTypes())
	default:
		t.report(wrongDevices, at, message, restartInOrder)
	}
}

func (t *nodeTest) howToRenewTypes() string {
	if !t.site.Version.Has(slurm.RestoresGPUTypes) {
		return "restart slurmctld"
	}
	return "Slurm " + t.site.Version.String() + " keeps them over a restart; while the node has no jobs, run `" +
		rollout.ForgetTypes(t.site, "slurmd") + "` there, and resume it"
}

// judgeShareJob is for a job that has asked for one share, which any device with shares may give.
func (t *nodeTest) judgeShareJob(want expected, job, name string, seen observed) {
	if !t.site.Confines() {
		return
	}
	if !t.model.GPUsKnown() {
		t.judgeDetectedJob(job, 1, seen)
		return
	}
	got := want.openTo(seen)
	hasShares := func(share slurm.Bound) bool { return share.Count > 0 && slices.Equal(t.filesOf(share), got[0].files) }
	if len(got) != 1 || !slices.Equal(seen.opens(want.scheduled), filesOf(got)) ||
		!slices.ContainsFunc(t.model.Bound(name), hasShares) {
		seen.numbers = nil
		t.reportWrongDevices(want, job, seen, got, "one device that has "+name)
		return
	}
	t.judgeVariable(job, got, seen, false)
}

// judgeDetectedJob can only count, since the files do not say which devices AutoDetect finds.
func (t *nodeTest) judgeDetectedJob(job string, count int, seen observed) {
	if !t.site.Confines() {
		return
	}
	var gpus, caps []string
	for file, isOpen := range seen.isOpen {
		switch {
		case !isOpen || t.first.isOpen[file]:
		case devfile.IsGPU(file):
			gpus = append(gpus, file)
		default:
			caps = append(caps, file)
		}
	}
	// A slice has two caps, of which it may share one, and it shares its GPU's file.
	isPossible := len(gpus) == count
	if len(caps) > 0 {
		isPossible = 0 < len(gpus) && len(gpus) <= count && len(caps) <= 2*count
	}
	if !isPossible {
		t.report(wrongDevices, slurm.Pos{File: t.site.Gres.Path}, fmt.Sprintf(
			"%s can open %s, and should have got %s",
			job,
			cmp.Or(hostlist.Compress(append(gpus, caps...)), "no device"),
			text.Count(count, "device"),
		), restartInOrder)
	}
}
