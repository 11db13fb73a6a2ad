// Package sim simulates GPU nodes for tests: an NVML library written in C, and
// the /proc, /sys and /dev trees that go with it. It shares no code with the
// product, so that a test's expected values come only from the description.
//
// The descriptions in nodes/ follow public reports of such machines, with gaps
// filled by plausible values. None is a capture of one machine.
package sim

import (
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

//go:embed nodes/*.json cases/*.json c/*.c
var files embed.FS

// Node describes a machine, and what is wrong with it.
type Node struct {
	Name   string `json:"name"`
	About  string `json:"about"`
	Driver string `json:"driver"`
	// MemoryMiB is the host's own memory.
	MemoryMiB int `json:"memory_mib"`
	// NUMAGPUMemoryMiB is what the driver of a GH200 adds to the system, as a NUMA node for each GPU.
	NUMAGPUMemoryMiB int `json:"numa_gpu_memory_mib"`
	CPU              CPU `json:"cpu"`
	// GPUs are in NVML's order, which is PCI order.
	GPUs []GPU `json:"gpus"`

	Host     string    `json:"-"`
	Failures []Failure `json:"-"`
	// Serial changes every UUID, and nothing else.
	Serial string `json:"-"`
	// Lacks lists symbols that the library does not export.
	Lacks []string `json:"-"`
	// NamelessSlices gives each slice the name of its parent, as old drivers do.
	NamelessSlices bool `json:"-"`
	// Confined hides what the device cgroup denies below the real /dev.
	Confined bool `json:"-"`
}

// GPU describes one GPU.
type GPU struct {
	Name              string `json:"name"`
	PCI               string `json:"pci"`
	Minor             int    `json:"minor"`
	Architecture      string `json:"architecture"`
	ComputeCapability string `json:"compute_capability"`
	// MemoryMiB is 0 where NVML answers NOT_SUPPORTED.
	MemoryMiB int `json:"memory_mib"`
	CUDACores int `json:"cuda_cores"`
	// CPUs is the affinity, in Linux CPU numbers.
	CPUs string `json:"cpus"`
	// NVLinks counts links by their far end. An address that is not a GPU is a switch.
	NVLinks       map[string]int `json:"nvlinks"`
	DisplayActive bool           `json:"display_active"`
	MIGCapable    bool           `json:"mig_capable"`
	// MIG is not nil when MIG mode is on.
	MIG []Slice `json:"mig"`

	MIGPending bool  `json:"-"`
	State      State `json:"-"`
	// Recovery is NVML's number for the action that the driver asks for. 1 is a reset, and 2 a reboot.
	Recovery int `json:"-"`
}

// Slice describes one MIG device.
type Slice struct {
	Profile   string `json:"profile"`
	GI        int    `json:"gi"`
	CI        int    `json:"ci"`
	MemoryMiB int    `json:"memory_mib"`
	// Index is the MIG index, where it is not the position.
	Index  *int `json:"index"`
	Hidden bool `json:"-"`
}

// State is the condition of a GPU.
type State int

// The states of a GPU.
const (
	Working State = iota
	Lost          // counted by NVML, but its handle fails
	Hidden        // left out by NVML, as under a device cgroup or after RmInitAdapter failed
	Denied        // the same on very old drivers: its handle gives NO_PERMISSION
	Unbound       // on the bus, with no driver
	VFIO          // on the bus, reserved for a virtual machine
)

// Failure makes an NVML function fail, for the GPU at one position or for AnyGPU.
type Failure struct {
	Function string
	GPU      int
	Code     Code
}

// AnyGPU makes a Failure apply to every call.
const AnyGPU = -1

// Code is an nvmlReturn_t, or a way for the call not to return.
type Code int

// The codes that tests inject.
const (
	Slow            Code = -3 // succeeds after 2 seconds
	Crash           Code = -2
	Hang            Code = -1
	NotSupported    Code = 3
	NoPermission    Code = 4
	DriverNotLoaded Code = 9
	GPUIsLost       Code = 15
	VersionMismatch Code = 18
	Unknown         Code = 999
)

// Names lists the described nodes.
func Names() []string {
	entries, _ := files.ReadDir("nodes")
	var names []string
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".json"))
	}
	return names
}

