// Package prolog finds the UUIDs of the MIG slices that a Slurm task was given.
package prolog

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gresgen/generator/probe"
	"gresgen/internal/node/links"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Task is what Slurm has told a task.
type Task struct {
	// Visible is CUDA_VISIBLE_DEVICES. SLURM_STEP_GPUS does not help: under --gpus-per-task it is 0 for every task.
	Visible string
	// StepDevices is SLURM_GPUS_ON_NODE.
	StepDevices string
	// Node is SLURMD_NODENAME, and SlurmConf is "" if there is none.
	Node, SlurmConf string
}

// UUIDs returns what CUDA_VISIBLE_DEVICES should list, or nothing if it is right as it is.
func UUIDs(ctx context.Context, task Task, options probe.Options) ([]string, error) {
	granted := numbers(task.Visible)
	if granted == nil || links.HasNoSlices(options.Root) {
		return nil, nil
	}
	devices, err := usableDevices(ctx, options)
	if err != nil {
		return nil, err
	}
	seesSlices := slices.ContainsFunc(devices, func(d links.Device) bool { return d.IsSlice })
	seen := len(devices)
	// A device that is in no GRES is open to every task, and is never one that Slurm has granted.
	if seen != len(granted) {
		devices = task.scheduled(options.Root, devices)
	}
	if !seesSlices && len(devices) == seen {
		return nil, nil
	}
	own, err := task.pick(granted, devices)
	var uuids []string
	for _, d := range own {
		uuids = append(uuids, d.UUID)
	}
	return uuids, err
}

// numbers reads the variable as explicit lines set it, and returns nil for anything else.
func numbers(list string) (all []int) {
	for field := range strings.SplitSeq(list, ",") {
		number, err := strconv.ParseUint(field, 10, 16)
		if err != nil {
			return nil
		}
		all = append(all, int(number))
	}
	return all
}

// usableDevices returns what the task's device cgroup allows. NVML can take seconds
// to start, so it is asked only if `gresgen link` has left no record that is still true.
func usableDevices(ctx context.Context, options probe.Options) ([]links.Device, error) {
	if recorded, isTrue := links.Recorded(options.Root); isTrue {
		return slices.DeleteFunc(recorded, func(d links.Device) bool { return !mayUse(options.Root, d) }), nil
	}
	visible, err := probe.Visible(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%w; an admin can run `gresgen link` here, so that the driver need not be asked", err)
	}
	devices := make([]links.Device, len(visible))
	for i, d := range visible {
		devices[i] = links.DeviceOf(d)
	}
	return devices, nil
}

// scheduled returns the devices that have a gpu line, or all if the node's lines cannot be read.
// It leaves slurm.conf unread, since that can be large and a task must not wait.
func (t Task) scheduled(root string, devices []links.Device) []links.Device {
	dir := filepath.Dir(t.SlurmConf)
	conf, err := slurm.ReadGresConf(slurm.Files{}, filepath.Join(dir, "gres.conf"), dir, slurm.LastKnown())
	if t.SlurmConf == "" || err != nil {
		return devices
	}
	follow := func(file string) string {
		target, _ := filepath.EvalSymlinks(filepath.Join(root, file))
		return target
	}
	hasLine := map[string]bool{}
	for _, line := range slurm.LinesOf(conf.For(t.Node), slurm.GPU) {
		for _, file := range line.Files {
			hasLine[follow(file)] = true
		}
	}
	if len(hasLine) == 0 {
		return devices
	}
	return slices.DeleteFunc(devices, func(d links.Device) bool { return !hasLine[follow(d.Files[len(d.Files)-1])] })
}

// mayUse asks the kernel without opening the files, since opening a GPU starts it.
func mayUse(root string, d links.Device) bool {
	const readable = 4
	return !slices.ContainsFunc(d.Files, func(file string) bool {
		return syscall.Access(filepath.Join(root, file), readable) != nil
	})
}

// pick returns the task's own devices among those that it may use.
func (t Task) pick(granted []int, usable []links.Device) ([]links.Device, error) {
	if len(usable) == len(granted) {
		return usable, nil
	}
	// Under --gres-flags=allow-task-sharing every task may use all of the step's devices,
	// and Slurm's numbers count among those. All tasks see the same list, so each gets its own.
	seesWholeStep := t.StepDevices == strconv.Itoa(len(usable)) && slices.Max(granted) < len(usable)
	if !seesWholeStep {
		return nil, fmt.Errorf("the task can see %s, but was granted %d; "+
			"an admin should set ConstrainDevices=yes, and put every device in a GRES",
			text.Count(len(usable), "device"), len(granted))
	}
	own := make([]links.Device, len(granted))
	for i, number := range granted {
		own[i] = usable[number]
	}
	return own, nil
}
