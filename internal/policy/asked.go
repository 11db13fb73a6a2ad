package policy

import (
	"cmp"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/selector"
)

// Switch is an option that is on or off, or was not given.
type Switch int

// The states of a switch.
const (
	Unset Switch = iota
	Off
	On
)

// Or returns whether the switch is on, or the default if it was not given.
func (s Switch) Or(otherwise bool) bool { return s == On || s == Unset && otherwise }

// Asked is what the flags and the config file ask for. A field with its zero value was
// not given. The fields mean the same as those of generator.Policy.
type Asked struct {
	Expect                      int
	SkipUnavailable, AllowEmpty Switch

	Exclude, Include, Omit []generator.Selector
	Fence                  string

	TypeStyle           generator.TypeStyle
	Types               []generator.TypeRule
	TypeOrder, GPUFlags []string

	SocketModel                             inventory.SocketModel
	AllowECores, NoCores, AllCores, NoLinks Switch

	MPS, Shards   []generator.ShareRule
	MPSSharing    generator.Sharing
	UntypedShares Switch
	Attrs         []generator.Attr
	Features      []generator.Feature
	FeaturePrefix string

	DeviceNames  generator.DeviceNames
	KeepNVML     Switch
	NodeName     string
	SlurmVersion int

	// The generator has no use for the others.

	CreateDevices Switch
	// ExcludedAddresses are those of Exclude that are a PCI address. They can name a GPU that is gone.
	ExcludedAddresses []inventory.PCIAddress
	// Places are the origins of those of Exclude and Omit that are a PCI address or a device file.
	Places []string
	// Reason is the note for the devices that Exclude and Omit take out of service.
	Reason string
	// ExplicitLines takes a node off AutoDetect.
	ExplicitLines bool
}

// Apply returns what some options ask for together.
func Apply(changes ...Change) (asked Asked) {
	for _, change := range changes {
		change(&asked)
	}
	return asked
}

// Policy returns what is asked, with gresgen's defaults for the rest.
func (a Asked) Policy() generator.Policy { return a.Over(generator.Policy{}) }

// Over returns what is asked, with a site's own choices for the rest.
func (a Asked) Over(site generator.Policy) generator.Policy {
	policy := generator.Policy{
		Expect:          a.Expect,
		SkipUnavailable: a.SkipUnavailable.Or(site.SkipUnavailable),
		AllowEmpty:      a.AllowEmpty == On,
		Exclude:         a.Exclude,
		Include:         a.Include,
		Omit:            a.Omit,
		Fence:           cmp.Or(a.Fence, site.Fence),
		TypeStyle:       cmp.Or(a.TypeStyle, site.TypeStyle),
		Types:           a.Types,
		TypeOrder:       site.TypeOrder,
		GPUFlags:        site.GPUFlags,
		SocketModel:     cmp.Or(a.SocketModel, site.SocketModel),
		AllowECores:     a.AllowECores.Or(site.AllowECores),
		NoCores:         a.NoCores.Or(site.NoCores && a.AllCores != On),
		AllCores:        a.AllCores.Or(site.AllCores),
		NoLinks:         a.NoLinks.Or(site.NoLinks),
		MPS:             a.MPS,
		Shards:          a.Shards,
		MPSSharing:      cmp.Or(a.MPSSharing, site.MPSSharing),
		UntypedShares:   a.UntypedShares.Or(site.UntypedShares),
		Attrs:           slices.Concat(site.Attrs, a.Attrs),
		DeviceNames:     cmp.Or(a.DeviceNames, site.DeviceNames),
		KeepNVML:        a.KeepNVML.Or(site.KeepNVML),
		Features:        a.Features,
		FeaturePrefix:   a.FeaturePrefix,
		Devices:         site.Devices,
		NodeName:        cmp.Or(site.NodeName, a.NodeName),
		SlurmVersion:    cmp.Or(a.SlurmVersion, site.SlurmVersion),
	}
	if a.TypeOrder != nil {
		policy.TypeOrder = a.TypeOrder
	}
	if a.GPUFlags != nil {
		policy.GPUFlags = a.GPUFlags
	}
	return policy
}

// AboutTypes reports whether any device is to get another name.
func (a Asked) AboutTypes() bool { return len(a.Types) > 0 || a.TypeStyle != "" }

// AboutCounting reports whether sockets or cores are to be counted in a given way.
func (a Asked) AboutCounting() bool { return a.SocketModel != "" || a.AllowECores != Unset }

// AboutCores reports whether anything is asked of Cores=.
func (a Asked) AboutCores() bool {
	return a.NoCores != Unset || a.AllCores != Unset || a.AboutCounting()
}

// AboutShares reports whether anything is asked of MPS or shards.
func (a Asked) AboutShares() bool {
	return len(a.MPS)+len(a.Shards) > 0 || a.MPSSharing != "" || a.UntypedShares != Unset
}

// AboutFileNames reports whether device files are to be named in a given way.
func (a Asked) AboutFileNames() bool { return a.DeviceNames != "" || a.KeepNVML != Unset }

// For returns what is asked of one node's devices. It drops the rules that pick none of them, so
// that those change nothing else either, and records that in usage. TypeOf may be nil if the
// selectors know the types already.
func (a Asked) For(devices []inventory.Device, typeOf func(inventory.Device) string, usage selector.Usage) Asked {
	picksAny := func(s *generator.Selector) bool {
		*s = s.WithTypes(typeOf)
		usage.Add(s.Origin, s, devices)
		return slices.ContainsFunc(devices, s.Matches)
	}
	ruleApplies := func(rule *generator.ShareRule) bool { return picksAny(&rule.Selector) }
	a.Exclude = filter(a.Exclude, picksAny)
	a.Include = filter(a.Include, picksAny)
	a.Omit = filter(a.Omit, picksAny)
	a.Types = filter(a.Types, func(rule *generator.TypeRule) bool { return picksAny(&rule.Selector) })
	a.MPS = filter(a.MPS, ruleApplies)
	a.Shards = filter(a.Shards, ruleApplies)
	return a
}

// filter returns copies of the rules that apply. The test may change its copy.
func filter[Rule selector.Rule](rules []Rule, applies func(*Rule) bool) (kept []Rule) {
	for _, rule := range rules {
		if applies(&rule) {
			kept = append(kept, rule)
		}
	}
	return kept
}
