package generator

import (
	"cmp"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/slurm"
)

// Policy says how a node's GPUs are offered. Its fields follow the flags of the
// same names, and the zero value is the command's default.
type Policy struct {
	// Expect is the number of physical GPUs that must answer, if it is not 0.
	Expect          int
	SkipUnavailable bool
	AllowEmpty      bool

	Exclude []Selector
	// Include wins over Exclude, and over the default exclusion of display cards.
	Include []Selector
	// Omit leaves devices out of every GRES, unless Exclude or Include picks them.
	Omit []Selector
	// Fence names the GRES that hides excluded devices, or is FenceOff.
	Fence string

	TypeStyle TypeStyle
	Types     []TypeRule
	TypeOrder []string
	// GPUFlags replaces nvidia_gpu_env as the gpu lines' Flags=.
	GPUFlags []string

	SocketModel inventory.SocketModel
	// AllowECores counts Intel's efficiency cores, as SlurmdParameters=allow_ecores does.
	AllowECores bool
	NoCores     bool
	// AllCores keeps a Cores= that names every core.
	AllCores bool
	NoLinks  bool

	MPS        []ShareRule
	Shards     []ShareRule
	MPSSharing Sharing
	// UntypedShares leaves the types off mps and shard.
	UntypedShares bool
	Attrs         []Attr

	DeviceNames DeviceNames
	// KeepNVML leaves AutoDetect=nvml on, only so that Slurm loads its NVML plugin.
	KeepNVML bool

	Features []Feature
	// FeaturePrefix replaces "gpu_" at the start of each feature.
	FeaturePrefix string

	// Devices holds what was chosen for single devices, by their inventory.Device.ID.
	// A selector that picks a device wins over it.
	Devices map[string]Choice

	// NodeName is the name or hostlist to put on each line.
	NodeName string
	// SlurmVersion is the release that will read the result, as the number YYMM
	// (24.11 is 2411), or 0 for any from 22.05 on.
	SlurmVersion int
}

// Choice is what becomes of one device. An empty State or Type leaves that to the rest of the policy.
type Choice struct {
	// State is Scheduled, Fenced or Excluded.
	State       State
	Type        string
	MPS, Shards int
}

// FenceOff leaves excluded devices out of gres.conf, and so open to every job.
const FenceOff = "off"

// TypeStyle is a way to name types. The zero value means TypeAutoDetect.
type TypeStyle string

// The type styles.
const (
	TypeAutoDetect TypeStyle = "autodetect"
	TypeShort      TypeStyle = "short"
	TypeNone       TypeStyle = "none"
)

// Sharing says how many GPUs serve MPS jobs at a time. The zero value leaves it
// to Slurm, which uses one.
type Sharing string

// The kinds of sharing.
const (
	SharingOne Sharing = "one"
	SharingAll Sharing = "all"
)

// DeviceNames is a way to name device files. The zero value means NamesMinor.
type DeviceNames string

// The ways to name device files.
const (
	// NamesMinor is the driver's own names, which follow minors and MIG instance ids.
	NamesMinor DeviceNames = "minor"
	// NamesStable is the links that `gresgen link` creates.
	NamesStable DeviceNames = "stable"
)

func (p *Policy) fence() string { return cmp.Or(p.Fence, slurm.DefaultFence) }

// version returns the Slurm to plan for. Every release accepts what is planned for the newest.
func (p *Policy) version() slurm.Version { return cmp.Or(slurm.Version(p.SlurmVersion), slurm.Newest) }

func (p *Policy) counting() slurm.Counting {
	return slurm.Counting{Model: p.SocketModel, AllowEfficiencyCores: p.AllowECores}
}

func (p *Policy) spelling() devfile.Spelling {
	return devfile.SpellingFor(p.DeviceNames == NamesStable, p.KeepNVML)
}
