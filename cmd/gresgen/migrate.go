package main

import (
	"cmp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/output"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/node/gather"
	"gresgen/internal/notice"
	"gresgen/internal/rollout/plan"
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
does not have to change. What does change goes to stderr. With --script it also writes the roll-out.`,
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
	var err error
	c.form.Policy, err = c.form.source.Read()
	if err := cmp.Or(c.destination.validate(cmd), err, c.site.source.open(cmd)); err != nil {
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
	c.site.changesFiles = true
	matched, err := c.site.readTargets(cmd, site)
	if err != nil {
		return err
	}
	result, err := sitesync.Migrate(sitesync.Request{Site: site, Targets: matched.Targets, Asked: c.form.askedFor})
	if err != nil {
		return err
	}
	c.site.source.sayIfExample(cmd)
	if c.printConfig {
		return c.writeConfig(cmd, result.Impact.After, matched.Targets)
	}
	c.site.sumUp(cmd, result)
	err = c.writeGresConf(cmd, result, matched)
	sayWarningsLast(cmd, result.Notices)
	warnOfMissing(cmd, matched, "are left as they are")
	return err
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

func (c *migrateCommand) writeGresConf(cmd *cobra.Command, result *sitesync.Result, matched gather.Matched) error {
	site := result.Impact.Before
	var included []output.Change
	if !c.script.isSet() {
		var err error
		if included, err = deliver.Included(result, c.destination.written()); err != nil {
			return err
		}
	}
	for _, change := range included {
		problem := "the included file " + change.Path + " is not written"
		say(cmd, notice.Warning, problem+"; its nodes keep AutoDetect until you change it like this:")
		cmd.PrintErr(output.Diff(change.Path, string(change.Old), string(change.New)))
	}
	if err := c.script.writeFor(cmd, plan.Request{IsMigration: true, Policy: c.form.source}, result, matched); err != nil {
		return err
	}
	if err := c.destination.write(cmd, []byte(result.Impact.After.Files[site.Gres.Path]), nil); err != nil {
		return err
	}
	c.script.sayHowToRun(cmd)
	if c.destination.isFile() && !c.destination.diff {
		saySteps(cmd, result)
	} else if !c.script.isSet() && len(result.Files) > 0 {
		say(cmd, notice.Note, "to roll this out on a running cluster, add --script FILE")
	}
	return foundIf(c.destination.diff && len(included) > 0)
}
