package check

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"gresgen/internal/gpu/devfile"
)

// A GPU has three names, and admins mix them up: its file, its address, and its index in nvidia-smi.

// identifyGPUs gives each finding all three names of the GPUs that it names by one.
func (j *judge) identifyGPUs() {
	if j.Inv == nil || len(j.findings) == 0 {
		return
	}
	listed := devfile.ListedGPUs(j.Inv)
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;()=", r) }
	for i := range j.findings {
		f := &j.findings[i]
		names := strings.FieldsFunc(f.subject+" "+f.Message, isSeparator)
		for k, name := range names {
			if strings.HasPrefix(name, "/") {
				names[k] = j.Paths.Resolve(name)
			}
		}
		// nvidia-smi counts in bus order.
		for index, gpu := range listed {
			if gpu.File != "" && gpu.PCI != "" && (slices.Contains(names, gpu.File) || slices.Contains(names, string(gpu.PCI))) {
				f.gpus = append(f.gpus, fmt.Sprintf("%s = %s = nvidia-smi's GPU %d", gpu.File, gpu.PCI, index))
			}
		}
	}
}
