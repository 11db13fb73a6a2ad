package main

import (
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/internal/node/prolog"
	"gresgen/internal/notice"
	"gresgen/internal/text"
)

func newTaskProlog() *cobra.Command {
	var probe liveProbe
	cmd := &cobra.Command{
		Use:   "task-prolog",
		Short: "Give MIG jobs their UUIDs, from Slurm's TaskProlog",
		Long: `Print the line that sets CUDA_VISIBLE_DEVICES to the UUIDs of a task's MIG slices.
It needs ConstrainDevices=yes, prints nothing for any other task, and always exits 0.
If it cannot do its job, it prints a line that tells the job so. Where "gresgen link" has
run since the last MIG change, it answers without starting the driver.`,
		Example: `  # a line in your TaskProlog, which must exist on every node:
  gresgen task-prolog || true`,
		Args:              cobra.ArbitraryArgs,
		PersistentPreRunE: func(*cobra.Command, []string) error { return nil },
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := noArgs(cmd, args); err != nil {
				return tellJob(cmd, err)
			}
			return tellJob(cmd, exportUUIDs(cmd, &probe))
		},
	}
	cmd.SetFlagErrorFunc(tellJob)
	group(cmd, whichNode, func(set *pflag.FlagSet) { probe.addFlags(set, 5*time.Second) })
	return cmd
}

// tellJob turns an error into a message, since a TaskProlog that fails kills its task.
// Slurm discards a TaskProlog's stderr, and passes on only stdout's lines that start with "print".
func tellJob(cmd *cobra.Command, err error) error {
	if err != nil {
		message := "CUDA_VISIBLE_DEVICES is left as it is, so MIG slices may not work: " + err.Error()
		say(cmd, notice.Warning, message)
		_ = emit(cmd, []byte("print gresgen: "+text.Line(message)+"\n"))
	}
	return nil
}

func exportUUIDs(cmd *cobra.Command, probe *liveProbe) error {
	ctx, cancel := probe.deadline(cmd)
	defer cancel()
	task := prolog.Task{
		Visible:     os.Getenv("CUDA_VISIBLE_DEVICES"),
		StepDevices: os.Getenv("SLURM_GPUS_ON_NODE"),
		Node:        os.Getenv("SLURMD_NODENAME"),
	}
	task.SlurmConf, _ = systemOf(cmd).FindSlurmConf()
	uuids, err := prolog.UUIDs(ctx, task, probe.options)
	if len(uuids) == 0 {
		return err
	}
	return emit(cmd, []byte("export CUDA_VISIBLE_DEVICES="+text.Line(strings.Join(uuids, ","))+"\n"))
}
