package sitesync

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/choices"
	"gresgen/internal/config"
	"gresgen/internal/devfile"
	"gresgen/internal/slurm"
)

// node is one node, and what has to change for it.
type node struct {
	model    *slurm.Node
	chosen   *choices.Node
	settings config.Settings
	// excluded are the selectors that were asked for, without the site's own.
	excluded []generator.Selector
	plan     *generator.Plan
	// isNew says that slurm.conf lacks the node.
	isNew bool
	// detects says that the node is left to AutoDetect, so that only its node line changes.
	detects bool

	lines lineChanges
	// gres and features are the new values of those keys.
	gres, features string
}

func (n *node) changes() bool {
	return n.isNew || n.lines.any() || n.gres != n.model.Def.Gres.Value || n.features != n.model.Def.Text("Features")
}

func (n *node) writesSlices() bool {
	return n.lines.any() && slices.ContainsFunc(n.plan.Groups[0].Lines, func(line generator.Line) bool {
		return line.Name == slurm.GPU && line.MultipleFiles != "" && line.UUID == ""
	})
}

// keepsOwnLinks reports whether the node goes on naming its GPUs by links of the site's own.
func (n *node) keepsOwnLinks() bool {
	return !n.lines.any() && slices.ContainsFunc(n.model.LinesOf(slurm.GPU), hasOwnSpelling)
}

func (s *syncer) planNode(model *slurm.Node) (*node, error) {
	n := &node{model: model, isNew: s.Site.Conf.Def(model.Name) == nil}
	asked, err := s.Asked(model.Target)
	if err != nil {
		return nil, err
	}
	if err := s.settle(n, asked); err != nil {
		return nil, err
	}
	coresLeftOut, err := s.generate(n)
	if err != nil {
		return nil, err
	}
	if !n.detects {
		n.lines = n.reconcile(model)
	} else if model.Detector == slurm.DetectNVIDIA && slices.ContainsFunc(model.Inv.GPUs, isSliced) {
		return nil, errors.New("AutoDetect=nvidia sees no MIG slices; give the node AutoDetect=off, and run this again")
	}
	n.gres = n.newGres()
	n.features = n.newFeatures()

	if coresLeftOut && n.lines.writes(slurm.GPU) {
		s.notices.Warn(model.Name, fmt.Sprintf("Cores= is left out, since the node line (%s) does not have the sockets "+
			"that it needs; to keep jobs near their GPUs, take the counts from `gresgen --format slurm.conf`", model.Def.Pos))
	}
	if why := model.WhyUndetected(); n.detects && why != "" {
		s.notices.Warn(model.Name, "Gres= has only the devices that AutoDetect finds"+why)
	}
	s.hintAtWorkingFencedGPUs(n)
	return n, nil
}

func isSliced(gpu inventory.GPU) bool { return gpu.MIG }

// optionsForLines have no effect on a node whose lines AutoDetect makes.
var optionsForLines = []string{
	"exclude", "include", "omit", "fence", "gpu-flags", "no-cores", "all-cores", "no-links", "mps", "shards",
	"mps-sharing", "untyped-shares", "attr", "device-names", "keep-nvml",
}

// settle puts what was asked for on top of the site's choices.
func (s *syncer) settle(n *node, asked []config.Change) error {
	alone := config.Apply(generator.Policy{}, asked)
	n.excluded = alone.Exclude
	n.chosen = s.chosen.ForAsked(n.model, choices.Asked{
		Include:       alone.Include,
		Exclude:       alone.Exclude,
		Omit:          alone.Omit,
		ExplicitLines: s.needsExplicitLines(n, &alone),
	})
	policy, err := n.chosen.Policy()
	if err != nil {
		return err
	}
	policy.SkipUnavailable = n.offersNoFaultyGPU()

	n.detects = n.chosen.Detects()
	if n.detects {
		n.settings = keepLinesOf(policy, config.Apply(makeWayFor(policy, &alone), asked))
		if alone.Gives(optionsForLines...) {
			s.notices.Hint(n.model.Name, "the node stays on AutoDetect, so options about gres.conf's lines do not apply; "+
				"`gresgen migrate` writes explicit lines")
		}
	} else {
		n.settings = config.Apply(makeWayFor(policy, &alone), asked)
	}
	n.settings.NodeName = n.model.Name
	return nil
}

// makeWayFor drops the site's choices that an option replaces, and does not add to.
func makeWayFor(site generator.Policy, asked *config.Settings) generator.Policy {
	if asked.Gives("type-style") {
		site.Types = nil
	}
	if asked.Gives("type-style", "type", "type-order") {
		site.TypeOrder = nil
	}
	if asked.Gives("gpu-flags") {
		site.GPUFlags = nil
	}
	if asked.Gives("mps") {
		site.Shards = nil
	}
	if asked.Gives("shards") {
		site.MPS = nil
		site.MPSSharing = ""
	}
	return site
}

// keepLinesOf takes from the settings only what can be said on a node line.
func keepLinesOf(site generator.Policy, settings config.Settings) config.Settings {
	site.Expect = settings.Expect
	site.SkipUnavailable = settings.SkipUnavailable
	site.AllowEmpty = settings.AllowEmpty
	site.TypeStyle = settings.TypeStyle
	site.Types = settings.Types
	site.TypeOrder = settings.TypeOrder
	site.Features = settings.Features
	site.FeaturePrefix = settings.FeaturePrefix
	settings.Policy = site
	return settings
}

