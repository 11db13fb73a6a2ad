package control

import (
	"context"
	"strconv"
	"strings"

	"gresgen/internal/slurm"
)

// PendingJob is a job in the queue.
type PendingJob struct {
	ID, User   string
	Partitions []string
	// Nodes is the least number of nodes that it takes.
	Nodes int
	// OnEachNode and InAll are the least GRES that it needs.
	OnEachNode, InAll slurm.Gres
}

// Pending returns the jobs that are waiting.
func (c Client) Pending(ctx context.Context) ([]PendingJob, error) {
	const fields = "JobID:|,UserName:|,Partition:|,NumNodes:|,NumTasks:|,tres-per-job:|,tres-per-node:|,tres-per-socket:|,tres-per-task:"
	out, err := c.run(ctx, "squeue", "--all", "--noheader", "--states=PENDING", "--Format="+fields)
	var jobs []PendingJob
	for cells := range rowsOf(out, 9) {
		job := PendingJob{ID: cells[0], User: cells[1], Partitions: slurm.Items(cells[2]), Nodes: leastOf(cells[3]), InAll: requestIn(cells[5])}
		for _, cell := range cells[6:] {
			job.OnEachNode = append(job.OnEachNode, requestIn(cell)...)
		}
		for _, entry := range requestIn(cells[8]) {
			entry.Count *= uint64(leastOf(cells[4]))
			job.InAll = append(job.InAll, entry)
		}
		jobs = append(jobs, job)
	}
	return jobs, err
}

// leastOf reads a number, or a range such as 2-4.
func leastOf(count string) int {
	first, _, _ := strings.Cut(count, "-")
	number, _ := strconv.Atoi(first)
	return max(number, 1)
}

// requestIn reads the GRES among some TRES, which the releases write as gres:gpu:a100:2, gres/gpu:a100:2 or gres/gpu:a100=2.
func requestIn(tres string) (request slurm.Gres) {
	for _, item := range slurm.Items(tres) {
		if rest, isGres := strings.CutPrefix(strings.Replace(item, "gres/", "gres:", 1), "gres:"); isGres {
			entries, _ := slurm.ParseGres(strings.Replace(rest, "=", ":", 1))
			request = append(request, entries...)
		}
	}
	return request
}
