package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/internal/guard"
	"gresgen/internal/output"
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

func (d *destination) validate(cmd *cobra.Command) error {
	if !d.isFile() && (d.diff || d.force) {
		return errors.New("--diff and --force need --output FILE")
	}
	return exclusive(cmd, "diff", "create-devices")
}

// judgeFunc asks the guard about a file.
type judgeFunc func(*output.File) guard.Verdict

// write delivers a result. Without a guard, which migrate does not need, the old file always gets a backup.
func (d *destination) write(cmd *cobra.Command, result []byte, judge judgeFunc) error {
	if !d.isFile() {
		return emit(cmd, result)
	}
	file, err := output.Open(d.path, sayWaiting(cmd))
	if err != nil {
		return err
	}
	defer file.Close()
	if file.Holds(result) {
		if d.diff {
			return nil
		}
		return emitOutcome(cmd, false, d.path)
	}
	if guard.IsWholeSlurmConf(d.path, string(file.Old)) {
		return fmt.Errorf("cannot write %s: it is a whole slurm.conf, which --output never replaces; "+
			"`gresgen sync` changes its node lines", d.path)
	}

	var verdict guard.Verdict
	if judge != nil {
		verdict = judge(file)
	}
	for _, warning := range verdict.Warnings {
		say(cmd, generator.Warning, warning)
	}
	isStopped := verdict.Kept != nil && !d.force
	switch {
	case d.diff && isStopped:
		say(cmd, generator.Warning, "without --diff this would exit 4: "+verdict.Kept.Report)
		fallthrough
	case d.diff:
		return emitDifference(cmd, file.Diff(result))
	case isStopped:
		return verdict.Kept
	}

	// What --force overrides may be lines that an admin added by hand.
	needsBackup := judge == nil || verdict.Kept != nil || !guard.IsGenerated(string(file.Old))
	backup, err := file.Replace(result, needsBackup)
	if err != nil {
		return err
	}
	if backup != "" {
		say(cmd, generator.Hint, "the old file is kept as "+backup)
	}
	return emitOutcome(cmd, true, d.path)
}
