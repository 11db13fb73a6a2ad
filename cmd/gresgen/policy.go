package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/config"
	"gresgen/internal/text"
)

// policy is the flags that say how GPUs are offered, and the config file.
type policy struct {
	path  string
	given []givenOption

	file  *config.File
	flags []config.Change
}

type givenOption struct {
	config.Option
	value string
}

// optionFlag records a flag's values in the order of the command line.
type optionFlag struct {
	config.Option
	policy *policy
}

func (f optionFlag) String() string { return "" }

func (f optionFlag) Set(value string) error {
	f.policy.given = append(f.policy.given, givenOption{f.Option, value})
	return nil
}

// Type is what the help shows after the flag's name.
func (f optionFlag) Type() string {
	if f.Arg == "" {
		return "bool"
	}
	return f.Arg
}

func (p *policy) addFlags(cmd *cobra.Command) {
	headings := map[string]string{"expect": "What to trust", "exclude": "What to hide", "type-style": "How to name and place", "mps": "How to share", "node-name": "For whom"}
	heading := ""
	for _, option := range config.Options {
		if next := headings[option.Name]; next != "" {
			heading = next
		}
		group(cmd, heading, func(set *pflag.FlagSet) {
			usage := option.Usage
			if option.List {
				usage += " (repeatable)"
			}
			if flag := set.VarPF(optionFlag{option, p}, option.Name, "", usage); option.Arg == "" {
				flag.NoOptDefVal = "true"
			}
		})
	}
	group(cmd, heading, func(set *pflag.FlagSet) {
		set.StringVar(&p.path, "config", "", "read the policy from the YAML `FILE` (default "+config.DefaultPath+")")
	})
	completeWith(cmd, "type-style", "autodetect", "short", "none")
	completeWith(cmd, "socket-model", "package", "numa", "l3")
	completeWith(cmd, "mps-sharing", "one", "all")
}

// open reads the flags and the file, so that bad policy is refused before any probe.
func (p *policy) open(cmd *cobra.Command, src *source) error {
	if err := src.open(cmd); err != nil {
		return err
	}
	if src.fleet && len(src.files) > 1 && cmd.Flags().Changed("node-name") {
		return errors.New("--node-name is for one inventory; for several, give node-name in the config's overrides")
	}
	for _, given := range p.given {
		change, err := given.Flag(given.value)
		if err != nil {
			return err
		}
		p.flags = append(p.flags, change)
	}
	if err := p.readFile(cmd); err != nil {
		return err
	}
	settings, err := p.file.Resolve("", p.flags)
	if err != nil {
		return err
	}
	return settings.Validate()
}

func (p *policy) readFile(cmd *cobra.Command) error {
	p.file = &config.File{}
	if p.path == "" {
		if _, err := os.Lstat(config.DefaultPath); errors.Is(err, os.ErrNotExist) {
			return nil
		}
		p.path = config.DefaultPath
	}
	data, err := text.FromFile(p.path, config.MaxSize, text.Read)
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 && p.path != os.DevNull {
		say(cmd, generator.Warning, fmt.Sprintf("%s is empty, so it sets no policy; if that is meant, put a comment in it", p.path))
	}
	p.file, err = config.Parse(p.path, data)
	return err
}

// forNode returns a node's policy, and creates its device files if that says to.
func (p *policy) forNode(cmd *cobra.Command, src *source, inv *inventory.Inventory, mayCreate bool) (generator.Policy, error) {
	settings, err := p.file.Resolve(inv.Host, p.flags)
	missing := func(f inventory.Fault) bool { return f.Kind == inventory.FaultMissingFile }
	if settings.CreateDevices && mayCreate && src.live() && slices.ContainsFunc(inv.Faults, missing) {
		src.createDevices(cmd, inv)
	}
	return settings.Policy, err
}
