package main

import (
	"cmp"
	"errors"
	"maps"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/internal/config"
	"gresgen/internal/guard"
	"gresgen/internal/hostlist"
	"gresgen/internal/output"
	"gresgen/internal/sitesync"
	"gresgen/internal/slurm"
)

type syncCommand struct {
	site         siteFlags
	policy       policyFlags
	write, force bool
}

func newSync() *cobra.Command {
	var c syncCommand
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Make a site's gres.conf and node lines true to its hardware",
		Long: `Print one patch that makes your own gres.conf and node lines true for the nodes that it has
inventories for. It keeps your type names and style, and everything else in the files.
The exit status is 1 if there is a patch. The steps to roll it out go to stderr.`,
		Example: `  pdsh -w 'gpu[001-128]' gresgen probe | gresgen sync --inventory -
  gresgen sync --inventory inventories/ --feature model --write
  ssh gpu003 gresgen probe | gresgen sync --inventory - --exclude 0000:3b:00.0 --write --force`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, whatToWrite, func(set *pflag.FlagSet) {
		set.BoolVar(&c.write, "write", false, "apply the patch, to all files or none")
		set.BoolVar(
			&c.force,
			"force",
			false,
			"with --write: allow a change to the Gres= of a node that is already defined",
		)
	})
	c.site.addFlags(cmd)
	c.policy.addFlags(cmd)
	return cmd
}

func (c *syncCommand) run(cmd *cobra.Command) error {
	if c.force && !c.write {
		return errors.New("--force needs --write")
	}
	if err := cmp.Or(c.site.source.open(cmd), c.openPolicy(cmd), c.site.findSlurmConf()); err != nil {
		return err
	}
	// A whole fleet stays in memory, and by default Go lets the heap grow to twice that.
	debug.SetGCPercent(70)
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
	targets, err := c.site.targets(site, inventories)
	if err != nil {
		return err
	}
	result, err := sitesync.Run(sitesync.Request{
		Site:       site,
		Targets:    targets,
		Asked:      c.asked,
		WholeFleet: c.site.source.isFleet,
	})
	if err != nil {
		return err
	}
	c.site.source.sayIfExample(cmd)
	sayAll(cmd, result.Notices)
	return c.deliver(cmd, site, result)
}

// openPolicy also makes the site and the policy agree on the Slurm version.
func (c *syncCommand) openPolicy(cmd *cobra.Command) error {
	if option, _ := config.Find("slurm-version"); c.site.version != "" {
		c.policy.given = append(c.policy.given, givenOption{Option: option, value: c.site.version})
	}
	settings, err := c.policy.open(cmd)
	if settings.SlurmVersion != 0 {
		c.site.version = slurm.Version(settings.SlurmVersion).String()
	}
	return err
}

func (c *syncCommand) readInventories(cmd *cobra.Command) ([]named, error) {
	inventories, err := c.site.source.all(cmd)
	if err != nil {
		return nil, err
	}
	for _, item := range inventories {
		mayCreate := c.write || cmd.Flags().Changed("create-devices")
		policy, err := c.policy.forNode(cmd, &c.site.source, item.inv, mayCreate)
		if err != nil {
			return nil, err
		}
		// The config's node-name is one more name by which slurm.conf may know the host.
		if hostlist.ValidName(policy.NodeName) {
			item.inv.Aliases = slices.Insert(item.inv.Aliases, 0, policy.NodeName)
		}
	}
	return inventories, nil
}

func (c *syncCommand) asked(target slurm.Target) ([]config.Change, error) {
	return c.policy.file.Changes(c.policy.flags, target.Inv.Host, target.Name)
}

// recover deals with a --write that was killed between two files.
func (c *syncCommand) recover(cmd *cobra.Command, dir string) error {
	journal := output.Interrupted(dir)
	switch {
	case journal == "":
		return nil
	case !c.write:
		return errors.New(
			"an earlier `gresgen sync --write` was interrupted, so slurm.conf and gres.conf may disagree (" +
				journal + "); run it again, which first puts the old files back",
		)
	}
	if err := output.RollBack(dir); err != nil {
		return err
	}
	say(cmd, generator.Warning, "an earlier `gresgen sync --write` was interrupted; its files are put back first")
	return nil
}

func (c *syncCommand) deliver(cmd *cobra.Command, site *slurm.Site, result *sitesync.Result) error {
	var changes []output.Change
	for _, path := range slices.Sorted(maps.Keys(result.Files)) {
		old, existed := site.Files[path]
		changes = append(changes, output.Change{
			Path: path, Creates: !existed, Old: []byte(old), New: []byte(result.Files[path]),
		})
	}
	if len(changes) == 0 {
		return nil
	}
	if c.write && !c.force && result.GresChanges != "" {
		return &guard.Kept{Report: "nothing is written, since Gres= would change on nodes that are already defined\n" +
			result.GresChanges + "make sure that this is meant and that no GPU is missing, drain those nodes, " +
			"and run this again with --force"}
	}
	dir := filepath.Dir(site.Conf.Path)
	steps := "the change is " + c.site.forVersion(site) + "; to roll it out:" + result.Steps
	if !c.write {
		apply := "--write"
		if result.GresChanges != "" {
			apply += " --force, since Gres= changes"
		}
		for _, path := range output.Outside(dir, changes) {
			say(cmd, generator.Warning, path+" is not below slurm.conf's directory, so only --write can change it")
		}
		say(cmd, generator.Hint, "nothing is written; to apply this patch, add "+apply)
		say(cmd, generator.Hint, steps)
		return emitDifference(cmd, output.Patch(dir, changes))
	}

	// The writing takes a moment, and is better finished than left between two files.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if err := output.ReplaceAll(dir, changes); err != nil {
		return err
	}
	say(cmd, generator.Hint, steps)
	for _, change := range changes {
		if err := emitOutcome(cmd, true, change.Path); err != nil {
			return err
		}
	}
	return nil
}
