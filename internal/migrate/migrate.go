// Package migrate turns an AutoDetect configuration into the explicit gres.conf
// that is equal to it, so that slurm.conf does not have to change.
package migrate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/templates"
)

// Result is a migration. Nothing has been written.
type Result struct {
	// GresConf is the new main file. Included holds the new text of each included
	// file that has to change too.
	GresConf string
	Included slurm.Files
	// Config is the gresgen config under which the same gpu lines are generated.
	// ConfigNotices say what it cannot cover.
	Config        []byte
	ConfigNotices []generator.Notice
	// Notices say what changes, and Steps how to roll it out. There are no steps
	// if no node uses AutoDetect.
	Notices []generator.Notice
	Steps   []string
}

// node is one node that is migrated.
type node struct {
	target  check.Target
	before  *slurm.Node
	choices choices
}

// Run migrates the targets, which must have inventories. uuids asks for the
// UUID= keys of Slurm 26.11, which must never depend on what is installed.
func Run(site *slurm.Site, targets []check.Target, uuids bool) (*Result, error) {
	if findings := check.Run(site, nil); slices.ContainsFunc(findings, func(f check.Finding) bool { return f.Refused }) {
		return nil, refusal(findings)
	}
	var nodes, kept []*node
	var problems []error
	var r reporter
	for _, target := range targets {
		n, err := study(site, target, uuids, &r)
		switch {
		case err != nil:
			problems = append(problems, fmt.Errorf("%s: %w", target.Name, err))
		case n == nil:
		case n.before.Detector.On():
			nodes = append(nodes, n)
		default:
			kept = append(kept, n)
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}

	e := newEditor(site, nodes)
	if err := e.rewrite(); err != nil {
		return nil, err
	}
	result := &Result{Included: e.texts()}
	after := maps.Clone(site.Files)
	maps.Copy(after, result.Included)
	result.GresConf = after[site.Gres.Path]
	delete(result.Included, site.Gres.Path)

	migrated, err := slurm.Load(after, site.Conf.Path, site.Gres.Path, site.Version)
	if err == nil {
		err = r.compare(migrated, nodes)
	}
	if err != nil {
		return nil, err
	}
	result.Notices, result.Steps = r.notices(len(targets) > 1), r.steps(site, nodes, result, len(e.otherGPUNodes()) > 0)

	var aboutConfig reporter
	for _, name := range r.uncovered {
		aboutConfig.add(generator.Warning, name, "the config leaves out the node, since its explicit lines do not fit its hardware; see `gresgen check`")
	}
	result.Config, err = configOf(migrated, slices.Concat(nodes, kept), &aboutConfig)
	result.ConfigNotices = aboutConfig.notices(len(targets) > 1)
	return result, err
}

// refusal returns an error for the findings that Slurm would refuse, if any.
func refusal(findings []check.Finding) error {
	var problems []error
	for _, f := range findings {
		if f.Refused {
			problems = append(problems, fmt.Errorf("%s: %s; %s", f.Pos, f.Message, f.Fix))
		}
	}
	return errors.Join(problems...)
}

// study works out the policy that gives a node the GPUs that it has today. It
// returns nil for a node that has none of NVIDIA's to describe.
func study(site *slurm.Site, target check.Target, uuids bool, r *reporter) (*node, error) {
	if target.Def == nil {
		return nil, fmt.Errorf("%s has no such node; say which it is with --node-name", site.Conf.Path)
	}
	before := site.Resolve(target.Name, target.Def, target.Inv, site.Version)
	n := &node{target: target, before: before}
	switch {
	case before.Detector.On() && !before.Detector.NVIDIA(), before.Detector == slurm.DetectFull && len(target.Inv.GPUs) == 0:
		r.add(generator.Hint, target.Name, "AutoDetect="+string(before.Detector)+" finds another vendor's GPUs, and stays on")
		return nil, nil
	case before.Wanted.Of(slurm.GPU).Total() == 0:
		if len(target.Inv.GPUs) > 0 {
			r.add(generator.Warning, target.Name, "slurm.conf gives the node no gpu GRES, so its GPUs are in no GRES and nothing is migrated; generate its lines with plain `gresgen`")
		}
		return nil, nil
	}
	err := n.matchesHardware()
	if err == nil {
		err = n.choose(uuids)
	}
	if !before.Detector.On() {
		// Such a node's lines stay as they are, whether gresgen could write them or not.
		r.add(generator.Hint, target.Name, "AutoDetect is not on, so there is nothing to migrate")
		if err != nil {
			r.uncovered = append(r.uncovered, target.Name)
			return nil, nil //nolint:nilerr // Only --print-config minds, and it says so.
		}
	}
	return n, err
}

func (n *node) matchesHardware() error {
	before := n.before
	if _, misread := slurm.ParseGres(before.Def.Gres.Value); len(misread) > 0 {
		return fmt.Errorf("%s: Slurm misreads %s in Gres=; mend it first, as `gresgen check` says", before.Def.Gres.Pos, misread[0])
	}
	var found slurm.Gres
	for _, d := range before.Inv.Devices() {
		found.Add(slurm.GresEntry{Name: slurm.GPU, Type: slurm.Carriable(slurm.DetectedType(d)), Count: 1})
	}
	mismatch := func(why string) error {
		return &generator.HardwareError{
			Cause:  fmt.Sprintf("the hardware does not match %s, since %s\n  slurm.conf: Gres=%s\n  hardware:   Gres=%s\nnothing is migrated", before.Def.Gres.Pos, why, before.Wanted.Of(slurm.GPU), found),
			Remedy: "mend the hardware or the files first, with the help of `gresgen check`",
		}
	}
	gpus := slurm.Split(before.Reported[slurm.GPU])
	if want := before.Wanted.Of(slurm.GPU).Total(); uint64(len(gpus)) < want {
		return mismatch(fmt.Sprintf("Slurm finds only %d of the %d devices%s", len(gpus), want, before.Overlooked()))
	}
	devices := before.Identify(gpus)
	for i, d := range devices {
		switch files := strings.Join(gpus[i].Files, ","); {
		case d.GPU == nil:
			return mismatch(files + " is none of its NVIDIA devices (a node with another vendor's GPUs too has to be migrated by hand)")
		case d.GPU.MIG && d.Slice == nil:
			return mismatch(files + " is offered whole but is in MIG mode")
		case slices.Contains(devices[:i], d):
			return mismatch(files + " is offered twice")
		}
	}
	return nil
}

// render returns the nodes' explicit lines, without comment lines.
func render(nodes []*node, scoped bool) ([]string, error) {
	var fleet generator.Fleet
	for _, n := range nodes {
		policy, err := n.choices.policy()
		if policy.NodeName = n.target.Name; err == nil {
			_, err = fleet.Add("", n.target.Inv, policy)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.target.Name, err)
		}
	}
	plan, err := fleet.Plan()
	if err != nil {
		return nil, err
	}
	if !scoped {
		plan.Groups[0].NodeName = ""
	}
	layout, err := templates.Builtin("gres.conf")
	if err != nil {
		return nil, err
	}
	content, err := layout.Render(plan)
	return slices.DeleteFunc(strings.Split(string(content), "\n"), func(line string) bool { return line == "" || line[0] == '#' }), err
}

// offered returns the record of each device that Slurm has on a node, and the
// devices in Slurm's order.
func offered(n *slurm.Node) (map[inventory.Device]slurm.Record, []inventory.Device) {
	gpus := slurm.Split(n.Reported[slurm.GPU])
	devices, records := n.Identify(gpus), map[inventory.Device]slurm.Record{}
	for i, d := range devices {
		records[d] = gpus[i]
	}
	return records, devices
}
