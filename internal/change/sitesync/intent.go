package sitesync

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/change/choices"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
)

// intent is what is wanted for one node: the flags over the config file over the site's own choices.
type intent struct {
	chosen *choices.Node
	// asked has only the flags and the config file, and settings has all three.
	asked, settings policy.Settings
	// detects says that the node is left to AutoDetect, so that only its node line changes.
	detects bool
	// keepsAllElse says that only the form of the node's lines may change.
	keepsAllElse bool
	// whyExplicit says why the node has to do without AutoDetect, where that was not asked for.
	whyExplicit string
	// coresDoNotFit says that Cores= is left out only because of the node line.
	coresDoNotFit bool
}

func (s *syncer) intentFor(n *node) (intent, error) {
	options, err := s.Asked(n.Target)
	if err == nil && s.migrates() {
		err = matchesHardware(n.model)
	}
	if err != nil {
		return intent{}, err
	}
	in := intent{asked: policy.Apply(generator.Policy{}, options), keepsAllElse: s.migrates()}
	explicit, why := n.needsExplicitLines(&in.asked)
	in.whyExplicit = why
	in.chosen = s.chosen.ForAsked(n.model, choices.Asked{
		Include:           in.asked.Include,
		Exclude:           in.asked.Exclude,
		Omit:              in.asked.Omit,
		ExcludedAddresses: in.asked.ExcludedAddresses,
		ExplicitLines:     explicit || s.migrates(),
		Like:              s.Site.Conf.Def(s.Like),
	})
	devices := in.chosen.Devices()
	for _, selector := range in.asked.Selectors() {
		s.isUsed[selector.Origin] = s.isUsed[selector.Origin] || slices.ContainsFunc(devices, selector.Matches)
	}
	in.asked.KeepRulesFor(devices)

	site := in.chosen.Policy()
	site.SkipUnavailable = n.offersNoFaultyGPU() && !n.picksAFaultyGPU(in.asked.Include)
	in.settings = policy.Apply(makeWayFor(site, &in.asked), options)
	in.settings.KeepRulesFor(devices)
	in.detects = in.chosen.Detects()
	if in.detects {
		in.settings.Policy = onlyNodeLine(site, in.settings.Policy)
	}
	in.settings.NodeName = n.Name
	// The UUIDs in an inventory are those of one node.
	if n.SharesInventory && slurm.Version(in.settings.SlurmVersion).Has(slurm.ReadsUUIDs) {
		in.settings.SlurmVersion = 0
	}
	if in.asked.Gives("type", "type-style") && !in.asked.Gives("type-order") {
		in.settings.TypeOrder = renamedOrder(n.Inv, site, in.settings.Policy)
	}
	in.coresDoNotFit = n.dropCoresThatDoNotFit(&in.settings)
	return in, n.refuseImpossible(in)
}

// makeWayFor drops the site's choices that an option replaces, and does not add to.
func makeWayFor(site generator.Policy, asked *policy.Settings) generator.Policy {
	if asked.Gives("type-style") {
		site.Devices = maps.Clone(site.Devices)
		for id, choice := range site.Devices {
			choice.Type = ""
			site.Devices[id] = choice
		}
	}
	if asked.Gives("type-order") {
		site.TypeOrder = nil
	}
	if asked.AllCores {
		site.NoCores = false
	}
	if asked.Gives("gpu-flags") {
		site.GPUFlags = nil
	}
	return site
}

// onlyNodeLine takes from a policy only what can be said on a node line.
func onlyNodeLine(site, wanted generator.Policy) generator.Policy {
	site.Expect = wanted.Expect
	site.SkipUnavailable = wanted.SkipUnavailable
	site.AllowEmpty = wanted.AllowEmpty
	site.Devices = wanted.Devices
	site.TypeStyle = wanted.TypeStyle
	site.Types = wanted.Types
	site.TypeOrder = wanted.TypeOrder
	site.Features = wanted.Features
	site.FeaturePrefix = wanted.FeaturePrefix
	return site
}

