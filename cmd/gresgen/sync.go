package main

import (
	"cmp"
	"errors"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/node/gather"
	"gresgen/internal/notice"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

type syncCommand struct {
	site          siteFlags
	policy        policyFlags
	script        scriptFlag
	write, force  bool
	like, command string
}

func newSync() *cobra.Command {
	var c syncCommand
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Make a site's gres.conf and node lines true to its hardware",
		Long: `Print one patch that makes your own gres.conf and node lines true for the nodes that it has
inventories for. It keeps your type names and style, and everything else in the files.
The exit status is 1 if there is a patch. On a running cluster, use --script, which rolls the patch out
without ending a job. With --run, that roll-out first changes each node's hardware.`,
		Example: `  pdsh -w 'gpu[001-128]' gresgen probe | gresgen sync --inventory -
  gresgen sync --inventory inventories/ --feature model --write
  ssh gpu003 gresgen probe | gresgen sync --inventory - --exclude 0000:3b:00.0 --script rollout.sh
  gresgen sync --nodes 'gpu[001-032]' --run 'apt-get -y upgrade && reboot' --script rollout.sh`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, whatToWrite, func(set *pflag.FlagSet) {
		set.BoolVar(&c.write, "write", false, "apply the patch, to all files or none")
		c.script.addTo(set)
		set.StringVar(&c.command, "run", "", "with --nodes and --script: run `COMMAND` on each node once it is empty")
		set.StringVar(&c.like, "like", "", "give new nodes the keys, NodeSets and partitions of `NODE`")
		set.StringVar(&c.policy.source.Reason, "reason", "", "write `TEXT` beside each GPU that this run excludes or omits")
		const forceUsage = "with --write: allow a change of Gres=; also with --script: accept damaged hardware"
		set.BoolVar(&c.force, "force", false, forceUsage)
	})
	c.site.addFlags(cmd)
	c.policy.addFlags(cmd)
	return cmd
}

func (c *syncCommand) run(cmd *cobra.Command) error {
	if c.force && !c.write && !c.script.isSet() {
		return errors.New("--force needs --write or --script")
	}
	if c.policy.source.Reason != "" && !cmd.Flags().Changed("exclude") && !cmd.Flags().Changed("omit") {
		return errors.New("--reason needs --exclude or --omit")
	}
	if err := c.script.validate(cmd, "write"); err != nil {
		return err
	}
	if err := cmp.Or(c.validateCommand(cmd), c.site.source.open(cmd), c.openPolicy(cmd), c.site.findSlurmConf(cmd)); err != nil {
		return err
	}
	if c.command != "" {
		return c.planCommand(cmd)
	}
	holdHeapLow()
	// Reading from pdsh can take long, so it comes before the lock.
	inventories, err := c.readInventories(cmd)
	if err != nil {
		return err
	}
	files := deliver.Site{SlurmConf: c.site.slurmConf, Mode: c.mode(), Force: c.force, Waiting: sayWaiting(cmd)}
	release, isRolledBack, err := files.Open()
	defer release()
	if err != nil {
		return err
	}
	if isRolledBack {
		say(cmd, notice.Warning, "an earlier `gresgen sync --write` was interrupted; its files are put back first")
	}
	site, err := c.site.loadToCreate(cmd)
	if err != nil {
		return err
	}
	c.site.changesFiles = true
	matched, err := c.site.match(cmd, site, inventories)
	if err := cmp.Or(err, files.RefuseExample(site, c.site.source.example, c.site.nodeName)); err != nil {
		return err
	}
	result, err := sitesync.Sync(sitesync.Request{
		Site:           site,
		Targets:        matched.Targets,
		Others:         matched.Others,
		Asked:          c.policy.askedFor,
		Like:           c.like,
		NodesAreChosen: c.site.nodes.names != nil || c.site.nodeName != "",
		Flags:          c.policy.source.Flags,
	})
	if err != nil {
		return err
	}
	c.site.source.sayIfExample(cmd)
	c.site.sumUp(cmd, result)
	holdHeapLower()
	delivery, err := files.Deliver(result)
	if err == nil {
		err = c.conclude(cmd, delivery, result, matched)
	} else {
		err = cmp.Or(emit(cmd, []byte(delivery.Patch)), err)
	}
	sayWarningsLast(cmd, slices.Concat(delivery.Notices, result.Notices))
	warnOfMissing(cmd, matched, "are left as they are")
	return err
}

