package sim

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

// LibraryName is the file that go-nvml loads. Slurm also wants it without ".1".
const LibraryName = "libnvidia-ml.so.1"

// BuildLibrary compiles the simulated NVML to path with the compiler cc, leaving
// out the given symbols. It must run inside this module, to find NVIDIA's header.
func BuildLibrary(cc, path string, lacks []string) error {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml").Output()
	if err != nil {
		return fmt.Errorf("finding nvml.h: %w", err)
	}
	source, err := files.ReadFile("c/nvml.c")
	if err != nil {
		return err
	}
	exports := path + ".map"
	if err := os.WriteFile(exports, fmt.Appendf(nil, "{ global: nvml*; local: %s; };", strings.Join(append(slices.Clone(lacks), "*"), "; ")), 0o644); err != nil {
		return err
	}
	defer os.Remove(exports)
	cmd := exec.Command(cc, "-shared", "-fPIC", "-Wall", "-x", "c", "-", "-o", path, "-ldl",
		"-I", filepath.Join(strings.TrimSpace(string(module)), "pkg/nvml"), "-Wl,-soname,"+LibraryName, "-Wl,--version-script="+exports)
	cmd.Stdin = strings.NewReader(string(source))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cc, err, out)
	}
	return nil
}

var (
	architectures = []string{2: "kepler", "maxwell", "pascal", "volta", "turing", "ampere", "ada", "hopper", "blackwell"}
	sliceSizes    = regexp.MustCompile(`^(?:(\d)c\.)?(\d)g`)
)

// WriteDescription sets what the library below root says from its next load on.
func (n *Node) WriteDescription(root string) error {
	return renameio.WriteFile(filepath.Join(root, "lib/node.txt"), []byte(n.description()+"\n"), 0o644)
}

// description is the node in the form that c/nvml.c reads.
func (n *Node) description() string {
	bit := map[bool]int{true: 1}
	lines := []string{"driver " + n.Driver, fmt.Sprint("confined ", bit[n.Confined])}
	for _, f := range n.Failures {
		lines = append(lines, fmt.Sprint("fail ", f.Function, " ", f.GPU, f.Code))
	}
	for _, gpu := range n.GPUs {
		if !gpu.held() {
			continue
		}
		mode, name := bit[gpu.MIG != nil], strings.ReplaceAll(gpu.Name, "\n", "\x1f")
		next := mode ^ bit[gpu.MIGPending]
		if !gpu.MIGCapable {
			mode = -1
		}
		lines = append(lines, fmt.Sprintf("gpu %s %s %d %d %s %d %d %d %d %d %d %d %s",
			gpu.PCI, n.uuid(&gpu, nil), gpu.Minor, slices.Index(architectures, gpu.Architecture), gpu.ComputeCapability, gpu.MemoryMiB, gpu.CUDACores,
			bit[gpu.DisplayActive], mode, next, map[State]Code{Lost: GPUIsLost, Denied: NoPermission}[gpu.State], bit[gpu.State == Hidden], name))
		for _, cpu := range parseList(gpu.CPUs) {
			lines = append(lines, fmt.Sprint("cpu ", cpu))
		}
		for _, far := range slices.Sorted(maps.Keys(gpu.NVLinks)) {
			lines = append(lines, slices.Repeat([]string{"link " + far}, gpu.NVLinks[far])...)
		}
		for position, s := range gpu.MIG {
			sliceName, sizes := name+" MIG "+s.Profile, sliceSizes.FindStringSubmatch(s.Profile)
			if n.NamelessSlices {
				sliceName = name
			}
			if gi, ci := capMinors(gpu.Minor, s.GI, s.CI); !s.Hidden && gpu.State != Hidden {
				lines = append(lines, fmt.Sprintf("slice %d %s %d %d %d %d %s %s %d %s",
					*cmp.Or(s.Index, &position), n.uuid(&gpu, &s), s.GI, s.CI, gi, ci, sizes[2], cmp.Or(sizes[1], sizes[2]), s.MemoryMiB, sliceName))
			}
		}
	}
	return strings.Join(lines, "\n")
}

// Install writes the node below root, with library, which BuildLibrary made, in
// root/lib. A node that lacks symbols gets a build of its own.
func (n *Node) Install(root, library string) error {
	if err := n.writeTree(root); err != nil {
		return err
	}
	path := filepath.Join(root, "lib", LibraryName)
	if err := os.Symlink(LibraryName, strings.TrimSuffix(path, ".1")); err != nil {
		return err
	}
	if n.Lacks != nil {
		return BuildLibrary("gcc", path, n.Lacks)
	}
	// A copy, since the library finds its description beside itself.
	data, err := os.ReadFile(library)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o755)
}
