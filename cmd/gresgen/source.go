package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/examples"
	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/errlist"
	"gresgen/internal/gather"
)

// source is the flags that find inventories: a live probe, an example, or files.
type source struct {
	paths   []string
	example string
	probe   liveProbe

	// files are the paths with their directories opened.
	files []string
	// isFleet says that there is a directory, a stream, or more than one file. A
	// stream shows only while it is read.
	isFleet bool
}

const whichNode = "Which node"

func (s *source) addFlags(cmd *cobra.Command) {
	group(cmd, whichNode, func(set *pflag.FlagSet) {
		set.StringArrayVar(&s.paths, "inventory", nil,
			"do not probe; read `PATH`: a file, a directory of *.json, or - for stdin (repeatable)")
		set.StringVar(&s.example, "example", "", "do not probe; use the built-in inventory `NAME`, such as dgx-a100")
		s.probe.addFlags(set, time.Minute)
	})
	completeWith(cmd, "example", examples.Names()...)
}

func (s *source) isLive() bool { return s.example == "" && len(s.paths) == 0 }

// sayIfExample is for results that have no place to say so themselves.
func (s *source) sayIfExample(cmd *cobra.Command) {
	if s.example != "" {
		say(cmd, generator.Hint, "this is the built-in example "+s.example+", not this machine")
	}
}

// open checks the flags, and finds the files.
func (s *source) open(cmd *cobra.Command) error {
	err := cmp.Or(
		exclusive(cmd, "inventory", "example", "root", "nvml-library", "create-devices"),
		exclusive(cmd, "example", "root", "nvml-library", "create-devices"),
		s.probe.validate(),
	)
	if err != nil {
		return err
	}
	s.files, s.isFleet, err = gather.Files(s.paths)
	s.isFleet = s.isFleet || len(s.paths) > 1
	if len(s.files) > 1 && cmd.Flags().Changed("node-name") {
		return errNameForMany
	}
	return err
}

var errNameForMany = errors.New("--node-name is for one inventory; several go by their host names, " +
	"or by node-name in the config's overrides")

// each visits every inventory, and returns all that went wrong with any of them.
// The name is empty for a probe or an example.
func (s *source) each(cmd *cobra.Command, visit func(name string, inv *inventory.Inventory) error) error {
	if s.isLive() {
		return visit("", s.probe.run(cmd))
	}
	if s.example != "" {
		inv, err := examples.Load(s.example)
		if err != nil {
			return errlist.Prefix("--example", err)
		}
		return visit("", inv)
	}

	var problems []error
	meter := newProgress()
	defer meter.finish()
	for item := range gather.Read(s.files, cmd.InOrStdin()) {
		s.isFleet = s.isFleet || item.InStream
		meter.count++
		meter.show()
		switch {
		case item.Err != nil:
			problems = append(problems, item.Err)
		case meter.count > 1 && cmd.Flags().Changed("node-name"):
			return errNameForMany
		default:
			problems = append(problems, errlist.Prefix(item.Source, visit(item.Source, item.Inv)))
		}
	}
	return errors.Join(problems...)
}

// named is an inventory, and where it came from.
type named struct {
	source string
	inv    *inventory.Inventory
}

// all keeps every inventory, for commands that need them together.
func (s *source) all(cmd *cobra.Command) (inventories []named, err error) {
	err = s.each(cmd, func(source string, inv *inventory.Inventory) error {
		inventories = append(inventories, named{source: source, inv: inv})
		return nil
	})
	return inventories, err
}
