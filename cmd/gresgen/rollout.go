package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"gresgen/internal/rollout"
	"gresgen/internal/rollout/plan"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
)

type rolloutCommand struct{ json, prometheus bool }

func newRollout() *cobra.Command {
	var c rolloutCommand
	cmd := &cobra.Command{
		Use:   "rollout [ID [back | accept | stop]]",
		Short: "Show the unfinished roll-outs, or steer one",
		Long: `Without an argument, list the unfinished roll-outs, and what each node waits for. The exit status
is 1 if one has stopped, was killed or has a failed node, and else 4 if one waits for you.

With an ID, go on with that roll-out as its script would. "back" returns the changed nodes to their
old lines, and "accept" accepts a node's result under --run. Both take over a run in another
terminal, and "stop" ends it. The script's settings apply here too, as environment variables.`,
		Example: `  gresgen rollout
  gresgen rollout 3fa85f64 accept
  gresgen rollout 3fa85f64 stop`,
		RunE: c.run,
	}
	cmd.Flags().BoolVar(&c.json, "json", false, "print the list as JSON")
	cmd.Flags().BoolVar(&c.prometheus, "prometheus", false, "print metrics for node_exporter's textfile collector")
	return cmd
}

func (c *rolloutCommand) printStatus(cmd *cobra.Command) error {
	if err := exclusive(cmd, "json", "prometheus"); err != nil {
		return err
	}
	status, err := rollout.ReadStatus(cmd.Context(), os.LookupEnv, control.Client{Timeout: 5 * time.Second}.Reservations)
	var printed []byte
	switch {
	case c.json:
		// Strings, numbers and times always encode.
		printed, _ = json.MarshalIndent(status, "", "  ")
		printed = append(printed, '\n')
	case c.prometheus:
		printed = rolloutMetrics(status, err)
	case err == nil || len(status.RollOuts) > 0:
		printed = []byte(status.Text())
	}
	return cmp.Or(emit(cmd, printed), err, errorFor(status.Need()))
}

func errorFor(need rollout.Need) error {
	return map[rollout.Need]error{rollout.NeedsRepair: errFound, rollout.NeedsDecision: errWaits}[need]
}

func (c *rolloutCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return c.printStatus(cmd)
	}
	if c.json || c.prometheus {
		return errors.New("--json and --prometheus are for the list of all roll-outs; give no ID")
	}
	call := rollout.Call{ID: args[0], Env: os.LookupEnv, Out: cmd.OutOrStdout(), Connect: rollout.Connect}
	if len(args) > 1 {
		call.Action = rollout.Action(args[1])
	}
	if len(args) > 2 || !slices.Contains([]rollout.Action{rollout.GoOn, rollout.Back, rollout.Accept, rollout.Halt}, call.Action) {
		return errors.New("a roll-out takes one argument at most: stop, back or accept")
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
