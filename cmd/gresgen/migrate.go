package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/output"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/change/verdict"
	"gresgen/internal/node/host"
	"gresgen/internal/notice"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text/errlist"
)

type migrateCommand struct {
	site        siteFlags
	form        policyFlags
	destination destination
	script      scriptFlag
	printConfig bool
}

func newMigrate() *cobra.Command {
	var c migrateCommand
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Turn an AutoDetect gres.conf into an explicit one",
		Long: `Print the explicit gres.conf that is equal to today's AutoDetect one, so that slurm.conf
does not have to change. What does change, and the steps to roll it out, go to stderr.`,
		Example: `  gresgen migrate --output /etc/slurm/gres.conf --diff
  gresgen migrate --inventory inventories/ --device-names stable --keep-nvml --script rollout.sh
  gresgen migrate --print-config > /etc/gresgen/config.yaml`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, whatToWrite, func(set *pflag.FlagSet) {
		set.BoolVar(&c.printConfig, "print-config", false, "print the site's choices as a gresgen config instead")
		c.destination.addFlags(set)
		c.script.addTo(set)
	})
	c.form.addOptions(cmd, func(name string) bool { return name == "device-names" || name == "keep-nvml" })
	c.site.addFlags(cmd)
	group(cmd, whichNode, c.site.source.probe.addCreateFlag)
	return cmd
}

func (c *migrateCommand) run(cmd *cobra.Command) error {
	if err := cmp.Or(c.destination.validate(cmd), c.form.parseFlags(), c.site.source.open(cmd)); err != nil {
		return err
	}
	if err := c.script.validate(cmd, "output", "print-config"); err != nil {
		return err
	}
	holdHeapLow()
	site, err := c.site.load(cmd)
	if err != nil {
		return err
	}
	replaces := site.Gres.Path
	if c.printConfig {
		replaces = ""
	}
	if err := deliver.RefuseSiteFile(site, c.destination.path, replaces); err != nil {
		return errlist.Prefix("--output", err)
	}
	matched, err := c.site.readTargets(cmd, site)
	for _, target := range matched.Targets {
		err = errors.Join(err, c.site.faultsOf(site, target, everyFault))
	}
	if err != nil {
		return err
	}
	result, err := sitesync.Run(sitesync.Request{
		Site:    site,
		Targets: matched.Targets,
		Asked:   func(slurm.Target) ([]policy.Change, error) { return c.form.flags, nil },
		Command: verdict.Migrate,
	})
	if err != nil {
		return err
	}
	c.site.source.sayIfExample(cmd)
	if c.printConfig {
		return c.writeConfig(cmd, result.Impact.After, matched.Targets)
	}
	sayAll(cmd, result.Notices)
	warnOfMissing(cmd, matched, "are left as they are")
	return c.writeGresConf(cmd, site, result)
}

// writeConfig goes by the migrated site, so that the config is the same before and after.
func (c *migrateCommand) writeConfig(cmd *cobra.Command, migrated *slurm.Site, targets []slurm.Target) error {
	data, notices, err := sitesync.ConfigOf(migrated, targets)
	if err != nil {
		return err
	}
	sayAll(cmd, notices)
	return c.destination.write(cmd, data, nil)
}

func (c *migrateCommand) writeGresConf(cmd *cobra.Command, site *slurm.Site, result *sitesync.Result) error {
	changes := deliver.Changes(site, result.Files)
	isMain := func(change output.Change) bool { return change.Path == site.Gres.Path }
	included := slices.DeleteFunc(slices.Clone(changes), isMain)
	if c.script.isSet() {
		included = nil
	}
	bothChange := len(included) > 0 && len(included) < len(changes)
	if bothChange && !c.destination.diff && host.SameFile(c.destination.path, site.Gres.Path) {
		return fmt.Errorf("%s must change together with a file that it includes, which --output never writes; "+
			"use --script, or run without --output and make both changes by hand", site.Gres.Path)
	}
	for _, change := range included {
		say(
			cmd,
			notice.Warning,
			"the included file "+change.Path+" is not written; its nodes keep AutoDetect until you change it like this:",
		)
		cmd.PrintErr(output.Diff(change.Path, string(change.Old), string(change.New)))
	}
	if err := c.script.tell(cmd, c.site.forVersion(site), result); err != nil {
		return err
	}
	if err := c.destination.write(cmd, []byte(result.Impact.After.Files[site.Gres.Path]), nil); err != nil {
		return err
	}
	if c.destination.diff && len(included) > 0 {
		return errFound
	}
	return nil
}
