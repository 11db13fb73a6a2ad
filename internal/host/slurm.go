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

// localConfDirs are where a slurm.conf is installed.
var localConfDirs = []string{
	"/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/usr/local/etc/slurm", "/opt/slurm/etc",
}

// FindSlurmConf returns the path of slurm.conf, looking where Slurm does.
func FindSlurmConf() (string, error) {
	if path := os.Getenv("SLURM_CONF"); path != "" {
		return path, nil
	}
	dirs := append(slices.Clone(localConfDirs), slurm.ConfiglessCache)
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
var slurmdPaths = []string{"slurmd", "/usr/sbin/slurmd", "/usr/local/sbin/slurmd", "/opt/slurm/sbin/slurmd"}

// installedSlurmds returns the paths of those that exist, starting with the one on the PATH.
func installedSlurmds() (paths []string) {
	for _, program := range slurmdPaths {
		if path, err := exec.LookPath(program); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// InstalledSlurm asks the Slurm on this machine for its version.
func InstalledSlurm(ctx context.Context) (slurm.Version, bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	onPath := []string{"slurmd", "slurmctld", "scontrol"}
	for _, program := range slices.Concat(onPath, slurmdPaths[1:], []string{"/usr/sbin/slurmctld"}) {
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
