package generator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

const bothShares = "MPS and shards cannot be used in one cluster, " +
	"since Slurm then gives the jobs of one of them no CUDA_VISIBLE_DEVICES; choose one"

// Validate reports what is wrong with the policy on any hardware.
func (p *Policy) Validate() error {
	return cmp.Or(
		p.validateNames(),
		oneOf(p.TypeStyle, TypeAutoDetect, TypeShort, TypeNone),
		oneOf(p.SocketModel, inventory.SocketPackage, inventory.SocketNUMA, inventory.SocketL3),
		oneOf(p.MPSSharing, SharingOne, SharingAll),
		oneOf(p.DeviceNames, NamesMinor, NamesStable),
		validateGPUFlags(p.GPUFlags),
		p.validateShares(),
		p.validateAttrs(),
	)
}

func (p *Policy) validateNames() error {
	if p.Fence != "" && p.Fence != FenceOff {
		if err := validateGresName(p.Fence); err != nil {
			return err
		}
	}
	if p.NodeName != "" {
		if _, err := hostlist.Names(p.NodeName); err != nil {
			return err
		}
	}
	if p.FeaturePrefix != "" {
		if err := validateFeatureName(p.FeaturePrefix); err != nil {
			return err
		}
	}
	for _, typ := range p.TypeOrder {
		if err := slurm.ValidateType(typ); err != nil {
			return err
		}
	}
	return nil
}

func (p *Policy) validateShares() error {
	mps := slices.IndexFunc(p.MPS, ShareRule.givesShares)
	shards := slices.IndexFunc(p.Shards, ShareRule.givesShares)
	if mps >= 0 && shards >= 0 {
		return fmt.Errorf("%s and %s: %s", p.MPS[mps].Origin, p.Shards[shards].Origin, bothShares)
	}
	return nil
}

func (p *Policy) validateAttrs() error {
	taken := []string{p.fence(), slurm.GPU, slurm.MPS, slurm.Shard}
	for _, attr := range p.Attrs {
		if err := validateGresName(attr.name); err != nil {
			return fmt.Errorf("%s: %w", attr.Origin, err)
		}
		clash := slices.IndexFunc(taken, func(other string) bool {
			return slurm.ID(strings.ToLower(other)) == slurm.ID(strings.ToLower(attr.name))
		})
		// An attribute may be given again, to replace its value.
		const fence = 0
		replacesItself := clash > fence && taken[clash] == attr.name
		if clash >= 0 && !replacesItself {
			return fmt.Errorf("%s: Slurm cannot tell %s from the GRES %s; choose another name",
				attr.Origin, attr.name, taken[clash])
		}
		taken = append(taken, attr.name)
	}
	return nil
}

func oneOf[S ~string](value S, choices ...S) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return fmt.Errorf("%s is not one of %s", text.Quote(string(value)), strings.Join(names, ", "))
}

var gresNameForm = text.LazyRegexp(`^[A-Za-z][A-Za-z0-9_-]*$`)

var reservedGresNames = []string{
	slurm.GPU, slurm.MPS, slurm.Shard, "gpumem", "gpuutil", "no_consume", "none", "help", "gres", FenceOff,
}

func validateGresName(name string) error {
	switch {
	case len(name) > 64 || !gresNameForm().MatchString(name):
		return fmt.Errorf("a GRES name cannot be %s; start with a letter, and use up to 64 letters, digits, _ and -",
			text.Quote(name))
	case slices.Contains(reservedGresNames, strings.ToLower(name)):
		return fmt.Errorf("the name %s is reserved; choose another", name)
	}
	return nil
}

func validateGPUFlags(names []string) error {
	for _, name := range names {
		if name == "" {
			return errors.New("a flag is empty")
		}
		if err := oneOf(name, (slurm.AnyEnv | slurm.NoGPUEnv | slurm.Explicit).Names()...); err != nil {
			return err
		}
	}
	if slurm.ParseFlags(strings.Join(names, ",")).IsContradictory() {
		return errors.New("no_gpu_env cannot be given with another environment flag")
	}
	return nil
}
