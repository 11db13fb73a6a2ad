package check_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"gresgen/generator/inventory"
	"gresgen/generator/probe"
	"gresgen/internal/check"
	"gresgen/internal/node/host"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// rootToProbe makes the test binary print an inventory. A process can load only one NVML.
const rootToProbe = "GRESGEN_TEST_PROBE"

var library string

func TestMain(m *testing.M) {
	if root := os.Getenv(rootToProbe); root != "" {
		options := probe.Options{Root: root, Library: filepath.Join(root, "lib", sim.LibraryName)}
		data, err := probe.Run(context.Background(), options).JSON()
		if err != nil {
			panic(err)
		}
		fmt.Print(string(data))
		return
	}
	dir, err := os.MkdirTemp("", "gresgen-check-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	library = filepath.Join(dir, sim.LibraryName)
	if err := sim.BuildLibrary("gcc", library, nil); err != nil {
		panic(err)
	}
	m.Run()
}

func siteOf(t *testing.T, c sim.Case) *slurm.Site {
	t.Helper()
	path, err := c.WriteSite(t.TempDir())
	expect.NoError(t, err)
	version, err := slurm.ParseVersion(c.SlurmVersion())
	expect.NoError(t, err)
	site, err := slurm.Load(slurm.Files{}, path, "", version)
	expect.NoError(t, err)
	return site
}

// liveTarget returns the case's node as check sees it when it runs there.
func liveTarget(t *testing.T, c sim.Case) slurm.Target {
	t.Helper()
	root := t.TempDir()
	expect.NoError(t, c.Install(root, library))
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), rootToProbe+"="+root)
	data, err := cmd.Output()
	expect.NoError(t, err)
	inv, err := inventory.Read(bytes.NewReader(data))
	expect.NoError(t, err)
	return slurm.Target{Name: inv.Host, Inv: inv, Lookup: host.Lookup(root, inv)}
}

func caseNamed(t *testing.T, name string) sim.Case {
	t.Helper()
	for _, c := range sim.Cases() {
		if c.Name == name {
			return c
		}
	}
	t.Fatalf("there is no case %s", name)
	return sim.Case{}
}

func rulesOf(findings []check.Finding) (rules []string) {
	for _, f := range findings {
		rules = append(rules, f.Rule)
	}
	return rules
}
