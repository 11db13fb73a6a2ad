package check

// Rules about the settings of slurm.conf and cgroup.conf that GPUs depend on.

import (
	"regexp"
	"slices"
	"strings"

	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

const useConsTres = "set SelectType=select/cons_tres"

// whyUnknown says why this version does not accept a word, and what to write
// instead. The reason is empty if it does accept it, or may.
func (j *judge) whyUnknown(vocabulary slurm.Vocabulary, name string) (reason, fix string) {
	word, exists := vocabulary.Find(name)
	// A plugin's name is a part of a file's name, so its letter case counts.
	isPlugin := vocabulary == slurm.SelectPlugin || vocabulary == slurm.TaskPlugin
	switch {
	case exists && isPlugin && name != word.Name:
		return "must be in lower case", "write " + word.Name
	case exists && word.KnownTo(j.Version), !exists && j.Version.MayKnowMoreWords():
		return "", ""
	case !exists:
		known := vocabulary.Names(j.Version)
		fix = "remove it"
		if nearest := text.Nearest(name, known); text.Distance(name, nearest) <= len(nearest)/4 {
			fix = "did you mean " + nearest + "?"
		}
		return "is unknown to Slurm " + j.Version.String(), fix
	case word.TooNewFor(j.Version):
		return "is unknown before Slurm " + word.Added.String(), "remove it"
	}
	return "was removed in Slurm " + word.Dropped.String(), "remove it"
}

var _ = register(ofSiteRefusals, Rule{
	Name: "unknown-plugin", Severity: Error, run: unknownPlugin,
	Summary:  "`SelectType=` or `TaskPlugin=` names a plugin that this release does not have.",
	Explains: []string{"select-without-gpus", "shares-unsupported"},
})

func unknownPlugin(j *judge) {
	if setting := j.Site.Conf.Get("SelectType"); setting.Value != "" {
		if reason, _ := j.whyUnknown(slurm.SelectPlugin, setting.Value); reason != "" {
			j.refuse(setting.Pos, "SelectType="+setting.Value+" "+reason, slurmctldStops, useConsTres)
		}
	}
	setting := j.Site.Conf.Get("TaskPlugin")
	for _, plugin := range strings.FieldsFunc(setting.Value, func(r rune) bool { return r == ',' }) {
		if reason, fix := j.whyUnknown(slurm.TaskPlugin, strings.TrimPrefix(plugin, "task/")); reason != "" {
			j.refuse(setting.Pos, "the task plugin "+plugin+" "+reason, slurmdStops, fix)
		}
	}
}

// usesConsTres reports whether the site's select plugin schedules single GPUs.
func (j *judge) usesConsTres() bool {
	setting := j.Site.Conf.Get("SelectType")
	if setting.Value == "" {
		return j.Version.Has(slurm.DefaultsToConsTres)
	}
	// Cray's plugin passes its work on to another one, which may be cons_tres.
	return setting.Has("cons_tres") || setting.Has("cray")
}

var _ = register(ofSiteRefusals, Rule{
	Name: "select-parameters", Severity: Error, run: selectParameters,
	Summary:  "`SelectTypeParameters=` has a value that this release, or `select/linear`, does not have.",
	Explains: []string{"select-without-gpus"},
})

func selectParameters(j *judge) {
	selectType := j.Site.Conf.Get("SelectType")
	isLinear := selectType.Has("linear") || selectType.Value == "" && !j.Version.Has(slurm.DefaultsToConsTres)
	parameters := j.Site.Conf.Get("SelectTypeParameters")
	isResource := func(word string) bool {
		resource := strings.TrimSuffix(strings.ToLower(word), "_memory")
		return resource == "cr_cpu" || resource == "cr_core" || resource == "cr_socket"
	}
	for _, word := range slurm.Items(parameters.Value) {
		if reason, fix := j.whyUnknown(slurm.SelectParameter, word); reason != "" {
			j.refuse(parameters.Pos, "the value "+word+" of SelectTypeParameters= "+reason, slurmStops, fix)
		}
	}
	if isLinear && slices.ContainsFunc(strings.Split(parameters.Value, ","), isResource) {
		j.refuse(parameters.Pos, "select/linear, which is in force, cannot have SelectTypeParameters="+parameters.Value,
			slurmctldStops, useConsTres)
	}
}

var _ = register(ofSite, Rule{
	Name: "select-without-gpus", Severity: Warning, run: selectWithoutGPUs,
	Summary: "`SelectType=` is not `select/cons_tres`, which GPU jobs need.",
})

func selectWithoutGPUs(j *judge) {
	setting := j.Site.Conf.Get("SelectType")
	switch {
	case j.usesConsTres() || !slices.Contains(j.Site.GresTypes, slurm.GPU):
	case setting.Has("cons_res"):
		j.report(setting.Pos, "select/cons_res refuses jobs that ask with --gpus", useConsTres)
	default:
		j.report(setting.Pos,
			"under select/linear jobs get whole nodes, and a batch job gets an empty CUDA_VISIBLE_DEVICES", useConsTres)
	}
}

var _ = register(ofSiteRefusals, Rule{
	Name: "cgroup-setting", Severity: Error, run: cgroupSetting,
	Summary: "cgroup.conf has a key that this release does not have, or a value that it cannot read.",
})

func cgroupSetting(j *judge) {
	for _, statement := range j.Site.Cgroup.Statements {
		for _, pair := range statement.Pairs {
			if reason, fix := j.whyUnknown(slurm.CgroupKey, pair.Key); reason != "" {
				j.refuse(statement.Pos, "the key "+pair.Key+" "+reason, slurmStops, fix)
			} else if wanted := wantedCgroupValue(pair, j.Version); wanted != "" {
				problem := pair.Key + "=" + text.Quote(pair.Value) + " is not " + wanted
				j.refuse(statement.Pos, problem, slurmStops, "write "+wanted)
			}
		}
	}
}

// wantedCgroupValue says what a value should be, or returns "" if Slurm can read it.
func wantedCgroupValue(pair slurm.Pair, version slurm.Version) string {
	matches := func(pattern, s string) bool { return regexp.MustCompile("(?i)" + pattern).MatchString(s) }
	_, isBool := slurm.Setting{Value: pair.Value}.Bool()
	switch {
	case matches("^Constrain|^IgnoreSystemd|^(EnableControllers|SignalChildrenProcesses)$", pair.Key),
		pair.Is("CgroupAutomount") && !version.Has(slurm.IgnoresCgroupAutomount):
		if !isBool {
			return "yes or no"
		}
	case matches("^Allowed.*Space$|Percent$|^Min.*Space$|^MemorySwappiness$", pair.Key):
		if !matches(`^[-+.\de]+k?$|^(unlimited|infinite)$`, pair.Value) {
			return "a number"
		}
	}
	return ""
}

var _ = register(ofFiles, Rule{
	Name: "task-prolog-missing", Severity: Error, run: taskPrologMissing,
	Summary: "The `TaskProlog=` file does not exist on the node, so every task is killed.",
})

func taskPrologMissing(j *judge) {
	prolog := j.Site.Conf.Get("TaskProlog")
	if j.Lookup == nil || !strings.HasPrefix(prolog.Value, "/") {
		return
	}
	if _, exists := j.Lookup(prolog.Value); !exists {
		problem := "the TaskProlog " + prolog.Value + " does not exist on this node, so Slurm kills every task here"
		const fix = "install that file on every node, including those without GPUs, or remove TaskProlog="
		j.report(prolog.Pos, problem, fix)
	}
}

var _ = register(ofRefusals, Rule{
	Name: "no-nvml-plugin", Severity: Error, run: noNVMLPlugin,
	Summary:  "The node relies on `AutoDetect=nvml`, and its Slurm has no NVML plugin.",
	Explains: []string{"count-low", "gpu-in-no-gres", "nvml-not-kept", "share-mismatch"},
})

func noNVMLPlugin(j *judge) {
	if !j.LacksNVMLPlugin || j.Detector != slurm.DetectNVML {
		return
	}
	const problem = "AutoDetect=nvml needs the plugin gpu_nvml.so, which this node's Slurm does not have"
	fix := "install the plugin, or write explicit lines with " + j.explicitLinesCommand() + ", without --keep-nvml"
	if j.KeepsNVML() {
		fix = "install the plugin, or " + syncWith("--keep-nvml=false")
	}
	// Slurm looks for the plugin only on a node where it can load NVML itself.
	loadsNVML := j.BuiltWithNVML && j.Inv != nil && len(j.Inv.GPUs) > 0
	switch {
	case loadsNVML && j.Version.Has(slurm.StopsWithoutNVMLPlugin):
		j.refuse(j.DetectorLine.Pos, problem, slurmdStops, fix)
	case j.reportsTooFew(slurm.GPU):
		j.refuse(j.DetectorLine.Pos, problem, "the node will not come up", fix)
	}
}

var _ = register(ofFiles, Rule{
	Name: "nvml-not-kept", Severity: Warning, run: nvmlNotKept,
	Summary: "The lines are in the form of `--keep-nvml`, but the node's Slurm has no NVML plugin to keep.",
})

func nvmlNotKept(j *judge) {
	if j.LacksNVMLPlugin && j.KeepsNVML() {
		j.report(j.DetectorLine.Pos,
			"this node's Slurm has no gpu_nvml.so, so there is no GPU accounting or --gpu-freq to keep",
			"install the plugin, or "+syncWith("--keep-nvml=false"))
	}
}

var _ = register(ofFiles, Rule{
	Name: "no-default-memory", Severity: Warning, run: noDefaultMemory,
	Summary: "A job without `--mem` takes all of a node's memory, so its other GPUs stay idle.",
})

func noDefaultMemory(j *judge) {
	conf := j.Site.Conf
	parameters := conf.Get("SelectTypeParameters")
	isShared := j.Wanted.Of(slurm.GPU).Total() > 1 || slices.ContainsFunc(j.Wanted.Names(), slurm.IsShare)
	if !parameters.Has("_Memory") || !isShared || !j.usesConsTres() {
		return
	}
	// A maximum serves as the default, and a plugin may set one.
	keys := []string{"DefMemPerGPU", "DefMemPerCPU", "DefMemPerNode", "MaxMemPerCPU", "MaxMemPerNode", "JobSubmitPlugins", "CliFilterPlugins"}
	setsDefault := func(valueOf func(key string) string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return valueOf(key) != "" && valueOf(key) != "0" })
	}
	needsDefault := func(partition slurm.Partition) bool {
		givesWholeNodes := strings.EqualFold(partition.Value("OverSubscribe"), "EXCLUSIVE")
		return !setsDefault(partition.Value) && !givesWholeNodes && slices.Contains(partition.Nodes, j.Name)
	}
	if setsDefault(func(key string) string { return conf.Get(key).Value }) {
		return
	}
	if len(conf.Partitions()) == 0 || slices.ContainsFunc(conf.Partitions(), needsDefault) {
		j.report(parameters.Pos, "memory is consumable and has no default, so a job without --mem takes all of it, "+
			"and the next job waits beside an idle GPU", "set DefMemPerGPU= or DefMemPerCPU=")
	}
}
