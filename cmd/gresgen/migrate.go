package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/internal/migrate"
	"gresgen/internal/output"
	"gresgen/internal/slurm"
)

type migrateCommand struct {
	site        siteFlags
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
  gresgen migrate --print-config > /etc/gresgen/config.yaml
  gresgen migrate --inventory inventories/ --output /etc/slurm/gres.conf`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, "What to write", func(set *pflag.FlagSet) {
		set.BoolVar(&c.printConfig, "print-config", false, "print the site's choices as a gresgen config instead")
		c.destination.addFlags(set)
	})
	c.site.addFlags(cmd)
	return cmd
}

func (c *migrateCommand) run(cmd *cobra.Command) error {
	if err := c.destination.validate(cmd); err != nil {
		return err
	}
	site, err := c.site.load(cmd)
	if err != nil {
		return err
	}
	targets, err := c.site.targets(cmd, site, anyFault)
	if err != nil {
		return err
	}
	result, err := migrate.Run(site, targets, c.site.version != "" && site.Version >= slurm.V2611)
	if err = cmp.Or(err, c.refuseOtherFiles(site)); err != nil {
		return err
	}
	c.site.source.sayIfExample(cmd)
	if c.printConfig {
		sayAll(cmd, result.ConfigNotices)
		return c.destination.write(cmd, result.Config, nil)
	}

	if len(result.Included) > 0 && result.GresConf != site.Files[site.Gres.Path] && !c.destination.diff && isSameFile(c.destination.path, site.Gres.Path) {
		return fmt.Errorf("%s must change together with a file that it includes, which migrate never writes; run without --output, and make both changes by hand", site.Gres.Path)
	}
	sayAll(cmd, result.Notices)
	for _, file := range slices.Sorted(maps.Keys(result.Included)) {
		say(cmd, generator.Warning, "the included file "+file+" is not written; its nodes keep AutoDetect until you change it like this:")
		cmd.PrintErr(output.Diff(file, site.Files[file], result.Included[file]))
	}
	if len(result.Steps) > 0 {
		var steps strings.Builder
		for i, step := range result.Steps {
			fmt.Fprintf(&steps, "\n%d. %s", i+1, step)
		}
		say(cmd, generator.Hint, "migrated "+c.site.forVersion(site)+"; to roll it out:"+steps.String())
	}
	err = c.destination.write(cmd, []byte(result.GresConf), nil)
	if err == nil && c.destination.diff && len(result.Included) > 0 {
		return errFound
	}
	return err
}

// refuseOtherFiles keeps --output off every file of the site's but gres.conf.
func (c *migrateCommand) refuseOtherFiles(site *slurm.Site) error {
	for file := range site.Files {
		if (c.printConfig || file != site.Gres.Path) && isSameFile(c.destination.path, file) {
			return fmt.Errorf("--output %s is one of Slurm's files that this result must not replace; name another", c.destination.path)
		}
	}
	return nil
}

func isSameFile(a, b string) bool {
	first, err1 := os.Stat(a)
	second, err2 := os.Stat(b)
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}
