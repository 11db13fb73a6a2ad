// Package config turns flags and the YAML config file into a policy. Both go
// through one table of options, so they take the same values.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Settings is all that options can set.
type Settings struct {
	generator.Policy
	CreateDevices bool
}

// Change is one option with its value, ready to apply.
type Change func(*Settings)

// Option is a flag, and the config key of the same name.
type Option struct {
	Name string
	// Arg names the value in help. It is empty for a switch.
	Arg, Usage string
	// List says that values add up, where others replace.
	List  bool
	parse func(value, origin string) (Change, error)
}

// Options lists every option.
var Options = []Option{
	{"expect", "N", "fail unless exactly N physical GPUs answer", false, parseExpect},
	toggle("skip-unavailable", "leave out GPUs that are lost, hidden, or in MIG mode without instances", func(s *Settings) *bool { return &s.SkipUnavailable }),
	toggle("allow-empty", "take a node with nothing to schedule", func(s *Settings) *bool { return &s.AllowEmpty }),
	toggle("create-devices", "have nvidia-modprobe create missing device files", func(s *Settings) *bool { return &s.CreateDevices }),
	list("exclude", "SELECTOR", "do not schedule these devices, and hide them", commaList(selector), func(s *Settings) *[]generator.Selector { return &s.Exclude }),
	list("include", "SELECTOR", "schedule these, whatever excludes them", commaList(selector), func(s *Settings) *[]generator.Selector { return &s.Include }),
	word("fence", "NAME", `the GRES that hides excluded devices, or off (default "excluded")`, func(s *Settings) *string { return &s.Fence }),
	choice("type-style", "STYLE", "autodetect (default), short or none", func(s *Settings) *generator.TypeStyle { return &s.TypeStyle }),
	list("type", "SELECTOR=TEMPLATE", "name some devices' type; the last match wins", typeRule, func(s *Settings) *[]generator.TypeRule { return &s.Types }),
	list("type-order", "A,B", "list these types first", commaList(plain), func(s *Settings) *[]string { return &s.TypeOrder }),
	list("gpu-flags", "A,B", `Flags= of the gpu lines (default "nvidia_gpu_env")`, commaList(plain), func(s *Settings) *[]string { return &s.GPUFlags }),
	choice("socket-model", "MODEL", "what Slurm counts as a socket: package (default), numa or l3", func(s *Settings) *inventory.SocketModel { return &s.SocketModel }),
	toggle("no-cores", "leave out Cores=", func(s *Settings) *bool { return &s.NoCores }),
	toggle("all-cores", "keep a Cores= that names every core, for RestrictedCoresPerGPU=", func(s *Settings) *bool { return &s.AllCores }),
	toggle("no-links", "leave out Links=", func(s *Settings) *bool { return &s.NoLinks }),
	list("mps", "[SELECTOR=]AMOUNT", "MPS shares per GPU: a count, or one per size such as 4G", shareRule, func(s *Settings) *[]generator.ShareRule { return &s.MPS }),
	list("shards", "[SELECTOR=]AMOUNT", "shards per device: a count, or one per size such as 4G", shareRule, func(s *Settings) *[]generator.ShareRule { return &s.Shards }),
	choice("mps-sharing", "one|all", "whether one GPU at a time or all serve MPS jobs", func(s *Settings) *generator.Sharing { return &s.MPSSharing }),
	toggle("untyped-shares", "leave the types off mps and shard, to match an existing Gres=", func(s *Settings) *bool { return &s.UntypedShares }),
	list("attr", "NAME=VALUE", "a no_consume GRES: memory, cuda-cores, or a literal such as 48G", attr, func(s *Settings) *[]generator.Attr { return &s.Attrs }),
	word("node-name", "NAME", "put NodeName= on each line; a name or a hostlist", func(s *Settings) *string { return &s.NodeName }),
	{"slurm-version", "X.YY", "the Slurm that will read the result", false, parseSlurmVersion},
}

// Find returns the option with this name.
func Find(name string) (Option, bool) {
	i := slices.IndexFunc(Options, func(o Option) bool { return o.Name == name })
	if i < 0 {
		return Option{}, false
	}
	return Options[i], true
}

