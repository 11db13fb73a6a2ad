package sitetest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var slurmPrograms = []string{"slurmd", "slurmctld", "scontrol", "sinfo", "squeue", "srun", "scancel", "sacctmgr"}

// HideSlurm takes Slurm's programs and variables out of this process's environment.
// The new PATH is a directory below scratch, with links to all other programs.
func HideSlurm(scratch string) error {
	links := filepath.Join(scratch, "path")
	if err := errors.Join(os.Mkdir(links, 0o755), os.Chmod(scratch, 0o755)); err != nil {
		return err
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if slices.Contains(slurmPrograms, entry.Name()) {
				continue
			}
			err := os.Symlink(filepath.Join(dir, entry.Name()), filepath.Join(links, entry.Name()))
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SLURM") {
			_ = os.Unsetenv(name)
		}
	}
	return os.Setenv("PATH", links)
}
