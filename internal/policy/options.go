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

// Change is one option with its value, ready to apply.
type Change func(*Asked)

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
		func(a *Asked) *Switch { return &a.SkipUnavailable }),
	toggle("allow-empty", "accept a node with nothing to schedule",
		func(a *Asked) *Switch { return &a.AllowEmpty }),
	toggle("create-devices", "run nvidia-modprobe to create missing device files",
		func(a *Asked) *Switch { return &a.CreateDevices }),
	{
		Name:  "exclude",
		Arg:   "SELECTOR",
		Usage: "do not schedule these devices, and hide them from jobs",
		List:  true,
		parse: parseExclude,
	},
	list("include", "SELECTOR", "schedule these devices even if they are excluded",
		commaList(parseSelector), func(a *Asked) *[]generator.Selector { return &a.Include }),
	{
		Name:  "omit",
		Arg:   "SELECTOR",
		Usage: "leave these devices out of every GRES, so that every job can open them",
		List:  true,
		parse: parseOmit,
	},
	word("fence", "NAME", `the GRES that hides excluded devices, or off (default "excluded")`,
		func(a *Asked) *string { return &a.Fence }),
	choice("type-style", "STYLE", "autodetect (default), short or none",
		func(a *Asked) *generator.TypeStyle { return &a.TypeStyle }),
	list("type", "SELECTOR=TEMPLATE", "set the type of the selected devices; the last match wins",
		parseTypeRule, func(a *Asked) *[]generator.TypeRule { return &a.Types }),
	list("type-order", "A,B", "list these types first",
		commaList(parseString), func(a *Asked) *[]string { return &a.TypeOrder }),
	list("gpu-flags", "A,B", `Flags= of the gpu lines (default "nvidia_gpu_env")`,
		commaList(parseString), func(a *Asked) *[]string { return &a.GPUFlags }),
	choice("socket-model", "MODEL", "what Slurm counts as a socket: package (default), numa or l3",
		func(a *Asked) *inventory.SocketModel { return &a.SocketModel }),
	toggle("allow-ecores", "count Intel's efficiency cores, for SlurmdParameters=allow_ecores",
		func(a *Asked) *Switch { return &a.AllowECores }),
	toggle("no-cores", "leave out Cores=",
		func(a *Asked) *Switch { return &a.NoCores }),
	toggle("all-cores", "keep a Cores= that names every core, for RestrictedCoresPerGPU=",
		func(a *Asked) *Switch { return &a.AllCores }),
	toggle("no-links", "leave out Links=",
		func(a *Asked) *Switch { return &a.NoLinks }),
	list("mps", "[SELECTOR=]AMOUNT", "MPS shares per GPU: a count, 0 for none, or the memory per share, such as 4G",
		parseShareRule, func(a *Asked) *[]generator.ShareRule { return &a.MPS }),
	list("shards", "[SELECTOR=]AMOUNT", "shards per device: a count, 0 for none, or the memory per shard, such as 4G",
		parseShareRule, func(a *Asked) *[]generator.ShareRule { return &a.Shards }),
	choice("mps-sharing", "one|all", "whether MPS jobs run on one GPU at a time or on all GPUs",
		func(a *Asked) *generator.Sharing { return &a.MPSSharing }),
	toggle("untyped-shares", "write mps and shard without types, to match an existing Gres=",
		func(a *Asked) *Switch { return &a.UntypedShares }),
	list("attr", "NAME=VALUE", "a no_consume GRES: nominal-memory, memory, cuda-cores, or a literal such as 48G",
		parseAttr, func(a *Asked) *[]generator.Attr { return &a.Attrs }),
	list("feature", "VALUE", "add to Features=: model, architecture, compute, nominal-memory, memory, or a template",
		parseFeature, func(a *Asked) *[]generator.Feature { return &a.Features }),
	word("feature-prefix", "TEXT", `start each feature with this (default "gpu_")`,
		func(a *Asked) *string { return &a.FeaturePrefix }),
	choice("device-names", "minor|stable", "the driver's file names (default), or the links of gresgen link",
		func(a *Asked) *generator.DeviceNames { return &a.DeviceNames }),
	toggle("keep-nvml", "keep Slurm's NVML plugin loaded, for GPU accounting and --gpu-freq",
		func(a *Asked) *Switch { return &a.KeepNVML }),
	word("node-name", "NAME", "put NodeName= on each line; a name or a hostlist",
		func(a *Asked) *string { return &a.NodeName }),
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
	alone := Apply(change).Policy()
	err = alone.Validate()
	if err == nil {
		return change, nil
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

// IsFlag reports whether a value with this origin was given on the command line.
func IsFlag(origin string) bool { return strings.HasPrefix(origin, "--") }
