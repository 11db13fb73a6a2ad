package main

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/notice"
	"gresgen/internal/rollout"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// metrics writes Prometheus's text format.
type metrics struct {
	bytes.Buffer
	name string
}

func (m *metrics) startGauge(name, help string) {
	m.name = name
	fmt.Fprintf(m, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
}

func (m *metrics) sample(value int, labels ...string) {
	if len(labels) == 0 {
		fmt.Fprintf(m, "%s %d\n", m.name, value)
		return
	}
	fmt.Fprintf(m, "%s{%s} %d\n", m.name, strings.Join(labels, ","), value)
}

func label(name, value string) string {
	return name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text.Line(value)) + `"`
}

func (r report) asMetrics() []byte {
	var m metrics
	m.startGauge("gresgen_check_info", "The Slurm version for which the files were judged.")
	m.sample(1, label("slurm_version", r.SlurmVersion))

	m.startGauge("gresgen_check_findings", "Findings of gresgen check, by severity.")
	for _, severity := range notice.Severities {
		m.sample(notice.Count(r.Findings, severity), label("severity", string(severity)))
	}

	m.startGauge("gresgen_check_rule_findings", "Findings of gresgen check, for each rule that has any.")
	byRule := map[string][]check.Finding{}
	for _, f := range r.Findings {
		byRule[f.Rule] = append(byRule[f.Rule], f)
	}
	for _, rule := range slices.Sorted(maps.Keys(byRule)) {
		m.sample(len(byRule[rule]), label("rule", rule), label("severity", string(byRule[rule][0].Severity)))
	}

	m.startGauge("gresgen_check_node_errors", "Errors that affect each node, including those of the whole site.")
	errorsOf := r.errorsByNode()
	for _, name := range r.names {
		m.sample(errorsOf[name]+errorsOf[""], label("node", name))
	}
	return m.Bytes()
}

// errorsByNode counts those of the whole site under "".
func (r report) errorsByNode() map[string]int {
	counts := map[string]int{}
	for _, f := range r.Findings {
		if f.Severity != check.Error {
			continue
		}
		nodes, _ := hostlist.Expand(f.Nodes)
		if len(nodes) == 0 {
			counts[""]++
		}
		for _, node := range nodes {
			counts[node]++
		}
	}
	return counts
}

// rolloutMetrics takes the error with which the states were read.
func rolloutMetrics(status rollout.Status, err error) []byte {
	var m metrics
	m.startGauge("gresgen_rollout_status", "The exit status of gresgen rollout: 1 for a fault, 4 if an admin must decide, 2 for a damaged state.")
	exitStatus := map[rollout.Need]int{rollout.NeedsRepair: exitFound, rollout.NeedsDecision: exitKept}[status.Need()]
	if err != nil {
		exitStatus = exitUsage
	}
	m.sample(exitStatus)

	m.startGauge("gresgen_rollout_info", "Each unfinished roll-out.")
	for _, r := range status.RollOuts {
		m.sample(1, label("id", r.ID), label("condition", string(r.Condition)), label("started_by", r.StartedBy))
	}
	m.startGauge("gresgen_rollout_nodes", "Its nodes in each phase.")
	for _, r := range status.RollOuts {
		r.Phases(func(phase string, count int) { m.sample(count, label("id", r.ID), label("phase", phase)) })
	}
	m.startGauge("gresgen_rollout_waiting_nodes", "Its nodes by what they wait for.")
	for _, r := range status.RollOuts {
		counts := map[string]int{}
		for _, group := range r.Nodes {
			counts[string(group.Wait.Kind)] += group.Count
		}
		delete(counts, "")
		for _, kind := range slices.Sorted(maps.Keys(counts)) {
			m.sample(counts[kind], label("id", r.ID), label("wait", kind))
		}
	}
	m.startGauge("gresgen_rollout_last_progress_timestamp_seconds", "When one of its nodes last came into another phase.")
	for _, r := range status.RollOuts {
		m.sample(int(max(r.LastProgress.Unix(), 0)), label("id", r.ID))
	}
	return m.Bytes()
}
