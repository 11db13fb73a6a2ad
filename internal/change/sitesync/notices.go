package sitesync

import (
	"cmp"
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/notice"
	"gresgen/internal/planner"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// What there is to say about how a node's change came about. What the change does is for package impact to say.

func (n *node) warn(message, fix string) {
	n.notices = append(n.notices, notice.Notice{Severity: notice.Warning, Message: message, Fix: fix})
}

func (n *node) hint(message, fix string) {
	n.notices = append(n.notices, notice.Notice{Severity: notice.Note, Message: message, Fix: fix})
}

func (n *node) tellOfLines() {
	if n.coresDoNotFit && n.lines.Touches(slurm.GPU) && !n.detects() {
		counts := fmt.Sprintf("Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d",
			n.planned.Sockets, n.planned.CoresPerSocket, n.planned.ThreadsPerCore)
		n.warn("Cores= is left out, since the node line does not have the sockets that it needs",
			"to keep jobs near their GPUs, first write "+counts+" at "+n.def.Pos.String())
	}
	isSlice := func(slot *devices.Slot) bool { return slot.Device.Slice != nil }
	if n.SharesInventory && n.lines.Writes(slurm.GPU) && !n.plan.StableNames && slices.ContainsFunc(n.table.Slots, isSlice) {
		n.warn("MIG instance ids differ between identical nodes, so these lines may not fit them all",
			"use --device-names stable, or give each node's own inventory")
	}
}

func (n *node) tellOfMigration() {
	n.tellOfLines()
	if n.model.HasGapInCPUNumbers() {
		n.warn("offline CPUs leave gaps in the CPU numbers, so AutoDetect may have found wrong cores, or missed GPUs",
			"the new lines follow the hardware, so compare them with today's `slurmd -G`")
	}
	if !n.plan.StableNames {
		n.hint("minors can move between boots",
			"enable gresgen-check.service on the nodes, or migrate with --device-names stable instead")
	}
	for _, slot := range n.table.Offered() {
		if gpu := slot.Device.GPU; gpuname.HasActiveDisplay(gpu) {
			n.hint(inventory.Device{GPU: gpu}.String()+" drives a display and is still offered",
				"afterwards, `gresgen sync "+n.model.Version.FlagsToHide(string(gpu.PCI))+"` hides it")
		}
	}
}

func (n *node) tellOfSync() {
	n.tellOfLines()
	// What an admin has chosen before needs no warning again, but a fault does.
	hasFault := len(n.Inv.Faults)+len(n.Inv.Warnings) > 0
	for _, planned := range n.planNotices {
		if planned.Level == generator.Warning && (hasFault || !n.isEmpty()) {
			n.notices = append(n.notices, planner.NoticeOf(planned))
		}
	}
	n.tellOfSharesOfSlices()
	n.tellOfNewDevices()
	n.tellOfMissingGPUs()
	n.tellOfAutoDetect()
	n.hintAtWorkingFencedGPUs()
}

func (n *node) tellOfSharesOfSlices() {
	isOfSlice := func(line *slurm.GresLine) bool { return slices.ContainsFunc(line.Files, devfile.IsSlicePart) }
	isNumberChosen := len(n.asked.Shards)+len(n.asked.MPS) > 0
	if !n.keepsShares && !isNumberChosen && slices.ContainsFunc(n.table.Node.LinesOf(slurm.Shard), isOfSlice) {
		n.warn("the slices lose their own shard lines, and with those their numbers of shards",
			"choose one number for all with --shards, or write those lines again afterwards")
	}
}

func (n *node) tellOfNewDevices() {
	for _, assumed := range n.table.Assumed {
		if !n.asked.AboutTypes() {
			n.hint("the "+assumed.Model+" gets the site's type "+assumed.Type+", since the name fits",
				"no inventory shows what that type is on other nodes; if they differ, as in memory, name this one with --type")
		}
	}
	if n.table.IsGuess && !n.asked.AboutTypes() && !n.asked.AboutShares() {
		n.warn("GPUs of one model have different types or shares here, so those of a GPU that "+
			"comes into service are a guess", "read the patch, and correct it with --type, --mps or --shards")
	}
	if n.table.HasDefaults {
		n.warn("no node line is known to have these GPU models, so the node gets gresgen's defaults",
			"to follow another node's shares, flags and file names, add --like NODE")
	}
}

// tellOfMissingGPUs needs no other node's inventory, since it goes by the files.
func (n *node) tellOfMissingGPUs() {
	count := n.table.Count()
	if n.isNew {
		count.Expected = 0
	}
	if n.isNew && n.like != nil {
		count.Expected = devices.WholeGPUsOf(n.like)
	}
	if count.Listed < count.Expected && len(n.asked.Exclude) == 0 && n.asked.Expect == 0 {
		n.warn(fmt.Sprintf("the node has only %s, where the files lead to expect %d", text.Count(count.Listed, "GPU"), count.Expected),
			"look at the hardware first; a GPU that is only away is offered again unless you --exclude its address")
	}
	for _, slot := range n.table.Slots {
		if slot.Status == devices.Gone && slot.Use == devices.Offer && slot.IsDecided {
			n.warn("GPU "+string(slot.Device.GPU.PCI)+" is still not on the bus, and is no longer excluded", "")
		}
	}
}

func (n *node) tellOfAutoDetect() {
	if n.whyExplicit != "" && n.policy.KeepNVML {
		n.hint(n.whyExplicit+", so the node gets explicit lines", "")
	} else if n.whyExplicit != "" {
		n.warn(n.whyExplicit+", so the node gets explicit lines", "to keep GPU accounting and --gpu-freq, add --keep-nvml")
	}
	if !n.detects() {
		return
	}
	asked := n.asked
	if asked.GPUFlags != nil || cmp.Or(asked.NoCores, asked.AllCores, asked.NoLinks) != policy.Unset || asked.AboutFileNames() {
		n.hint("the node stays on AutoDetect, so options about how gpu lines are written do not apply",
			"`gresgen migrate` writes explicit lines")
	}
	if why := n.model.WhyUndetected(); why != "" {
		n.warn("Gres= has only the devices that AutoDetect finds"+why, "")
	}
}

// hintAtWorkingFencedGPUs reminds of a GPU that was fenced while it was broken.
func (n *node) hintAtWorkingFencedGPUs() {
	for _, slot := range n.table.Slots {
		gpu := slot.Device.GPU
		isTwin := func(other *devices.Slot) bool { return other.Device.GPU.Model == gpu.Model }
		isFencedWhole := slot.Use == devices.Fence && slot.Works() && slot.Device.Slice == nil
		if isFencedWhole && len(n.asked.Exclude) == 0 && slices.ContainsFunc(n.table.Offered(), isTwin) {
			n.hint("GPU "+string(gpu.PCI)+" works, and stays fenced",
				"to offer it again, run sync for this node with --include "+string(gpu.PCI))
		}
	}
}
