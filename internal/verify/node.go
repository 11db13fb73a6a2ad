package verify

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
)

// nodeTest is one node while it is tested.
type nodeTest struct {
	*cluster
	slurm.Target
	// site is the controller's files, or the node's own if it keeps its own gres.conf.
	site  *slurm.Site
	live  control.Node
	model *slurm.Node
	// first is what the first job saw. It has no GRES, unless the site's policy allows no such job.
	first observed
	// openToAll are the files that a job without GRES can open.
	openToAll observed
	routes    []route
	// releases end the jobs that are holding devices.
	releases []func()
	// hasOldCopy says that the node's gres.conf is not the site's, although it should be.
	hasOldCopy bool
	// mayHaveJob says that an srun failed, and so may have left its job.
	mayHaveJob bool
	// mayBeEnding says that nobody has waited for the epilog of the last job yet.
	mayBeEnding bool

	findings                     []notice.Notice
	isTested, hasUntestedDevices bool
}

func (t *nodeTest) report(rule check.Rule, at slurm.Pos, message, fix string) {
	t.findings = append(t.findings, findingOf(rule, at, message, fix))
}

func (t *nodeTest) hasError() bool { return notice.Count(t.findings, notice.Error) > 0 }

// skip gives the node up, and says why.
func (t *nodeTest) skip(why, fix string) {
	t.report(notTested, slurm.Pos{File: t.Site.Conf.Path}, "not tested, since "+why, fix)
}

// skipPart says which part of a node is not tested. Err is why its job did not run, or nil if it is in use.
func (t *nodeTest) skipPart(part string, err error) {
	why, fix := "jobs are using the node", "run this again when they have ended"
	if err != nil {
		why, fix = err.Error(), t.howToGetJobRun(err)
	}
	t.report(notTested, slurm.Pos{File: t.Site.Conf.Path}, "not tested: "+part+", since "+why, fix)
}

func (t *nodeTest) run(ctx context.Context) {
	defer t.leaveFree(ctx)
	t.live = t.nodes[t.Name]
	t.DynamicGres = t.live.Gres
	t.setAsideUnknownHardware()
	t.model = t.site.Resolve(t.Target)
	if !t.compareWithController() || !t.isWorthJobs() {
		return
	}
	if err := t.runFirstJob(ctx); err != nil {
		t.skip(err.Error(), t.howToGetJobRun(err))
		return
	}
	t.Lookup = t.first.lookup
	if !t.compareCopies() {
		return
	}
	t.model = t.site.Resolve(t.Target)
	// A GPU in no GRES is as the files say, and the job without GRES warns of it.
	isOmission := func(f notice.Notice) bool { return f.Rule == check.LeftOpenRule }
	t.findings = append(t.findings, slices.DeleteFunc(check.Errors(t.site, t.Target), isOmission)...)
	if t.Inv == nil {
		t.report(filesAlone, slurm.Pos{File: t.site.Gres.Path},
			"there is no inventory, so jobs are compared only with the files, and not with the hardware",
			"pipe `pdsh -w NODES gresgen probe` into `gresgen verify --inventory -`")
	}
	t.testJobs(ctx)
}

// runFirstJob also looks at the node's files. A policy such as MinTRES= may allow only jobs with a GPU.
func (t *nodeTest) runFirstJob(ctx context.Context) (err error) {
	asked := questions(t.site, t.Name, filepath.Dir(t.config.SlurmConf))
	t.first, err = t.runJob(ctx, testJob{questions: asked})
	if err == nil || t.model.Wanted.Of(slurm.GPU).Total() == 0 || errors.Is(err, control.ErrNoAnswer) {
		// The user's options, or a job_submit plugin, may have given the job a GPU all the same.
		if t.first.numbers == nil {
			t.openToAll = t.first
		}
		return err
	}
	withGPU := jobWith(slurm.GresEntry{Name: slurm.GPU, Count: 1})
	withGPU.questions = asked
	first, gpuErr := t.runJob(ctx, withGPU)
	if gpuErr != nil {
		return err
	}
	t.first = first
	return nil
}

// setAsideUnknownHardware goes on without an inventory that says too little.
func (t *nodeTest) setAsideUnknownHardware() {
	if t.Inv == nil || !slices.ContainsFunc(t.Inv.Faults, check.Obstacles(t.site, t.Target)) {
		return
	}
	// A job or container hides GPUs only from the probe. A driver that fails does so for every job.
	stopsJobs := func(fault inventory.Fault) bool {
		return check.PreventsCheck(fault) && !devfile.IsHidden(fault) && fault.Kind != inventory.FaultNoCgo
	}
	t.findings = append(t.findings, check.HardwareUnknown(t.site, "", check.NodeFaults(t.site, t.Target, stopsJobs))...)
	t.Inv = nil
}

