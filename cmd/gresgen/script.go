package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/impact"
	"gresgen/internal/change/output"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/node/gather"
	"gresgen/internal/notice"
	"gresgen/internal/rollout"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
)

// scriptFlag is the file that a roll-out is written to. It may be "".
type scriptFlag struct {
	path      string
	isWritten bool
}

func (s *scriptFlag) addTo(set *pflag.FlagSet) {
	const usage = "write a shell script to `FILE` that applies the change, rolls it out and verifies it"
	set.StringVar(&s.path, "script", "", usage)
}

func (s *scriptFlag) isSet() bool { return s.path != "" }

// validate takes the flags that would make the change themselves, or hide it.
func (s *scriptFlag) validate(cmd *cobra.Command, rivals ...string) (err error) {
	if cmd.Flags().Changed("script") && (!s.isSet() || output.IsStdout(s.path)) {
		return errors.New("--script needs the name of a file")
	}
	for _, rival := range rivals {
		err = errors.Join(err, exclusive(cmd, "script", rival))
	}
	return err
}

// writeFor writes the script for a change, if one is asked for.
func (s *scriptFlag) writeFor(cmd *cobra.Command, request plan.Request, result *sitesync.Result, matched gather.Matched) error {
	if !s.isSet() {
		return nil
	}
	if len(result.Files) == 0 {
		say(cmd, notice.Note, "nothing changes, so there is nothing to roll out")
		return disarm(cmd, s.path, "there was nothing to change", exitDone)
	}
	planned, err := plan.For(request, result, slices.Concat(matched.Targets, matched.Others))
	if err != nil {
		return err
	}
	return s.write(cmd, result.Impact.After, planned)
}

func (s *scriptFlag) write(cmd *cobra.Command, site *slurm.Site, planned *plan.Plan) error {
	if err := deliver.RefuseSiteFile(site, s.path, ""); err != nil {
		return errlist.Prefix("--script", err)
	}
	if site.IsCopy {
		say(cmd, notice.Note, "the script runs only on a controller that reads "+planned.SlurmConf)
	}
	outcome, err := deliver.File{Path: s.path, Waiting: sayWaiting(cmd)}.Replace(planned.Script())
	sayAll(cmd, outcome.Notices)
	s.isWritten = err == nil
	return err
}

func (s *scriptFlag) sayHowToRun(cmd *cobra.Command) {
	if s.isWritten {
		say(cmd, notice.Note, "read the script, and run it on the controller: sh "+text.ShellWord(s.path))
	}
}

// disarm replaces an earlier script of gresgen's, so that nobody runs it in the belief that it is the new one.
func disarm(cmd *cobra.Command, path, why string, status int) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // There is no earlier script.
	}
	earlier, err := text.FromFile(path, text.MaxConfigSize, text.ReadRaw)
	if err != nil || !plan.IsScript(earlier) {
		return err
	}
	outcome, err := deliver.File{Path: path, Waiting: sayWaiting(cmd)}.Replace(plan.Disarmed(why, status))
	if err == nil && outcome.Differs {
		say(cmd, notice.Note, "the earlier script "+path+" no longer does anything")
	}
	sayAll(cmd, outcome.Notices)
	return err
}

// disarmAfter is for a command that has failed. It reads the arguments itself, since their parser may have given up early.
func disarmAfter(cmd *cobra.Command, args []string, failure error) error {
	if failure == nil || errors.Is(failure, errFound) || cmd.Flags().Lookup("script") == nil {
		return failure
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.Usage = func() {}
	path := flags.String("script", "", "")
	_ = flags.Parse(args)
	return errors.Join(failure, disarm(cmd, *path, "the command that was to write this script has failed", exitUsage))
}

// saySteps is for files that have been written, and are not in effect yet.
func saySteps(cmd *cobra.Command, result *sitesync.Result) {
	if len(result.Files) == 0 {
		return
	}
	say(cmd, notice.Note, "to put the files into effect:"+rollout.ByHand(result.Impact))
	if changed := result.Impact.Nodes(impact.GresChanged); len(changed) > 0 {
		say(cmd, notice.Warning, "Gres= has changed, so any restart of the controller can now requeue the jobs on "+
			changed.String()+"; --script makes such a change without that risk")
	}
}
