//go:build system

// Package system_test tests the built command against real Slurm, Ansible, Puppet
// and packages. Run it with scripts/test-system. It never skips: a part that is
// missing fails the test that needs it.
package system_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

var (
	roots = flag.String("roots", "", "chroots with Slurm, separated by colons")

	// gresgen and library are built once, as users and the simulator build them.
	gresgen, library string
	// dist gets the packages, once a test needs them.
	dist   string
	slurms []cluster.Slurm
)

var builds = flag.String(
	"builds",
	"",
	"keep the product and the simulated NVML in this directory, and use any that is there",
)

func TestMain(m *testing.M) {
	flag.Parse()
	dir, err := os.MkdirTemp("", "gresgen-system-")
	if err == nil {
		err = setUp(dir)
	}
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

func setUp(dir string) error {
	if os.Geteuid() != 0 || *roots == "" {
		return fmt.Errorf("run these tests as root, with scripts/test-system")
	}
	if *builds != "" {
		dir = *builds
	}
	dist = filepath.Join(dir, "dist")
	gresgen = filepath.Join(dir, "gresgen")
	library = filepath.Join(dir, sim.LibraryName)
	for _, root := range filepath.SplitList(*roots) {
		out, err := exec.Command("chroot", root, "/usr/sbin/slurmd", "-V").Output()
		if err != nil {
			return fmt.Errorf("no slurmd in %s: %w", root, err)
		}
		version := regexp.MustCompile(`\d\d\.\d\d`).Find(out)
		slurms = append(slurms, cluster.Slurm{Version: string(version), Root: root, Gresgen: gresgen, Library: library})
	}
	if _, err := os.Stat(library); err == nil {
		return nil
	}
	if out, err := exec.Command("go", "build", "-o", gresgen, "gresgen/cmd/gresgen").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return sim.BuildLibrary("gcc", library, nil)
}

// onEachSlurm runs a test on a described node under every version.
func onEachSlurm(t *testing.T, node string, test func(*testing.T, *cluster.Machine)) {
	t.Helper()
	onSomeSlurms(t, slurms, node, test)
}

// releasesInTurn spreads some tests over the releases, by their names.
func releasesInTurn(name string) []cluster.Slurm {
	if *everyRelease {
		return slurms
	}
	turn := int(crc32.ChecksumIEEE([]byte(name))) % len(slurms)
	return slurms[turn : turn+1]
}

// onEveryNode runs a test on each described node. The releases differ in how they treat slices.
func onEveryNode(t *testing.T, test func(*testing.T, *cluster.Machine)) {
	t.Helper()
	for _, name := range sim.Names() {
		releases := releasesInTurn(t.Name() + name)
		if slices.ContainsFunc(sim.Load(name).GPUs, func(gpu sim.GPU) bool { return len(gpu.MIG) > 0 }) {
			releases = slurms
		}
		onSomeSlurms(t, releases, name, test)
	}
}

func onSomeSlurms(t *testing.T, releases []cluster.Slurm, node string, test func(*testing.T, *cluster.Machine)) {
	t.Helper()
	for _, slurm := range releases {
		t.Run(node+"/"+slurm.Version, func(t *testing.T) {
			t.Parallel()
			test(t, cluster.Boot(t, slurm, sim.Load(node)))
		})
	}
}

var neededParameters = regexp.MustCompile(`(?m)^# These sockets need (SlurmdParameters=\w+)$`)

// generate returns what gresgen writes on the machine: its slurm.conf lines, with
// the parameter that they ask for, and its gres.conf.
func generate(m *cluster.Machine, policy ...string) (lines, gresConf string) {
	lines = m.Run(append([]string{"gresgen", "--format", "slurm.conf"}, policy...)...)
	lines = neededParameters.ReplaceAllString(lines, "$1")
	gresConf = m.Run(append([]string{"gresgen"}, policy...)...)
	return lines, gresConf
}

// deploy starts Slurm on what gresgen writes, in which check must find no error.
// It returns the Gres= entries.
func deploy(m *cluster.Machine, policy ...string) []string {
	m.MustStart(generate(m, policy...))
	m.Run("gresgen", "check")
	gres := m.Run(append([]string{"gresgen", "--format", "gres"}, policy...)...)
	return strings.Split(strings.TrimSpace(gres), ",")
}

// deviceOf returns the described device that has exactly these files.
func deviceOf(t *testing.T, m *cluster.Machine, open []string) sim.Device {
	t.Helper()
	for _, d := range m.Node.Devices() {
		if slices.Equal(sortedFiles(d), open) {
			return d
		}
	}
	t.Fatalf("the job can open %v, which is not one device", open)
	return sim.Device{}
}

func sortedFiles(d sim.Device) []string { return slices.Sorted(slices.Values(d.Files)) }

func without(files []string, drop ...string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return slices.Contains(drop, file) })
}

// wrapper returns one of the scripts that the packages install for Slurm.
func wrapper(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../packaging/libexec/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
