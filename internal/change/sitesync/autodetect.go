package sitesync

import (
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
)

// needsExplicitLines reports whether a node that would stay on AutoDetect has to do
// without it. It gives a reason unless explicit lines are what was asked for.
func (n *node) needsExplicitLines() (why string, needsLines bool) {
	asksForLines := n.asked.KeepNVML == policy.On || n.asked.DeviceNames == generator.NamesStable
	switch {
	case !n.detects():
		return "", false
	case n.isNew && asksForLines:
		return "", true
	case n.isNew && !n.autoDetectWorks():
		return "Slurm would refuse or miss what AutoDetect finds here", true
	}
	for _, slot := range n.table.Slots {
		if why := n.whyAutoDetectFails(slot); why != "" {
			return why, true
		}
	}
	return "", false
}

// whyAutoDetectFails says why AutoDetect cannot give what is wanted of one device, or returns "".
func (n *node) whyAutoDetectFails(slot *devices.Slot) string {
	isLost := slot.Fault != nil && slot.Fault.Kind == inventory.FaultLost
	// NVML's detector gives a lost GPU a column in Links=, for which the controller refuses a node with one GPU less.
	isSkipped := n.asked.SkipUnavailable == policy.On && n.model.Detector != slurm.DetectNVIDIA
	isTakenOut := slot.Use == devices.Fence && !slot.HasFence() || slot.Use == devices.Omit && slot.IsDecided
	// Slurm would make a type that is no part of the detected name invalid, unless a line has it with the device's file.
	typ := strings.ToLower(n.plannedDevice(slot).Type)
	isRenamed := slot.Works() && slot.Use == devices.Offer && !strings.EqualFold(typ, slot.Type)
	_, isIncluded := selector.Last(n.asked.Include, slot.Device)
	switch {
	case isLost && (isSkipped || isTakenOut):
		return "AutoDetect cannot take a lost GPU out of service"
	case isTakenOut:
		return "AutoDetect cannot take a GPU out of service"
	case isIncluded && slot.Works() && slot.Use != devices.Offer:
		return "AutoDetect does not find a device that is included"
	case isRenamed && !strings.Contains(slurm.DetectedTypeOn(slot.Device, n.model.Version), typ):
		return "AutoDetect cannot give a type that is no part of the GPU's name"
	}
	return ""
}

// autoDetectWorks reports whether Slurm would accept what AutoDetect finds on a new node.
func (n *node) autoDetectWorks() bool {
	model := n.model
	if model.WhyUndetected() != "" {
		return false
	}
	isOnPartOfASocket := func(gpu inventory.GPU) bool {
		first, last := model.Layout.SocketOf(gpu.CPUs)
		return len(model.Layout.CoresOf(gpu.CPUs)) != int(last-first)+1
	}
	return !model.Version.Has(slurm.NeedsWholeSockets) || !slices.ContainsFunc(model.Inv.GPUs, isOnPartOfASocket)
}

// wholeSocketsOf keeps a detected Cores= that gresgen would not write but this Slurm accepts: several
// whole sockets and not all, as for a NUMA node under l3cache_as_socket. Otherwise it returns "".
func (n *node) wholeSocketsOf(slot *devices.Slot) string {
	if n.policy.NoCores || !slot.WasOffered() || !slot.Written.Detected || n.model.Version.Has(slurm.NeedsOneSocket) {
		return ""
	}
	cores, _ := slurm.ParseCores(slot.Written.Cores, n.model.TotalCores())
	sockets := len(n.model.SocketsOf(cores))
	if len(cores) == sockets*n.model.CoresPerSocket && 1 < sockets && sockets < n.model.Sockets {
		return slot.Written.Cores
	}
	return ""
}
