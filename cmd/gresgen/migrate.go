package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/internal/config"
	"gresgen/internal/migrate"
	"gresgen/internal/output"
	"gresgen/internal/slurm"
)

type migrateCommand struct {
	site        siteFlags
	form        policyFlags
	destination destination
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
  gresgen migrate --inventory inventories/ --device-names stable --keep-nvml --output /etc/slurm/gres.conf
  gresgen migrate --print-config > /etc/gresgen/config.yaml`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, whatToWrite, func(set *pflag.FlagSet) {
		set.BoolVar(&c.printConfig, "print-config", false, "print the site's choices as a gresgen config instead")
		c.destination.addFlags(set)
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
	site, err := c.site.load(cmd)
	if err != nil {
		return err
	}
	if err := c.refuseOtherFiles(site); err != nil {
		return err
	}
	targets, err := c.site.readTargets(cmd, site)
	for _, target := range targets {
		err = errors.Join(err, c.site.faultsOf(site, target, everyFault))
	}
	if err != nil {
		return err
	}
	form := config.Apply(generator.Policy{}, c.form.flags)
	result, err := migrate.Run(site, targets, migrate.Options{
		DeviceNames: form.DeviceNames,
		KeepNVML:    form.KeepNVML,
		UUIDs:       c.site.versionFrom == fromFlag,
		WholeFleet:  c.site.source.isFleet,
	})
	if err != nil {
		return err
	}
	c.site.source.sayIfExample(cmd)
	if c.printConfig {
		return c.writeConfig(cmd, result)
	}
	return c.writeGresConf(cmd, site, result)
}

func (c *migrateCommand) writeConfig(cmd *cobra.Command, result *migrate.Result) error {
	data, notices, err := result.Config()
	if err != nil {
		return err
	}
	sayAll(cmd, notices)
	return c.destination.write(cmd, data, nil)
}

func (c *migrateCommand) writeGresConf(cmd *cobra.Command, site *slurm.Site, result *migrate.Result) error {
	bothChange := len(result.Included) > 0 && result.GresConf != site.Files[site.Gres.Path]
	if bothChange && !c.destination.diff && output.SameFile(c.destination.path, site.Gres.Path) {
		return fmt.Errorf("%s must change together with a file that it includes, which migrate never writes; "+
			"run without --output, and make both changes by hand", site.Gres.Path)
	}
	sayAll(cmd, result.Notices)
	for _, file := range slices.Sorted(maps.Keys(result.Included)) {
		say(cmd, generator.Warning,
			"the included file "+file+" is not written; its nodes keep AutoDetect until you change it like this:")
		cmd.PrintErr(output.Diff(file, site.Files[file], result.Included[file]))
	}
	if result.Steps != "" {
		say(cmd, generator.Hint, "migrated "+c.site.forVersion(site)+"; to roll it out:"+result.Steps)
	}
	if err := c.destination.write(cmd, []byte(result.GresConf), nil); err != nil {
		return err
	}
	if c.destination.diff && len(result.Included) > 0 {
		return errFound
	}
	return nil
}

// refuseOtherFiles keeps --output off every file of the site's but gres.conf.
func (c *migrateCommand) refuseOtherFiles(site *slurm.Site) error {
	for file := range site.Files {
		mayReplace := file == site.Gres.Path && !c.printConfig
		if !mayReplace && output.SameFile(c.destination.path, file) {
			return fmt.Errorf("--output %s is one of Slurm's files that this result must not replace; name another",
				c.destination.path)
		}
	}
	return nil
}
