package policy

import (
	"cmp"
	"fmt"
	"strings"

	"gresgen/internal/text"
)

// Source is a policy as it was typed. A roll-out stores it, and reads it again for each wave.
type Source struct {
	// Flags are in the order of the command line.
	Flags []Flag `json:"flags,omitempty"`
	// ConfigPath names the config file in messages, and Config is its text.
	ConfigPath string `json:"config_path,omitempty"`
	Config     []byte `json:"config,omitempty"`
	Reason     string `json:"reason,omitempty"`
}

// Flag is an option with one value.
type Flag struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Policy is a source that has been read.
type Policy struct {
	Source Source
	File   *File
	Flags  []Change
}

// Read refuses a policy that is wrong for every node.
func (s Source) Read() (*Policy, error) {
	policy := &Policy{Source: s}
	for _, flag := range s.Flags {
		option, isKnown := Find(flag.Name)
		if !isKnown {
			return nil, fmt.Errorf("unknown flag %s", text.Quote(flag.Name))
		}
		change, err := option.Flag(flag.Value)
		if err != nil {
			return nil, err
		}
		policy.Flags = append(policy.Flags, change)
	}
	var err error
	if policy.File, err = Parse(s.ConfigPath, s.Config); err != nil {
		return nil, err
	}
	asked, err := policy.For()
	general := asked.Policy()
	return policy, cmp.Or(err, general.Validate())
}

// For returns what is asked for a node that goes by some names. Without a name, no override applies.
func (p *Policy) For(names ...string) (Asked, error) {
	asked, err := p.File.Resolve(p.Flags, names...)
	asked.Reason = strings.TrimSpace(text.Line(p.Source.Reason))
	return asked, err
}
