package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/output"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/change/verdict"
	"gresgen/internal/node/gather"
	"gresgen/internal/notice"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

type syncCommand struct {
	site         siteFlags
	policy       policyFlags
	script       scriptFlag
	write, force bool
	like         string
}

func newSync() *cobra.Command {
	var c syncCommand
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Make a site's gres.conf and node lines true to its hardware",
		Long: `Print one patch that makes your own gres.conf and node lines true for the nodes that it has
inventories for. It keeps your type names and style, and everything else in the files.
The exit status is 1 if there is a patch. The steps to roll it out go to stderr, or into a --script.`,
		Example: `  pdsh -w 'gpu[001-128]' gresgen probe | gresgen sync --inventory -
  gresgen sync --inventory inventories/ --feature model --write
  ssh gpu003 gresgen probe | gresgen sync --inventory - --exclude 0000:3b:00.0 --script rollout.sh`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, whatToWrite, func(set *pflag.FlagSet) {
		set.BoolVar(&c.write, "write", false, "apply the patch, to all files or none")
		c.script.addTo(set)
		set.StringVar(&c.like, "like", "", "give new nodes the keys, NodeSets and partitions of `NODE`")
		set.BoolVar(
			&c.force,
			"force",
			false,
			"with --write: allow a change of Gres=; also with --script: accept damaged hardware",
		)
	})
	c.site.addFlags(cmd)
	c.policy.addFlags(cmd)
	return cmd
}

func (c *syncCommand) run(cmd *cobra.Command) error {
	if c.force && !c.write && !c.script.isSet() {
		return errors.New("--force needs --write or --script")
	}
	if err := c.script.validate(cmd, "write"); err != nil {
		return err
	}
	if err := cmp.Or(c.site.source.open(cmd), c.openPolicy(cmd), c.site.findSlurmConf(cmd)); err != nil {
		return err
	}
	holdHeapLow()
	// Reading from pdsh can take long, so it comes before the lock.
	inventories, err := c.readInventories(cmd)
	if err != nil {
		return err
	}
	dir := filepath.Dir(c.site.slurmConf)
	// A gres.conf that is named must exist, unless it is where sync would create one anyway.
	if filepath.Clean(c.site.gresConf) == filepath.Join(dir, "gres.conf") {
		c.site.gresConf = ""
	}
	if c.write {
		lock, err := output.LockDir(dir, sayWaiting(cmd))
		if err != nil {
			return err
		}
		defer lock.Release()
	}
	if err := c.recover(cmd, dir); err != nil {
		return err
	}

	site, err := c.site.load(cmd)
	if err != nil {
		return err
	}
	matched, err := c.site.match(cmd, site, inventories)
	if err := cmp.Or(err, c.refuseToAddExample(site)); err != nil {
		return err
	}
	request := sitesync.Request{
		Site:    site,
		Targets: matched.Targets,
		Asked:   c.asked,
		Command: verdict.Sync,
		Like:    c.like,
	}
	if c.script.isSet() {
		request.Command = verdict.Script
	}
	result, err := sitesync.Run(request)
	if err != nil {
		return err
	}
	c.site.source.sayIfExample(cmd)
	sayAll(cmd, result.Notices)
	warnOfMissing(cmd, matched, "are left as they are")
	return c.deliver(cmd, site, result)
}

// openPolicy also makes the site and the policy agree on the Slurm version.
func (c *syncCommand) openPolicy(cmd *cobra.Command) error {
	c.policy.give("slurm-version", c.site.version)
	settings, err := c.policy.open(cmd)
	if settings.SlurmVersion != 0 {
		c.site.version = slurm.Version(settings.SlurmVersion).String()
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
		policy, err := c.policy.forNode(cmd, &c.site.source, item.Inv, mayCreate)
		if err != nil {
			return nil, err
		}
		// The config's node-name is one more name by which slurm.conf may know the host.
		if hostlist.ValidName(policy.NodeName) {
			item.Inv.Aliases = slices.Insert(item.Inv.Aliases, 0, policy.NodeName)
		}
	}
	return inventories, nil
}

func (c *syncCommand) asked(target slurm.Target) ([]policy.Change, error) {
	return c.policy.file.Changes(c.policy.flags, target.Inv.Host, target.Name)
}

// holdHeapLow is for commands that keep a whole fleet in memory. By default Go lets the heap grow to twice that.
func holdHeapLow() { debug.SetGCPercent(45) }

// refuseToAddExample keeps a trial run from giving a real site a node that does not exist.
func (c *syncCommand) refuseToAddExample(site *slurm.Site) error {
	example := c.site.source.example
	if example == "" || !c.write && !c.script.isSet() || c.site.nodeName != "" ||
		site.Conf.Def(site.Conf.NodeOfHost(example)) != nil {
		return nil
	}
	return fmt.Errorf("--example %s is not a node of %s, and this would add it; "+
		"say which nodes have this hardware with --node-name", example, site.Conf.Path)
}

func (c *syncCommand) recover(cmd *cobra.Command, dir string) error {
	rolledBack, err := deliver.Recover(dir, c.write)
	if rolledBack && err == nil {
		say(cmd, notice.Warning, "an earlier `gresgen sync --write` was interrupted; its files are put back first")
	}
	return err
}

func (c *syncCommand) deliver(cmd *cobra.Command, site *slurm.Site, result *sitesync.Result) error {
	changes := deliver.Changes(site, result.Files)
	dir := filepath.Dir(site.Conf.Path)
	switch {
	case result.Broken != nil:
		if len(changes) > 0 {
			say(
				cmd,
				notice.Note,
				"nothing is written; this patch is for the other nodes, and to apply it, add --nodes "+
					text.ShellWord(result.Others.String()),
			)
		}
		return cmp.Or(emit(cmd, []byte(output.Patch(dir, changes))), result.Broken)
	case len(changes) == 0:
		return c.script.tell(cmd, "", result)
	case c.script.isSet():
		if err := result.Verdict.Allows(c.force); err != nil {
			return err
		}
		if err := c.script.tell(cmd, c.site.forVersion(site), result); err != nil {
			return err
		}
		return emitDifference(cmd, output.Patch(dir, changes))
	case !c.write:
		return c.printPatch(cmd, site, result, changes)
	}
	if err := result.Verdict.Allows(c.force); err != nil {
		return err
	}
	if err := deliver.Together(dir, changes); err != nil {
		return err
	}
	if err := c.script.tell(cmd, c.site.forVersion(site), result); err != nil {
		return err
	}
	for _, change := range changes {
		if err := emitOutcome(cmd, true, change.Path); err != nil {
			return err
		}
	}
	return nil
}

func (c *syncCommand) printPatch(
	cmd *cobra.Command,
	site *slurm.Site,
	result *sitesync.Result,
	changes []output.Change,
) error {
	dir := filepath.Dir(site.Conf.Path)
	for _, path := range output.Outside(dir, changes) {
		say(cmd, notice.Warning, path+" is not below slurm.conf's directory, so `patch` cannot change it")
	}
	apply := "--write"
	if result.Verdict.Kept != nil {
		apply += " --force"
	}
	say(cmd, notice.Note, "nothing is written; to apply this patch, add "+apply)
	if err := c.script.tell(cmd, c.site.forVersion(site), result); err != nil {
		return err
	}
	return emitDifference(cmd, output.Patch(dir, changes))
}
