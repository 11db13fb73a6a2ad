package printconfig

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
)

// configOptions is a policy in the words of the config file, for --print-config.
type configOptions struct {
	Nodes         string                `yaml:"nodes,omitempty"`
	NodeName      string                `yaml:"node-name,omitempty"`
	Exclude       []string              `yaml:"exclude,omitempty"`
	Include       []string              `yaml:"include,omitempty"`
	Omit          []string              `yaml:"omit,omitempty"`
	Fence         string                `yaml:"fence,omitempty"`
	TypeStyle     generator.TypeStyle   `yaml:"type-style,omitempty"`
	Type          []string              `yaml:"type,omitempty"`
	TypeOrder     []string              `yaml:"type-order,omitempty,flow"`
	GPUFlags      []string              `yaml:"gpu-flags,omitempty,flow"`
	SocketModel   inventory.SocketModel `yaml:"socket-model,omitempty"`
	AllowECores   bool                  `yaml:"allow-ecores,omitempty"`
	NoCores       bool                  `yaml:"no-cores,omitempty"`
	AllCores      bool                  `yaml:"all-cores,omitempty"`
	NoLinks       bool                  `yaml:"no-links,omitempty"`
	MPS           []string              `yaml:"mps,omitempty"`
	Shards        []string              `yaml:"shards,omitempty"`
	MPSSharing    generator.Sharing     `yaml:"mps-sharing,omitempty"`
	UntypedShares bool                  `yaml:"untyped-shares,omitempty"`
	Attr          []string              `yaml:"attr,omitempty"`
	DeviceNames   generator.DeviceNames `yaml:"device-names,omitempty"`
	KeepNVML      bool                  `yaml:"keep-nvml,omitempty"`
	SlurmVersion  version               `yaml:"slurm-version,omitempty"`
	Overrides     []configOptions       `yaml:"overrides,omitempty"`
}

type version slurm.Version

func (v version) MarshalText() ([]byte, error) { return []byte(slurm.Version(v).String()), nil }

// options returns all of the node's choices but its name and its type rules.
func (n node) options() configOptions {
	chosen := n.Policy()
	isOfferedDisplayCard := func(d *devices.Slot) bool { return d.Use == devices.Offer && gpuname.IsDisplayCard(d.Device.GPU.Model) }
	o := configOptions{
		Exclude:       n.selectorsFor(func(d *devices.Slot) bool { return d.Use == devices.Fence }),
		Omit:          n.selectorsFor(func(d *devices.Slot) bool { return d.Use == devices.Omit }),
		Include:       n.selectorsFor(isOfferedDisplayCard),
		Fence:         chosen.Fence,
		TypeStyle:     chosen.TypeStyle,
		TypeOrder:     chosen.TypeOrder,
		GPUFlags:      chosen.GPUFlags,
		SocketModel:   chosen.SocketModel,
		AllowECores:   chosen.AllowECores,
		NoCores:       chosen.NoCores,
		AllCores:      chosen.AllCores,
		NoLinks:       chosen.NoLinks,
		MPSSharing:    chosen.MPSSharing,
		UntypedShares: chosen.UntypedShares,
		Attr:          n.attrRules(),
		DeviceNames:   chosen.DeviceNames,
		KeepNVML:      chosen.KeepNVML,
	}
	for _, d := range n.Slots {
		if !d.Works() && d.Use == devices.Fence {
			o.Exclude = append(o.Exclude, d.Device.ID())
		}
	}
	if n.Style.ShareName() == slurm.MPS {
		o.MPS = n.shareRules()
	} else {
		o.Shards = n.shareRules()
	}
	return o
}

// selectorsFor picks exactly the wanted devices, with selectors that last as long as they can.
func (n node) selectorsFor(isWanted func(*devices.Slot) bool) (selectors []string) {
	picksOnlyWanted := func(text string) bool {
		selector, err := generator.ParseSelector(text)
		return err == nil && !slices.ContainsFunc(n.working(), func(d *devices.Slot) bool {
			return selector.Matches(d.Device) && !isWanted(d)
		})
	}
	for _, d := range n.working() {
		if !isWanted(d) {
			continue
		}
		candidates := []string{modelSelector(d.Device.GPU.Model), string(d.Device.GPU.PCI), "profile:" + d.Device.Profile()}
		selector := d.Device.ID()
		if i := slices.IndexFunc(candidates, picksOnlyWanted); i >= 0 {
			selector = candidates[i]
		}
		if !slices.Contains(selectors, selector) {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

// modelSelector keeps the model's own spelling, without the characters that mean something in an option.
func modelSelector(model string) string {
	return "name:" + strings.NewReplacer("=", " ", ",", " ").Replace(model)
}

func (n node) shareRules() (rules []string) {
	offered := n.Offered()
	for _, d := range offered {
		if d.Shares > 0 {
			rules = append(rules, d.Device.ID()+"="+strconv.FormatUint(d.Shares, 10))
		}
	}
	differs := func(d *devices.Slot) bool { return d.Shares != offered[0].Shares }
	if len(rules) > 0 && !slices.ContainsFunc(offered, differs) {
		return []string{strconv.FormatUint(offered[0].Shares, 10)}
	}
	return rules
}

func (n node) attrRules() (rules []string) {
	for _, attr := range n.Style.Attrs {
		value := slurm.FormatCount(attr.Amount)
		if updated := n.Updated(attr); updated.Fact != nil && updated.Amount == attr.Amount {
			value = updated.Fact.Name
		}
		rules = append(rules, attr.Name+"="+value)
	}
	return rules
}

// readBack returns the policy that gresgen will find in the options once they are a file.
func (o configOptions) readBack() (generator.Policy, error) {
	data, err := o.yaml()
	if err != nil {
		return generator.Policy{}, err
	}
	file, err := policy.Parse("the config", data)
	if err != nil {
		return generator.Policy{}, err
	}
	asked, err := file.Resolve(nil)
	return asked.Policy(), err
}
