// Package slurm reads Slurm's configuration files and models what slurmd and
// slurmctld make of their GRES settings. It judges nothing: package check does.
// Its only I/O is to read the site's files.
package slurm

import (
	"fmt"
	"regexp"
	"strconv"

	"gresgen/internal/text"
)

// Version is a Slurm release as the number YYMM: 24.11 is 2411. Do not compare
// versions; ask Has, or a Vocabulary.
type Version int

// ParseVersion reads "24.11" or "24.11.5".
func ParseVersion(s string) (Version, error) {
	match := regexp.MustCompile(`^(\d\d)\.(0[1-9]|1[0-2])(\.\d+(-\w+)?)?$`).FindStringSubmatch(s)
	if match == nil {
		return 0, fmt.Errorf("%s is not a Slurm version; write it like 24.11 or 25.05", text.Quote(s))
	}
	number, err := strconv.Atoi(match[1] + match[2])
	if !Version(number).isSupported() {
		return 0, fmt.Errorf("gresgen supports Slurm %s and later, not %s", Oldest(), s)
	}
	return Version(number), err
}

func (v Version) String() string { return fmt.Sprintf("%02d.%02d", v/100, v%100) }