func (c *syncCommand) validateCommand(cmd *cobra.Command) error {
	var missing []string
	if c.site.nodes.names == nil {
		missing = append(missing, "--nodes HOSTLIST")
	}
	if !c.script.isSet() {
		missing = append(missing, "--script FILE")
	}
	switch {
	case c.command == "":
		return nil
	case strings.TrimSpace(c.command) == "":
		return errors.New("--run is empty; give a command, or drop the flag")
	case len(missing) > 0:
		return errors.New("--run needs " + text.List(missing))
	}
	return exclusive(cmd, "run", "inventory", "example", "node-name", "like")
}

func (c *syncCommand) request() plan.Request {
	return plan.Request{Policy: c.policy.source, Like: c.like, Force: c.force, Run: []byte(c.command)}
}

// planCommand needs no inventories, since each node is probed after its command.
func (c *syncCommand) planCommand(cmd *cobra.Command) error {
	site, err := c.site.loadToCreate(cmd)
	if err != nil {
		return err
	}
	planned, err := plan.ForCommand(c.request(), site, c.site.nodes.names)
	if err != nil {
		return err
	}
	say(cmd, notice.Note, planned.Summary)
	defer c.script.sayHowToRun(cmd)
	return c.script.write(cmd, site, planned)
}

func (c *syncCommand) mode() deliver.Mode {
	switch {
	case c.write:
		return deliver.Write
	case c.script.isSet():
		return deliver.Script
	}
	return deliver.Print
}

// openPolicy also makes the site and the policy agree on the Slurm version.
func (c *syncCommand) openPolicy(cmd *cobra.Command) error {
	c.policy.give("slurm-version", c.site.version)
	if err := c.policy.open(cmd); err != nil {
		return err
	}
	asked, err := c.policy.For()
	if asked.SlurmVersion != 0 {
		c.site.version = slurm.Version(asked.SlurmVersion).String()
	}
	return err
}

func (c *syncCommand) readInventories(cmd *cobra.Command) ([]gather.Item, error) {
	inventories, err := c.site.source.all(cmd)
	if err != nil {
		return nil, err
	}
	for _, item := range inventories {
		mayCreate := c.write || cmd.Flags().Changed("create-devices")
		asked, err := c.policy.forNode(cmd, &c.site.source, item.Inv, mayCreate)
		if err != nil {
			return nil, err
		}
		// The config's node-name is one more name by which slurm.conf may know the host.
		if hostlist.ValidName(asked.NodeName) {
			item.Inv.Aliases = slices.Insert(item.Inv.Aliases, 0, asked.NodeName)
		}
	}
	return inventories, nil
}

// holdHeapLow is for commands that keep a whole fleet in memory. By default Go lets the heap grow to twice that.
func holdHeapLow() { debug.SetGCPercent(45) }

// holdHeapLower is for the diff, which needs the most memory, in a few large blocks that are cheap to collect.
func holdHeapLower() { debug.SetGCPercent(10) }

func (c *syncCommand) conclude(cmd *cobra.Command, delivery deliver.Delivery, result *sitesync.Result, matched gather.Matched) error {
	for _, path := range delivery.Written {
		if err := emitOutcome(cmd, true, path); err != nil {
			return err
		}
	}
	if c.write {
		saySteps(cmd, result)
	}
	if err := c.script.writeFor(cmd, c.request(), result, matched); err != nil {
		return err
	}
	if err := emit(cmd, []byte(delivery.Patch)); err != nil {
		return err
	}
	c.script.sayHowToRun(cmd)
	return foundIf(delivery.Patch != "")
}
