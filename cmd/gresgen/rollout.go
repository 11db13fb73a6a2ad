package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/output"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/notice"
	"gresgen/internal/rollout"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
)

// scriptFlag is the file that a roll-out is written to, or "" if its steps are printed.
type scriptFlag struct{ path string }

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

// tell prints the steps of a change, or writes them as a script.
func (s *scriptFlag) tell(cmd *cobra.Command, forVersion string, result *sitesync.Result) error {
	if len(result.Files) == 0 {
		if s.isSet() {
			say(cmd, notice.Note, "nothing changes, so no script is written; any that is there is an earlier one")
		}
		return nil
	}
	steps := rollout.For(result.Impact, result.Files)
	if !s.isSet() {
		say(cmd, notice.Note, "the change is "+forVersion+"; to roll it out, use --script, or:"+steps.String())
		return nil
	}
	if err := deliver.RefuseSiteFile(result.Impact.After, s.path, ""); err != nil {
		return errlist.Prefix("--script", err)
	}
	script, err := steps.Script()
	if err != nil {
		return err
	}
	outcome, err := deliver.File{Path: s.path, Waiting: sayWaiting(cmd)}.Replace(script)
	sayAll(cmd, outcome.Notices)
	if err == nil {
		say(cmd, notice.Note, "the change is "+forVersion+"; read the script, and run it on the controller: sh "+
			text.ShellWord(s.path))
	}
	return err
}
