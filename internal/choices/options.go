// Package choices reads from a site's own files what it has chosen: type names,
// shares, fences, flags and the rest. migrate, --print-config and sync all use this one reading.
package choices

import (
	"errors"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
)

// Options is a policy in the words of the config file.
type Options struct {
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
	Overrides     []Options             `yaml:"overrides,omitempty"`
}

type version slurm.Version

func (v version) MarshalText() ([]byte, error) { return []byte(slurm.Version(v).String()), nil }

// Policy returns the options as the generator takes them.
func (o Options) Policy() (generator.Policy, error) {
	var problems []error
	policy := generator.Policy{
		Exclude:       parseAll(o.Exclude, generator.ParseSelector, &problems),
		Include:       parseAll(o.Include, generator.ParseSelector, &problems),
		Omit:          parseAll(o.Omit, generator.ParseSelector, &problems),
		Fence:         o.Fence,
		TypeStyle:     o.TypeStyle,
		Types:         parseAll(o.Type, generator.ParseTypeRule, &problems),
		TypeOrder:     o.TypeOrder,
		GPUFlags:      o.GPUFlags,
		SocketModel:   o.SocketModel,
		AllowECores:   o.AllowECores,
		NoCores:       o.NoCores,
		AllCores:      o.AllCores,
		NoLinks:       o.NoLinks,
		MPS:           parseAll(o.MPS, generator.ParseShareRule, &problems),
		Shards:        parseAll(o.Shards, generator.ParseShareRule, &problems),
		MPSSharing:    o.MPSSharing,
		UntypedShares: o.UntypedShares,
		Attrs:         parseAll(o.Attr, generator.ParseAttr, &problems),
		DeviceNames:   o.DeviceNames,
		KeepNVML:      o.KeepNVML,
		NodeName:      o.NodeName,
		SlurmVersion:  int(o.SlurmVersion),
	}
	return policy, errors.Join(problems...)
}

// rule is what the options' lists hold.
type rule interface {
	generator.Selector | generator.TypeRule | generator.ShareRule | generator.Attr
}

func parseAll[Rule rule](texts []string, parse func(string) (Rule, error), problems *[]error) []Rule {
	var rules []Rule
	for _, text := range texts {
		parsed, err := parse(text)
		if err != nil {
			*problems = append(*problems, err)
		}
		rules = append(rules, parsed)
	}
	return rules
}
