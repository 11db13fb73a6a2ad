package verify

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

// The node is interleaved. Its last L4 is fenced, and the first A40 has the shards.
const (
	nodeGres = "gpu:a40:2,gpu:l4:1,shard:4,excluded:1"
	lines    = `NodeName=n1 Name=gpu Type=a40 File=/dev/nvidia[0,2] Flags=nvidia_gpu_env
NodeName=n1 Name=gpu Type=l4 File=/dev/nvidia1 Flags=nvidia_gpu_env
NodeName=n1 Name=shard Count=4 File=/dev/nvidia0
NodeName=n1 Name=excluded File=/dev/nvidia3 Flags=explicit # 0000:e3:00.0
`
	plainJob = "--partition=p"
	a40Job   = "--gres=gpu:a40:2"
	shardJob = "--gres=shard:4"
)

// answer is what a job sees. Open has the minors of the GPUs that it can open.
type answer struct{ open, cuda, numbers, more string }

// correct is what Slurm gives each job under these files, by the job's first option.
var correct = map[string]answer{
	plainJob:           {},
	a40Job:             {open: "02", cuda: "0,1", numbers: "0,1"},
	"--gres=gpu:l4:1":  {open: "1", cuda: "0", numbers: "2"},
	shardJob:           {open: "0", cuda: "0"},
	"--gres=shard:1":   {open: "0", cuda: "0"},
	"--gres=gpu:a40:1": {open: "2", cuda: "0", numbers: "1"},
	"--gres=gpu:1":     {open: "0", cuda: "0", numbers: "0"},
	"--exclusive":      {open: "012"},
}

// answeringSlurm runs no job, and prints what look.sh would.
type answeringSlurm struct {
	refusingSlurm
	answers map[string]answer
	limits  []control.Limit
}

func (s *answeringSlurm) Partitions(context.Context) ([]control.Partition, error) {
	return []control.Partition{{Name: "p", IsUp: true}}, nil
}

func (s *answeringSlurm) Limits(context.Context, string) ([]control.Limit, error) {
	return s.limits, nil
}

func (s *answeringSlurm) Run(_ context.Context, job control.Job) (string, error) {
	seen, isAllowed := s.answers[job.Options[0]]
	if !isAllowed {
		return "", errors.New("QOSMinGRES")
	}
	var said []string
	for _, minor := range []string{"0", "1", "2", "3"} {
		state := map[bool]string{true: "open", false: "shut"}[strings.Contains(seen.open, minor)]
		said = append(said, state+" /dev/nvidia"+minor)
	}
	said = slices.Concat(said, []string{"cuda " + seen.cuda, "numbers " + seen.numbers}, strings.Split(seen.more, "\n"))
	return "gresgen-verify " + strings.Join(append(said, "end"), "\ngresgen-verify ") + "\n", nil
}

func (s *answeringSlurm) Hold(ctx context.Context, job control.Job) (string, func(), error) {
	output, err := s.Run(ctx, job)
	return output, func() {}, err
}

func newAnsweringSlurm() *answeringSlurm {
	fake := &answeringSlurm{answers: maps.Clone(correct)}
	fake.node = control.Node{Name: "n1", State: "IDLE", Gres: nodeGres, Partitions: []string{"p"}, StartedAt: time.Unix(50, 0)}
	return fake
}

func (s *answeringSlurm) request(t *testing.T, gresConf string) Request {
	node := sitetest.Named("interleaved", "n1")
	slurmConf := "AccountingStorageType=accounting_storage/slurmdbd\n" + sitetest.NodeLine(node, nodeGres) + "\nPartitionName=p Nodes=n1\n"
	return Request{Site: sitetest.Site(t, 2411, slurmConf, gresConf), Targets: []slurm.Target{sitetest.Target(t, node)}, Slurm: s}
}

func TestThePartOfANodeThatIsFreeIsTested(t *testing.T) {
	fake := newAnsweringSlurm()
	fake.node.State = "MIXED"
	fake.node.GresUsed = "gpu:a40:1,gpu:l4:0,shard:0"
	fake.jobs = []control.Allocation{{Nodes: []string{"n1"}}}
	result, err := Run(t.Context(), fake.request(t, lines))
	expect.NoError(t, err)
	expect.Equal(t, "the summary", result.Summary(), "1 node tested (1 only in part), 0 not tested")
	expect.Contains(t, fmt.Sprint(result.Findings), "not tested: /dev/nvidia0 (a40), since jobs are using the node")
}

