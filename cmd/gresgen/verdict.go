package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// verdict is what check found. Its exported fields are the JSON of --json.
type verdict struct {
	Version          int             `json:"version"`
	SlurmVersion     string          `json:"slurm_version"`
	SlurmVersionFrom versionOrigin   `json:"slurm_version_from"`
	Nodes            string          `json:"nodes"`
	Errors           int             `json:"errors"`
	Warnings         int             `json:"warnings"`
	Notes            int             `json:"notes"`
	Findings         []check.Finding `json:"findings"`

	names []string
}

func newVerdict(site *slurm.Site, from versionOrigin, targets []slurm.Target, findings []check.Finding) verdict {
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = target.Name
	}
	return verdict{
		Version:          1,
		SlurmVersion:     site.Version.String(),
		SlurmVersionFrom: from,
		Nodes:            hostlist.Compress(names),
		Errors:           check.Count(findings, check.Error),
		Warnings:         check.Count(findings, check.Warning),
		Notes:            check.Count(findings, check.Note),
		Findings:         append([]check.Finding{}, findings...),
		names:            names,
	}
}

func (v verdict) asJSON() ([]byte, error) {
	data, err := json.MarshalIndent(v, "", "  ")
	return append(data, '\n'), err
}

// asText ends with a summary line, in which judged says what was judged.
func (v verdict) asText(judged string, withNodes bool) []byte {
	var out bytes.Buffer
	for _, f := range v.Findings {
		fmt.Fprintf(&out, "%s: %s: %s [%s]\n", text.Line(f.String()), f.Severity, f.Message, f.Rule)
		if len(f.Also) > 0 {
			fmt.Fprintf(&out, "  also: %s\n", otherPlaces(f))
		}
		if f.Nodes != "" && (withNodes || f.Rule == "node-undefined") {
			fmt.Fprintf(&out, "  nodes: %s\n", f.Nodes)
		}
		fmt.Fprintf(&out, "  fix: %s\n", f.Fix)
	}
	fmt.Fprintf(&out, "%s, %s, %s: %s; only GRES settings were judged\n",
		text.Count(v.Errors, "error"), text.Count(v.Warnings, "warning"), text.Count(v.Notes, "note"), judged)
	return out.Bytes()
}

func otherPlaces(f check.Finding) string {
	const most = 8
	var places []string
	for _, pos := range f.Also[:min(most, len(f.Also))] {
		if pos.File == f.File {
			places = append(places, fmt.Sprint("line ", pos.Line))
		} else {
			places = append(places, text.Line(pos.String()))
		}
	}
	if len(f.Also) > most {
		places = append(places, fmt.Sprintf("and %d more", len(f.Also)-most))
	}
	return strings.Join(places, ", ")
}
