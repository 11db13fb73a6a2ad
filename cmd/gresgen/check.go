package main

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/output"
	"gresgen/internal/check"
	"gresgen/internal/node/gather"
	"gresgen/internal/node/host"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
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
	found := check.Judge(site, targets, check.Options{
		WithoutInventory: matched.Missing,
		InterruptedSync:  output.Interrupted(filepath.Dir(site.Conf.Path)),
		IsLive:           !c.offline && c.site.source.isLive(),
	})
	r := newReport(site, c.site.versionFrom, targets, found.Findings)
	if err := cmp.Or(c.print(cmd, site, r, found.IsEmpty), found.Unknown); err != nil {
		return err
	}
	return foundIf(check.Fails(found.Findings, c.strict))
}

// fetchConfig finds the files and the name that slurmd will use when it starts.
func (c *checkCommand) fetchConfig(cmd *cobra.Command) error {
	if c.fetch {
		c.slurmd = host.ParseSlurmdOptions(os.Getenv("SLURMD_OPTIONS"))
	}
	if !c.fetch || c.site.slurmConf != "" {
		return nil
	}
	ctx, cancel := c.site.source.probe.deadline(cmd)
	defer cancel()
	path, isFetched, err := systemOf(cmd).ConfigAtStart(ctx, c.slurmd)
	c.site.slurmConf = path
	c.site.nodeName = cmp.Or(c.site.nodeName, c.slurmd.NodeName())
	if isFetched {
		// A configless slurmd reads the controller's gres.conf, whatever is on the node.
		c.site.gresConf = ""
	}
	return err
}

func (c *checkCommand) targets(cmd *cobra.Command, site *slurm.Site) (gather.Matched, error) {
	if !c.offline {
		return c.site.readTargets(cmd, site)
	}
	choice, err := c.site.choice()
	if err != nil {
		return gather.Matched{}, err
	}
	return gather.FromFiles(site, choice)
}

func (c *checkCommand) print(cmd *cobra.Command, site *slurm.Site, r report, isEmpty bool) error {
	switch {
	case c.json:
		return emit(cmd, r.asJSON())
	case c.prometheus:
		return emit(cmd, r.asMetrics())
	case isEmpty:
		return nil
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
