// Package slurm reads Slurm's configuration files and models what slurmd and
// slurmctld make of their GRES settings. It judges nothing: package check does.
package slurm

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"gresgen/internal/text"
)

// Version is a Slurm release as the number YYMM: 24.11 is 2411.
type Version int

// The releases in which something that gresgen cares about changed.
const (
	V2205 Version = 2205
	V2302 Version = 2302
	V2311 Version = 2311
	V2405 Version = 2405
	V2411 Version = 2411
	V2505 Version = 2505
	V2511 Version = 2511
	V2605 Version = 2605
	V2611 Version = 2611

	Oldest = V2205
	// Newest is the latest release whose behaviour is known from running it.
	Newest = V2605
)

var versionForm = regexp.MustCompile(`^(\d\d)\.(0[1-9]|1[0-2])(\.\d+(-\w+)?)?$`)

// ParseVersion reads "24.11" or "24.11.5".
func ParseVersion(s string) (Version, error) {
	m := versionForm.FindStringSubmatch(s)
	if m == nil {
		return 0, fmt.Errorf("%s is no Slurm version; write it like 24.11 or 25.05", text.Quote(s))
	}
	n, err := strconv.Atoi(m[1] + m[2])
	if Version(n) < Oldest {
		return 0, fmt.Errorf("gresgen supports Slurm from %s on, not %s", Oldest, s)
	}
	return Version(n), err
}

func (v Version) String() string { return fmt.Sprintf("%02d.%02d", v/100, v%100) }

// Installed asks the Slurm on this machine for its version.
func Installed(ctx context.Context) (Version, bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, program := range []string{"slurmd", "slurmctld", "scontrol", "/usr/sbin/slurmd", "/usr/sbin/slurmctld", "/usr/local/sbin/slurmd", "/opt/slurm/sbin/slurmd"} {
		out, err := exec.CommandContext(ctx, program, "-V").Output()
		if err != nil {
			continue
		}
		if v, err := ParseVersion(string(regexp.MustCompile(`\d\d\.\d\d`).Find(out))); err == nil {
			return v, true
		}
	}
	return 0, false
}
