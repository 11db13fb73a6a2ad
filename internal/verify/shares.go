package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
)

// A job gets its shares from one device, and Slurm chooses which. So jobs keep their shares while the
// next ones ask for more, until every share has shown where it leads.

// shareTest is one entry of mps or shard while it is tested.
type shareTest struct {
	*nodeTest
	want  expected
	entry slurm.GresEntry
	// counts has the shares that the files give each device, by its number.
	counts map[int]uint64
	// isOneAtATime says that only one GPU of the node serves MPS jobs at any time.
	isOneAtATime bool

	reached []device
	isWrong bool
	refusal error
}

// mostShareJobs bounds the jobs that run side by side on a node.
const mostShareJobs = 64

func (t *nodeTest) testShares(ctx context.Context, want expected, entry slurm.GresEntry) {
	if !t.model.GPUsKnown() {
		t.testOneShare(ctx, entry)
		return
	}
	s := shareTest{nodeTest: t, want: want, entry: entry, counts: map[int]uint64{}}
	var sharing []device
	for _, share := range t.model.Bound(entry.Name) {
		i := slices.IndexFunc(want.gpus, func(d device) bool { return slices.Equal(d.files, t.filesOf(share)) })
		if i >= 0 && share.Count > 0 && (entry.Type == "" || strings.EqualFold(want.gpus[i].Type, entry.Type)) {
			sharing = append(sharing, want.gpus[i])
			s.counts[i] = share.Count
			s.isOneAtATime = s.isOneAtATime || entry.Name == slurm.MPS && !share.Flags.Has(slurm.AllSharing)
		}
	}
	defer t.releaseJobs(0)
	s.takeShares(ctx)
	// Where one GPU serves at a time, a job that holds it whole sends the next share to another.
	for wholeGPUs := 0; entry.Name == slurm.MPS && !s.isWrong && len(besides(sharing, s.reached)) > 0; wholeGPUs++ {
		t.releaseJobs(wholeGPUs)
		whole := jobWith(slurm.GresEntry{Name: slurm.GPU, Type: entry.Type, Count: 1})
		whole.keepsDevices = true
		if _, err := t.runJob(ctx, whole); err != nil {
			break
		}
		s.takeShares(ctx)
	}
	if missed := besides(sharing, s.reached); len(missed) > 0 && !s.isWrong {
		t.hasUntestedDevices = true
		t.skipPart("the "+entry.Name+" of "+describe(missed), s.refusal)
	}
}

// takeShares starts jobs until they hold all of the free shares, or no more can start.
func (s *shareTest) takeShares(ctx context.Context) {
	left := maps.Clone(s.counts)
	free := s.freeOf(s.entry)
	for size := free; len(left) > 0 && len(s.releases) < mostShareJobs; {
		size = min(size, free, slices.Max(slices.Collect(maps.Values(left))))
		if size == 0 {
			return
		}
		job := jobWith(slurm.GresEntry{Name: s.entry.Name, Type: s.entry.Type, Count: size})
		job.keepsDevices = true
		seen, err := s.runJob(ctx, job)
		if err != nil {
			s.refusal = err
			if errors.Is(err, control.ErrNoAnswer) {
				return
			}
			size /= 2
			continue
		}
		s.isTested = true
		got := s.want.openTo(seen)
		isOneDevice := len(got) == 1 && slices.Equal(seen.opens(s.want.scheduled), filesOf(got))
		if !isOneDevice || left[got[0].number] < size {
			s.isWrong = true
			seen.numbers = nil
			wanted := fmt.Sprintf("one device with that much free %s in the files", s.entry.Name)
			s.reportWrongDevices(s.want, job.String(), seen, got, wanted)
			return
		}
		s.judgeVariable(job.String(), got, seen, false)
		s.reached = append(s.reached, got[0])
		left[got[0].number] -= size
		free -= size
		if s.isOneAtATime {
			return
		}
	}
}

// testOneShare is for a node on AutoDetect without an inventory, where it is not known which devices have shares.
func (t *nodeTest) testOneShare(ctx context.Context, entry slurm.GresEntry) {
	job := jobWith(slurm.GresEntry{Name: entry.Name, Type: entry.Type, Count: 1})
	seen, err := t.runJob(ctx, job)
	if err != nil {
		t.skipPart("its "+entry.Name, err)
		return
	}
	t.judgeDetectedJob(job.String(), 1, seen)
}
