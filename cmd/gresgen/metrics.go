package main

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/notice"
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
