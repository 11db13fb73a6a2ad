// Package host asks this machine about things other than its GPUs: where Slurm's
// files are, which Slurm is installed, and where a path leads.
package host

import (
	"context"
	"errors"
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
var localConfDirs = []string{"/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/usr/local/etc/slurm", "/opt/slurm/etc"}

// FindSlurmConf returns the path of slurm.conf, looking where Slurm does.
func FindSlurmConf() (string, error) {
	if path := os.Getenv("SLURM_CONF"); path != "" {
		return path, nil
	}
	dirs := append(slices.Clone(localConfDirs), slurm.ConfiglessCache)
	if path := SlurmConfIn(dirs...); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("there is no slurm.conf in %s; give --slurm-conf or set SLURM_CONF", strings.Join(dirs, ", "))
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

// InstalledSlurm asks the Slurm on this machine for its version.
func InstalledSlurm(ctx context.Context) (slurm.Version, bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	programs := slices.Concat(slurmdPaths[:1], []string{"slurmctld", "scontrol"}, slurmdPaths[1:], []string{"/usr/sbin/slurmctld"})
	for _, program := range programs {
		out, err := exec.CommandContext(ctx, program, "-V").Output()
		if err != nil {
			continue
		}
		if version, err := slurm.ParseVersion(string(regexp.MustCompile(`\d\d\.\d\d`).Find(out))); err == nil {
			return version, true
		}
	}
	return 0, false
}

// LacksNVMLPlugin reports whether Slurm's plugins were found, and gpu_nvml.so is not
// among them. PluginDir is slurm.conf's value, or "". With several installations, one that has it is enough.
func LacksNVMLPlugin(pluginDir string) bool {
	patterns := filepath.SplitList(pluginDir)
	for _, program := range slurmdPaths {
		if path, err := exec.LookPath(program); err == nil && pluginDir == "" {
			path, _ = filepath.EvalSymlinks(path)
			prefix := filepath.Dir(filepath.Dir(path))
			patterns = append(patterns, prefix+"/lib*/slurm*", prefix+"/lib/*/slurm*")
		}
	}
	has := func(plugin string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			found, _ := filepath.Glob(filepath.Join(pattern, plugin))
			return len(found) > 0
		})
	}
	return has("gpu_generic.so") && !has("gpu_nvml.so")
}

// IsConfigless reports whether slurmd, started with these options, gets its files from the controller.
func IsConfigless(slurmdOptions []string) bool {
	namesServer := slices.ContainsFunc(slurmdOptions, func(option string) bool {
		return strings.HasPrefix(option, "--conf-server")
	})
	return namesServer || os.Getenv("SLURM_CONF") == "" && SlurmConfIn(localConfDirs...) == ""
}

// FetchConfig has slurmd fetch the controller's files into its cache, and returns
// the path of slurm.conf there. `slurmd -G` does that first, and starts no daemon.
func FetchConfig(ctx context.Context, slurmdOptions []string) (string, error) {
	cached := filepath.Join(slurm.ConfiglessCache, "slurm.conf")
	before, _ := os.Stat(cached)
	i := slices.IndexFunc(slurmdPaths, func(program string) bool {
		_, err := exec.LookPath(program)
		return err == nil
	})
	if i < 0 {
		return "", errors.New("there is no slurm.conf, and no slurmd to fetch one")
	}
	// It fails on the very faults that are to be found, so only the cache shows whether it worked.
	cmd := exec.CommandContext(ctx, slurmdPaths[i], append([]string{"-G"}, slurmdOptions...)...)
	cmd.WaitDelay = time.Second
	out, _ := cmd.CombinedOutput()
	after, err := os.Stat(cached)
	if err != nil || before != nil && after.ModTime().Equal(before.ModTime()) {
		return "", fmt.Errorf("slurmd could not fetch Slurm's files from the controller: %s", strings.TrimSpace(string(out)))
	}
	return cached, nil
}
