package sim

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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
	hidden := slices.Concat(lacks, []string{"*"})
	script := fmt.Sprintf("{ global: nvml*; local: %s; };", strings.Join(hidden, "; "))
	if err := os.WriteFile(exports, []byte(script), 0o644); err != nil {
		return err
	}
	defer os.Remove(exports)
	headerDir := filepath.Join(strings.TrimSpace(string(module)), "pkg/nvml")
	cmd := exec.Command(cc, "-shared", "-fPIC", "-Wall", "-x", "c", "-", "-o", path, "-ldl",
		"-I", headerDir, "-Wl,-soname,"+LibraryName, "-Wl,--version-script="+exports)
	cmd.Stdin = bytes.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cc, err, out)
	}
	return nil
}

// CUDAName is the name under which programs load CUDA.
const CUDAName = "libcuda.so.1"

// BuildCUDA compiles the simulated CUDA to path. Its cuInit fails with the number in a file path.error.
func BuildCUDA(path string) error {
	source, err := files.ReadFile("c/cuda.c")
	if err != nil {
		return err
	}
	cmd := exec.Command("gcc", "-shared", "-fPIC", "-Wall", "-x", "c", "-", "-o", path, "-ldl")
	cmd.Stdin = bytes.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("gcc: %w\n%s", err, out)
	}
	return nil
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
	// It is copied, because the library reads its description from its own directory.
	data, err := os.ReadFile(library)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o755)
}
