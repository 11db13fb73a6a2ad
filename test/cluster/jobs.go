package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Sight is what one task of a job could see.
type Sight struct {
	// Open lists the GPU and cap files that it may open, sorted.
	Open []string
	// CUDA is its CUDA_VISIBLE_DEVICES.
	CUDA string
}

// LookScript prints a Sight in one write, so that tasks do not mix their lines.
const LookScript = `shopt -s nullglob
for file in /dev/nvidia[0-9]* /dev/nvidia-caps/*; do
	{ true <"$file"; } 2>/tmp/why.$$
	read -r why </tmp/why.$$
	[[ $why == *"not permitted"* ]] || open+=" $file"
done
echo "sight cuda=$CUDA_VISIBLE_DEVICES$open"
`

func parseSights(output string) (sights []Sight) {
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if len(fields) < 2 || fields[0] != "sight" {
			continue
		}
		sights = append(sights, Sight{
			Open: slices.Sorted(slices.Values(fields[2:])),
			CUDA: strings.TrimPrefix(fields[1], "cuda="),
		})
	}
	return sights
}

// Srun runs a job with these options until it has left its node, and returns what each task saw.
func (m *Machine) Srun(options ...string) []Sight {
	m.t.Helper()
	args := slices.Concat([]string{"srun", "--cpu-bind=none"}, options, []string{"bash", "-c", LookScript})
	sights := parseSights(m.Run(args...))
	if len(sights) == 0 {
		m.t.Fatalf("the job %q printed nothing\n%s", options, m.Logs())
	}
	m.waitForEpilogs()
	return sights
}

// waitForEpilogs is needed because srun returns while its job is still completing. Until that
// ends, verify does not test the node, and a slurmd that is killed leaves the job there for minutes.
func (m *Machine) waitForEpilogs() {
	m.t.Helper()
	m.Eventually("the job to leave its node", func() bool {
		return m.Run("squeue", "--noheader", "--states=COMPLETING") == ""
	})
}

// Refuses reports whether the controller rejects a job with these options.
func (m *Machine) Refuses(options ...string) bool {
	result := m.Try(slices.Concat([]string{"sbatch", "--test-only", "--wrap=true"}, options)...)
	unavailable := strings.Contains(result.Stderr, "not available")
	invalid := strings.Contains(result.Stderr, "Invalid generic resource")
	return result.Status != 0 && (unavailable || invalid)
}

// HoldScript is the end of a batch script that prints a Sight and keeps its devices.
const HoldScript = LookScript + "exec sleep 600\n"

// SightsOf returns what a batch job with --output=/mnt/job-%j has printed so far.
func (m *Machine) SightsOf(id string) []Sight { return parseSights(m.Read("job-" + id)) }

// Hold submits batch jobs that keep their devices, waits until running of them
// have started, and returns what those saw. It then ends them all.
func (m *Machine) Hold(running int, jobs ...[]string) (sights []Sight) {
	m.t.Helper()
	m.Write("hold", "#!/bin/bash\n"+HoldScript)
	var ids []string
	for _, options := range jobs {
		sbatch := []string{"sbatch", "--parsable", "--output=/mnt/job-%j"}
		id := m.Run(slices.Concat(sbatch, options, []string{"/etc/slurm/hold"})...)
		ids = append(ids, strings.TrimSpace(id))
	}
	m.Eventually(fmt.Sprint(running, " jobs to run, and the scheduler to consider the others"), func() bool {
		sights = nil
		for _, id := range ids {
			sights = append(sights, m.SightsOf(id)...)
		}
		if len(sights) < running {
			return false
		}
		// A job that the scheduler has not looked at yet has the reason None.
		reasons := m.Run("squeue", "--noheader", "--states=PENDING", "--format=%r")
		return !strings.Contains(reasons, "None")
	})
	if now := strings.Count(m.Run("squeue", "--noheader", "--states=RUNNING"), "\n"); now != running {
		m.t.Fatalf("%d jobs run at once, want %d", now, running)
	}
	m.Run("scancel", "--state=PENDING", "--user=root")
	m.Run("scancel", "--user=root")
	m.Eventually("the jobs to end", func() bool { return m.Run("squeue", "--noheader") == "" })
	return sights
}
