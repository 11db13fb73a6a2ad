package host

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
)

// LacksNVMLPlugin reports whether Slurm's plugins were found, and gpu_nvml.so is not
// among them. PluginDir is slurm.conf's value, or "". With several installations,
// one that has it is enough.
func (s System) LacksNVMLPlugin(pluginDir string) bool {
	dirs := filepath.SplitList(pluginDir)
	if pluginDir == "" {
		dirs = s.libraryDirs()
	}
	return len(findIn(dirs, "gpu_generic.so")) > 0 && len(findIn(dirs, "gpu_nvml.so")) == 0
}

// BuiltWithNVML reports whether every installed Slurm was built with NVML. Debian's is,
// but has the plugin in a package of its own. No command of Slurm's tells, so this
// looks for a message that only such a build has. Debian's 26.05 lacks the message, and
// rightly does not count: it starts without the plugin.
func (s System) BuiltWithNVML() bool {
	libraries := findIn(s.libraryDirs(), "libslurmfull.so")
	lacksMessage := func(path string) bool {
		data, _ := os.ReadFile(path)
		return !bytes.Contains(data, []byte("configured with nvml functionality"))
	}
	return len(libraries) > 0 && !slices.ContainsFunc(libraries, lacksMessage)
}

// libraryDirs returns patterns for the directories in which each installed Slurm keeps its plugins.
func (s System) libraryDirs() (patterns []string) {
	for _, path := range s.installedSlurmds() {
		path, _ = filepath.EvalSymlinks(path)
		prefix := filepath.Dir(filepath.Dir(path))
		patterns = append(patterns, prefix+"/lib*/slurm*", prefix+"/lib/*/slurm*")
	}
	return patterns
}

func findIn(dirs []string, name string) (paths []string) {
	for _, dir := range dirs {
		found, _ := filepath.Glob(filepath.Join(dir, name))
		paths = append(paths, found...)
	}
	return paths
}
