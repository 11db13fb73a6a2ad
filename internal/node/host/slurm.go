// Package host asks this machine about things other than its GPUs: where Slurm's
// files are, which Slurm is installed, and where a path leads.
package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gresgen/internal/slurm"
)

// System is the machine that gresgen runs on.
type System struct {
	// Root holds the usual places of Slurm's programs and files, and of gresgen's config. It may be "".
	Root string
}

// Path returns where one of those places is.
func (s System) Path(usual string) string { return filepath.Join(s.Root, usual) }

func (s System) paths(usual ...string) []string {
	paths := make([]string, len(usual))
	for i, path := range usual {
		paths[i] = s.Path(path)
	}
	return paths
}

// localConfDirs are where a slurm.conf is installed.
var localConfDirs = []string{
	"/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/usr/local/etc/slurm", "/opt/slurm/etc",
}

// FindSlurmConf returns the path of slurm.conf, looking where Slurm does.
func (s System) FindSlurmConf() (string, error) {
	if path := os.Getenv("SLURM_CONF"); path != "" {
		return path, nil
	}
	dirs := append(s.paths(localConfDirs...), s.Path(slurm.ConfiglessCache))
	if path := SlurmConfIn(dirs...); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("there is no slurm.conf in %s; give --slurm-conf or set SLURM_CONF",
		strings.Join(dirs, ", "))
}

// SlurmConfIn returns the slurm.conf in the first of the directories that has one, or "".
func SlurmConfIn(dirs ...string) string {
	for _, dir := range dirs {
		path := filepath.Join(dir, "slurm.conf")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// slurmdPaths are where slurmd may be. Programs that slurmd starts get no PATH.
var slurmdPaths = []string{"/usr/sbin/slurmd", "/usr/local/sbin/slurmd", "/opt/slurm/sbin/slurmd"}

// installedSlurmds returns the paths of those that exist, starting with the one on the PATH.
func (s System) installedSlurmds() (paths []string) {
	for _, program := range append([]string{"slurmd"}, s.paths(slurmdPaths...)...) {
		if path, err := exec.LookPath(program); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// InstalledSlurm asks the Slurm on this machine for its version.
func (s System) InstalledSlurm(ctx context.Context) (slurm.Version, bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	onPath := []string{"slurmd", "slurmctld", "scontrol"}
	for _, program := range slices.Concat(onPath, s.paths(slurmdPaths...), s.paths("/usr/sbin/slurmctld")) {
		out, err := exec.CommandContext(ctx, program, "-V").Output()
		if err != nil {
			continue
		}
		release := regexp.MustCompile(`\d\d\.\d\d`).Find(out)
		if version, err := slurm.ParseVersion(string(release)); err == nil {
			return version, true
		}
	}
	return 0, false
}
