package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const headingKey = "heading"

// group adds the flags that define sets up, under one heading in the help.
func group(cmd *cobra.Command, heading string, define func(*pflag.FlagSet)) {
	set := newFlagGroup(heading)
	define(set)
	set.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{headingKey: {heading}} })
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(set)
}

func newFlagGroup(heading string) *pflag.FlagSet {
	set := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	set.SortFlags = false
	return set
}

// flagGroups returns a command's own flags by heading, in the order of definition.
func flagGroups(cmd *cobra.Command) (groups []*pflag.FlagSet) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		heading := "Flags"
		if own := flag.Annotations[headingKey]; own != nil {
			heading = own[0]
		}
		i := slices.IndexFunc(groups, func(set *pflag.FlagSet) bool { return set.Name() == heading })
		if i < 0 {
			i = len(groups)
			groups = append(groups, newFlagGroup(heading))
		}
		groups[i].AddFlag(flag)
	})
	return groups
}

func setHelp(root *cobra.Command) {
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		cmd.Print(usage(cmd))
		return nil
	})
	root.SetFlagErrorFunc(explainFlagError)
}

func usage(cmd *cobra.Command) string {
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
	return out.String()
}
