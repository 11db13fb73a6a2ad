// Package verify judges a running cluster. It compares what the controller holds with
// the files, and runs tiny jobs on free devices to see which devices they really get.
// It changes nothing.
package verify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Slurm is what verify needs of a running cluster. control.Client is the real one.
type Slurm interface {
	Config(context.Context) (control.Config, error)
	Nodes(context.Context) (map[string]control.Node, error)
	Node(ctx context.Context, name string) (control.Node, error)
	Partitions(context.Context) ([]control.Partition, error)
	Allocations(context.Context) ([]control.Allocation, error)
	AllQOS(context.Context) ([]control.QOS, error)
	Limits(ctx context.Context, cluster string) ([]control.Limit, error)
	Run(context.Context, control.Job) (string, error)
	Hold(context.Context, control.Job) (output string, release func(), err error)
	IsEnding(ctx context.Context, name, node string) (bool, error)
	Cancel(ctx context.Context, name string) error
}

// Request is a site, and the nodes to test.
type Request struct {
	Site *slurm.Site
	// A target without an inventory is compared with the files only.
	Targets []slurm.Target
	Slurm   Slurm
	// SrunOptions are the user's, such as an account or a reservation.
	SrunOptions []string
	// TimeToRegister is how long to wait for nodes that have not registered since the controller started.
	TimeToRegister time.Duration
	// Progress is told how many nodes are finished. It may be nil.
	Progress func(done int)
}

// Result is what was found.
type Result struct {
	// Findings come the worst first.
	Findings []notice.Notice
	// Tested are the nodes on which jobs have shown something. PartlyTested are those
	// among them that have devices which no job could get.
	Tested, PartlyTested, Untested []string
	// Busy are the nodes that had jobs when the run began.
	Busy []string
}

// Summary says how many nodes were tested.
func (r *Result) Summary() string {
	tested := text.Count(len(r.Tested), "node") + " tested"
	if len(r.PartlyTested) > 0 {
		tested += fmt.Sprintf(" (%d only in part)", len(r.PartlyTested))
	}
	return fmt.Sprintf("%s, %d not tested", tested, len(r.Untested))
}

// JobPrefix starts the name of each test job.
const JobPrefix = "gresgen-verify-"

// nodesAtOnce bounds the jobs that run at one time, since each node runs its own one after the other.
const nodesAtOnce = 32

// cluster is a request with what the controller has said at the start.
type cluster struct {
	Request
	config     control.Config
	nodes      map[string]control.Node
	partitions map[string]control.Partition
	hasJobs    map[string]bool
	// harmlessQOS are those that cannot preempt. They are known only under preempt/qos.
	harmlessQOS []string
	// jobName is only this run's.
	jobName string
}

// Run tests the nodes side by side. If the context ends, it leaves no job behind.
func Run(ctx context.Context, request Request) (*Result, error) {
	c, err := askController(ctx, request)
	if err != nil {
		return nil, err
	}
	tests := c.testNodes(ctx)
	if ctx.Err() != nil {
		return nil, errors.Join(errors.New("interrupted"), c.Slurm.Cancel(context.WithoutCancel(ctx), c.jobName))
	}
	var result Result
	var findings notice.List
	for _, test := range tests {
		if test.isTested {
			result.Tested = append(result.Tested, test.Name)
		} else {
			result.Untested = append(result.Untested, test.Name)
		}
		if test.isTested && test.hasUntestedDevices {
			result.PartlyTested = append(result.PartlyTested, test.Name)
		}
		if c.hasJobs[test.Name] || test.live.Is("MIXED", "ALLOCATED", "COMPLETING") {
			result.Busy = append(result.Busy, test.Name)
		}
		for _, finding := range test.findings {
			findings.Add(finding, test.Name)
		}
	}
	if slices.ContainsFunc(tests, func(test *nodeTest) bool { return test.mayHaveJob }) {
		_ = c.Slurm.Cancel(ctx, c.jobName)
	}
	for _, finding := range slices.Concat(c.findUnreadFiles(), c.findRestartHazards(), c.findUnusedLimits(ctx)) {
		findings.Add(finding)
	}
	result.Findings = findings.All(true)
	slices.SortStableFunc(result.Findings, func(a, b notice.Notice) int {
		return slices.Index(notice.Severities, a.Severity) - slices.Index(notice.Severities, b.Severity)
	})
	return &result, nil
}

