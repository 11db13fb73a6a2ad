package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// The jobs that a node runs, and what each must see.

func (t *nodeTest) testJobs(ctx context.Context) {
	want := t.expectation()
	isConfined := t.judgeFirstJob(want)
	gpus := t.model.Wanted.Of(slurm.GPU)
	t.isTested = gpus.Total() == 0 || t.hasError()
	if t.site.Confines() && !isConfined {
		return
	}
	if miscountsSlices(t.site, t.Name, gpus) {
		t.isTested = true
		t.report(impliedLimit, t.model.Def.Gres.Pos, "beside mps or shard, Slurm "+t.site.Version.String()+
			" miscounts MIG slices, so jobs with GPUs are not tried", "do without shares, or upgrade to 23.02.7 or later")
		return
	}
	for _, entry := range gpus.Sorted() {
		t.testType(ctx, want, entry)
	}
	if t.site.Confines() {
		for _, entry := range slices.Concat(t.model.Wanted.Of(slurm.MPS), t.model.Wanted.Of(slurm.Shard)) {
			t.testShares(ctx, want, entry)
		}
		t.testExclusiveJob(ctx, want)
	}
	if !t.hasError() {
		t.findUnreadChange()
	}
}

// freeOf returns how much of a GRES no job had when the run began.
func (t *nodeTest) freeOf(entry slurm.GresEntry) uint64 {
	used, _ := slurm.ParseGres(t.live.GresUsed)
	used = slices.DeleteFunc(used.Of(entry.Name), func(other slurm.GresEntry) bool {
		return entry.Type != "" && !strings.EqualFold(other.Type, entry.Type)
	})
	return entry.Count - min(entry.Count, used.Total())
}

// testType runs one job with as many of a type's devices as it can get. That may be fewer than
// look free, since shares, a drained GPU or a limit of the site's do not show in the count.
func (t *nodeTest) testType(ctx context.Context, want expected, entry slurm.GresEntry) {
	var got []device
	var refusal error
	asked := slurm.GresEntry{Name: entry.Name, Type: entry.Type, Count: t.freeOf(entry)}
	for asked.Count > 0 {
		job := jobWith(asked)
		seen, err := t.runJob(ctx, job)
		if err == nil {
			t.isTested = true
			got = t.judgeTypeJob(want, job.String(), asked, seen)
			break
		}
		refusal = cmp.Or(refusal, err)
		asked.Count -= max(1, asked.Count/4)
		if errors.Is(err, control.ErrNoAnswer) {
			asked.Count = 0
		}
	}
	if asked.Count == entry.Count {
		return
	}
	t.hasUntestedDevices = true
	part := fmt.Sprintf("%d of %s", entry.Count-asked.Count, slurm.Gres{entry})
	if t.model.GPUsKnown() {
		part = describe(besides(want.ofType(entry.Type), got))
	}
	t.skipPart(part, refusal)
}

// testExclusiveJob is for the fence, which has to be explicit to keep such a job out.
func (t *nodeTest) testExclusiveJob(ctx context.Context, want expected) {
	const part = "the fence against exclusive jobs"
	if len(want.fenced) == 0 {
		return
	}
	if t.hasJobs[t.Name] {
		t.skipPart(part, nil)
		return
	}
	// An interactive step gets all GRES of its job, as a batch script does. Any other gets only what it asks for.
	job := testJob{options: []string{"--exclusive", "--interactive"}}
	if t.first.numbers != nil {
		job.options = append(job.options, "--gres=gpu:1")
	}
	seen, err := t.runJob(ctx, job)
	if err != nil {
		t.skipPart(part, err)
		return
	}
	t.judgeFence(want, "an exclusive job", t.opensFenced(want, seen), true)
}

// opensFenced leaves out what every job can open, since that has been reported.
func (t *nodeTest) opensFenced(want expected, seen observed) []string {
	return without(seen.opens(want.fenced), t.first.opens(want.fenced))
}

