package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

func names(t *testing.T, dir string) (all []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	expect.NoError(t, err)
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

func stat(t *testing.T, path string) *syscall.Stat_t {
	t.Helper()
	info, err := os.Stat(path)
	expect.NoError(t, err)
	return info.Sys().(*syscall.Stat_t)
}

// shell runs gresgen through a shell line, in which it is "$@".
func shell(t *testing.T, line string, args ...string) result {
	t.Helper()
	return capture(t, exec.Command("sh", append([]string{"-c", line, "sh", "gresgen"}, args...)...))
}

func TestOutputKeepsModeOwnerAndLinks(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "link")
	target := filepath.Join(dir, "real.conf")
	expect.NoError(t, os.Symlink("real.conf", link))
	expect.Same(t, shell(t, `umask 077; "$@"`, "--example", "dgx-1", "--output", link).ok(t), "changed "+link+"\n")
	expect.Same(t, stat(t, target).Mode&0o777, 0o644)

	inode := stat(t, target).Ino
	expect.Same(t, run(t, "--example", "dgx-1", "--output", link).ok(t), "unchanged "+link+"\n")
	expect.Same(t, stat(t, target).Ino, inode)

	expect.NoError(t, os.Chmod(target, 0o640))
	if os.Geteuid() == 0 {
		expect.NoError(t, os.Chown(target, 12, 34))
	}
	before := stat(t, target)
	run(t, "--example", "dgx-1", "--no-links", "--output", link).ok(t)
	after := stat(t, target)
	expect.Same(t, []uint32{after.Mode, after.Uid, after.Gid}, []uint32{before.Mode, before.Uid, before.Gid})
	expect.Same(t, read(t, target), run(t, "--example", "dgx-1", "--no-links").ok(t))
	expect.Same(t, names(t, dir), []string{"link", "real.conf"})
}

func TestAFailedWriteLeavesTheOldFileWhole(t *testing.T) {
	dir := t.TempDir()
	const old = "Name=gpu Type=tesla_v100-sxm2-32gb File=/dev/nvidia[0-7]\n"
	path := write(t, filepath.Join(dir, "gres.conf"), old)
	// A limit on file size fails the write half way, as a full disk does.
	shell(t, `ulimit -f 1; "$@"`, "--example", "dgx-1", "--output", path).refused(t, 2, "cannot write "+path)

	node := sim.Load("dgx-1")
	failing("nvmlInit_v2", sim.DriverNotLoaded)(node)
	install(t, node).run(t, "--output", path, "--force").refused(t, 3)
	expect.Same(t, read(t, path), old)
	expect.Same(t, names(t, dir), []string{"gres.conf"})
}

func TestAKillLeavesOneWholeFileOrTheOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gres.conf")
	variants := [][]string{{"--example", "dgx-1"}, {"--example", "dgx-1", "--no-links"}}
	whole := []string{run(t, variants[0]...).ok(t), run(t, variants[1]...).ok(t)}
	write(t, path, whole[0])
	for range 20 {
		other := variants[1-slices.Index(whole, read(t, path))]
		filesBefore := len(names(t, filepath.Dir(path)))
		contentBefore := read(t, path)
		cmd := exec.Command("gresgen", append(other, "--output", path)...)
		expect.NoError(t, cmd.Start())
		// The kill comes as soon as a temporary file or other content shows.
		deadline := time.Now().Add(time.Minute)
		for len(names(t, filepath.Dir(path))) == filesBefore && read(t, path) == contentBefore {
			if time.Now().After(deadline) {
				t.Fatal("gresgen wrote nothing")
			}
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if !slices.Contains(whole, read(t, path)) {
			t.Fatalf("the file holds:\n%s", read(t, path))
		}
	}
}

func TestRunsOnOneOutputTakeTurns(t *testing.T) {
	dir := t.TempDir()
	path := write(t, filepath.Join(dir, "gres.conf"), "# by hand\n")
	var runs sync.WaitGroup
	said := make([]string, 6)
	for i := range said {
		runs.Go(func() { said[i] = run(t, "--example", "dgx-1", "--output", path).stdout })
	}
	runs.Wait()
	slices.Sort(said)
	expect.Same(t, said[0], "changed "+path+"\n")
	expect.Same(t, said[1:], slices.Repeat([]string{"unchanged " + path + "\n"}, len(said)-1))
	expect.Same(t, names(t, dir), []string{"gres.conf", "gres.conf.bak"})
	expect.Same(t, read(t, path+".bak"), "# by hand\n")
}

