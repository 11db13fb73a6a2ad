package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/generator/probe"
	"gresgen/internal/text"
)

func newTaskProlog() *cobra.Command {
	var src source
	// A TaskProlog that fails kills its task, so whatever goes wrong is only said.
	forgive := func(cmd *cobra.Command, err error) error {
		if err != nil {
			say(cmd, generator.Warning, "CUDA_VISIBLE_DEVICES is left as it is: "+err.Error())
		}
		return nil
	}
	cmd := &cobra.Command{
		Use:   "task-prolog",
		Short: "Give MIG jobs their UUIDs, from Slurm's TaskProlog",
		Long: `Print the line that sets CUDA_VISIBLE_DEVICES to the UUIDs of a task's MIG slices.
It needs ConstrainDevices=yes, prints nothing for any other task, and always exits 0.`,
		Example: `  # slurm.conf, with the wrapper that the packages install:
  TaskProlog=/usr/libexec/gresgen/task-prolog
  # or a line in your own TaskProlog:
  gresgen task-prolog || true`,
		Args:              cobra.ArbitraryArgs,
		PersistentPreRunE: func(*cobra.Command, []string) error { return nil },
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := noArgs(cmd, args); err != nil {
				return forgive(cmd, err)
			}
			return forgive(cmd, exportUUIDs(cmd, &src))
		},
	}
	cmd.SetFlagErrorFunc(forgive)
	group(cmd, "Which node", func(set *pflag.FlagSet) { src.addProbeFlags(set, 5*time.Second) })
	return cmd
}

// numberList is the variable as explicit lines set it.
var numberList = regexp.MustCompile(`^\d+(,\d+)*$`)

func exportUUIDs(cmd *cobra.Command, src *source) error {
	// SLURM_STEP_GPUS is no guide: under --gpus-per-task it reads 0 for every task.
	granted := os.Getenv("CUDA_VISIBLE_DEVICES")
	if !numberList.MatchString(granted) {
		return nil
	}
	ctx, cancel := src.deadline(cmd)
	defer cancel()
	devices, err := probe.Visible(ctx, src.probe)
	if err != nil || !slices.ContainsFunc(devices, func(d inventory.Device) bool { return d.Slice != nil }) {
		return err
	}
	// The device cgroup is what picks the task's own. Without it, others' are seen too.
	if want := strings.Count(granted, ",") + 1; len(devices) != want {
		return fmt.Errorf("the task can see %s, but was granted %d; set ConstrainDevices=yes", text.Count(len(devices), "device"), want)
	}
	uuids := make([]string, len(devices))
	for i, d := range devices {
		uuids[i] = d.UUID()
	}
	return emit(cmd, []byte("export CUDA_VISIBLE_DEVICES="+text.Line(strings.Join(uuids, ","))+"\n"))
}
