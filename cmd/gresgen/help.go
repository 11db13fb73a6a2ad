package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/text"
)

const groupKey = "group"

// group adds the flags that define sets up, under one heading in the help.
func group(cmd *cobra.Command, heading string, define func(*pflag.FlagSet)) {
	set := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	set.SortFlags, cmd.Flags().SortFlags = false, false
	define(set)
	set.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{groupKey: {heading}} })
	cmd.Flags().AddFlagSet(set)
}

// flagGroups returns a command's own flags by heading, in the order of definition.
func flagGroups(cmd *cobra.Command) (groups []*pflag.FlagSet) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		heading := "Flags"
		if own := flag.Annotations[groupKey]; own != nil {
			heading = own[0]
		}
		i := slices.IndexFunc(groups, func(set *pflag.FlagSet) bool { return set.Name() == heading })
		if i < 0 {
			i, groups = len(groups), append(groups, pflag.NewFlagSet(heading, pflag.ContinueOnError))
			groups[i].SortFlags = false
		}
		groups[i].AddFlag(flag)
	})
	return groups
}

func setHelp(root *cobra.Command) {
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		var out strings.Builder
		fmt.Fprintf(&out, "Usage:\n  %s\n", cmd.UseLine())
		if cmd.HasExample() {
			fmt.Fprintf(&out, "\nExamples:\n%s\n", cmd.Example)
		}
		if cmd.HasAvailableSubCommands() {
			out.WriteString("\nCommands:\n")
		}
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(&out, "  %-12s %s\n", sub.Name(), sub.Short)
			}
		}
		for _, set := range flagGroups(cmd) {
			fmt.Fprintf(&out, "\n%s:\n%s", set.Name(), set.FlagUsages())
		}
		cmd.Print(out.String())
		return nil
	})
	root.SetFlagErrorFunc(explainFlagError)
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if name, unknown := strings.CutPrefix(err.Error(), "unknown flag: --"); unknown {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if cmd.Root().Flags().Lookup(name) != nil {
			return fmt.Errorf("`%s` does not take --%s; see `%[1]s --help`", cmd.CommandPath(), name)
		}
		return fmt.Errorf("%w; did you mean --%s?", err, text.Nearest(name, names))
	}
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// noArgs refuses arguments, and for the root takes the first as a command's name.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if cmd.HasParent() || cmd.Flags().NFlag() > 0 {
		return fmt.Errorf("unexpected argument %s; give a flag again for each value, and quote a value with spaces", text.Quote(args[0]))
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return fmt.Errorf("unknown command %s; did you mean %s?", text.Quote(args[0]), text.Nearest(args[0], names))
}

// exclusive refuses the first flag beside any of the others.
func exclusive(cmd *cobra.Command, flag string, others ...string) error {
	for _, other := range others {
		if cmd.Flags().Changed(flag) && cmd.Flags().Changed(other) {
			return fmt.Errorf("--%s and --%s cannot be used together; drop one", flag, other)
		}
	}
	return nil
}

// noneEmpty refuses an empty value, which is most often an unset shell variable
// and must not pass for the flag's default.
func noneEmpty(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.Type() == "string" && flag.Value.String() == "" {
			err = fmt.Errorf("--%s is empty; give a value, or drop the flag", flag.Name)
		}
	})
	return err
}

func completeWith(cmd *cobra.Command, flag string, choices ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
