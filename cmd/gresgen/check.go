package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

type checkCommand struct {
	site                  siteFlags
	offline, strict, json bool
}

func newCheck() *cobra.Command {
	var c checkCommand
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Say what is wrong with a deployed GRES configuration",
		Long: `Read slurm.conf, gres.conf and cgroup.conf as Slurm does, and say what would drain a node
or give a job the wrong GPU. The exit status is 1 if there is an error.`,
		Example: `  gresgen check
  gresgen check --inventory inventories/
  gresgen check --offline --strict --slurm-conf slurm/slurm.conf --slurm-version 25.11`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, "How to judge", func(set *pflag.FlagSet) {
		set.BoolVar(&c.offline, "offline", false, "judge every node in slurm.conf from the files alone")
		set.BoolVar(&c.strict, "strict", false, "exit 1 on warnings too")
		set.BoolVar(&c.json, "json", false, "print the findings as JSON")
	})
	c.site.addFlags(cmd)
	return cmd
}

// verdict is the JSON of --json.
type verdict struct {
	Version          int             `json:"version"`
	SlurmVersion     string          `json:"slurm_version"`
	SlurmVersionFrom string          `json:"slurm_version_from"`
	Nodes            string          `json:"nodes"`
	Errors           int             `json:"errors"`
	Warnings         int             `json:"warnings"`
	Notes            int             `json:"notes"`
	Findings         []check.Finding `json:"findings"`
}

func (c *checkCommand) run(cmd *cobra.Command) error {
	if err := exclusive(cmd, "offline", "inventory", "example", "root", "nvml-library", "create-devices"); err != nil {
		return err
	}
	site, err := c.site.load(cmd)
	if err != nil {
		return err
	}
	targets, err := c.targets(cmd, site)
	if err != nil {
		return err
	}
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = target.Name
	}
	findings := check.Run(site, targets)
	v := verdict{
		1, site.Version.String(), c.site.versionFrom, hostlist.Compress(names),
		check.Count(findings, check.Error), check.Count(findings, check.Warning), check.Count(findings, check.Note), findings,
	}

	var out bytes.Buffer
	if c.json {
		encoder := json.NewEncoder(&out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(v)
	} else {
		for _, f := range findings {
			writeFinding(&out, f, len(targets) > 1 || c.offline)
		}
		fmt.Fprintf(&out, "%s, %s, %s: %s judged %s\n", text.Count(v.Errors, "error"), text.Count(v.Warnings, "warning"),
			text.Count(v.Notes, "note"), text.Line(c.judged(names)), c.site.forVersion(site))
	}
	if err == nil {
		err = emit(cmd, out.Bytes())
	}
	if err == nil && (v.Errors > 0 || c.strict && v.Warnings > 0) {
		return errFound
	}
	return err
}

func (c *checkCommand) targets(cmd *cobra.Command, site *slurm.Site) ([]check.Target, error) {
	if !c.offline {
		// A lost GPU or a missing file is a finding. A hidden one may be anything.
		return c.site.targets(cmd, site, func(f inventory.Fault) bool {
			return f.Kind == inventory.FaultHidden || f.Kind == inventory.FaultSlicesHidden || !f.Unavailable() && f.Kind != inventory.FaultMissingFile
		})
	}
	names, err := c.site.names(site.Conf.Nodes...)
	if err == nil && len(names) == 0 && !site.Dynamic() && len(site.Conf.Errors) == 0 {
		err = fmt.Errorf("%s defines no node, so it is empty or no slurm.conf", site.Conf.Path)
	}
	targets := make([]check.Target, len(names))
	for i, name := range names {
		targets[i] = check.Target{Name: name, Def: site.Conf.Def(name)}
	}
	return targets, err
}

func (c *checkCommand) judged(names []string) string {
	what := text.Count(len(names), "node")
	if len(names) == 1 {
		what = names[0]
	}
	switch {
	case c.offline:
		return what + " (files only)"
	case c.site.source.example != "":
		return what + " (built-in example)"
	}
	return what
}

func writeFinding(out *bytes.Buffer, f check.Finding, withNodes bool) {
	fmt.Fprintf(out, "%s: %s: %s [%s]\n", text.Line(f.String()), f.Severity, f.Message, f.Rule)
	if len(f.Also) > 0 {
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
		fmt.Fprintf(out, "  also: %s\n", strings.Join(places, ", "))
	}
	if f.Nodes != "" && (withNodes || f.Rule == "node-undefined") {
		fmt.Fprintf(out, "  nodes: %s\n", f.Nodes)
	}
	fmt.Fprintf(out, "  fix: %s\n", f.Fix)
}
