package sim

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

// architectures is indexed by nvmlDeviceArchitecture_t.
var architectures = []string{
	2:  "kepler",
	3:  "maxwell",
	4:  "pascal",
	5:  "volta",
	6:  "turing",
	7:  "ampere",
	8:  "ada",
	9:  "hopper",
	10: "blackwell",
}

// sliceSizes matches the sizes of the compute instance and the GPU instance in a
// profile such as 1c.3g.20gb.
var sliceSizes = regexp.MustCompile(`^(?:(\d)c\.)?(\d)g`)

// migUnsupported is the MIG mode of a GPU that cannot use MIG.
const migUnsupported = -1

// WriteDescription sets what the library below root reports when it is next loaded.
func (n *Node) WriteDescription(root string) error {
	return renameio.WriteFile(filepath.Join(root, "lib/node.txt"), []byte(n.description()+"\n"), 0o644)
}

// description is the node in the form that c/nvml.c reads.
func (n *Node) description() string {
	lines := []string{"driver " + n.Driver, fmt.Sprintf("confined %d", cBool(n.Confined))}
	for _, f := range n.Failures {
		lines = append(lines, fmt.Sprintf("fail %s %d %d", f.Function, f.GPU, f.Code))
	}
	for _, gpu := range n.GPUs {
		if !gpu.boundToDriver() {
			continue
		}
		lines = append(lines, n.gpuLine(&gpu), fmt.Sprint("recovery ", gpu.Recovery))
		for _, cpu := range parseList(gpu.CPUs) {
			lines = append(lines, fmt.Sprintf("cpu %d", cpu))
		}
		for _, peer := range slices.Sorted(maps.Keys(gpu.NVLinks)) {
			for range gpu.NVLinks[peer] {
				lines = append(lines, "link "+peer)
			}
		}
		for position, slice := range gpu.MIG {
			if !slice.Hidden && gpu.State != Hidden {
				lines = append(lines, n.sliceLine(&gpu, &slice, position))
			}
		}
	}
	return strings.Join(lines, "\n")
}

func (n *Node) gpuLine(gpu *GPU) string {
	migOn := gpu.MIG != nil
	migOnNext := migOn
	if gpu.MIGPending {
		migOnNext = !migOn
	}
	mode := cBool(migOn)
	if !gpu.MIGCapable {
		mode = migUnsupported
	}
	var handleStatus Code
	switch gpu.State {
	case Lost:
		handleStatus = GPUIsLost
	case Denied:
		handleStatus = NoPermission
	}
	architecture := slices.Index(architectures, gpu.Architecture)
	return fmt.Sprintf("gpu %s %s %d %d %s %d %d %d %d %d %d %d %s",
		gpu.PCI, n.uuid(gpu, nil), gpu.Minor, architecture, gpu.ComputeCapability, gpu.MemoryMiB, gpu.CUDACores,
		cBool(gpu.DisplayActive), mode, cBool(migOnNext), handleStatus, cBool(gpu.State == Hidden), gpu.escapedName())
}

func (n *Node) sliceLine(gpu *GPU, slice *Slice, position int) string {
	index := position
	if slice.Index != nil {
		index = *slice.Index
	}
	name := gpu.escapedName()
	if !n.NamelessSlices {
		name += " MIG " + slice.Profile
	}
	sizes := sliceSizes.FindStringSubmatch(slice.Profile)
	giSize := sizes[2]
	ciSize := cmp.Or(sizes[1], giSize)
	giCap, ciCap := capMinors(gpu.Minor, slice.GI, slice.CI)
	return fmt.Sprintf("slice %d %s %d %d %d %d %s %s %d %s",
		index, n.uuid(gpu, slice), slice.GI, slice.CI, giCap, ciCap, giSize, ciSize, slice.MemoryMiB, name)
}

// escapedName keeps the name on one line. The library restores its line breaks.
func (g *GPU) escapedName() string { return strings.ReplaceAll(g.Name, "\n", "\x1f") }

func cBool(b bool) int {
	if b {
		return 1
	}
	return 0
}
