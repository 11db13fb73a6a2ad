package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

func TestOnlyStartCUDALoadsCUDAAndNamesItsError(t *testing.T) {
	dir := t.TempDir()
	library := filepath.Join(dir, sim.CUDAName)
	expect.NoError(t, sim.BuildCUDA(library))
	run := func(args ...string) (string, error) {
		cmd := exec.Command("gresgen", args...)
		cmd.Env = append(cmd.Environ(), "LD_LIBRARY_PATH="+dir, "LD_DEBUG=files")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	said, err := run("start-cuda")
	expect.NoError(t, err)
	expect.Contains(t, said, library)

	write(t, library+".error", "802")
	said, err = run("start-cuda")
	expect.Error(t, err)
	expect.Contains(t, said, "cuInit gives the error 802 CUDA_ERROR_SYSTEM_NOT_READY")
	said, _ = run("probe")
	expect.Lacks(t, said, sim.CUDAName)
}
