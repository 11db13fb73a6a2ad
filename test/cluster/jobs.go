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

// look prints a Sight in one write, so that tasks do not mix their lines.
const look = `shopt -s nullglob
for file in /dev/nvidia[0-9]* /dev/nvidia-caps/*; do
	{ true <"$file"; } 2>/tmp/why.$$
	read -r why </tmp/why.$$
	[[ $why == *"not permitted"* ]] || open+=" $file"
done
echo "sight cuda=$CUDA_VISIBLE_DEVICES$open"
`

func parseSights(output string) (sights []Sight) {
	for line := range strings.Lines(output) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "sight" {
			sights = append(sights, Sight{slices.Sorted(slices.Values(fields[2:])), strings.TrimPrefix(fields[1], "cuda=")})
		}
	}
	return sights
}

// Srun runs a job with these options, and returns what each task saw.
func (m *Machine) Srun(options ...string) []Sight {
	m.t.Helper()
	sights := parseSights(m.Run(slices.Concat([]string{"srun", "--cpu-bind=none"}, options, []string{"bash", "-c", look})...))
	if len(sights) == 0 {
		m.t.Fatalf("the job %q said nothing\n%s", options, m.Logs())
	}
	return sights
}

// Refuses reports whether the controller turns down a job with these options.
func (m *Machine) Refuses(options ...string) bool {
	result := m.Try(slices.Concat([]string{"sbatch", "--test-only", "--wrap=true"}, options)...)
	return result.Status != 0 && (strings.Contains(result.Stderr, "not available") || strings.Contains(result.Stderr, "Invalid generic resource"))
}

// Hold submits batch jobs that keep their devices, waits until running of them
// have started, and returns what those saw. It then ends them all.
func (m *Machine) Hold(running int, jobs ...[]string) (sights []Sight) {
	m.t.Helper()
	m.Write("hold", "#!/bin/bash\n"+look+"exec sleep 600\n")
	var ids []string
	for _, options := range jobs {
		ids = append(ids, strings.TrimSpace(m.Run(slices.Concat([]string{"sbatch", "--parsable", "--output=/mnt/job-%j"}, options, []string{"/etc/slurm/hold"})...)))
	}
	m.Eventually(fmt.Sprint(running, " jobs to run, and the others to be found unable"), func() bool {
		sights = nil
		for _, id := range ids {
			sights = append(sights, parseSights(m.Read("job-"+id))...)
		}
		// A job that the scheduler has not looked at yet has the reason None.
		return len(sights) >= running && !strings.Contains(m.Run("squeue", "--noheader", "--states=PENDING", "--format=%r"), "None")
	})
	if now := strings.Count(m.Run("squeue", "--noheader", "--states=RUNNING"), "\n"); now != running {
		m.t.Fatalf("%d jobs run at once, want %d", now, running)
	}
	m.Run("scancel", "--state=PENDING", "--user=root")
	m.Run("scancel", "--user=root")
	m.Eventually("the jobs to end", func() bool { return m.Run("squeue", "--noheader") == "" })
	return sights
}
