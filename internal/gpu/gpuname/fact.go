package gpuname

import "gresgen/generator/inventory"

// Fact is something about a device that an attribute can state.
type Fact struct {
	// Name is the value of --attr. Comment marks the attribute's line, so that check and sync can keep it true.
	Name, Comment string
	// Of returns 0 if the device does not report the fact. Example is an amount to suggest in that case.
	Of      func(inventory.Device) uint64
	Example string
}

// The facts.
var (
	Memory        = &Fact{Name: "memory", Comment: "GPU memory", Example: "48G", Of: inBytes(MemoryGiB)}
	NominalMemory = &Fact{Name: "nominal-memory", Comment: "nominal GPU memory", Example: "48G", Of: inBytes(NominalMemoryGB)}
	CUDACores     = &Fact{Name: "cuda-cores", Comment: "CUDA cores", Example: "4096", Of: cudaCoresOf}
	Facts         = []*Fact{Memory, NominalMemory, CUDACores}
)

func inBytes(gibOf func(inventory.Device) int) func(inventory.Device) uint64 {
	return func(d inventory.Device) uint64 { return uint64(gibOf(d)) << 30 }
}

func cudaCoresOf(d inventory.Device) uint64 {
	if d.Slice != nil {
		return 0
	}
	return uint64(d.GPU.CUDACores)
}
