// Package migrate turns an AutoDetect configuration into the explicit gres.conf
// that is equal to it, so that slurm.conf does not have to change.
package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/internal/check"
	"gresgen/internal/choices"
	"gresgen/internal/planner"
	"gresgen/internal/report"
	"gresgen/internal/slurm"
)

// Options says in which form the explicit lines are written.
type Options struct {
	DeviceNames generator.DeviceNames
	KeepNVML    bool
	// UUIDs allows the UUID= keys of Slurm 26.11, which must never depend on what is installed.
	UUIDs bool
	// WholeFleet says that the targets are meant to be all of the site's GPU nodes.
	WholeFleet bool
}

// Result is a migration. Nothing has been written.
type Result struct {
	// GresConf is the new main file. Included holds the new text of each included
	// file that has to change too.
	GresConf string
	Included slurm.Files
	// Notices say what changes, and Steps how to roll it out. There are no steps
	// if no node uses AutoDetect.
	Notices []generator.Notice
	Steps   string

	// migrated is the site afterwards, and described are its nodes that a config can describe.
	migrated    *slurm.Site
	described   []slurm.Target
	undescribed []string
}

// node is one node that is migrated.
type node struct {
	before *slurm.Node
	policy generator.Policy
	plan   *generator.Plan
	// rewritesShares says that the node's share lines are replaced too, to keep each GPU's count.
	rewritesShares bool
}

type migration struct {
	Options
	site    *slurm.Site
	nodes   []*node
	notices report.Notices
	rollout report.Rollout
}

// Run migrates the targets, which must have inventories.
func Run(site *slurm.Site, targets []slurm.Target, options Options) (*Result, error) {
	if err := check.Unreadable(site); err != nil {
		return nil, err
	}
	if content, exists := site.Files[site.Gres.Path]; exists && content == "" && len(site.GPUNodesBesides(nil)) > 0 {
		return nil, fmt.Errorf("%s is empty, although slurm.conf has GPU nodes; "+
			"if a shell's > has just emptied it, restore it and use --output instead", site.Gres.Path)
	}
	m := &migration{Options: options, site: site}
	result := &Result{}
	if err := m.study(targets, result); err != nil {
		return nil, err
	}
	changed, err := m.rewrite()
	if err != nil {
		return nil, err
	}
	result.migrated, err = site.With(changed)
	if err != nil {
		return nil, err
	}
	if err := m.compare(result.migrated); err != nil {
		return nil, err
	}
	if options.WholeFleet {
		m.notices.WarnOfMissingInventories(site.GPUNodesBesides(targets))
	}

	result.GresConf = result.migrated.Files[site.Gres.Path]
	result.Steps = m.steps(changed)
	delete(changed, site.Gres.Path)
	result.Included = changed
	result.Notices = m.notices.All(len(targets) > 1)
	return result, nil
}

// Config returns the gresgen config under which the same lines are generated, and
// what it cannot cover. It goes by the migrated site, so it is the same before and after.
func (r *Result) Config() ([]byte, []generator.Notice, error) {
	var notices report.Notices
	for _, name := range r.undescribed {
		notices.Warn(name, "the config leaves out the node, since its explicit lines do not fit its hardware; "+
			"see `gresgen check`")
	}
	var models []*slurm.Node
	for _, target := range r.described {
		models = append(models, r.migrated.Resolve(target))
	}
	config, err := choices.Read(r.migrated, models, choices.AsIs).Config(models, &notices)
	return config, notices.All(len(r.described)+len(r.undescribed) > 1), err
}

// study plans each node that is on AutoDetect, with the GPUs that it has today.
func (m *migration) study(targets []slurm.Target, result *Result) error {
	var models []*slurm.Node
	var problems []error
	for _, target := range targets {
		if m.site.Conf.Def(target.Name) == nil {
			problems = append(problems, fmt.Errorf("%s: %s has no such node; say which it is with --node-name",
				target.Name, m.site.Conf.Path))
			continue
		}
		// What the site meant is what AutoDetect would find if nothing kept it from working.
		target.LacksNVMLPlugin = false
		target.DetectsTrueCores = true
		if model := m.site.Resolve(target); m.hasNVIDIAGPUs(model) {
			models = append(models, model)
		}
	}

	chosen := choices.Read(m.site, models, choices.AsIs)
	var plans planner.Planner
	for _, model := range models {
		n := &node{before: model}
		err := matchesHardware(model)
		if err == nil {
			err = m.plan(n, chosen.For(model), &plans)
		}
		switch {
		case !model.Detects():
			// Such a node's lines stay as they are, whether gresgen could write them or not.
			m.hintAlreadyMigrated(model)
		case err != nil:
			problems = append(problems, fmt.Errorf("%s: %w", model.Name, err))
		default:
			m.nodes = append(m.nodes, n)
		}
		if err == nil {
			result.described = append(result.described, model.Target)
		} else {
			result.undescribed = append(result.undescribed, model.Name)
		}
	}
	return errors.Join(problems...)
}

