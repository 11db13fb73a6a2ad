package output

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// twoChanges replaces old.conf, and creates new.conf.
func twoChanges(t *testing.T) (dir string, changes []Change) {
	dir = t.TempDir()
	changes = []Change{
		{Path: filepath.Join(dir, "new.conf"), Creates: true, New: []byte("created\n")},
		{Path: filepath.Join(dir, "old.conf"), Old: []byte("caf\xe9\n"), New: []byte("replaced\n")},
	}
	putFile(t, changes[1].Path, changes[1].Old)
	return dir, changes
}

func putFile(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o640); err != nil {
		t.Fatal(err)
	}
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		got = append(got, entry.Name()+": "+string(content))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the directory has %q, want %q", got, want)
	}
}

func TestAllFilesAreReplacedAndNothingElseIsLeft(t *testing.T) {
	dir, changes := twoChanges(t)
	if err := ReplaceAll(dir, changes); err != nil {
		t.Fatal(err)
	}
	wantFiles(t, dir, "new.conf: created\n", "old.conf: replaced\n")
}

func TestNoFileIsReplacedIfOneWasEditedMeanwhile(t *testing.T) {
	dir, changes := twoChanges(t)
	putFile(t, changes[1].Path, []byte("edited\n"))
	if err := ReplaceAll(dir, changes); err == nil || !strings.Contains(err.Error(), "has just changed it") {
		t.Errorf("got %v", err)
	}
	wantFiles(t, dir, "old.conf: edited\n")
}

// interruptedAfter leaves a directory as a kill does after so many files.
func interruptedAfter(t *testing.T, files int) (dir string, changes []Change) {
	dir, changes = twoChanges(t)
	if err := writeJournal(dir, changes); err != nil {
		t.Fatal(err)
	}
	for _, change := range changes[:files] {
		putFile(t, change.Path, change.New)
	}
	return dir, changes
}

func TestAnInterruptedChangeShowsAndIsRolledBack(t *testing.T) {
	for files := range 3 {
		dir, _ := interruptedAfter(t, files)
		if Interrupted(dir) == "" {
			t.Error("the interruption does not show")
		}
		if err := RollBack(dir); err != nil {
			t.Fatal(err)
		}
		wantFiles(t, dir, "old.conf: caf\xe9\n")
	}
}

func TestARollBackKeepsALaterEdit(t *testing.T) {
	dir, changes := interruptedAfter(t, 1)
	putFile(t, changes[1].Path, []byte("edited\n"))
	if err := RollBack(dir); err == nil || !strings.Contains(err.Error(), "old.conf was edited since") {
		t.Errorf("got %v", err)
	}
	if err := os.Remove(Interrupted(dir)); err != nil {
		t.Fatal(err)
	}
	wantFiles(t, dir, "new.conf: created\n", "old.conf: edited\n")
}

func TestAPatchNamesFilesAsPatchAndGitCanFindThem(t *testing.T) {
	dir := t.TempDir()
	putFile(t, filepath.Join(dir, "real gres.conf"), []byte("old\n"))
	link := filepath.Join(dir, "gres.conf")
	if err := os.Symlink("real gres.conf", link); err != nil {
		t.Fatal(err)
	}
	patch := Patch(dir, []Change{{Path: link, Old: []byte("old\n"), New: []byte("new\n")}})
	if want := "--- a/real gres.conf\t\n+++ b/real gres.conf\t\n"; !strings.HasPrefix(patch, want) {
		t.Errorf("got %q, want it to start with %q", patch, want)
	}
}

func TestARollBackFindsAFileOutsideALinkedDirectory(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "slurm")
	for _, err := range []error{os.MkdirAll(filepath.Join(top, "shared/etc"), 0o755), os.Symlink("shared/etc", dir)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	outside := t.TempDir()
	change := Change{Path: filepath.Join(outside, "nodes.conf"), Old: []byte("old\n"), New: []byte("new\n")}
	if err := writeJournal(dir, []Change{change}); err != nil {
		t.Fatal(err)
	}
	putFile(t, change.Path, change.New)
	if err := RollBack(dir); err != nil {
		t.Fatal(err)
	}
	wantFiles(t, outside, "nodes.conf: old\n")
}
