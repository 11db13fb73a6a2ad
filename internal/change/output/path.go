package output

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// IsStdout reports whether a path is one of the usual names for standard output.
func IsStdout(path string) bool {
	return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1"
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// follow returns the real place of path, even through a link to a file that is
// not there yet.
func follow(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		if err := refuseSpecialPlace(path); err != nil {
			return "", err
		}
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		if err := refuseSpecialPlace(path); err != nil {
			return "", err
		}
		if !isLink(path) {
			return path, nil
		}
		path, err = os.Readlink(path)
		if err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
	}
	return "", syscall.ELOOP
}

func refuseSpecialPlace(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	dir := filepath.Dir(path)
	// slurmd keeps the cache as conf-cache in its spool directory, and links it from /run.
	if strings.TrimPrefix(dir, "/var") == "/run/slurm/conf" || filepath.Base(dir) == "conf-cache" {
		return errors.New("it is in Slurm's configless cache, which slurmd overwrites; " +
			"write the controller's gres.conf, or a file that it includes")
	}
	// Such a link leads to whatever the shell opened, such as a log, which must not be replaced.
	if strings.HasPrefix(dir, "/proc/") && filepath.Base(dir) == "fd" {
		return errors.New("it is an open file descriptor; name the file itself, or redirect standard output")
	}
	return nil
}
