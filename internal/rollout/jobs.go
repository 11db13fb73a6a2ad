package rollout

import (
	"slices"
	"time"

	"gresgen/internal/slurm/control"
	"gresgen/internal/text/hostlist"
)

// What the status says about the jobs that nodes wait for.

// Job is one of those.
type Job struct {
	ID    string `json:"id"`
	User  string `json:"user"`
	Nodes string `json:"nodes"`
	// Limit is when it reaches its time limit. It is zero if there is none.
	Limit time.Time `json:"limit,omitzero"`
	// HasBadGPU says that it has a device that the roll-out takes out of service.
	HasBadGPU bool `json:"has_bad_gpu,omitempty"`
}

// emptyAtTheLatest has only the nodes for which that is sure: a reservation keeps longer jobs off,
// and each job will be ended at its limit.
func (e *engine) emptyAtTheLatest() map[string]time.Time {
	latest := map[string]time.Time{}
	for _, reservation := range e.view.Reservations {
		if id, _ := parseReservationName(reservation.Name); id == e.plan.ID {
			for _, node := range where(reservation.Nodes, func(node string) bool { return !e.view.Nodes[node].Is("COMPLETING") }) {
				latest[node] = later(reservation.Start, e.emptyBy[node])
			}
		}
	}
	mayOverrun := map[string]bool{}
	for _, partition := range e.partitions {
		mayOverrun[partition.Name] = partition.AllowsOverTime(e.config)
	}
	for _, job := range e.view.Jobs {
		if !job.IsRunning || mayOverrun[job.Partition] || job.EndsBy.Before(e.cluster.Now()) {
			for _, node := range job.Nodes {
				delete(latest, node)
			}
		}
	}
	return latest
}

// mostJobs is how many the status names, besides those that have a bad GPU.
const mostJobs = 3

// noteJobs keeps those that end last, and those that have a bad GPU.
func (e *engine) noteJobs() {
	isWaitingForJobs := func(node string) bool {
		record := e.state.Nodes[node]
		return record != nil && slices.Contains([]waitKind{forJobs, forEndlessJob, forGap}, record.Wait.Kind)
	}
	jobs := slices.DeleteFunc(slices.Clone(e.view.Jobs), func(job control.Allocation) bool {
		return !slices.ContainsFunc(job.Nodes, isWaitingForJobs)
	})
	slices.SortStableFunc(jobs, func(a, b control.Allocation) int { return limitOf(b).Compare(limitOf(a)) })
	e.state.Jobs = nil
	for i, job := range jobs {
		nodes := where(job.Nodes, isWaitingForJobs)
		if hasBadGPU := e.hasBadGPU(job.ID, nodes); hasBadGPU || i < mostJobs {
			e.state.Jobs = append(e.state.Jobs, Job{ID: job.ID, User: job.User, Nodes: nodes.String(), Limit: job.EndsBy, HasBadGPU: hasBadGPU})
		}
	}
}

func limitOf(job control.Allocation) time.Time {
	if job.EndsBy.IsZero() {
		return noTimeLimit
	}
	return job.EndsBy
}

// hasBadGPU asks the controller once for each job on a node that loses a device.
func (e *engine) hasBadGPU(job string, nodes hostlist.Group) bool {
	return slices.ContainsFunc(where(nodes, e.isUrgent), func(node string) bool {
		if e.gpusOfJobs[job] == nil {
			e.gpusOfJobs[job], _ = e.cluster.GPUsOf(e.ctx, job)
		}
		isBad := func(number int) bool { return slices.Contains(e.plan.Nodes[node].Withdrawn, number) }
		return slices.ContainsFunc(e.gpusOfJobs[job][node], isBad)
	})
}
