package check

// The table of rules, in groups that run in the order that Rules gives.

var syntaxRules = []Rule{{
	Name: "syntax", Severity: Error, run: syntax,
	Summary: "Slurm cannot parse a file. No other rule runs until this is fixed.",
}, {
	Name: "line-ends", Severity: Error, run: lineEnds,
	Summary: "A file's lines end in a bare carriage return, so Slurm reads them as one.",
}}

// siteRefusalRules can find something in the site's settings that Slurm refuses.
var siteRefusalRules = []Rule{{
	Name: "unknown-plugin", Severity: Error, run: unknownPlugin,
	Summary:  "`SelectType=` or `TaskPlugin=` names a plugin that this release does not have.",
	Explains: []string{"select-without-gpus", "shares-unsupported"},
}, {
	Name: "select-parameters", Severity: Error, run: selectParameters,
	Summary:  "`SelectTypeParameters=` has a value that this release, or `select/linear`, does not have.",
	Explains: []string{"select-without-gpus"},
}, {
	Name: "cgroup-setting", Severity: Error, run: cgroupSetting,
	Summary: "cgroup.conf has a key that this release does not have, or a value that it cannot read.",
}, {
	Name: "shares-unsupported", Severity: Error, run: sharesUnsupported,
	Summary:  "`mps` or `shard` is in `GresTypes=` without `gpu`, or without `select/cons_tres`.",
	Explains: []string{"select-without-gpus"},
}, {
	Name: "tres-without-slurmdbd", Severity: Error, run: tresWithoutSlurmdbd,
	Summary: "`AccountingStorageTRES=` has a GRES, and there is no slurmdbd.",
}, {
	Name: "weight-untracked", Severity: Error, run: weightUntracked,
	Summary: "A billing or priority weight is not of the form `TRES=NUMBER`, or `AccountingStorageTRES=` lacks its TRES.",
}, {
	Name: "cloud-lines", Severity: Error, run: cloudLines,
	Summary: "The controller reads lines for a cloud node itself, and stops at their `Cores=` or `AutoDetect=`.",
}}

var siteRules = []Rule{{
	Name: "select-without-gpus", Severity: Warning, run: selectWithoutGPUs,
	Summary: "`SelectType=` is not `select/cons_tres`, which GPU jobs need.",
}, {
	Name: "both-shares-named", Severity: Warning, run: bothSharesNamed,
	Summary: "`GresTypes=` names both `mps` and `shard`, and only one can work.",
}, {
	Name: "type-unpriced", Severity: Warning, run: typeUnpriced, isToldOtherwise: true,
	Summary: "A type is free in a partition that prices others.",
}, {
	Name: "odd-node", Severity: Warning, run: oddNode, isToldOtherwise: true,
	Summary: "A node has another number or size of GPUs than the others on its line.",
}, {
	Name: "no-partition", Severity: Warning, run: noPartition,
	Summary: "A GPU node is in no partition.",
}, {
	Name: "autodetect-without-gres", Severity: Warning, run: autodetectWithoutGres,
	Summary: "AutoDetect is on, and no node line has a GPU.",
}, {
	Name: "type-starts-with-digit", Severity: Note, run: typeStartsWithDigit,
	Summary: "Jobs can ask for such a type only with a count.",
}, {
	Name: "line-ignored", Severity: Warning, run: lineIgnored,
	Summary: "A line has no `Name=`, or a `NodeName=` that can match nothing.",
}, {
	Name: "bad-reminder", Severity: Error, run: badReminder,
	Summary: "A `# gresgen:` comment has `NodeName=`, and cannot be read.",
}, {
	Name: "sync-interrupted", Severity: Warning, run: syncInterrupted,
	Summary: "`gresgen sync --write` was stopped between two files.",
}, {
	Name: "unknown-nodes", Severity: Note, run: unknownNodes,
	Summary: "A line is only for nodes that slurm.conf does not define.",
}, {
	Name: "no-inventory", Severity: Note, run: noInventory,
	Summary: "A GPU node in slurm.conf is not among the inventories, so it was not judged.",
}}