func askController(ctx context.Context, request Request) (*cluster, error) {
	c := &cluster{
		Request:    request,
		partitions: map[string]control.Partition{},
		hasJobs:    map[string]bool{},
		jobName:    JobPrefix + strings.ToLower(rand.Text()[:8]),
	}
	if err := c.readCluster(ctx); err != nil {
		return nil, fmt.Errorf("the controller does not answer: %w", err)
	}
	c.findHarmlessQOS(ctx)
	return c, nil
}

func (c *cluster) readCluster(ctx context.Context) (err error) {
	if c.config, err = c.Slurm.Config(ctx); err != nil {
		return err
	}
	if err := c.readNodes(ctx); err != nil {
		return err
	}
	partitions, err := c.Slurm.Partitions(ctx)
	if err != nil {
		return err
	}
	for _, partition := range partitions {
		c.partitions[partition.Name] = partition
	}
	jobs, err := c.Slurm.Allocations(ctx)
	for _, job := range jobs {
		maps.Copy(c.hasJobs, hostlist.Set(job.Nodes))
	}
	return err
}

// readNodes waits for the nodes to register, which takes a few seconds after a restart of the controller.
func (c *cluster) readNodes(ctx context.Context) (err error) {
	isExpected := func(target slurm.Target) bool {
		node, isKnown := c.nodes[target.Name]
		return isKnown && node.StartedAt.IsZero() && !node.IsAsleep() && !node.Is("DOWN")
	}
	for deadline := time.Now().Add(c.TimeToRegister); ; pause(ctx, 300*time.Millisecond) {
		c.nodes, err = c.Slurm.Nodes(ctx)
		if err != nil || !slices.ContainsFunc(c.Targets, isExpected) || !time.Now().Before(deadline) {
			return err
		}
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

func (c *cluster) testNodes(ctx context.Context) []*nodeTest {
	tests := make([]*nodeTest, len(c.Targets))
	slots := make(chan struct{}, nodesAtOnce)
	finished := make(chan struct{})
	for i, target := range c.Targets {
		tests[i] = &nodeTest{cluster: c, Target: target, site: c.Site}
		go func() {
			slots <- struct{}{}
			tests[i].run(ctx)
			<-slots
			finished <- struct{}{}
		}()
	}
	for done := range tests {
		<-finished
		if c.Progress != nil {
			c.Progress(done + 1)
		}
	}
	return tests
}

// findUnreadFiles is for changes that no job can show, such as those of Cores=, prices or partitions.
func (c *cluster) findUnreadFiles() (findings []notice.Notice) {
	if c.config.HasOtherText {
		findings = append(findings, findingOf(filesNewer, slurm.Pos{File: c.Site.Conf.Path},
			"this is not the text that the controller has read", "if it is meant to be, restart slurmctld"))
	}
	return findings
}

// findUnusedLimits is for limits that a rename or a new MIG layout has left behind.
func (c *cluster) findUnusedLimits(ctx context.Context) (findings []notice.Notice) {
	conf := c.Site.Conf
	if !c.Site.HasSlurmdbd() {
		return nil
	}
	at := conf.Get("AccountingStorageType").Pos
	limits, err := c.Slurm.Limits(ctx, conf.Get("ClusterName").Value)
	if err != nil {
		return []notice.Notice{
			findingOf(notTested, at, "the limits are not tested: "+err.Error(), "see that slurmdbd runs"),
		}
	}
	offered := map[string]bool{}
	for _, node := range c.nodes {
		gres, _ := slurm.ParseGres(node.Gres)
		for _, entry := range gres {
			offered[strings.ToLower(entry.TRES())] = true
		}
	}
	var owners hostlist.Groups[string]
	for _, limit := range limits {
		isOfType := strings.HasPrefix(limit.TRES, "gres/") && strings.Contains(limit.TRES, ":")
		if isOfType && !offered[strings.ToLower(limit.TRES)] {
			owners.Add(limit.TRES, limit.Key+" of "+limit.Owner)
		}
	}
	for tres, all := range owners.All() {
		problem := "no node here has " + tres + ", so this limits nothing: " + text.List(all)
		fix := "if the type was renamed, set the limit for its new name with `sacctmgr modify`; " + tres + "=-1 removes the old one"
		findings = append(findings, findingOf(unusedLimit, at, problem, fix))
	}
	return findings
}
