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
)

// Validate reports the first fact that is malformed or contradicts another.
// What passes can be written to Slurm's files without adding a key or a line.
func (inv *Inventory) Validate() error {
	if inv.Host == "" {
		return errors.New(`"host" is missing`)
	}
	// A probe that failed records why, and may have no topology to give.
	if len(inv.CPU.Packages) > 0 || !slices.ContainsFunc(inv.Faults, func(f Fault) bool { return !f.Unavailable() && f.Kind != FaultNoGPU }) {
		if err := inv.CPU.Validate(); err != nil {
			return fmt.Errorf(`"cpu": %w`, err)
		}
		if inv.MemoryMiB < 0 || inv.MemoryMiB > maxMemoryMiB || inv.MemoryMiB == 0 && len(inv.Faults) == 0 {
			return errors.New(`"memory_mib" is missing or out of range`)
		}
	}
	if len(inv.GPUs) > maxGPUs || len(inv.Devices()) > maxDevices {
		return fmt.Errorf("it is past the limit of %d GPUs or %d devices", maxGPUs, maxDevices)
	}
	seen := make(map[string]bool, 3*len(inv.GPUs))
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		if err := gpu.validate(); err != nil {
			return fmt.Errorf("GPU %s: %w", text.Quote(string(gpu.PCI)), err)
		}
		names := []string{string(gpu.PCI), gpu.File, gpu.UUID}
		for _, slice := range gpu.Slices {
			names = append(names, slice.UUID, slice.ComputeInstanceCap)
		}
		for _, name := range names {
			if seen[name] {
				return fmt.Errorf("two devices have %s", name)
			}
			seen[name] = true
		}
		explained := func(f Fault) bool { return f.PCI == gpu.PCI }
		if gpu.MIG && len(gpu.Slices) == 0 && !slices.ContainsFunc(inv.Faults, explained) {
			return fmt.Errorf("GPU %s is in MIG mode, and has neither slices nor a fault", gpu.PCI)
		}
	}
	return nil
}

func (g *GPU) validate() error {
	switch {
	case !madeOf(string(g.PCI), "0123456789abcdef:."):
		return errors.New(`"pci" is missing or malformed`)
	case strings.TrimSpace(g.Model) == "" || len(g.Model) > 96:
		return errors.New(`"model" is missing or too long`)
	case !madeOf(g.UUID, uuidCharacters):
		return fmt.Errorf(`"uuid" is %s`, text.Quote(g.UUID))
	case g.Minor < 0 || g.File != DeviceFile(g.Minor):
		return fmt.Errorf(`"file" is %s, but "minor" is %d`, text.Quote(g.File), g.Minor)
	case g.MemoryMiB < 0 || g.MemoryMiB > maxMemoryMiB || g.CUDACores < 0:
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
	for _, s := range g.Slices {
		switch {
		case !madeOf(s.Profile, alphanumerics+".+-"):
			return fmt.Errorf(`a slice's "profile" is %s`, text.Quote(s.Profile))
		case !madeOf(s.UUID, uuidCharacters):
			return fmt.Errorf(`a slice's "uuid" is %s`, text.Quote(s.UUID))
		case !isCapFile(s.GPUInstanceCap) || !isCapFile(s.ComputeInstanceCap) || s.GPUInstanceCap == s.ComputeInstanceCap:
			return fmt.Errorf(`slice %s needs two files %sN as "gi_cap" and "ci_cap"`, s.UUID, capPrefix)
		}
	}
	return nil
}

// Validate reports whether the groups describe the same CPUs, each once.
func (t *Topology) Validate() error {
	online, err := union(t.Packages, "packages")
	if err != nil {
		return err
	}
	if _, err := union(t.NUMANodes, "NUMA nodes"); err != nil {
		return err
	}
	if _, err := union(t.L3Groups, "L3 groups"); err != nil {
		return err
	}
	var threads CPUSet
	for _, run := range t.Cores {
		for first := range run.First.All() {
			for i := -1; i < len(run.ThreadOffsets); i++ {
				cpu := first
				if i >= 0 {
					cpu += CPU(run.ThreadOffsets[i])
				}
				if !online.Has(cpu) || threads.Has(cpu) {
					return fmt.Errorf("CPU %d is in no package, or in two cores", cpu)
				}
				threads.Add(cpu)
			}
		}
	}
	if threads.IsZero() || threads.Len() != online.Len() || online.Intersect(t.Efficiency).Len() == online.Len() {
		return errors.New("its cores are missing or do not fill its packages")
	}
	return nil
}

func union(groups []CPUSet, name string) (CPUSet, error) {
	var all CPUSet
	for _, group := range groups {
		for cpu := range group.All() {
			if all.Has(cpu) {
				return all, fmt.Errorf("CPU %d is in two %s", cpu, name)
			}
			all.Add(cpu)
		}
	}
	return all, nil
}

const (
	alphanumerics = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// Drivers before 470 name a slice MIG-GPU-<uuid>/<gi>/<ci>.
	uuidCharacters = alphanumerics + "-/"
)

func madeOf(s, characters string) bool {
	return s != "" && len(s) <= 96 && strings.Trim(s, characters) == ""
}

func isCapFile(path string) bool {
	number, ok := strings.CutPrefix(path, capPrefix)
	return ok && madeOf(number, "0123456789")
}