var undefinedRules = []Rule{{
	Name: "node-undefined", Severity: Error, run: nodeUndefined,
	Summary: "slurm.conf has no node of this name or host name.",
}, {
	Name: "dynamic-node", Severity: Note, run: dynamicNode,
	Summary: "The node is judged as one that joins with `slurmd -Z` and the `Gres=` that its lines imply.",
}}

// staleLineRules find what goes wrong in a line once it leads to another device than it was written for.
var staleLineRules = []string{
	"missing-file", "unknown-device", "wrong-caps", "wrong-profile", "type-mixes-models", "wrong-model",
	"wrong-socket", "wrong-links", "gpu-left-open", "gpu-in-no-gres", "type-names-other-model",
	"slices-as-whole", "stale-comment", "sliced-gpu-whole",
}

// refusalRules can find something in a node's lines that Slurm refuses.
var refusalRules = []Rule{{
	Name: "autodetect-conflict", Severity: Error, run: autodetectConflict,
	Summary: "Two lines give one node different `AutoDetect=` values.",
}, {
	Name: "no-nvml-plugin", Severity: Error, run: noNVMLPlugin,
	Summary:  "The node relies on `AutoDetect=nvml`, and its Slurm has no NVML plugin.",
	Explains: []string{"count-low", "gpu-in-no-gres", "nvml-not-kept", "share-mismatch"},
}, {
	Name: "mig-stops-autodetect", Severity: Error, run: migStopsAutodetect, hardwareChanged: true,
	Summary:  "Before 24.11, `AutoDetect=nvml` stops slurmd if a GPU is in MIG mode and has no slice with index 0.",
	Explains: []string{"count-low", "share-mismatch", "sliced-gpu-whole", "gpu-unavailable", "gpu-in-no-gres"},
}, {
	Name: "bad-files", Severity: Error, run: badFiles,
	Summary:  "`File=` or `MultipleFiles=` is malformed, or a line has both.",
	Explains: []string{"count-low", "gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "bad-count", Severity: Error, run: badCount,
	Summary:  "`Count=` is not a number, or disagrees with `File=`.",
	Explains: []string{"count-low", "count-high", "gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "bad-uuid", Severity: Error, run: badUUID,
	Summary: "`UUID=` is empty, repeated, a list, or on a line with several GPUs.",
}, {
	Name: "flags-conflict", Severity: Error, run: flagsConflict,
	Summary: "`Flags=` contradicts itself or the line before.",
}, {
	Name: "mixed-lines", Severity: Error, run: mixedLines,
	Summary:  "Only some lines or `Gres=` entries of one name have a type or a file, or a plain count is given twice.",
	Explains: []string{"type-mismatch", "types-dropped"},
}, {
	Name: "duplicate-file", Severity: Error, run: duplicateFile,
	Summary:  "One device is listed twice, or under two names.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres", "minor-moved"},
}, {
	Name: "gpu-set-changed", Severity: Error, run: gpuSetChanged, hardwareChanged: true,
	Summary:  "The lines were written while a GPU was missing, and the node now has other GPUs.",
	Explains: append([]string{"stale-link", "gpu-gone", "mig-changed", "minor-moved"}, staleLineRules...),
}, {
	Name: "stale-link", Severity: Error, run: staleLink, hardwareChanged: true,
	Summary: "A link in /dev/gresgen is missing, or points to another device than its name says.",
}, {
	Name: "missing-file", Severity: Error, run: missingFile,
	Summary:  "A file does not exist on the node.",
	Explains: []string{"unknown-device", "wrong-caps", "gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "node-too-small", Severity: Error, run: nodeTooSmall,
	Summary: "The node line promises more CPUs or memory than the node has.",
}, {
	Name: "cpus-are-sockets", Severity: Error, run: cpusAreSockets,
	Summary: "`CPUs=` equals the number of sockets, which stops Slurm 22.05.",
}, {
	Name: "bad-gres", Severity: Error, run: badGres,
	Summary:  "Slurm reads an entry of `Gres=` differently from how it looks.",
	Explains: []string{"count-low", "count-high", "type-mismatch", "links-too-wide", "gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "not-in-grestypes", Severity: Error, run: notInGrestypes,
	Summary:  "A name in `Gres=` or gres.conf is not in `GresTypes=`, letter for letter.",
	Explains: []string{"count-low", "share-mismatch", "gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "no-lines", Severity: Error, run: noLines,
	Summary:  "`Gres=` has GPUs, but gres.conf has neither a line nor AutoDetect for the node.",
	Explains: []string{"count-low", "gpu-in-no-gres"},
}, {
	Name: "gpu-without-file", Severity: Error, run: gpuWithoutFile,
	Summary:  "A gpu line has no file, and AutoDetect is off.",
	Explains: []string{"type-mismatch", "count-low", "gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "autodetect-mismatch", Severity: Error, run: autodetectMismatch,
	Summary:  "A line's `Cores=` or `Links=` differs from AutoDetect's, which then drops the GPU.",
	Explains: []string{"count-low", "gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "type-mismatch", Severity: Error, run: typeMismatch,
	Summary:  "The two files' types differ.",
	Explains: []string{"count-low", "count-high", "gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "share-mismatch", Severity: Error, run: shareMismatch,
	Summary: "`mps` or `shard` lines do not fit the GPUs or `Gres=`.",
}, {
	Name: "count-low", Severity: Error, run: countLow,
	Summary:  "`Gres=` promises more than gres.conf or AutoDetect gives.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "cores-out-of-range", Severity: Error, run: coresOutOfRange,
	Summary: "`Cores=` names no core, or one that the node lacks; often these are Linux CPU numbers.",
}, {
	Name: "cores-not-a-socket", Severity: Error, run: coresNotASocket,
	Summary:  "`Cores=` is not whole sockets (from 24.11), or not one socket or all (from 25.11).",
	Explains: []string{"node-line-topology", "wrong-socket"},
}, {
	Name: "restricted-cores", Severity: Error, run: restrictedCores,
	Summary: "`RestrictedCoresPerGPU=` has no GPU, no `Cores=`, or too few cores to work with.",
}, {
	Name: "links-too-wide", Severity: Error, run: linksTooWide,
	Summary: "`Links=` has more columns than the node has configured GPUs.",
}}

var fileRules = []Rule{{
	Name: "count-high", Severity: Error, run: countHigh,
	Summary:  "gres.conf gives more than `Gres=` has, and Slurm ignores the rest.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "no-consume-gpu", Severity: Error, run: noConsumeGPU,
	Summary: "`gpu` has `no_consume`, so jobs get no GPU.",
}, {
	Name: "mps-and-shards", Severity: Error, run: mpsAndShards,
	Summary: "The node offers the one of `mps` and `shard` whose jobs get no `CUDA_VISIBLE_DEVICES`.",
}, {
	Name: "task-prolog-missing", Severity: Error, run: taskPrologMissing,
	Summary: "The `TaskProlog=` file does not exist on the node, so every task is killed.",
}, {
	Name: "cloud-autodetect", Severity: Warning, run: cloudAutodetect,
	Summary: "A cloud node has AutoDetect on, so up to 26.05 the controller does not read its lines.",
}, {
	Name: "nvml-not-kept", Severity: Warning, run: nvmlNotKept,
	Summary: "The lines are in the form of `--keep-nvml`, but the node's Slurm has no NVML plugin to keep.",
}, {
	Name: "efficiency-cores", Severity: Warning, run: efficiencyCores,
	Summary: "The node line fits only with Intel's efficiency cores, which Slurm may ignore.",
}, {
	Name: "lines-reach-cpu-node", Severity: Warning, run: linesReachCPUNode,
	Summary: "Lines without `NodeName=` also apply to nodes without GRES, if those read this file.",
}, {
	Name: "value-ignored", Severity: Warning, run: valueIgnored,
	Summary: "Slurm ignores an unknown `AutoDetect=` or flag, a misplaced `AutoDetect=`, or a malformed `Links=`.",
}, {
	Name: "bad-chunks", Severity: Warning, run: badChunks,
	Summary: "`ChunkSizes=` does not divide the line's GPUs, or is beside shares.",
}, {
	Name: "types-dropped", Severity: Warning, run: typesDropped,
	Summary: "gres.conf has types and `Gres=` has none, so no job can ask for one.",
}, {
	Name: "links-unused", Severity: Warning, run: linksUnused,
	Summary: "`Links=` is on lines with neither `Type=` nor `Cores=`, where it does not count.",
}, {
	Name: "mps-one-gpu", Severity: Warning, run: mpsOneGPU,
	Summary: "Several GPUs have MPS, only one will serve at a time, and no flag says that this is meant.",
}, {
	Name: "shares-beside-slices", Severity: Warning, run: sharesBesideSlices,
	Summary: "Slurm 22.05 miscounts MIG slices when `GresTypes=` has `mps` or `shard`.",
}, {
	Name: "mig-cap-only", Severity: Warning, run: migCapOnly,
	Summary: "A slice is listed without its parent GPU or one of its caps, which stay open to every job.",
}, {
	Name: "fence-open", Severity: Warning, run: fenceOpen,
	Summary: "A GRES that is meant to hide a GPU does not hide it from every job.",
}, {
	Name: "needs-constrain-devices", Severity: Warning, run: needsConstrainDevices,
	Summary:  "Devices are not constrained, although Slurm's GPU numbers are not CUDA's or cgroup.conf asks for it.",
	Explains: []string{"devices-open"},
}, {
	Name: "task-plugin-unset", Severity: Note, run: taskPluginUnset,
	Summary: "`ConstrainDevices=yes` is set, but no `TaskPlugin=` is there to enforce it.",
}, {
	Name: "devices-open", Severity: Note, run: devicesOpen,
	Summary: "Without `ConstrainDevices=yes`, every job can open every GPU.",
}, {
	Name: "all-vendors-env", Severity: Note, run: allVendorsEnv,
	Summary: "In a cluster that also has other vendors' GPUs, jobs on NVIDIA's get those vendors' variables too.",
}, {
	Name: "mig-without-uuids", Severity: Note, run: migWithoutUUIDs,
	Summary: "Slices are listed, and nothing gives jobs their UUIDs.",
}}

var hardwareRules = []Rule{{
	Name: "excluded-gpu-back", Severity: Error, run: excludedGPUBack, hardwareChanged: true,
	Summary:  "A fenced GPU had left the bus, and is back without its fence.",
	Explains: append([]string{"minor-moved"}, staleLineRules...),
}, {
	Name: "lost-gpu", Severity: Error, run: lostGPU, hardwareChanged: true,
	Summary:  "A GPU that does not answer is still offered.",
	Explains: append([]string{"gpu-unavailable", "count-low", "share-mismatch", "minor-moved"}, staleLineRules...),
}, {
	Name: "gpu-gone", Severity: Error, run: gpuGone, hardwareChanged: true,
	Summary:  "The lines were written for more GPUs than are on the PCI bus now.",
	Explains: append([]string{"minor-moved", "mig-changed", "stale-link"}, staleLineRules...),
}, {
	Name: "mig-changed", Severity: Error, run: migChanged, hardwareChanged: true,
	Summary:  "The node's MIG slices, or their instance ids, are not the ones that the lines were written for.",
	Explains: append([]string{"minor-moved"}, staleLineRules...),
}, {
	Name: "minor-moved", Severity: Error, run: minorMoved, hardwareChanged: true,
	Summary:  "A line's file now leads to another GPU than its comment names, and the line is not true of that one.",
	Explains: staleLineRules,
}, {
	Name: "unknown-device", Severity: Error, run: unknownDevice,
	Summary:  "A gpu line's file is not a GPU or slice of this node.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "sliced-gpu-whole", Severity: Error, run: slicedGPUWhole,
	Summary:  "A GPU in MIG mode is offered whole.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "wrong-caps", Severity: Error, run: wrongCaps,
	Summary:  "A slice's files do not belong together.",
	Explains: []string{"gpu-left-open", "gpu-in-no-gres"},
}, {
	Name: "wrong-uuid", Severity: Error, run: wrongUUID,
	Summary: "`UUID=` is not that of the line's device.",
}, {
	Name: "wrong-profile", Severity: Error, run: wrongProfile,
	Summary:  "A type names a MIG profile that is not the device's.",
	Explains: []string{"type-mixes-models"},
}, {
	Name: "type-mixes-models", Severity: Error, run: typeMixesModels,
	Summary:  "One type covers different models, and is not a part of all their names.",
	Explains: []string{"wrong-model", "type-names-other-model", "slices-as-whole"},
}, {
	Name: "wrong-model", Severity: Error, run: wrongModel,
	Summary:  "A type is the full name of another model, or names another of the node's own models.",
	Explains: []string{"type-names-other-model"},
}, {
	Name: "wrong-socket", Severity: Error, run: wrongSocket,
	Summary: "`Cores=` is not where the GPU is.",
}, {
	Name: "wrong-links", Severity: Error, run: wrongLinks,
	Summary: "`Links=` is not the GPU's links in Slurm's order, or links have gone down.",
}, {
	Name: LeftOpenRule, Severity: Error, run: gpuLeftOpen,
	Summary: "A working GPU is in no GRES after it came back, or while its model is scheduled, so jobs share it.",
}, {
	Name: "gpu-unavailable", Severity: Warning, run: gpuUnavailable, isToldOtherwise: true,
	Summary: "A GPU does not work and is not offered, or will change its MIG mode.",
}, {
	Name: "gpu-needs-recovery", Severity: Warning, run: gpuNeedsRecovery, isToldOtherwise: true,
	Summary: "The driver says that a GPU needs a reset or a reboot.",
}, {
	Name: "gpu-in-no-gres", Severity: Warning, run: gpuInNoGres,
	Summary: "Any other GPU or slice is in no GRES, so every job can open it.",
}, {
	Name: "type-names-other-model", Severity: Warning, run: typeNamesOtherModel,
	Summary: "A type is the short name of another model, such as `a100` on A10 cards.",
}, {
	Name: "slices-as-whole", Severity: Warning, run: slicesAsWhole,
	Summary: "Slices have the name of the whole GPU as their type.",
}, {
	Name: "type-covers-family", Severity: Warning, run: typeCoversFamily,
	Summary: "One type, such as `rtx`, truly names different models, so a job may get either.",
}, {
	Name: "memory-overstated", Severity: Warning, run: memoryOverstated,
	Summary: "An attribute for the GPUs' memory is larger than the smallest scheduled device.",
}, {
	Name: "display-scheduled", Severity: Warning, run: displayScheduled,
	Summary: "A GPU that drives a display is offered to jobs beside GPUs of another model.",
}, {
	Name: "autodetect-links", Severity: Warning, run: autodetectLinks,
	Summary: "AutoDetect's links point at the wrong devices.",
}, {
	Name: "node-line-topology", Severity: Warning, run: nodeLineTopology,
	Summary: "`Cores=` is used, but the node line's sockets and cores are not the hardware's.",
}, {
	Name: "device-unverified", Severity: Note, run: deviceUnverified,
	Summary:  "A file may be a link of the site's own, which an inventory does not show.",
	Explains: []string{"gpu-in-no-gres"},
}, {
	Name: "stale-comment", Severity: Note, run: staleComment,
	Summary: "Identical GPUs have swapped minors, so only the lines' comments are out of date.",
}, {
	Name: "no-cores", Severity: Note, run: noCores,
	Summary: "A GPU is local to one socket, and `Cores=` does not say so.",
}, {
	Name: "no-links", Severity: Note, run: noLinks,
	Summary: "GPUs are linked directly, and `Links=` does not say so.",
}}

var laterRules = []Rule{{
	Name: "later-slurm", Severity: Warning, run: laterSlurm,
	Summary: "This Slurm accepts the files, and a later one will refuse them.",
}}

// These two replace all other findings on a node, and have functions of their own.
var (
	fileOfOtherNodes = Rule{
		Name:     "file-of-other-nodes",
		Severity: Error,
		Summary: "Offline, a gres.conf without `NodeName=` fits some nodes and not these. " +
			"It may be one node's own file.",
	}
	hardwareUnknown = Rule{
		Name: "hardware-unknown", Severity: Error,
		Summary: "The driver fails or hides GPUs, so the node cannot be judged. The exit status is 3.",
	}
)
