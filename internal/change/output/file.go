// Package output replaces files safely. It does not judge what it writes: package verdict does.
package output

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2"

	"gresgen/internal/text"
)

// File is a file that is about to be replaced.
type File struct {
	// Path is the name that the user gave, and Target is the file behind any links.
	Path, Target string
	// Old is its content, which is empty if it does not exist yet.
	Old []byte

	info fs.FileInfo // nil for a new file
	lock *Lock
}

// Open locks and reads the file at path. Until it is closed, other runs wait.
func Open(path string, waiting func(dir string)) (*File, error) {
	f, err := locate(path)
	if err != nil {
		return nil, err
	}
	// The file itself is replaced, so the lock has to be on its directory.
	f.lock, err = LockDir(filepath.Dir(f.Target), waiting)
	if err != nil {
		return nil, f.cannotWrite(err)
	}
	if err := f.read(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func locate(path string) (*File, error) {
	f := &File{Path: path}
	var err error
	f.Target, err = follow(path)
	if err != nil {
		return nil, f.cannotWrite(err)
	}
	return f, nil
}

func (f *File) read() error {
	info, err := os.Stat(f.Target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return f.cannotWrite(err)
	case !info.Mode().IsRegular():
		return f.cannotWrite(errors.New("it is not a regular file"))
	}
	f.info = info
	f.Old, err = text.FromFile(f.Target, text.MaxConfigSize, text.ReadRaw)
	return err
}

// Close lets other runs go on.
func (f *File) Close() { f.lock.Release() }

func (f *File) cannotWrite(err error) error {
	if errors.Is(err, syscall.EBUSY) {
		err = errors.New("it is a mount point, which cannot be replaced safely; mount its directory instead")
	}
	return fmt.Errorf("cannot write %s: %w", f.Path, text.Cause(err))
}

// Diff returns a unified diff from the file to content.
func (f *File) Diff(content []byte) string { return Diff(f.Path, string(f.Old), string(content)) }

// Diff returns a unified diff of two texts for one path.
func Diff(path, old, content string) string {
	return udiff.Unified(text.Line(path), text.Line(path)+" (new)", old, content)
}

// Holds reports whether the file is there with exactly this content.
func (f *File) Holds(content []byte) bool { return f.info != nil && bytes.Equal(f.Old, content) }

// Replace puts content in the file's place, at once or not at all. If asked, it
// first keeps the old content beside it, and returns where.
func (f *File) Replace(content []byte, keepOld bool) (backup string, err error) {
	pending, err := f.prepare(f.Target, content)
	if err != nil {
		return "", f.cannotWrite(err)
	}
	defer func() { _ = pending.Cleanup() }()
	isNewBackup := false
	if keepOld && len(f.Old) > 0 {
		backup, isNewBackup, err = f.backUp()
		if err != nil {
			return "", fmt.Errorf("cannot keep a backup of %s, so it is left as it is: %w", f.Path, err)
		}
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		if isNewBackup {
			_ = os.Remove(backup)
		}
		return "", f.cannotWrite(err)
	}
	return backup, nil
}

// prepare writes a temporary file for path, with the old file's mode, owner and attributes.
func (f *File) prepare(path string, content []byte) (*renameio.PendingFile, error) {
	mode := fs.FileMode(0o644)
	if f.info != nil {
		mode = f.info.Mode()
	}
	pending, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return nil, err
	}
	_, err = pending.Write(content)
	if err == nil && f.info != nil {
		err = f.copyMetadata(pending.File)
	}
	if err != nil {
		_ = pending.Cleanup()
		return nil, err
	}
	return pending, nil
}

// backUp never writes over an earlier backup, and makes none if one has the same content.
func (f *File) backUp() (path string, isNew bool, err error) {
	path = f.Target + ".bak"
	for n := 1; exists(path); n++ {
		earlier, err := text.FromFile(path, text.MaxConfigSize, text.ReadRaw)
		if err == nil && bytes.Equal(earlier, f.Old) && !isLink(path) {
			return path, false, nil
		}
		path = fmt.Sprintf("%s.bak.%d", f.Target, n)
	}
	pending, err := f.prepare(path, f.Old)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = pending.Cleanup() }()
	return path, true, pending.CloseAtomicallyReplace()
}
