package slurm

import (
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/text"
)

// What gresgen reads in the comment at the end of a gres.conf line. Slurm ignores it.

// addressForm matches a whole PCI address, with its domain.
var addressForm = text.LazyRegexp(`(?i)\b[0-9a-f]{1,8}:[0-9a-f]{1,2}:[0-9a-f]{1,2}\.[0-7]\b`)

// aroundNote is what may stand between an address and a note.
const aroundNote = space + "#,;:\u00a0"

// readComment finds the address of the line's device, and the note beside it. The address comes
// first, since one further on may be another GPU's. Only a fence, whose GPU must never be set
// free by a note, may have its one address anywhere.
func (l *GresLine) readComment() {
	if l.Devices() != 1 || strings.Count(l.Comment, ":") < 2 {
		return
	}
	// Most comments are as gresgen writes them, and a fleet has very many.
	plain := strings.TrimPrefix(l.Comment, "# ")
	if pci, err := inventory.ParsePCIAddress(plain); err == nil && plain == string(pci) {
		l.address = pci
		return
	}
	places := addressForm().FindAllStringIndex(l.Comment, 2)
	if len(places) == 0 {
		return
	}
	start, end := places[0][0], places[0][1]
	before := strings.Trim(l.Comment[:start], aroundNote)
	isFence := !l.Is(GPU) && !l.Is(MPS) && !l.Is(Shard)
	if before == "" || isFence && len(places) == 1 {
		l.address, _ = inventory.ParsePCIAddress(l.Comment[start:end])
		l.Note = strings.TrimSpace(before + " " + strings.TrimLeft(l.Comment[end:], aroundNote))
	}
}

// Address returns the PCI address in the comment of a line for one device, or "". The line may be nil.
func (l *GresLine) Address() inventory.PCIAddress {
	if l == nil {
		return ""
	}
	return l.address
}

// HasOwnComment reports whether an admin has written the line's comment, and it is about no GPU in particular.
func (l *GresLine) HasOwnComment() bool { return l.Comment != "" && l.address == "" && l.Fact() == nil }

var (
	gpuMemoryName = text.LazyRegexp("vram|gmem|gpuram|gpumem")
	// otherMemories contain those letters by chance.
	otherMemories = strings.NewReplacer("bigmem", "", "nvram", "")
)

// Fact returns what the line's comment says that its amount stands for, or nil.
func (l *GresLine) Fact() *gpuname.Fact {
	for _, fact := range gpuname.Facts {
		if l.Comment == "# "+fact.Comment {
			return fact
		}
	}
	return nil
}

// StatesGPUMemory reports whether the line is an attribute for the GPUs' memory.
// Older files lack the comment, so the usual names count too.
func (l *GresLine) StatesGPUMemory() bool {
	if l.FileList != "" || !ParseFlags(l.Flags).Has(CountOnly) {
		return false
	}
	return l.Fact() == gpuname.Memory || l.Fact() == gpuname.NominalMemory || NamesGPUMemory(l.Name)
}

// NamesGPUMemory reports whether a GRES has one of the usual names for the GPUs' memory.
func NamesGPUMemory(name string) bool {
	return gpuMemoryName().MatchString(otherMemories.Replace(gpuname.Bare(name)))
}
