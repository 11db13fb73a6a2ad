//go:build system

package system_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

// opinion is what check says about a machine's files.
type opinion struct {
	hasError bool
	// willRefuse is set if a finding says that Slurm will refuse the files.
	willRefuse bool
	report     string
}

func checkOn(t *testing.T, m *cluster.Machine) opinion {
	t.Helper()
	result := m.Try("gresgen", "check", "--json")
	var verdict struct {
		Version  string `json:"slurm_version"`
		Findings []check.Finding
	}
	if err := json.Unmarshal([]byte(result.Stdout), &verdict); err != nil {
		t.Fatalf("check gave no JSON: %s", result)
	}
	expect.Equal(t, "the version that check finds installed", verdict.Version, m.Version)
	said := opinion{hasError: result.Status == 1}
	for _, f := range verdict.Findings {
		if f.Refused {
			said.willRefuse = true
		}
		if f.Severity == check.Error {
			said.report += f.Rule + ": " + f.Message + "\n"
		}
	}
	return said
}

// bootCase makes a machine with a case's hardware and files.
func bootCase(t *testing.T, slurm cluster.Slurm, c sim.Case) *cluster.Machine {
	t.Helper()
	m := cluster.Boot(t, slurm, c.Hardware())
	for link, target := range c.Symlinks {
		m.Run("sh", "-c", `mkdir -p "${2%/*}" && ln -s "$1" "$2"`, "sh", target, link)
	}
	m.Configure(c.SlurmConf(), "")
	m.Run("rm", "/etc/slurm/gres.conf")
	if err := c.WriteFiles(filepath.Join(m.Dir, "etc"), m.Read("etc/slurm.conf"), cgroupOfHost(m)); err != nil {
		t.Fatal(err)
	}
	return m
}

// releasesOfCase gives only one if all have been seen to do the same.
func releasesOfCase(c sim.Case) []cluster.Slurm {
	differs := func(slurm cluster.Slurm) bool { return c.Slurm[slurm.Version] != c.Slurm[c.SlurmVersion()] }
	if c.Version != "" || len(c.Slurm) == 0 || slices.ContainsFunc(slurms, differs) {
		return slurms
	}
	return releasesInTurn(c.Name)
}

func TestCheckForetellsWhatSlurmDoesWithEachCase(t *testing.T) {
	t.Parallel()
	for _, c := range sim.Cases() {
		// These machines have no slurmdbd. accounting_test.go has such cases.
		if strings.Contains(c.Extra, "slurmdbd") {
			continue
		}
		slurmd := []string{"slurmd", "-D"}
		if slices.Contains(c.Findings, "dynamic-node") {
			slurmd = append(slurmd, "-Z", "--conf", "Gres="+c.Gres)
		}
		for _, slurm := range releasesOfCase(c) {
			t.Run(c.Name+"/"+slurm.Version, func(t *testing.T) {
				t.Parallel()
				m := bootCase(t, slurm, c)
				state := m.Start(slurmd...)
				if recorded, ok := c.Slurm[m.Version]; ok {
					expect.Equal(t, "the node's state", state, cluster.State(recorded))
				}
				said := checkOn(t, m)
				refused := state != cluster.Idle
				refusalIsNotAnError := said.willRefuse && !said.hasError
				// What Slurm does with all lines joined into one depends on the first of them.
				if slices.Contains(c.Findings, "line-ends") {
					said.willRefuse = said.hasError
				}
				if said.willRefuse != refused || refusalIsNotAnError {
					t.Errorf("the state is %q, but check says %s\n%s", state, said.report, m.Logs())
				}
			})
		}
	}
}

// spellingsOf returns every way to write some or all of a node's counts.
func spellingsOf(cpu sim.CPU) []string {
	cores := cpu.Sockets * cpu.CoresPerSocket
	spellings := []string{""}
	for _, choices := range [][]string{
		{"", fmt.Sprint(" CPUs=", cores*cpu.ThreadsPerCore), fmt.Sprint(" CPUs=", cores)},
		{"", fmt.Sprint(" Sockets=", cpu.Sockets), fmt.Sprint(" Boards=1 SocketsPerBoard=", cpu.Sockets)},
		{"", fmt.Sprint(" CoresPerSocket=", cpu.CoresPerSocket)},
		{"", fmt.Sprint(" ThreadsPerCore=", cpu.ThreadsPerCore)},
	} {
		var longer []string
		for _, start := range spellings {
			for _, choice := range choices {
				longer = append(longer, start+choice)
			}
		}
		spellings = longer
	}
	return spellings
}

func TestCheckForetellsWhatSlurmDoesWithEachWayToWriteTheCounts(t *testing.T) {
	t.Parallel()
	for node, gres := range map[string]string{"cloud-t4": "gpu:1", "pascal-and-volta": "gpu:3"} {
		for _, counts := range spellingsOf(sim.Load(node).CPU) {
			t.Run(node+counts, func(t *testing.T) {
				t.Parallel()
				for _, slurm := range releasesFor(t) {
					t.Run(slurm.Version, func(t *testing.T) {
						m := bootCase(t, slurm, sim.Case{Node: node, Topology: counts + " ", Gres: gres, GresConf: "AutoDetect=nvml\n"})
						state := m.Start("slurmd", "-D")
						said := checkOn(t, m)
						if refused := state != cluster.Idle; said.willRefuse != refused || said.hasError != refused {
							t.Errorf("the state is %q, but check says %s\n%s", state, said.report, m.Logs())
						}
					})
				}
			})
		}
	}
}
