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
	nodes []control.Node

	mu        sync.Mutex
	asked     []string
	cancelled bool
	// epilogLeft is how many more times the node is shown as completing.
	epilogLeft int
}

func (s *refusingSlurm) Config(context.Context) (control.Config, error) { return control.Config{}, nil }

func (s *refusingSlurm) Limits(context.Context, string) ([]control.Limit, error) { return nil, nil }

func (s *refusingSlurm) Partitions(context.Context) ([]control.Partition, error) {
	return []control.Partition{{Name: "urgent", IsUp: true, Tier: 9}, {Name: "closed"}, {Name: "low", IsUp: true}}, nil
}

func (s *refusingSlurm) Nodes(_ context.Context, names ...string) ([]control.Node, error) {
	isOther := func(node control.Node) bool { return names != nil && !slices.Contains(names, node.Name) }
	nodes := slices.DeleteFunc(slices.Clone(s.nodes), isOther)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.epilogLeft > 0 {
		s.epilogLeft--
		nodes[0].Flags = []string{"COMPLETING"}
	}
	return nodes, nil
}

func (s *refusingSlurm) Run(_ context.Context, job control.Job) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, strings.Join(job.Options, " "))
	s.epilogLeft = 2
	return "", errors.New("refused")
}

func (s *refusingSlurm) Cancel(context.Context, string) error {
	s.cancelled = true
	return nil
}

func verifyNode(t *testing.T, node control.Node, options ...string) (*refusingSlurm, *Result) {
	t.Helper()
	site, err := slurm.Load(slurm.Files{
		"/s/slurm.conf":  "GresTypes=gpu\nNodeName=n1 Gres=gpu:a100:1\n",
		"/s/gres.conf":   "Name=gpu Type=a100 File=/dev/nvidia0\n",
		"/s/cgroup.conf": "",
	}, "/s/slurm.conf", "", slurm.Newest)
	if err != nil {
		t.Fatal(err)
	}
	node.Name = "n1"
	node.Partitions = []string{"urgent", "closed", "low"}
	fake := &refusingSlurm{nodes: []control.Node{node}}
	request := Request{Site: site, Targets: slurm.TargetsNamed([]string{"n1"}), Slurm: fake, SrunOptions: options}
	result, err := Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return fake, result
}

func TestOnlyAnIdleNodeIsAskedForAJob(t *testing.T) {
	for state, isAsked := range map[string]bool{
		"IDLE": true, "IDLE+CLOUD": true, "MIXED": false, "ALLOCATED": false, "DOWN": false, "UNKNOWN": false,
		"IDLE+DRAIN": false, "IDLE+CLOUD+POWERED_DOWN": false, "IDLE+POWERING_DOWN": false, "IDLE+RESERVED": false,
		"IDLE+COMPLETING": false,
	} {
		words := strings.Split(state, "+")
		fake, result := verifyNode(t, control.Node{State: words[0], Flags: words[1:]})
		if isAsked != (fake.asked != nil) || len(result.Untested) != 1 || fake.cancelled != isAsked {
			t.Errorf("%s: asked for %q, with the result %+v", state, fake.asked, result)
		}
	}
}

func TestThePartitionThatCanPreemptLeastComesFirst(t *testing.T) {
	fake, _ := verifyNode(t, control.Node{State: "IDLE", Flags: []string{"RESERVED"}}, "--reservation=r")
	want := []string{"--reservation=r --partition=low", "--reservation=r --partition=urgent"}
	if difference := cmp.Diff(want, fake.asked); difference != "" {
		t.Error(difference)
	}
}

func TestTheLastEpilogHasEndedWhenARunReturns(t *testing.T) {
	fake, _ := verifyNode(t, control.Node{State: "IDLE"})
	if len(fake.asked) != 2 || fake.epilogLeft != 0 {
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
