package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/text"
)

// The limits on one node. Slurm handles at most 1024 devices of a name.
const (
	maxGPUs      = 256
	maxDevices   = 1024
	maxLinks     = 1023
	maxMemoryMiB = 1 << 30
	// maxTextLength is the size of NVML's buffers for a name or a UUID.
	maxTextLength = 96
)

// Validate reports the first fact that is malformed or contradicts another.
// An inventory that passes can be written to Slurm's files without any of its
// text adding a key or a line.
func (inv *Inventory) Validate() error {
	if inv.Host == "" {
		return errors.New(`"host" is missing`)
	}
	// A probe that failed records why, and may have no topology to report.
	if len(inv.CPU.Packages) > 0 || !inv.probeFailed() {
		if err := inv.validateCPUAndMemory(); err != nil {
			return err
		}
	}
	if len(inv.GPUs) > maxGPUs || len(inv.Devices()) > maxDevices {
		return fmt.Errorf("it exceeds the limit of %d GPUs or %d devices", maxGPUs, maxDevices)
	}
	seen := make(map[string]bool, 3*len(inv.GPUs))
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		if err := gpu.validate(); err != nil {
			return fmt.Errorf("GPU %s: %w", text.Quote(string(gpu.PCI)), err)
		}
		for _, name := range gpu.uniqueNames() {
			if seen[name] {
				return fmt.Errorf("two devices have %s", name)
			}
			seen[name] = true
		}
		if gpu.MIG && len(gpu.Slices) == 0 && !inv.hasFaultAt(gpu.PCI) {
			return fmt.Errorf("GPU %s is in MIG mode, and has neither slices nor a fault", gpu.PCI)
		}
	}
	return nil
}

// probeFailed reports whether a fault says more than that GPUs are unavailable or absent.
func (inv *Inventory) probeFailed() bool {
	return slices.ContainsFunc(inv.Faults, func(f Fault) bool { return !f.Unavailable() && f.Kind != FaultNoGPU })
}

func (inv *Inventory) hasFaultAt(pci PCIAddress) bool {
	return slices.ContainsFunc(inv.Faults, func(f Fault) bool { return f.PCI == pci })
}

func (inv *Inventory) validateCPUAndMemory() error {
	if err := inv.CPU.Validate(); err != nil {
		return fmt.Errorf(`"cpu": %w`, err)
	}
	missingWithoutReason := inv.MemoryMiB == 0 && len(inv.Faults) == 0
	if missingWithoutReason || !memoryInRange(inv.MemoryMiB) {
		return errors.New(`"memory_mib" is missing or out of range`)
	}
	return nil
}

func memoryInRange(mib int) bool { return 0 <= mib && mib <= maxMemoryMiB }

// uniqueNames returns the names of the GPU and its slices that no other device may have.
func (g *GPU) uniqueNames() []string {
	names := []string{string(g.PCI), g.File, g.UUID}
	for _, slice := range g.Slices {
		names = append(names, slice.UUID, slice.ComputeInstanceCap)
	}
	return names
}

func (g *GPU) validate() error {
	switch {
	case !madeOf(string(g.PCI), "0123456789abcdef:."):
		return errors.New(`"pci" is missing or malformed`)
	case strings.TrimSpace(g.Model) == "" || len(g.Model) > maxTextLength:
		return errors.New(`"model" is missing or too long`)
	case !madeOf(g.UUID, uuidCharacters):
		return fmt.Errorf(`"uuid" is %s`, text.Quote(g.UUID))
	case g.Minor < 0 || g.File != DeviceFile(g.Minor):
		return fmt.Errorf(`"file" is %s, but "minor" is %d`, text.Quote(g.File), g.Minor)
	case !memoryInRange(g.MemoryMiB) || g.CUDACores < 0:
		return errors.New(`"memory_mib" or "cuda_cores" is out of range`)
	case !slices.Contains([]MPSClass{"", MPSNone, MPSPreVolta, MPSVolta}, g.MPS):
		return fmt.Errorf(`"mps" is %s, not none, pre-volta or volta`, text.Quote(string(g.MPS)))
	case len(g.Slices) > 0 && !g.MIG:
		return errors.New(`it has "slices" without "mig"`)
	}
	for peer, links := range g.NVLinks {
		if peer == g.PCI || links < 1 || links > maxLinks {
			return errors.New(`"nvlinks" has a link to itself or a count out of range`)
		}
	}
	for _, slice := range g.Slices {
		if err := slice.validate(); err != nil {
			return err
		}
	}
	return nil
}

func (s Slice) validate() error {
	hasCapFiles := isCapFile(s.GPUInstanceCap) && isCapFile(s.ComputeInstanceCap)
	switch {
	case !madeOf(s.Profile, alphanumerics+".+-"):
		return fmt.Errorf(`a slice's "profile" is %s`, text.Quote(s.Profile))
	case !madeOf(s.UUID, uuidCharacters):
		return fmt.Errorf(`a slice's "uuid" is %s`, text.Quote(s.UUID))
	case !hasCapFiles || s.GPUInstanceCap == s.ComputeInstanceCap:
		return fmt.Errorf(`slice %s needs two files %sN as "gi_cap" and "ci_cap"`, s.UUID, capPrefix)
	}
	return nil
}

const (
	alphanumerics = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// Drivers before 470 name a slice MIG-GPU-<uuid>/<gi>/<ci>.
	uuidCharacters = alphanumerics + "-/"
)

// madeOf reports whether s is short, not empty, and has only these characters.
func madeOf(s, characters string) bool {
	return s != "" && len(s) <= maxTextLength && strings.Trim(s, characters) == ""
}

func isCapFile(path string) bool {
	number, ok := strings.CutPrefix(path, capPrefix)
	return ok && madeOf(number, "0123456789")
}