// Parse reads one value. Errors, now and when the policy meets hardware, start
// with origin: the flag, or the file and line.
func (o Option) Parse(value, origin string) (Change, error) {
	change, err := o.parse(value, origin)
	if err == nil {
		var alone Settings
		change(&alone)
		if err = alone.Validate(); err != nil && strings.HasPrefix(err.Error(), origin) {
			return nil, err
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return change, nil
}

// Flag reads a value that was given on the command line.
func (o Option) Flag(value string) (Change, error) {
	return o.Parse(value, "--"+o.Name+" "+shown(value))
}

// shown writes a value into a message, in quotes unless it is one plain word.
func shown(value string) string {
	if value == "" || strings.Contains(value, " ") || text.Line(value) != value || len(value) > 80 {
		return text.Quote(value)
	}
	return value
}

func toggle(name, usage string, field func(*Settings) *bool) Option {
	return Option{name, "", usage, false, func(value, _ string) (Change, error) {
		on, known := map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}[strings.ToLower(value)]
		if !known {
			return nil, errors.New("write true or false")
		}
		return func(s *Settings) { *field(s) = on }, nil
	}}
}

func word[S ~string](name, arg, usage string, field func(*Settings) *S) Option {
	return Option{name, arg, usage, false, func(value, _ string) (Change, error) {
		if value == "" {
			return nil, errors.New("the value is empty")
		}
		return func(s *Settings) { *field(s) = S(value) }, nil
	}}
}

// choice is a word from a fixed set, which may be typed in any case.
func choice[S ~string](name, arg, usage string, field func(*Settings) *S) Option {
	option := word(name, arg, usage, field)
	exact := option.parse
	option.parse = func(value, origin string) (Change, error) { return exact(strings.ToLower(value), origin) }
	return option
}

// item is what a list option holds.
type item interface {
	string | generator.Selector | generator.TypeRule | generator.ShareRule | generator.Attr
}

func list[T item](name, arg, usage string, parse func(value, origin string) ([]T, error), field func(*Settings) *[]T) Option {
	return Option{name, arg, usage, true, func(value, origin string) (Change, error) {
		items, err := parse(value, origin)
		return func(s *Settings) { *field(s) = append(*field(s), items...) }, err
	}}
}

func commaList[T item](parse func(value, origin string) (T, error)) func(value, origin string) ([]T, error) {
	return func(value, origin string) (items []T, err error) {
		for part := range strings.SplitSeq(value, ",") {
			own := origin
			if part != value {
				own += " (" + shown(strings.TrimSpace(part)) + ")"
			}
			one, err := parse(strings.Trim(part, " "), own)
			if err != nil {
				return nil, err
			}
			items = append(items, one)
		}
		return items, nil
	}
}

func plain(value, _ string) (string, error) { return value, nil }

func selector(value, origin string) (generator.Selector, error) {
	s, err := generator.ParseSelector(value)
	s.Origin = origin
	return s, err
}

func typeRule(value, origin string) ([]generator.TypeRule, error) {
	rule, err := generator.ParseTypeRule(value)
	rule.Origin = origin
	return []generator.TypeRule{rule}, err
}

func shareRule(value, origin string) ([]generator.ShareRule, error) {
	rule, err := generator.ParseShareRule(value)
	rule.Origin = origin
	return []generator.ShareRule{rule}, err
}

func attr(value, origin string) ([]generator.Attr, error) {
	a, err := generator.ParseAttr(value)
	a.Origin = origin
	return []generator.Attr{a}, err
}

func parseExpect(value, _ string) (Change, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 || n > 256 {
		return nil, errors.New("write a number of GPUs from 1 to 256; for a node with none, use allow-empty")
	}
	return func(s *Settings) { s.Expect = n }, nil
}

func parseSlurmVersion(value, _ string) (Change, error) {
	version, err := slurm.ParseVersion(value)
	return func(s *Settings) { s.SlurmVersion = int(version) }, err
}
