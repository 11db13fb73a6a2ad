package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/change/deliver"
	"gresgen/internal/change/output"
	"gresgen/internal/change/verdict"
	"gresgen/internal/notice"
)

// destination is the flags that say where a result goes.
type destination struct {
	path        string
	diff, force bool
}

const whatToWrite = "What to write"

func (d *destination) addFlags(set *pflag.FlagSet) {
	set.StringVar(&d.path, "output", "", "replace `FILE` atomically, and only if it differs; - is stdout")
	set.BoolVar(&d.diff, "diff", false, "with --output: write nothing, print a diff, and exit 1 if there is one")
}

func (d *destination) isFile() bool { return d.path != "" && !output.IsStdout(d.path) }

// written returns the path that is to be replaced, or "".
func (d *destination) written() string {
	if d.diff {
		return ""
	}
	return d.path
}

func (d *destination) validate(cmd *cobra.Command) error {
	if !d.isFile() && (d.diff || d.force) {
		return errors.New("--diff and --force need --output FILE")
	}
	return exclusive(cmd, "diff", "create-devices")
}

// write delivers a result. Judge is nil for one that has been judged already.
func (d *destination) write(cmd *cobra.Command, result []byte, judge func(*output.File) verdict.Verdict) error {
	if !d.isFile() {
		return emit(cmd, result)
	}
	file := deliver.File{Path: d.path, DryRun: d.diff, Force: d.force, Waiting: sayWaiting(cmd), Judge: judge}
	outcome, err := file.Replace(result)
	sayAll(cmd, outcome.Notices)
	if outcome.Stop != nil {
		say(cmd, notice.Warning, "without --diff this would keep the old file: "+outcome.Stop.Error())
	}
	switch {
	case err != nil:
		return err
	case !d.diff:
		return emitOutcome(cmd, outcome.Differs, d.path)
	case outcome.Differs:
		return emitDifference(cmd, outcome.Diff)
	}
	return nil
}