func TestAPolicyThatRefusesJobsWithoutAGPUCancelsNoOtherJob(t *testing.T) {
	fake := newAnsweringSlurm()
	delete(fake.answers, plainJob)
	result, err := Run(t.Context(), fake.request(t, lines))
	expect.NoError(t, err)
	expect.Same(t, result, &Result{Tested: []string{"n1"}})
}

func TestARehearsalGivesSlurmsRefusal(t *testing.T) {
	fake := newAnsweringSlurm()
	expect.Contains(t, fmt.Sprint(Rehearse(t.Context(), fake.request(t, lines))), "QOSMinGRES")
	fake.answers["--test-only"] = answer{}
	expect.NoError(t, Rehearse(t.Context(), fake.request(t, lines)))
}

func withCopy(text string) answer {
	return answer{more: "file 0 differs 1\ntext 0 " + base64.StdEncoding.EncodeToString([]byte(text))}
}

func TestEachWayInWhichJobsGoWrongHasItsFinding(t *testing.T) {
	for name, c := range map[string]struct {
		job          string
		seen         answer
		gresConf     string
		filesOnly    bool
		limits       []control.Limit
		rules, words string
	}{
		"all is well": {},
		"the controller has the types in bus order": {
			job: a40Job, seen: answer{open: "01", cuda: "0,1", numbers: "0,2"},
			rules: "old-type-map", words: "got /dev/nvidia0 (a40) and /dev/nvidia1 (l4)",
		},
		"slurmd has other lines": {
			job: a40Job, seen: answer{open: "01", cuda: "0,1", numbers: "0,1"}, rules: "wrong-devices",
		},
		"a job without GRES opens GPUs": {job: plainJob, seen: answer{open: "0123"}, rules: "not-confined"},
		"an exclusive job opens the fence": {
			job: "--exclusive", seen: answer{open: "0123"}, rules: "not-confined", words: "the fenced /dev/nvidia3",
		},
		"a shard leads to a GPU without shards": {job: shardJob, seen: answer{open: "1", cuda: "0"}, rules: "wrong-devices"},
		"the variable has Slurm's numbers": {
			job: "--gres=gpu:l4:1", seen: answer{open: "1", cuda: "2", numbers: "2"}, rules: "wrong-variable",
		},
		"the variable has another GPU's UUID": {
			job: shardJob, seen: answer{open: "0", cuda: "GPU-other"}, rules: "wrong-variable",
		},
		"the node's copy lacks the fence": {
			job: plainJob, seen: withCopy(strings.Split(lines, "NodeName=n1 Name=excluded")[0]), rules: "old-copy",
		},
		"the node's copy has another comment": {job: plainJob, seen: withCopy(lines + "# old\n"), rules: "files-newer"},
		"the files changed after both daemons started": {
			job: plainJob, seen: answer{more: "file 0 same 99"}, rules: "files-newer", words: "may not be in effect",
		},
		"the fence was written for another GPU": {
			gresConf: strings.Replace(lines, "0000:e3:00.0", "0000:65:00.0", 1), rules: "minor-moved",
		},
		"AutoDetect gives too many, and there is no inventory": {
			job: "--gres=shard:1", seen: answer{open: "01"}, gresConf: "AutoDetect=nvml\nName=excluded File=/dev/nvidia3 Flags=explicit\n",
			filesOnly: true, rules: "wrong-devices files-alone", words: "should have got 1 device",
		},
		"a limit names a type that is gone": {
			limits: []control.Limit{{Owner: "QOS q", Key: "GrpTRES", TRES: "gres/gpu:v100"}, {TRES: "gres/gpu:a40"}},
			rules:  "limit-without-type", words: "GrpTRES of QOS q",
		},
	} {
		t.Run(name, func(t *testing.T) {
			fake := newAnsweringSlurm()
			fake.limits = c.limits
			fake.answers[c.job] = c.seen
			request := fake.request(t, cmp.Or(c.gresConf, lines))
			if c.filesOnly {
				request.Targets[0].Inv = nil
			}
			result, err := Run(t.Context(), request)
			expect.NoError(t, err)
			var rules []string
			for _, finding := range result.Findings {
				rules = append(rules, finding.Rule)
			}
			expect.Equal(t, fmt.Sprint(result.Findings), strings.Join(rules, " "), c.rules)
			expect.Contains(t, fmt.Sprint(result.Findings), c.words)
		})
	}
}
