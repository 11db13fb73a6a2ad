package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"gresgen/internal/check"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// report is what check or verify found. Its exported fields are the JSON of --json.
type report struct {
	Version          int             `json:"version"`
	SlurmVersion     string          `json:"slurm_version"`
	SlurmVersionFrom versionOrigin   `json:"slurm_version_from"`
	Nodes            string          `json:"nodes"`
	Errors           int             `json:"errors"`
	Warnings         int             `json:"warnings"`
	Notes            int             `json:"notes"`
	Findings         []check.Finding `json:"findings"`
	// Tested and Untested are hostlists, which only verify has.
	Tested   *string `json:"tested,omitempty"`
	Untested *string `json:"untested,omitempty"`
	names    []string
}

func newReport(site *slurm.Site, from versionOrigin, targets []slurm.Target, findings []check.Finding) report {
	names := slurm.NamesOf(targets)
	return report{
		Version:          1,
		SlurmVersion:     site.Version.String(),
		SlurmVersionFrom: from,
		Nodes:            hostlist.Compress(names),
		Errors:           notice.Count(findings, check.Error),
		Warnings:         notice.Count(findings, check.Warning),
		Notes:            notice.Count(findings, check.Note),
		Findings:         append([]check.Finding{}, findings...),
		names:            names,
	}
}

func (r report) asJSON() []byte {
	// Strings and numbers always encode.
	data, _ := json.MarshalIndent(r, "", "  ")
	return append(data, '\n')
}

// asText ends with a summary line, in which judged says what was judged.
func (r report) asText(judged string, withNodes bool) []byte {
	var out bytes.Buffer
	for _, f := range r.Findings {
		fmt.Fprintf(&out, "%s: %s: %s [%s]\n", text.Line(f.Pos.String()), f.Severity, f.Message, f.Rule)
		if len(f.Also) > 0 {
			fmt.Fprintf(&out, "  also: %s\n", otherPlaces(f))
		}
		if f.Nodes != "" && (withNodes || f.Rule == "node-undefined") {
			fmt.Fprintf(&out, "  nodes: %s\n", f.Nodes)
		}
		fmt.Fprintf(&out, "  fix: %s\n", f.Fix)
	}
	fmt.Fprintf(&out, "%s, %s, %s: %s\n",
		text.Count(r.Errors, "error"), text.Count(r.Warnings, "warning"), text.Count(r.Notes, "note"), judged)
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
