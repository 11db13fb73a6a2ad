package generator

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/hostlist"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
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
	// Fence names the GRES that hides excluded devices, or is FenceOff.
	Fence string

	TypeStyle TypeStyle
	Types     []TypeRule
	TypeOrder []string
	// GPUFlags replaces nvidia_gpu_env as the gpu lines' Flags=.
	GPUFlags []string

	SocketModel inventory.SocketModel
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

	// NodeName is the name or hostlist to put on each line.
	NodeName string
	// SlurmVersion is the release that will read the result, as the number YYMM
	// (24.11 is 2411), or 0 for any from 22.05 on.
	SlurmVersion int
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
// to Slurm, which takes one.
type Sharing string

// The kinds of sharing.
const (
	SharingOne Sharing = "one"
	SharingAll Sharing = "all"
)

func (p *Policy) fence() string { return cmp.Or(p.Fence, "excluded") }

// for2205 reports whether the policy names Slurm 22.05, which does less with a file.
func (p *Policy) for2205() bool {
	return p.SlurmVersion != 0 && slurm.Version(p.SlurmVersion) < slurm.V2302
}

// Validate reports what is wrong with the policy on any hardware.
func (p *Policy) Validate() error {
	var fenceErr, nameErr error
	if p.fence() != FenceOff {
		fenceErr = validateGresName(p.fence())
	}
	if p.NodeName != "" {
		_, nameErr = nodeNames(p.NodeName)
	}
	if err := cmp.Or(
		fenceErr, nameErr,
		oneOf(p.TypeStyle, TypeAutoDetect, TypeShort, TypeNone),
		oneOf(p.SocketModel, inventory.SocketPackage, inventory.SocketNUMA, inventory.SocketL3),
		oneOf(p.MPSSharing, SharingOne, SharingAll),
		validateGPUFlags(p.GPUFlags),
	); err != nil {
		return err
	}
	for _, typ := range p.TypeOrder {
		if err := slurm.ValidateType(typ); err != nil {
			return err
		}
	}
	if len(p.MPS) > 0 && len(p.Shards) > 0 {
		return fmt.Errorf("%s and %s: %s", p.MPS[0].Origin, p.Shards[0].Origin, bothShares)
	}
	names := map[uint32]string{slurm.ID(p.fence()): p.fence(), slurm.ID(slurm.GPU): slurm.GPU, slurm.ID(slurm.MPS): slurm.MPS, slurm.ID(slurm.Shard): slurm.Shard}
	for _, attr := range p.Attrs {
		if err := validateGresName(attr.name); err != nil {
			return fmt.Errorf("%s: %w", attr.Origin, err)
		}
		id := slurm.ID(strings.ToLower(attr.name))
		if other := names[id]; other != "" && other != attr.name || strings.EqualFold(attr.name, p.fence()) {
			return fmt.Errorf("%s: Slurm cannot tell %s from the GRES %s; choose another name", attr.Origin, attr.name, cmp.Or(other, p.fence()))
		}
		names[id] = attr.name
	}
	return nil
}

const bothShares = "MPS and shards cannot be used in one cluster, since Slurm then gives the jobs of one of them no CUDA_VISIBLE_DEVICES; choose one"

func oneOf[S ~string](value S, choices ...S) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s is not one of %v", text.Quote(string(value)), choices)
}

var gresNameForm = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

func validateGresName(name string) error {
	switch {
	case !gresNameForm.MatchString(name):
		return fmt.Errorf("a GRES name cannot be %s; start with a letter, and use up to 64 letters, digits, _ and -", text.Quote(name))
	case slices.Contains([]string{slurm.GPU, slurm.MPS, slurm.Shard, "gpumem", "gpuutil", "no_consume", "none", "help", "gres", FenceOff}, strings.ToLower(name)):
		return fmt.Errorf("the name %s is reserved; choose another", name)
	}
	return nil
}

func validateGPUFlags(names []string) error {
	if len(names) == 0 {
		return nil
	}
	allowed := (slurm.AnyEnv | slurm.NoGPUEnv | slurm.Explicit).Names()
	for _, name := range names {
		if err := oneOf(cmp.Or(name, " "), allowed...); err != nil {
			return err
		}
	}
	if flags := slurm.ParseFlags(strings.Join(names, ",")); flags.Has(slurm.NoGPUEnv) && flags.Has(slurm.AnyEnv) {
		return fmt.Errorf("no_gpu_env cannot stand beside another environment flag")
	}
	return nil
}

// nodeNames returns the names in a hostlist, sorted and each once.
func nodeNames(list string) ([]string, error) {
	names, err := hostlist.Expand(list)
	if err != nil {
		return nil, err
	}
	// Slurm would also split at white space, but a key with one is not a name.
	if len(names) == 0 || strings.ContainsAny(list, " \t\n") || slices.ContainsFunc(names, func(name string) bool { return !hostlist.ValidName(name) }) {
		return nil, fmt.Errorf("%s is no node name or hostlist such as gpu[01-16]", text.Quote(list))
	}
	slices.SortFunc(names, hostlist.Compare)
	return slices.Compact(names), nil
}
