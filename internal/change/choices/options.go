package choices

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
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
func (n *Node) options() configOptions {
	policy := n.nodeWidePolicy()
	isOfferedDisplayCard := func(d deviceChoice) bool { return d.use == offer && gpuname.IsDisplayCard(d.GPU.Model) }
	o := configOptions{
		Exclude:       n.selectorsFor(func(d deviceChoice) bool { return d.use == fence }),
		Omit:          n.selectorsFor(func(d deviceChoice) bool { return d.use == omit }),
		Include:       n.selectorsFor(isOfferedDisplayCard),
		Fence:         policy.Fence,
		TypeStyle:     policy.TypeStyle,
		TypeOrder:     policy.TypeOrder,
		GPUFlags:      policy.GPUFlags,
		SocketModel:   policy.SocketModel,
		AllowECores:   policy.AllowECores,
		NoCores:       policy.NoCores,
		AllCores:      policy.AllCores,
		NoLinks:       policy.NoLinks,
		MPSSharing:    policy.MPSSharing,
		UntypedShares: policy.UntypedShares,
		Attr:          n.attrRules(),
		DeviceNames:   policy.DeviceNames,
		KeepNVML:      policy.KeepNVML,
	}
	for _, d := range n.absent {
		if d.use == fence {
			o.Exclude = append(o.Exclude, d.ID())
		}
	}
	if n.habits.shares.name == slurm.MPS {
		o.MPS = n.shareRules()
	} else {
		o.Shards = n.shareRules()
	}
	return o
}

// selectorsFor picks exactly the wanted devices, with selectors that last as long as they can.
func (n *Node) selectorsFor(isWanted func(deviceChoice) bool) (selectors []string) {
	picksOnlyWanted := func(text string) bool {
		selector, err := generator.ParseSelector(text)
		return err == nil && !slices.ContainsFunc(n.devices, func(d deviceChoice) bool {
			return selector.Matches(d.Device) && !isWanted(d)
		})
	}
	for _, d := range n.devices {
		if !isWanted(d) {
			continue
		}
		candidates := []string{modelSelector(d.GPU.Model), string(d.GPU.PCI), "profile:" + d.Profile()}
		selector := d.ID()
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

func (n *Node) shareRules() (rules []string) {
	devices := n.offeredDevices()
	for _, d := range devices {
		if d.shares > 0 {
			rules = append(rules, d.ID()+"="+strconv.FormatUint(d.shares, 10))
		}
	}
	differs := func(d *deviceChoice) bool { return d.shares != devices[0].shares }
	if len(rules) > 0 && !slices.ContainsFunc(devices, differs) {
		return []string{strconv.FormatUint(devices[0].shares, 10)}
	}
	return rules
}

func (n *Node) attrRules() (rules []string) {
	facts := map[string]string{
		slurm.MemoryComment:        "memory",
		slurm.NominalMemoryComment: "nominal-memory",
		slurm.CUDACoresComment:     "cuda-cores",
	}
	for _, a := range n.habits.attrs {
		amount, comment := n.valueOf(a)
		rules = append(rules, a.name+"="+cmp.Or(facts[comment], slurm.FormatCount(amount)))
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
	settings, err := file.Resolve("", nil)
	return settings.Policy, err
}
