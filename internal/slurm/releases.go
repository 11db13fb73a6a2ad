package slurm

import (
	"slices"
	"strings"
)

// Behavior is something that only some releases of Slurm do.
type Behavior uint64

// The behaviors. The table below says which releases have each.
const (
	// EnforcesEveryFile confines jobs by the File= of any GRES, and knows
	// Flags=explicit. Without it, only names with a plugin count: gpu and nic.
	EnforcesEveryFile Behavior = 1 << iota
	// IgnoresEfficiencyCores leaves out Intel's efficiency cores, unless allow_ecores is set.
	IgnoresEfficiencyCores
	// DetectsRealProfiles names slices as NVIDIA does, not by their memory size,
	// and numbers them after the whole GPUs.
	DetectsRealProfiles
	// SharesSlices counts a slice as one GPU beside mps or shard, not as one for each of its files.
	SharesSlices
	// InventsShareRecords gives a GPU without an mps line a record with the default flag.
	InventsShareRecords
	// ComparesAllFlags compares every flag between lines, not only those about the environment.
	ComparesAllFlags
	// InheritsAnyFlags passes any Flags= on to the next line, even one without an environment flag.
	InheritsAnyFlags
	// AcceptsSocketsAsCPUs starts on a node line whose CPUs= is its number of sockets.
	AcceptsSocketsAsCPUs
	// AccountsForGPUUse records gres/gpumem and gres/gpuutil wherever gres/gpu is tracked.
	AccountsForGPUUse
	// IncludesBesideSlurmConf looks for a relative Include beside slurm.conf, not beside the including file.
	IncludesBesideSlurmConf
	// SurvivesCloudAutoDetect logs an error for a cloud node on AutoDetect, and does not stop slurmctld.
	SurvivesCloudAutoDetect
	// ExemptsStatesFromPowerSaving knows SuspendExcStates=.
	ExemptsStatesFromPowerSaving
	// CommentsReservations knows Comment= for a reservation.
	CommentsReservations
	// IgnoresCgroupAutomount accepts any value for that key, which no longer does anything.
	IgnoresCgroupAutomount
	// StopsWithoutNVMLPlugin stops a slurmd that was built with NVML, if gpu_nvml.so is not installed.
	// 23.02 and 23.11 do so too, but only on a node that has the development link libnvidia-ml.so.
	StopsWithoutNVMLPlugin
	// DefaultsToConsTres uses select/cons_tres if SelectType= is not set.
	DefaultsToConsTres
	// DefaultsToMultifactor uses priority/multifactor if PriorityType= is not set.
	DefaultsToMultifactor
	// RestoresGPUTypes takes the type of each GPU number from the saved state, so that no restart renews it.
	RestoresGPUTypes
	// RefusesUnlistedTypes marks a node invalid that reports a type which Gres= lacks.
	RefusesUnlistedTypes
	// SharesPlaceGPUs reads the gpu lines' Links= whenever the node has shares.
	SharesPlaceGPUs
	// KeepsCPUsOnlyNodeLine counts each CPU as a socket if the node line gives only CPUs=.
	KeepsCPUsOnlyNodeLine
	// NeedsWholeSockets marks a node invalid whose Cores= is out of range or covers a part of a socket.
	NeedsWholeSockets
	// SurvivesEmptyMIG offers a GPU whole if AutoDetect finds no slice on it in MIG mode, and does not stop slurmd.
	SurvivesEmptyMIG
	// SkipsWildcardIncludes passes over an Include with a "*" under DebugFlags=GLOB_SILENCE.
	SkipsWildcardIncludes
	// NeedsOneSocket also refuses a Cores= that covers several sockets but not all.
	NeedsOneSocket
	// UsesNodeLineSockets reads Cores= by the node line's sockets, not the hardware's.
	UsesNodeLineSockets
	// KnowsEnvUUID knows Flags=env_uuid, and keeps that flag and explicit on detected GPUs.
	KnowsEnvUUID
	// ReadsUUIDs takes a device's UUID from its line.
	ReadsUUIDs
	// DetectsOnCloudNodes allows AutoDetect on cloud nodes.
	DetectsOnCloudNodes
	// CountsSharesPerGPU reads Count= on a typed mps or shard line without File= as the number for each GPU.
	CountsSharesPerGPU
	// DrainsSingleGPUs can take one GPU out of service, and leave its node in.
	DrainsSingleGPUs
)

// Vocabulary is a kind of word of which each release knows a different set.
type Vocabulary int

