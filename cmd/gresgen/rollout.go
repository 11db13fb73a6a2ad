package main

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"gresgen/internal/rollout"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
)

func newRollout() *cobra.Command {
	return &cobra.Command{
		Use:   "rollout [ID [back | accept]]",
		Short: "Show the unfinished roll-outs, or go on with one",
		Long: `Without an argument, list the unfinished roll-outs: what each node waits for, and until when.
With an ID, go on with that roll-out as its script would. "back" returns the changed nodes to their
old lines, and "accept" accepts the first node's result under --run. The script's settings apply
here too, as environment variables. The exit status is 1 if it has stopped at a fault, and 4 if it
waits for you.`,
		Example: `  gresgen rollout
  gresgen rollout 3fa85f64
  gresgen rollout 3fa85f64 back`,
		RunE: runRollout,
	}
}

func runRollout(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		status, err := rollout.Status(os.LookupEnv)
		return cmp.Or(emit(cmd, []byte(status)), err)
	}
	call := rollout.Call{ID: args[0], Env: os.LookupEnv, Out: cmd.OutOrStdout(), Connect: rollout.Connect}
	if len(args) > 1 {
		call.Action = rollout.Action(args[1])
	}
	if len(args) > 2 || !slices.Contains([]rollout.Action{rollout.GoOn, rollout.Back, rollout.Accept}, call.Action) {
		return errors.New("a roll-out takes one argument at most: back or accept")
	}
	// A script passes its plan on stdin.
	if call.ID == "-" {
		input, err := text.ReadRaw(cmd.InOrStdin(), plan.MaxSize)
		if err == nil {
			call.Plan, err = plan.FromScript(string(input))
		}
		if err != nil {
			return errlist.Prefix("the script", err)
		}
	}
	// The wait can take days, and must outlast the terminal. A signal that is ignored would stay so in the programs that it runs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	holdHeapLow()
	return rollout.Run(ctx, call)
}
