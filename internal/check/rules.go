package check

import "slices"

// Rule is one thing that check looks for. Its name is stable, and its function
// has the same name in Go's spelling.
type Rule struct {
	Name     string
	Severity Severity
	// Summary is the rule's entry in the manual.
	Summary string
	run     func(*judge)
}

// Rules returns every rule.
func Rules() []Rule {
	return slices.Concat(syntaxRules, siteRules, undefinedRules, refusalRules, fileRules, hardwareRules, laterRules)
}

var syntaxRules = []Rule{
	{"syntax", Error, "Slurm cannot parse a file. No other rule runs until this is mended.", syntax},
	{"line-ends", Error, "A file's lines end in a bare carriage return, so Slurm reads them as one.", lineEnds},
}

var siteRules = []Rule{
	{"shares-unsupported", Error, "`mps` or `shard` is in `GresTypes=` without `gpu`, or without `select/cons_tres`.", sharesUnsupported},
	{"both-shares-named", Warning, "`GresTypes=` names both `mps` and `shard`, and only one can work.", bothSharesNamed},
	{"line-ignored", Warning, "A line has no `Name=`, or a `NodeName=` that can match nothing.", lineIgnored},
	{"unknown-nodes", Note, "A line is only for nodes that slurm.conf does not define.", unknownNodes},
}

var undefinedRules = []Rule{
	{"node-undefined", Error, "slurm.conf has no node of this name or host name.", nodeUndefined},
	{"dynamic-node", Note, "The node is judged as one that joins with `slurmd -Z` and the `Gres=` that its lines imply.", dynamicNode},
}

// refusalRules are those that can find something that Slurm refuses.
var refusalRules = []Rule{
	{"autodetect-conflict", Error, "Two lines give one node different `AutoDetect=` values.", autodetectConflict},
	{"bad-files", Error, "`File=` or `MultipleFiles=` is malformed, or a line has both.", badFiles},
	{"bad-count", Error, "`Count=` is no number, or disagrees with `File=`.", badCount},
	{"flags-conflict", Error, "`Flags=` contradicts itself or the line before.", flagsConflict},
	{"mixed-lines", Error, "Only some lines or `Gres=` entries of one name have a type or a file, or a plain count is given twice.", mixedLines},
	{"duplicate-file", Error, "One device is listed twice.", duplicateFile},
	{"missing-file", Error, "A file does not exist on the node.", missingFile},
	{"node-too-small", Error, "The node line promises more CPUs or memory than the node has.", nodeTooSmall},
	{"cpus-are-sockets", Error, "`CPUs=` equals the number of sockets, which stops Slurm 22.05.", cpusAreSockets},
	{"bad-gres", Error, "Slurm reads an entry of `Gres=` otherwise than it looks.", badGres},
	{"not-in-grestypes", Error, "A name in `Gres=` or gres.conf is not in `GresTypes=`, letter for letter.", notInGrestypes},
	{"no-lines", Error, "`Gres=` has GPUs, but gres.conf has neither a line nor AutoDetect for the node.", noLines},
	{"gpu-without-file", Error, "A gpu line has no file, and AutoDetect is off.", gpuWithoutFile},
	{"autodetect-mismatch", Error, "A line's `Cores=` or `Links=` differs from AutoDetect's, which then drops the GPU.", autodetectMismatch},
	{"type-mismatch", Error, "The two files' types differ.", typeMismatch},
	{"share-mismatch", Error, "`mps` or `shard` lines do not fit the GPUs or `Gres=`.", shareMismatch},
	{"count-low", Error, "`Gres=` promises more than gres.conf or AutoDetect gives.", countLow},
	{"cores-out-of-range", Error, "`Cores=` names no core, or one that the node lacks; often these are Linux CPU numbers.", coresOutOfRange},
	{"cores-not-a-socket", Error, "`Cores=` is not whole sockets (from 24.11), or not one socket or all (from 25.11).", coresNotASocket},
	{"restricted-cores", Error, "`RestrictedCoresPerGPU=` has no GPU, no `Cores=`, or too few cores to work with.", restrictedCores},
	{"links-too-wide", Error, "`Links=` has more columns than the node has configured GPUs.", linksTooWide},
}