// compareWithController reports whether the controller has the node as the files do.
func (t *nodeTest) compareWithController() bool {
	def := t.site.Conf.Def(t.Name)
	at := t.model.Def.Pos
	switch {
	case t.live.Name == "" && def != nil && def.IsCloud():
		t.skip("the controller hides the cloud node, as Slurm 22.05 does while it is powered down", "run this again when it is up")
	case t.live.Name == "" && def != nil && !strings.EqualFold(def.State, "future"):
		t.report(controllerDiffers, at, "the controller does not know the node",
			"stop every slurmd, restart slurmctld, and start every slurmd")
	case t.live.Name == "":
		t.skip("the controller has no such node", "if it has another name in Slurm, give that with --node-name")
	case slices.Contains(t.live.Flags, "INVALID_REG"):
		const fix = "if `gresgen check` finds nothing on the node, Slurm has not read the same files everywhere; " + restartInOrder
		t.report(nodeInvalid, at, "the controller has marked the node invalid: "+t.live.Reason, fix)
	// Until a node registers, the controller shows the Gres= that it has saved.
	case def != nil && !t.live.StartedAt.IsZero() && !HoldsSameGres(t.site, t.live):
		problem := fmt.Sprintf(
			"the controller has Gres=%s, but slurm.conf has Gres=%s",
			withoutSockets(t.live.Gres),
			t.model.Wanted,
		)
		t.report(controllerDiffers, def.Gres.Pos, problem, restartInOrder)
	default:
		t.compareFeatures()
		return true
	}
	return false
}

func withoutSockets(gres string) string { return strings.Join(slurm.GresTokens(gres), ",") }

// HoldsSameGres reports whether the controller has the Gres= of a node's line. It allows
// for the types that the controller learns from the node where slurm.conf has none.
func HoldsSameGres(site *slurm.Site, node control.Node) bool {
	live, _ := slurm.ParseGres(node.Gres)
	offers := site.Conf.Def(node.Name).Offers
	for _, name := range slices.Concat(live, offers).Names() {
		var ours slurm.Gres
		if slices.Contains(site.GresTypes, name) {
			ours = offers.Of(name).Sorted()
		}
		theirs := live.Of(name).Sorted()
		sameEntry := func(a, b slurm.GresEntry) bool { return a.SameKey(b) && a.Count == b.Count }
		isSame := ours.Total() == theirs.Total() && (!ours.Typed() || slices.EqualFunc(ours, theirs, sameEntry))
		if !isSame && !miscountsSlices(site, node.Name, offers) {
			return false
		}
	}
	return true
}

// miscountsSlices reports whether this Slurm takes each file of a slice for a GPU on a node.
func miscountsSlices(site *slurm.Site, node string, offers slurm.Gres) bool {
	namesSlice := func(entry slurm.GresEntry) bool { return gpuname.HasProfile(entry.Type) }
	isSlice := func(line *slurm.GresLine) bool { return line.Is(slurm.GPU) && line.Multiple }
	hasSlices := slices.ContainsFunc(site.Gres.For(node), isSlice) || slices.ContainsFunc(offers, namesSlice)
	return hasSlices && !site.Version.Has(slurm.SharesSlices) && slices.ContainsFunc(site.GresTypes, slurm.IsShare)
}

// compareFeatures allows more features than slurm.conf has, since plugins and admins add those. gresgen's own are
// exact.
func (t *nodeTest) compareFeatures() {
	wanted := t.model.Def.Features()
	isMissing := func(feature string) bool { return !slices.Contains(t.live.Features, feature) }
	isLeftOver := func(feature string) bool {
		return strings.HasPrefix(feature, slurm.DefaultFeaturePrefix) && !slices.Contains(wanted, feature)
	}
	isStatic := t.site.Conf.Def(t.Name) != nil
	hasLeftOvers := t.config.HasOtherText && slices.ContainsFunc(t.live.Features, isLeftOver)
	if isStatic && (slices.ContainsFunc(wanted, isMissing) || hasLeftOvers) {
		t.report(controllerDiffers, t.model.Def.Pos,
			fmt.Sprintf("the controller has Features=%s, but slurm.conf has Features=%s",
				strings.Join(t.live.Features, ","), strings.Join(wanted, ",")),
			"restart slurmctld")
	}
}

// isWorthJobs reports whether the node has anything for a job to show, and can run one now.
func (t *nodeTest) isWorthJobs() bool {
	t.routes = t.harmlessRoutes(t.live)
	switch why := t.whyNoJob(t.live); {
	case t.site.HasOtherVendors(t.Name):
		t.skip("its GPUs are not NVIDIA's", "nothing is needed")
	case why != "":
		t.skip(why, "run this again when it can take a job; for a reserved node, add `-- --reservation=NAME`")
	case len(t.openPartitions(t.live)) == 0:
		t.skip("it is in no partition that is up", "add it to one")
	case len(t.routes) == 0:
		t.skip("a test job could preempt another job there, in each partition and QOS that it might use",
			"reserve the empty node with Flags=MAINT, and add `-- --reservation=NAME`")
	default:
		return true
	}
	return false
}
