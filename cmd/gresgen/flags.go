package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/text"
)

func explainFlagError(cmd *cobra.Command, err error) error {
	seeHelp := "see `" + cmd.CommandPath() + " --help`"
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	if !isUnknown || unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("%w; %s", err, seeHelp)
	}
	name := unknown.GetSpecifiedName()
	if cmd.Root().Flags().Lookup(name) != nil {
		return fmt.Errorf("`%s` does not take --%s; %s", cmd.CommandPath(), name, seeHelp)
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if meant := likelyMeant(name, names); meant != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, meant)
	}
	return fmt.Errorf("%w; %s", err, seeHelp)
}

// likelyMeant returns the choice of which a word is a misspelling, or "" if none is close.
func likelyMeant(word string, choices []string) string {
	const mostTypos = 2
	if nearest := text.Nearest(word, choices); text.Distance(word, nearest) <= mostTypos {
		return nearest
	}
	return ""
}

// noArgs refuses arguments. For the root, it treats the first as a command's name.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if cmd.HasParent() || cmd.Flags().NFlag() > 0 {
		return fmt.Errorf("unexpected argument %s; give a flag again for each value, and quote a value with spaces",
			text.Quote(args[0]))
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if meant := likelyMeant(args[0], names); meant != "" {
		return fmt.Errorf("unknown command %s; did you mean %s?", text.Quote(args[0]), meant)
	}
	return fmt.Errorf("unknown command %s; see `gresgen --help`", text.Quote(args[0]))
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

// refuseEmptyValues refuses an empty value, which is most often an unset shell
// variable and must not pass for the flag's default.
func refuseEmptyValues(cmd *cobra.Command, _ []string) (err error) {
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