func TestOutputToAnOpenLogNeverReplacesIt(t *testing.T) {
	log := write(t, filepath.Join(t.TempDir(), "log"), "earlier\n")
	want := "earlier\n" + run(t, "--example", "cloud-t4").ok(t)
	shell(t, `"$@" >>`+log, "--example", "cloud-t4", "--output", "/dev/stdout").ok(t)
	expect.Same(t, read(t, log), want)
	shell(t, `"$@" 3>>`+log, "--example", "cloud-t4", "--output", "/dev/fd/3").refused(t, 2, "open file descriptor")
	expect.Same(t, read(t, log), want)
}

func TestAStdoutThatAcceptsNothingIsAnError(t *testing.T) {
	shell(t, `"$@" >/dev/full`, "--example", "dgx-1").refused(t, 2, "stdout", "no space")

	reader, writer, err := os.Pipe()
	expect.NoError(t, err)
	expect.NoError(t, reader.Close())
	defer writer.Close()
	cmd := exec.Command("gresgen", "--example", "dgx-1")
	cmd.Stdout = writer
	capture(t, cmd).refused(t, 2, "stdout", "broken pipe")
}

func TestAUserWhoIsNotRootCanProbeButNotReplaceOthersFiles(t *testing.T) {
	// t.TempDir's parent is closed to other users, and so is the test binary's.
	dir, err := os.MkdirTemp("", "gresgen-user-")
	expect.NoError(t, err)
	t.Cleanup(func() {
		_ = os.Chmod(filepath.Join(dir, "etc"), 0o755)
		_ = os.RemoveAll(dir)
	})
	expect.NoError(t, os.Chmod(dir, 0o755))
	expect.NoError(t, installAt(dir, sim.Load("a100-mig")))
	m := machine(dir)
	self, err := exec.LookPath("gresgen")
	expect.NoError(t, err)
	expect.NoError(t, os.Chmod(write(t, m.path("gresgen"), read(t, self)), 0o755))
	asUser := func(args ...string) result {
		cmd := m.command(t.Context(), args...)
		cmd.Path = m.path("gresgen")
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		return capture(t, cmd)
	}
	expect.Same(t, asUser().ok(t), m.run(t).ok(t))

	path := write(t, m.path("etc/gres.conf"), "# root's\n")
	expect.NoError(t, os.Chmod(m.path("etc"), 0o555))
	asUser("--output", path).refused(t, 2, "cannot write "+path, "permission denied")
	expect.Same(t, read(t, path), "# root's\n")
}

func TestRebootsPassTheGuardOnlyIfSlurmConfStillHolds(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*sim.Node)
		kept   string
	}{
		"minors move": {
			change: func(n *sim.Node) { n.GPUs[0].Minor, n.GPUs[3].Minor = n.GPUs[3].Minor, n.GPUs[0].Minor },
		},
		"instance ids": {
			change: func(n *sim.Node) { n.GPUs[0].MIG[0].GI = 1 },
		},
		"a GPU is gone": {
			change: func(n *sim.Node) { n.GPUs = n.GPUs[1:] },
			kept:   "new: Gres=gpu:nvidia_a100_3g.20gb:3,gpu:nvidia_a100_2g.10gb:6",
		},
		"a new MIG layout": {
			change: func(n *sim.Node) { n.GPUs[3].MIG[2].Profile = "1g.5gb" },
			kept:   "gpu:nvidia_a100_1g.5gb:1",
		},
		"the type order": {
			change: func(n *sim.Node) { slices.Reverse(n.GPUs[0].MIG) },
			kept:   "new: Gres=gpu:nvidia_a100_2g.10gb:8,gpu:nvidia_a100_3g.20gb:4",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := sim.Load("a100-mig")
			path := filepath.Join(t.TempDir(), "gres.conf")
			install(t, node).run(t, "--output", path).ok(t)
			old := read(t, path)
			c.change(node)
			m := install(t, node)
			flags := []string{"--output", path}
			if c.kept != "" {
				const oldGres = "old: Gres=gpu:nvidia_a100_3g.20gb:4,gpu:nvidia_a100_2g.10gb:8"
				m.run(
					t,
					flags...).refused(
					t,
					4,
					oldGres,
					c.kept,
					"stop slurmd, restart slurmctld, start slurmd",
					"--force",
				)
				expect.Same(t, read(t, path), old)
				flags = append(flags, "--force")
			}
			expect.Same(t, strings.Fields(m.run(t, flags...).ok(t))[0], "changed")
			expect.Same(t, read(t, path), m.run(t).ok(t))
		})
	}
}