var fileRules = []Rule{
	{"count-high", Error, "gres.conf gives more than `Gres=` takes, and Slurm ignores the rest.", countHigh},
	{"mps-and-shards", Error, "The node offers the one of `mps` and `shard` whose jobs get no `CUDA_VISIBLE_DEVICES`.", mpsAndShards},
	{"cloud-autodetect", Warning, "A cloud node uses AutoDetect, which the controller cannot do up to 26.05.", cloudAutodetect},
	{"efficiency-cores", Warning, "The node line fits only with Intel's efficiency cores, which Slurm may ignore.", efficiencyCores},
	{"lines-reach-cpu-node", Warning, "Lines without `NodeName=` also apply to nodes without GRES, if those read this file.", linesReachCPUNode},
	{"value-ignored", Warning, "Slurm ignores an unknown `AutoDetect=` or flag, a misplaced `AutoDetect=`, or a malformed `Links=`.", valueIgnored},
	{"types-dropped", Warning, "gres.conf has types and `Gres=` has none, so no job can ask for one.", typesDropped},
	{"links-unused", Warning, "`Links=` stands on lines with neither `Type=` nor `Cores=`, where it does not count.", linksUnused},
	{"mps-one-gpu", Warning, "Several GPUs have MPS, only one will serve at a time, and no flag says that this is meant.", mpsOneGPU},
	{"shares-beside-slices", Warning, "Slurm 22.05 miscounts MIG slices when `GresTypes=` has `mps` or `shard`.", sharesBesideSlices},
	{"mig-cap-only", Warning, "A slice is listed without its parent GPU or one of its caps, which stay open to every job.", migCapOnly},
	{"fence-open", Warning, "A GRES that is meant to hide a GPU does not hide it from every job.", fenceOpen},
	{"needs-constrain-devices", Warning, "Slurm's GPU numbers are not CUDA's, and devices are not constrained.", needsConstrainDevices},
	{"task-plugin-unset", Note, "`ConstrainDevices=yes` is set, but no `TaskPlugin=` is there to enforce it.", taskPluginUnset},
	{"type-starts-with-digit", Note, "Jobs can ask for such a type only with a count.", typeStartsWithDigit},
	{"all-vendors-env", Note, "Without an environment flag Slurm also sets AMD's, Intel's and OpenCL's variables.", allVendorsEnv},
	{"mig-without-uuids", Note, "Slices are listed, and no TaskProlog gives jobs their UUIDs.", migWithoutUUIDs},
}

var hardwareRules = []Rule{
	{"lost-gpu", Error, "A GPU that does not answer is still offered.", lostGPU},
	{"unknown-device", Error, "A gpu line's file is no GPU or slice of this node.", unknownDevice},
	{"minor-moved", Error, "The PCI address in a line's comment now has another device file.", minorMoved},
	{"sliced-gpu-whole", Error, "A GPU in MIG mode is offered whole.", slicedGPUWhole},
	{"wrong-caps", Error, "A slice's files do not belong together.", wrongCaps},
	{"wrong-profile", Error, "A type names a MIG profile that is not the device's.", wrongProfile},
	{"type-mixes-models", Error, "One type covers different models, and is not a part of all their names.", typeMixesModels},
	{"wrong-model", Error, "A type names another of the node's models.", wrongModel},
	{"wrong-socket", Error, "`Cores=` is not where the GPU is.", wrongSocket},
	{"wrong-links", Error, "`Links=` is not the GPU's links in Slurm's order.", wrongLinks},
	{"gpu-unavailable", Warning, "A GPU does not work, is not offered, or will change its MIG mode.", gpuUnavailable},
	{"gpu-in-no-gres", Warning, "A GPU or slice is in no GRES, so every job can open it.", gpuInNoGres},
	{"type-covers-family", Warning, "One type, such as `rtx`, truly names different models, so a job may get either.", typeCoversFamily},
	{"autodetect-links", Warning, "AutoDetect's links point at the wrong devices.", autodetectLinks},
	{"node-line-topology", Warning, "`Cores=` is used, but the node line's sockets and cores are not the hardware's.", nodeLineTopology},
	{"no-cores", Note, "A GPU is local to one socket, and `Cores=` does not say so.", noCores},
	{"no-links", Note, "GPUs are linked directly, and `Links=` does not say so.", noLinks},
}

var laterRules = []Rule{
	{"later-slurm", Warning, "This Slurm takes the files, and a later one will refuse them.", laterSlurm},
}
