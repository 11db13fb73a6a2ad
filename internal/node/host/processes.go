package host

import (
	"os"
	"path/filepath"
	"strings"

	"gresgen/internal/text"
)

// stepTitle is how the process of a job's step names itself. Others of slurmstepd's have no job.
var stepTitle = text.LazyRegexp(`^slurmstepd: \[[0-9]`)

// SlurmProcesses reports whether slurmd runs on this machine, and whether any job does.
func (s System) SlurmProcesses() (hasSlurmd, hasJobs bool) {
	paths, _ := filepath.Glob(s.Path("/proc/[0-9]*/cmdline"))
	for _, path := range paths {
		// A process may end meanwhile.
		line, _ := os.ReadFile(path)
		program, _, _ := strings.Cut(string(line), "\x00")
		hasSlurmd = hasSlurmd || filepath.Base(program) == "slurmd"
		hasJobs = hasJobs || stepTitle().MatchString(program)
	}
	return hasSlurmd, hasJobs
}
