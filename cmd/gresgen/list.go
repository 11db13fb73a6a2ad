package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/check"
	"gresgen/internal/list"
	"gresgen/internal/node/gather"
	"gresgen/internal/notice"
	"gresgen/internal/planner"
	"gresgen/internal/text/hostlist"
)

type listCommand struct {
	site     siteFlags
	policy   policyFlags
	deployed bool
}

func newList() *cobra.Command {
	var c listCommand
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show each GPU and slice, and what becomes of it",
		Long: `Show each GPU and slice, what the policy would do with it, and what is broken.
With --deployed, show what Slurm makes of the site's files instead: its index is then the
IDX of "scontrol show job -d". The exit status is 0 on a broken node too.`,
		Example: `  gresgen list
  gresgen list --deployed
  gresgen list --example dgx-station-a100 --type-style short`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, whichSite, func(set *pflag.FlagSet) {
		set.BoolVar(&c.deployed, "deployed", false, "read Slurm's files, and show Slurm's real index of each device")
		c.site.addFileFlags(set)
	})
	c.site.source.addFlags(cmd)
	c.policy.addFlags(cmd)
	return cmd
}

func (c *listCommand) run(cmd *cobra.Command) error {
	if err := c.site.source.open(cmd); err != nil {
		return err
	}
	nodes := list.Nodes{IsExample: c.site.source.example != ""}
	add := c.listPlanned
	if c.deployed {
		add = c.listDeployed
	}
	if err := add(cmd, &nodes); err != nil {
		return err
	}
	return emit(cmd, nodes.Text())
}

func (c *listCommand) listPlanned(cmd *cobra.Command, nodes *list.Nodes) error {
	if c.site.slurmConf != "" || c.site.gresConf != "" {
		return errors.New("--slurm-conf and --gres-conf need --deployed")
	}
	if err := c.policy.open(cmd); err != nil {
		return err
	}
	src := &c.site.source
	var plans planner.Planner
	var notices notice.List
	isChosen := hostlist.Set(c.site.nodes.names)
	err := src.each(cmd, func(item gather.Item) error {
		inv := item.Inv
		asked, err := c.policy.forNode(cmd, src, inv, true)
		if err != nil {
			return err
		}
		if c.site.nodes.names != nil && !isChosen[inv.Host] && !isChosen[item.Label] && !isChosen[asked.NodeName] {
			return nil
		}
		warnOfLabel(cmd, item)
		survey, err := plans.Survey(item.Source, inv, asked)
		for _, planned := range survey.Notices {
			notices.Add(planner.NoticeOf(planned), inv.Host)
		}
		nodes.AddPlanned(inv, asked.Policy(), survey)
		return err
	})
	if err == nil && nodes.IsEmpty() {
		err = gather.NoInventoryOf(c.site.nodes.names)
	}
	if err != nil {
		return err
	}
	if _, err := plans.Result(src.isFleet); err != nil {
		return err
	}
	sayAll(cmd, append(notices.All(src.isFleet), plans.UnusedSelectors()...))
	return nil
}

func (c *listCommand) listDeployed(cmd *cobra.Command, nodes *list.Nodes) error {
	for _, given := range c.policy.source.Flags {
		if given.Name != "node-name" && given.Name != "slurm-version" {
			return exclusive(cmd, "deployed", given.Name)
		}
	}
	c.site.nodeName = c.policy.valueOf("node-name")
	c.site.version = c.policy.valueOf("slurm-version")
	site, err := c.site.load(cmd)
	if err := cmp.Or(exclusive(cmd, "deployed", "config"), err); err != nil {
		return err
	}
	if err := check.Unreadable(site); err != nil {
		return err
	}
	matched, err := c.site.readTargets(cmd, site)
	if err != nil {
		return err
	}
	if c.site.nodes.names != nil {
		warnOfMissing(cmd, matched, "are not listed")
	}
	for _, target := range matched.Targets {
		if site.Conf.Def(target.Name) == nil && !site.Dynamic() {
			return errors.New(site.Conf.Path + " has no node " + target.Name + "; say which it is with --node-name")
		}
	}
	nodes.AddDeployed(site, matched.Targets)
	return nil
}
