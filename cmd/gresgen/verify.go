package main

import (
	"errors"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
	"gresgen/internal/verify"
)

type verifyCommand struct {
	site         siteFlags
	strict, json bool
}

func newVerify() *cobra.Command {
	var c verifyCommand
	cmd := &cobra.Command{
		Use:   "verify [flags] [-- SRUN-OPTION...]",
		Short: "Prove with tiny jobs that a running cluster gives the right GPUs",
		Long: `Compare what the controller holds with the files, and run a few tiny jobs on each node's free
devices to see which they get. It changes nothing, and never queues, preempts or cancels another job.
Without --inventory or --nodes it tests this node. What follows -- goes to srun.
The exit status is 1 if something is wrong, and 2 if no node could be tested.`,
		Example: `  gresgen verify
  pdsh -w 'gpu[001-128]' gresgen probe | gresgen verify --inventory -
  gresgen verify --nodes 'gpu[001-004]' -- --account=admin --reservation=maintenance`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			return noArgs(cmd, args)
		},
		RunE: c.run,
	}
	group(cmd, "How to judge", func(set *pflag.FlagSet) {
		set.BoolVar(&c.strict, "strict", false, "exit 1 on warnings, and on nodes or devices that are not tested")
		set.BoolVar(&c.json, "json", false, "print the findings as JSON")
	})
	c.site.addFlags(cmd)
	return cmd
}

func (c *verifyCommand) run(cmd *cobra.Command, srunOptions []string) error {
	if c.site.source.example != "" {
		return errors.New("--example is not the hardware of a running cluster; use --inventory, or --nodes alone")
	}
	if err := c.site.source.open(cmd); err != nil {
		return err
	}
	site, err := c.site.load(cmd)
	if err != nil {
		return err
	}
	if err := check.Unreadable(site); err != nil {
		return err
	}
	targets, err := c.targets(cmd, site)
	if err != nil {
		return err
	}
	slurmConf, err := filepath.Abs(site.Conf.Path)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	meter := newProgress("tested %d of " + text.Count(len(targets), "node"))
	result, err := verify.Run(ctx, verify.Request{
		Site:           site,
		Targets:        targets,
		Slurm:          control.Client{SlurmConf: slurmConf, Timeout: c.site.source.probe.timeout},
		SrunOptions:    srunOptions,
		TimeToRegister: 15 * time.Second,
		Progress:       meter.show,
	})
	meter.finish()
	if err != nil {
		return err
	}
	return c.conclude(cmd, newReport(site, c.site.versionFrom, targets, result.Findings), result)
}

// targets includes a named node without an inventory, which is compared with the files only.
func (c *verifyCommand) targets(cmd *cobra.Command, site *slurm.Site) ([]slurm.Target, error) {
	named := c.site.nodes.names
	if named != nil && c.site.source.isLive() {
		return slurm.TargetsNamed(named), nil
	}
	matched, err := c.site.readTargets(cmd, site)
	if err != nil {
		return nil, err
	}
	if named == nil {
		warnOfMissing(cmd, matched, "are not tested")
		return matched.Targets, nil
	}
	return append(matched.Targets, slurm.TargetsNamed(matched.Missing)...), nil
}

func (c *verifyCommand) conclude(cmd *cobra.Command, r report, result *verify.Result) error {
	r.Tested = new(hostlist.Compress(result.Tested))
	r.Untested = new(hostlist.Compress(result.Untested))
	data := r.asText(result.Summary(), true)
	if c.json {
		data = r.asJSON()
	}
	if err := emit(cmd, data); err != nil {
		return err
	}
	if len(result.Tested) == 0 && r.Errors == 0 {
		return errors.New("no node could be tested, so this proves nothing")
	}
	isIncomplete := len(result.Untested)+len(result.PartlyTested) > 0
	return foundIf(check.Fails(result.Findings, c.strict) || c.strict && isIncomplete)
}
