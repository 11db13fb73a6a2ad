package output_test

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"gresgen/internal/change/output"
	"gresgen/internal/testkit/expect"
)

// oldFile returns the path of a gres.conf that holds "first", in a directory of its own.
func oldFile(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gres.conf")
	expect.NoError(t, os.WriteFile(path, []byte("first"), 0o644))
	return path
}

func open(t *testing.T, path string) *output.File {
	t.Helper()
	file, err := output.Open(path, func(string) { t.Error("it had to wait") })
	expect.NoError(t, err)
	return file
}

func replace(t *testing.T, path, content string) (backup string) {
	t.Helper()
	file := open(t, path)
	defer file.Close()
	backup, err := file.Replace([]byte(content), true)
	expect.NoError(t, err)
	return backup
}

func expectBeside(t *testing.T, path string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	expect.NoError(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the directory has %q, want %q", got, want)
	}
}

func TestEachOldContentIsBackedUpOnce(t *testing.T) {
	path := oldFile(t)
	for range 3 {
		replace(t, path, "second")
		replace(t, path, "first")
	}
	expectBeside(t, path, "gres.conf", "gres.conf.bak", "gres.conf.bak.1")
	for suffix, want := range map[string]string{".bak": "first", ".bak.1": "second"} {
		if got, _ := os.ReadFile(path + suffix); string(got) != want {
			t.Errorf("%s has %q, want %q", suffix, got, want)
		}
	}
}

func TestALinkIsNotTakenForABackup(t *testing.T) {
	path := oldFile(t)
	expect.NoError(t, os.Symlink("gres.conf", path+".bak"))
	if backup := replace(t, path, "second"); backup != path+".bak.1" {
		t.Errorf("the backup is %s", backup)
	}
}

func TestAFailedRenameLeavesNoBackup(t *testing.T) {
	path := oldFile(t)
	file := open(t, path)
	defer file.Close()
	// Nothing can be renamed over a directory, just as over a mount point.
	expect.NoError(t, os.Remove(path))
	expect.NoError(t, os.Mkdir(path, 0o755))
	if _, err := file.Replace([]byte("second"), true); err == nil {
		t.Fatal("a directory was replaced")
	}
	expectBeside(t, path, "gres.conf")
}

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// aclFor returns, in Linux's binary form, an ACL that lets one more user read.
func aclFor(user uint32) []byte {
	const version, nobody = 2, 0xffffffff
	const owner, namedUser, group, mask, others = 0x01, 0x02, 0x04, 0x10, 0x20
	const read, write = 4, 2
	type entry struct {
		Tag, Permissions uint16
		ID               uint32
	}
	entries := []entry{
		{owner, read | write, nobody}, {namedUser, read, user}, {group, 0, nobody}, {mask, read, nobody},
		{others, 0, nobody},
	}
	acl, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, entries)
	return acl
}

func setAttribute(t *testing.T, path, name string, value []byte) {
	t.Helper()
	err := syscall.Setxattr(path, name, value, 0)
	if errors.Is(err, syscall.ENOTSUP) {
		t.Skipf("the file system of %s has no %s", path, name)
	}
	expect.NoError(t, err)
}

func attribute(path, name string) []byte {
	buffer := make([]byte, 1024)
	size, err := syscall.Getxattr(path, name, buffer)
	if err != nil {
		return nil
	}
	return buffer[:size]
}

func TestTheNewFileAndTheBackupHaveTheOldAttributes(t *testing.T) {
	for name, value := range map[string][]byte{"user.origin": []byte("puppet"), accessACL: aclFor(0)} {
		t.Run(name, func(t *testing.T) {
			path := oldFile(t)
			setAttribute(t, path, name, value)
			backup := replace(t, path, "second")
			for _, file := range []string{path, backup} {
				if got := attribute(file, name); !slices.Equal(got, value) {
					t.Errorf("%s has %q, want %q", file, got, value)
				}
			}
		})
	}
}

func TestTheNewFileGainsNoACLFromItsDirectory(t *testing.T) {
	path := oldFile(t)
	setAttribute(t, filepath.Dir(path), defaultACL, aclFor(0))
	replace(t, path, "second")
	if acl := attribute(path, accessACL); acl != nil {
		t.Errorf("the file has the ACL %q", acl)
	}
}

func TestALockedDirectoryIsNamedAndGivenUpOn(t *testing.T) {
	path := oldFile(t)
	holder := open(t, path)
	synctest.Test(t, func(t *testing.T) {
		var waitedFor []string
		_, err := output.Open(path, func(dir string) { waitedFor = append(waitedFor, dir) })
		if err == nil || !strings.Contains(err.Error(), filepath.Dir(path)+" locked") {
			t.Errorf("got %v", err)
		}
		if !slices.Equal(waitedFor, []string{filepath.Dir(path)}) {
			t.Errorf("it said that it waits for %q", waitedFor)
		}
	})
	holder.Close()
	open(t, path).Close()
}

func TestALoopOfLinksIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "loop")
	expect.NoError(t, os.Symlink("loop", path))
	if _, err := output.Open(path, nil); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("got %v", err)
	}
}
