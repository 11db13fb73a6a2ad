package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2"

	"gresgen/internal/text"
)

// Change is the new text of one of several files that must change together.
type Change struct {
	Path string `json:"path"`
	// Creates says that the file did not exist. The texts are bytes, since Slurm's files need not be UTF-8.
	Creates bool   `json:"creates"`
	Old     []byte `json:"old"`
	New     []byte `json:"new"`
}

// Patch returns the changes as one diff, which `patch -p1` and `git apply` accept in dir.
func Patch(dir string, changes []Change) string {
	var patch strings.Builder
	for _, change := range changes {
		name := text.Line(relativeTo(dir, change.Path))
		// patch ends a name at a space, unless a tab ends it.
		if strings.Contains(name, " ") {
			name += "\t"
		}
		oldName := "a/" + name
		if change.Creates {
			oldName = os.DevNull
		}
		patch.WriteString(udiff.Unified(oldName, "b/"+name, string(change.Old), string(change.New)))
	}
	return patch.String()
}

// Outside returns the changed files that patch and git refuse to reach from dir.
func Outside(dir string, changes []Change) (paths []string) {
	for _, change := range changes {
		if !filepath.IsLocal(relativeTo(dir, change.Path)) {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

// relativeTo follows symbolic links, since patch and git refuse to.
func relativeTo(dir, path string) string {
	relative, err := filepath.Rel(realPlace(dir), realPlace(path))
	if err != nil {
		return path
	}
	return relative
}

func realPlace(path string) string {
	path, _ = filepath.Abs(path)
	if followed, err := follow(path); err == nil {
		return followed
	}
	return path
}

// Linux cannot rename two files in one step. So a journal with the old texts exists
// from before the first rename until after the last, and shows if a kill came between.
func journalIn(dir string) string { return filepath.Join(dir, ".gresgen-sync-journal") }

// Interrupted returns the journal that an unfinished ReplaceAll left in dir, or "".
func Interrupted(dir string) string {
	if !exists(journalIn(dir)) {
		return ""
	}
	return journalIn(dir)
}

// ReplaceAll makes all of the changes or none. The caller holds the lock on dir.
func ReplaceAll(dir string, changes []Change) error {
	var pending []*renameio.PendingFile
	defer func() {
		for _, file := range pending {
			_ = file.Cleanup()
		}
	}()
	for _, change := range changes {
		file, err := prepareChange(change)
		if err != nil {
			return err
		}
		pending = append(pending, file)
	}
	if err := writeJournal(dir, changes); err != nil {
		return fmt.Errorf("cannot write %s: %w", journalIn(dir), text.Cause(err))
	}
	for i, file := range pending {
		if err := file.CloseAtomicallyReplace(); err != nil {
			failed := File{Path: changes[i].Path}
			return errors.Join(failed.cannotWrite(err), RollBack(dir))
		}
	}
	// The journal must not leave the disk before the renames have reached it.
	for _, change := range changes {
		syncDir(filepath.Dir(change.Path))
	}
	return os.Remove(journalIn(dir))
}

func prepareChange(change Change) (*renameio.PendingFile, error) {
	f, err := locate(change.Path)
	if err != nil {
		return nil, err
	}
	if err := f.read(); err != nil {
		return nil, err
	}
	if !bytes.Equal(f.Old, change.Old) {
		return nil, f.cannotWrite(errors.New("another program has just changed it; run this again"))
	}
	pending, err := f.prepare(f.Target, change.New)
	if err != nil {
		return nil, f.cannotWrite(err)
	}
	return pending, nil
}

func writeJournal(dir string, changes []Change) error {
	entries := make([]Change, len(changes))
	for i, change := range changes {
		entries[i] = change
		entries[i].Path = relativeTo(dir, change.Path)
	}
	data, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	err = renameio.WriteFile(journalIn(dir), data, 0o600, renameio.WithTempDir(dir))
	syncDir(dir)
	return err
}

// syncDir does its best: some file systems cannot sync a directory.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}

// RollBack puts back the files that an unfinished ReplaceAll has changed. The caller
// holds the lock on dir. If someone has edited one of them since, it changes nothing.
func RollBack(dir string) error {
	journal := journalIn(dir)
	data, err := os.ReadFile(journal)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var entries []Change
	if err == nil {
		err = json.Unmarshal(data, &entries)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", journal, text.Cause(err))
	}
	files := make([]*File, len(entries))
	for i, entry := range entries {
		// The path starts from where dir really is, so its ".." must not be applied to a link's name.
		files[i], err = locate(filepath.Join(realPlace(dir), entry.Path))
		if err == nil {
			err = files[i].read()
		}
		if err != nil {
			return err
		}
		if !files[i].Holds(entry.New) && !bytes.Equal(files[i].Old, entry.Old) {
			return fmt.Errorf("an earlier run was interrupted, and %s was edited since; "+
				"make sure with `gresgen check` that the files agree, and then delete %s", files[i].Path, journal)
		}
	}
	for i, entry := range entries {
		if err := undo(files[i], entry); err != nil {
			return fmt.Errorf("slurm.conf and gres.conf may disagree, since a change could not be undone: %w", err)
		}
	}
	return os.Remove(journal)
}

func undo(f *File, change Change) error {
	switch {
	case !f.Holds(change.New):
		return nil
	case change.Creates:
		return os.Remove(f.Target)
	}
	_, err := f.Replace(change.Old, false)
	return err
}
