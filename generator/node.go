package generator

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// nodePlan is one node's plan while it is made.
type nodePlan struct {
	inv    *inventory.Inventory
	policy *Policy
	layout inventory.Layout

	// devices are in bus order. scheduled are some of them, in Slurm's order once
	// the types are known.
	devices   []*device
	scheduled []*device

	lines   []Line
	gres    slurm.Gres
	notices []Notice
}

type device struct {
	Device
	source inventory.Device
}

// Survey returns each device with what the policy does to it. Unlike Generate it
// goes on as far as it can, and returns what it has beside the error.
func Survey(inv *inventory.Inventory, policy Policy) ([]Device, []Notice, error) {
	if err := cmp.Or(inv.Validate(), policy.Validate()); err != nil {
		return nil, nil, err
	}
	n := &nodePlan{inv: inv, policy: &policy}
	untrusted := n.trust()
	err := n.plan()
	if _, empty := errors.AsType[*HardwareError](err); empty && untrusted != nil {
		err = nil
	}
	return n.publicDevices(), n.notices, errors.Join(untrusted, err)
}

func (n *nodePlan) plan() error {
	for _, step := range [...]func() error{n.choose, n.nameTypes, n.order, n.place, n.addGPULines, n.addShares, n.addFence, n.addAttrs} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (n *nodePlan) warn(format string, args ...any) {
	n.notices = append(n.notices, Notice{Warning, text.Line(fmt.Sprintf(format, args...))})
}

func (n *nodePlan) hint(message string) { n.notices = append(n.notices, Notice{Hint, message}) }

// add writes a line and counts it in Gres=.
func (n *nodePlan) add(line Line, count uint64) {
	n.lines = append(n.lines, line)
	n.gres.Add(slurm.GresEntry{Name: line.Name, Type: line.Type, Count: count, NoConsume: line.Flags == countOnly})
}

// line starts a line for the device's files.
func (d *device) line(name string) Line {
	if d.source.Slice == nil {
		return Line{Name: name, File: d.Files[0], PCI: d.PCI}
	}
	return Line{Name: name, MultipleFiles: strings.Join(d.Files, ","), PCI: d.PCI}
}

func (n *nodePlan) addGPULines() error {
	flags := cmp.Or(strings.Join(slurm.ParseFlags(strings.Join(n.policy.GPUFlags, ",")).Names(), ","), "nvidia_gpu_env")
	sliced := false
	for _, d := range n.scheduled {
		sliced = sliced || d.source.Slice != nil
	}
	withUUIDs := sliced && slurm.Version(n.policy.SlurmVersion) >= slurm.V2611
	if withUUIDs {
		flags += ",env_uuid"
	} else if sliced {
		n.hint("explicit lines give MIG jobs numbers in CUDA_VISIBLE_DEVICES, which breaks jobs with several slices; " +
			"run `gresgen task-prolog` from Slurm's TaskProlog to give them UUIDs")
	}
	n.lines = make([]Line, 0, len(n.devices))
	for _, d := range n.scheduled {
		line := d.line(slurm.GPU)
		line.Type, line.Cores, line.Links, line.Flags = d.Type, d.Cores, d.Links, flags
		if withUUIDs {
			line.UUID = d.UUID
		}
		n.add(line, 1)
	}
	return nil
}

func (n *nodePlan) sources() []inventory.Device {
	sources := make([]inventory.Device, len(n.scheduled))
	for i, d := range n.scheduled {
		sources[i] = d.source
	}
	return sources
}

func (n *nodePlan) publicDevices() []Device {
	devices := make([]Device, len(n.devices))
	for i, d := range n.devices {
		devices[i] = d.Device
	}
	return devices
}

// nodeLine returns the node line without its names.
func (n *nodePlan) nodeLine() Node {
	// A margin lets like nodes merge, and survives a kernel that keeps more for itself.
	memory := n.inv.MemoryMiB * 97 / 100
	if memory >= 1024 {
		memory -= memory % 1024
	}
	return Node{
		Needs: Needs{
			Gres: n.gres.String(), Sockets: n.layout.Sockets, CoresPerSocket: n.layout.CoresPerSocket,
			SlurmdParameters: slurm.SocketParameter[n.policy.SocketModel],
			ConstrainDevices: len(n.lines) > 0 && !slurm.InCUDAOrder(n.sources(), n.inv),
		},
		CPUs: n.layout.CPUs(), ThreadsPerCore: n.layout.ThreadsPerCore, RealMemory: memory,
	}
}

func hardware(d inventory.Device) Hardware {
	gpu := d.GPU
	h := Hardware{
		Model: text.Line(gpu.Model), PCI: gpu.PCI, Minor: gpu.Minor, Files: d.Files(), UUID: d.UUID(), Profile: d.Profile(),
		Architecture: text.Line(gpu.Architecture), ComputeCapability: text.Line(gpu.ComputeCapability),
	}
	if d.Slice == nil {
		h.MemoryGiB, h.CUDACores, h.MPS = (gpu.MemoryMiB+1023)/1024, gpu.CUDACores, gpu.MPS
	} else if m := slurm.ProfileForm.FindStringSubmatch(h.Profile); m != nil && len(m[3]) < 7 {
		h.MemoryGiB, _ = strconv.Atoi(m[3])
	}
	return h
}
