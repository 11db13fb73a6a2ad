package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/internal/output"
	"gresgen/internal/text"
)

// destination is the flags that say where a result goes.
type destination struct {
	path        string
	diff, force bool
}

func (d *destination) addFlags(set *pflag.FlagSet) {
	set.StringVar(&d.path, "output", "", "replace `FILE` atomically, and only if it differs")
	set.BoolVar(&d.diff, "diff", false, "with --output: write nothing, print a diff, and exit 1 if there is one")
}

func (d *destination) validate(cmd *cobra.Command) error {
	if d.path == "" && (d.diff || d.force) {
		return errors.New("--diff and --force need --output FILE")
	}
	return exclusive(cmd, "diff", "create-devices")
}

// write delivers a result. Plan is what it was generated from, which turns the
// guard on, or nil.
func (d *destination) write(cmd *cobra.Command, result []byte, plan *generator.Plan) error {
	if d.path == "" {
		return emit(cmd, result)
	}
	file, err := output.Open(d.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if file.Holds(result) {
		if d.diff {
			return nil
		}
		return emit(cmd, []byte("unchanged "+text.Line(d.path)+"\n"))
	}

	var kept *output.Kept
	if plan != nil {
		var warning string
		if kept, warning = file.Guard(result, plan); warning != "" {
			say(cmd, generator.Warning, warning)
		}
	}
	switch {
	case d.diff:
		if kept != nil && !d.force {
			say(cmd, generator.Warning, "without --diff this would exit 4: "+kept.Error())
		}
		if err := emit(cmd, []byte(file.Diff(result))); err != nil {
			return err
		}
		return errFound
	case kept != nil && !d.force:
		return kept
	}
	// What --force overrides may be lines that an admin added by hand.
	backup, err := file.Replace(result, !file.Generated() || kept != nil || plan == nil)
	if err != nil {
		return err
	}
	if backup != "" {
		say(cmd, generator.Hint, "the old file is kept as "+backup)
	}
	return emit(cmd, []byte("changed "+text.Line(d.path)+"\n"))
}
