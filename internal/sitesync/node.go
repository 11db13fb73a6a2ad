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

// node is one node while its change is worked out.
type node struct {
	*change
	model    *slurm.Node
	chosen   *choices.Node
	settings config.Settings
	plan     *generator.Plan
	// detects says that the node is left to AutoDetect, so that only its node line changes.
	detects bool
}

func (s *syncer) planNode(model *slurm.Node) (*node, error) {
	n := &node{model: model, change: &change{
		Target:   model.Target,
		def:      model.Def,
		oldLines: model.Lines,
		isNew:    s.Site.Conf.Def(model.Name) == nil,
	}}
	asked, err := s.Asked(model.Target)
	if err != nil {
		return nil, err
	}
	if err := s.settle(n, asked); err != nil {
		return nil, err
	}
	coresLeftOut := n.dropCoresThatDoNotFit()
	if err := n.generate(); err != nil {
		return nil, err
	}
	if !n.detects {
		n.lines = n.reconcile(model)
	} else if model.Detector == slurm.DetectNVIDIA && slices.ContainsFunc(model.Inv.GPUs, isSliced) {
		return nil, errors.New("AutoDetect=nvidia sees no MIG slices; give the node AutoDetect=off, and run this again")
	}
	n.gres = n.newGres()
	n.features = n.newFeatures()

	for _, notice := range n.plan.Notices {
		if notice.Level == generator.Warning {
			s.notices.Add(n.Name, notice)
		}
	}
	if coresLeftOut && n.lines.writes(slurm.GPU) {
		s.notices.Warn(
			n.Name,
			fmt.Sprintf("Cores= is left out, since the node line (%s) does not have the sockets that "+
				"it needs; to keep jobs near their GPUs, "+
				"take the counts from `gresgen --format slurm.conf`", n.def.Pos),
		)
	}
	if n.detects && model.WhyUndetected() != "" {
		s.notices.Warn(n.Name, "Gres= has only the devices that AutoDetect finds"+model.WhyUndetected())
	}
	s.hintAtWorkingFencedGPUs(n)
	s.warnOfLosses(n)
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
	n.sortExclusions(alone.Exclude)
	n.chosen = s.chosen.ForAsked(n.model, choices.Asked{
		Include:       alone.Include,
		Exclude:       alone.Exclude,
		Omit:          alone.Omit,
		ExplicitLines: s.needsExplicitLines(n, &alone),
	})
	n.similar = n.chosen.Similar
	policy, err := n.chosen.Policy()
	if err != nil {
		return err
	}
	policy.SkipUnavailable = n.offersNoFaultyGPU()

	n.detects = n.chosen.Detects()
	if n.detects {
		if origin := n.selectorOfWorkingDevice(alone.Exclude); origin != "" {
			return fmt.Errorf("%s cannot hide a device while the node is on AutoDetect; "+
				"run `gresgen migrate` for the node first", origin)
		}
		n.settings = keepLinesOf(policy, config.Apply(makeWayFor(policy, &alone), asked))
		if alone.Gives(optionsForLines...) {
			s.notices.Hint(n.Name, "the node stays on AutoDetect, so options about gres.conf's lines do not apply; "+
				"`gresgen migrate` writes explicit lines")
		}
	} else {
		n.settings = config.Apply(makeWayFor(policy, &alone), asked)
	}
	n.settings.NodeName = n.Name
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
	if asked.AllCores {
		site.NoCores = false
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
	asksForLines := asked.KeepNVML || asked.DeviceNames == generator.NamesStable ||
		n.selectorOfWorkingDevice(asked.Exclude) != ""
	if n.isNew && asksForLines {
		return true
	}
	if n.isNew && !n.autoDetectWorks() {
		s.notices.Warn(n.Name, "Slurm would refuse or miss what AutoDetect finds here, so the new node gets "+
			"explicit lines; to keep GPU accounting and --gpu-freq, add --keep-nvml")
		return true
	}
	if !n.takesOutWhatAutoDetectCannot(asked) {
		return false
	}
	s.notices.Warn(n.Name, "AutoDetect cannot take a lost GPU out of service, so the node gets explicit lines; "+
		"to keep GPU accounting and --gpu-freq, add --keep-nvml")
	return true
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
func (n *node) dropCoresThatDoNotFit() bool {
	model := n.model
	if n.isNew || len(model.Inv.CPU.Packages) == 0 {
		return false
	}
	layout := model.Layout
	if n.settings.Gives("socket-model", "allow-ecores") || model.CountsOnEfficiencyCores {
		counting := slurm.Counting{Model: n.settings.SocketModel, AllowEfficiencyCores: n.settings.AllowECores}
		layout, _ = counting.Layout(&model.Inv.CPU, model.Version)
	}
	fits := layout.Sockets == n.def.Sockets && layout.CoresPerSocket == n.def.CoresPerSocket
	if fits && model.NodeLineHasRealSockets() {
		return false
	}
	wasDeclined := n.settings.Gives("no-cores") && n.settings.NoCores
	n.settings.NoCores = true
	return model.Layout.Sockets > 1 && !wasDeclined
}

// generate makes the plan. It is not verified by itself: check judges the files that come of it.
func (n *node) generate() (err error) {
	n.plan, err = generator.Generate(n.Inv, n.settings.Policy)
	if err != nil {
		return err
	}
	n.planned = n.plan.Nodes[0]
	n.autoDetect = n.plan.Groups[0].AutoDetect
	n.stableNames = n.plan.Groups[0].StableNames
	if len(n.settings.Features) > 0 {
		n.featurePrefix = cmp.Or(n.settings.FeaturePrefix, slurm.DefaultFeaturePrefix)
	}
	return nil
}

// spelling returns the way in which new lines name their files.
func (n *node) spelling() devfile.Spelling {
	return devfile.SpellingFor(n.settings.DeviceNames == generator.NamesStable, n.settings.KeepNVML)
}
