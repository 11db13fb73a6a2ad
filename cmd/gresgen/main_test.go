package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"

	"gresgen/internal/node/host"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

var update = flag.Bool("update", false, "rewrite the examples, manual pages and generated parts of the docs")

// scratch lasts for all the tests.
var scratch string

type withScratch struct{ m *testing.M }

func (w withScratch) Run() int {
	var err error
	if scratch, err = os.MkdirTemp("", "gresgen-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	if err := sitetest.HideSlurm(scratch); err != nil {
		panic(err)
	}
	return w.m.Run()
}

// The tests run the real command in a process of its own, as "gresgen" on the PATH. Whatever
// this machine has, that process finds no Slurm and no config file unless a test gives it one.
func TestMain(m *testing.M) {
	gresgen := func() { os.Exit(runOn(host.System{Root: "/nonexistent"})) }
	testscript.Main(withScratch{m}, map[string]func(){"gresgen": gresgen})
}

var library = sync.OnceValues(func() (string, error) {
	path := filepath.Join(scratch, sim.LibraryName)
	return path, sim.BuildLibrary("gcc", path, nil)
})

func installAt(root string, node *sim.Node) error {
	path, err := library()
	if err != nil {
		return err
	}
	return node.Install(root, path)
}

// machine is the root of a simulated node.
type machine string

func install(t testing.TB, node *sim.Node) machine {
	t.Helper()
	root := t.TempDir()
	expect.NoError(t, installAt(root, node))
	return machine(root)
}

func (m machine) path(name string) string { return filepath.Join(string(m), name) }

// command makes gresgen find the library as it finds the real one.
func (m machine) command(ctx context.Context, args ...string) *exec.Cmd {
	if len(args) == 0 || args[0] != "task-prolog" {
		args = append(args, "--root", string(m))
	}
	cmd := exec.CommandContext(ctx, "gresgen", args...)
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+m.path("lib"))
	return cmd
}

func (m machine) run(t testing.TB, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	return capture(t, m.command(ctx, args...))
}

// run runs gresgen without a node.
func run(t testing.TB, args ...string) result {
	t.Helper()
	return capture(t, exec.CommandContext(t.Context(), "gresgen", args...))
}

type result struct {
	stdout, stderr string
	status         int
}

func (r result) String() string { return fmt.Sprintf("status %d\n%s%s", r.status, r.stdout, r.stderr) }

func capture(t testing.TB, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr strings.Builder
	if cmd.Stderr = &stderr; cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ok returns the output of a run that must have succeeded.
func (r result) ok(t testing.TB) string {
	t.Helper()
	if r.status != 0 {
		t.Fatalf("got %s", r)
	}
	return r.stdout
}

// refused checks for the status, an error with all the words, and no output.
func (r result) refused(t testing.TB, status int, words ...string) {
	t.Helper()
	if r.status != status || r.stdout != "" || !strings.Contains(r.stderr, "gresgen: error: ") {
		t.Errorf("want status %d, an error and no output; got %s", status, r)
	}
	expect.Contains(t, r.stderr, words...)
}

func write(t testing.TB, path, content string) string {
	t.Helper()
	expect.NoError(t, writeAll(path, content))
	return path
}

func writeAll(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	expect.NoError(t, err)
	return string(data)
}

// golden compares with a file of the repository, or with -update rewrites it.
func golden(t *testing.T, name, got string) {
	t.Helper()
	if path := filepath.Join("../..", name); *update {
		write(t, path, got)
	} else if diff := cmp.Diff(read(t, path), got); diff != "" {
		t.Errorf(
			"%s is out of date; if this is meant, run `go test ./cmd/gresgen -update` (-file +now):\n%s",
			name,
			diff,
		)
	}
}