// Load returns a fresh copy of a described node, as the host node1. Besides those
// in Names, there are the small made-up nodes in cases/nodes.json, such as "quad".
func Load(name string) *Node {
	node := &Node{}
	if slices.Contains(Names(), name) {
		decodeFrom(files, "nodes/"+name+".json", node)
	} else {
		var plain []*Node
		decodeFrom(files, "cases/nodes.json", &plain)
		node = plain[slices.IndexFunc(plain, func(n *Node) bool { return n.Name == name })]
	}
	node.Host = "node1"
	return node
}

func decodeFrom[T any](from embed.FS, name string, into *T) {
	data, err := from.ReadFile(name)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		panic(err)
	}
}

// Device is a whole GPU or a slice, with the files and UUID that it must have.
type Device struct {
	GPU     *GPU
	Profile string
	Files   []string
	UUID    string
}

// Devices returns what the node can offer, in bus order.
func (n *Node) Devices() []Device {
	var devices []Device
	for i := range n.GPUs {
		gpu := &n.GPUs[i]
		if gpu.MIG == nil {
			devices = append(devices, Device{GPU: gpu, Files: []string{gpu.File()}, UUID: n.uuid(gpu, nil)})
		}
		for _, s := range gpu.MIG {
			gi, ci := capMinors(gpu.Minor, s.GI, s.CI)
			devices = append(devices, Device{
				GPU:     gpu,
				Profile: s.Profile,
				Files:   []string{gpu.File(), capFile(gi), capFile(ci)},
				UUID:    n.uuid(gpu, &s),
			})
		}
	}
	return devices
}

// DeviceFiles returns every GPU and cap file of the node, sorted.
func (n *Node) DeviceFiles() []string {
	var all []string
	for _, gpu := range n.GPUs {
		if gpu.boundToDriver() {
			all = append(all, gpu.File())
		}
	}
	for _, d := range n.Devices() {
		all = append(all, d.Files[1:]...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// File returns the GPU's device file.
func (g *GPU) File() string { return "/dev/nvidia" + strconv.Itoa(g.Minor) }

func (g *GPU) boundToDriver() bool { return g.State != Unbound && g.State != VFIO }

// UUID returns the UUID of a whole GPU.
func (n *Node) UUID(gpu *GPU) string { return n.uuid(gpu, nil) }

func (n *Node) uuid(gpu *GPU, s *Slice) string {
	kind := "GPU"
	seed := n.Host + n.Serial + gpu.PCI
	if s != nil {
		kind = "MIG"
		seed = fmt.Sprint(seed, s.GI, s.CI)
	}
	h := sha256.Sum256([]byte(seed))
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", kind, h[:4], h[4:6], h[6:8], h[8:10], h[10:16])
}

// The driver numbers its caps GPU by GPU. Each GPU instance has one cap, followed
// by one for each compute instance.
const (
	firstGPUCap         = 3 // after "config" and "monitor"
	maxGPUInstances     = 15
	maxComputeInstances = 8
	capsPerGPUInstance  = 1 + maxComputeInstances
	capsPerGPU          = maxGPUInstances * capsPerGPUInstance
)

// capMinors returns the minor numbers of a slice's two cap files.
func capMinors(minor, gi, ci int) (giCap, ciCap int) {
	giCap = firstGPUCap + capsPerGPU*minor + capsPerGPUInstance*gi
	return giCap, giCap + 1 + ci
}

func capFile(minor int) string { return "/dev/nvidia-caps/nvidia-cap" + strconv.Itoa(minor) }
