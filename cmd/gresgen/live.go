package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator/inventory"
	"gresgen/generator/probe"
)

// liveProbe is the flags that say how to probe this node.
type liveProbe struct {
	options probe.Options
	timeout time.Duration
	create  bool
}

func (p *liveProbe) addFlags(set *pflag.FlagSet, timeout time.Duration) {
	set.DurationVar(&p.timeout, "timeout", timeout, "give up on a driver that does not respond for this `TIME`")
	set.StringVar(&p.options.Library, "nvml-library", "", "load NVML from `PATH` (default libnvidia-ml.so.1)")
	set.StringVar(&p.options.Root, "root", "", "find /proc, /sys and /dev below `DIR`")
}

// addCreateFlag is for commands without a policy, which has the same option.
func (p *liveProbe) addCreateFlag(set *pflag.FlagSet) {
	set.BoolVar(&p.create, "create-devices", false, "run nvidia-modprobe to create missing device files")
}

func (p *liveProbe) validate() error {
	if p.timeout <= 0 {
		return errors.New("--timeout must be more than 0, such as 60s")
	}
	if info, err := os.Stat(cmp.Or(p.options.Root, "/")); err != nil || !info.IsDir() {
		return fmt.Errorf("--root %s is not a directory", p.options.Root)
	}
	return nil
}

func (p *liveProbe) deadline(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(cmd.Context(), p.timeout, fmt.Errorf("no answer in %s", p.timeout))
}

func (p *liveProbe) run(cmd *cobra.Command) *inventory.Inventory {
	ctx, cancel := p.deadline(cmd)
	defer cancel()
	inv := probe.Run(ctx, p.options)
	if p.create {
		p.createDevices(cmd, inv)
	}
	return inv
}

func (p *liveProbe) createDevices(cmd *cobra.Command, inv *inventory.Inventory) {
	if !slices.ContainsFunc(inv.Faults, func(f inventory.Fault) bool { return f.Kind == inventory.FaultMissingFile }) {
		return
	}
	ctx, cancel := p.deadline(cmd)
	defer cancel()
	probe.CreateDevices(ctx, inv, p.options)
}
