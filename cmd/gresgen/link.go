package main

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/node/links"
	"gresgen/internal/notice"
)

func newLink() *cobra.Command {
	var probe liveProbe
	cmd := &cobra.Command{
		Use:   "link",
		Short: "Create the links behind stable device names",
		Long: `Create the symbolic links in /dev/gresgen that --device-names stable relies on, and remove
stale ones. It also records the devices, so that task-prolog need not start the driver.
It reads no config file and none of Slurm's. Run it before each start of slurmd, which follows
the links only then. After a MIG change, run it again before slurmd starts.`,
		Example: `  gresgen link --create-devices
  systemctl enable gresgen-link.service`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runLink(cmd, &probe) },
	}
	group(cmd, whichNode, func(set *pflag.FlagSet) {
		probe.addFlags(set, time.Minute)
		probe.addCreateFlag(set)
	})
	return cmd
}

func runLink(cmd *cobra.Command, probe *liveProbe) error {
	if err := probe.validate(); err != nil {
		return err
	}
	root := probe.options.Root
	// The state is read first, so that a change during the probe makes the record stale.
	state := links.ReadDriverState(root)
	inv := probe.run(cmd)
	preventsLinking := func(fault inventory.Fault) bool { return links.PreventsLinking(root, inv, fault) }
	if err := check.FaultErrors(inv, preventsLinking); err != nil {
		return err
	}
	for _, fault := range inv.Faults {
		if fault.Kind != inventory.FaultNoGPU && !devfile.IsHidden(fault) {
			say(cmd, notice.Warning, fault.Cause()+"; "+fault.Remedy())
		}
	}
	changed, err := links.Update(root, inv, state)
	if err != nil {
		return err
	}
	return emitOutcome(cmd, changed, links.Dir(root))
}
