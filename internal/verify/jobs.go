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
	p := t.readPromise()
	isConfined := t.judgePlainJob(p)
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
		s, ran := t.runJob(ctx, options, nil)
		if !ran {
			return
		}
		t.judgeTypeJob(p, describeJob(options), entry, s)
	}
	for _, name := range []string{slurm.MPS, slurm.Shard} {
		if t.model.Wanted.Of(name).Total() == 0 {
			continue
		}
		options := []string{"--gres=" + name + ":1"}
		s, ran := t.runJob(ctx, options, nil)
		if !ran {
			return
		}
		t.judgeShareJob(p, describeJob(options), name, s)
	}
	// An interactive step gets all GRES of its job, as a batch script does. Any other gets only those that were asked
	// for.
	if s, ran := t.runJob(ctx, []string{"--exclusive", "--interactive"}, nil); ran && t.site.Confines() {
		t.judgeExclusiveJob(p, s)
	}
	if !t.hasError() {
		t.findUnreadChange()
	}
}

// judgePlainJob reports whether the job without GRES was kept from the GPUs.
func (t *nodeTest) judgePlainJob(p promise) bool {
	at := t.site.Cgroup.Get("ConstrainDevices").Pos
	if !t.site.Confines() {
		t.report(impliedLimit, at, "jobs are not confined, so every job can open every GPU",
			"set ConstrainDevices=yes, and TaskPlugin=task/cgroup")
		return false
	}
	open := t.first.opens(p.scheduled)
	unlisted := t.first.opens(p.unlisted)
	// Without an inventory it is not known which GPUs AutoDetect offers, but some of them must be shut.
	if !t.model.GPUsKnown() && len(unlisted) == len(p.unlisted) {
		open = unlisted
	}
	if len(open) > 0 {
		t.report(notConfined, at, "a job without GRES can open "+hostlist.Compress(open), t.howToConfine())
		return false
	}
	if len(unlisted) > 0 {
		t.report(
			impliedLimit,
			slurm.Pos{File: t.site.Gres.Path},
			hostlist.Compress(unlisted)+" is in no GRES, so every job can open it",
			"hide it with `gresgen sync --exclude`",
		)
	}
	t.judgeFence(p, describeJob(nil), t.first.opens(p.fenced), false)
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

func (t *nodeTest) judgeExclusiveJob(p promise, s sight) {
	// What every job can open has been reported.
	t.judgeFence(p, "an exclusive job", without(s.opens(p.fenced), t.first.opens(p.fenced)), true)
}

// judgeFence is for the fenced files that a job can open.
func (t *nodeTest) judgeFence(p promise, job string, open []string, isExclusive bool) {
	if len(open) == 0 {
		return
	}
	message := job + " can open the fenced " + hostlist.Compress(open)
	version := t.site.Version
	isExplicit := slices.ContainsFunc(
		t.model.Fences(),
		func(bound slurm.Bound) bool { return bound.Flags.Has(slurm.Explicit) },
	)
	switch {
	case !version.Enforces(p.fence.Name):
		t.report(impliedLimit, p.fence.Pos, message+", since Slurm "+version.String()+" does not enforce that GRES",
			"run `gresgen sync --fence nic`")
	case isExclusive && !version.Has(slurm.EnforcesEveryFile):
		t.report(
			impliedLimit,
			p.fence.Pos,
			message,
			"Slurm "+slurm.FirstWith(slurm.EnforcesEveryFile).String()+" can prevent that",
		)
	case isExclusive && !isExplicit:
		t.report(impliedLimit, p.fence.Pos, message, "add Flags=explicit")
	default:
		t.report(notConfined, p.fence.Pos, message, t.howToConfine())
	}
}

// judgeTypeJob is for a job that has asked for all devices of one type.
func (t *nodeTest) judgeTypeJob(p promise, job string, entry slurm.GresEntry, s sight) {
	if !t.model.GPUsKnown() {
		t.judgeDetectedJob(job, int(entry.Count), s)
		return
	}
	wanted := p.ofType(entry.Type)
	got := p.openTo(s)
	isRight := slices.Equal(s.opens(p.scheduled), filesOf(wanted))
	if !t.site.Confines() {
		// Nothing is shut, so Slurm's numbers are all that a job gets.
		got = p.numbered(s.numbers)
		isRight = slices.Equal(s.numbers, numbersOf(wanted))
	}
	maybeChanged, _ := t.changedSinceSlurmdStarted()
	switch {
	case !isRight:
		t.reportWrongDevices(p, job, s, got, describe(wanted))
	case !slices.Equal(s.numbers, numbersOf(wanted)) && s.numbers != nil && maybeChanged && !t.hasOldCopy:
		t.report(notRestarted, slurm.Pos{File: t.site.Gres.Path},
			"slurmd numbers its GPUs by an earlier gres.conf, so jobs will get wrong types when it alone is restarted",
			restartInOrder)
	default:
		t.judgeVariable(job, wanted, s, true)
	}
	if t.site.Confines() {
		t.judgeFence(p, job, without(s.opens(p.fenced), t.first.opens(p.fenced)), false)
	}
}

func (p promise) numbered(numbers []int) []device {
	return slices.DeleteFunc(slices.Clone(p.gpus), func(d device) bool { return !slices.Contains(numbers, d.number) })
}

func numbersOf(devices []device) (numbers []int) {
	for _, d := range devices {
		numbers = append(numbers, d.number)
	}
	return numbers
}

// reportWrongDevices tells the causes apart. If the job got the devices that the files have
// under its numbers, then slurmd has read the files, and the controller chose the wrong numbers.
func (t *nodeTest) reportWrongDevices(p promise, job string, s sight, got []device, wanted string) {
	at := slurm.Pos{File: t.site.Gres.Path}
	message := job + " got " + describe(got) + ", and should have got " + wanted
	if open := s.opens(p.scheduled); t.site.Confines() && !slices.Equal(open, filesOf(got)) {
		message = job + " can open " + hostlist.Compress(open) + ", and should have got " + wanted
	}
	_, hasChanged := t.changedSinceSlurmdStarted()
	switch {
	case t.hasOldCopy:
		t.report(wrongDevices, at, message, t.howToRenewCopy(at.File))
	case !hasChanged && s.numbers != nil && slices.Equal(numbersOf(got), s.numbers):
		t.report(
			oldTypeMap,
			at,
			message+", since the controller has the types from before a change",
			t.howToRenewTypes(),
		)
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
func (t *nodeTest) judgeShareJob(p promise, job, name string, s sight) {
	if !t.site.Confines() {
		return
	}
	if !t.model.GPUsKnown() {
		t.judgeDetectedJob(job, 1, s)
		return
	}
	got := p.openTo(s)
	hasShares := func(share slurm.Bound) bool { return share.Count > 0 && slices.Equal(t.filesOf(share), got[0].files) }
	if len(got) != 1 || !slices.Equal(s.opens(p.scheduled), filesOf(got)) ||
		!slices.ContainsFunc(t.model.Bound(name), hasShares) {
		s.numbers = nil
		t.reportWrongDevices(p, job, s, got, "one device that has "+name)
		return
	}
	t.judgeVariable(job, got, s, false)
}

// judgeDetectedJob can only count, since the files do not say which devices AutoDetect finds.
func (t *nodeTest) judgeDetectedJob(job string, count int, s sight) {
	if !t.site.Confines() {
		return
	}
	var gpus, caps []string
	for file, isOpen := range s.isOpen {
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
