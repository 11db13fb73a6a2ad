package deliver

import (
	"errors"
	"fmt"
	"maps"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"gresgen/internal/change/output"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/node/host"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Mode is what becomes of a change to a site's files.
type Mode int

// The modes.
const (
	Print Mode = iota
	Write
	Script
)

// Site is a site's files, and what is to become of a change to them.
type Site struct {
	SlurmConf string
	Mode      Mode
	// Force overrides a verdict that asks for it.
	Force bool
	// Waiting is called if another program holds the directory's lock for a while.
	Waiting func(dir string)
}

// Open comes before the files are read. For a write it locks them until release is called, and first puts
// the old files back if an earlier write was killed between two of them. It reports whether it did that.
func (s Site) Open() (release func(), isRolledBack bool, err error) {
	dir := filepath.Dir(s.SlurmConf)
	if s.Mode != Write {
		if journal := output.Interrupted(dir); journal != "" {
			err = errors.New("an earlier `gresgen sync --write` was interrupted, so slurm.conf and gres.conf " +
				"may disagree (" + journal + "); run it again, which first puts the old files back")
		}
		return func() {}, false, err
	}
	lock, err := output.LockDir(dir, s.Waiting)
	if err != nil {
		return func() {}, false, err
	}
	if output.Interrupted(dir) == "" {
		return lock.Release, false, nil
	}
	err = output.RollBack(dir)
	return lock.Release, err == nil, err
}

// Delivery is what became of a change to a site.
type Delivery struct {
	// Patch is for the admin to read, and Written are the files that were changed instead.
	Patch   string
	Written []string
	Notices []notice.Notice
}

// Deliver carries a verdict out. Its delivery has a patch and notices even beside an error.
func (s Site) Deliver(result *sitesync.Result) (Delivery, error) {
	changes := Changes(result.Impact.Before, result.Files)
	dir := filepath.Dir(s.SlurmConf)
	outside := output.Outside(dir, changes)
	var delivery Delivery
	hint := func(message string) {
		delivery.Notices = append(delivery.Notices, notice.Notice{Severity: notice.Note, Message: message})
	}
	refusal := result.Verdict.Allows(s.Force)
	if s.Mode == Script {
		refusal = result.Verdict.AllowsScript(s.Force)
	}
	switch {
	case len(changes) == 0:
		return delivery, result.Broken
	case result.Broken != nil:
		hint("nothing is written; this patch is for the other nodes, and to apply it, add --nodes " +
			text.ShellWord(result.Working.String()))
		delivery.Patch = output.Patch(dir, changes)
		return delivery, result.Broken
	case s.Mode == Print:
		for _, path := range outside {
			problem := path + " is not below slurm.conf's directory, so `patch` cannot change it"
			delivery.Notices = append(delivery.Notices, notice.Notice{Severity: notice.Warning, Message: problem})
		}
		flags := "--write"
		if refusal != nil {
			flags += " --force"
		}
		hint("nothing is written; to roll this patch out, add --script FILE, or only to write it, add " + flags)
	case refusal != nil:
		return delivery, refusal
	case result.Impact.Before.IsCopy && len(outside) > 0:
		return delivery, fmt.Errorf("nothing is written, since %s is outside this copy of Slurm's files; "+
			"include the copy's own file, or if %s is the live file, set SLURM_CONF to it", outside[0], s.SlurmConf)
	}
	if s.Mode != Write {
		delivery.Patch = output.Patch(dir, changes)
		return delivery, nil
	}
	// The writing takes a moment, and is better finished than left between two files.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if err := output.ReplaceAll(dir, changes); err != nil {
		return Delivery{}, err
	}
	delivery.Written = slices.Sorted(maps.Keys(result.Files))
	return delivery, nil
}

// Included returns the changes to the files that gres.conf includes. --output writes only gres.conf
// itself, so it is an error to write that file in place if it must change together with them.
func Included(result *sitesync.Result, outputPath string) ([]output.Change, error) {
	site := result.Impact.Before
	isMain := func(change output.Change) bool { return change.Path == site.Gres.Path }
	included := slices.DeleteFunc(Changes(site, result.Files), isMain)
	if len(included) > 0 && len(included) < len(result.Files) && host.SameFile(outputPath, site.Gres.Path) {
		return nil, fmt.Errorf("%s must change together with a file that it includes, which --output never writes; "+
			"use --script, or run without --output and make both changes by hand", site.Gres.Path)
	}
	return included, nil
}

// Changes returns the new text of a site's files together with the old, sorted by path.
func Changes(site *slurm.Site, files slurm.Files) (changes []output.Change) {
	for _, path := range slices.Sorted(maps.Keys(files)) {
		old, existed := site.Files[path]
		change := output.Change{Path: path, Creates: !existed, Old: []byte(old), New: []byte(files[path])}
		changes = append(changes, change)
	}
	return changes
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

// RefuseExample keeps a trial with --example from giving a real site a node that does not exist.
func (s Site) RefuseExample(site *slurm.Site, example, nodeName string) error {
	if example == "" || s.Mode == Print || nodeName != "" || site.Conf.Def(site.Conf.NodeOfHost(example)) != nil {
		return nil
	}
	return fmt.Errorf("--example %s is not a node of %s, and this would add it; "+
		"say which nodes have this hardware with --node-name", example, site.Conf.Path)
}
