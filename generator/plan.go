// Package generator turns a node's inventory and a site's policy into a Plan:
// every line that Slurm's files need, decided but not yet laid out. It does no I/O.
package generator

import (
	"cmp"
	"strings"

	"gresgen/generator/inventory"
)

// Plan is the data of every template, and the JSON of --format json.
type Plan struct {
	// Generator is "gresgen", and Version is that of the JSON form.
	Generator string `json:"generator"`
	Version   int    `json:"version"`
	// Example names the built-in inventory that the plan describes, if any.
	Example string `json:"example,omitempty"`
	// Fleet says that the plan merges inventories.
	Fleet bool `json:"fleet"`
	// GresTypes and AccountingTRES are the values for slurm.conf's GresTypes=
	// and AccountingStorageTRES=.
	GresTypes      []string `json:"gres_types"`
	AccountingTRES []string `json:"accounting_tres"`
	// Nodes are slurm.conf's node lines, and Groups are gres.conf's parts. Nodes
	// with one node line can still be in different groups.
	Nodes  []Node  `json:"nodes"`
	Groups []Group `json:"groups"`
	// Notices are for the person who runs gresgen.
	Notices []Notice `json:"-"`
}

// Needs is what a node's gres.conf lines rely on in Slurm's other files.
type Needs struct {
	Gres             string `json:"gres"`
	Sockets          int    `json:"sockets"`
	CoresPerSocket   int    `json:"cores_per_socket"`
	SlurmdParameters string `json:"slurmd_parameters,omitempty"`
	ConstrainDevices bool   `json:"constrain_devices"`
}

// Node is a node line of slurm.conf.
type Node struct {
	// NodeName is Hosts as a hostlist.
	NodeName string   `json:"node_name"`
	Hosts    []string `json:"hosts"`
	Needs
	CPUs           int `json:"cpus"`
	ThreadsPerCore int `json:"threads_per_core"`
	RealMemory     int `json:"real_memory"`
	// Features are the values for Features=, each with its prefix.
	Features []string `json:"features,omitempty"`
}

// Group is the nodes whose gres.conf lines are equal.
type Group struct {
	// NodeName is Hosts as a hostlist, or empty if the lines carry no NodeName=.
	NodeName string   `json:"node_name,omitempty"`
	Hosts    []string `json:"hosts"`
	Needs
	// AutoDetect is the value for that key: "off", or "nvml" to keep Slurm's NVML plugin.
	AutoDetect string `json:"auto_detect"`
	// StableNames says that the lines name the links that `gresgen link` creates.
	StableNames bool `json:"stable_names,omitempty"`
	// Devices are the first host's, in bus order, with the unavailable ones
	// last. They have no UUIDs if the group has several hosts.
	Devices []Device `json:"devices"`
	Lines   []Line   `json:"lines"`
}

// Line is a line of gres.conf. Each field is its key's value, or empty.
type Line struct {
	Name          string `json:"name"`
	Type          string `json:"type,omitempty"`
	File          string `json:"file,omitempty"`
	MultipleFiles string `json:"multiple_files,omitempty"`
	Count         string `json:"count,omitempty"`
	Cores         string `json:"cores,omitempty"`
	Links         string `json:"links,omitempty"`
	UUID          string `json:"uuid,omitempty"`
	Flags         string `json:"flags,omitempty"`
	// PCI is the address of the line's device, for its comment.
	PCI inventory.PCIAddress `json:"pci,omitempty"`
	// Comment says what an attribute's count stands for.
	Comment string `json:"comment,omitempty"`
}

// String returns the line as gres.conf has it, without NodeName=.
func (l Line) String() string {
	pairs := []struct{ key, value string }{
		{" Type=", l.Type},
		{" File=", l.File},
		{" MultipleFiles=", l.MultipleFiles},
		{" Count=", l.Count},
		{" Cores=", l.Cores},
		{" Links=", l.Links},
		{" UUID=", l.UUID},
		{" Flags=", l.Flags},
		{" # ", cmp.Or(string(l.PCI), l.Comment)},
	}
	var text strings.Builder
	text.Grow(128)
	text.WriteString("Name=" + l.Name)
	for _, pair := range pairs {
		if pair.value != "" {
			text.WriteString(pair.key)
			text.WriteString(pair.value)
		}
	}
	return text.String()
}

// Hardware is what is known about a whole GPU or a slice. A fact that is not
// known is zero.
type Hardware struct {
	Model             string               `json:"model"`
	PCI               inventory.PCIAddress `json:"pci"`
	Minor             int                  `json:"minor"`
	Files             []string             `json:"files"`
	UUID              string               `json:"uuid,omitempty"`
	Profile           string               `json:"profile,omitempty"`
	Architecture      string               `json:"architecture,omitempty"`
	ComputeCapability string               `json:"compute_capability,omitempty"`
	// MemoryGiB is rounded up; a slice has the size in its profile's name.
	MemoryGiB int                `json:"memory_gib,omitempty"`
	CUDACores int                `json:"cuda_cores,omitempty"`
	MPS       inventory.MPSClass `json:"mps,omitempty"`
}

// Device is a whole GPU or a slice, and what the policy does with it.
type Device struct {
	Hardware
	State State `json:"state"`
	// Reason says why a device is not scheduled.
	Reason string `json:"reason,omitempty"`
	// Index is Slurm's number for a scheduled device, and -1 for any other.
	Index int    `json:"index"`
	Type  string `json:"type,omitempty"`
	Cores string `json:"cores,omitempty"`
	Links string `json:"links,omitempty"`
	// Shares is the device's count of mps or shard.
	Shares int `json:"shares,omitempty"`
}

// State is what becomes of a device.
type State string

// The states of a device.
const (
	Scheduled   State = "scheduled"
	Fenced      State = "fenced"
	Excluded    State = "excluded" // and not fenced
	Unavailable State = "unavailable"
)

// Notice is something that the user should know about a plan that is right.
type Notice struct {
	Level Level
	Text  string
}

// Level is how much a notice matters.
type Level string

// The levels of a notice.
const (
	Warning Level = "warning"
	Hint    Level = "hint"
)

// HardwareError says that a node cannot be trusted. Any other error from this
// package is about the policy or the inventory.
type HardwareError struct{ Cause, Remedy string }

func (e *HardwareError) Error() string { return e.Cause + "; " + e.Remedy }
