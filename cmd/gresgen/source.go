package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/examples"
	"gresgen/internal/node/gather"
	"gresgen/internal/notice"
	"gresgen/internal/text/errlist"
	"gresgen/internal/text/hostlist"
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
		say(cmd, notice.Note, "this is the built-in example "+s.example+", not this machine")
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
// The source is empty for a probe or an example.
func (s *source) each(cmd *cobra.Command, visit func(gather.Item) error) error {
	if s.isLive() {
		return visit(gather.Item{Inv: s.probe.run(cmd)})
	}
	if s.example != "" {
		inv, err := examples.Load(s.example)
		if err != nil {
			return errlist.Prefix("--example", err)
		}
		return visit(gather.Item{Inv: inv})
	}

	var problems []error
	count := 0
	meter := newProgress("read %d inventories")
	defer meter.finish()
	for item := range gather.Read(s.files, cmd.InOrStdin()) {
		s.isFleet = s.isFleet || item.InStream
		count++
		meter.show(count)
		switch {
		case errors.Is(item.Err, gather.ErrEndless):
			return item.Err
		case item.Err != nil:
			problems = append(problems, item.Err)
		case count > 1 && cmd.Flags().Changed("node-name"):
			return errNameForMany
		default:
			problems = append(problems, errlist.Prefix(item.Source, visit(item)))
		}
	}
	return errors.Join(problems...)
}

// all keeps every inventory, for commands that need them together.
func (s *source) all(cmd *cobra.Command) (items []gather.Item, err error) {
	err = s.each(cmd, func(item gather.Item) error {
		items = append(items, item)
		return nil
	})
	return items, err
}

// warnOfLabel is for commands that have no slurm.conf to say whether a host may go by two names.
func warnOfLabel(cmd *cobra.Command, item gather.Item) {
	if item.Label != "" {
		say(cmd, notice.Warning, item.Disagreement()+", and goes by that name here")
	}
}

// nodeList is the flag --nodes.
type nodeList struct {
	// names is nil if the flag is not given.
	names []string
}

func (l *nodeList) String() string { return "" }
func (l *nodeList) Type() string   { return "HOSTLIST" }

func (l *nodeList) Set(list string) error {
	names, err := hostlist.Names(list)
	l.names = hostlist.Sorted(append(l.names, names...))
	return err
}
