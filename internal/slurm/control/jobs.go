package control

import (
	"bufio"
	"context"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Job is one task on one node.
type Job struct {
	// Name is the same for all jobs that Cancel is to end. Node is "" for any node.
	Name, Node string
	// Options are more of srun's. A later one wins.
	Options []string
	// Script is run by sh, with Args.
	Script string
	Args   []string
}

func (c Client) srun(ctx context.Context, job Job, options ...string) *call {
	if job.Node != "" {
		options = append(options, "--nodelist="+job.Node, "--immediate")
	}
	args := slices.Concat(
		options,
		[]string{"--time=1", "--cpu-bind=none", "--mpi=none", "--chdir=/"},
		job.Options,
		[]string{"--job-name=" + job.Name, "--nodes=1", "--ntasks=1", "/bin/sh", "-c", job.Script, "sh"},
		job.Args,
	)
	srun := c.prepare(ctx, "srun", args...)
	srun.SysProcAttr.Credential = c.JobUser
	srun.Dir = "/"
	return srun
}

// Run runs a job at once or not at all, and returns what it printed.
func (c Client) Run(ctx context.Context, job Job) (string, error) {
	return c.srun(ctx, job, "--input=none").output()
}

// Hold is Run for a job that keeps its devices until release is called, or until this process ends.
func (c Client) Hold(ctx context.Context, job Job) (output string, release func(), err error) {
	const ready = "gresgen-holds"
	job.Script += "\necho " + ready + "\nread -r _ || true\n"
	srun := c.srun(ctx, job)
	stdin, err := srun.StdinPipe()
	if err != nil {
		return "", nil, srun.finish(err)
	}
	stdout, err := srun.StdoutPipe()
	if err != nil {
		return "", nil, srun.finish(err)
	}
	if err := srun.Start(); err != nil {
		return "", nil, srun.finish(err)
	}
	end := func() error {
		_ = stdin.Close()
		_, _ = io.Copy(io.Discard, stdout)
		return srun.finish(srun.Wait())
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasSuffix(strings.TrimSpace(lines.Text()), ready) {
			return output, func() { _ = end() }, nil
		}
		output += lines.Text() + "\n"
	}
	return output, func() {}, end()
}

// Cancel ends the jobs that have a name, if they are of the user who runs them.
func (c Client) Cancel(ctx context.Context, name string) error {
	user := os.Getuid()
	if c.JobUser != nil {
		user = int(c.JobUser.Uid)
	}
	_, err := c.run(ctx, "scancel", "--name="+name, "--user="+strconv.Itoa(user))
	return err
}

// IsEnding reports whether a job with some name is still on a node, as during its epilog.
func (c Client) IsEnding(ctx context.Context, name, node string) (bool, error) {
	out, err := c.run(ctx, "squeue", "--all", "--noheader", "--states=COMPLETING", "--name="+name, "--nodelist="+node, "--format=%A")
	return out != "", err
}

// CancelIn ends the jobs in a reservation whose names have a prefix.
func (c Client) CancelIn(ctx context.Context, reservation, prefix string) error {
	out, err := c.run(ctx, "squeue", "--all", "--noheader", "--reservation="+reservation, "--format=%A|%j")
	var ids []string
	for cells := range rowsOf(out, 2) {
		if strings.HasPrefix(cells[1], prefix) {
			ids = append(ids, cells[0])
		}
	}
	if len(ids) > 0 {
		_, err = c.run(ctx, "scancel", append([]string{"--quiet"}, ids...)...)
	}
	return err
}

// Allocation is a job that has nodes.
type Allocation struct {
	ID, User, Partition string
	Nodes               []string
	// IsRunning is false for one that is suspended, starting or ending, and so may outlast its limit.
	IsRunning bool
	// EndsBy is when the job reaches its time limit. It is zero if there is none.
	EndsBy time.Time
}

// Allocations returns the jobs that have nodes, including those that are suspended or are just ending.
func (c Client) Allocations(ctx context.Context) ([]Allocation, error) {
	const states = "CONFIGURING,RUNNING,SUSPENDED,STOPPED,COMPLETING"
	out, err := c.run(ctx, "squeue", "--all", "--noheader", "--states="+states, "--format=%e|%l|%N|%i|%u|%P|%T")
	var jobs []Allocation
	for cells := range rowsOf(out, 7) {
		job := Allocation{EndsBy: timeOf(cells[0]), ID: cells[3], User: cells[4], Partition: cells[5], IsRunning: cells[6] == "RUNNING"}
		// Slurm gives such a job an end that is one year away.
		if cells[1] == "UNLIMITED" && job.EndsBy.After(time.Now()) {
			job.EndsBy = time.Time{}
		}
		job.Nodes, _ = hostlist.Expand(cells[2])
		jobs = append(jobs, job)
	}
	return jobs, err
}

// gpuNumbers matches a part of what a job has on some nodes, such as gpu:a40:2(IDX:0,2-3).
var gpuNumbers = text.LazyRegexp(`\bgpu[^(,]*\(IDX:([-,0-9]+)\)`)

// GPUsOf returns Slurm's numbers of a job's GPUs on each of its nodes.
func (c Client) GPUsOf(ctx context.Context, job string) (map[string][]int, error) {
	out, err := c.run(ctx, "scontrol", "--details", "show", "job", job)
	if err != nil {
		return nil, err
	}
	numbers := map[string][]int{}
	for line := range strings.Lines(out) {
		fields := fieldsOf(line)
		nodes, _ := hostlist.Expand(fields["Nodes"])
		for _, match := range gpuNumbers().FindAllStringSubmatch(fields["GRES"], -1) {
			listed, _ := hostlist.Expand("[" + match[1] + "]")
			for _, word := range listed {
				number, _ := strconv.Atoi(word)
				for _, node := range nodes {
					numbers[node] = append(numbers[node], number)
				}
			}
		}
	}
	return numbers, nil
}