// The vocabularies.
const (
	NodeKey Vocabulary = iota
	GresKey
	CgroupKey
	DetectorName
	SelectPlugin
	SelectParameter
	TaskPlugin
)

// words lists words by vocabulary, separated by white space.
type words map[Vocabulary]string

// release says how a release differs from the one before. A release stands for
// its latest patch release.
type release struct {
	version      Version
	gains, loses Behavior
	adds, drops  words
}

// releases is the only place that knows what differs between releases of Slurm.
var releases = []release{
	{
		version: 2205,
		adds: words{
			NodeKey: `BcastAddr Boards CoreSpecCount CoresPerSocket CPUs CPUSpecList CpuBind Feature Features Gres
				MemSpecLimit NodeAddr NodeHostname Port Procs RealMemory Reason Sockets SocketsPerBoard State
				ThreadsPerCore TmpDisk TRESWeights Weight`,
			GresKey: "Name Type File MultipleFiles Count Cores Links Flags AutoDetect Files Link CPUs",
			CgroupKey: `AllowedDevicesFile AllowedKmemSpace AllowedRAMSpace AllowedSwapSpace CgroupAutomount
				CgroupMountpoint CgroupPlugin ConstrainCores ConstrainDevices ConstrainKmemSpace ConstrainRAMSpace
				ConstrainSwapSpace IgnoreSystemd IgnoreSystemdOnFailure MaxKmemPercent MaxRAMPercent MaxSwapPercent
				MemoryLimitEnforcement MemoryLimitThreshold MemorySwappiness MinKmemSpace MinRAMSpace`,
			DetectorName: "nvml rsmi oneapi",
			SelectPlugin: "select/cons_tres select/cons_res select/linear select/cray_aries",
			SelectParameter: `CR_Socket CR_Socket_Memory CR_Core CR_Core_Memory CR_Memory CR_CPU CR_CPU_Memory
				other_cons_res other_cons_tres CR_ALLOCATE_FULL_SOCKET CR_ONE_TASK_PER_CORE CR_CORE_DEFAULT_DIST_BLOCK
				CR_LLN CR_PACK_NODES`,
			TaskPlugin: "affinity cgroup none cray_aries",
		},
	},
	{
		version: 2302,
		gains: EnforcesEveryFile | IgnoresEfficiencyCores | DetectsRealProfiles | SharesSlices | InventsShareRecords |
			ComparesAllFlags | InheritsAnyFlags | AcceptsSocketsAsCPUs | AccountsForGPUUse | IncludesBesideSlurmConf |
			RestoresGPUTypes | ExemptsStatesFromPowerSaving,
		adds:  words{CgroupKey: "EnableControllers RootOwnedCgroups"},
		drops: words{SelectParameter: "CR_ALLOCATE_FULL_SOCKET"},
	},
	{
		version: 2311,
		gains: IgnoresCgroupAutomount | DefaultsToConsTres | RefusesUnlistedTypes | SharesPlaceGPUs |
			KeepsCPUsOnlyNodeLine | SurvivesCloudAutoDetect | CommentsReservations | DefaultsToMultifactor,
		loses: RestoresGPUTypes,
		adds: words{
			DetectorName:    "nrt",
			CgroupKey:       "SignalChildrenProcesses",
			SelectParameter: "LL_SHARED_GRES MULTIPLE_SHARING_GRES_PJ ENFORCE_BINDING_GRES ONE_TASK_PER_SHARING_GRES",
		},
		drops: words{
			SelectPlugin: "select/cons_res",
			CgroupKey:    "AllowedKmemSpace ConstrainKmemSpace MaxKmemPercent MinKmemSpace RootOwnedCgroups",
		},
	},
	{
		version: 2405,
		gains:   StopsWithoutNVMLPlugin,
		adds:    words{NodeKey: "RestrictedCoresPerGPU", CgroupKey: "SystemdTimeout"},
		drops: words{
			SelectPlugin:    "select/cray_aries",
			SelectParameter: "other_cons_res other_cons_tres",
			TaskPlugin:      "cray_aries",
		},
	},
	{
		version: 2411,
		gains:   NeedsWholeSockets | SurvivesEmptyMIG,
		adds:    words{DetectorName: "nvidia"},
	},
	{
		version: 2505,
		gains:   SkipsWildcardIncludes,
		adds:    words{NodeKey: "Topology", CgroupKey: "EnableExtraControllers"},
	},
	{
		version: 2511,
		gains:   NeedsOneSocket | UsesNodeLineSockets,
		adds:    words{NodeKey: "Parameters GresConf", CgroupKey: "CgroupSlice"},
	},
	{
		version: 2605,
		gains:   KnowsEnvUUID,
		loses:   InheritsAnyFlags,
		adds: words{
			NodeKey:         "SuspendTime",
			DetectorName:    "full",
			CgroupKey:       "CgroupJobIdPaths",
			SelectParameter: "CR_NO_DIST_TOPO_BLOCK",
		},
	},
	{
		version: 2611,
		gains:   ReadsUUIDs | DetectsOnCloudNodes | CountsSharesPerGPU | DrainsSingleGPUs,
		adds: words{
			NodeKey:      "MaxDrainedTres HRES",
			GresKey:      "UUID ChunkSizes ChunkOrder DmemRegion",
			CgroupKey:    "ConstrainDeviceMemory",
			DetectorName: "amd tpu",
		},
	},
}

