package migrate

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/config"
	"gresgen/internal/slurm"
)

// choices is what a site has chosen for a node, in the form of a config file.
// The migrated lines are generated from it, so the two cannot differ.
type choices struct {
	Nodes         string    `yaml:"nodes,omitempty"`
	NodeName      string    `yaml:"node-name,omitempty"`
	Exclude       []string  `yaml:"exclude,omitempty"`
	Include       []string  `yaml:"include,omitempty"`
	Fence         string    `yaml:"fence,omitempty"`
	TypeStyle     string    `yaml:"type-style,omitempty"`
	Type          []string  `yaml:"type,omitempty"`
	TypeOrder     []string  `yaml:"type-order,omitempty,flow"`
	GPUFlags      []string  `yaml:"gpu-flags,omitempty,flow"`
	SocketModel   string    `yaml:"socket-model,omitempty"`
	NoCores       bool      `yaml:"no-cores,omitempty"`
	AllCores      bool      `yaml:"all-cores,omitempty"`
	MPS           []string  `yaml:"mps,omitempty"`
	Shards        []string  `yaml:"shards,omitempty"`
	MPSSharing    string    `yaml:"mps-sharing,omitempty"`
	UntypedShares bool      `yaml:"untyped-shares,omitempty"`
	Attr          []string  `yaml:"attr,omitempty"`
	SlurmVersion  string    `yaml:"slurm-version,omitempty"`
	Overrides     []choices `yaml:"overrides,omitempty"`
}

func (c choices) yaml() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(c)
	return out.Bytes(), cmp.Or(err, encoder.Close())
}

func (c choices) policy() (generator.Policy, error) {
	data, err := c.yaml()
	if err != nil {
		return generator.Policy{}, err
	}
	file, err := config.Parse("the site's choices", data)
	if err != nil {
		return generator.Policy{}, err
	}
	settings, err := file.Resolve("", nil)
	return settings.Policy, err
}

// choose fills in the node's choices from what Slurm has today.
func (n *node) choose(uuids bool) error {
	before, c := n.before, &n.choices
	records, devices := offered(before)
	if model := before.SocketModel(); model != inventory.SocketPackage {
		c.SocketModel = string(model)
	}
	// Cores= is read by the node line's counts, so it can be true only if they are.
	c.NoCores = before.Def.Sockets != before.Layout.Sockets || before.Def.CoresPerSocket != before.Layout.CoresPerSocket
	c.AllCores = before.Def.RestrictedCoresPerGPU > 0
	if uuids {
		c.SlurmVersion = before.Version.String()
	}

	var flags slurm.Flags
	for _, d := range devices {
		flags |= records[d].Flags & (slurm.AnyEnv | slurm.Explicit)
	}
	if !flags.Has(slurm.AnyEnv) {
		flags |= slurm.NoGPUEnv
	}
	if flags != slurm.NVIDIAEnv {
		c.GPUFlags = flags.Names()
	}

	wanted := slices.DeleteFunc(before.Wanted.Of(slurm.GPU), func(e slurm.GresEntry) bool { return e.Count == 0 })
	if !wanted.Typed() {
		c.TypeStyle = string(generator.TypeNone)
	} else {
		c.Type = typeRules(devices, records)
	}
	for _, entry := range wanted {
		if len(wanted) > 1 {
			c.TypeOrder = append(c.TypeOrder, entry.Type)
		}
	}

	byDefault, _, _ := generator.Survey(before.Inv, generator.Policy{})
	for i, d := range before.Inv.Devices() {
		switch _, isOffered := records[d]; {
		case !isOffered:
			c.Exclude, c.Fence = append(c.Exclude, d.ID()), generator.FenceOff
		case byDefault[i].State != generator.Scheduled:
			c.Include = append(c.Include, d.ID())
		}
	}
	policy, err := c.policy()
	if err == nil {
		_, _, err = generator.Survey(before.Inv, policy)
	}
	return err
}

// typeRules gives each device its type with few and lasting selectors: by model
// or profile where that changes no device that is right already, else singly.
func typeRules(devices []inventory.Device, records map[inventory.Device]slurm.Record) (rules []string) {
	devices = slices.SortedStableFunc(slices.Values(devices), func(a, b inventory.Device) int {
		return cmp.Or(min(len(a.Profile()), 1)-min(len(b.Profile()), 1), len(a.GPU.Model)-len(b.GPU.Model), a.GPU.PCI.Compare(b.GPU.PCI))
	})
	current := make([]string, len(devices))
	for i, d := range devices {
		current[i] = slurm.Carriable(slurm.DetectedType(d))
	}
	for i, d := range devices {
		want := records[d].Type
		if current[i] == want {
			continue
		}
		broad := "name:" + strings.ReplaceAll(d.GPU.Model, "=", " ")
		if d.Slice != nil {
			broad = "profile:" + d.Slice.Profile
		}
		selector, err := generator.ParseSelector(broad)
		spoils := func(earlier inventory.Device) bool { return selector.Matches(earlier) && records[earlier].Type != want }
		if err != nil || slices.ContainsFunc(devices[:i], spoils) {
			rules, current[i] = append(rules, d.ID()+"="+want), want
			continue
		}
		rules = append(rules, broad+"="+want)
		for j, other := range devices {
			if selector.Matches(other) {
				current[j] = want
			}
		}
	}
	return rules
}
