package slurm

import "strings"

// Flags is a set of gres.conf flags.
type Flags uint16

// The flags, in the order of FlagNames.
const (
	NVIDIAEnv Flags = 1 << iota
	AMDEnv
	IntelEnv
	OpenCLEnv
	NoGPUEnv
	EnvUUID
	Explicit
	CountOnly
	OneSharing
	AllSharing
	// DefaultEnv marks the environment flags of a gpu line that names none.
	DefaultEnv

	AnyEnv = NVIDIAEnv | AMDEnv | IntelEnv | OpenCLEnv
)

// FlagNames lists the flags as the manual spells them.
var FlagNames = []string{
	"nvidia_gpu_env", "amd_gpu_env", "intel_gpu_env", "opencl_env", "no_gpu_env", "env_uuid", "explicit",
	"CountOnly", "one_sharing", "all_sharing",
}

// ParseFlags reads Flags='s value, in which Slurm only looks for words.
func ParseFlags(value string) Flags {
	if value == "" {
		return 0
	}
	var flags Flags
	value = strings.ToLower(value)
	for i, name := range FlagNames {
		if strings.Contains(value, strings.ToLower(name)) {
			flags |= 1 << i
		}
	}
	return flags
}

// Has reports whether any of the wanted flags is set.
func (f Flags) Has(wanted Flags) bool { return f&wanted != 0 }

// IsContradictory reports whether no_gpu_env stands beside another environment flag, at which slurmd stops.
func (f Flags) IsContradictory() bool { return f.Has(NoGPUEnv) && f.Has(AnyEnv) }

// Names returns the flags as the manual spells them.
func (f Flags) Names() []string {
	var names []string
	for i, name := range FlagNames {
		if f.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

// Clash is a line whose flags Slurm refuses, since they differ from an earlier line's.
type Clash struct{ Line, Earlier *GresLine }

// statedFlags returns the flags that this version of Slurm reads on a line by itself.
func statedFlags(line *GresLine, version Version) Flags {
	flags := ParseFlags(line.Flags)
	if !version.Has(KnowsEnvUUID) {
		flags &^= EnvUUID
	}
	if line.Is(MPS) && !flags.Has(AllSharing) {
		flags |= OneSharing
	}
	return flags
}

// comparedFlags returns those of a line's flags that Slurm compares with other lines'.
func comparedFlags(flags Flags, version Version) Flags {
	if version.Has(ComparesAllFlags) {
		return flags &^ AllSharing
	}
	return flags & (AnyEnv | NoGPUEnv)
}

// flagsInForce returns each line's flags, and the clashes between lines. Slurm's
// _parse_gres_config remembers one line, the last that set flags. The next line of
// the same name must either repeat them, or have no Flags= and inherit them.
func flagsInForce(lines []*GresLine, version Version) (map[*GresLine]Flags, []Clash) {
	inForce := make(map[*GresLine]Flags, len(lines))
	var clashes []Clash
	var rememberedLine *GresLine
	var rememberedFlags Flags
	for _, line := range lines {
		if line.Name == "" {
			continue
		}
		flags := statedFlags(line, version)
		setsFlags := flags.Has(AnyEnv|NoGPUEnv) || line.Flags != "" && version.Has(InheritsAnyFlags)
		sameName := rememberedLine != nil && rememberedLine.Name == line.Name
		switch {
		case setsFlags:
			compared := comparedFlags(flags, version)
			if sameName && compared != rememberedFlags {
				clashes = append(clashes, Clash{Line: line, Earlier: rememberedLine})
			}
			rememberedLine = line
			rememberedFlags = compared
		case sameName && line.Flags == "" && rememberedFlags != 0:
			flags = rememberedFlags
		case line.Is(GPU):
			flags |= AnyEnv | DefaultEnv
			rememberedLine = line
			rememberedFlags = AnyEnv | DefaultEnv
		}
		inForce[line] = flags
	}
	return inForce, clashes
}