// Newest is the latest release whose behavior is known from running it. Rows
// after it come from Slurm's source and changelog.
const Newest Version = 2605

// Oldest returns the first release that gresgen supports.
func Oldest() Version { return releases[0].version }

func (v Version) isSupported() bool { return v >= Oldest() }

// LastKnown returns the last release in the table, which can read the most.
func LastKnown() Version { return releases[len(releases)-1].version }

// Has reports whether this version behaves in the given way.
func (v Version) Has(behavior Behavior) bool {
	var all Behavior
	for i := range releases {
		if row := &releases[i]; row.version <= v {
			all = all&^row.loses | row.gains
		}
	}
	return all&behavior != 0
}

// FirstWith returns the release that introduced a behavior.
func FirstWith(behavior Behavior) Version {
	i := slices.IndexFunc(releases, func(row release) bool { return row.gains&behavior != 0 })
	return releases[i].version
}

// Later returns the known releases after this version, the oldest first.
func (v Version) Later() []Version {
	var later []Version
	for _, row := range releases {
		if row.version > v {
			later = append(later, row.version)
		}
	}
	return later
}

// BehavesLike reports whether two versions make the same of one node's lines.
func (v Version) BehavesLike(other Version) bool {
	for _, row := range releases {
		between := min(v, other) < row.version && row.version <= max(v, other)
		changesNodes := row.gains&^SkipsWildcardIncludes != 0 || row.loses != 0 || row.adds[DetectorName] != ""
		if between && changesNodes {
			return false
		}
	}
	return true
}

// MayKnowMoreWords reports whether the version is so new that the table may lack some of its words.
func (v Version) MayKnowMoreWords() bool { return v > Newest }

// Word is a key or value, with the releases that know it.
type Word struct {
	// Name is spelled as in Slurm's manual.
	Name  string
	Added Version
	// Dropped is 0 if the word is still known.
	Dropped Version
}

// KnownTo reports whether a version accepts the word.
func (w Word) KnownTo(v Version) bool { return !w.TooNewFor(v) && (w.Dropped == 0 || v < w.Dropped) }

// TooNewFor reports whether the word came after a version.
func (w Word) TooNewFor(v Version) bool { return v < w.Added }

var vocabularies = collectWords()

func collectWords() map[Vocabulary][]Word {
	all := map[Vocabulary][]Word{}
	for _, row := range releases {
		for vocabulary, names := range row.adds {
			for _, name := range strings.Fields(names) {
				all[vocabulary] = append(all[vocabulary], Word{Name: name, Added: row.version})
			}
		}
		for vocabulary, names := range row.drops {
			for i, word := range all[vocabulary] {
				if slices.Contains(strings.Fields(names), word.Name) {
					all[vocabulary][i].Dropped = row.version
				}
			}
		}
	}
	return all
}

// Find returns a word that any release knows, in any letter case.
func (voc Vocabulary) Find(name string) (Word, bool) {
	for _, word := range vocabularies[voc] {
		if len(word.Name) == len(name) && strings.EqualFold(word.Name, name) {
			return word, true
		}
	}
	return Word{}, false
}

// Names returns the words that a version knows.
func (voc Vocabulary) Names(v Version) []string {
	var names []string
	for _, word := range vocabularies[voc] {
		if word.KnownTo(v) {
			names = append(names, word.Name)
		}
	}
	return names
}

// FlagsToHide returns the flags of gresgen's that keep jobs from some devices under this version.
func (v Version) FlagsToHide(selector string) string {
	if v.Enforces(DefaultFence) {
		return "--exclude " + selector
	}
	return "--exclude " + selector + " --fence nic"
}
