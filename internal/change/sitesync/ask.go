package sitesync

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
)

// How what the flags and the config file ask for is applied to a node's table.

// askUses applies --include, --exclude and --omit, so that a device that comes into service is filled in like a new one.
func (n *node) askUses(asked policy.Asked) {
	// One list of exclusions serves a whole fleet, so an address that is not found counts only where a GPU is missing.
	if len(asked.ExcludedAddresses) > 0 && n.table.Count().IsShort() {
		for _, pci := range asked.ExcludedAddresses {
			n.table.AddGone(pci)
		}
	}
	// Fill changes the table, and type: means the types as they are today.
	types := make(map[inventory.Device]string, len(n.table.Slots))
	for _, slot := range n.table.Slots {
		types[slot.Device] = slot.Type
	}
	typeOf := func(d inventory.Device) string { return types[d] }
	n.asked = asked.For(n.table.Devices(), typeOf, n.usage)

	for _, slot := range n.table.Slots {
		use, _, isPicked := selector.Decide(n.asked.Include, n.asked.Exclude, n.asked.Omit, slot.Device)
		switch {
		case !isPicked:
			continue
		case use != devices.Offer:
			slot.Note = noteWhileOut(slot, n.asked.Reason)
		case slot.Use != devices.Offer:
			slot.Note = noteFromService(slot.Note)
		}
		slot.Use = use
		slot.IsDecided = true
	}
}

// outOfService ends the part of a note that a device had while it was offered. The rest says why it is not.
const outOfService = "; out of service"

func noteWhileOut(slot *devices.Slot, reason string) string {
	note := slot.Note
	if note != "" && slot.Use == devices.Offer {
		note += outOfService
	}
	if note == "" || strings.HasSuffix(note, reason) {
		return cmp.Or(note, reason)
	}
	return note + "; " + reason
}

func noteFromService(note string) string {
	if earlier, _, isMarked := strings.Cut(note, outOfService); isMarked {
		return earlier
	}
	return ""
}

// askTheRest has the generator apply the other options to the table.
func (n *node) askTheRest() error {
	site := n.table.Policy()
	site.SkipUnavailable = n.doesWithoutLostGPUs()
	// The generator knows nothing of GPUs that are gone.
	asked := n.asked.For(devfile.AllDevices(n.Inv), nil, selector.Usage{})
	if n.detects() {
		asked = withoutSpelling(asked)
		// Without a line for each GPU, Slurm accepts shares only as one total.
		site.UntypedShares = site.UntypedShares || n.table.Style.ShareName() == ""
	}
	if asked.TypeStyle != "" {
		for id, choice := range site.Devices {
			choice.Type = ""
			site.Devices[id] = choice
		}
	}
	n.policy = asked.Over(site)
	// The UUIDs in an inventory are those of one node.
	if n.SharesInventory && slurm.Version(n.policy.SlurmVersion).Has(slurm.ReadsUUIDs) {
		n.policy.SlurmVersion = 0
	}
	if asked.AboutTypes() && asked.TypeOrder == nil {
		n.policy.TypeOrder = n.renamedOrder()
	}
	n.coresDoNotFit = n.dropCoresThatDoNotFit()
	if len(n.policy.Features) > 0 {
		n.featurePrefix = cmp.Or(n.policy.FeaturePrefix, slurm.DefaultFeaturePrefix)
	}

	plan, err := generator.Generate(n.Inv, n.policy)
	if err != nil {
		return err
	}
	n.plan = plan.Groups[0]
	n.planned = plan.Nodes[0]
	n.planNotices = plan.Notices
	return nil
}

// withoutSpelling drops the options that only say how explicit lines are written.
func withoutSpelling(asked policy.Asked) policy.Asked {
	asked.GPUFlags = nil
	asked.NoCores = policy.Unset
	asked.AllCores = policy.Unset
	asked.NoLinks = policy.Unset
	asked.DeviceNames = ""
	asked.KeepNVML = policy.Unset
	return asked
}

// doesWithoutLostGPUs reports whether the site offers none of the GPUs that are unavailable, and is not asked to.
func (n *node) doesWithoutLostGPUs() bool {
	offersTooMany := n.def.Offers.Of(slurm.GPU).Total() > uint64(len(n.Inv.Devices()))
	hidesSlices := func(fault inventory.Fault) bool { return fault.Kind == inventory.FaultSlicesHidden }
	isWanted := func(slot *devices.Slot) bool {
		// A container may hide GPUs that a list of inclusions for the whole fleet names.
		isIncluded := slot.Fault != nil && slot.IsDecided && !devfile.IsHidden(*slot.Fault)
		return slot.Fault != nil && slot.Use == devices.Offer && (slot.Written != nil || isIncluded || offersTooMany)
	}
	return !n.isNew && !slices.ContainsFunc(n.Inv.Faults, hidesSlices) && !slices.ContainsFunc(n.table.Slots, isWanted)
}

// renamedOrder returns the site's order of types under their new names, so that a rename renumbers nothing.
func (n *node) renamedOrder() (order []string) {
	if len(n.policy.TypeOrder) == 0 {
		return nil
	}
	unordered := n.policy
	unordered.TypeOrder = nil
	// Whatever is wrong with the policy comes up again when the node is planned.
	n.plan.Devices, _, _ = generator.Survey(n.Inv, unordered)
	for _, old := range n.policy.TypeOrder {
		for _, slot := range n.table.Offered() {
			if typ := n.plannedDevice(slot).Type; slot.Type == old && typ != "" && !slices.Contains(order, typ) {
				order = append(order, typ)
			}
		}
	}
	return order
}

// dropCoresThatDoNotFit leaves Cores= out if an existing line's counts cannot carry it,
// since those are never changed. It reports whether that loses anything.
func (n *node) dropCoresThatDoNotFit() bool {
	model := n.model
	if n.isNew || len(model.Inv.CPU.Packages) == 0 {
		return false
	}
	layout := model.Layout
	if n.asked.AboutCounting() || model.CountsOnEfficiencyCores {
		counting := slurm.Counting{Model: n.policy.SocketModel, AllowEfficiencyCores: n.policy.AllowECores}
		layout, _ = counting.Layout(&model.Inv.CPU, model.Version)
	}
	fits := layout.Sockets == n.def.Sockets && layout.CoresPerSocket == n.def.CoresPerSocket
	if fits && model.NodeLineHasRealSockets() {
		return false
	}
	n.policy.NoCores = true
	return max(layout.Sockets, model.Layout.Sockets) > 1 && n.asked.NoCores != policy.On
}

// refuseImpossible is for what cannot be had on this node, whatever its lines say.
func (n *node) refuseImpossible() error {
	model := n.model
	isSliced := func(gpu inventory.GPU) bool { return gpu.MIG }
	stopsController := n.asked.KeepNVML == policy.On && n.def.IsCloud() && !model.Version.Has(slurm.SurvivesCloudAutoDetect)
	switch {
	case n.detects() && model.Detector == slurm.DetectNVIDIA && slices.ContainsFunc(model.Inv.GPUs, isSliced):
		return errors.New("AutoDetect=nvidia sees no MIG slices; give the node AutoDetect=off, and run this again")
	case !n.detects() && stopsController:
		return fmt.Errorf("--keep-nvml on a cloud node stops slurmctld %s; leave it off for this node", model.Version)
	}
	return nil
}
