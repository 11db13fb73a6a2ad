// Package verify judges a running cluster. It compares what the controller holds with
// the files, and runs tiny jobs on idle nodes to see which devices they really get.
// It changes nothing.
package verify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Slurm is what verify needs of a running cluster. control.Client is the real one.
type Slurm interface {
	Config(context.Context) (control.Config, error)
	Nodes(ctx context.Context, names ...string) ([]control.Node, error)
	Partitions(context.Context) ([]control.Partition, error)
	Limits(ctx context.Context, cluster string) ([]control.Limit, error)
	Run(context.Context, control.Job) (string, error)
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
	// Progress is told how many nodes are finished. It may be nil.
	Progress func(done int)
}

// Result is what was found.
type Result struct {
	// Findings come the worst first.
	Findings         []notice.Notice
	Tested, Untested []string
}

// nodesAtOnce bounds the jobs that run at one time, since each node runs its own one after the other.
const nodesAtOnce = 32

// cluster is a request with what the controller has said at the start.
type cluster struct {
	Request
	config     control.Config
	nodes      map[string]control.Node
	partitions map[string]control.Partition
	// jobName is only this run's.
	jobName string
}

// Run tests the nodes side by side. If the context ends, it leaves no job behind.
func Run(ctx context.Context, request Request) (*Result, error) {
	c := &cluster{Request: request, jobName: "gresgen-verify-" + strings.ToLower(rand.Text()[:8])}
	if err := c.askController(ctx); err != nil {
		return nil, fmt.Errorf("the controller does not answer: %w", err)
	}
	tests := c.testNodes(ctx)
	if ctx.Err() != nil {
		return nil, errors.Join(errors.New("interrupted"), c.Slurm.Cancel(context.WithoutCancel(ctx), c.jobName))
	}
	var result Result
	var findings notice.List
	for _, test := range tests {
		if test.isUntested {
			result.Untested = append(result.Untested, test.Name)
		} else {
			result.Tested = append(result.Tested, test.Name)
		}
		for _, finding := range test.findings {
			findings.Add(finding, test.Name)
		}
	}
	if slices.ContainsFunc(tests, func(test *nodeTest) bool { return test.mayHaveJob }) {
		_ = c.Slurm.Cancel(ctx, c.jobName)
	}
	for _, finding := range slices.Concat(c.findUnreadFiles(), c.findUnusedLimits(ctx)) {
		findings.Add(finding)
	}
	result.Findings = findings.All(true)
	slices.SortStableFunc(result.Findings, func(a, b notice.Notice) int {
		return slices.Index(notice.Severities, a.Severity) - slices.Index(notice.Severities, b.Severity)
	})
	return &result, nil
}

func (c *cluster) askController(ctx context.Context) (err error) {
	c.config, err = c.Slurm.Config(ctx)
	if err != nil {
		return err
	}
	nodes, err := c.Slurm.Nodes(ctx)
	if err != nil {
		return err
	}
	c.nodes = map[string]control.Node{}
	for _, node := range nodes {
		c.nodes[node.Name] = node
	}
	partitions, err := c.Slurm.Partitions(ctx)
	c.partitions = map[string]control.Partition{}
	for _, partition := range partitions {
		c.partitions[partition.Name] = partition
	}
	return err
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
