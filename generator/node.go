package generator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// nodePlan is one node's plan while it is made.
type nodePlan struct {
	inv    *inventory.Inventory
	policy *Policy
	layout inventory.Layout
	// spell turns the driver's name for a file into the one that the lines use.
	spell func(file string) string

	// devices are in bus order. scheduled are some of them, in the order of their
	// lines once the types are known.
	devices   []*device
	scheduled []*device

	lines    []Line
	gres     slurm.Gres
	features []string
	notices  []Notice
	usage    selector.Usage
}

func newNodePlan(inv *inventory.Inventory, policy Policy) *nodePlan {
	n := &nodePlan{inv: inv, policy: &policy}
	n.prepareSelectors()
	return n
}

type device struct {
	Device
	source inventory.Device
}

func (d *device) isSlice() bool { return d.source.Slice != nil }

// Survey returns each device with what the policy does to it. Unlike Generate it
// goes on as far as it can, and returns what it has beside the error.
func Survey(inv *inventory.Inventory, policy Policy) ([]Device, []Notice, error) {
	if err := cmp.Or(inv.Validate(), policy.Validate()); err != nil {
		return nil, nil, err
	}
	n := newNodePlan(inv, policy)
	distrust := n.reasonsToDistrust()
	err := n.plan()
	// That nothing is left to schedule only follows from the faults.
	if _, nothingLeft := errors.AsType[*HardwareError](err); nothingLeft && distrust != nil {
		err = nil
	}
	for _, warning := range n.usage.Warnings() {
		n.warn("%s", warning)
	}
	return n.publicDevices(), n.notices, errors.Join(distrust, err)
}

func (n *nodePlan) plan() error {
	n.spell = n.policy.spelling().Speller(n.inv)
	steps := []func() error{
		n.choose, n.nameTypes, n.order, n.place, n.addGPULines, n.addShares, n.addFence, n.addAttrs, n.addFeatures,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (n *nodePlan) warn(format string, args ...any) {
	n.notify(Notice{Level: Warning, Text: text.Line(fmt.Sprintf(format, args...))})
}

func (n *nodePlan) hint(message string) { n.notify(Notice{Level: Hint, Text: message}) }

func (n *nodePlan) notify(notice Notice) {
	if !slices.Contains(n.notices, notice) {
		n.notices = append(n.notices, notice)
	}
}

// add writes a line and counts it in Gres=.
func (n *nodePlan) add(line Line, count uint64) {
	n.lines = append(n.lines, line)
	n.gres.Add(slurm.GresEntry{Name: line.Name, Type: line.Type, Count: count, NoConsume: line.Flags == countOnly})
}

func (n *nodePlan) spelledFiles(d *device) []string {
	files := make([]string, len(d.Files))
	for i, file := range d.Files {
		files[i] = n.spell(file)
	}
	return files
}

// lineFor starts a line for the device's files.
func (n *nodePlan) lineFor(d *device, name string) Line {
	files := strings.Join(n.spelledFiles(d), ",")
	if d.isSlice() {
		return Line{Name: name, MultipleFiles: files, PCI: d.PCI}
	}
	return Line{Name: name, File: files, PCI: d.PCI}
}

func (n *nodePlan) schedulesSlices() bool { return slices.ContainsFunc(n.scheduled, (*device).isSlice) }

func (n *nodePlan) addGPULines() error {
	flags := slurm.NVIDIAEnv
	if len(n.policy.GPUFlags) > 0 {
		flags = slurm.ParseFlags(strings.Join(n.policy.GPUFlags, ","))
	}
	flagList := strings.Join(flags.Names(), ",")
	// A slice's UUID changes with its instance ids, which stable names must survive.
	withUUIDs := n.schedulesSlices() && n.policy.version().Has(slurm.ReadsUUIDs) && n.policy.DeviceNames != NamesStable
	if withUUIDs {
		flagList += ",env_uuid"
	} else if n.schedulesSlices() {
		n.hint("explicit lines give MIG jobs numbers in CUDA_VISIBLE_DEVICES, which breaks jobs with several slices; " +
			"run `gresgen task-prolog` from Slurm's TaskProlog to give them UUIDs")
	}
	n.lines = make([]Line, 0, len(n.devices))
	for _, d := range n.scheduled {
		line := n.lineFor(d, slurm.GPU)
		line.Type = d.Type
		line.Cores = d.Cores
		line.Links = d.Links
		line.Flags = flagList
		if withUUIDs {
			line.UUID = d.UUID
		}
		n.add(line, 1)
	}
	return nil
}

// autoDetect returns the value of the node's AutoDetect=.
func (n *nodePlan) autoDetect() string {
	if n.policy.KeepNVML && len(n.scheduled) > 0 {
		return string(slurm.DetectNVML)
	}
	return string(slurm.DetectOff)
}

// numbered returns the scheduled devices by their Index.
func (n *nodePlan) numbered() []inventory.Device {
	sources := make([]inventory.Device, len(n.scheduled))
	for _, d := range n.scheduled {
		sources[d.Index] = d.source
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
	// A margin lets identical nodes merge, and survives a kernel that keeps more for itself.
	memory := n.inv.MemoryMiB * 97 / 100
	if memory >= 1024 {
		memory -= memory % 1024
	}
	return Node{
		Needs: Needs{
			Gres:             n.gres.String(),
			Sockets:          n.layout.Sockets,
			CoresPerSocket:   n.layout.CoresPerSocket,
			SlurmdParameters: n.policy.counting().Parameters(),
			ConstrainDevices: len(n.lines) > 0 && !slurm.InCUDAOrder(n.numbered(), n.inv),
		},
		CPUs:           n.layout.CPUs(),
		ThreadsPerCore: n.layout.ThreadsPerCore,
		RealMemory:     memory,
		Features:       n.features,
	}
}

func hardware(d inventory.Device) Hardware {
	h := Hardware{
		Model:             text.Line(d.GPU.Model),
		PCI:               d.GPU.PCI,
		Minor:             d.GPU.Minor,
		Files:             d.Files(),
		UUID:              d.UUID(),
		Profile:           d.Profile(),
		Architecture:      text.Line(d.GPU.Architecture),
		ComputeCapability: text.Line(d.GPU.ComputeCapability),
		MemoryGiB:         gpuname.MemoryGiB(d),
	}
	if d.Slice == nil {
		h.CUDACores = d.GPU.CUDACores
		h.MPS = d.GPU.MPS
	}
	return h
}