// judgeFirstJob reports whether the first job was kept from the GPUs that it did not get.
func (t *nodeTest) judgeFirstJob(want expected) bool {
	at := t.site.Cgroup.Get("ConstrainDevices").Pos
	if !t.site.Confines() {
		t.report(impliedLimit, at, "jobs are not confined, so every job can open every GPU",
			"set ConstrainDevices=yes, and TaskPlugin=task/cgroup")
		return false
	}
	job := testJob{}.String()
	open := t.first.opens(want.scheduled)
	unlisted := t.first.opens(want.unlisted)
	switch given := len(t.first.numbers); {
	case given > 0:
		job = "a job with " + text.Count(given, "GPU")
		if len(want.openTo(t.first)) <= given {
			open = nil
		}
		if !t.model.GPUsKnown() {
			unlisted = nil
		}
	// Without an inventory it is not known which GPUs AutoDetect offers, but some of them must be shut.
	case !t.model.GPUsKnown() && len(unlisted) == len(want.unlisted) && t.model.Wanted.Of(slurm.GPU).Total() > 0:
		open = unlisted
	}
	if len(open) > 0 {
		t.report(notConfined, at, job+" can open "+hostlist.Compress(open), t.howToConfine())
		return false
	}
	if len(unlisted) > 0 {
		problem := hostlist.Compress(unlisted) + " is in no GRES, so every job can open it"
		fix := "offer it with `gresgen sync`, or hide it with `gresgen sync " + t.site.Version.FlagsToHide("FILE") + "`"
		t.report(impliedLimit, slurm.Pos{File: t.site.Gres.Path}, problem, fix)
	}
	t.judgeFence(want, job, t.first.opens(want.fenced), false)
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

// judgeTypeJob is for a job that has asked for some devices of one type. It returns those that the job got.
func (t *nodeTest) judgeTypeJob(want expected, job string, asked slurm.GresEntry, seen observed) []device {
	if !t.model.GPUsKnown() {
		t.judgeDetectedJob(job, int(asked.Count), seen)
		return nil
	}
	ofType := want.ofType(asked.Type)
	got := want.openTo(seen)
	opensOnlyThose := slices.Equal(seen.opens(want.scheduled), filesOf(got))
	if !t.site.Confines() {
		// Nothing is shut, so Slurm's numbers are all that a job gets.
		got = want.numbered(seen.numbers)
		opensOnlyThose = true
	}
	wanted := describe(ofType)
	if int(asked.Count) < len(ofType) {
		wanted = fmt.Sprint(asked.Count, " of ", wanted)
	}
	maybeChanged, _ := t.changedSinceSlurmdStarted()
	switch {
	case !opensOnlyThose || len(got) != int(asked.Count) || len(besides(got, ofType)) > 0:
		t.reportWrongDevices(want, job, seen, got, wanted)
	case !slices.Equal(seen.numbers, numbersOf(got)) && seen.numbers != nil && maybeChanged && !t.hasOldCopy:
		t.report(notRestarted, slurm.Pos{File: t.site.Gres.Path},
			"slurmd numbers its GPUs by an earlier gres.conf, so jobs will get wrong types when it alone is restarted",
			restartInOrder)
	default:
		t.judgeVariable(job, got, seen, true)
	}
	if t.site.Confines() {
		t.judgeFence(want, job, t.opensFenced(want, seen), false)
	}
	return got
}

// besides returns the devices that are not among some others.
func besides(devices, others []device) []device {
	return slices.DeleteFunc(slices.Clone(devices), func(d device) bool { return slices.Contains(numbersOf(others), d.number) })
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
		t.site.CommandToForgetTypes("slurmd") + "` there, and resume it"
}

// judgeDetectedJob can only count, since the files do not say which devices AutoDetect finds.
func (t *nodeTest) judgeDetectedJob(job string, count int, seen observed) {
	if !t.site.Confines() {
		return
	}
	var gpus, caps []string
	for file, isOpen := range seen.isOpen {
		switch {
		case !isOpen || t.openToAll.isOpen[file]:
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
	// Without a job that has no GRES, it is not known which files every job can open.
	if !isPossible && t.openToAll.isOpen != nil {
		t.report(wrongDevices, slurm.Pos{File: t.site.Gres.Path}, fmt.Sprintf(
			"%s can open %s, and should have got %s",
			job,
			cmp.Or(hostlist.Compress(append(gpus, caps...)), "no device"),
			text.Count(count, "device"),
		), restartInOrder)
	}
}
