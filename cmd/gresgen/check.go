package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/internal/change/output"
	"gresgen/internal/check"
	"gresgen/internal/node/gather"
	"gresgen/internal/node/host"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
)

type checkCommand struct {
	site                   siteFlags
	offline, strict, fetch bool
	json, prometheus       bool
	// slurmd is set by --fetch.
	slurmd host.SlurmdOptions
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
		set.BoolVar(&c.prometheus, "prometheus", false, "print metrics for node_exporter's textfile collector")
		set.BoolVar(&c.fetch, "fetch", false,
			"on a configless node, first have slurmd fetch the files, with the options in $SLURMD_OPTIONS")
	})
	c.site.addFlags(cmd)
	group(cmd, whichNode, c.site.source.probe.addCreateFlag)
	return cmd
}

func (c *checkCommand) run(cmd *cobra.Command) error {
	err := cmp.Or(
		exclusive(cmd, "offline", "inventory", "example", "root", "nvml-library", "create-devices"),
		exclusive(cmd, "json", "prometheus"),
		c.site.source.open(cmd),
	)
	if err != nil {
		return err
	}
	if err := c.fetchConfig(cmd); err != nil {
		say(cmd, notice.Warning, "nothing is checked, since "+err.Error())
		return nil //nolint:nilerr // slurmd waits for its controller by itself, and must not be kept from trying.
	}
	site, err := c.site.load(cmd)
	if err != nil {
		return err
	}
	matched, err := c.targets(cmd, site)
	if err != nil {
		return err
	}
	targets := matched.Targets
	for i := range targets {
		c.slurmd.Describe(&targets[i])
	}
	judged, unknown, hardwareErr := c.setAsideUnknown(site, targets)
	if len(judged) == 0 && hardwareErr != nil && !c.json && !c.prometheus {
		return hardwareErr
	}

	findings := check.Run(site, judged, check.Options{
		WithoutInventory: matched.Missing,
		InterruptedSync:  output.Interrupted(filepath.Dir(site.Conf.Path)),
		IsOnComputeNode:  c.isOnComputeNode(site, targets),
	})
	r := newReport(site, c.site.versionFrom, targets, append(unknown, findings...))
	if err := cmp.Or(c.print(cmd, site, r), hardwareErr); err != nil {
		return err
	}
	if r.Errors > 0 || c.strict && r.Warnings > 0 {
		return errFound
	}
	return nil
}

func (c *checkCommand) isOnComputeNode(site *slurm.Site, targets []slurm.Target) bool {
	if c.offline || !c.site.source.isLive() || len(targets) == 0 {
		return false
	}
	inv := targets[0].Inv
	return !site.Conf.IsController(append([]string{inv.Host}, inv.Aliases...)...)
}

// fetchConfig finds the files and the name that slurmd will use when it starts.
func (c *checkCommand) fetchConfig(cmd *cobra.Command) (err error) {
	if !c.fetch {
		return nil
	}
	slurmd := host.ParseSlurmdOptions(os.Getenv("SLURMD_OPTIONS"))
	c.slurmd = slurmd
	if c.site.slurmConf != "" {
		return nil
	}
	c.site.nodeName = cmp.Or(c.site.nodeName, slurmd.NodeName())
	if !systemOf(cmd).IsConfigless(slurmd) {
		c.site.slurmConf = slurmd.SlurmConf()
		return nil
	}
	ctx, cancel := c.site.source.probe.deadline(cmd)
	defer cancel()
	// A configless slurmd reads the controller's gres.conf, whatever is on the node.
	c.site.gresConf = ""
	c.site.slurmConf, err = systemOf(cmd).FetchConfig(ctx, slurmd)
	return err
}

func (c *checkCommand) targets(cmd *cobra.Command, site *slurm.Site) (gather.Matched, error) {
	if !c.offline {
		return c.site.readTargets(cmd, site)
	}
	names, err := c.site.givenNames()
	switch {
	case err != nil:
		return gather.Matched{}, err
	case c.site.nodes.names != nil:
		names = c.site.nodes.names
	case names == nil:
		names = site.Conf.Nodes
	}
	if len(names) == 0 && !site.Dynamic() && len(site.Conf.Errors) == 0 {
		return gather.Matched{}, fmt.Errorf("%s defines no node, so it is empty or is not a slurm.conf", site.Conf.Path)
	}
	return gather.Matched{Targets: slurm.TargetsNamed(names)}, nil
}

// setAsideUnknown separates the nodes whose hardware is not known well enough to
// judge them, and gives their faults both as findings and as an error.
func (c *checkCommand) setAsideUnknown(
	site *slurm.Site, targets []slurm.Target,
) (judged []slurm.Target, unknown []check.Finding, err error) {
	var problems []error
	for _, target := range targets {
		var faults error
		if target.Inv != nil {
			faults = c.site.faultsOf(site, target, check.Obstacles(site, target))
		}
		if faults == nil {
			judged = append(judged, target)
		}
		for _, problem := range errlist.Split(faults) {
			fault, _ := errors.AsType[*generator.HardwareError](problem)
			unknown = append(unknown, check.HardwareUnknown(site, target.Name, fault.Cause, fault.Remedy))
			problems = append(problems, problem)
		}
	}
	return judged, unknown, errors.Join(problems...)
}

func (c *checkCommand) print(cmd *cobra.Command, site *slurm.Site, r report) error {
	switch {
	case c.json:
		return emit(cmd, r.asJSON())
	case c.prometheus:
		return emit(cmd, r.asMetrics())
	}
	subject := text.Count(len(r.names), "node")
	if len(r.names) == 1 {
		subject = text.Line(r.names[0])
	}
	if c.offline {
		subject += " (files only)"
	} else if c.site.source.example != "" {
		subject += " (built-in example)"
	}
	summary := subject + " judged " + c.site.forVersion(site) + "; only GRES settings were judged"
	return emit(cmd, r.asText(summary, len(r.names) > 1 || c.offline))
}
