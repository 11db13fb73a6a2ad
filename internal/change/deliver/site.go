package deliver

import (
	"errors"
	"fmt"
	"maps"
	"os/signal"
	"slices"
	"syscall"

	"gresgen/internal/change/output"
	"gresgen/internal/node/host"
	"gresgen/internal/slurm"
)

// Changes returns the new text of a site's files together with the old, sorted by path.
func Changes(site *slurm.Site, files slurm.Files) (changes []output.Change) {
	for _, path := range slices.Sorted(maps.Keys(files)) {
		old, existed := site.Files[path]
		changes = append(
			changes,
			output.Change{Path: path, Creates: !existed, Old: []byte(old), New: []byte(files[path])},
		)
	}
	return changes
}

// Recover deals with an earlier write to a site's directory that was killed between two files.
// If it may not put the old files back, that is an error. It reports whether it did so.
func Recover(dir string, mayWrite bool) (bool, error) {
	journal := output.Interrupted(dir)
	switch {
	case journal == "":
		return false, nil
	case !mayWrite:
		return false, errors.New("an earlier `gresgen sync --write` was interrupted, so slurm.conf and gres.conf " +
			"may disagree (" + journal + "); run it again, which first puts the old files back")
	}
	return true, output.RollBack(dir)
}

// Together makes all of the changes or none. The caller holds the lock on dir.
func Together(dir string, changes []output.Change) error {
	// The writing takes a moment, and is better finished than left between two files.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	return output.ReplaceAll(dir, changes)
}

// RefuseSiteFile keeps a result off every file of a site's but the one that it is for, which may be "".
func RefuseSiteFile(site *slurm.Site, path, meantFor string) error {
	for file := range site.Files {
		if file != meantFor && host.SameFile(path, file) {
			return fmt.Errorf("%s is one of Slurm's files that this result must not replace; name another", path)
		}
	}
	return nil
}
