//go:build system

package system_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

var (
	// spelledPairs is a fix that gives keys with their values, and spelledGres one that gives a part of Gres=.
	spelledPairs = regexp.MustCompile(`^(?:write|set) ((?:\w+=[^ ]*[^ ,] ?)+)(?:$|, (?:or|exactly)|for (?:it|that)|in place of (\w+)=|on the)`)
	spelledGres  = regexp.MustCompile(`(?:write (\S+) in Gres=|for example with Gres=([^ ]*[^ ,]))`)
)

func isSpelledOut(finding check.Finding) bool {
	isExample := strings.Contains(finding.Fix, "NUMBER")
	return finding.Severity == check.Error && !isExample && (spelledPairs.MatchString(finding.Fix) || spelledGres.MatchString(finding.Fix))
}

// applyFix edits the files as an admin would who reads the fix.
func applyFix(t *testing.T, m *cluster.Machine, finding check.Finding) {
	t.Helper()
	change := func(file string, number int, edited func(edit.Text) edit.Text) {
		name := strings.TrimPrefix(file, "/etc/slurm/")
		lines := strings.Split(m.Read("etc/"+name), "\n")
		lines[number-1] = string(edited(edit.Text(lines[number-1])))
		m.Write(name, strings.Join(lines, "\n"))
	}
	lineWith := func(start string) int {
		return 1 + slices.IndexFunc(strings.Split(m.Read("etc/slurm.conf"), "\n"), func(line string) bool { return strings.HasPrefix(line, start) })
	}
	if match := spelledGres.FindStringSubmatch(finding.Fix); match != nil {
		fresh := match[1] + match[2]
		name, _, _ := strings.Cut(fresh, ":")
		change("slurm.conf", lineWith("NodeName=node1"), func(line edit.Text) edit.Text {
			old := slurm.Statement{Pairs: line.Pairs()}.Value("Gres")
			isReplaced := func(entry string) bool { return strings.Contains(":"+entry+":", ":"+name+":") }
			return line.With("Gres", strings.Join(append(slices.DeleteFunc(slurm.GresTokens(old), isReplaced), fresh), ","))
		})
		return
	}
	match := spelledPairs.FindStringSubmatch(finding.Fix)
	for _, pair := range edit.Text(match[1]).Pairs() {
		file, number := finding.File, finding.Line
		if strings.HasSuffix(finding.Fix, "on the node line") {
			file, number = "slurm.conf", lineWith("NodeName=node1")
		} else if strings.HasPrefix(finding.Fix, "set ") {
			m.Write("slurm.conf", m.Read("etc/slurm.conf")+"\n"+pair.Key+"=\n")
			file, number = "slurm.conf", lineWith(pair.Key+"=")
		}
		change(file, number, func(line edit.Text) edit.Text { return line.Without(match[2]).With(pair.Key, pair.Value) })
		m.Write("slurm.conf", strings.TrimSuffix(m.Read("etc/slurm.conf"), "\n"+pair.Key+"=\n"))
	}
}

func TestAFixThatSpellsALineOutGivesAnIdleNode(t *testing.T) {
	t.Parallel()
	for _, c := range sim.Cases() {
		release := slices.IndexFunc(slurms, func(installed cluster.Slurm) bool { return installed.Version == c.SlurmVersion() })
		// These machines have no slurmdbd.
		if release < 0 || c.Expect != "error" || c.OnlyOffline || slices.Contains(c.Findings, "tres-without-slurmdbd") || strings.Contains(c.Extra, "slurmdbd") {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			m := bootCase(t, slurms[release], c)
			var applied []string
			for range 20 {
				var report struct{ Findings []check.Finding }
				expect.NoError(t, json.Unmarshal([]byte(m.Try("gresgen", "check", "--json").Stdout), &report))
				i := slices.IndexFunc(report.Findings, isSpelledOut)
				switch {
				case i >= 0:
					applyFix(t, m, report.Findings[i])
					applied = append(applied, report.Findings[i].Fix)
				case applied != nil && !check.Fails(report.Findings, false):
					expect.Equal(t, fmt.Sprint("the state after ", applied), m.Start(), cluster.Idle)
					return
				default:
					// What is left needs more than a line.
					return
				}
			}
			t.Errorf("the fixes do not end: %q", applied)
		})
	}
}