// renamedOrder returns the site's order of types under their new names, so that a rename renumbers nothing.
func renamedOrder(inv *inventory.Inventory, site, wanted generator.Policy) (order []string) {
	if len(site.TypeOrder) == 0 {
		return nil
	}
	wanted.TypeOrder = nil
	// Whatever is wrong with the policy comes up again when the node is planned.
	devices, _, _ := generator.Survey(inv, wanted)
	for _, old := range site.TypeOrder {
		for _, d := range devices {
			hadType := site.Devices[string(d.PCI)].Type == old || site.Devices[d.UUID].Type == old
			if hadType && d.Type != "" && !slices.Contains(order, d.Type) {
				order = append(order, d.Type)
			}
		}
	}
	return order
}

// refuseImpossible is for what cannot be had on this node, whatever its lines say.
func (n *node) refuseImpossible(in intent) error {
	model := n.model
	isSliced := func(gpu inventory.GPU) bool { return gpu.MIG }
	stopsController := in.asked.KeepNVML && n.def.IsCloud() && !model.Version.Has(slurm.SurvivesCloudAutoDetect)
	switch origin := n.selectorOfWorkingDevice(in.asked.Exclude); {
	case in.detects && origin != "":
		return fmt.Errorf("%s cannot hide a device while the node is on AutoDetect; "+
			"run `gresgen migrate` for the node first", origin)
	case in.detects && model.Detector == slurm.DetectNVIDIA && slices.ContainsFunc(model.Inv.GPUs, isSliced):
		return errors.New("AutoDetect=nvidia sees no MIG slices; give the node AutoDetect=off, and run this again")
	case !in.detects && stopsController:
		return fmt.Errorf("--keep-nvml on a cloud node stops slurmctld %s; leave it off for this node", model.Version)
	}
	return nil
}

// needsExplicitLines reports whether a node that AutoDetect would apply to has to do
// without it. It gives a reason unless explicit lines are what was asked for.
func (n *node) needsExplicitLines(asked *policy.Settings) (needs bool, why string) {
	asksForLines := asked.KeepNVML || asked.DeviceNames == generator.NamesStable ||
		n.selectorOfWorkingDevice(asked.Exclude) != ""
	switch {
	case !n.model.Detects():
		return false, ""
	case n.isNew && asksForLines:
		return true, ""
	case n.isNew && !n.autoDetectWorks():
		return true, "Slurm would refuse or miss what AutoDetect finds here"
	case n.takesOutWhatAutoDetectCannot(asked):
		return true, "AutoDetect cannot take a lost GPU out of service"
	}
	return false, ""
}

// selectorOfWorkingDevice returns the origin of a selector that picks one of the node's devices, or "".
func (n *node) selectorOfWorkingDevice(selectors []generator.Selector) string {
	for _, selector := range selectors {
		if slices.ContainsFunc(n.Inv.Devices(), selector.Matches) {
			return selector.Origin
		}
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

// dropCoresThatDoNotFit leaves Cores= out if an existing line's counts cannot carry it,
// since those are never changed. It reports whether that loses anything.
func (n *node) dropCoresThatDoNotFit(settings *policy.Settings) bool {
	model := n.model
	if n.isNew || len(model.Inv.CPU.Packages) == 0 {
		return false
	}
	layout := model.Layout
	asksForCounting := settings.Gives("socket-model", "allow-ecores")
	if asksForCounting || model.CountsOnEfficiencyCores {
		counting := slurm.Counting{Model: settings.SocketModel, AllowEfficiencyCores: settings.AllowECores}
		layout, _ = counting.Layout(&model.Inv.CPU, model.Version)
	}
	fits := layout.Sockets == n.def.Sockets && layout.CoresPerSocket == n.def.CoresPerSocket
	if fits && model.NodeLineHasRealSockets() {
		return false
	}
	wasDeclined := settings.Gives("no-cores") && settings.NoCores
	settings.NoCores = true
	return max(layout.Sockets, model.Layout.Sockets) > 1 && !wasDeclined
}
