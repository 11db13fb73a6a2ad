package main

import (
	"bytes"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator/inventory"
	"gresgen/internal/notice"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// policyFlags is the flags that say how GPUs are offered, and the config file.
type policyFlags struct {
	source policy.Source
	// Policy is set by open.
	*policy.Policy
}

// optionFlag records a flag's values in the order of the command line.
type optionFlag struct {
	policy.Option
	policy *policyFlags
}

func (f optionFlag) String() string { return "" }

func (f optionFlag) Set(value string) error {
	f.policy.source.Flags = append(f.policy.source.Flags, policy.Flag{Name: f.Name, Value: value})
	return nil
}

// Type is what the help shows after the flag's name.
func (f optionFlag) Type() string {
	if f.Arg == "" {
		return "bool"
	}
	return f.Arg
}

// headingFrom gives the options with which a new heading starts in the help.
var headingFrom = map[string]string{
	"expect":       "What to trust",
	"exclude":      "What to hide",
	"type-style":   "How to name and place",
	"mps":          "How to share and choose",
	"device-names": "How to write the lines",
}

var optionChoices = map[string][]string{
	"type-style":   {"autodetect", "short", "none"},
	"socket-model": {"package", "numa", "l3"},
	"mps-sharing":  {"one", "all"},
	"device-names": {"minor", "stable"},
	"feature":      {"model", "architecture", "compute", "nominal-memory", "memory"},
}

// addFlags adds --config, and every option that the command does not have as a flag already.
func (p *policyFlags) addFlags(cmd *cobra.Command) {
	heading := p.addOptions(cmd, func(name string) bool { return cmd.Flags().Lookup(name) == nil })
	group(cmd, heading, func(set *pflag.FlagSet) {
		set.StringVar(&p.source.ConfigPath, "config", "", "read the policy from the YAML `FILE` (default "+policy.DefaultPath+")")
	})
}

// addOptions returns the last heading.
func (p *policyFlags) addOptions(cmd *cobra.Command, isWanted func(name string) bool) (heading string) {
	for _, option := range policy.Options {
		if next := headingFrom[option.Name]; next != "" {
			heading = next
		}
		if !isWanted(option.Name) {
			continue
		}
		group(cmd, heading, func(set *pflag.FlagSet) { p.addOption(set, option) })
		if choices := optionChoices[option.Name]; choices != nil {
			completeWith(cmd, option.Name, choices...)
		}
	}
	return heading
}

func (p *policyFlags) addOption(set *pflag.FlagSet, option policy.Option) {
	usage := option.Usage
	if option.List {
		usage += " (repeatable)"
	}
	flag := set.VarPF(optionFlag{Option: option, policy: p}, option.Name, "", usage)
	if option.Arg == "" {
		flag.NoOptDefVal = "true"
	}
}

// give adds a value for an option that the command has a flag of its own for. It may be empty.
func (p *policyFlags) give(name, value string) {
	if value != "" {
		p.source.Flags = append(p.source.Flags, policy.Flag{Name: name, Value: value})
	}
}

// valueOf returns the last value that a flag was given, or "".
func (p *policyFlags) valueOf(name string) string {
	for _, given := range slices.Backward(p.source.Flags) {
		if given.Name == name {
			return given.Value
		}
	}
	return ""
}

// open reads the flags and the file, so that a bad policy is refused before any probe.
func (p *policyFlags) open(cmd *cobra.Command) (err error) {
	if err := p.readFile(cmd); err != nil {
		return err
	}
	p.Policy, err = p.source.Read()
	return err
}

func (p *policyFlags) readFile(cmd *cobra.Command) (err error) {
	path := p.source.ConfigPath
	if path == "" {
		path = systemOf(cmd).Path(policy.DefaultPath)
		if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
			return nil
		}
	}
	p.source.ConfigPath = path
	p.source.Config, err = text.FromFile(path, policy.MaxSize, text.Read)
	if err == nil && len(bytes.TrimSpace(p.source.Config)) == 0 && path != os.DevNull {
		say(cmd, notice.Warning, path+" is empty, so it sets no policy; if that is meant, put a comment in it")
	}
	return err
}

// forNode returns what is asked for a node, and creates its device files if that says to.
func (p *policyFlags) forNode(cmd *cobra.Command, src *source, inv *inventory.Inventory, mayCreate bool) (policy.Asked, error) {
	asked, err := p.For(inv.Host)
	if asked.CreateDevices == policy.On && mayCreate && src.isLive() {
		src.probe.createDevices(cmd, inv)
	}
	return asked, err
}

// askedFor returns what is asked for one of a site's nodes.
func (p *policyFlags) askedFor(target slurm.Target) (policy.Asked, error) {
	return p.For(target.Inv.Host, target.Name)
}
