//go:build system

package system_test

import (
	"encoding/json"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/sim"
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
	equal(t, "the version that check finds installed", verdict.Version, m.Version)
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

func TestCheckForetellsWhatSlurmDoesWithEachCase(t *testing.T) {
	for _, c := range sim.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			onEachSlurm(t, c.Node, func(t *testing.T, m *cluster.Machine) {
				m.Configure(c.SlurmConf(), c.GresConf)
				for name, content := range c.Files {
					m.Write(name, content)
				}
				state := m.Start()
				if recorded, ok := c.Slurm[m.Version]; ok {
					equal(t, "the node's state", state, cluster.State(recorded))
				}
				said := checkOn(t, m)
				refused := state != cluster.Idle
				refusalIsNotAnError := said.willRefuse && !said.hasError
				if said.willRefuse != refused || refusalIsNotAnError {
					t.Errorf("the state is %q, but check says %s", state, said.report)
				}
			})
		})
	}
}