func (m *migration) hasNVIDIAGPUs(n *slurm.Node) bool {
	switch {
	case n.Detector.On() && !n.Detector.NVIDIA(), n.Detector == slurm.DetectFull && len(n.Inv.GPUs) == 0:
		m.notices.Hint(n.Name, "AutoDetect="+string(n.Detector)+" finds another vendor's GPUs, and stays on")
	case n.Wanted.Of(slurm.GPU).Total() > 0:
		return true
	case len(n.Inv.GPUs) > 0:
		m.notices.Warn(n.Name, "slurm.conf gives the node no gpu GRES, so there is nothing to migrate; "+
			"`gresgen sync` adds its GPUs")
	}
	return false
}

func (m *migration) hintAlreadyMigrated(n *slurm.Node) {
	hint := "AutoDetect is not on, so there is nothing to migrate"
	if n.KeepsNVML() {
		hint = "it is already migrated, and AutoDetect only keeps the NVML plugin, so there is nothing to migrate"
	}
	if m.KeepNVML || m.DeviceNames != "" {
		hint += "; `gresgen sync` takes --keep-nvml and --device-names for such a node"
	}
	m.notices.Hint(n.Name, hint)
}

func (m *migration) plan(n *node, chosen *choices.Node, plans *planner.Planner) (err error) {
	n.policy, err = chosen.Policy()
	if err != nil {
		return err
	}
	n.policy.DeviceNames = m.DeviceNames
	n.policy.KeepNVML = m.KeepNVML
	if m.UUIDs {
		n.policy.SlurmVersion = int(m.site.Version)
	}
	n.plan, err = plans.Node(n.before.Inv, n.policy)
	return err
}

// matchesHardware refuses a node whose GPUs Slurm does not have today as slurm.conf says.
func matchesHardware(n *slurm.Node) error {
	if _, misread := slurm.ParseGres(n.Def.Gres.Value); len(misread) > 0 {
		return fmt.Errorf("%s: Slurm misreads %s in Gres=; fix it first, as `gresgen check` says",
			n.Def.Gres.Pos, misread[0])
	}
	why := mismatch(n)
	if why == "" {
		return nil
	}
	var found slurm.Gres
	for _, d := range n.Inv.Devices() {
		found.Add(slurm.GresEntry{Name: slurm.GPU, Type: slurm.DefaultType(d), Count: 1})
	}
	return &generator.HardwareError{
		Cause: fmt.Sprintf("the hardware does not match %s, since %s\n  slurm.conf: Gres=%s\n  hardware:   Gres=%s\n"+
			"nothing is migrated", n.Def.Gres.Pos, why, n.Wanted.Of(slurm.GPU), found),
		Remedy: "repair the hardware, or first make the node line true with `gresgen sync`",
	}
}

func mismatch(n *slurm.Node) string {
	gpus := n.Held(slurm.GPU)
	if want := n.Wanted.Of(slurm.GPU).Total(); uint64(len(gpus)) < want {
		return fmt.Sprintf("Slurm finds only %d of the %d devices%s", len(gpus), want, n.WhyUndetected())
	}
	devices := slurm.DevicesOf(gpus)
	for i, d := range devices {
		switch files := strings.Join(gpus[i].Files, ","); {
		case d.GPU == nil:
			return files + " is not one of its NVIDIA devices " +
				"(a node that also has another vendor's GPUs has to be migrated by hand)"
		case d.GPU.MIG && d.Slice == nil:
			return files + " is offered whole but is in MIG mode"
		case slices.Contains(devices[:i], d):
			return files + " is offered twice"
		}
	}
	return ""
}