// needsExplicitLines reports whether a node that AutoDetect would apply to has to do without it.
func (s *syncer) needsExplicitLines(n *node, asked *config.Settings) bool {
	if !n.model.Detects() {
		return false
	}
	if n.isNew && (asked.KeepNVML || asked.DeviceNames == generator.NamesStable || !n.autoDetectWorks()) {
		return true
	}
	// AutoDetect cannot fence a lost GPU. NVML's detector also gives it a column in
	// Links=, for which the controller refuses a node that offers one GPU less.
	isTakenOut := func(fault inventory.Fault) bool {
		picks := func(selector generator.Selector) bool { return picksFaulty(selector, fault) }
		isSkipped := asked.SkipUnavailable && n.model.Detector != slurm.DetectNVIDIA
		return fault.Kind == inventory.FaultLost && (isSkipped || slices.ContainsFunc(asked.Exclude, picks))
	}
	if !slices.ContainsFunc(n.model.Inv.Faults, isTakenOut) {
		return false
	}
	s.notices.Warn(n.model.Name, "AutoDetect cannot take a lost GPU out of service, so the node gets explicit lines")
	return true
}

func picksFaulty(selector generator.Selector, fault inventory.Fault) bool {
	return fault.Unavailable() && selector.Matches(inventory.Device{GPU: devfile.GPUOf(fault)})
}

// selectorsOfLostGPUs returns the asked exclusions that take an unavailable GPU out of service.
func (n *node) selectorsOfLostGPUs() []generator.Selector {
	return slices.DeleteFunc(slices.Clone(n.excluded), func(selector generator.Selector) bool {
		picks := func(fault inventory.Fault) bool { return picksFaulty(selector, fault) }
		return !slices.ContainsFunc(n.model.Inv.Faults, picks)
	})
}

// fencesWorkingGPU reports whether a selector takes a device from the node that it offers now.
func (n *node) fencesWorkingGPU(selector generator.Selector) bool {
	isSame := func(own generator.Selector) bool { return own.Origin == selector.Origin }
	isPicked := func(held slurm.Held) bool { return held.Device.GPU != nil && selector.Matches(held.Device) }
	return slices.ContainsFunc(n.excluded, isSame) && slices.ContainsFunc(n.model.Held(slurm.GPU), isPicked)
}

// autoDetectWorks reports whether Slurm would accept what AutoDetect finds on a new node.
func (n *node) autoDetectWorks() bool {
	model := n.model
	if model.WhyUndetected() != "" {
		return false
	}
	return !model.Version.Has(slurm.NeedsWholeSockets) || !slices.ContainsFunc(model.Inv.GPUs, func(gpu inventory.GPU) bool {
		first, last := model.Layout.SocketOf(gpu.CPUs)
		return len(model.Layout.CoresOf(gpu.CPUs)) != int(last-first)+1
	})
}

// offersNoFaultyGPU reports whether the site already does without each GPU that is unavailable.
func (n *node) offersNoFaultyGPU() bool {
	model := n.model
	if n.isNew {
		return false
	}
	gpus := model.IdentifyLines(model.LinesOf(slurm.GPU))
	offersTooMany := model.Def.Offers.Of(slurm.GPU).Total() > uint64(len(model.Inv.Devices()))
	return !slices.ContainsFunc(model.Inv.Faults, func(fault inventory.Fault) bool {
		hasLine := slices.ContainsFunc(gpus, func(held slurm.Held) bool { return held.IsFor(fault) })
		return fault.Unavailable() && (hasLine || offersTooMany || fault.Kind == inventory.FaultSlicesHidden)
	})
}

// generate plans the node. An existing line's counts are never changed, so Cores= is left out if they do not fit.
func (s *syncer) generate(n *node) (coresLeftOut bool, err error) {
	model := n.model
	if !n.isNew && len(model.Inv.CPU.Packages) > 0 {
		counting := slurm.Counting{Model: n.settings.SocketModel, AllowEfficiencyCores: n.settings.AllowECores}
		layout, _ := counting.Layout(&model.Inv.CPU, model.Version)
		fits := layout.Sockets == model.Def.Sockets && layout.CoresPerSocket == model.Def.CoresPerSocket
		if !fits || !model.NodeLineHasRealSockets() {
			coresLeftOut = model.Layout.Sockets > 1 && !(n.settings.Gives("no-cores") && n.settings.NoCores)
			n.settings.NoCores = true
		}
	}
	n.plan, err = s.plans.Node(model.Inv, n.settings.Policy)
	return coresLeftOut, err
}

// hintAtWorkingFencedGPUs reminds of a GPU that was fenced while it was broken.
func (s *syncer) hintAtWorkingFencedGPUs(n *node) {
	devices := n.plan.Groups[0].Devices
	for _, d := range devices {
		hasScheduledTwin := func(other generator.Device) bool {
			return other.State == generator.Scheduled && other.Model == d.Model
		}
		worksWhole := d.UUID != "" && d.Profile == ""
		if d.State == generator.Fenced && worksWhole && !n.settings.Gives("exclude") &&
			slices.ContainsFunc(devices, hasScheduledTwin) {
			s.notices.Hint(n.model.Name, fmt.Sprintf(
				"GPU %s works, and stays fenced; to offer it again, run sync for this node with --include %[1]s", d.PCI))
		}
	}
}

// spelling returns the way in which new lines name their files.
func (n *node) spelling() devfile.Spelling {
	return devfile.SpellingFor(n.settings.DeviceNames == generator.NamesStable, n.settings.KeepNVML)
}

func (n *node) featurePrefix() string {
	return cmp.Or(n.settings.FeaturePrefix, slurm.DefaultFeaturePrefix)
}
