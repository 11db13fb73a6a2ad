package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
)

// refusingSlurm starts no job, and notes what it was asked for. test/system has the jobs that run.
type refusingSlurm struct {
	node   control.Node
	config control.Config
	jobs   []control.Allocation

	mu        sync.Mutex
	asked     []string
	cancelled bool
	// epilogLeft is how many more times the node is shown as completing.
	epilogLeft int
}

func (s *refusingSlurm) Config(context.Context) (control.Config, error) { return s.config, nil }

func (s *refusingSlurm) Limits(context.Context, string) ([]control.Limit, error) { return nil, nil }

func (s *refusingSlurm) Partitions(context.Context) ([]control.Partition, error) {
	return []control.Partition{{Name: "urgent", IsUp: true, Tier: 9}, {Name: "closed"}, {Name: "low", IsUp: true}}, nil
}

func (s *refusingSlurm) Allocations(context.Context) ([]control.Allocation, error) {
	return s.jobs, nil
}

func (s *refusingSlurm) AllQOS(context.Context) ([]control.QOS, error) {
	return []control.QOS{{Name: "high", CanPreempt: true}, {Name: "normal"}}, nil
}

func (s *refusingSlurm) Nodes(context.Context) (map[string]control.Node, error) {
	return map[string]control.Node{s.node.Name: s.node}, nil
}

func (s *refusingSlurm) Node(context.Context, string) (control.Node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node := s.node
	if s.epilogLeft > 0 {
		s.epilogLeft--
		node.Flags = []string{"COMPLETING"}
	}
	return node, nil
}

func (s *refusingSlurm) Hold(ctx context.Context, job control.Job) (string, func(), error) {
	output, err := s.Run(ctx, job)
	return output, func() {}, err
}

func (s *refusingSlurm) Run(_ context.Context, job control.Job) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, strings.Join(job.Options, " "))
	s.epilogLeft = 2
	return "", errors.New("refused")
}

func (*refusingSlurm) IsEnding(context.Context, string, string) (bool, error) { return false, nil }

func (s *refusingSlurm) Cancel(context.Context, string) error {
	s.cancelled = true
	return nil
}

func verifyNode(t *testing.T, node control.Node, options ...string) (*refusingSlurm, *Result) {
	t.Helper()
	fake := &refusingSlurm{node: node}
	return fake, fake.verify(t, options...)
}

func (s *refusingSlurm) verify(t *testing.T, options ...string) *Result {
	t.Helper()
	site, err := slurm.Load(slurm.Files{
		"/s/slurm.conf":  "GresTypes=gpu\nNodeName=n1 Gres=gpu:a100:1\n",
		"/s/gres.conf":   "Name=gpu Type=a100 File=/dev/nvidia0\n",
		"/s/cgroup.conf": "",
	}, "/s/slurm.conf", "", slurm.Newest)
	if err != nil {
		t.Fatal(err)
	}
	s.node.Name = "n1"
	s.node.Partitions = []string{"urgent", "closed", "low"}
	request := Request{Site: site, Targets: slurm.TargetsNamed([]string{"n1"}), Slurm: s, SrunOptions: options}
	result, err := Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestOnlyANodeWithRoomIsAskedForAJob(t *testing.T) {
	for state, isAsked := range map[string]bool{
		"IDLE": true, "IDLE+CLOUD": true, "MIXED": true, "ALLOCATED": false, "DOWN": false, "UNKNOWN": false,
		"IDLE+DRAIN": false, "IDLE+CLOUD+POWERED_DOWN": false, "IDLE+POWERING_DOWN": false, "IDLE+RESERVED": false,
		"IDLE+DEGRADED": true,
	} {
		words := strings.Split(state, "+")
		fake, result := verifyNode(t, control.Node{State: words[0], Flags: words[1:]})
		if isAsked != (fake.asked != nil) || len(result.Untested) != 1 || fake.cancelled != isAsked {
			t.Errorf("%s: asked for %q, with the result %+v", state, fake.asked, result)
		}
	}
}

func TestNoJobGoesWhereItCouldPreempt(t *testing.T) {
	for _, c := range []struct {
		preemptType string
		options     []string
		want        []string
	}{
		{"", nil, []string{"--partition=low", "--partition=urgent"}},
		{"preempt/partition_prio", nil, []string{"--partition=low"}},
		{"preempt/partition_prio", []string{"--partition=urgent"}, nil},
		{"preempt/qos", nil, []string{"--partition=low --qos=normal", "--partition=urgent --qos=normal"}},
		{"preempt/qos", []string{"--qos=high"}, nil},
		{"preempt/site_plugin", nil, nil},
	} {
		fake := &refusingSlurm{node: control.Node{State: "IDLE"}, config: control.Config{PreemptType: c.preemptType}}
		fake.verify(t, c.options...)
		withoutGPUs := slices.DeleteFunc(fake.asked, func(options string) bool { return strings.Contains(options, "--gres") })
		if difference := cmp.Diff(c.want, withoutGPUs); difference != "" {
			t.Error(c.preemptType, c.options, difference)
		}
	}
}

func TestTheLastEpilogHasEndedWhenARunReturns(t *testing.T) {
	fake, _ := verifyNode(t, control.Node{State: "IDLE"})
	if len(fake.asked) == 0 || fake.epilogLeft != 0 {
		t.Errorf("asked for %q, and the node is completing %d more times", fake.asked, fake.epilogLeft)
	}
}

func TestTheControllersGresCountsOnlyOnceTheNodeHasRegistered(t *testing.T) {
	for started, differs := range map[time.Time]bool{{}: false, time.Unix(1, 0): true} {
		_, result := verifyNode(t, control.Node{State: "DOWN", Gres: "gpu:old:1", StartedAt: started})
		if said := fmt.Sprint(result.Findings); strings.Contains(said, "the controller has Gres=") != differs {
			t.Errorf("started at %s: %s", started, said)
		}
	}
}
