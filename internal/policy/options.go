// Package policy turns flags and the YAML config file into a policy. Both go
// through one table of options, so they accept the same values.
package policy

import (
	"fmt"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

// Settings is everything that options can set.
type Settings struct {
	generator.Policy
	CreateDevices bool
	// ExcludedAddresses are those of Exclude that are a PCI address.
	ExcludedAddresses []inventory.PCIAddress
	// given names the options that were set, even if only to their defaults.
	given []string
}

// Gives reports whether a flag or the config file sets any of these options.
func (s *Settings) Gives(options ...string) bool {
	return slices.ContainsFunc(options, func(name string) bool { return slices.Contains(s.given, name) })
}

// Change is one option with its value, ready to apply.
type Change func(*Settings)

// Option is a flag, and the config key of the same name.
type Option struct {
	Name string
	// Arg names the value in help. It is empty for a switch.
	Arg   string
	Usage string
	// List says that each value is added to the earlier ones instead of replacing them.
	List  bool
	parse parseFunc[Change]
}

// Options lists every option.
var Options = []Option{
	{Name: "expect", Arg: "N", Usage: "fail unless exactly N physical GPUs answer", parse: parseExpect},
	toggle("skip-unavailable", "leave out GPUs that are lost, hidden, or in MIG mode without instances",
		func(s *Settings) *bool { return &s.SkipUnavailable }),
	toggle("allow-empty", "accept a node with nothing to schedule",
		func(s *Settings) *bool { return &s.AllowEmpty }),
	toggle("create-devices", "run nvidia-modprobe to create missing device files",
		func(s *Settings) *bool { return &s.CreateDevices }),
	{
		Name:  "exclude",
		Arg:   "SELECTOR",
		Usage: "do not schedule these devices, and hide them from jobs",
		List:  true,
		parse: parseExclude,
	},
	list("include", "SELECTOR", "schedule these devices even if they are excluded",
		commaList(parseSelector), func(s *Settings) *[]generator.Selector { return &s.Include }),
	list("omit", "SELECTOR", "leave these devices out of every GRES, so that every job can open them",
		commaList(parseSelector), func(s *Settings) *[]generator.Selector { return &s.Omit }),
	word("fence", "NAME", `the GRES that hides excluded devices, or off (default "excluded")`,
		func(s *Settings) *string { return &s.Fence }),
	choice("type-style", "STYLE", "autodetect (default), short or none",
		func(s *Settings) *generator.TypeStyle { return &s.TypeStyle }),
	list("type", "SELECTOR=TEMPLATE", "set the type of the selected devices; the last match wins",
		parseTypeRule, func(s *Settings) *[]generator.TypeRule { return &s.Types }),
	list("type-order", "A,B", "list these types first",
		commaList(parseString), func(s *Settings) *[]string { return &s.TypeOrder }),
	list("gpu-flags", "A,B", `Flags= of the gpu lines (default "nvidia_gpu_env")`,
		commaList(parseString), func(s *Settings) *[]string { return &s.GPUFlags }),
	choice("socket-model", "MODEL", "what Slurm counts as a socket: package (default), numa or l3",
		func(s *Settings) *inventory.SocketModel { return &s.SocketModel }),
	toggle("allow-ecores", "count Intel's efficiency cores, for SlurmdParameters=allow_ecores",
		func(s *Settings) *bool { return &s.AllowECores }),
	toggle("no-cores", "leave out Cores=",
		func(s *Settings) *bool { return &s.NoCores }),
	toggle("all-cores", "keep a Cores= that names every core, for RestrictedCoresPerGPU=",
		func(s *Settings) *bool { return &s.AllCores }),
	toggle("no-links", "leave out Links=",
		func(s *Settings) *bool { return &s.NoLinks }),
	list("mps", "[SELECTOR=]AMOUNT", "MPS shares per GPU: a count, 0 for none, or the memory per share, such as 4G",
		parseShareRule, func(s *Settings) *[]generator.ShareRule { return &s.MPS }),
	list("shards", "[SELECTOR=]AMOUNT", "shards per device: a count, 0 for none, or the memory per shard, such as 4G",
		parseShareRule, func(s *Settings) *[]generator.ShareRule { return &s.Shards }),
	choice("mps-sharing", "one|all", "whether MPS jobs run on one GPU at a time or on all GPUs",
		func(s *Settings) *generator.Sharing { return &s.MPSSharing }),
	toggle("untyped-shares", "write mps and shard without types, to match an existing Gres=",
		func(s *Settings) *bool { return &s.UntypedShares }),
	list("attr", "NAME=VALUE", "a no_consume GRES: nominal-memory, memory, cuda-cores, or a literal such as 48G",
		parseAttr, func(s *Settings) *[]generator.Attr { return &s.Attrs }),
	list("feature", "VALUE", "add to Features=: model, architecture, compute, nominal-memory, memory, or a template",
		parseFeature, func(s *Settings) *[]generator.Feature { return &s.Features }),
	word("feature-prefix", "TEXT", `start each feature with this (default "gpu_")`,
		func(s *Settings) *string { return &s.FeaturePrefix }),
	choice("device-names", "minor|stable", "the driver's file names (default), or the links of gresgen link",
		func(s *Settings) *generator.DeviceNames { return &s.DeviceNames }),
	toggle("keep-nvml", "keep Slurm's NVML plugin loaded, for GPU accounting and --gpu-freq",
		func(s *Settings) *bool { return &s.KeepNVML }),
	word("node-name", "NAME", "put NodeName= on each line; a name or a hostlist",
		func(s *Settings) *string { return &s.NodeName }),
	{
		Name:  "slurm-version",
		Arg:   "X.YY",
		Usage: "the Slurm version that will read the result",
		parse: parseSlurmVersion,
	},
}

// Find returns the option with this name.
func Find(name string) (Option, bool) {
	i := slices.IndexFunc(Options, func(o Option) bool { return o.Name == name })
	if i < 0 {
		return Option{}, false
	}
	return Options[i], true
}

// Parse reads one value. Origin is the flag, or the file and line. Errors start
// with it, including those that come later, when the policy is applied to a node.
func (o Option) Parse(value, origin string) (Change, error) {
	change, err := o.parse(value, origin)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	var alone Settings
	change(&alone)
	err = alone.Validate()
	if err == nil {
		return func(s *Settings) {
			change(s)
			s.given = append(s.given, o.Name)
		}, nil
	}
	// An error about a rule already starts with the rule's origin.
	if strings.HasPrefix(err.Error(), origin) {
		return nil, err
	}
	return nil, fmt.Errorf("%s: %w", origin, err)
}

// Flag reads a value that was given on the command line.
func (o Option) Flag(value string) (Change, error) {
	return o.Parse(value, "--"+o.Name+" "+quoteIfNeeded(value))
}

// quoteIfNeeded writes a value into a message, in quotes unless it is one plain word.
func quoteIfNeeded(value string) string {
	isWord := value != "" && !strings.Contains(value, " ")
	isPrintable := text.Line(value) == value
	if !isWord || !isPrintable || len(value) > 80 {
		return text.Quote(value)
	}
	return value
}
